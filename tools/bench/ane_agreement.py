#!/usr/bin/env python3
"""Compares the simulated Neural Engine's likeliest tokens with the CPU's, on private daemons."""

import argparse
import contextlib
import itertools
import json
import math
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
# Topics of Python's own manual. Each is a sequence of its own.
TOPICS = ("attribute-access", "naming")
QUESTION = "Why is the sky blue?"


@dataclass
class Daemon:
    build: Path
    folder: Path
    env: dict[str, str]

    def ctl(self, *arguments: str) -> Any:
        command = [str(self.build / "bin" / "anelmctl"), "--json", *arguments]
        done = subprocess.run(command, env=self.env, capture_output=True, check=False, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stdout + done.stderr)
        return json.loads(done.stdout)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()


@contextlib.contextmanager
def start(build: Path, flags: list[str], chip: str = "m1") -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(prefix="anelm-", dir="/tmp") as name:
        folder = Path(name)
        env = {
            **os.environ,
            "ANELM_SOCKET": str(folder / "sock"),
            "ANELM_STATE_DIR": str(folder / "state"),
            "ANELM_E5RT_LIBRARY": str(build / "lib" / "libe5rt_sim.so"),
            "ANELM_SIM_CHIP": chip,
            "ANELM_SIM_LOG": str(folder / "simulator"),
        }
        command = [str(build / "bin" / "anelmd"), "--config", os.devnull, "--threads", "1", *flags]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, env=env, stderr=log) as process,
        ):
            daemon = Daemon(build, folder, env)
            try:
                while " serves " not in daemon.read("log"):
                    if process.poll() is not None:
                        raise RuntimeError(daemon.read("log"))
                    time.sleep(0.05)
                yield daemon
            finally:
                process.terminate()


def passages(daemon: Daemon, model: str, positions: int) -> list[str]:
    texts = []
    for topic in TOPICS:
        ids = daemon.ctl("tokenize", model, " ".join(topics[topic].split()))["token_ids"]
        wanted = map(str, ids[: positions // len(TOPICS) + 1])
        texts.append(daemon.ctl("detokenize", model, "--skip-special", *wanted)["text"])
    return texts


def score(daemon: Daemon, model: str, texts: list[str]) -> list[dict[str, float]]:
    return [token for text in texts for token in daemon.ctl("score", model, text)["tokens"]]


def perplexity(tokens: list[dict[str, float]]) -> float:
    return math.exp(-sum(token["logprob"] for token in tokens) / len(tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--build", type=Path, default=REPOSITORY / "build")
    parser.add_argument("--positions", type=int, default=500)
    parser.add_argument("--chips", nargs="+", default=["m1", "m4"])
    parser.add_argument("--forms", nargs="+", default=["lean", "conservative"])
    parser.add_argument("--weights", nargs="+", default=["fp16", "int8", "int4"])
    parser.add_argument("--reply", type=int, default=0, metavar="TOKENS", help="show a reply too")
    options = parser.parse_args()
    build, model = options.build.resolve(), options.model

    with start(build, ["--backend", "cpu", "--weights", "fp16"]) as cpu:
        texts = passages(cpu, model, options.positions)
        expected = score(cpu, model, texts)
    print(f"CPU: {len(expected)} positions, perplexity {perplexity(expected):.2f}", flush=True)

    for weights, form, chip in itertools.product(options.weights, options.forms, options.chips):
        flags = ["--backend", "ane", "--weights", weights, "--ane-form", form]
        with start(build, flags, chip) as ane:
            tokens = score(ane, model, texts)
            pairs = zip(tokens, expected, strict=True)
            same = sum(ours["top_token_id"] == theirs["top_token_id"] for ours, theirs in pairs)
            check = max(map(float, re.findall(r"self-check .* error ([\d.]+)%", ane.read("log"))))
            kinds = [json.loads(line)["kind"] for line in ane.read("simulator").splitlines()]
            print(
                f"{weights} {form} {chip}: same top token {same / len(tokens):.1%},",
                f"perplexity {perplexity(tokens):.2f}, self-check {check:.2f}%,",
                f"{kinds.count('violation')} violations, {kinds.count('non_finite')} overflows,",
                ane.ctl("models", model)["residency"]["bytes_by_format"],
                flush=True,
            )
            if options.reply:
                greedy = ("--temperature", "0", "--max-tokens", str(options.reply))
                print("   ", repr(ane.ctl("run", model, QUESTION, *greedy)["text"]), flush=True)


if __name__ == "__main__":
    main()
