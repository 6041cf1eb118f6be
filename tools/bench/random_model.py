#!/usr/bin/env python3
"""Writes a chat model with random bf16 weights in a real model's shape, to measure speed with.

Needs only numpy. The rows of the end tokens are zero, so greedy decoding never stops early.
"""

import argparse
import json
import math
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "fixtures"))

from chat_files import CONTROL_TOKENS, TURN_END, Vocabulary, write_chat_files, write_json

WEIGHT_SPREAD = 0.02
BF16_ONE = 0x3F80


@dataclass(frozen=True, kw_only=True)
class Shape:
    family: str
    layers: int
    hidden: int
    ffn: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    context: int
    rope_theta: float
    norm_epsilon: float
    tied: bool


SHAPES = {
    "smollm2-135m": Shape(
        family="Llama", layers=30, hidden=576, ffn=1536, heads=9, kv_heads=3, head_dim=64,
        vocabulary=49152, context=8192, rope_theta=1e5, norm_epsilon=1e-5, tied=True,
    ),
    "qwen3-0.6b": Shape(
        family="Qwen3", layers=28, hidden=1024, ffn=3072, heads=16, kv_heads=8, head_dim=128,
        vocabulary=151936, context=40960, rope_theta=1e6, norm_epsilon=1e-6, tied=True,
    ),
    "tinyllama-1.1b": Shape(
        family="Llama", layers=22, hidden=2048, ffn=5632, heads=32, kv_heads=4, head_dim=64,
        vocabulary=32000, context=2048, rope_theta=1e4, norm_epsilon=1e-5, tied=False,
    ),
}  # fmt: skip


def model_config(shape: Shape, vocabulary: Vocabulary) -> dict[str, object]:
    return {
        "architectures": [f"{shape.family}ForCausalLM"],
        "model_type": shape.family.lower(),
        "torch_dtype": "bfloat16",
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.ffn,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "hidden_act": "silu",
        "max_position_embeddings": shape.context,
        "rope_theta": shape.rope_theta,
        "rms_norm_eps": shape.norm_epsilon,
        "tie_word_embeddings": shape.tied,
        "bos_token_id": None,
        "eos_token_id": vocabulary.ids[TURN_END],
    }


def tensor_sizes(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    query, key = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (shape.hidden,),
        "self_attn.q_proj": (query, shape.hidden),
        "self_attn.k_proj": (key, shape.hidden),
        "self_attn.v_proj": (key, shape.hidden),
        "self_attn.o_proj": (shape.hidden, query),
        "post_attention_layernorm": (shape.hidden,),
        "mlp.gate_proj": (shape.ffn, shape.hidden),
        "mlp.up_proj": (shape.ffn, shape.hidden),
        "mlp.down_proj": (shape.hidden, shape.ffn),
    }
    if shape.family == "Qwen3":
        layer["self_attn.q_norm"] = layer["self_attn.k_norm"] = (shape.head_dim,)
    yield "model.embed_tokens.weight", (shape.vocabulary, shape.hidden)
    for index in range(shape.layers):
        for name, size in layer.items():
            yield f"model.layers.{index}.{name}.weight", size
    yield "model.norm.weight", (shape.hidden,)
    if not shape.tied:
        yield "lm_head.weight", (shape.vocabulary, shape.hidden)


def safetensors_header(sizes: dict[str, tuple[int, ...]]) -> bytes:
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, size in sizes.items():
        start, end = end, end + 2 * math.prod(size)
        entries[name] = {"dtype": "BF16", "shape": size, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def random_bf16(size: tuple[int, ...], generator: np.random.Generator) -> NDArray[np.uint16]:
    # Drawing from a table is several times quicker than a normal draw for each weight.
    normal = generator.standard_normal(2**16, dtype=np.float32) * np.float32(WEIGHT_SPREAD)
    table = (normal.view(np.uint32) >> 16).astype(np.uint16)
    return table[generator.integers(len(table), size=size, dtype=np.uint16)]


def write_weights(path: Path, shape: Shape, vocabulary: Vocabulary) -> None:
    generator = np.random.default_rng(0)
    sizes = dict(tensor_sizes(shape))
    with path.open("wb") as file:
        file.write(safetensors_header(sizes))
        for name, size in sizes.items():
            is_norm = len(size) == 1
            bits = np.full(size, BF16_ONE, np.uint16) if is_norm else random_bf16(size, generator)
            if name == ("model.embed_tokens.weight" if shape.tied else "lm_head.weight"):
                bits[[vocabulary.ids[token] for token in CONTROL_TOKENS]] = 0
            bits.astype("<u2", copy=False).tofile(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    folder: Path = arguments.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} is in use; name a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = Vocabulary.build(pad_to=shape.vocabulary)
    write_weights(folder / "model.safetensors", shape, vocabulary)
    write_chat_files(folder, vocabulary, inline_template=False)
    write_json(folder / "config.json", model_config(shape, vocabulary))


if __name__ == "__main__":
    main()
