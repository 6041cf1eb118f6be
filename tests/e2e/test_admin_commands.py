"""anelmctl's commands that manage models, and watch and steer the daemon."""

import json
import os
import subprocess

from harness import MODELS, TIMEOUT
from tiny import ENDLESS, MODEL, TURN_END, say

OK = say(*b"ok", TURN_END)


def loaded(daemon):
    return {m["name"]: m["residency"] for m in daemon.json("status")["loaded_models"]}


def test_an_alias_is_set_shown_listed_and_removed(new_daemon):
    daemon = new_daemon()
    flags = ("--backend", "cpu", "--weights", "int8", "--context", 512, "--keep-alive", "1h30m")
    alias = daemon.json("alias", "quick", "./smollm2", *flags, "--pin", cwd=MODELS)
    assert alias == {
        "name": "quick",
        "model": str(MODEL),
        "backend": "cpu",
        "weights": "int8",
        "context_tokens": 512,
        "keep_alive_seconds": 5400,
        "pinned": True,
        "draft_model": "",
    }
    assert daemon.json("alias", "quick") == alias
    assert daemon.error("alias", "rm", "quick", "typo")["reason"] == "MODEL_NOT_FOUND"
    assert daemon.json("alias") == daemon.json("alias", "list") == {"aliases": [alias]}
    assert daemon.json("alias", "rm", "quick") == {"deleted": ["quick"]}
    assert daemon.json("alias") == {"aliases": []}


def test_the_default_alias_lets_commands_leave_the_model_out(new_daemon):
    daemon = new_daemon()
    for command in (["run", "Why so?"], ["chat"], ["session", "create"], ["load"]):
        assert "alias default MODEL" in daemon.error(*command, status=2)["message"]
    daemon.json("alias", "default", MODEL)
    assert daemon.ctl("run", "Why so?", *OK).stdout == "ok"
    assert daemon.ctl("run", *OK, input="Hi").stdout == "ok"
    assert daemon.ctl("chat", *OK, input="Hi").stdout == "ok\n"
    assert daemon.json("session", "create")["kind"] == "chat"
    assert daemon.error("run", "./my modle", input="Hi")["reason"] == "MODEL_NOT_FOUND"


def test_an_alias_means_the_same_in_every_working_directory(new_daemon):
    daemon = new_daemon()
    assert daemon.json("models", "qwen3", cwd=MODELS)["architecture"] == "qwen3"
    daemon.json("alias", "qwen3", MODEL)
    assert daemon.json("models", "qwen3", cwd=MODELS)["architecture"] == "llama"
    assert daemon.json("models", "./qwen3", cwd=MODELS)["architecture"] == "qwen3"


def test_models_are_loaded_pinned_and_unloaded(new_daemon):
    daemon, other = new_daemon(), MODELS / "qwen3"
    assert "pinned" in daemon.ctl("load", MODEL, "--pin").stdout
    assert "unloads in 2d23h" in daemon.ctl("load", other, "--keep-alive", "71h30m").stdout
    assert not daemon.json("load", MODEL, "--unpin")["residency"]["pinned"]
    assert daemon.error("unload", status=2)["reason"] == "USAGE"
    assert daemon.json("unload", other) == {"unloaded": [str(other)]}
    assert "was not loaded" in daemon.ctl("unload", other).stderr
    assert daemon.json("unload", "--all") == {"unloaded": [str(MODEL)]}
    assert loaded(daemon) == {}


def test_rm_removes_what_anelm_downloaded_without_asking(new_daemon, hub):
    daemon = new_daemon(env=hub.env)
    daemon.json("pull", "test/tiny")
    weights = (MODEL / "model.safetensors").stat().st_size
    assert daemon.json("rm", "test/tiny")["freed_bytes"] >= weights
    assert daemon.json("models") == {"models": []}


def test_ps_shows_a_chat_as_interactive_and_cancel_ends_requests(new_daemon, long_model):
    daemon = new_daemon()
    flags = ("--app", "indexer", "--priority", "background", *ENDLESS)
    run = daemon.spawn("run", long_model, "Hi", *flags, bufsize=0)
    assert run.stdout.read(1) == b"x"
    chat = daemon.spawn("chat", long_model, *ENDLESS, bufsize=0, stdin=subprocess.PIPE)
    chat.stdin.write(b"Hi\n")
    assert chat.stdout.read(1) == b"x"

    requests = daemon.json("ps")["requests"]
    assert [(r["app"], r["pid"], r["uid"], r["priority"]) for r in requests] == [
        ("indexer", run.pid, os.geteuid(), "background"),
        ("anelmctl", chat.pid, os.geteuid(), "interactive"),
    ]
    first, second = (request["id"] for request in requests)
    assert daemon.ctl("ps").stdout.split("\n")[1].split()[:2] == [str(first), "indexer"]
    assert daemon.json("cancel", first) == {"cancelled": [first]}
    error = daemon.error("cancel", 0, second)
    assert error["reason"] == "REQUEST_NOT_FOUND"
    assert "the rest were cancelled" in error["message"]
    for client in (run, chat):
        assert b"cancel" in client.communicate(timeout=TIMEOUT)[1]
        assert client.returncode == 1


def test_top_in_a_pipe_prints_readings_whose_rates_add_up(new_daemon):
    daemon = new_daemon()
    top = daemon.spawn("top", "--json", "--count", 0, "--interval", "50ms")
    assert json.loads(top.stdout.readline())["apps"] == []
    reply = daemon.json("run", MODEL, "Hi", "--app", "notes", *OK)
    read = written = 0
    for line in top.stdout:
        reading = json.loads(line)
        for app in reading["apps"]:
            read += app["computed_per_second"] * reading["interval_seconds"]
            written += app["generated_per_second"] * reading["interval_seconds"]
        if reading["apps"] and reading["apps"][0]["active_requests"] == 0:
            break
    assert (round(read), round(written)) == (reply["prompt_tokens"], 2)
    top.stdout.close()
    assert top.wait(TIMEOUT) == 1

    text = daemon.ctl("top", "--interval", "50ms").stdout
    assert "notes" in text and str(MODEL) in text and "\x1b" not in text


def test_metrics_log_level_and_shutdown(new_daemon):
    daemon = new_daemon()
    assert "# TYPE anelm_" in daemon.ctl("metrics").stdout
    assert "# TYPE anelm_" in daemon.json("metrics")["text"]
    assert daemon.json("log-level", "debug") == {"level": "debug", "previous_level": "info"}
    assert daemon.ctl("log-level").stdout == "debug\n"
    assert daemon.json("shutdown")["pid"] == daemon.process.pid
    assert daemon.process.wait(TIMEOUT) == 0
