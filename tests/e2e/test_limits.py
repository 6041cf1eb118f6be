"""The limits on a request, in docs/limits.md: the last size that is taken, and the next."""

import json
import sys
from pathlib import Path

import pytest
from harness import MODELS, TIMEOUT
from replies import chat, message, tool
from scripted import scripted_model
from stubs import failure_of, field, raw_call, reason_of

KIB, MIB = 1 << 10, 1 << 20


def held_to(schema):
    return {"constraint": {"json_schema": json.dumps(schema)}}


def nested(depth):
    return {"items": nested(depth - 1)} if depth > 1 else {"type": "null"}


def padded(size):
    return {"title": "x" * (size - len('{"title": ""}'))}


def unused_tools(count):
    tools = [{"definition_json": json.dumps({"name": f"t{n}"})} for n in range(count)]
    return {"input": chat("Hi", tools=tools), "tool_use": {"choice": "TOOL_CHOICE_NONE"}}


def messages(count):
    # The scripted models' template takes quadratic time.
    return {"model": str(MODELS / "smollm2"), "input": chat(*["a"] * count)}


def parts(count):
    return {"input": chat({"role": "ROLE_USER", "parts": [{"text": "a"}] * count})}


# The call, the fields of a request of some size, the limit, and the reason given past it.
LIMITS = {
    "messages": ("Tokenize", messages, 16384, "INVALID_REQUEST"),
    "parts": ("Tokenize", parts, 131072, "INVALID_REQUEST"),
    "text": (
        "Tokenize",
        lambda n: {"input": {"text": ("ab " * n)[:n]}},
        4 * MIB,
        "INVALID_REQUEST",
    ),
    "ids": ("Detokenize", lambda n: {"token_ids": [65] * n}, MIB, "INVALID_REQUEST"),
    "stop strings": ("Generate", lambda n: {"stop": ["x"] * n}, 64, "INVALID_REQUEST"),
    "stop string": ("Generate", lambda n: {"stop": ["x" * n]}, KIB, "INVALID_REQUEST"),
    "alternatives": ("Generate", lambda n: {"logprobs": n}, 20, "INVALID_REQUEST"),
    "cache scope": ("Generate", lambda n: {"cache_scope": "x" * n}, 128, "INVALID_REQUEST"),
    "schema size": ("Generate", lambda n: held_to(padded(n)), 256 * KIB, "INVALID_CONSTRAINT"),
    "schema depth": ("Generate", lambda n: held_to(nested(n)), 64, "INVALID_CONSTRAINT"),
    "schema width": (
        "Generate",
        lambda n: held_to({"default": dict.fromkeys(map(str, range(n)))}),
        4096,
        "INVALID_CONSTRAINT",
    ),
    "tools": ("Generate", unused_tools, 512, "INVALID_REQUEST"),
}


@pytest.fixture
def ask(pb, connect, tmp_path):
    model = str(scripted_model(tmp_path, [], "qwen2"))

    def call(daemon, method, **fields):
        if method == "Generate":
            fields = {"input": chat("Hi"), "max_tokens": 1, **fields}
        request = getattr(pb, f"{method}Request")(**{"model": model, **fields})
        answer = getattr(connect(daemon).inference, method)(request, timeout=TIMEOUT)
        return list(answer) if method == "Generate" else answer

    return call


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_where_it_is_said_to_be_and_the_refusal_gives_it(ask, scripted_daemon, name):
    method, fields, limit, reason = LIMITS[name]
    ask(scripted_daemon, method, **fields(limit))
    error = failure_of(lambda: ask(scripted_daemon, method, **fields(limit + 1)))
    assert reason_of(error) == reason
    assert str(limit) in error.details() or f"{limit // MIB}.0 MiB" in error.details()


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * KIB


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_largest_requests_are_refused_in_bounded_memory(ask, new_daemon):
    daemon, text = new_daemon(), "ab " * 5 * MIB
    wide = {f"{n:x}": 0 for n in range(80_000)}
    for fields in (
        {"input": {"text": text}},
        {"input": chat(message("user", text))},
        {"input": {"tokens": {"ids": [1] * 15 * MIB}}},
        {"input": chat("Hi", tools=[tool("wide", default=wide)])},
        {"input": chat("Hi", tools=[{"definition_json": "[" * 15 * MIB}])},
        {"constraint": {"regex": text}},
        {"reply_start": text},
    ):
        error = failure_of(lambda fields=fields: ask(daemon, "Generate", **fields))
        assert reason_of(error) not in (None, "INTERNAL", "OUT_OF_MEMORY")
    assert peak_bytes(daemon) < 512 * MIB


def test_fields_are_counted_but_for_token_ids(pb, api):
    detokenize, model = raw_call(api, "Detokenize"), field(1, bytes(MODELS / "smollm2"))
    unknown, unpacked_id = b"\x78\x00", b"\x10\x41"
    one = pb.DetokenizeResponse.FromString(detokenize(model + unpacked_id)).text
    most = model + unknown * (MIB - 1) + unpacked_id * 1000
    assert pb.DetokenizeResponse.FromString(detokenize(most)).text == one * 1000 != ""
    error = failure_of(lambda: detokenize(most + unknown))
    assert reason_of(error) == "INVALID_REQUEST"
    assert f"{MIB} fields" in error.details()


@pytest.mark.parametrize("size", [0, 3 * MIB])
@pytest.mark.parametrize("end", [b"\x12\x05a", b"\x12\x01\x0a", b"\x00", b"\x0f", b"\x78"])
def test_a_malformed_request_is_called_so_whatever_its_size(api, size, end):
    error = failure_of(lambda: raw_call(api, "Tokenize")(field(1, b"m" * size) + end))
    assert reason_of(error) == "INVALID_REQUEST"
    assert "no well-formed anelm.v1.TokenizeRequest" in error.details()


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_request_of_empty_fields_is_refused_in_bounded_memory(connect, new_daemon):
    daemon = new_daemon()
    for count in (MIB - 2, 7 * MIB):
        messages, parts = field(1, b"") * count, field(1, field(3, b"") * (count - 1))
        for content in (messages, parts):
            request = field(2, field(1, content))
            error = failure_of(lambda r=request: raw_call(connect(daemon), "Tokenize")(r))
            assert reason_of(error) == "INVALID_REQUEST"
    assert peak_bytes(daemon) < 512 * MIB
