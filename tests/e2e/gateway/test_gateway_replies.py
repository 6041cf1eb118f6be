"""What each route answers. In CI every reply is also checked against OpenAI's types."""

import base64
import json
import math
import struct

import embedding_model
import pytest
from gateway_harness import CONTEXT, EMBEDDINGS, TEXT, WEATHER, add_model, called, joined, user
from harness import MODELS

HELLO = "Hello, wörld 北!"
OSLO, ROME = ("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})


@pytest.fixture(scope="module")
def noise(gateway):
    """A model that really computes, and writes noise."""
    gateway.daemon.ctl("alias", "noise", MODELS / "smollm2")
    return "noise"


def test_a_reply_has_its_text_and_its_usage(gateway):
    reply = gateway.chat("Say hello", model="default").json
    direct = gateway.daemon.json("run", "default", "Say hello", "--temperature", 0)
    (choice,) = reply["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (HELLO, "stop")
    assert reply["model"] == "default"
    counts = [direct["prompt_tokens"], direct["generated_tokens"]]
    usage = [reply["usage"][f"{kind}_tokens"] for kind in ("prompt", "completion", "total")]
    assert usage == [*counts, sum(counts)]


def test_a_stream_has_one_id_and_its_usage_only_if_asked(gateway):
    plain = gateway.chat("Say hello", stream=True).chunks
    assert plain[0]["choices"][0]["delta"]["role"] == "assistant"
    assert (joined(plain)["content"], joined(plain)["finish"]) == (HELLO, "stop")
    assert len({chunk["id"] for chunk in plain}) == 1
    assert all("usage" not in chunk and chunk["choices"] for chunk in plain)

    *rest, last = gateway.chat("Hi", stream=True, stream_options={"include_usage": True}).chunks
    assert last["choices"] == [] and all(chunk["usage"] is None for chunk in rest)
    assert last["usage"]["total_tokens"] == gateway.chat("Hi").json["usage"]["total_tokens"]


def test_a_thought_comes_apart_from_the_answer(gateway):
    whole = gateway.chat("17 times 23?").json
    streamed = joined(gateway.chat("17 times 23?", stream=True).chunks)
    for message in (whole["choices"][0]["message"], streamed):
        assert (message["reasoning_content"], message["content"]) == ("340 and 51.", "391")
    assert whole["usage"]["completion_tokens_details"]["reasoning_tokens"] > 0


def test_reasoning_effort_is_a_budget(gateway):
    thought = "".join(chr(ord("a") + n % 23) + "?" for n in range(400))
    add_model(gateway.daemon, "ponderer", {"": f"<think>\n{thought}\n</think>\n\nYes."})
    thoughts = {}
    for effort in ("none", "low", "high"):
        reply = gateway.chat("Hi", model="ponderer", reasoning_effort=effort).json
        assert reply["choices"][0]["message"]["content"] == "Yes."
        thoughts[effort] = reply["choices"][0]["message"].get("reasoning_content", "")
    assert (thoughts["none"], thoughts["high"]) == ("", thought)
    assert len(thoughts["low"]) == pytest.approx(512, abs=3)  # a token is a character here


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_either_limit_ends_a_reply_and_says_so(gateway, field):
    reply = gateway.chat("Count", **{field: 3}).json
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        3,
        "length",
    )


@pytest.mark.parametrize("stop", [" three", ["nine", " three"]])
def test_a_stop_string_is_left_out(gateway, stop):
    assert gateway.say("Count", stop=stop) == "one two"


def test_a_seed_repeats_choices_that_differ_from_each_other(gateway, noise):
    request = {"model": noise, "temperature": 1, "seed": 7, "n": 3, "max_tokens": 12}
    reply = gateway.chat("Hi", **request).json
    texts = [choice["message"]["content"] for choice in reply["choices"]]
    flags = ("--temperature", 1, "--seed", 7, "--max-tokens", 12)
    direct = gateway.daemon.json("run", noise, "Hi", *flags)
    assert texts[0] == direct["text"] and len(set(texts)) == 3
    assert reply["usage"]["prompt_tokens"] == direct["prompt_tokens"]
    chunks = gateway.chat("Hi", **request, stream=True).chunks
    assert [joined(chunks, index)["content"] for index in range(3)] == texts


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("top_k", 2), ("top_p", 0.1), ("min_p", 0.8), ("repetition_penalty", 50)],
        *[("presence_penalty", -9), ("frequency_penalty", -9)],
    ],
)
def test_each_sampling_setting_arrives(gateway, noise, field, value):
    request = {"model": noise, "temperature": 1, "seed": 1, "max_tokens": 24}
    flags = ("--temperature", 1, "--seed", 1, "--max-tokens", 24)
    direct = gateway.daemon.json("run", noise, "Hi", *flags, f"--{field.replace('_', '-')}={value}")
    said = gateway.say("Hi", **request, **{field: value})
    assert said == direct["text"] != gateway.say("Hi", **request)


