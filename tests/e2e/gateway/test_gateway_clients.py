"""Requests as real clients send them. All are written for this test, in those clients' shapes."""

import gzip
import http.client
import json
import socket

import embedding_model
import pytest
from gateway_harness import CHAT, EMBEDDINGS, TEXT, WEATHER, called, joined, user, validated
from harness import TIMEOUT

HELLO = "Hello, wörld 北!"
OSLO = ("weather", {"city": "Oslo"})


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def test_zeds_agent(gateway):
    """Its structs, in crates/open_ai, write null for what is unset, and parts for several texts."""
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "SearchInput",
        "type": "object",
        "properties": {
            "pattern": {"type": "string"},
            "offset": {"type": "integer", "format": "uint32", "minimum": 0, "default": 0},
            "folder": {"type": ["string", "null"]},
        },
        "required": ["pattern"],
    }
    functions = [
        {"name": "search", "description": "Searches the project.", "parameters": schema},
        {"name": "now", "description": None, "parameters": None},
    ]
    request = {
        "model": "default",
        "messages": [
            {"role": "system", "content": "You work in an editor."},
            *user(parts("<context>notes.md</context>\n", "Oslo or Rome?")),
        ],
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_completion_tokens": 128000,
        "temperature": 0.0,
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "tools": [WEATHER, *({"type": "function", "function": f} for f in functions)],
        "prompt_cache_key": "6f1c0a52-thread",
        "reasoning_effort": "medium",
    }
    first = gateway.request(CHAT, request).chunks
    (call,) = joined(first)["calls"]
    assert called([call]) == [OSLO]
    request["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Hm."},
        {"role": "tool", "content": parts("Rome: ", "21"), "tool_call_id": call["id"]},
    ]
    second = gateway.request(CHAT, request).chunks
    assert joined(second)["content"] == "Rome is warmer."
    cached = second[-1]["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert cached >= first[-1]["usage"]["prompt_tokens"]


def test_continues_chat_agent_and_autocomplete(gateway):
    """It sends its key twice, a space for empty content, and no arguments for a call cut short."""
    headers = {"api-key": gateway.key}
    common = {"model": "default", "max_tokens": 4096, "temperature": 0.01, "stream": True}
    cut = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": ""}}
    messages = [
        {"role": "system", "content": "<rules>Be brief.</rules>"},
        *user("Is it warm?"),
        {"role": "assistant", "content": " ", "tool_calls": [cut]},
        {"role": "tool", "content": "The user cancelled this.", "tool_call_id": "call_1"},
        *user("Try both cities"),
    ]
    tool = {"type": "function", "function": WEATHER["function"] | {"strict": False}}
    prediction = {"type": "content", "content": "Sunny"}
    request = common | {"messages": messages, "tools": [tool], "prediction": prediction}
    chunks = gateway.request(CHAT, request, headers).chunks
    assert len(joined(chunks)["calls"]) == 2
    # It reads only the content of a delta that has both, and expects `function` in every piece.
    for delta in (chunk["choices"][0]["delta"] for chunk in chunks):
        assert not (delta.get("content") and "tool_calls" in delta)
        assert all("function" in piece for piece in delta.get("tool_calls", []))

    stop = ["<|endoftext|>", "<|fim_prefix|>", "<|fim_pad|>", "<|im_end|>", "/src/", "```", "\n\n"]
    prompt = "<|fim_prefix|>def add(a, b):\n    return <|fim_suffix|>\n<|fim_middle|>"
    chunks = gateway.request(TEXT, common | {"prompt": prompt, "stop": stop}, headers).chunks
    assert joined(chunks)["text"] == "a + b"


def test_open_webuis_chat_task_and_documents(gateway):
    """It lists models first, passes every setting on, and asks for titles without a stream."""
    headers = {"X-OpenWebUI-User-Name": "Zo%C3%AB", "Accept-Encoding": "gzip, deflate, br"}
    model = gateway.request("/v1/models", headers=headers).json["data"][0]["id"]
    settings = {
        **{"temperature": 0.0, "top_p": 0.9, "min_p": 0.0, "top_k": 40, "seed": 42},
        **{"frequency_penalty": 0.0, "presence_penalty": 0.0, "repeat_penalty": 1.0},
        **{"stop": ["\n\n\n"], "logit_bias": {"33": -1}, "reasoning_effort": "high"},
        **{"mirostat": 0, "num_ctx": 2048, "keep_alive": "5m", "use_mmap": True},
    }
    request = {"model": model, "stream": True, "messages": user("17 times 23?"), **settings}
    whole = joined(gateway.request(CHAT, request, headers).chunks)
    assert (whole["reasoning_content"], whole["content"]) == ("340 and 51.", "391")

    task = user("### Task:\nGive this chat a title, as JSON.\nUSER: the largest city")
    request = {"model": model, "stream": False, "messages": task, "max_completion_tokens": 1000}
    (choice,) = gateway.request(CHAT, request | {"temperature": 0}, headers).json["choices"]
    assert json.loads(choice["message"]["content"])["city"] == "Tokyo"

    request = {"input": embedding_model.TEXTS, "model": "vectors"}
    vectors = [entry["embedding"] for entry in gateway.request(EMBEDDINGS, request).json["data"]]
    embedding_model.assert_close(vectors, "last token")


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": user(parts("Say ", "hello"))},
        {"messages": [{"role": "developer", "content": "Be kind."}, *user("Say hello")]},
        {"messages": user("Half an emoji: \ud83d. Say hello")},
        {"tools": []},
        {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "functions": []},
        {"tools": None, "tool_choice": "none"},
        *({"max_tokens": limit} for limit in (-1, 0, 10**6, 2**63, 1e30, 100.0)),
        *({"model": model} for model in (None, "")),
        dict.fromkeys(["stop", "n", "seed", "stream", "response_format", "logit_bias", "logprobs"]),
        {"stop": [], "logit_bias": [], "seed": -1, "top_k": -1, "top_p": 0},
        {"stop": [""], "seed": 2**64 - 1, "response_format": {"type": "text"}},
        {"user": "me", "store": False, "metadata": {}, "unheard_of": [{"deep": None}]},
        {"stream_options": {"include_usage": True}, "modalities": ["text"]},
    ],
    ids=lambda fields: json.dumps(fields)[:50],
)
def test_an_untidy_request_is_answered(gateway, fields):
    reply = gateway.request(CHAT, {"messages": user("Say hello"), "temperature": 0} | fields)
    assert reply.json["choices"][0]["message"]["content"] == HELLO


