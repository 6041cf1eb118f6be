"""anelmctl with a person at the keyboard."""

import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from fake_hub import COMMIT
from harness import ANELMCTL, TIMEOUT
from terminal import Terminal
from tiny import ENDLESS, MODEL, TURN_END, say

CTRL_A, CTRL_C, CTRL_D = "\x01", "\x03", "\x04"
ENTER_SCREEN, LEAVE_SCREEN = "\x1b[?1049h\x1b[?25l", b"\x1b[?25h\x1b[?1049l"


def test_ctrl_c_stops_the_reply_and_the_chat_goes_on(daemon, long_model):
    with Terminal(daemon, "chat", long_model, *ENDLESS) as terminal:
        for keys in (f"there{CTRL_A}Hi \r", "Again\r"):
            terminal.expect(">>> ")
            terminal.type(keys)
            terminal.expect("xxx")
            terminal.type(CTRL_C)
        terminal.expect(">>> ")
        [session] = daemon.json("session", "list")["sessions"]
        messages = daemon.json("session", "show", session["id"])["messages"]
        assert [message["content"] for message in messages[::2]] == ["Hi there", "Again"]
        assert [message["content"][:3] for message in messages[1::2]] == ["xxx", "xxx"]
        terminal.type(CTRL_D)
        assert terminal.wait() == 0
    assert daemon.json("session", "list")["sessions"] == []


def test_ctrl_c_ends_run_with_the_shells_status(daemon, long_model):
    with Terminal(daemon, "run", long_model, "Hi", *ENDLESS) as terminal:
        terminal.expect("xxx")
        terminal.type(CTRL_C)
        assert terminal.wait() in (130, -signal.SIGINT)


def test_a_piped_chat_takes_a_turn_for_each_line(daemon):
    done = daemon.ctl("chat", MODEL, *say(*b"ok", TURN_END), input="\ufeffOne\r\n\r\nTwo")
    assert (done.stdout, done.stderr) == ("ok\nok\n", "")


def test_a_reply_cannot_command_the_terminal(daemon):
    command = ("run", MODEL, "Hi", *say(*b"\x1b[2J", TURN_END))
    assert daemon.ctl(*command).stdout == "\x1b[2J"
    with Terminal(daemon, *command) as terminal:
        assert terminal.wait() == 0
    assert b"[2J" in terminal.shown
    assert b"\x1b[2J" not in terminal.shown


def test_progress_is_drawn_only_on_a_terminal_and_never_in_the_answer(new_daemon, hub):
    command = ("run", "test/tiny", "Hi", *say(*b"ok", TURN_END))
    piped = new_daemon(env=hub.env).ctl(*command)
    assert (piped.stdout, piped.stderr) == ("ok", "")

    hub.flowing.clear()
    with Terminal(new_daemon(env=hub.env), *command, stdout=subprocess.PIPE) as terminal:
        terminal.expect("%")
        hub.flowing.set()
        assert terminal.wait() == 0
    assert terminal.process.communicate(timeout=TIMEOUT)[0] == b"ok"
    assert terminal.shown.endswith(b"\r\x1b[K")


def test_help_is_also_a_command(daemon):
    for command in ([], ["run"], ["session", "create"]):
        text = daemon.ctl("help", *command).stdout
        assert " ".join(["Usage: anelmctl", *command, "[OPTIONS]"]) in text


@pytest.mark.parametrize(
    ("way", "status"), [("q", 0), ("ctrl-c", 130), ("sigterm", -signal.SIGTERM), ("daemon", 1)]
)
def test_top_redraws_and_gives_the_terminal_back(new_daemon, way, status):
    daemon = new_daemon()
    with Terminal(daemon, "top", "--interval", "50ms") as terminal:
        terminal.expect(ENTER_SCREEN)
        terminal.expect("q leaves")
        assert not terminal.echoes()
        daemon.json("run", MODEL, "Hi", "--max-tokens", 1, "--app", "newcomer")
        terminal.expect("newcomer")
        {
            "q": lambda: terminal.type("q"),
            "ctrl-c": lambda: terminal.type(CTRL_C),
            "sigterm": terminal.process.terminate,
            "daemon": daemon.stop,
        }[way]()
        assert terminal.wait() == status
        assert terminal.echoes()
    after = terminal.shown.split(LEAVE_SCREEN)[1]
    assert after.startswith(b"anelmctl: ") if way == "daemon" else after == b""


def test_top_gives_the_terminal_back_during_a_ctrl_z(daemon, tmp_path):
    env = {"PS1": "ready> ", "HOME": str(tmp_path)}
    with Terminal(daemon, "--norc", "-i", program="bash", env=env) as terminal:
        terminal.type(f"{shlex.quote(str(ANELMCTL))} top\r")
        terminal.expect("q leaves")
        terminal.type("\x1a")
        terminal.expect(LEAVE_SCREEN.decode())
        terminal.expect("ready> ")
        terminal.type("fg\r")
        terminal.expect(ENTER_SCREEN)
        terminal.expect("q leaves")
        terminal.type("q")
        terminal.expect("ready> ")


def test_the_name_of_an_app_cannot_command_the_terminal(new_daemon, long_model, tmp_path):
    daemon = new_daemon()
    program = shutil.copy(ANELMCTL, tmp_path / "evil\x1b[2J")
    client = daemon.spawn("run", long_model, "Hi", *ENDLESS, executable=program, bufsize=0)
    assert client.stdout.read(1) == b"x"
    for command in (["ps"], ["ps", "--json"], ["top", "-n", 1, "--interval", "50ms"], ["metrics"]):
        with Terminal(daemon, *command) as terminal:
            assert terminal.wait() == 0
        assert b"evil" in terminal.shown
        assert b"\x1b" not in terminal.shown


def test_rm_asks_before_it_removes_what_another_tool_downloaded(new_daemon):
    daemon = new_daemon()
    repo = Path(daemon.env["HF_HOME"], "hub", "models--their--model")
    shutil.copytree(MODEL, repo / "snapshots" / COMMIT)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(COMMIT)

    error = daemon.error("rm", "their/model", input="y\n")
    assert error["reason"] == "MODEL_NOT_OURS"
    assert "--force" in error["message"]
    for keys, status in (("\r", 1), ("no\r", 1), (CTRL_D, 1), (CTRL_C, 130), ("Y\r", 0)):
        assert repo.exists()
        with Terminal(daemon, "rm", "their/model") as terminal:
            terminal.expect("[y/N] ")
            terminal.type(keys)
            assert terminal.wait() == status
    assert not repo.exists()
