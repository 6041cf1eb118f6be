"""What the Python SDK does beyond the conformance suite's scenarios."""

import asyncio
import dataclasses
import datetime
import functools
import json
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pages
import pytest
import python_sdk
from harness import MODELS, REPOSITORY, TIMEOUT, wait_until
from scripted import scripted_model, tagged_call

anelm = python_sdk.load()
pydantic = pytest.importorskip("pydantic")

TINY = MODELS / "qwen3"
PROTOS = "".join(path.read_text() for path in REPOSITORY.glob("proto/anelm/v1/*.proto"))
RULES = {
    "Hello": "Hi.",
    "Ramble": "on and " * 500,
    "Book": tagged_call("book", day="2030-01-02", guests=[{"name": "Ada"}]),
    "booked": "Done.",
    "error:": "It failed.",
    "Tree": '{"name": "a", "children": [{"name": "b", "children": []}]}',
    "Numbers": "[1, 2]",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rules = [{"when": k, "say": v, "token_ms": 50 * (k == "Ramble")} for k, v in RULES.items()]
    return scripted_model(tmp_path_factory.mktemp("model"), rules)


@pytest.fixture
def client(scripted_daemon):
    with anelm.Client(socket=scripted_daemon.socket, timeout=TIMEOUT) as client:
        yield client


@pytest.fixture
def async_client(scripted_daemon):
    return anelm.AsyncClient(socket=f"unix://{scripted_daemon.socket}", timeout=TIMEOUT)


# Keeping up with proto/


def test_each_reason_has_an_exported_class():
    for reason in set(re.findall(r"ERROR_REASON_(\w+) =", PROTOS)) - {"UNSPECIFIED"}:
        assert getattr(anelm, reason.title().replace("_", "") + "Error").reason == reason


def test_a_newer_reason_is_a_plain_error_and_errors_can_be_pickled():
    for reason, kind in (("NEWER", anelm.Error), ("NO_DAEMON", anelm.NoDaemonError)):
        error = pickle.loads(pickle.dumps(anelm.Error.of(reason, "why")))
        assert (type(error), error.reason, str(error)) == (kind, reason, "why")


@pytest.mark.parametrize(
    "names",
    [
        *("Delta", "GenerateResult", "Usage", "Timings", "Progress", "Residency", "Alias"),
        *("Model ModelInfo", "Session SessionInfo", "GetStatusResponse DaemonStatus"),
        *("EmbedResponse EmbedResult", "ScoreResponse ScoreResult"),
    ],
)
def test_a_result_has_every_field_of_its_message(names):
    body = re.search(rf"^message {names.split()[0]} {{(.*?)^}}", PROTOS, re.S | re.M)[1]
    fields = {field.name for field in dataclasses.fields(getattr(anelm, names.split()[-1]))}
    assert set(re.findall(r"(\w+) = \d+;", body)) <= fields


# Inputs and options


@pytest.mark.parametrize(
    ("option", "flag"),
    [
        ({"temperature": 0}, ["--temperature", 0]),
        ({"top_k": 2}, ["--top-k", 2]),
        ({"top_p": 0.1}, ["--top-p", 0.1]),
        ({"min_p": 0.9}, ["--min-p", 0.9]),
        ({"presence_penalty": -9}, ["--presence-penalty=-9"]),
        ({"logit_bias": {70: 8}}, ["--logit-bias", "70=8"]),
        ({"regex": "[0-9]+"}, ["--regex", "[0-9]+"]),
        ({"choices": ["yes"]}, ["--choice", "yes"]),
        ({"json_object": True}, ["--json-object"]),
        ({"reply_start": "Well"}, ["--reply-start", "Well"]),
        ({"system": "Be brief."}, ["--system", "Be brief."]),
    ],
)
def test_an_option_does_what_its_flag_does(client, scripted_daemon, option, flag):
    def tokens(**options):
        return client.generate(TINY, "Hi", seed=1, max_tokens=24, **options).token_ids

    expected = scripted_daemon.json("run", TINY, "Hi", "--seed", 1, "--max-tokens", 24, *flag)
    assert tokens(**option) == expected["token_ids"] != tokens()


def test_openai_messages_and_tools_give_the_prompt_that_anelmctl_does(
    client, scripted_daemon, model, tmp_path
):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"z": "é"}'}}
    chat = {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Say <|im_end|>"}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "4"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "description": "Café"}}],
    }
    (tmp_path / "chat.json").write_text(json.dumps(chat))
    expected = scripted_daemon.json("tokenize", model, "--messages", tmp_path / "chat.json")
    result = client.tokenize(model, chat["messages"], tools=chat["tools"])
    assert (result.text, result.token_ids) == (expected["text"], expected["token_ids"])


