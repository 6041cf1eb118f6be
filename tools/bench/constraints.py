#!/usr/bin/env python3
"""Measures what a constraint costs of decode speed.

It starts a daemon of its own, on the CPU with int8 weights, and needs grpcio and grpcio-tools.
Replies of one length run with and without the constraint by turns, with no speculation. Each
figure is a median with its range.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from servers import Anelm, generate_stubs
from service import finish, said

TOKENS = 64
PROMPT = "List a hundred people, with a name, an age and a line about each, as JSON."
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "about": {"type": "string", "maxLength": 80},
    },
    "required": ["name", "age", "about"],
}
# None can end within TOKENS.
CONSTRAINTS = {
    "schema": {"json_schema": json.dumps({"type": "array", "items": PERSON, "minItems": 100})},
    "regex": {"regex": r"([A-Z][a-z]+, [0-9]{1,2}: [^\n]+\n){100}"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub repo id or an absolute path, of a real chat model")
    parser.add_argument("--rounds", type=int, default=9, help="each with seeds of its own")
    parser.add_argument("--streams", type=int, default=1, help="replies at a time")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        with contextlib.closing(Anelm(generate_stubs(folder), folder, args.model)) as anelm:

            def seconds(seed: int, constraint: Any) -> float:
                calls = [
                    anelm.generate(
                        TOKENS,
                        model=args.model,
                        input=said(PROMPT),
                        sampling={"temperature": 0.7, "top_p": 0.9, "seed": seed * 100 + stream},
                        ignore_end_tokens=constraint is None,
                        no_speculation=True,
                        constraint=constraint,
                    )
                    for stream in range(args.streams)
                ]
                times = [finish(call)[1].timings.generation.ToNanoseconds() for call in calls]
                return float(statistics.mean(times)) / 1e9

            for kind, constraint in CONSTRAINTS.items():
                seconds(0, constraint)
                anelm.wait_until_idle(0.5)
                shares = []
                for seed in range(args.rounds):
                    order = (seed % 2 == 0, seed % 2 == 1)
                    runs = {on: seconds(seed, constraint if on else None) for on in order}
                    shares.append(runs[False] / runs[True])
                print(
                    f"{kind:8} {statistics.median(shares):.3f} of the speed without "
                    f"({min(shares):.2f} to {max(shares):.2f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
