"""Makes the `aneforge` package emit its decoder's MIL programs, with no Mac and no torch.

As a command, it writes the programs for a model folder and prints their folders as JSON. A folder
that holds only config.json gets weights of zero, which is enough to list ops and to count costs.
"""

import argparse
import contextlib
import importlib
import json
import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

Shapes = dict[str, tuple[int, ...]]
Weights = dict[str, NDArray[np.float16]]
# Given a model.mil and its inputs and outputs, returns what ANEForge will run.
Compiler = Callable[[Path, Shapes, Shapes], Any]

# The package has no type information.
llm: Any = importlib.import_module("aneforge.llm")
speculative: Any = importlib.import_module("aneforge.speculative")


def _read_safetensors(path: Path) -> Weights:
    # The safetensors package cannot give bfloat16 to NumPy.
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    weights = {}
    for name, entry in json.loads(content[8:start]).items():
        if name == "__metadata__":
            continue
        begin, end = entry["data_offsets"]
        stored = {"F16": "<f2", "F32": "<f4", "BF16": "<u2"}[entry["dtype"]]
        values = np.frombuffer(content[start + begin : start + end], stored)
        if entry["dtype"] == "BF16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        weights[name] = values.astype(np.float16).reshape(entry["shape"])
    return weights


def _zero_weights(config: Any) -> Weights:
    width, inner = config.hidden_size, config.intermediate_size
    head = getattr(config, "head_dim", None) or width // config.num_attention_heads
    queries = config.num_attention_heads * head
    keys = getattr(config, "num_key_value_heads", config.num_attention_heads) * head
    layer: Shapes = {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    if config.model_type == "qwen3":
        layer |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
    shapes: Shapes = {"embed_tokens": (config.vocab_size, width), "norm": (width,)}
    for index in range(config.num_hidden_layers):
        shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
    zero = np.float16(0)
    return {f"model.{name}.weight": np.broadcast_to(zero, shape) for name, shape in shapes.items()}


def load(folder: Path, compress: str | None = None) -> Any:
    """Returns ANEForge's model for a Hugging Face folder.

    Its loader reads no biases, and of the RoPE scalings only Llama 3's.
    """
    config = SimpleNamespace(
        **{"rms_norm_eps": 1e-6} | json.loads((folder / "config.json").read_text())
    )
    weights: Weights = {}
    for path in sorted(folder.glob("*.safetensors")):
        weights |= _read_safetensors(path)
    adapted = llm._dense_adapter(config, weights or _zero_weights(config))
    return llm.LlamaPrefill(*adapted, compress=compress)


@contextlib.contextmanager
def compiling_with(compiler: Compiler, out: Path, chip: str = "m1") -> Iterator[None]:
    """Within it, ANEForge writes its programs below `out` and hands each to `compiler`."""

    def compile_program(mil_path: Path, inputs: Shapes, outputs: Shapes, **_: object) -> Any:
        return compiler(Path(mil_path), inputs, outputs)

    settings = {
        "ANEFORGE_CACHE_DIR": str(out),
        "ANEFORGE_TARGET": f"h{12 + int(chip.removeprefix('m'))}",
        "ANEFORGE_NO_AUTOBUILD": "1",
    }
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch("aneforge._runtime.E5RT.compile", compile_program),
    ):
        yield


def emit(
    model: Any,
    out: Path,
    *,
    slots: int,
    prompt: int,
    rows: int = 0,
    chip: str = "m1",
    keep_weights: bool = True,
) -> dict[str, list[Path]]:
    """Returns the program folders of "decode", "prefill" and "head", in the order that they run.

    With `rows` it adds "verify", whose last program is its own head. Equal programs share a folder.
    """
    folders: list[Path] = []

    def record(mil_path: Path, inputs: Shapes, outputs: Shapes) -> Any:
        folders.append(mil_path.parent)
        if not keep_weights:
            mil_path.with_name("weights.bin").unlink()
        return mock.Mock()

    builders = {
        "decode": lambda: model._decoder(slots),
        "prefill": lambda: model._prefiller(prompt),
        "head": model._lm_head_program,
    }
    if rows:
        builders["verify"] = lambda: speculative._build_verifier(model, slots, rows)
    programs = {}
    with compiling_with(record, out, chip):
        for kind, build in builders.items():
            build()
            programs[kind] = folders.copy()
            folders.clear()
    model.release()
    return programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--slots", type=int, default=64, help="length of the cache")
    parser.add_argument("--prompt", type=int, default=16, help="rows of the prefill programs")
    parser.add_argument("--rows", type=int, default=5, help="rows of the verify programs, or 0")
    parser.add_argument("--chip", choices=["m1", "m2", "m3", "m4"], default="m1")
    parser.add_argument("--compress", choices=["int8", "int4", "blockwise"])
    parser.add_argument("--no-weights", action="store_true", help="keep only the MIL text")
    given = parser.parse_args()
    programs = emit(
        load(given.model, given.compress),
        given.out,
        slots=given.slots,
        prompt=given.prompt,
        rows=given.rows,
        chip=given.chip,
        keep_weights=not given.no_weights,
    )
    print(json.dumps(programs, default=str, indent=2))


if __name__ == "__main__":
    main()
