"""The commands, flags and JSON keys that outside scripts rely on."""

import json
import os

from harness import MODELS

MODEL = MODELS / "smollm2"


def test_run_prints_one_object_with_the_fixed_keys(daemon):
    flags = ("--system", "Be brief.", "--temperature", 0, "--seed", 1, "--max-tokens", 5)
    printed = daemon.ctl("run", MODEL, "Hi", *flags, "--stop", "never", "--json").stdout
    assert printed.count("\n") == 1
    reply = json.loads(printed)
    assert len(reply["token_ids"]) == 5
    assert reply["text"] == daemon.json("detokenize", MODEL, *reply["token_ids"])["text"]
    assert reply["finish_reason"] == "length"
    assert reply["cached_tokens"] == 0
    assert reply["backend"] == "cpu"
    chat = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
    prompt = daemon.json("tokenize", MODEL, chat + "<|im_start|>assistant\n")
    assert reply["prompt_tokens"] == len(prompt["token_ids"])
    assert daemon.ctl("run", MODEL, *flags, input="Hi\n").stdout == reply["text"]


def test_tokenize_renders_an_openai_style_file(daemon, tmp_path):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}], "tools": []}))
    prompt = daemon.json("tokenize", MODEL, "--messages", file)
    assert prompt["text"] == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert prompt["token_ids"] == daemon.json("tokenize", MODEL, prompt["text"])["token_ids"]


def test_a_session_is_created_listed_shown_and_removed(daemon):
    created = daemon.json("session", "create", MODEL, "--name", "notes", "--system", "Be brief.")
    assert [s["id"] for s in daemon.json("session", "list")["sessions"]] == [created["id"]]
    reply = daemon.json("run", MODEL, "Hi", "--session", "notes", "--max-tokens", 4, "--seed", 1)
    shown = daemon.json("session", "show", "notes")["messages"]
    assert [(message["role"], message["content"]) for message in shown] == [
        ("system", "Be brief."),
        ("user", "Hi"),
        ("assistant", reply["text"]),
    ]
    assert daemon.error("session", "create", MODEL, "--name", "notes")["reason"] == "SESSION_EXISTS"
    assert daemon.json("session", "rm", "notes") == {"deleted": [created["id"]]}
    assert daemon.error("session", "show", "notes")["reason"] == "SESSION_NOT_FOUND"


def test_the_daemon_takes_the_fixed_flags(new_daemon, short_folder):
    socket = short_folder / "fixed.sock"
    flags = ("--socket", socket, "--state-dir", short_folder / "state", "--weights", "int8")
    daemon = new_daemon(*flags, "--threads", 3, "--kv-budget", "64M", env={"ANELM_SOCKET": socket})
    daemon.json("run", MODEL, "Hi", "--raw", "--max-tokens", 1)
    status = daemon.json("status")
    assert status["socket"] == str(socket)
    assert status["pid"] == daemon.process.pid
    assert status["caller_uid"] == os.getuid()
    assert (status["threads"], status["kv_budget_bytes"]) == (3, 64 << 20)
    assert [model["residency"]["weights"] for model in status["loaded_models"]] == ["int8"]
