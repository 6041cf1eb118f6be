#!/usr/bin/env python3
"""Measures what guessing gains on a task that edits a given text, and costs on free prose.

It starts a daemon of its own, on the CPU with int8 weights, and needs grpcio and grpcio-tools.
Each request runs with and without guesses by turns, and each figure is a median with its range.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path
from typing import Any

from servers import Anelm, generate_stubs
from service import finish, said

LETTER = """\
Dear tenants, the lift in the north stairwell will be out of service from Monday until the end of
next week, while its cables and its control panel are replaced. The south lift will run as usual.
If you cannot use the stairs, please tell the office before Monday, and we will arrange for your
post and your shopping to be brought to your door. The work will be noisy between nine and four.
We are sorry for the trouble, and we thank you for your patience.""".replace("\n", " ")

CODE = """\
def total_price(items, tax_rate):
    subtotal = 0
    for item in items:
        if item.quantity <= 0:
            raise ValueError(f"bad quantity for {item.name}")
        subtotal += item.price * item.quantity
    discount = subtotal * 0.1 if subtotal > 100 else 0
    return round((subtotal - discount) * (1 + tax_rate), 2)"""

TASKS = {
    "edit a letter": f"Repeat this text exactly, with Tuesday in place of Monday:\n\n{LETTER}",
    "edit code": f"Rename subtotal to amount, and print the function:\n\n```python\n{CODE}\n```",
    "story": "Write a short story about a lighthouse keeper.",
    "essay": "Explain why the seasons change.",
}


def seconds_writing(result: Any) -> float:
    return float(result.timings.generation.ToNanoseconds()) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub repo id or an absolute path, of a real chat model")
    parser.add_argument("--draft", default="", help="a draft model")
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--rounds", type=int, default=7, help="each with a seed of its own")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        with contextlib.closing(Anelm(generate_stubs(folder), folder, args.model)) as anelm:

            def reply(text: str, seed: int, guessing: bool) -> tuple[list[int], Any]:
                call = anelm.generate(
                    160,
                    model=args.model,
                    input=said(text),
                    sampling={"temperature": args.temperature, "top_p": 0.9, "seed": seed},
                    ignore_end_tokens=False,
                    no_speculation=not guessing,
                    draft_model=args.draft,
                )
                return finish(call)

            for task, text in TASKS.items():
                reply(text, 0, guessing=True)
                anelm.wait_until_idle(0.5)
                ratios, tokens, guessed, right = [], 0, 0, 0
                for seed in range(args.rounds):
                    runs = {on: reply(text, seed, on) for on in (seed % 2 == 0, seed % 2 == 1)}
                    if runs[True][0] != runs[False][0]:
                        raise SystemExit(f"guessing changed the reply to '{task}' with seed {seed}")
                    ratios.append(seconds_writing(runs[False][1]) / seconds_writing(runs[True][1]))
                    usage = runs[True][1].usage
                    tokens += usage.generated_tokens
                    guessed += usage.guessed_tokens
                    right += usage.accepted_guesses
                print(
                    f"{task:14} {statistics.median(ratios):.2f} times as fast "
                    f"({min(ratios):.2f} to {max(ratios):.2f}); "
                    f"{tokens} tokens, {guessed} guesses, {right} right",
                    flush=True,
                )


if __name__ == "__main__":
    main()