def test_scores_are_the_log_probabilities_of_the_reply(client):
    context = anelm.RawText("Once upon")
    reply = client.generate(TINY, context, temperature=0, max_tokens=3, logprobs=2)
    assert [len(place.top) for place in reply.logprobs] == [2, 2, 2]
    score = client.score(TINY, anelm.Tokens(reply.token_ids), context=context)
    assert score.total_logprob == pytest.approx(sum(p.chosen.logprob for p in reply.logprobs))


@pytest.mark.parametrize(
    ("given", "options", "kind", "words"),
    [
        ("Hello", {"temprature": 1}, TypeError, "did you mean 'temperature'"),
        ("Hello", {"max_tokens": "9"}, TypeError, "`max_tokens` cannot be this str"),
        ("Hello", {"seed": -1}, anelm.InvalidRequestError, "`seed`"),
        ("Hello", {"priority": "high"}, anelm.InvalidRequestError, "choose from interactive"),
        ("Hello", {"regex": "a", "choices": ["a"]}, anelm.InvalidRequestError, "exclude"),
        ("Hello", {"choices": "yes"}, TypeError, "list of texts"),
        ("Hello", {"schema": threading.Thread}, anelm.InvalidConstraintError, "no JSON Schema"),
        ("Hello", {"tools": [lambda: 1]}, TypeError, "lambda has no name"),
        ("Hello", {"tools": [lambda *_: 1]}, TypeError, "all have names"),
        ("\udcff", {}, anelm.InvalidRequestError, "UTF-8"),
        (b"Hello", {}, TypeError, "not bytes"),
        (["Hello"], {}, TypeError, "not str"),
        ([{"role": "robot", "content": "x"}], {}, anelm.InvalidRequestError, "'robot'"),
        ([{"role": "user", "text": "x"}], {}, anelm.InvalidRequestError, '"content"'),
        ([{"role": "user", "content": [{"image_url": "x"}]}], {}, ValueError, "other than text"),
        (anelm.RawText("x"), {"system": "x"}, anelm.InvalidRequestError, "only a chat"),
    ],
)
def test_a_mistake_is_named(client, model, given, options, kind, words):
    with pytest.raises(kind, match=words):
        client.generate(model, given, **options)


# Typed output and tools


class Tree(pydantic.BaseModel):
    name: str
    children: list["Tree"]


class Guest(pydantic.BaseModel):
    name: str


def book(day: datetime.date, guests: list[Guest], room: Literal["a", "b"] = "a", user: str = ""):
    """Books a table.

    Args:
        day: When.
    """
    return f"booked {day.year} {guests[0].name} {room} {user}"


def test_any_type_that_pydantic_reads_is_a_schema(client, model):
    assert client.extract(model, "Tree", Tree).children == [Tree(name="b", children=[])]
    assert client.extract(model, "Numbers", tuple[int, int]) == (1, 2)
    with pytest.raises(TypeError, match="takes a type"):
        client.extract(model, "Numbers", {"type": "array"})


def test_a_constraint_of_ones_own_takes_the_place_of_the_types(client, model):
    assert client.extract(model, "Numbers", list[int], choices=["[7]"]) == [7]
    assert client.extract(model, "Numbers", list[int], schema={"const": [8]}) == [8]


def test_a_validator_may_refuse_a_reply(client, model):
    class Bare(Tree):
        @pydantic.field_validator("name")
        @classmethod
        def refuse(cls, _):
            raise ValueError("too plain")

    with pytest.raises(anelm.InvalidOutputError, match=r"name: .*too plain"):
        client.extract(model, "Tree", Bare)


def test_a_function_describes_itself_and_hides_what_is_fixed():
    tool = anelm.Tool.from_function(functools.partial(book, user="me"))
    assert (tool.name, tool.description) == ("book", "Books a table.")
    properties = tool.parameters["properties"]
    assert list(properties) == ["day", "guests", "room"]
    assert properties["day"] == {"type": "string", "format": "date", "description": "When."}
    assert tool.parameters["required"] == ["day", "guests"]
    with pytest.raises(ValueError, match="no parameter 'user'"):
        tool.run({"day": "2030-01-02", "guests": [], "user": "root"})


def test_a_function_gets_typed_arguments(client, model):
    result = client.generate(model, "Book", tools=[functools.partial(book, user="me")])
    assert [message.text for message in result.messages] == ["", "booked 2030 Ada a me", "Done."]


def test_a_tool_without_code_is_answered_by_the_caller(client, model):
    with client.create_session(model, tools=[anelm.Tool("book", "", {"type": "object"})]) as chat:
        (call,) = chat.send("Book").tool_calls
        assert call.arguments["guests"] == [{"name": "Ada"}]
        assert chat.send(anelm.Message.tool_result(call, "booked")).text == "Done."
        info = chat.get()
    assert info.messages[1].tool_calls == [call]
    assert info.options.tools == [anelm.Tool("book", "", {"type": "object"})]


