"""The state folders in tests/data/released. Run as a program, it writes this release's.

    build/venv/bin/python tests/e2e/released.py tests/data/released/state-NAME

A folder that is there is never written again: it stands for what users have on their disks.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import stubs
from books import Books
from fake_hub import FakeHub
from harness import MODELS, Daemon
from replies import chat, message, tool
from scripted import scripted_model

FOLDER = MODELS.parent / "released"
APP, MODEL = "com.example.notes", "test/tools"
REPLY = {"max_tokens": 8, "ignore_end_tokens": True, "sampling": {"temperature": 1, "seed": 3}}
TURNS = {"chat": chat("And now? 🙂"), "tokens": {"text": "Once"}}


def serve_model(hub, scratch):
    """From a Hub, so that no path of this machine's is stored."""
    files = scripted_model(scratch / "model", []).iterdir()
    hub.repos[MODEL] = {file.name: file.read_bytes() for file in files}


def contents(books, daemon):
    """All that the API and anelmctl show of a state folder, as JSON values."""
    from google.protobuf.json_format import MessageToDict

    sessions = {}
    for one in books.call("session", "ListSessions").sessions:
        session = books.call("session", "GetSession", session=one.id).session
        session.ClearField("cached_tokens")
        sessions[one.name] = MessageToDict(session)
    repeats = {}
    for name, said in TURNS.items():
        events = books.call("inference", "Generate", session=name, input=said, request_id="1")
        repeats[name] = {
            "tokens": [token for event in events for token in event.delta.token_ids],
            "text": "".join(event.delta.text for event in events),
            "result": MessageToDict(events[-1].result),
        }
    key_file = daemon.folder / "state" / "gateway-keys.json"
    return {
        "sessions": sessions,
        "repeats": repeats,
        **MessageToDict(books.call("model", "ListAliases")),
        "keys": daemon.json("key", "list", "--api-key-file", key_file)["keys"],
    }


def fill(books, daemon):
    settings = {"backend": "cpu", "weights": "fp16", "context_tokens": 4000, "draft_model": MODEL}
    alias = {"name": "notes", "model": MODEL, "keep_alive": {"seconds": 90}, **settings}
    books.call("model", "SetAlias", alias=alias)
    books.call("model", "SetAlias", alias={"name": "default", "model": MODEL})

    call = {"id": "abcdefghi", "name": "sky", "arguments_json": '{"z": 1.50, "a": "北"}'}
    parts = [{"reasoning": "Look."}, {"text": "One moment."}, {"tool_call": call}]
    messages = [
        message("system", "Be brief.\r\n\0<|im_end|>"),
        message("user", "Rain?", name="owner"),
        {"role": "ROLE_ASSISTANT", "parts": parts},
        message("tool", "4 °C", tool_call_id="abcdefghi"),
        message("assistant", "A little."),
    ]
    options = {
        "tools": [tool("sky", "The weather.")],
        "variables_json": '{"enable_thinking": false}',
    }
    more = {"overflow": "OVERFLOW_DROP_OLDEST", "cache_scope": "mine", "options": options}
    for name, fields in {
        "chat": {"model": "notes", "messages": messages, **more},
        "tokens": {"model": MODEL, "kind": "SESSION_KIND_TOKENS"},
    }.items():
        books.call("session", "CreateSession", name=name, persistent=True, **fields)
        books.call(
            "inference", "Generate", session=name, input=TURNS[name], request_id="1", **REPLY
        )
    books.call("session", "ForkSession", session="chat", name="copié", persistent=True)
    summary = {"first_message_id": "msg_3", "last_message_id": "msg_5"}
    summary["messages"] = [message("assistant", "It rains.")]
    books.call("session", "ReplaceMessages", session="copié", **summary)

    key_file = ("--api-key-file", daemon.folder / "state" / "gateway-keys.json")
    flags = ("--priority", "background", "--model", "notes", "--drop-tools")
    daemon.ctl("key", "add", "indexer", *flags, *key_file)


def write(target):
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        hub = stack.enter_context(contextlib.closing(FakeHub()))
        serve_model(hub, scratch)
        daemon = stack.enter_context(contextlib.closing(Daemon(scratch, env=hub.env))).start()
        pb = stubs.generate(scratch)
        books = Books(pb, stubs.Client(pb, daemon.socket, app=APP))
        fill(books, daemon)
        expected = contents(books, daemon)
        assert daemon.stop() == 0
        # Packed weights are a large cache, and are for one kind of CPU.
        left_out = shutil.ignore_patterns("weights", "*lock")
        shutil.copytree(daemon.folder / "state", target, ignore=left_out)
    text = json.dumps(expected, indent=1, ensure_ascii=False)
    Path(f"{target}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
