#!/usr/bin/env python3
"""Measures what a streamed token costs in each SDK, beyond the daemon's own time.

Each conformance runner streams a short reply and a long one from a scripted model, which is paced
so that each token comes in a message of its own. The figures are the differences for each token,
so start-up drops out: medians in milliseconds, with their ranges. It needs what tools/check builds.
"""

import argparse
import importlib
import random
import re
import resource
import statistics
import string
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import pytest

TESTS = Path(__file__).resolve().parents[2] / "tests"
sys.path[:0] = [str(TESTS / "conformance"), str(TESTS / "e2e")]
RUNNERS = importlib.import_module("runners").RUNNERS
Stage = importlib.import_module("stage").Stage

SHORT_REPLY = 10
TOKEN_MS = 2


class Reading(NamedTuple):
    tokens: float
    cpu: float  # of the runner, on all its threads
    delay: float  # the runner's life, less the daemon's time from the first token to the last


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def stream(runner: list[Any], letters: int) -> Reading:
    # Random letters defeat speculation, which would send several tokens at once.
    text = "".join(random.Random(0).choices(string.ascii_letters, k=letters))
    with Stage() as stage:
        stage.prepare([{"when": "Hello", "say": text}], token_ms=TOKEN_MS)
        stage.daemon.ctl("load", "slow")
        cpu, start = children_cpu(), time.perf_counter()
        seen = stage.observe([*runner, "stream"])
        cpu, seconds = children_cpu() - cpu, time.perf_counter() - start
        metrics = stage.daemon.ctl("metrics").stdout
    if seen["text"] != text:
        sys.exit(f"{runner} did not get the whole reply")

    def total(part: str) -> float:
        pattern = rf"^anelm_time_per_token_seconds_{part}\S* (\S+)"
        return sum(map(float, re.findall(pattern, metrics, re.MULTILINE)))

    return Reading(total("count"), cpu, seconds - total("sum"))


def summary(seconds: list[float]) -> str:
    low, middle, high = (1000 * pick(seconds) for pick in (min, statistics.median, max))
    return f"{middle:.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sdk", action="append", choices=RUNNERS, help="default: all")
    parser.add_argument("--tokens", type=int, default=2000, help="about the long reply's length")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not 100 <= args.tokens <= 4000 or args.rounds < 1:
        parser.error("give 100 to 4000 tokens, and at least one round")

    print("| SDK | The app's CPU for a token, in ms | Time added for a token, in ms |")
    print("|---|---|---|")
    for name in args.sdk or RUNNERS:
        try:
            runner = RUNNERS[name]()
        except pytest.skip.Exception as reason:
            print(f"| {name} | not run: {reason} | |")
            continue
        stream(runner, SHORT_REPLY)
        cpu, delay = [], []
        for _ in range(args.rounds):
            short, long = stream(runner, SHORT_REPLY), stream(runner, args.tokens)
            cpu.append((long.cpu - short.cpu) / (long.tokens - short.tokens))
            delay.append((long.delay - short.delay) / (long.tokens - short.tokens))
        print(f"| {name} | {summary(cpu)} | {summary(delay)} |", flush=True)


if __name__ == "__main__":
    main()