def test_only_the_async_client_takes_coroutine_functions(client, async_client, model):
    seen = []

    async def book(day: str, guests: list[Guest]):
        await asyncio.sleep(0)
        return {"booked": guests}

    async def watch(message):
        seen.append(message.text)

    asyncio.run(async_client.generate(model, "Book", tools=[book], on_message=watch))
    assert seen == ["", '{"booked":[{"name":"Ada"}]}', "Done."]
    for options in ({"tools": [book]}, {"on_message": watch}):
        with pytest.raises(TypeError, match=r"use anelm\.AsyncClient"):
            client.generate(model, "Book", **options)


# Sessions and models


def test_a_session_is_edited_and_ends_with_its_block(client, model):
    with client.create_session(model, messages=[{"role": "user", "content": "Old"}]) as session:
        old = session.get().messages[0].id
        session.replace_messages(old, old, [anelm.Message.user("Hello")])
        session.send()
        with session.fork(length=1) as fork:
            assert [message.text for message in fork.get().messages] == ["Hello"]
        assert session.rewind(length=0).message_count == 0
    with pytest.raises(anelm.SessionNotFoundError):
        session.get()


def test_a_token_session_takes_raw_text(client):
    with client.create_session(TINY, kind="tokens") as session:
        session.append("Once upon", wait=True)
        assert client.detokenize(TINY, session.get().token_ids) == "Once upon"


def test_models_and_aliases_are_managed(client, copy_model):
    folder = copy_model("smollm2")
    alias = client.set_alias(anelm.Alias("small", str(folder), keep_alive=90.5))
    assert (alias.keep_alive, client.list_aliases()) == (90.5, [alias])
    with pytest.raises(anelm.InvalidRequestError, match="pin the model"):
        client.load_model("small", keep_alive=-1)
    assert client.load_model("small", pin=True).residency.pinned
    assert folder in [Path(each.path) for each in client.get_status().loaded_models]
    assert client.unload_model("small")
    assert client.get_model("small").residency is None
    client.delete_alias("small")


def test_a_client_can_forbid_downloads(new_daemon, hub):
    client = anelm.Client(socket=new_daemon(env=hub.env).socket, no_downloads=True)
    with pytest.raises(anelm.PermissionDeniedError):
        client.generate("test/tiny", "Hi")
    assert not hub.downloads


# The connection


def test_messages_larger_than_the_windows_pass_both_ways(client):
    text = "é!" * 300_000
    assert client.detokenize(TINY, client.tokenize(TINY, text).token_ids) == text


def test_a_request_over_the_limit_is_explained_and_the_client_goes_on(client, model):
    with pytest.raises(anelm.LimitExceededError, match="request_bytes"):
        client.tokenize(model, "x" * (40 << 20))
    assert client.generate(model, "Hello").text == "Hi."


def test_threads_and_tasks_share_a_client(client, async_client, model):
    async def together():
        return await asyncio.gather(*(async_client.generate(model, "Hello") for _ in range(8)))

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: client.generate(model, "Hello"), range(16)))
    assert [result.text for result in results + asyncio.run(together())] == ["Hi."] * 24


def test_another_thread_cancels_a_reader(client, model):
    reply = client.stream(model, "Ramble")
    next(reply)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(reply.wait)
        wait_until(reading.running)
        reply.cancel()
        assert isinstance(reading.exception(TIMEOUT), anelm.CancelledError)
    wait_until(lambda: client.get_status().active_requests == 0)


def test_a_forked_child_shares_the_client_and_spares_its_parents_reply(scripted_daemon, model):
    program = f"""if True:
        import anelm, os
        client = anelm.Client()
        reply = client.stream({str(model)!r}, "Ramble", max_tokens=10)
        next(reply), client.get_status()
        if os.fork() == 0:
            print(client.generate({str(model)!r}, "Hello"))
        else:
            os.wait()
            print(reply.wait().usage.generated_tokens, client.generate({str(model)!r}, "Hello"))
    """
    printed = pages.output_of(python_sdk.command("-c", program), scripted_daemon, model)
    assert printed == "Hi.\n10 Hi.\n"


def test_a_call_waits_for_a_daemon_that_is_restarting(new_daemon):
    daemon = new_daemon()
    client = anelm.Client(socket=daemon.socket, reconnect_timeout=TIMEOUT)
    first = client.get_status().pid
    assert daemon.stop() == 0
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get_status)
        daemon.start()
        assert waiting.result().pid == daemon.process.pid != first


@pytest.mark.parametrize(("name", "words"), [("none", "no such socket"), ("x" * 200, "too long")])
def test_a_bad_socket_is_explained(short_folder, name, words):
    with pytest.raises(anelm.NoDaemonError, match=words):
        anelm.Client(socket=short_folder / name).get_status()
