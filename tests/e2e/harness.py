"""Starts private daemons and drives them through anelmctl. conftest.py makes fixtures of these."""

import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build")).resolve()
ANELMD = BUILD / "bin" / "anelmd"
ANELMCTL = BUILD / "bin" / "anelmctl"
GATEWAY = BUILD / "bin" / "anelm-gateway"
SCRIPTED_ANELMD = BUILD / "tests" / "bin" / "anelmd-scripted"
SIMULATOR = BUILD / "lib" / "libe5rt_sim.so"
MODELS = REPOSITORY / "tests" / "data" / "models"
# Only a hang should reach this, even on a busy machine.
TIMEOUT = 60


def wait_until(condition, timeout=TIMEOUT):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def children_of(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    assert found.returncode in (0, 1), found.stderr  # 1 means that there is none
    return [int(child) for child in found.stdout.split()]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


def arguments_of(values):
    return [value if isinstance(value, bytes) else str(value) for value in values]


class Daemon:
    """An anelmd whose socket, state, log and Hugging Face cache lie in a new folder in `parent`.

    It inherits none of the user's anelm or Hub settings, and is offline unless `env` sets
    HF_ENDPOINT. A flag in `flags` replaces the default of that name. `env` reaches the daemon and
    its clients; None removes a variable. Unless told otherwise, it stops without letting replies
    finish.
    """

    def __init__(self, parent, *flags, env=None, program=ANELMD):
        self.program = program
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.log_path = self.folder / "log"
        self.flags = arguments_of(flags)
        for flag, value in (("--config", os.devnull), ("--backend", "cpu")):
            if flag not in self.flags:
                self.flags += [flag, value]

        env = env or {}
        theirs = ("ANELM_", "HF_", "HUGGINGFACE_", "TRANSFORMERS_", "XDG_", "GRPC_")
        merged = {
            **{name: value for name, value in os.environ.items() if not name.startswith(theirs)},
            "ANELM_SOCKET": self.folder / "sock",
            "ANELM_STATE_DIR": self.folder / "state",
            "ANELM_STOP_GRACE": 0,
            "XDG_CACHE_HOME": self.folder / "cache",
            "HF_HOME": self.folder / "hf",
            "HF_HUB_OFFLINE": None if "HF_ENDPOINT" in env else "1",
            "no_proxy": "127.0.0.1," + os.environ.get("no_proxy", ""),
            **env,
        }
        self.env = {name: str(value) for name, value in merged.items() if value is not None}
        self.socket = self.env.get("ANELM_SOCKET")
        self.process = None
        self.clients = []

    def launch(self, **options):
        """Starts the process, with Popen's `options`, and does not wait for it to serve."""
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, *self.flags],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stderr=log,
                **options,
            )
        return self

    def start(self):
        """Starts the process, also after stop(), and waits until it serves."""
        self.launch()

        def serves():
            assert self.process.poll() is None, f"anelmd ended:\n{self.log()}"
            return self.ctl("status", check=False).returncode == 0

        wait_until(serves)
        return self

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(TIMEOUT)
        finally:
            self.process.kill()

    def close(self):
        """Ends all that it started. Fails if the daemon crashed, or does not stop cleanly."""
        for client in self.clients:
            with client:
                client.kill()
        # A test that expects another status has waited for it.
        if self.process is not None and self.process.returncode is None:
            status = self.stop()
            assert status == 0, f"anelmd ended with {status}:\n{self.log()}"

    def log(self):
        return self.log_path.read_text(errors="replace")

    def ctl(self, *arguments, input=b"", check=True, timeout=TIMEOUT, **options):
        """Runs anelmctl. Output comes back as text with its line ends; stdout must be UTF-8."""
        done = subprocess.run(
            [ANELMCTL, *arguments_of(arguments)],
            input=input.encode() if isinstance(input, str) else input,
            capture_output=True,
            timeout=timeout,
            **{"env": self.env, **options},
        )
        done.stdout, done.stderr = done.stdout.decode(), os.fsdecode(done.stderr)
        assert done.returncode == 0 or not check, f"{done.stdout}{done.stderr}\n{self.log()}"
        return done

    def json(self, *arguments, **options):
        """The object that a command prints with --json. The command must succeed."""
        return json.loads(self.ctl("--json", *arguments, **options).stdout)

    def error(self, *arguments, status=1, **options):
        """The `reason` and `message` of a command that must fail."""
        done = self.ctl("--json", *arguments, check=False, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)["error"]

    def spawn(self, *arguments, **options):
        """Starts anelmctl, by default with pipes for its output, and returns its Popen."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [ANELMCTL, *arguments_of(arguments)]
        self.clients.append(subprocess.Popen(command, **{"env": self.env, **pipes, **options}))
        return self.clients[-1]
