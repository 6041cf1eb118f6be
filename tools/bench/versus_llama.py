#!/usr/bin/env python3
"""Compares a running anelmd with llama.cpp's llama-bench, in alternating runs.

Give both the same model shape and weight size. llama.cpp gets the daemon's thread count, and the
better of flash attention on and off in each round. anelm is timed through its socket, with sampling
and streaming; llama-bench has neither.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"


def run_json(*command: object) -> Any:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {done.stderr.strip()}")
    return json.loads(done.stdout)


def time_anelm(args: argparse.Namespace) -> dict[str, float]:
    sizes = ["--prompt", args.prompt, "--generate", args.generate, "--depth", max(args.depth, 1)]
    result = run_json(BIN / "anelm-bench", args.model, *sizes, "--repeat", 1, "--json")
    return {phase: result[f"{phase}_tokens_per_second"] for phase in ("prefill", "decode")}


def time_llama(args: argparse.Namespace, threads: int) -> dict[str, float]:
    common = [args.llama_bench, "-m", args.gguf, "-t", threads, "-fa", "on,off", "-r", 1]
    sizes = {
        "prefill": ["-p", args.prompt, "-n", 0],
        "decode": ["-p", 0, "-n", args.generate, "-d", args.depth],
    }
    return {
        phase: max(row["avg_ts"] for row in run_json(*common, *size, "-o", "json"))
        for phase, size in sizes.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub repo id or a folder, for anelm")
    parser.add_argument("gguf", type=Path, help="the same shape, for llama.cpp")
    parser.add_argument("--llama-bench", default="llama-bench", help="a native build of it")
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--generate", type=int, default=64)
    parser.add_argument("--depth", type=int, default=0, help="tokens before the timed reply")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    status = run_json(BIN / "anelmctl", "status", "--json")
    print(f"{status['threads']} threads, {status['cpu_kernels']} kernels; medians in tokens/s")
    rounds = [(time_anelm(args), time_llama(args, status["threads"])) for _ in range(args.rounds)]
    for phase in ("prefill", "decode"):
        ours, theirs = (statistics.median(pair[side][phase] for pair in rounds) for side in (0, 1))
        ratios = [anelm[phase] / llama[phase] for anelm, llama in rounds]
        print(
            f"{phase:8} anelm {ours:7.1f}  llama.cpp {theirs:7.1f}  "
            f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
