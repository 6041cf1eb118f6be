"""Runs the commands of docs/structured-output.md as they are printed."""

import json
import os
import re
import subprocess

from harness import ANELMCTL, REPOSITORY, TIMEOUT
from scripted import scripted_model, tagged_call

REPLIES = {
    "largest city": '{"city": "Tokyo", "millions": 14}',
    "sky blue": "yes",
    "the Moon": "1969",
    "in Oslo?": tagged_call("weather", city="Oslo"),
    "4 degrees": "Yes, it is.",
    "17 times 23": "<think>\n340 and 51.\n</think>\n\n391",
    "three colours": "1. Red 2. Green 3. Blue",
    "<|fim_middle|>": "a + b",
}


def test_the_commands_run(scripted_daemon, tmp_path):
    rules = [{"when": when, "say": say} for when, say in REPLIES.items()]
    env = scripted_daemon.env | {
        "MODEL": str(scripted_model(tmp_path / "model", rules)),
        "PATH": f"{ANELMCTL.parent}{os.pathsep}{os.environ['PATH']}",
    }

    def run(block):
        done = subprocess.run(
            ["bash", "-ec", block],
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    page = (REPOSITORY / "docs" / "structured-output.md").read_text().partition("## Measure")[0]
    forms, tools, thought, logprobs, rest = map(run, re.findall(r"```sh\n(.*?)```", page, re.S))
    assert forms == '{"city": "Tokyo", "millions": 14}yes1969'
    _, call, answer = tools.splitlines()
    assert (json.loads(call)["arguments"], answer) == ({"city": "Oslo"}, "Yes, it is.")
    assert thought == "391391"
    assert len(json.loads(logprobs)["logprobs"][0]["top"]) == 3
    assert rest == "1. Red 2. Green 3. Bluea + b"
