"""Every stand-in tool: sends its command line to the test's process, and does as that says."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    call = {"words": sys.argv[2:], "uid": os.geteuid(), "env": dict(os.environ)}
    connection.sendall(json.dumps(call).encode() + b"\n")
    answer = json.loads(connection.makefile().readline())
if answer["exec"]:
    os.execv(answer["exec"][0], answer["exec"])
print(answer["text"], end="", file=sys.stderr if answer["status"] else sys.stdout)
sys.exit(answer["status"])