def test_a_bias_chooses_a_token(gateway, noise):
    assert gateway.say("Hi", model=noise, logit_bias={ord("x"): 100}, max_tokens=3) == "xxx"


def test_logprobs_are_those_that_score_gives(gateway, noise):
    request = {"model": noise, "prompt": "Hi", "max_tokens": 3, "logit_bias": {ord("x"): 100}}
    logprobs = gateway.request(TEXT, request | {"logprobs": 2}).json["choices"][0]["logprobs"]
    scores = gateway.daemon.json("score", noise, "xxx", "--context", "Hi")["tokens"]
    assert (logprobs["tokens"], logprobs["text_offset"]) == (["x"] * 3, [0, 1, 2])
    assert logprobs["token_logprobs"] == pytest.approx([s["logprob"] for s in scores], abs=1e-4)
    best = [max(top.values()) for top in logprobs["top_logprobs"]]
    assert best == pytest.approx([s["top_logprob"] for s in scores], abs=1e-4)


def test_a_chats_logprobs_spell_the_reply_even_across_split_characters(gateway):
    request = {"logprobs": True, "top_logprobs": 2}
    whole = gateway.chat("Say hello", **request).json["choices"][0]["logprobs"]["content"]
    chunks = gateway.chat("Say hello", **request, stream=True).chunks
    parts = [chunk["choices"][0]["logprobs"] or {"content": []} for chunk in chunks]
    assert [entry for part in parts for entry in part["content"]] == whole
    assert b"".join(bytes(entry["bytes"]) for entry in whole).decode() == HELLO
    assert all(len(entry["top_logprobs"]) == 2 for entry in whole)
    assert "bytes:\\xe5" in [entry["token"] for entry in whole]


def test_a_format_binds_a_model_that_would_not_keep_to_it(gateway, noise):
    schema = {"type": "object", "properties": {"größe": {"enum": [1, 2]}}, "required": ["größe"]}
    form = {"type": "json_schema", "json_schema": {"name": "size", "schema": schema}}
    assert json.loads(gateway.say("Hi", model=noise, response_format=form))["größe"] in (1, 2)
    form = {"type": "json_object"}
    assert gateway.say("Say hello", response_format=form, max_tokens=9).startswith("{")


def test_a_schema_that_cannot_be_enforced_is_refused_before_the_stream(gateway):
    schema = {"properties": {"of": {"type": "array", "uniqueItems": True}}}
    form = {"type": "json_schema", "json_schema": {"name": "set", "schema": schema}}
    reply = gateway.chat("Hi", response_format=form, stream=True)
    assert "uniqueItems" in reply.error(400, "invalid_constraint")["message"]

    tool = {"type": "function", "function": {"name": "pick", "parameters": schema}}
    assert "uniqueItems" in gateway.chat("Hi", tools=[tool]).json["warnings"][0]
    tool["function"]["strict"] = True
    assert (
        "uniqueItems"
        in gateway.chat("Hi", tools=[tool]).error(400, "invalid_constraint")["message"]
    )


def test_calls_come_whole_or_in_pieces(gateway):
    (choice,) = gateway.chat("Try both cities", tools=[WEATHER]).json["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (None, "tool_calls")
    streamed = joined(gateway.chat("Try both cities", tools=[WEATHER], stream=True).chunks)
    assert streamed["finish"] == "tool_calls"
    for calls in (choice["message"]["tool_calls"], streamed["calls"]):
        assert called(calls) == [OSLO, ROME]
        assert len({call["id"] for call in calls}) == 2


def test_the_choice_of_tool_is_kept_to(gateway):
    empty = {"type": "object", "properties": {}}
    clock = {"type": "function", "function": {"name": "clock", "parameters": empty}}
    named = {"type": "function", "function": {"name": "clock"}}

    def calls(text, tools=(WEATHER, clock), **fields):
        (choice,) = gateway.chat(text, tools=tools, max_tokens=200, **fields).json["choices"]
        return called(choice["message"].get("tool_calls", []))

    assert calls("Try both cities", parallel_tool_calls=False) == [OSLO]
    assert calls("Try both cities", tool_choice="none") == []
    assert calls("Try both cities", tool_choice=named) == [("clock", {})]
    assert calls("Say hello", [clock], tool_choice="required") == [("clock", {})]
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}
    assert calls("Oslo or Rome?", tool_choice=allowed) == [("clock", {})]


