"""Socket activation, idle exit, and restarts that lose nothing."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from activation import ACTIVATOR, ActivatedDaemon
from harness import ANELMD, SIMULATOR, TIMEOUT, children_of, wait_until
from stubs import endless_request, reason_of
from tiny import MODEL

pytestmark = pytest.mark.skipif(ACTIVATOR is None, reason="needs systemd-socket-activate")

HEADERS, SETTINGS, GOAWAY, DATA = 1, 4, 7, 0


@pytest.fixture
def activated(short_folder):
    """activated(*flags, env={...}) gives a daemon that starts at its first client.

    It keeps no model alive, since that would hold off its idle exit.
    """
    with contextlib.ExitStack() as stack:

        def make(*flags, env=None):
            daemon = ActivatedDaemon(
                short_folder, *flags, env={"ANELM_MODELS_KEEP_ALIVE": 0, **(env or {})}
            )
            stack.callback(daemon.close)
            return daemon.launch()

        yield make


class RawClient:
    """Just enough HTTP/2 to choose when a call is sent."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(path)
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, 0, b"")

    def close(self):
        self.socket.close()

    def send(self, kind, flags, stream, payload):
        head = len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big")
        self.socket.sendall(head + payload)

    def read(self, count):
        data = b""
        while len(data) < count:
            more = self.socket.recv(count - len(data))
            assert more, "the daemon closed the connection"
            data += more
        return data

    def wait_for(self, kind):
        while True:
            head = self.read(9)
            payload = self.read(int.from_bytes(head[:3], "big"))
            if head[3:5] == bytes([SETTINGS, 0]):
                self.send(SETTINGS, 1, 0, b"")
            if head[3] == kind:
                return payload

    def get_status(self):
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": "/anelm.v1.AdminService/GetStatus",
            ":authority": "test",
            "te": "trailers",
            "content-type": "application/grpc",
        }
        block = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items())
        self.send(HEADERS, 4, 1, block.encode())
        self.send(DATA, 1, 1, bytes(5))
        return self.wait_for(DATA)[5:]


def outlive_two_idle_daemons(activated):
    """They serve as a clock: after them, another that was going to exit has had its time twice."""
    for _ in range(2):
        unused = activated("--idle-exit", "1s")
        unused.json("status")
        assert unused.process.wait(TIMEOUT) == 0


def worker_of(daemon):
    (worker,) = children_of(daemon.process.pid)
    return worker


def test_the_daemon_serves_the_given_socket_and_leaves_it_as_it_was(activated):
    daemon = activated()
    os.chmod(daemon.socket, 0o640)
    before = os.stat(daemon.socket)
    status = daemon.json("status")
    assert (status["activated_by"], status["socket"]) == ("systemd", daemon.socket)
    assert status["pid"] == daemon.process.pid
    assert daemon.stop() == 0
    after = os.stat(daemon.socket)
    assert (after.st_ino, after.st_mode) == (before.st_ino, before.st_mode)


def test_a_socket_of_the_wrong_kind_or_one_too_many_is_explained(new_daemon):
    daemon = new_daemon(start=False)
    for count, phrase in ((1, "listening Unix stream socket"), (2, "a single ListenStream")):
        script = f'exec 3</dev/null 4</dev/null; LISTEN_PID=$$ LISTEN_FDS={count} exec "$@"'
        command = ["/bin/sh", "-c", script, "sh", ANELMD, *daemon.flags]
        done = subprocess.run(command, env=daemon.env, capture_output=True, timeout=TIMEOUT)
        assert done.returncode == 1
        assert phrase in done.stderr.decode()


def test_variables_meant_for_another_process_are_ignored(new_daemon):
    daemon = new_daemon(env={"LISTEN_PID": os.getpid(), "LISTEN_FDS": 1})
    assert not daemon.json("status").get("activated_by")


def test_a_client_outlives_an_idle_exit_and_starts_the_next_daemon(activated, connect, pb):
    daemon = activated("--idle-exit", "1s")
    get_status = connect(daemon).admin.GetStatus
    for _ in range(2):
        assert get_status(pb.GetStatusRequest(), timeout=TIMEOUT).pid == daemon.process.pid
        assert daemon.process.wait(TIMEOUT) == 0
        assert "stopping on idle_exit" in daemon.log()
        daemon.launch()
    daemon.process.kill()
    daemon.process.wait()


