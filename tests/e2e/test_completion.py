"""Tab completion, typed into real shells."""

import json
import os
import re
import shlex
import shutil

import pytest
from harness import ANELMCTL
from terminal import Terminal
from tiny import MODEL

SHELLS = {"bash": ["--norc", "--noprofile", "-i"], "zsh": ["-f", "-i"]}
AWKWARD = """odd $(touch pwned) `id` it's "a:b" !x \\ *é"""
CTRL_A = "\x01"


class Shell:
    def __init__(self, terminal):
        self.terminal = terminal

    def run(self, command):
        self.terminal.type(f"{command}; echo DO''NE\r")
        self.terminal.expect("DONE")
        self.terminal.expect("ready> ")

    def complete(self, keys):
        """The arguments that anelmctl would get once `keys` had been typed."""
        start = self.terminal.position
        self.terminal.type(f"anelmctl {keys}{CTRL_A}show \r")
        self.terminal.expect("]]]")
        printed = self.terminal.shown[start : self.terminal.position].decode()
        self.terminal.expect("ready> ")
        return re.findall(r"<<(.*?)>>", printed[printed.rindex("[[[") :])[1:]


@pytest.fixture(params=SHELLS)
def open_shell(request, tmp_path):
    """open_shell(daemon) gives a Shell that has anelmctl's completion, working in tmp_path."""
    name = request.param
    if not (program := shutil.which(name)):
        pytest.skip(f"{name} is not installed")
    terminals = []

    def start(daemon, setup=f'eval "$(anelmctl completion {name})"'):
        locale = "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8"
        env = {"HOME": str(tmp_path), "PS1": "ready> ", "LC_ALL": locale, "INPUTRC": os.devnull}
        env["PATH"] = f"{ANELMCTL.parent}:{os.environ['PATH']}"
        terminal = Terminal(daemon, *SHELLS[name], program=program, env=env, cwd=tmp_path)
        terminals.append(terminal)
        terminal.expect("ready> ")
        shell = Shell(terminal)
        shell.run("""show() { printf '[[''['; env printf '<<%s>>' "$@"; echo ']]'']'; }""")
        if name == "zsh":
            shell.run("bindkey -e; autoload -Uz compinit; compinit -u -D")
        shell.run(setup)
        return shell

    start.name = name
    yield start
    for terminal in terminals:
        terminal.close()


def test_commands_flags_choices_and_files_need_no_daemon(open_shell, new_daemon, tmp_path):
    (tmp_path / "my chat.json").write_text(json.dumps([]))
    shell = open_shell(new_daemon(start=False))
    for keys, words in {
        "ses\tfo\t": "session fork",
        "ser\tlo\t--fo\t--sy\t": "service logs --follow --system",
        "ser\tg\ti\t--allow-o\t": "service gateway install --allow-origin",
        "k\ta\tapp --pri\ti\t": "key add app --priority interactive",
        "run m --pri\tb\t": "run m --priority background",
        "run m --priority=i\t": "run m --priority=interactive",
        "--json log-\tde\t": "--json log-level debug",
        "run m --messages my\t": "run m --messages 'my chat.json'",
        "run m --messages=my\t": "run m '--messages=my chat.json'",
        "run m --sch\tmy\t": "run m --schema 'my chat.json'",
        "chat m --tool-c\tr\t": "chat m --tool-choice required",
        "em\tm --fi\tmy\t": "embed m --file 'my chat.json'",
        "run ./my\t": "run './my chat.json'",
        "session show x\t": "session show x",
    }.items():
        assert shell.complete(keys) == shlex.split(words)
    assert b"daemon" not in shell.terminal.shown


def test_session_names_come_from_the_daemon_and_stay_text(open_shell, new_daemon, tmp_path):
    daemon = new_daemon()
    daemon.json("session", "create", MODEL, "--name", AWKWARD)
    daemon.json("session", "create", MODEL, "--name", "theirs", "--app", "other")
    shell = open_shell(daemon)
    for start in ("od", "odd\\ ", "'odd ", '"odd '):
        assert shell.complete(f"session show {start}\t") == ["session", "show", AWKWARD]
    assert shell.complete("run --session=od\t") == ["run", f"--session={AWKWARD}"]
    assert shell.complete("session rm th\t")[-1] == "th"
    assert shell.complete("--app other session rm th\t")[-1] == "theirs"
    assert not (tmp_path / "pwned").exists()


def test_so_do_models_and_aliases(open_shell, new_daemon, hub):
    daemon = new_daemon(env=hub.env)
    daemon.json("pull", "test/tiny")
    daemon.json("alias", "quick:small", "test/tiny")
    shell = open_shell(daemon)
    assert shell.complete("run te\t") == ["run", "test/tiny"]
    assert shell.complete("chat qu\t") == ["chat", "quick:small"]
    assert shell.complete("alias rm quick:s\t") == ["alias", "rm", "quick:small"]
    shell.run("ANELM_SOCKET=$PWD/absent")
    assert shell.complete(f"--socket {daemon.socket} load te\t")[-1] == "test/tiny"


def test_key_names_come_from_the_key_file(open_shell, new_daemon, tmp_path):
    daemon = new_daemon(start=False, env={"HOME": tmp_path, "ANELM_SERVICE_ROOT": tmp_path})
    daemon.ctl("key", "add", "editor")
    daemon.ctl("key", "add", "elsewhere", "--api-key-file", tmp_path / "keys")
    shell = open_shell(daemon)
    assert shell.complete("key revoke e\t")[-1] == "editor"
    assert shell.complete("key revoke --api-key-file ~/keys e\t")[-1] == "elsewhere"


def test_the_script_also_works_from_a_file(open_shell, new_daemon):
    setup = {
        "bash": "anelmctl completion bash > script; . ./script",
        "zsh": "anelmctl completion zsh > _anelmctl; fpath+=($PWD); compinit -u -D",
    }[open_shell.name]
    shell = open_shell(new_daemon(start=False), setup)
    assert shell.complete("shut\t") == ["shutdown"]
