"""Starts private gateways, and speaks plain HTTP to them. conftest.py makes fixtures of these."""

import http.client
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import GATEWAY, TIMEOUT, arguments_of, wait_until
from scripted import scripted_model

try:
    from openai import types
except ImportError:
    types = None

CHAT, TEXT, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
CONTEXT = 8192
# Outlasts any test.
ENDLESS = {"when": "Go on for ever", "say": "la " * 3000, "token_ms": 50}
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "The sky over a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}


def user(text):
    return [{"role": "user", "content": text}]


def add_model(daemon, alias, replies, *rules, family="qwen3"):
    """Gives a scripted model that alias, and returns its folder. `replies` is {when: say}."""
    rules = [*({"when": when, "say": say} for when, say in replies.items()), *rules]
    folder = scripted_model(Path(tempfile.mkdtemp(dir=daemon.folder)), rules, family)
    daemon.ctl("alias", alias, folder, "--context", CONTEXT)
    return folder


def validated(text):
    """A JSON reply. Where OpenAI's package is installed, it must fit that package's own type."""
    value = json.loads(text)
    if types is None:
        return value
    if "error" in value:
        types.ErrorObject.model_validate(value["error"], strict=True)
        return value
    kind = value["object"]
    if kind == "list" and "usage" not in value:
        for model in value["data"]:
            types.Model.model_validate(model, strict=True)
    # The package has no type for base64 vectors, or for a text completion that has not ended.
    elif kind == "list" and not isinstance(value["data"][0]["embedding"], str):
        types.CreateEmbeddingResponse.model_validate(value, strict=True)
    elif kind == "text_completion":
        ended = [c | {"finish_reason": c["finish_reason"] or "stop"} for c in value["choices"]]
        types.Completion.model_validate(value | {"choices": ended}, strict=True)
    elif kind != "list":
        {
            "chat.completion": types.chat.ChatCompletion,
            "chat.completion.chunk": types.chat.ChatCompletionChunk,
            "model": types.Model,
        }[kind].model_validate(value, strict=True)
    return value


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.status == 200, self.text
        assert self.headers["Content-Type"] == "application/json"
        return validated(self.text)

    @property
    def chunks(self):
        assert self.status == 200, self.text
        assert self.headers["Content-Type"] == "text/event-stream"
        *events, last = data_of(self.text)
        assert last == "[DONE]"
        return [validated(event) for event in events]

    def error(self, status, code):
        """The error, which must have that status and code."""
        assert self.status == status, self.text
        assert self.headers["Content-Type"] == "application/json"
        error = validated(self.text)["error"]
        assert error["code"] == code, error
        return error


def data_of(stream):
    """The data of each server-sent event."""
    assert stream.endswith("\n\n")
    events = [event for event in stream[:-2].split("\n\n") if not event.startswith(":")]
    assert all(event.startswith("data: ") and "\n" not in event for event in events)
    return [event.removeprefix("data: ") for event in events]


def joined(chunks, index=0):
    """What the chunks of one choice add up to."""
    whole = {"content": "", "reasoning_content": "", "text": "", "calls": [], "finish": None}
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        if choice["index"] != index:
            continue
        assert whole["finish"] is None
        whole["finish"] = choice["finish_reason"]
        delta = choice.get("delta", choice)
        for key in ("content", "reasoning_content", "text"):
            whole[key] += delta.get(key, "")
        for piece in delta.get("tool_calls", []):
            if piece["index"] == len(whole["calls"]):
                whole["calls"].append({key: piece[key] for key in ("id", "type", "function")})
            else:
                call = whole["calls"][piece["index"]]
                call["function"]["arguments"] += piece["function"]["arguments"]
    return whole


def called(calls):
    return [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls]


class Client:
    def __init__(self, port, key):
        self.port, self.key = port, key
        self.base_url = f"http://127.0.0.1:{port}/v1"

    def send(self, path, body=None, headers=None, method=None, key=None):
        """Sends a request, and gives its connection. A header of None is left out."""
        usual = {"Authorization": f"Bearer {key or self.key}", "Content-Type": "application/json"}
        headers = {name: value for name, value in (usual | (headers or {})).items() if value}
        if isinstance(body, dict):
            body = json.dumps(body)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        return connection

    def request(self, *arguments, **options):
        return self.finish(self.send(*arguments, **options))

    @staticmethod
    def finish(connection):
        with connection.getresponse() as response:
            return Reply(response.status, response.headers, response.read().decode())

    def chat(self, messages, key=None, **fields):
        """A Reply, by default greedy. A string is the user's message."""
        messages = user(messages) if isinstance(messages, str) else messages
        return self.request(CHAT, {"messages": messages, "temperature": 0, **fields}, key=key)

    def say(self, *arguments, **fields):
        return self.chat(*arguments, **fields).json["choices"][0]["message"]["content"]


class Gateway(Client):
    """An anelm-gateway for `daemon`, on a free port, with a key file of its own.

    Unless `key_file` is given, that has one key, of the app "test".
    """

    def __init__(self, daemon, *flags, key_file=None, key=None, **options):
        self.daemon = daemon
        self.folder = Path(tempfile.mkdtemp(dir=daemon.folder))
        self.key_file = key_file or self.folder / "keys.json"
        self.env = daemon.env | {"HOME": str(self.folder), "ANELM_SERVICE_ROOT": str(self.folder)}
        key = key if key_file else self.add_key("test")
        flags = ["--listen", "127.0.0.1:0", "--api-key-file", self.key_file, *flags]
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [GATEWAY, *arguments_of(flags)],
                **{"env": self.env, "cwd": self.folder, "stdin": subprocess.DEVNULL, **options},
                stderr=log,
            )

        def address():
            assert self.process.poll() is None, self.log()
            return re.search(r"serving http://127.0.0.1:(\d+)/v1", self.log())

        super().__init__(int(wait_until(address)[1]), key)

    def keys(self, *arguments):
        return self.daemon.json("key", *arguments, "--api-key-file", self.key_file, env=self.env)

    def add_key(self, name, *flags):
        return self.keys("add", name, *flags)["key"]

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def close(self):
        """Fails if the gateway crashed, or does not stop cleanly."""
        self.process.terminate()
        try:
            assert self.process.wait(TIMEOUT) == 0, self.log()
        finally:
            self.process.kill()