def test_a_call_that_crosses_the_dismissal_is_served(activated, pb):
    daemon = activated("--idle-exit", "1s")
    with contextlib.closing(RawClient(daemon.socket)) as client:
        assert client.wait_for(GOAWAY) == bytes.fromhex("7fffffff 00000000")
        assert pb.GetStatusResponse.FromString(client.get_status()).pid == daemon.process.pid
    assert daemon.process.wait(TIMEOUT) == 0


def test_live_state_holds_off_the_exit_and_so_does_not_being_activated(
    activated, new_daemon, connect, pb, long_model
):
    plain = new_daemon("--idle-exit", "1s")
    with_session, replying = activated("--idle-exit", "1s"), activated("--idle-exit", "1s")
    session = with_session.json("session", "create", MODEL)["id"]
    stream = connect(replying).inference.Generate(endless_request(pb, long_model))
    next(stream)

    outlive_two_idle_daemons(activated)
    assert [daemon.process.poll() for daemon in (plain, with_session, replying)] == [None] * 3

    with_session.json("session", "rm", session)
    stream.cancel()
    for daemon in (with_session, replying):
        assert daemon.process.wait(TIMEOUT) == 0


@pytest.mark.parametrize("stay", [{"pin": True}, {"keep_alive": {"seconds": 3600}}])
def test_a_loaded_model_holds_off_the_exit(activated, connect, pb, stay):
    daemon = activated("--idle-exit", "1s")
    models = connect(daemon).model
    list(models.LoadModel(pb.LoadModelRequest(model=str(MODEL), **stay), timeout=TIMEOUT))
    outlive_two_idle_daemons(activated)
    models.UnloadModel(pb.UnloadModelRequest(model=str(MODEL)), timeout=TIMEOUT)
    assert daemon.process.wait(TIMEOUT) == 0


def test_a_load_whose_caller_has_left_holds_off_the_exit(activated, tmp_path):
    faults, events = tmp_path / "faults", tmp_path / "events"
    faults.write_text("hang\n")
    events.touch()
    env = {"ANELM_E5RT_LIBRARY": SIMULATOR, "ANELM_ANE_TIMEOUT": "10m"}
    env |= {"ANELM_SIM_FAULTS": faults, "ANELM_SIM_LOG": events}
    daemon = activated("--idle-exit", "1s", "--backend", "ane", env=env)
    caller = daemon.spawn("load", MODEL)
    wait_until(lambda: '"fault"' in events.read_text())
    caller.kill()
    wait_until(lambda: not daemon.json("ps")["requests"])

    outlive_two_idle_daemons(activated)
    assert "stopping" not in daemon.log() and " loaded " not in daemon.log()

    os.kill(worker_of(daemon), signal.SIGKILL)  # the load goes on in a new worker
    assert daemon.process.wait(TIMEOUT) == 0
    assert daemon.log().index(" loaded ") < daemon.log().index("stopping on idle_exit")


def test_the_worker_gets_neither_the_socket_nor_its_variables(activated):
    daemon = activated("--backend", "ane", env={"ANELM_E5RT_LIBRARY": SIMULATOR})
    daemon.json("run", MODEL, "Hi", "--max-tokens", 1)
    worker = worker_of(daemon)
    assert b"LISTEN_" not in Path(f"/proc/{worker}/environ").read_bytes()
    held = [os.readlink(fd) for fd in Path(f"/proc/{worker}/fd").iterdir()]
    assert os.readlink(f"/proc/self/fd/{daemon.listener.fileno()}") not in held


def test_a_restart_lets_a_reply_finish_and_the_next_client_waits(
    activated, connect, pb, long_model
):
    daemon = activated("--stop-grace", "1h")
    api, first = connect(daemon), daemon.process
    # The reply cannot end before it is read, since it is longer than all the buffers on its way.
    request = endless_request(pb, long_model)
    request.max_tokens = 2000
    reader = connect(daemon, window=1024)
    stream = reader.inference.Generate(request, timeout=TIMEOUT)
    events = [next(stream)]
    api.admin.Shutdown(pb.ShutdownRequest(), timeout=TIMEOUT)

    def refused():
        error = api.admin.GetStatus.future(pb.GetStatusRequest(), timeout=TIMEOUT).exception()
        return error and reason_of(error) == "SHUTTING_DOWN"

    wait_until(refused)
    first.terminate()
    waiting = daemon.spawn("status", "--json")
    assert first.poll() is None
    events += stream
    assert "".join(event.delta.text for event in events) == "x" * 2000
    assert events[-1].result.finish_reason == pb.FINISH_REASON_LENGTH
    assert first.wait(TIMEOUT) == 0

    daemon.launch()
    assert json.loads(waiting.communicate(timeout=TIMEOUT)[0])["pid"] == daemon.process.pid
