#!/usr/bin/env python3
"""Estimates what our lean programs and ANEForge's cost on the Neural Engine, from their MIL text.

Nothing is measured. One model prices a run of any program, as the sum of:
  dispatch       a fixed time
  weights        their bytes at the streaming rate, or the matmuls at the peak rate if that is more
  arena          the bytes of the resident keys and values that it takes in, at the streaming rate
  intermediates  the bytes of every op's result, but for reshapes, at the elementwise rate
  host copies    the bytes of all other ports, at the streaming rate

Needs the aneforge package, and the ane_compiler_driver target. Exits 1 if a bar is missed.
"""

import argparse
import importlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from unittest import mock

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(REPOSITORY / "tests" / "sim"), str(REPOSITORY / "tools" / "fixtures")]

from chat_files import Vocabulary  # noqa: E402
from random_model import SHAPES, model_config  # noqa: E402

aneforge_programs = importlib.import_module("aneforge_programs")

BUILD = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build"))
MODELS = ("qwen3-0.6b", "tinyllama-1.1b")
DECODE_SHAPE = (8, 1024)
PROMPT_SHAPE = (128, 1024)
CHAT_TOKENS = 256
PROMPT_TOKENS = 512
CHATS = 8
SHORT_CHAT_TOKENS = 128


@dataclass(frozen=True)
class Rates:
    chip: str
    dispatch_seconds: float
    streaming: float  # bytes per second
    flops: float
    elementwise: float = 24e9  # bytes per second


# From ANEForge's and its guide's benchmarks. They put the elementwise rate between two bounds
# without saying which chip has which, so every chip is priced at both.
CHIPS = (
    Rates("M1", 230e-6, 51e9, 2.7e12),
    Rates("M4", 110e-6, 61e9, 5.4e12),
    Rates("M5 Pro", 110e-6, 145e9, 10e12),
)
ELEMENTWISE_RATES = (0.85e9, 24e9)


@dataclass(frozen=True)
class Work:
    """Of one run of one program. All but `flops` are bytes."""

    weights: int
    flops: int
    arena: int
    intermediates: int
    host_copies: int

    def seconds(self, rates: Rates) -> float:
        return (
            rates.dispatch_seconds
            + max(self.weights / rates.streaming, self.flops / rates.flops)
            + (self.arena + self.host_copies) / rates.streaming
            + self.intermediates / rates.elementwise
        )


TENSOR = r"tensor<\w+,\s*\[([\d, ]*)\]>"
DECLARATION = re.compile(rf"{TENSOR} (\w+)")
STATEMENT = re.compile(rf"^\s*{TENSOR} (\w+) = (\w+)\((.*)$", re.MULTILINE)
BLOB = re.compile(r"tensor<(\w+),\s*\[([\d, ]*)\]>\(BLOBFILE")
ELEMENT_BITS = {"fp16": 16, "int8": 8, "uint4": 4}


def _extents(text: str) -> tuple[int, ...]:
    return tuple(int(extent) for extent in text.split(","))


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    if match is None:
        raise ValueError(f"the MIL text has nothing like {pattern}")
    return match[1]


def count_work(mil: str, arena: tuple[int, ...] = ()) -> Work:
    """Ports of the shape `arena` stay on the device between runs."""
    parameters = _find(r"func main<\w+>\((.*)\) \{", mil)
    shapes = {name: _extents(text) for text, name in DECLARATION.findall(parameters)}
    inputs = list(shapes.values())
    flops = intermediates = 0
    for text, name, op, rest in STATEMENT.findall(mil):
        shapes[name] = _extents(text)
        elements = math.prod(shapes[name])
        if op == "matmul":
            flops += 2 * elements * shapes[_find(r"\bx = (\w+)", rest)][-1]
        if op != "reshape" and not op.startswith("const"):
            intermediates += 2 * elements
    outputs = [shapes[name.strip()] for name in _find(r"-> \((.*)\);", mil).split(",")]
    return Work(
        weights=sum(
            math.prod(_extents(text)) * ELEMENT_BITS[element] // 8
            for element, text in BLOB.findall(mil)
        ),
        flops=flops,
        arena=sum(2 * math.prod(shape) for shape in inputs if shape == arena),
        intermediates=intermediates,
        host_copies=sum(2 * math.prod(shape) for shape in inputs + outputs if shape != arena),
    )


@dataclass(frozen=True)
class Jobs:
    """The runs that one system makes for each job."""

    chat_token: list[Work]
    prompt: list[Work]  # up to the logits of its last token
    token_of_every_chat: list[Work]


def _read(folders: Iterable[Path], arena: tuple[int, ...] = ()) -> list[Work]:
    return [count_work((folder / "model.mil").read_text(), arena) for folder in folders]


