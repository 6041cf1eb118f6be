#!/usr/bin/env python3
"""Measures how closely a running anelmd agrees with transformers in float32 on a text.

Both read the same tokens and predict each from those before it. The weights are the daemon's
choice, so start it with the --weights that you want to measure. Needs torch and transformers 5.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# Real text has about 4 characters to a token; this bounds the work on a large file.
MOST_CHARACTERS_PER_TOKEN = 64


@dataclass(frozen=True)
class Prediction:
    """At one position: the real token's log-probability in nats, and the likeliest token."""

    logprob: float
    top_token_id: int


@dataclass(frozen=True)
class Agreement:
    positions: int
    same_top_token: int
    mean_logprob_difference: float
    largest_logprob_difference: float
    anelm_perplexity: float
    transformers_perplexity: float


def perplexity(predictions: list[Prediction]) -> float:
    return math.exp(-sum(p.logprob for p in predictions) / len(predictions))


def compare(ours: list[Prediction], theirs: list[Prediction]) -> Agreement:
    pairs = list(zip(ours, theirs, strict=True))
    differences = [abs(a.logprob - b.logprob) for a, b in pairs]
    return Agreement(
        positions=len(pairs),
        same_top_token=sum(a.top_token_id == b.top_token_id for a, b in pairs),
        mean_logprob_difference=sum(differences) / len(pairs),
        largest_logprob_difference=max(differences),
        anelm_perplexity=perplexity(ours),
        transformers_perplexity=perplexity(theirs),
    )


def anelmctl(*arguments: str, text: str = "") -> Any:
    """Runs the build's anelmctl, or else the one on PATH, and returns its JSON."""
    build = Path(os.environ.get("ANELM_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
    program = shutil.which(build / "bin" / "anelmctl") or shutil.which("anelmctl")
    if program is None:
        sys.exit("cannot find anelmctl; build it, or set ANELM_BUILD_DIR")
    done = subprocess.run([program, "--json", *arguments], input=text.encode(), capture_output=True)
    if done.returncode != 0:
        sys.exit(done.stderr.decode().strip() or done.stdout.decode().strip())
    return json.loads(done.stdout)


def first_tokens(folder: str, text: str, count: int) -> tuple[str, list[int]]:
    """The start of `text` that holds `count` tokens, or all of it, with transformers' ids."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = text[: count * MOST_CHARACTERS_PER_TOKEN]
    offsets = tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    # A cut may change the last token, so one more is kept.
    text = text[: max((end for _, end in offsets[: count + 1]), default=0)]
    return text, list(tokenizer(text)["input_ids"][:count])


def reference_predictions(folder: str, tokens: list[int]) -> list[Prediction]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        logits = model(torch.tensor([tokens[:-1]]), use_cache=False).logits[0]
    return [
        Prediction(float(row[token] - row.logsumexp(0)), int(row.argmax()))
        for row, token in zip(logits, tokens[1:], strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub repo id or a folder")
    parser.add_argument("text_file", type=Path, help="UTF-8 text that the model has not memorised")
    parser.add_argument("--positions", type=int, default=1000, metavar="N", help="default: 1000")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    if options.positions < 1:
        parser.error("--positions must be at least 1")
    try:
        text = options.text_file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {options.text_file} as UTF-8 text: {error}")

    # This fetches the weights if need be, and lets transformers read the daemon's very files.
    anelmctl("score", options.model, "one two")
    described = anelmctl("models", options.model)
    text, tokens = first_tokens(described["path"], text, options.positions + 1)
    if len(tokens) <= options.positions:
        sys.exit(f"the text has only {len(tokens)} tokens; give a longer one, or lower --positions")
    scores = anelmctl("score", options.model, text=text)["tokens"][: options.positions]
    if [score["token_id"] for score in scores] != tokens[1:]:
        sys.exit("anelm and transformers tokenize this text differently, which is a bug")

    ours = [Prediction(score["logprob"], score["top_token_id"]) for score in scores]
    result = compare(ours, reference_predictions(described["path"], tokens))
    residency = described["residency"]
    if options.json:
        print(json.dumps({"model": described["name"], **residency, **asdict(result)}))
        return
    print(
        f"{described['name']}, {residency['weights']} weights on {residency['backend']}\n"
        f"same top token   {result.same_top_token} of {result.positions}"
        f" ({result.same_top_token / result.positions:.1%})\n"
        f"log-probability  differs by {result.mean_logprob_difference:.5f} on average,"
        f" {result.largest_logprob_difference:.5f} at most\n"
        f"perplexity       {result.anelm_perplexity:.4f},"
        f" transformers {result.transformers_perplexity:.4f}"
    )


if __name__ == "__main__":
    main()