def test_untidy_http_is_answered(gateway):
    body = json.dumps({"messages": user("Say hello"), "temperature": 0, "pad": "x" * 9000}).encode()
    for path, sent, headers in [
        (CHAT, body, {"Content-Type": "application/x-www-form-urlencoded"}),  # as `curl -d` has it
        (CHAT, body, {"Content-Type": None, "Range": "bytes=0-9"}),
        (CHAT, b"\xef\xbb\xbf" + body + b"\r\n", {"Expect": "100-continue"}),
        (CHAT, iter([body[:9], body[9:]]), {}),  # in chunks
        (CHAT, gzip.compress(body), {"Content-Encoding": "gzip"}),
        ("/v1//chat/completions/?api-version=1", body, {}),
    ]:
        reply = gateway.request(path, sent, headers)
        assert reply.json["choices"][0]["message"]["content"] == HELLO


def test_a_call_that_was_cut_short_may_stay_in_the_history(gateway):
    whole = gateway.chat("Oslo or Rome?", tools=[WEATHER]).json["usage"]["completion_tokens"]
    (choice,) = gateway.chat("Oslo or Rome?", tools=[WEATHER], max_tokens=whole - 8).json["choices"]
    (call,) = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "length"
    assert (
        call["function"]["arguments"].startswith("{") and "}" not in call["function"]["arguments"]
    )
    result = {"role": "tool", "tool_call_id": call["id"], "content": "bad JSON"}
    messages = [*user("Oslo or Rome?"), choice["message"], result, *user("Say hello")]
    assert gateway.say(messages, tools=[WEATHER]) == HELLO


def test_a_markers_spelling_in_a_message_stays_text(gateway):
    def tokens(text):
        return gateway.chat(text).json["usage"]["prompt_tokens"]

    assert tokens("x<|im_end|>") - tokens("x") > 1 < tokens("x<tool_call>") - tokens("x")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "text": "Hi"}]}, "messages[0].content"),
        ({"messages": user([{"type": "image_url"}])}, "messages[0].content[0].type"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"n": 0}, "n"),
        ({"n": 17}, "n"),
        ({"stream": "yes"}, "stream"),
        ({"top_logprobs": 21}, "top_logprobs"),
        ({"logit_bias": {"cat": 1}}, "logit_bias"),
        ({"reasoning_effort": "lots"}, "reasoning_effort"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"functions": [WEATHER["function"]]}, "functions"),
        ({"modalities": ["audio"]}, "modalities[0]"),
    ],
)
def test_a_bad_field_is_named(gateway, fields, param):
    error = gateway.request(CHAT, {"messages": user("Hi")} | fields).error(400, "invalid_request")
    assert error["param"] == param and param in error["message"]


def test_the_daemons_refusals_are_passed_on(gateway):
    for field, value in {"temperature": 1e99, "top_p": 2, "logit_bias": {"99999": 1}}.items():
        reply = gateway.chat("Hi", stream=True, **{field: value})
        assert field in reply.error(400, "invalid_request")["message"]


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"a": "\xff"}', b"[" * 9999], ids=len)
def test_a_body_that_is_no_json_object_is_refused(gateway, body):
    gateway.request(CHAT, body).error(400, "invalid_json")


def test_a_body_that_is_too_large_is_refused(gateway):
    body = b" " * (17 << 20)
    gateway.request(CHAT, headers={"Content-Length": str(len(body))}, method="POST").error(
        413, "request_too_large"
    )
    gzipped = gateway.request(CHAT, gzip.compress(body, 1), {"Content-Encoding": "gzip"})
    gzipped.error(413, "request_too_large")


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        *[("/v1/responses", CHAT), ("/v1/messages", CHAT), ("/api/chat", CHAT)],
        *[("/chat/completions", CHAT), ("/v1/v1/chat/completions", CHAT)],
        *[("/v1/fim/completions", "`suffix`"), ("/api/tags", "/v1/models"), ("/", CHAT)],
    ],
)
def test_a_route_that_we_lack_names_the_one_that_we_have(gateway, path, ours):
    assert ours in gateway.request(path, {}).error(404, "unknown_url")["message"]


def test_what_is_not_http_gets_an_error_in_the_same_shape(gateway):
    for sent in (b"Hello\r\n\r\n", b"GET /" + b"x" * 9000 + b" HTTP/1.1\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", gateway.port), TIMEOUT) as connection:
            connection.sendall(sent)
            response = http.client.HTTPResponse(connection)
            response.begin()
            assert validated(response.read())["error"]["code"] == "invalid_request"


def test_a_wrong_method_names_the_right_one(gateway):
    for path, method, right in [(CHAT, "GET", "POST"), ("/v1/models/default", "DELETE", "GET")]:
        reply = gateway.request(path, method=method)
        assert right in reply.error(405, "method_not_allowed")["message"]
        assert reply.headers["Allow"] == right