def our_jobs(name: str, model: Path, out: Path, chip: str) -> Jobs:
    def step(rows: int, slots: int) -> list[Work]:
        command = [str(BUILD / "tests/bin/ane_compiler_driver"), str(model), str(out), chip]
        command += ["fp16", "programs", "lean", str(rows), str(slots)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        arena = (SHAPES[name].kv_heads, slots, SHAPES[name].head_dim)
        return _read(out.glob(f"lean-{rows}x{slots}-*"), arena)

    decode, prompt = step(*DECODE_SHAPE), step(*PROMPT_SHAPE)
    head = _read(out.glob("head-*"))
    return Jobs(
        chat_token=decode + head,
        prompt=prompt * math.ceil(PROMPT_TOKENS / PROMPT_SHAPE[0]) + head,
        # One step has a row for each chat, and its arena holds them all.
        token_of_every_chat=decode + head,
    )


def their_jobs(name: str, model: Path, out: Path, chip: str) -> Jobs:
    """ANEForge gets the smallest cache that holds the chat, and one pass over the prompt."""

    def emit(slots: int) -> dict[str, list[Work]]:
        programs = aneforge_programs.emit(
            aneforge_programs.load(model),
            out / str(slots),
            slots=slots,
            prompt=PROMPT_TOKENS,
            chip=chip.lower(),
            keep_weights=False,
        )
        arena = (SHAPES[name].kv_heads, slots, SHAPES[name].head_dim)
        return {kind: _read(folders, arena) for kind, folders in programs.items()}

    # Only the text is wanted, and the weights would be gigabytes on disk.
    with mock.patch("aneforge._compile.fp16_bytes", lambda _: b""):
        long, short = emit(CHAT_TOKENS), emit(SHORT_CHAT_TOKENS)
    return Jobs(
        chat_token=long["decode"] + long["head"],
        prompt=long["prefill"] + long["head"],
        token_of_every_chat=(short["decode"] + short["head"]) * CHATS,
    )


def seconds(runs: list[Work], rates: Rates) -> float:
    return sum(run.seconds(rates) for run in runs)


def print_work(label: str, runs: list[Work]) -> None:
    total = Work(*(sum(column) for column in zip(*map(astuple, runs), strict=True)))
    print(
        f"  {label:<16} {len(runs):>2} dispatches, {total.flops / 1e9:6.1f} GFLOP, MB of weights "
        f"{total.weights / 1e6:.0f}, arena {total.arena / 1e6:.0f}, intermediates "
        f"{total.intermediates / 1e6:.0f}, host copies {total.host_copies / 1e6:.0f}"
    )


def compare(ours: Jobs, theirs: Jobs, rates: Rates) -> bool:
    """Prints a line, and returns whether it meets every bar."""
    token, prompt = seconds(theirs.chat_token, rates), seconds(theirs.prompt, rates)
    chat_cost = seconds(ours.chat_token, rates) / token
    prompt_cost = seconds(ours.prompt, rates) / prompt
    gain = seconds(theirs.token_of_every_chat, rates) / seconds(ours.token_of_every_chat, rates)
    met = chat_cost <= 1.05 and prompt_cost <= 1.5 and gain >= 5
    print(
        f"  {rates.chip:<7}{rates.elementwise / 1e9:>5.3g} GB/s elementwise: chat {chat_cost:.2f}x,"
        f" prompt {prompt_cost:.2f}x, {CHATS} chats yield {gain:.1f}x; ANEForge "
        f"{1 / token:.0f} and {PROMPT_TOKENS / prompt:.0f} tokens/s{'' if met else '  MISSED'}"
    )
    return met


def report(name: str, scratch: Path) -> bool:
    model = scratch / "model"
    model.mkdir()
    config = model_config(SHAPES[name], Vocabulary.build(thinking=False))
    (model / "config.json").write_text(json.dumps(config))
    # A later chip differs only in having wider tiles of the head, which cost the same.
    ours = our_jobs(name, model, scratch / "ours", "M1")
    theirs = their_jobs(name, model, scratch / "theirs", "M1")

    print(f"{name} (estimates)")
    for owner, jobs in (("our", ours), ("their", theirs)):
        print_work(f"{owner} chat token", jobs.chat_token)
        print_work(f"{owner} prompt", jobs.prompt)
    verdicts = [
        compare(ours, theirs, replace(chip, elementwise=rate))
        for chip in CHIPS
        for rate in ELEMENTWISE_RATES
    ]
    print("  outside the model, if fusion made every intermediate free:")
    compare(ours, theirs, replace(CHIPS[-1], elementwise=math.inf))
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", choices=SHAPES, action="append", help=f"default: {MODELS}")
    met = True
    for name in parser.parse_args().model or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            met &= report(name, Path(scratch))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
