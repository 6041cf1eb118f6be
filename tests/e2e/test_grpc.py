"""What any gRPC client can rely on, without our SDK."""

import re

import pytest
from harness import REPOSITORY, TIMEOUT
from stubs import failure_of, field, raw_call, reason_of
from tiny import MODEL

grpc = pytest.importorskip("grpc")

PROTOS = "".join(path.read_text() for path in REPOSITORY.glob("proto/anelm/v1/*.proto"))
NAMES = [f"anelm.v1.{name}" for name in re.findall(r"^service (\w+)", PROTOS, re.MULTILINE)]


def test_the_standard_health_service_knows_each_service(api):
    check = api.channel.unary_unary("/grpc.health.v1.Health/Check")
    serving = b"\x08\x01"
    for name in ["", *NAMES]:
        assert check(field(1, name.encode()), timeout=TIMEOUT) == serving
    unknown = failure_of(lambda: check(field(1, b"anelm.v1.Nothing"), timeout=TIMEOUT))
    assert unknown.code() == grpc.StatusCode.NOT_FOUND


def test_reflection_lists_and_describes_each_service(api):
    ask = api.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    list_services, file_containing_symbol = 7, 4
    requests = [
        field(list_services, b""),
        field(file_containing_symbol, b"anelm.v1.InferenceService"),
    ]
    listing, description = ask(iter(requests), timeout=TIMEOUT)
    assert all(name.encode() in listing for name in NAMES)
    assert b"anelm/v1/inference.proto" in description
    assert b".anelm.v1.GenerateRequest" in description


def test_a_stream_is_progress_then_deltas_then_one_result(api, pb, copy_model):
    message = {"role": pb.ROLE_USER, "parts": [{"text": "Hi " * 500}]}
    request = pb.GenerateRequest(
        model=str(copy_model("smollm2")),
        input={"chat": {"messages": [message]}},
        max_tokens=30,
        ignore_end_tokens=True,
    )
    events = list(api.inference.Generate(request, timeout=TIMEOUT))
    kinds = [event.WhichOneof("event") for event in events]
    assert kinds == sorted(kinds, key=["progress", "delta", "result"].index)
    assert kinds.count("result") == 1
    assert events[-1].result.finish_reason == pb.FINISH_REASON_LENGTH
    assert sum(len(event.delta.token_ids) for event in events) == 30


@pytest.mark.parametrize(
    ("change", "code", "reason"),
    [
        ({"model": ""}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"model": "/x" * (2 << 20)}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"model": f"{MODEL}\0"}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"session": "x" * (4 << 20)}, "NOT_FOUND", "SESSION_NOT_FOUND"),
        ({"input": {}}, "INVALID_ARGUMENT", "EMPTY_PROMPT"),
        ({"input": {"tokens": {"ids": [-1]}}}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"input": {"tokens": {"ids": [292]}}}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"input": {"tokens": {"ids": [1] * 5000}}}, "OUT_OF_RANGE", "CONTEXT_OVERFLOW"),
        ({"input": {"chat": {"messages": [{"role": 9}]}}}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"sampling": {"temperature": float("nan")}}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"sampling": {"logit_bias": {292: 1}}}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"max_tokens": 0}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"stop": [""]}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
    ],
)
def test_a_bad_request_gets_a_code_a_reason_and_a_remedy(api, pb, change, code, reason):
    request = pb.GenerateRequest(**{"model": str(MODEL), "input": {"text": "Hi"}} | change)
    error = failure_of(lambda: list(api.inference.Generate(request, timeout=TIMEOUT)))
    assert (error.code().name, reason_of(error)) == (code, reason)
    assert "; " in error.details()


def test_a_string_that_is_not_utf8_is_refused_and_not_logged(daemon, api):
    tokenize = raw_call(api, "Tokenize")
    error = failure_of(lambda: tokenize(field(2, field(2, b"Secret\xff"))))
    assert reason_of(error) == "INVALID_REQUEST"
    assert "UTF-8" in error.details()
    assert "Secret" not in daemon.log()
    daemon.json("status")
