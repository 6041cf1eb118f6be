"""A program for each SDK, which takes one order on each line and answers it on one.

    turn SESSION TEMPERATURE SEED LENGTH PATIENCE PAUSE_MS TOKEN...    OUTCOME TOKEN...
    fork SESSION                                                       OUTCOME SESSION

A turn pauses after each piece, and leaves the reply once it has PATIENCE tokens. A fork is
persistent. The outcome is `ok`, `left` or an error's reason.
"""

import select
import subprocess
from pathlib import Path

import python_sdk
from harness import BUILD, TIMEOUT
from sdk_programs import go_programs, node_programs


def commands():
    return [
        python_sdk.command(Path(__file__).with_name("client.py")),
        ["node", node_programs() / "test" / "soak.js"],
        [go_programs("./internal/soak") / "soak"],
        [BUILD / "tests" / "bin" / "soak_client"],
    ]


class Client:
    def __init__(self, command, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=env, **pipes)

    def order(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        ready, _, _ = select.select([self.process.stdout], [], [], TIMEOUT)
        assert ready, f"{self.process.args} is stuck in {words}"
        outcome, *values = self.process.stdout.readline().split() or ["crashed"]
        return outcome, values

    def close(self):
        with self.process:
            self.process.kill()
