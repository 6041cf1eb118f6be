"""Runs the code of docs/gateway.md as it is printed, but on a free port."""

import os
import sys

import pages
import pytest
from fake_hub import COMMIT
from harness import SCRIPTED_ANELMD, free_port
from managers.machine import needs_linux, only
from scripted import scripted_model

PAGE = "docs/gateway.md"
REPLIES = {"Say hello.": "Hello!", "largest city": '{"name": "Tokyo", "millions": 14}'}


@needs_linux
@only("systemd")
def test_the_commands_and_the_programs_run(machine, node_project):
    pytest.importorskip("openai", reason="needs OpenAI's package")
    machine.anelmd = SCRIPTED_ANELMD
    machine.start_by_hand(machine.state()["socket"])
    port = free_port()
    env = {"PATH": f"{machine.anelmctl.parent}:{os.environ['PATH']}", "ANELM_GATEWAY_LISTEN": port}
    cached = machine.home / ".cache/huggingface/hub/models--Qwen--Qwen3-0.6B"
    rules = [{"when": when, "say": say} for when, say in REPLIES.items()]
    scripted_model(cached / "snapshots" / COMMIT, rules)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    folder = machine.root
    (folder / "node_modules").symlink_to(node_project / "node_modules")
    for name, language in (("city.py", "python"), ("hello.mjs", "js")):
        (folder / name).write_text(*pages.blocks(PAGE, language))

    start, keys, service = pages.blocks(PAGE, "sh")
    steps = [start.replace("26356", str(port)), '"$0" city.py', "node hello.mjs", keys, service]
    script = "\nprintf '\\f'\n".join(steps)
    done = machine.ctl("-ec", script, sys.executable, program="/bin/bash", env=env)
    chat, python, node, keys, service = done.stdout.split("\f")
    assert '"content": "Hello!"' in chat
    assert (python, node) == ("Tokyo\n", "Hello!")
    assert "indexer  background  default" in keys
    assert "running" in service and "serving" in service and "removed" in service
