"""Sessions: what a turn costs, and that it happens wholly or not at all."""

import json
import os
import shutil
import string
from pathlib import Path

import pytest
from harness import TIMEOUT, wait_until
from tiny import CONTEXT, END_THINK, ENDLESS, MODEL, NO_END, THINK, bias_flags

SHORT = ("--max-tokens", 20, "--seed", 3, "--temperature", 1, *NO_END)


def create(daemon, model, *flags):
    return daemon.json("session", "create", model, *flags)["id"]


def show(daemon, session):
    return daemon.json("session", "show", session)


def assert_next_turn_is_cheap(daemon, model, session):
    wait_until(lambda: daemon.json("status")["active_requests"] == 0)
    question = "And why is that?"
    history = json.dumps(show(daemon, session))
    reply = daemon.json("run", model, question, "--session", session, *SHORT)
    own_tokens = len(daemon.json("tokenize", model, question)["token_ids"])
    assert reply["prompt_tokens"] > 400
    assert reply["prompt_tokens"] - reply["cached_tokens"] <= own_tokens + 16

    # The cache changes the cost alone.
    cold = daemon.json("run", model, question, "--messages", "-", *SHORT, input=history)
    assert cold["prompt_tokens"] == reply["prompt_tokens"]
    assert cold["token_ids"] == reply["token_ids"]


def test_the_turn_after_a_long_reply_computes_little_but_its_own_tokens(daemon):
    session = create(daemon, MODEL)
    flags = ("--max-tokens", 500, "--seed", 1, "--temperature", 1, *NO_END)
    # Random bytes are not the tokens of their own text, so the history is tokenised anew.
    assert len(daemon.json("run", MODEL, "Hi", "--session", session, *flags)["token_ids"]) == 500
    assert_next_turn_is_cheap(daemon, MODEL, session)


@pytest.mark.parametrize("template", ["tiny", "published"])
def test_so_does_the_turn_after_a_thought_that_the_template_drops(daemon, copy_model, template):
    model = copy_model("qwen3")
    if template == "published":
        if not (samples := os.environ.get("ANELM_MODEL_SAMPLES")):
            pytest.skip("ANELM_MODEL_SAMPLES is not set")
        shutil.copyfile(Path(samples, "templates/Qwen3-0.6B.jinja"), model / "chat_template.jinja")
    # The penalty divides by 5 the logit of any token that was seen. The answer's letters are in
    # the prompt, so they stay at 20: below each of the others until it is used, and above it after.
    thought, answer = string.ascii_uppercase + string.digits, "wxyz"
    biases = {THINK: 70, **dict.fromkeys(thought.encode(), 55), END_THINK: 40}
    biases |= dict.fromkeys(answer.encode(), 100)
    flags = ("--repetition-penalty", 5, "--temperature", 1, "--min-p", 0.1, *bias_flags(biases))
    session = create(daemon, model)
    reply = daemon.json(
        "run", model, answer, "--session", session, "--max-tokens", 500, "--seed", 1, *flags
    )
    assert len(reply["token_ids"]) == 500
    assert sorted(reply["reasoning"]) == sorted(thought)
    assert set(reply["text"]) == set(answer)
    assert show(daemon, session)["messages"][-1]["reasoning_content"] == reply["reasoning"]
    assert_next_turn_is_cheap(daemon, model, session)
    later = daemon.json(
        "tokenize", model, "--messages", "-", input=json.dumps(show(daemon, session))
    )
    assert reply["text"] in later["text"]
    assert reply["reasoning"] not in later["text"]


def test_an_overflow_gives_both_numbers_and_leaves_the_session_usable(daemon):
    session = create(daemon, MODEL)
    daemon.json("run", MODEL, "Hi", "--session", session, *SHORT)
    messages = show(daemon, session)["messages"]
    text = "x" * (CONTEXT - 30)
    whole = json.dumps([*messages, {"role": "user", "content": text}])
    needed = len(daemon.json("tokenize", MODEL, "--messages", "-", input=whole)["token_ids"])

    error = daemon.error("run", MODEL, text, "--session", session)
    assert error["reason"] == "CONTEXT_OVERFLOW"
    assert f"{needed} tokens" in error["message"]
    assert f"holds {CONTEXT}" in error["message"]
    assert show(daemon, session)["messages"] == messages
    assert daemon.json("run", MODEL, "Again", "--session", session, *SHORT)["cached_tokens"] > 0


