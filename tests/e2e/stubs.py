"""The daemon as a stock gRPC client sees it, through stubs generated from proto/."""

import importlib
import subprocess
import sys
from types import SimpleNamespace

import pytest
from harness import REPOSITORY, TIMEOUT

SERVICES = {"admin": "Admin", "inference": "Inference", "model": "Model", "session": "Session"}


def generate(folder):
    """Returns a namespace of every message, enum value and stub class of anelm.v1."""
    root = REPOSITORY / "proto"
    sources = sorted(root.glob("anelm/v1/*.proto"))
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{root}"]
    subprocess.run([*protoc, *outputs, *sources], check=True)
    sys.path.insert(0, str(folder))
    # The Python SDK, which has the same name, may have been imported already.
    package = importlib.import_module("anelm")
    package.__path__ = [*package.__path__, str(folder / "anelm")]
    names = {}
    for source in sources:
        for suffix in ("_pb2", "_pb2_grpc"):
            names.update(vars(importlib.import_module(f"anelm.v1.{source.stem}{suffix}")))
    return SimpleNamespace(**names)


class Client:
    """One connection, with the stubs `admin`, `inference`, `model` and `session`.

    With a `window`, the daemon may send only so many bytes of a stream before they are read.
    `metadata` is what a call must send to come from `app`.
    """

    def __init__(self, pb, socket, window=None, app=None):
        import grpc

        # The usual first wait is a second, which a test that restarts a daemon would often pay.
        options = [
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 500),
        ]
        options += [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        if window:
            options += [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", window)]
        self.channel = grpc.insecure_channel(f"unix:{socket}", options)
        self.metadata = [("anelm-app", app)] if app else []
        for name, service in SERVICES.items():
            setattr(self, name, getattr(pb, f"{service}ServiceStub")(self.channel))


def reason_of(error):
    """The stable reason of a grpc.RpcError."""
    return dict(error.trailing_metadata()).get("anelm-reason")


def failure_of(call):
    """The grpc.RpcError that `call()` must raise."""
    import grpc

    with pytest.raises(grpc.RpcError) as failure:
        call()
    return failure.value


def endless_request(pb, model, **fields):
    """With the fixture `long_model`, a reply of x's that outlasts any test."""
    sampling = {"logit_bias": {ord("x"): 100}}
    return pb.GenerateRequest(
        model=str(model), input={"text": "Hi"}, max_tokens=1_000_000, sampling=sampling, **fields
    )


def field(number, data):
    """A string or a message in Protobuf's wire format."""
    head, size = [number << 3 | 2], len(data)
    while size >= 128:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + data


def raw_call(api, method):
    """A method of InferenceService that takes and gives bytes."""
    call = api.channel.unary_unary(f"/anelm.v1.InferenceService/{method}")
    return lambda request: call(request, timeout=TIMEOUT)
