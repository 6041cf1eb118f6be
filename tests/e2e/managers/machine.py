"""A machine in a folder, which ANELM_SERVICE_ROOT makes anelmctl take for the real one."""

import contextlib
import json
import os
import shlex
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import ANELMCTL, ANELMD, TIMEOUT, arguments_of, wait_until

from managers.job import Refused
from managers.launchd import Launchd
from managers.systemd import Systemd

MANAGERS = {"launchd": Launchd, "systemd": Systemd}
OTHER_USER = {"user": 65534, "group": 65534, "extra_groups": []}
# Other accounts run the tools too, and the tests' own Python may be in a private home.
TOOL_PYTHON = shutil.which("python3", path=os.defpath) or os.path.realpath(sys.executable)

needs_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="the stand-ins hand over sockets as only systemd does"
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other accounts")
needs_other_user = pytest.mark.skipif(
    os.geteuid() != 0 or not all(path.stat().st_mode & 1 for path in Path(TOOL_PYTHON).parents),
    reason="needs root, and a Python that every account can run",
)


def only(name):
    """Marks a test that is about one manager."""
    return pytest.mark.parametrize("machine", [name], indirect=True)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to the build's program
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class ToolCall(socketserver.StreamRequestHandler):
    def handle(self):
        machine = self.server.machine
        call = SimpleNamespace(**json.loads(self.rfile.readline()))
        tool = machine.tools[call.words.pop(0)]
        answer = {"status": 0, "text": "", "exec": None}
        try:
            result = tool(call)
            answer["exec" if isinstance(result, list) else "text"] = result or ""
        except Refused as refusal:
            answer |= {"status": refusal.status, "text": refusal.text}
        except BaseException:
            machine.misuses.append(traceback.format_exc())
            answer |= {"status": 64, "text": machine.misuses[-1]}
        with contextlib.suppress(BrokenPipeError):
            self.wfile.write(json.dumps(answer).encode() + b"\n")


class Machine:
    """Has anelm in /usr/local/bin, and the manager of that name, if any.

    `env` is the user's shell, which inherits nothing. Only run a command that looks for a daemon
    while ours listens, since an SDK's last resort is the real system's socket.
    """

    def __init__(self, manager, home="home"):
        self.stack = contextlib.ExitStack()
        self.umask = os.umask(0o022)
        folder = self.stack.enter_context(tempfile.TemporaryDirectory(prefix="an-", dir="/tmp"))
        self.root = Path(folder).resolve()
        self.root.chmod(0o755)
        self.home = self.root / home
        self.home.mkdir(parents=True)
        self.env = {"HOME": self.home, "ANELM_SERVICE_ROOT": self.root, "HF_HUB_OFFLINE": 1}
        self.anelmctl = self.put_programs(self.root / "usr/local/bin")
        self.anelmd = self.anelmctl.with_name("anelmd")
        self.misuses = []  # what a stand-in did not expect, even if anelmctl went on
        self.manager = MANAGERS[manager](self) if manager else None
        self.tools = {"usr/bin/id": self.id, **(self.manager.tools if manager else {})}
        self.serve_tools()
        if manager:
            self.stack.callback(self.manager.close)

    def close(self):
        self.stack.close()
        os.umask(self.umask)
        assert not self.misuses, "\n".join(self.misuses)

    def serve_tools(self):
        address = self.root / "tools.sock"
        server = socketserver.ThreadingUnixStreamServer(str(address), ToolCall)
        server.machine = self
        address.chmod(0o666)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.stack.callback(server.server_close)
        self.stack.callback(server.shutdown)
        client = shutil.copy(Path(__file__).with_name("tool.py"), self.root)
        for name in self.tools:
            words = [TOOL_PYTHON, "-IS", client, str(address), name]
            write_script(self.root / name, f'exec {shlex.join(words)} "$@"')
        (self.root / "usr/bin/tail").symlink_to(shutil.which("tail"))

    def id(self, call):
        flag, name = call.words
        if ids := self.manager and self.manager.ids(name):
            return f"{ids[['-u', '-g'].index(flag)]}\n"
        raise Refused(1, f"id: '{name}': no such user")

    def put_programs(self, folder):
        """Installs anelmd and anelmctl, and returns the latter."""
        folder.mkdir(parents=True)
        for program in (ANELMD, ANELMCTL):
            try:
                os.link(program, folder / program.name)
            except OSError:
                shutil.copy(program, folder)
        return folder / "anelmctl"

    def pretend_version(self, version):
        """Replaces anelmd by a program that gives another version, and is otherwise the same."""
        real = self.anelmd.rename(self.anelmd.with_name("anelmd-real"))
        answer = f'[ "$1" = --version ] && echo anelmd {version} && exit'
        write_script(self.anelmd, f'{answer}\nexec {shlex.quote(str(real))} "$@"')

    def configure(self, text):
        path = self.home / ".config/anelm/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def shell(self, env=None):
        merged = self.env | (env or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    def spawn(self, *arguments, program=None, env=None, **options):
        process = subprocess.Popen(
            [program or self.anelmctl, *arguments_of(arguments)],
            **{"env": self.shell(env), "cwd": self.root, "stdin": subprocess.DEVNULL},
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"},
            **options,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def ctl(self, *arguments, status=0, **options):
        process = self.spawn(*arguments, **options)
        stdout, stderr = process.communicate(timeout=2 * TIMEOUT)
        assert status in (None, process.returncode), stdout + stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr, status=process.returncode)

    def json(self, *arguments, **options):
        return json.loads(self.ctl("--json", *arguments, **options).stdout)

    def error(self, *arguments, status=1, **options):
        return self.json(*arguments, status=status, **options)["error"]["message"]

    def install(self, *arguments, **options):
        return self.json("service", "install", *arguments, **options)

    def state(self, *arguments):
        return self.json("service", "status", *arguments, status=None)

    def let_idle(self):
        """Ends the daemon as its idle exit does."""
        job = self.manager.job()
        job.process.terminate()
        wait_until(lambda: job.status == 0)

    def start_by_hand(self, socket, env=None):
        daemon = self.spawn("--socket", socket, program=self.anelmd, env=env)
        wait_until(lambda: self.ctl("--socket", socket, "status", status=None).status == 0)
        return daemon

    def files_under(self, folder):
        return [path for path in folder.rglob("*") if path.is_file()]
