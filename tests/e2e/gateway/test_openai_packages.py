"""OpenAI's own packages, unmodified and set up only by their variables."""

import json
from typing import Literal

import embedding_model
import pytest
import real_model
from gateway_harness import WEATHER, user
from pages import output_of

openai = pytest.importorskip("openai", reason="needs OpenAI's package")
pydantic = pytest.importorskip("pydantic")

DEGREES = {"Oslo": 4, "Rome": 21}


class City(pydantic.BaseModel):
    city: str
    millions: int = pydantic.Field(ge=0)


class Weather(pydantic.BaseModel):
    city: str


def variables(gateway):
    return {"OPENAI_BASE_URL": gateway.base_url, "OPENAI_API_KEY": gateway.key}


@pytest.fixture
def connect(monkeypatch):
    def make(gateway):
        for name, value in (variables(gateway) | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        return openai.OpenAI(max_retries=0)

    return make


@pytest.fixture
def client(connect, gateway):
    with connect(gateway) as connected:
        yield connected


def ask(text, **fields):
    return {"model": "default", "temperature": 0, "messages": user(text), **fields}


def test_python_chats(client):
    (choice,) = client.chat.completions.create(**ask("17 times 23?")).choices
    assert (choice.message.reasoning_content, choice.message.content) == ("340 and 51.", "391")


def test_python_streams(client):
    chunks = client.chat.completions.create(**ask("Say hello", stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello, wörld 北!"


def test_python_parses_a_typed_reply(client):
    request = ask("Name the largest city", response_format=City)
    with client.chat.completions.stream(**request) as stream:
        replies = [client.chat.completions.parse(**request), stream.get_final_completion()]
    for reply in replies:
        assert reply.choices[0].message.parsed == City(city="Tokyo", millions=14)
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**request, max_completion_tokens=3)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("question", "rounds"), [("Oslo or Rome?", 3), ("Try both cities", 2)])
def test_python_runs_a_loop_of_two_calls(client, streamed, question, rounds):
    typed = openai.pydantic_function_tool(Weather, name="weather")
    request = ask(question, tools=[typed if streamed else WEATHER])
    asked = []
    for _ in range(rounds):
        if streamed:
            with client.chat.completions.stream(**request) as stream:
                (choice,) = stream.get_final_completion().choices
        else:
            (choice,) = client.chat.completions.create(**request).choices
        request["messages"].append(choice.message)
        for call in choice.message.tool_calls or []:
            assert choice.finish_reason == "tool_calls"
            asked.append(city := json.loads(call.function.arguments)["city"])
            result = f"{city}: {DEGREES[city]}"
            request["messages"].append({"role": "tool", "tool_call_id": call.id, "content": result})
    assert asked == ["Oslo", "Rome"]
    assert (choice.message.content, choice.finish_reason) == ("Rome is warmer.", "stop")


@pytest.mark.filterwarnings("ignore:deprecated")  # as the package deems text completions
def test_python_uses_the_other_routes(client):
    assert [model.id for model in client.models.list()] == ["default", "vectors"]
    assert client.models.retrieve("vectors").id == "vectors"
    text = client.completions.create(model="default", prompt="def one():", temperature=0)
    assert text.choices[0].text == " return 1"
    vectors = client.embeddings.create(model="vectors", input=embedding_model.TEXTS).data
    embedding_model.assert_close([vector.embedding for vector in vectors], "last token")


def test_python_raises_its_own_errors(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        client.responses.create(model="default", input="Hi")
    with pytest.raises(openai.BadRequestError) as raised:
        client.chat.completions.create(**ask("x " * 20000, stream=True))
    assert raised.value.code == "context_length_exceeded"


def test_python_with_a_real_model(real_daemon, new_gateway, connect):
    class Capital(pydantic.BaseModel):
        city: Literal["Berlin", "Paris", "Rome"]

    with connect(new_gateway(real_daemon)) as client:
        assert client.models.retrieve(real_model.MODEL).id == real_model.MODEL
        request = ask("What is the capital of France?", model=real_model.MODEL, max_tokens=16)
        text = client.chat.completions.create(**request).choices[0].message.content
        chunks = client.chat.completions.create(**request, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
        assert "Paris" in text
        typed = client.chat.completions.parse(**request, response_format=Capital)
        assert typed.choices[0].message.parsed.city == "Paris"


def test_node_chats_streams_parses_and_runs_tools(gateway, node_project):
    command = ["node", "--test-reporter=tap", "client.js"]
    report = output_of(command, gateway.daemon, node_project, env=variables(gateway), timeout=300)
    assert "# pass 7\n" in report
