"""tools/bench/sdk_cost.py still fits the runners. Its figures are not judged here."""

import re
import subprocess
import sys

import python_sdk
from harness import REPOSITORY


def test_the_benchmark_prints_a_row_for_an_sdk():
    python_sdk.require()
    flags = ("--sdk", "python", "--tokens", "100", "--rounds", "1")
    command = [sys.executable, REPOSITORY / "tools/bench/sdk_cost.py", *flags]
    row = subprocess.check_output(command, text=True).splitlines()[-1]
    assert re.fullmatch(r"\| python( \| -?[\d.]+ \(.* to .*\)){2} \|", row)
