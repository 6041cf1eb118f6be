"""Hangs up at each stage of each call, over bare HTTP/2 so that the stages are exact."""

import socket
import sys

import embedding_model
import pytest
from books import Books, descriptors_of
from harness import MODELS, TIMEOUT, wait_until
from replies import chat, message
from stubs import SERVICES

h2_connection = pytest.importorskip("h2.connection")
h2_events = pytest.importorskip("h2.events")

MODEL = str(MODELS / "smollm2")
REPLY = {"max_tokens": 30, "ignore_end_tokens": True, "sampling": {"temperature": 0}}
STAGES = ("headers", "half the request", "request", "first message", "end")
# A call that is not here has an empty request. The daemon would obey Shutdown.
REQUESTS = {
    "Generate": {"session": "old", "input": chat("More"), **REPLY},
    "Tokenize": {"model": MODEL, "input": chat("Hi")},
    "Detokenize": {"model": MODEL, "token_ids": [65]},
    "Score": {"model": MODEL, "continuation": {"text": "Hello" * 30}},
    "Embed": {"model": str(embedding_model.MODEL), "inputs": [{"text": "Hello"}] * 20},
    "CreateSession": {"model": MODEL, "name": "new", "persistent": True},
    "GetSession": {"session": "old"},
    "DeleteSession": {"session": "old"},
    "InterruptSession": {"session": "old"},
    "AppendSession": {"session": "old", "input": chat("More" * 30), "wait": True},
    "ForkSession": {"session": "old", "name": "new", "persistent": True},
    "RewindSession": {"session": "old", "point": {"length": 1}},
    "ReplaceMessages": {
        "session": "old",
        "first_message_id": "msg_1",
        "messages": [message("user", "Ho")],
    },
    "GetModel": {"model": MODEL},
    "PullModel": {"model": "test/tiny"},
    "LoadModel": {"model": MODEL},
    "UnloadModel": {"all": True},
    "DeleteModel": {"model": "test/tiny"},
    "SetAlias": {"alias": {"name": "new", "model": MODEL}},
    "DeleteAlias": {"name": "old"},
    "SetLogLevel": {"level": "info"},
    "CancelRequest": {"id": 1 << 40},
}
REFUSED = {"CancelRequest", "SelfTest"}  # there is no such request, and no Neural Engine


def hang_up(daemon, method, request, stage, gently):
    """Gives the call's status, if it came. A gentle hang-up first resets the stream."""
    http = h2_connection.H2Connection()
    http.initiate_connection()
    path = f"/{method.containing_service.full_name}/{method.name}"
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    headers |= {"content-type": "application/grpc", "te": "trailers", "anelm-app": "test"}
    http.send_headers(1, list(headers.items()))
    body = b"\0" + request.ByteSize().to_bytes(4) + request.SerializeToString()
    if stage == "half the request":
        http.send_data(1, body[: len(body) // 2])
    elif stage != "headers":
        http.send_data(1, body, end_stream=True)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(TIMEOUT)
        connection.connect(daemon.socket)
        connection.sendall(http.data_to_send())
        # Once it has answered the settings, the daemon has seen what came with them.
        awaited = {"first message": h2_events.DataReceived, "end": h2_events.StreamEnded}
        wanted = (awaited.get(stage, h2_events.SettingsAcknowledged), h2_events.StreamEnded)
        events = []
        while not any(isinstance(event, wanted) for event in events):
            events += http.receive_data(connection.recv(65536))
        seen = dict(pair for event in events for pair in getattr(event, "headers", ()))
        if gently and b"grpc-status" not in seen:
            http.reset_stream(1)
            connection.sendall(http.data_to_send())
        return seen.get(b"grpc-status")


@pytest.mark.parametrize("service", SERVICES)
def test_a_hang_up_leaves_a_call_undone_or_whole_and_holds_nothing(
    pb, new_daemon, connect, hub, service
):
    daemon = new_daemon("--threads", 1, env=hub.env)
    books = Books(pb, connect(daemon, app="test"))

    def state():
        return books.sessions(), books.aliases()

    def reset():
        books.delete_sessions()
        for name in books.aliases():
            books.call("model", "DeleteAlias", name=name)
        books.call("model", "SetAlias", alias={"name": "old", "model": MODEL})
        books.call("model", "PullModel", model="test/tiny")
        books.call("session", "CreateSession", model=MODEL, name="old", persistent=True)
        books.call("inference", "Generate", session="old", input=chat("Hi"), **REPLY)
        # So that a call has a load or a download to be left in.
        books.call("model", "UnloadModel", all=True)
        if method.name == "PullModel":
            books.call("model", "DeleteModel", model="test/tiny")
        return state()

    def connections():
        metrics = books.call("admin", "GetMetrics").text.splitlines()
        return {
            line for line in metrics if line.startswith(("anelm_connections", "anelm_active_c"))
        }

    name = f"anelm.v1.{SERVICES[service]}Service"
    methods = pb.GenerateRequest.DESCRIPTOR.file.pool.FindServiceByName(name).methods
    descriptors = None
    for method in (one for one in methods if one.name != "Shutdown"):
        request = getattr(pb, method.input_type.name)(**REQUESTS.get(method.name, {}))
        before = reset()
        descriptors = descriptors or (sys.platform == "linux" and descriptors_of(daemon))
        status = hang_up(daemon, method, request, "end", gently=False)
        assert (status == b"0") == (method.name not in REFUSED), (method.name, status)
        after = state()
        for stage, gently in ((stage, way) for stage in STAGES[:-1] for way in (False, True)):
            assert reset() == before
            hang_up(daemon, method, request, stage, gently)
            wait_until(lambda: connections() == {"anelm_connections 1", "anelm_active_calls 1"})
            allowed = [before] if stage in STAGES[:2] else [before, after]
            assert state() in allowed, (method.name, stage)
    books.assert_all_is_given_back()
    wait_until(lambda: not descriptors or descriptors_of(daemon) <= descriptors)