def test_a_token_session_keeps_ids_and_continues_as_one_reply_would(daemon):
    greedy = ("--temperature", 0, *NO_END, "--max-tokens")
    whole = daemon.json("run", MODEL, "xy", "--raw", *greedy, 40)["token_ids"]
    session = create(daemon, MODEL, "--tokens")
    first = daemon.json("run", MODEL, "xy", "--session", session, *greedy, 25)
    second = daemon.json("run", MODEL, "", "--session", session, *greedy, 15)
    assert first["token_ids"] + second["token_ids"] == whole
    assert second["prompt_tokens"] - second["cached_tokens"] == 1
    third = daemon.json("run", MODEL, "z", "--session", session, *greedy, 1)
    assert show(daemon, session)["token_ids"] == [*b"xy", *whole, *b"z", *third["token_ids"]]


def test_a_name_belongs_to_an_app(daemon):
    mine = create(daemon, MODEL, "--name", "notes", "--app", "one")
    theirs = create(daemon, MODEL, "--name", "notes", "--app", "two")
    assert [s["id"] for s in daemon.json("session", "list", "--app", "one")["sessions"]] == [mine]
    everything = daemon.json("session", "list", "--all-apps")["sessions"]
    assert {mine, theirs} <= {session["id"] for session in everything}


class MidTurn:
    """A session with one finished turn, and a client in the middle of an endless second one."""

    def __init__(self, daemon, model):
        self.daemon, self.model = daemon, model
        self.id = create(daemon, model)
        self.turn("Hi")
        self.messages = show(daemon, self.id)["messages"]
        self.client = daemon.spawn("run", model, "Go on", "--session", self.id, *ENDLESS, bufsize=0)
        assert self.client.stdout.read(1) == b"x"

    def turn(self, text):
        return self.daemon.json("run", self.model, text, "--session", self.id, *SHORT)


@pytest.fixture
def mid_turn(daemon, long_model):
    session = MidTurn(daemon, long_model)
    yield session
    session.client.kill()


@pytest.mark.parametrize("way", ["killed", "terminated", "reader gone"])
def test_a_hang_up_leaves_the_session_as_it_was(daemon, mid_turn, way):
    client = mid_turn.client
    {"killed": client.kill, "terminated": client.terminate, "reader gone": client.stdout.close}[
        way
    ]()
    assert client.wait(TIMEOUT) != 0
    wait_until(lambda: not show(daemon, mid_turn.id)["busy"])
    assert show(daemon, mid_turn.id)["messages"] == mid_turn.messages
    history = json.dumps(mid_turn.messages)
    cold = daemon.json("run", mid_turn.model, "Next", "--messages", "-", *SHORT, input=history)
    assert mid_turn.turn("Next")["token_ids"] == cold["token_ids"]


def test_a_busy_session_refuses_a_second_turn_and_shows_its_last_finished_one(daemon, mid_turn):
    error = daemon.error("run", mid_turn.model, "Me too", "--session", mid_turn.id)
    assert error["reason"] == "SESSION_BUSY"
    shown = show(daemon, mid_turn.id)
    assert (shown["busy"], shown["messages"]) == (True, mid_turn.messages)


def test_an_interrupt_keeps_exactly_what_was_streamed(daemon, mid_turn, api, pb):
    request = pb.InterruptSessionRequest(session=mid_turn.id)
    assert api.session.InterruptSession(request, timeout=TIMEOUT).interrupted
    rest, _ = mid_turn.client.communicate(timeout=TIMEOUT)
    assert mid_turn.client.returncode == 0
    added = show(daemon, mid_turn.id)["messages"][2:]
    assert [message["content"] for message in added] == ["Go on", "x" + rest.decode()]
    assert not api.session.InterruptSession(request, timeout=TIMEOUT).interrupted


def test_deleting_a_session_ends_its_turn_and_frees_its_cache(new_daemon, long_model):
    daemon = new_daemon()
    session = MidTurn(daemon, long_model)
    assert daemon.json("status")["kv_used_bytes"] > 0
    daemon.json("session", "rm", session.id)
    _, said = session.client.communicate(timeout=TIMEOUT)
    assert session.client.returncode == 1
    assert b"session was deleted" in said
    wait_until(lambda: daemon.json("status")["kv_used_bytes"] == 0)


def test_a_deadline_leaves_the_session_as_it_was(daemon, long_model, api, pb):
    import grpc

    session = create(daemon, long_model, "--tokens")
    request = pb.GenerateRequest(
        session=session, input={"text": "Hi"}, max_tokens=1_000_000, ignore_end_tokens=True
    )
    with pytest.raises(grpc.RpcError) as failure:
        list(api.inference.Generate(request, timeout=0.3))
    assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    wait_until(lambda: not show(daemon, session)["busy"])
    assert show(daemon, session)["token_ids"] == []
