"""How files and pipes become the prompt of anelmctl run."""

import json
import subprocess

import pytest
from harness import ANELMCTL, TIMEOUT
from tiny import MODEL

BRIEFLY = ("--max-tokens", 1)


@pytest.fixture
def session(daemon):
    return daemon.json("session", "create", MODEL)["id"]


def prompts_in(daemon, session):
    messages = daemon.json("session", "show", session)["messages"]
    return [message["content"] for message in messages if message["role"] == "user"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_and_piped_input_come_before_the_prompt(daemon, session, tmp_path, encoding):
    saved = "Caf\u00e9\r\nau lait\r\n".encode(encoding)
    (tmp_path / "a.txt").write_bytes(saved)
    run = ("run", "--session", session, *BRIEFLY)
    daemon.ctl(*run, "Sum it up.", input=saved)
    daemon.ctl(*run, "Sum it up.", "--file", "a.txt", input="piped\n", cwd=tmp_path)
    daemon.ctl(*run, "--file", "-", "--file", "a.txt", input="piped", cwd=tmp_path)
    daemon.ctl("chat", "--session", session, *BRIEFLY, input=saved)
    assert prompts_in(daemon, session) == [
        "Caf\u00e9\nau lait\n\nSum it up.",
        "a.txt:\nCaf\u00e9\nau lait\n\npiped\n\nSum it up.",
        "piped\n\na.txt:\nCaf\u00e9\nau lait",
        "Caf\u00e9",
        "au lait",
    ]


def test_raw_parts_are_joined_byte_for_byte(daemon):
    session = daemon.json("session", "create", MODEL, "--tokens")["id"]
    daemon.ctl("run", MODEL, "--session", session, "c", *BRIEFLY, input="x\r\n")
    assert daemon.json("session", "show", session)["token_ids"][:4] == list(b"x\r\nc")


def test_a_pipe_that_nothing_writes_to_is_given_up_unless_it_is_named(daemon, session):
    run = ("run", MODEL, "--session", session, *BRIEFLY)
    patient = daemon.spawn(*run, "Second", "--file", "-", stdin=subprocess.PIPE)
    idle = daemon.spawn(*run, "First", stdin=subprocess.PIPE)
    assert idle.wait(TIMEOUT) == 0
    assert b"without standard input" in idle.stderr.read()
    patient.communicate(b"late", TIMEOUT)
    assert prompts_in(daemon, session) == ["First", "late\n\nSecond"]


def test_a_shell_loop_keeps_the_file_that_it_reads(daemon, session, tmp_path):
    (tmp_path / "lines").write_text("one?\ntwo?\n")
    loop = 'while read -r q; do "$0" run --session "$1" "$q" --max-tokens 1; done < lines'
    command = ["sh", "-c", loop, ANELMCTL, session]
    subprocess.run(command, env=daemon.env, cwd=tmp_path, check=True, timeout=TIMEOUT)
    assert prompts_in(daemon, session) == ["one?", "two?"]


@pytest.mark.parametrize(
    ("flag", "content", "words"),
    [
        ("--schema", '{"type": "object",\n}', "line 2"),
        ("--schema", "", "not valid JSON"),
        ("--tools", json.dumps([{"description": "No name."}]), "tools[0].name is missing"),
        ("--tools", json.dumps({"functions": []}), "no tools"),
        ("--file", "a\0b", "NUL bytes"),
        ("--grammar", None, "No such file"),
    ],
)
def test_a_bad_file_is_named(daemon, tmp_path, flag, content, words):
    path = tmp_path / "given"
    if content is not None:
        path.write_text(content)
    message = daemon.error("run", MODEL, "Hi", flag, path)["message"]
    assert str(path) in message and words in message


@pytest.mark.parametrize(
    "words",
    [
        "run m Hi --regex a --choice a",
        "run m Hi --think --no-think",
        "run m Hi --raw --tools t",
        "run m Hi --suffix a --system b",
        "run m Hi --result a",
        "run m Hi --session s --tools t",
        "run m Hi --session s --result a --request-id 1",
        "chat m --schema -",
    ],
)
def test_flags_that_contradict_are_wrong_usage(daemon, words):
    assert daemon.error(*words.split(), status=2)["reason"] == "USAGE"
