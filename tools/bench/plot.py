#!/usr/bin/env python3
"""Draws anelm-bench's ratios to its peer as an SVG: a row for each model, a panel for each work."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

PANELS = {"prefill": "Prefill", "decode": "Decode", "depth": "Decode at depth"}
LABEL_WIDTH, PANEL_WIDTH, GAP, TOP, ROW = 180, 170, 45, 56, 20

# By model and work: the median, the low and the high.
Ratios = dict[str, dict[str, dict[str, float]]]


def read_ratios(files: list[Path]) -> Ratios:
    ratios: Ratios = {}
    for file in files:
        try:
            report = json.loads(file.read_bytes())
            name = Path(report["model"]).name.removesuffix(".gguf")
            for result in report["results"]:
                if result["ratio"] and result["work"] in PANELS:
                    ratios.setdefault(name, {})[result["work"]] = result["ratio"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"cannot read {file} as the output of anelm-bench --json: {error}")
    if not ratios:
        sys.exit("there is no ratio to draw; run anelm-bench with --llama-bench")
    return ratios


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}"'
    return f"<text {place}>{escape(words)}</text>"


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1}" x2="{x2:.1f}" y2="{y2}" stroke="{colour}"/>'


def panel(ratios: Ratios, work: str, left: int, most: int) -> Iterator[str]:
    unit, bottom = PANEL_WIDTH / most, TOP + ROW * len(ratios)
    yield text(left, TOP - 10, PANELS[work], weight="bold")
    for tick in range(most + 1):
        yield line(left + tick * unit, TOP, left + tick * unit, bottom, "#e4e4e4")
        yield text(left + tick * unit, bottom + 15, str(tick), "middle")
    for row, works in enumerate(ratios.values()):
        if ratio := works.get(work):
            y = TOP + ROW * row + ROW // 2
            size = f'width="{ratio["median"] * unit:.1f}" height="12"'
            yield f'<rect x="{left}" y="{y - 6}" {size} fill="#86b4e0"/>'
            yield line(left + ratio["low"] * unit, y, left + ratio["high"] * unit, y, "#111")
            yield text(left + ratio["high"] * unit + 5, y + 4, f"{ratio['median']:.2f}")
    yield line(left + unit, TOP, left + unit, bottom, "#c33")


def draw(ratios: Ratios) -> Iterator[str]:
    works = [work for work in PANELS if any(work in row for row in ratios.values())]
    most = math.ceil(max(1, *(ratio["high"] for row in ratios.values() for ratio in row.values())))
    size = (
        f'width="{LABEL_WIDTH + 3 * (PANEL_WIDTH + GAP)}" height="{TOP + ROW * len(ratios) + 28}"'
    )
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield f'<rect {size} fill="#fff"/>'
    yield text(10, 20, "Times as fast as llama.cpp (the red line): the median, and the range")
    for row, name in enumerate(ratios):
        yield text(LABEL_WIDTH - 10, TOP + ROW * row + ROW // 2 + 4, name, "end")
    for index, work in enumerate(works):
        yield from panel(ratios, work, LABEL_WIDTH + index * (PANEL_WIDTH + GAP), most)
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", help="from anelm-bench --json")
    print(*draw(read_ratios(parser.parse_args().reports)), sep="\n")


if __name__ == "__main__":
    main()
