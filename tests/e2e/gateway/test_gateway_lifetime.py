"""Hang-ups, long loads, and programs that start and stop."""

import contextlib
import json
import os
import subprocess

import pytest
from gateway_harness import CHAT, ENDLESS, add_model, data_of, joined, user, validated
from harness import GATEWAY, SCRIPTED_ANELMD, TIMEOUT, Daemon, wait_until

FOR_EVER = {"messages": user(ENDLESS["when"]), "temperature": 0}


def requests_of(daemon):
    return daemon.json("ps")["requests"]


def await_tokens(daemon, count=1):
    """Gives the requests in flight, once that many are being answered."""

    def answered():
        found = [request for request in requests_of(daemon) if request["generated_tokens"]]
        return len(found) == count and found

    return wait_until(answered)


class HeldModel:
    """A model whose load lasts until release(), since the daemon reads its script from a pipe."""

    def __init__(self, daemon):
        self.pipe = add_model(daemon, "held", {"": "At last."}) / "script.json"
        self.script = self.pipe.read_text()
        self.pipe.unlink()
        os.mkfifo(self.pipe)

    def release(self):
        if self.script:
            self.pipe.write_text(self.script)
        self.script = None


@pytest.fixture
def held(stocked_daemon):
    model = HeldModel(stocked_daemon)
    yield model
    model.release()


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_cancels_every_choice(gateway, stream):
    connection = gateway.send(CHAT, FOR_EVER | {"stream": stream, "n": 2})
    await_tokens(gateway.daemon, 2)
    connection.close()
    wait_until(lambda: not requests_of(gateway.daemon))


def test_a_hang_up_cancels_a_request_that_waits_for_a_load(gateway, held):
    connection = gateway.send(CHAT, {"model": "held", "messages": user("Hi"), "stream": True})
    wait_until(lambda: any(request["progress"] for request in requests_of(gateway.daemon)))
    connection.close()
    wait_until(lambda: not requests_of(gateway.daemon))


def test_a_long_load_sends_heartbeats(stocked_daemon, new_gateway, held):
    gateway = new_gateway(stocked_daemon, "--heartbeat", 0.05)
    request = {"model": "held", "messages": user("Hi"), "temperature": 0, "stream": True}
    with gateway.send(CHAT, request).getresponse() as response:
        assert [response.readline() for _ in range(6)] == [b": keep-alive\n", b"\n"] * 3
        held.release()
        *events, last = data_of(response.read().decode())
    assert (joined(map(validated, events))["content"], last) == ("At last.", "[DONE]")


def test_a_failure_in_a_stream_is_its_last_event(gateway):
    with gateway.send(CHAT, FOR_EVER | {"stream": True}).getresponse() as response:
        (request,) = await_tokens(gateway.daemon)
        gateway.daemon.ctl("cancel", request["id"])
        last = data_of(response.read().decode())[-1]
    assert validated(last)["error"]["code"] == "cancelled"


def test_each_key_is_an_app_with_its_own_priority(gateway):
    key = gateway.add_key("indexer", "--priority", "background")
    connections = [gateway.send(CHAT, FOR_EVER), gateway.send(CHAT, FOR_EVER, key=key)]
    found = {request["app"]: request["priority"] for request in await_tokens(gateway.daemon, 2)}
    for connection in connections:
        connection.close()
    assert found == {"test": "normal", "indexer": "background"}
    wait_until(lambda: not requests_of(gateway.daemon))


def test_a_stop_lets_a_reply_finish_and_refuses_new_ones(stocked_daemon, new_gateway, held):
    gateway = new_gateway(stocked_daemon)
    connection = gateway.send(CHAT, {"model": "held", "messages": user("Hi"), "temperature": 0})
    wait_until(lambda: any(request["progress"] for request in requests_of(stocked_daemon)))
    gateway.process.terminate()
    wait_until(lambda: gateway.request("/v1/models/default").status == 503)
    held.release()
    assert gateway.finish(connection).json["choices"][0]["message"]["content"] == "At last."
    assert gateway.process.wait(TIMEOUT) == 0


def test_too_many_requests_are_told_to_come_again(stocked_daemon, new_gateway):
    gateway = new_gateway(stocked_daemon)
    with contextlib.ExitStack() as stack:

        def refusal():
            # A request whose body never comes is in flight until the gateway gives up on it.
            for _ in range(16):
                stack.callback(gateway.send(CHAT, None, {"Content-Length": "9"}, "POST").close)
            reply = gateway.request("/v1/models/default")
            return reply.status != 200 and reply

        reply = wait_until(refusal)
    reply.error(429, "rate_limit_exceeded")
    assert reply.headers["Retry-After"]
    wait_until(lambda: gateway.request("/v1/models/default").status == 200)


def test_it_outlasts_the_daemon(short_folder, new_gateway, request):
    daemon = Daemon(short_folder, "--threads", 1, program=SCRIPTED_ANELMD)
    request.addfinalizer(daemon.close)
    gateway = new_gateway(daemon)
    reply = gateway.chat("Hi")
    assert "anelmctl doctor" in reply.error(503, "daemon_unavailable")["message"]
    assert reply.headers["Retry-After"] and daemon.socket not in reply.text

    daemon.start()
    assert "alias default" in gateway.chat("Hi").error(400, "model_required")["message"]
    add_model(daemon, "default", {"": "Back."}, ENDLESS)
    with gateway.send(CHAT, FOR_EVER | {"stream": True}).getresponse() as response:
        daemon.process.kill()
        daemon.process.wait()
        last = data_of(response.read().decode())[-1]
    assert json.loads(last)["error"]["code"] == "daemon_unavailable"
    daemon.start()
    assert gateway.say("Hi") == "Back."


def test_bad_settings_are_refused_with_their_remedy(gateway):
    def run(*flags):
        command = [GATEWAY, "--api-key-file", gateway.key_file, *flags]
        return subprocess.run(
            command, env=gateway.env, capture_output=True, text=True, timeout=TIMEOUT
        )

    for flags, remedy in [
        (["--listen", "example.test:80"], "127.0.0.1:26356"),
        (["--listen", "65536"], "127.0.0.1:26356"),
        (["--allow-origin", "localhost:3000"], "http://localhost:3000"),
        (["--allow-host", "http://box"], "host.docker.internal"),
        (["--heartbeat", "nan"], "seconds"),
        (["--port", "1"], "--help"),
    ]:
        done = run("--check", *flags)
        assert done.returncode == 2 and remedy in done.stderr, done.stderr
    taken = run("--listen", str(gateway.port))
    assert taken.returncode == 1 and "another --listen" in taken.stderr
    assert "default 127.0.0.1:26356" in run("--help").stdout
