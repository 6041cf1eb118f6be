"""Runs the commands of docs/api.md with grpcurl, on a socket of the test's own."""

import json
import re
import shutil

import pages
import pytest
from harness import REPOSITORY
from real_model import MODEL
from scripted import scripted_model

PAGE = "docs/api.md"
SOCKET = "/tmp/anelm.sock"


def objects(text):
    decoder, found = json.JSONDecoder(), []
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        found.append(value)
        text = text[end:]
    return found


def reply(events, reason_key):
    assert events[-1]["result"][reason_key] == "FINISH_REASON_STOP"
    return "".join(event.get("delta", {}).get("text", "") for event in events)


def test_the_commands_stream_replies(scripted_daemon, tmp_path):
    if not shutil.which("grpcurl"):
        pytest.skip("needs grpcurl")
    rules = [{"when": "hello", "say": "Hello!"}, {"when": "river", "say": "The Nile."}]
    changes = {SOCKET: scripted_daemon.socket, MODEL: str(scripted_model(tmp_path, rules))}

    def run(block):
        for printed, own in changes.items():
            block = block.replace(printed, own)
        return pages.output_of(["bash", "-ec", block], scripted_daemon, REPOSITORY)

    start, first, described, conversation = pages.blocks(PAGE, "sh")
    assert start == f"anelmd --socket {SOCKET}\n"
    assert reply(objects(run(first)), "finishReason") == "Hello!"
    assert "returns ( stream .anelm.v1.GenerateResponse )" in run(described)
    created, *events = objects(run(conversation))
    assert (created["session"]["name"], reply(events, "finish_reason")) == ("notes", "The Nile.")


def test_the_page_lists_every_call():
    protos = "".join(path.read_text() for path in REPOSITORY.glob("proto/anelm/v1/*.proto"))
    table = re.findall(r"^\| `\w+Service` \|(.*)", (REPOSITORY / PAGE).read_text(), re.MULTILINE)
    assert set(re.findall(r"\w+", "".join(table))) == set(re.findall(r"  rpc (\w+)\(", protos))
