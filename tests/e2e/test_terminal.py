"""anelmctl with a person at the keyboard."""

import signal
import subprocess

from harness import TIMEOUT
from terminal import Terminal
from tiny import ENDLESS, MODEL, TURN_END, say

CTRL_A, CTRL_C, CTRL_D = "\x01", "\x03", "\x04"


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