def test_a_reply_may_be_continued(gateway):
    messages = [*user("Count"), {"role": "assistant", "content": "one two"}]
    assert gateway.say(messages, continue_final_message=True) == " three four"


def test_text_is_completed_or_filled_in(gateway):
    def texts(**request):
        request = {"temperature": 0, **request}
        whole = [choice["text"] for choice in gateway.request(TEXT, request).json["choices"]]
        chunks = gateway.request(TEXT, request | {"stream": True}).chunks
        assert [joined(chunks, index)["text"] for index in range(len(whole))] == whole
        return whole

    assert texts(prompt="def one():", echo=True) == ["def one(): return 1"]
    assert texts(prompt=list(b"def one():")) == [" return 1"]
    assert texts(prompt="return ", suffix="\n") == ["a + b"]
    both = texts(prompt=["def one():", "Count"], n=2, max_tokens=99)
    assert both == [" return 1"] * 2 + ["one two three four"] * 2


def test_a_client_that_resends_its_history_pays_only_for_what_is_new(gateway):
    messages = [{"role": "system", "content": "Rule. " * 50}, *user("Say hello")]
    first = gateway.chat(messages).json
    assert first["usage"]["prompt_tokens_details"]["cached_tokens"] < 20
    second = gateway.chat([*messages, first["choices"][0]["message"], *user("Count")]).json
    cached = second["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert first["usage"]["prompt_tokens"] < cached < second["usage"]["prompt_tokens"]


@pytest.mark.parametrize("stream", [False, True])
def test_overflow_is_refused_before_the_stream(gateway, stream):
    text = "x " * CONTEXT
    for reply in (
        gateway.chat(text, stream=stream),
        gateway.request(TEXT, {"prompt": ["Count", text], "stream": stream}),
    ):
        message = reply.error(400, "context_length_exceeded")["message"]
        assert str(CONTEXT) in message and str(gateway.daemon.folder) not in message


def test_embeddings_are_those_of_sentence_transformers(gateway):
    request = {"model": "vectors", "input": embedding_model.TEXTS}
    reply = gateway.request(EMBEDDINGS, request).json
    vectors = [entry["embedding"] for entry in reply["data"]]
    embedding_model.assert_close(vectors, "last token")
    direct = gateway.daemon.json("embed", "vectors", "--", *embedding_model.TEXTS)
    assert reply["fingerprint"] == direct["fingerprint"]
    assert reply["usage"]["total_tokens"] == sum(e["token_count"] for e in direct["embeddings"])

    request |= {"encoding_format": "base64", "dimensions": 8}
    for entry, full in zip(gateway.request(EMBEDDINGS, request).json["data"], vectors, strict=True):
        expected = [value / math.hypot(*full[:8]) for value in full[:8]]
        values = struct.unpack("<8f", base64.b64decode(entry["embedding"]))
        assert values == pytest.approx(expected, abs=1e-5)


def test_a_text_too_long_to_embed_is_refused_or_cut(gateway):
    request = {"model": "vectors", "input": "x " * 3000}
    gateway.request(EMBEDDINGS, request).error(400, "context_length_exceeded")
    assert len(gateway.request(EMBEDDINGS, request | {"truncate": True}).json["data"]) == 1
    gateway.request(EMBEDDINGS, {"input": "Hi"}).error(400, "capability_missing")


def test_models_say_what_they_can_do(gateway):
    models = gateway.request("/v1/models").json["data"]
    assert models[0] == gateway.request("/v1/models/default").json
    assert models[0]["context_length"] == CONTEXT
    assert models[0]["supports"] == ["chat", "tools", "reasoning", "infill"]
    assert "embeddings" in gateway.request("/v1/models/vectors").json["supports"]
