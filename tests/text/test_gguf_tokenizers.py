"""A GGUF file must give the ids that transformers gives for the folder that it was made from."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

gguf = pytest.importorskip("gguf")
transformers = pytest.importorskip("transformers", minversion="5")
hub = pytest.importorskip("huggingface_hub")
np = pytest.importorskip("numpy")

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(REPOSITORY / "tools" / "fixtures"))
fixtures = __import__("text_fixtures")
gguf_files = __import__("gguf_files")

DRIVER = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build")) / "tests/bin/text_driver"
PIECES = [
    *(" the", "the", " cat", " rain", "'s", "'S", "12345", " 7", "  1", "   ", "\n", "\r\n", "\t"),
    *("\u00e9", "e\u0301", "\u65e5\u672c", "\U0001f642", "\\", '"', "\x01", "!?", " Hello"),
    *("</s>", "<|open|>", "<think>", "<|im_end|>"),
]


def smallest_model(rows):
    config = {"model_type": "llama", "vocab_size": rows, "max_position_embeddings": 64}
    config |= dict.fromkeys(["hidden_size", "intermediate_size"], 2)
    config |= dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
    shapes = {"embed_tokens": (rows, 2), "norm": (2,)}
    shapes |= {f"layers.0.{name}_layernorm": (2,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (2, 2) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (2, 2) for name in ("gate", "up", "down")}
    tensors = {
        f"model.{name}.weight": (np.ones(shape, np.float32), gguf.GGMLQuantizationType.F32)
        for name, shape in shapes.items()
    }
    return config, tensors


def run_driver(path, texts):
    request = {"gguf": str(path), "template": "", "texts": texts, "chats": []}
    return subprocess.run([DRIVER], input=json.dumps(request).encode(), capture_output=True)


def write_pieces(path, pieces, merges=()):
    """A file with SentencePiece's kind of tokenizer, and no scores."""
    config, tensors = smallest_model(len(pieces))
    writer = gguf.GGUFWriter(path, "llama")
    gguf_files.add_shape(writer, config)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(pieces)
    writer.add_token_scores([-1000.0] * len(pieces))
    if merges:
        writer.add_token_merges(merges)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(gguf_files.gguf_name(name, config), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def assert_same_ids(folder, pre, tmp_path):
    twin = transformers.AutoTokenizer.from_pretrained(folder)
    spare_rows = 3
    config, tensors = smallest_model(len(twin) + spare_rows)
    gguf_files.write_model(tmp_path / "model.gguf", config, tensors, folder, pre)

    draw = random.Random(3)
    texts = ["".join(draw.choices(PIECES, k=draw.randint(1, 12))) for _ in range(400)]
    done = run_driver(tmp_path / "model.gguf", texts)
    assert done.returncode == 0, done.stderr
    for text, ours in zip(texts, json.loads(done.stdout)["texts"], strict=True):
        ids = twin(text)["input_ids"]
        assert ours == {"ids": ids, "decoded": twin.decode(ids)}, text


@pytest.mark.parametrize(
    ("style", "pre"),
    [
        ("llama2", ""),
        ("smollm2", "smollm"),
        ("smollm2_as_saved", "refact"),
        ("qwen2_misnamed", "qwen2"),
    ],
)
def test_tiny_tokenizers(style, pre, tmp_path):
    folder = tmp_path / "twin"
    fixtures.load(fixtures.styles()[style]).save_pretrained(folder)
    architecture = fixtures.styles()[style].architecture
    (folder / "config.json").write_text(json.dumps({"model_type": architecture}))
    assert_same_ids(folder, pre, tmp_path)


def test_a_real_tokenizer(tmp_path):
    found = hub.try_to_load_from_cache("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    if not isinstance(found, str):
        pytest.skip("SmolLM2-135M-Instruct is not in the cache; tools/quickstart fetches it")
    assert_same_ids(Path(found).parent, "smollm", tmp_path)


@pytest.mark.parametrize(
    ("merges", "expected"),
    [
        ([], ["_a", "_", "_a", "b"]),
        (["a b", "_ _", "_ a"], ["_a", "__", "ab"]),
    ],
)
def test_without_scores_listed_merges_count_or_else_spaces_merge_last(merges, expected, tmp_path):
    pieces = ["__", "_a", "ab", "_", "a", "b"]

    def spelled(texts):
        return [text.replace("_", "\u2581") for text in texts]

    path = write_pieces(tmp_path / "model.gguf", spelled(pieces), spelled(merges))
    (ours,) = json.loads(run_driver(path, ["a  ab"]).stdout)["texts"]
    assert [pieces[token] for token in ours["ids"]] == expected


def test_a_small_file_that_implies_huge_merges_is_refused(tmp_path):
    pieces = ["\x01" * i + "\x02" * j for i in range(120) for j in range(120 - i) if i + j]
    done = run_driver(write_pieces(tmp_path / "model.gguf", pieces), ["a"])
    assert b"MiB of merges" in done.stdout + done.stderr
