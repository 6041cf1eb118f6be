"""The user id of the socket's peer is the security boundary."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import ANELMCTL
from tiny import MODEL

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as a second user")

OTHER_UID = 65534


@pytest.fixture
def public():
    """A folder that any user can read, with a copy of anelmctl."""
    with tempfile.TemporaryDirectory(prefix="anelm-", dir="/tmp") as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        shutil.copy(ANELMCTL, folder)
        yield folder


@pytest.fixture
def other(public):
    """Options that run anelmctl as another user."""
    identity = {"user": OTHER_UID, "group": OTHER_UID, "extra_groups": []}
    return {"executable": public / "anelmctl", "cwd": public, **identity}


def test_by_default_another_user_cannot_connect(public, new_daemon, other):
    daemon = new_daemon(env={"ANELM_SOCKET": public / "sock"})
    error = daemon.error("status", **other)
    assert error["reason"] == "NO_DAEMON"
    assert "no permission" in error["message"]


def test_another_user_neither_sees_nor_touches_a_session(public, new_daemon, other, hub):
    daemon = new_daemon("--socket-mode", 666, env=hub.env | {"ANELM_SOCKET": public / "sock"})
    model = "test/tiny"
    turn = ("run", model, "Hi", "--max-tokens", 5, "--session")
    mine = daemon.json("session", "create", model, "--name", "diary")["id"]
    daemon.json(*turn, mine)
    messages = daemon.json("session", "show", mine)["messages"]

    status = daemon.json("status", **other)
    assert (status["caller_uid"], status["sessions"]) == (OTHER_UID, 0)
    assert daemon.json("session", "list", "--all-apps", **other)["sessions"] == []
    for command in (("session", "show"), ("session", "rm"), turn):
        for name in (mine, "diary"):
            assert daemon.error(*command, name, **other)["reason"] == "SESSION_NOT_FOUND"

    theirs = daemon.json("session", "create", model, "--name", "diary", **other)["id"]
    assert daemon.json(*turn, "diary", **other)["cached_tokens"] == 0
    assert daemon.error("session", "show", theirs)["reason"] == "SESSION_NOT_FOUND"
    assert daemon.json("session", "show", "diary")["messages"] == messages


def test_another_user_sees_hub_models_but_no_folder_that_was_loaded(public, new_daemon, other, hub):
    daemon = new_daemon("--socket-mode", 666, env=hub.env | {"ANELM_SOCKET": public / "sock"})
    for model in (MODEL, "test/tiny"):
        daemon.json("run", model, "Hi", "--max-tokens", 1)
    for command, key in (("status", "loaded_models"), ("models", "models")):
        assert {model["name"] for model in daemon.json(command)[key]} == {str(MODEL), "test/tiny"}
        assert [model["name"] for model in daemon.json(command, **other)[key]] == ["test/tiny"]


def test_another_user_cannot_have_the_daemon_open_a_folder(public, new_daemon, other):
    daemon = new_daemon("--socket-mode", 666, env={"ANELM_SOCKET": public / "sock"})
    with_text = [(command, MODEL, "Hi") for command in ("run", "tokenize", "score")]
    for command in (*with_text, ("models", MODEL), ("pull", MODEL), ("session", "create", MODEL)):
        error = daemon.error(*command, **other)
        assert error["reason"] == "PERMISSION_DENIED"
        assert "Hub repo id" in error["message"]
