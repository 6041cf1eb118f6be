"""What a runner finds when it starts, and the answers to its requests. See README.md."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import tomllib
from pathlib import Path

import embedding_model
import fake_hub
import harness
import pytest
from relay import Relay
from scripted import scripted_model

LIST = tomllib.loads((Path(__file__).parent / "scenarios.toml").read_text(encoding="utf-8"))
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")
STRANGER = 65534
OWN_SOCKET = (
    "Library/Application Support/anelm/anelm.sock"
    if sys.platform == "darwin"
    else ".local/state/anelm/anelm.sock"
)


def received(listener):
    """All that was sent to a listener that accepted nobody, one entry for each connection."""
    listener.setblocking(False)
    sent = []
    with contextlib.suppress(BlockingIOError):
        while True:
            with listener.accept()[0] as connection:
                sent.append(connection.recv(65536))
    return sent


class Stage(contextlib.ExitStack):
    """A scripted daemon with its models, and the folder and environment for a client of it."""

    def prepare(self, rules, socket_kind="plain", embedder=False, token_ms=20):
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="anelm-", dir="/tmp"))
        self.home = Path(folder).resolve()
        hub = self.enter_context(contextlib.closing(fake_hub.FakeHub()))
        program = harness.SCRIPTED_ANELMD
        self.daemon = harness.Daemon(self.home, "--threads", 1, env=hub.env, program=program)
        self.callback(self.daemon.close)
        self.daemon.start()

        rules = [{"when": r["when"], "say": r["say"] * r.get("repeat", 1)} for r in rules]
        scripted_model(self.home / "local", rules)
        scripted_model(self.home / "slow", [rule | {"token_ms": token_ms} for rule in rules])
        self.daemon.ctl("alias", "chat", self.home / "local")
        self.daemon.ctl("alias", "slow", self.home / "slow")
        if embedder:
            self.daemon.ctl("alias", "embedder", embedding_model.MODEL)

        self.proxy = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        address = f"http://127.0.0.1:{self.proxy.getsockname()[1]}"
        self.env = {k: v for k, v in self.daemon.env.items() if k.lower() != "no_proxy"}
        self.env |= {spelling: address for n in PROXY_VARIABLES for spelling in (n, n.upper())}
        self.env["HOME"] = str(self.home)
        self.relay = self.stranger = None
        getattr(self, f"use_{socket_kind}_socket")()
        return self

    def use_plain_socket(self):
        pass

    def use_default_socket(self):
        link = self.home / OWN_SOCKET
        link.parent.mkdir(parents=True)
        link.symlink_to(self.env.pop("ANELM_SOCKET"))

    def use_relayed_socket(self):
        self.env["ANELM_SOCKET"] = str(self.home / "relay")
        self.relay = Relay(self.env["ANELM_SOCKET"], self.daemon.socket)
        self.callback(self.relay.close)

    def use_untrusted_socket(self):
        if os.geteuid() != 0:
            pytest.skip("only root can listen as another user")
        self.env["ANELM_SOCKET"] = str(self.home / "stranger")
        self.stranger = self.enter_context(socket.socket(socket.AF_UNIX))
        self.stranger.bind(self.env["ANELM_SOCKET"])
        os.chown(self.env["ANELM_SOCKET"], STRANGER, -1)
        os.seteuid(STRANGER)
        try:
            self.stranger.listen()
        finally:
            os.seteuid(0)

    def answer(self, request):
        assert request in ("restart", "stop", "kill", "start", "lose-answer"), request
        if request in ("restart", "stop"):
            assert self.daemon.stop() == 0, self.daemon.log()
        if request == "kill":
            self.daemon.process.kill()
            self.daemon.process.wait()
        if request in ("restart", "start"):
            self.daemon.start()
        if request == "lose-answer":
            self.relay.losing.set()

    def observe(self, command):
        """Runs a runner to its end, and gives its observations."""
        seen = {}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen(command, cwd=self.home, env=self.env, **pipes) as runner:
            watchdog = threading.Timer(harness.TIMEOUT, runner.kill)
            watchdog.start()
            try:
                for line in runner.stdout:
                    if line.startswith("!"):
                        self.answer(line[1:].strip())
                        print("done", file=runner.stdin, flush=True)
                    else:
                        key, _, value = line.removesuffix("\n").partition("=")
                        assert key not in seen, f"{key} was printed twice"
                        seen[key] = value
                runner.wait()
            finally:
                watchdog.cancel()
                runner.kill()
        assert runner.returncode == 0, f"after {seen}\n{self.daemon.log()}"
        assert not received(self.proxy), "the proxy got a connection"
        assert not (self.stranger and any(received(self.stranger))), "a stranger got the request"
        assert not (self.relay and self.relay.losing.is_set()), "no answer was lost"
        return seen
