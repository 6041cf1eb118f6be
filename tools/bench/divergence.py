#!/usr/bin/env python3
"""Measures anelm's and llama.cpp's KL divergence from float32, on the same files and tokens.

The reference is llama.cpp on an F32 file, with float32 keys and values. As in llama-perplexity, the
second half of each 512 tokens counts, and logits more than 16 below the largest are raised to that.
Needs numpy, and the logits_driver target.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from servers import BIN

WINDOW = 512
LOGIT_RANGE = 16

Rows = NDArray[np.float32]
Tokens = NDArray[np.int32]


def run(*command: object, stdin: str = "") -> bytes:
    done = subprocess.run(list(map(str, command)), input=stdin.encode(), capture_output=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return done.stdout


def normalised(logits: Rows) -> Rows:
    shifted = np.maximum(logits - logits.max(axis=1, keepdims=True), -LOGIT_RANGE)
    total = np.exp(shifted).sum(axis=1, keepdims=True, dtype=np.float64)
    return np.asarray(shifted - np.log(total), dtype=np.float32)


def llama(args: argparse.Namespace, gguf: Path, *flags: object) -> tuple[Tokens, list[Rows]]:
    """Each window's tokens and log-probabilities, from the file that llama-perplexity saves."""
    with tempfile.NamedTemporaryFile() as saved:
        sizes = ["-c", WINDOW, "-b", WINDOW, "--chunks", args.windows]
        files = ["-m", gguf, "-f", args.text, "--kl-divergence-base", saved.name]
        run(args.llama_perplexity, *files, *sizes, *flags)
        data = Path(saved.name).read_bytes()
    if len(data) < 20:
        sys.exit(f"{args.text} is too short; it needs {2 * WINDOW} tokens or more")
    _, vocabulary, windows = map(int, np.frombuffer(data, np.int32, 3, offset=8))
    tokens = np.frombuffer(data, np.int32, windows * WINDOW, offset=20).reshape(windows, WINDOW)
    # A row is a scale and an offset as floats, and then 16 bits for each token.
    rows = np.frombuffer(data, np.uint16, offset=20 + tokens.nbytes)
    rows = rows.reshape(windows, WINDOW // 2 - 1, -1)
    scales = rows[..., :2].copy().view(np.float32)
    if args.bos is not None:
        tokens = np.insert(tokens[:, 1:], 0, args.bos, axis=1)
    return tokens, [normalised(rows[i, :, 4 : 4 + vocabulary] * scales[i]) for i in range(windows)]


def anelm(model: Path, weights: str, tokens: Tokens) -> Iterator[Rows]:
    driver = BIN.parent / "tests" / "bin" / "logits_driver"
    lines = "".join(" ".join(map(str, window[:-1])) + "\n" for window in tokens)
    logits = np.frombuffer(run(driver, model, weights, stdin=lines), np.float32)
    for window in logits.reshape(len(tokens), WINDOW - 1, -1):
        yield normalised(window[WINDOW // 2 :])


def divergence(reference: list[Rows], other: list[Rows]) -> str:
    pairs = list(zip(reference, other, strict=True))
    nats = np.concatenate([(np.exp(p) * (p - q)).sum(axis=1, dtype=np.float64) for p, q in pairs])
    same = np.mean([p.argmax(axis=1) == q.argmax(axis=1) for p, q in pairs])
    error = nats.std(ddof=1) / len(nats) ** 0.5
    return f"KL {nats.mean():.4g} ± {error:.2g}, same top token {same:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("reference", type=Path, help="an F32 GGUF file")
    parser.add_argument("files", type=Path, nargs="*", help="other GGUF files of the same model")
    parser.add_argument("--folder", type=Path, help="its safetensors, to try each of --weights")
    parser.add_argument("--llama-perplexity", default="llama-perplexity", metavar="PROGRAM")
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--bos", type=int, metavar="ID", help="if the model starts texts with one")
    args = parser.parse_args()

    tokens, reference = llama(args, args.reference, "-fa", "off", "-ctk", "f32", "-ctv", "f32")
    print(f"{sum(map(len, reference))} positions")
    for file in args.files:
        print(file.name)
        print("  llama.cpp ", divergence(reference, llama(args, file)[1]))
        print("  anelm     ", divergence(reference, list(anelm(file, "auto", tokens))), flush=True)
    for weights in ("fp16", "int8", "int4") if args.folder else ():
        ours = list(anelm(args.folder, weights, tokens))
        print(f"--weights {weights}\n  anelm     ", divergence(reference, ours), flush=True)


if __name__ == "__main__":
    main()
