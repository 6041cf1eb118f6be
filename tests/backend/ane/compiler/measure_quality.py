#!/usr/bin/env python3
"""Runs a real model's programs on the simulator, and compares their logits with transformers'.

Needs torch and transformers, and the ane_compiler_driver target. Exits 1 if anything overflowed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BUILD = Path(os.environ.get("ANELM_BUILD_DIR", Path(__file__).resolve().parents[4] / "build"))
TOKENS = 512


def perplexity(logits: torch.Tensor, tokens: torch.Tensor) -> float:
    return float(torch.nn.functional.cross_entropy(logits[:-1], tokens[1:]).exp())


def simulate(
    model: Path, tokens: torch.Tensor, chip: str, form: str, weights: str
) -> tuple[torch.Tensor, list[int], list[str]]:
    """Returns the logits, the bytes in each format, and each place that overflowed."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        tokens.numpy().astype("<i4").tofile(out / "tokens.i32")
        command = [str(BUILD / "tests/bin/ane_compiler_driver"), str(model), folder, chip, weights]
        command += ["logits", form, "128", str(TOKENS)]
        sizes, *overflows = subprocess.check_output(command, text=True).splitlines()
        logits = torch.from_numpy(np.fromfile(out / "logits.f32", "<f4"))
    return logits.reshape(len(tokens), -1), [int(size) for size in sizes.split()], overflows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help=f"its first {TOKENS} tokens are used")
    parser.add_argument("runs", nargs="+", help="CHIP/FORM/WEIGHTS, such as M1/lean/int4")
    given = parser.parse_args()

    torch.set_num_threads(1)
    text = " ".join(given.text.read_text().split())
    tokens = torch.tensor(AutoTokenizer.from_pretrained(given.model)(text).input_ids[:TOKENS])
    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
        expected = model(tokens[None]).logits[0]
    print(f"transformers: perplexity {perplexity(expected, tokens):.2f}")

    overflowed = False
    for run in given.runs:
        logits, sizes, overflows = simulate(given.model, tokens, *run.split("/"))
        agreement = (logits.argmax(-1) == expected.argmax(-1)).float().mean()
        shares = ", ".join(f"{size / sum(sizes):.0%}" for size in sizes)
        print(
            f"{run}: top-1 {agreement:.1%}, perplexity {perplexity(logits, tokens):.2f}, "
            f"{sum(sizes) / 1e6:.0f} MB (fp16, int8, int4: {shares}), overflows {overflows}",
            flush=True,
        )
        overflowed |= bool(overflows)
    return int(overflowed)


if __name__ == "__main__":
    sys.exit(main())
