"""What tests know of the tiny models, and ways to make them say chosen things."""

import json

from harness import MODELS

# Ids 0 to 255 are the bytes of those values; see tools/fixtures/chat_files.py.
MODEL = MODELS / "smollm2"
CONTEXT = 2048
END_OF_TEXT, TURN_START, TURN_END, THINK, END_THINK = range(289, 294)


def bias_flags(biases):
    return [flag for token, bias in biases.items() for flag in ("--logit-bias", f"{token}={bias}")]


# A reply that ends only by length.
NO_END = bias_flags({END_OF_TEXT: -100, TURN_END: -100})
# With the fixture `long_model`, a reply of letters that outlasts any test.
ENDLESS = ["--max-tokens", 1_000_000, *bias_flags({ord("x"): 100})]


def script(tokens):
    """Biases that, with a presence penalty of 100, rank these distinct tokens in this order.

    The models' logits have a spread of about 1, far below the steps of 10.
    """
    assert len(set(tokens)) == len(tokens) <= 8
    return {token: 100 - 10 * index for index, token in enumerate(tokens)}


def say(*tokens):
    """Flags that make a reply begin with these distinct tokens."""
    return ["--temperature", 0, "--presence-penalty", 100, *bias_flags(script(tokens))]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_large_model(folder, layers=100):
    """Gives a Llama folder 14 MB of zeros to a layer, in a sparse file, so that loading is slow."""
    width = 1024
    shapes = {"embed_tokens": [292, width], "norm": [width]}
    for layer in range(layers):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"layers.{layer}.{name}"] = [width]
        for name in [f"self_attn.{n}" for n in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]:
            shapes[f"layers.{layer}.{name}_proj"] = [width, width]
    header, size = {}, 0
    for name, shape in shapes.items():
        end = size + 2 * shape[0] * (shape[1] if shape[1:] else 1)
        header[f"model.{name}.weight"] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [size, end],
        }
        size = end
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + size)
    edit_json(
        folder / "config.json",
        hidden_size=width,
        intermediate_size=width,
        num_hidden_layers=layers,
        num_attention_heads=8,
        num_key_value_heads=8,
    )
