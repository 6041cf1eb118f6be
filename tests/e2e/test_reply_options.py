"""Reasoning, log-probabilities, a given start, and filling in the middle."""

import math
from array import array

import pytest
from harness import MODELS
from replies import chat
from scripted import scripted_model
from stubs import failure_of, reason_of
from tiny import END_THINK

THOUGHT = "One, two, three, four, five, six, seven, eight, nine, ten."
REPLY = f"<think>\n{THOUGHT}\n</think>\n\n  Ten."


def test_a_thought_has_its_own_channel(say):
    reply = say(REPLY)
    assert (reply.reasoning, reply.text) == (THOUGHT, "  Ten.")
    assert 10 < reply.result.usage.reasoning_tokens < reply.result.usage.generated_tokens


@pytest.mark.parametrize("reasoning", [{"enabled": False}, {"budget_tokens": 0}])
def test_thinking_may_be_turned_off(say, reasoning):
    reply = say(REPLY, reasoning=reasoning)
    assert (reply.reasoning, reply.text, reply.result.usage.reasoning_tokens) == ("", "  Ten.", 0)


@pytest.fixture(params=["the model", "the template"])
def thinker(request, tmp_path):
    """A model whose thought is opened by one of the two."""
    if request.param == "the model":
        return scripted_model(tmp_path, [{"when": "", "say": REPLY}])
    scripted_model(tmp_path, [{"when": "", "say": REPLY}])
    template = tmp_path / "chat_template.jinja"
    template.write_text(
        template.read_text().replace("assistant\\n' -}}", "assistant\\n<think>\\n' -}}")
    )
    return tmp_path


def test_whoever_opens_a_thought_it_ends_at_its_budget(generate, scripted_daemon, thinker):
    whole = generate(scripted_daemon, thinker, chat("Count."), reasoning={"budget_tokens": 500})
    assert (whole.reasoning, whole.text) == (THOUGHT, "  Ten.")
    cut = generate(scripted_daemon, thinker, chat("Count."), reasoning={"budget_tokens": 6})
    assert (cut.text, cut.finish) == ("  Ten.", "stop")
    assert cut.reasoning and THOUGHT.startswith(cut.reasoning)
    assert 6 <= cut.result.usage.reasoning_tokens <= 9  # with its markers and a line end
    none = generate(scripted_daemon, thinker, chat("Count."), reasoning={"enabled": False})
    assert (none.reasoning, none.text) == ("", "  Ten.")


def test_whoever_opens_a_thought_a_constraint_waits_for_its_end(generate, scripted_daemon, thinker):
    constraint = {"choices": {"texts": ["10"]}}
    reply = generate(scripted_daemon, thinker, chat("Count."), constraint=constraint)
    assert (reply.reasoning, reply.text) == (THOUGHT, "10")


def test_a_model_that_cannot_think_ignores_the_settings(say):
    assert say("Ten.", "qwen2", reasoning={"enabled": True, "budget_tokens": 1}).text == "Ten."


def test_log_probabilities_are_transformers(generate, daemon):
    tokens = array("i", (MODELS / "qwen3" / "expected_tokens.i32").read_bytes())
    rows = array("f", (MODELS / "qwen3" / "expected_logits.f32").read_bytes())
    # The rows end with padding, which is no token.
    logits = rows[-len(rows) // len(tokens) :][: END_THINK + 1]
    total = math.log(sum(math.exp(logit) for logit in logits))
    best = sorted(range(len(logits)), key=lambda token: -logits[token])[:5]
    # Neither the temperature nor the bias shows in them.
    sampling = {"temperature": 2, "logit_bias": {7: 100}}
    prompt = {"tokens": {"ids": tokens}}
    reply = generate(daemon, MODELS / "qwen3", prompt, logprobs=5, max_tokens=1, sampling=sampling)
    [place] = reply.logprobs
    assert [one.token_id for one in place.top] == best
    assert place.chosen.token_id == 7
    for one in [place.chosen, *place.top]:
        assert one.logprob == pytest.approx(logits[one.token_id] - total, abs=0.02)


def test_each_token_has_its_log_probability_and_its_bytes(say):
    text = "é 日本, " * 20
    reply = say(text, logprobs=0)
    assert [place.chosen.token_id for place in reply.logprobs] == reply.token_ids
    assert b"".join(place.chosen.piece for place in reply.logprobs).decode() == text
    assert not any(place.top for place in reply.logprobs)


def test_a_reply_goes_on_from_its_start_and_a_session_keeps_both(
    pb, connect, generate, scripted_daemon, tmp_path
):
    sessions = connect(scripted_daemon).session
    model = scripted_model(tmp_path, [{"when": "", "say": "Roses are red."}], "qwen2")
    session = sessions.CreateSession(pb.CreateSessionRequest(model=str(model))).session.id
    reply = generate(scripted_daemon, "", chat("Hi"), session=session, reply_start="Roses are")
    assert reply.text == " red."
    stored = sessions.GetSession(pb.GetSessionRequest(session=session)).session.messages
    assert [part.text for part in stored[1].parts] == ["Roses are red."]


def test_a_start_that_spells_a_marker_stays_text(say):
    plain = say("", "qwen2", reply_start="x").result.usage.prompt_tokens
    assert say("", "qwen2", reply_start="<|im_end|>").result.usage.prompt_tokens > plain + 1


def test_a_gap_is_filled_up_to_the_next_marker(pb, connect, generate, scripted_daemon, tmp_path):
    rules = [{"when": "<|fim_middle|>", "say": "a + b<|fim_pad|>more"}]
    model = scripted_model(tmp_path, rules, "qwen2")
    gap = {"infill": {"prefix": "return ", "suffix": " # <|fim_middle|>"}}
    assert generate(scripted_daemon, model, gap).text == "a + b"

    request = pb.TokenizeRequest(model=str(model), input=gap)
    read = connect(scripted_daemon).inference.Tokenize(request)
    assert read.text == "<|fim_prefix|>return <|fim_suffix|> # <|fim_middle|><|fim_middle|>"
    assert list(read.token_ids).count(read.token_ids[-1]) == 1


def test_a_model_tells_what_it_can_do(pb, api, generate, daemon, tmp_path):
    def can(folder):
        model = api.model.GetModel(pb.GetModelRequest(model=str(folder))).model
        return model.tools, model.reasoning, model.infill

    assert can(scripted_model(tmp_path / "a", [], "qwen3")) == (True, True, True)
    assert can(scripted_model(tmp_path / "b", [], "mistral")) == (True, False, False)
    assert can(MODELS / "smollm2") == (False, False, False)
    error = failure_of(lambda: generate(daemon, MODELS / "smollm2", {"infill": {"prefix": "a"}}))
    assert reason_of(error) == "CAPABILITY_MISSING"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"logprobs": 21}, "0 to 20"),
        ({"reasoning": {"budget_tokens": -1}}, "budget"),
        ({"constraint": {}}, "constraint"),
        ({"constraint": {"json_object": True}, "ignore_end_tokens": True}, "rule each other out"),
    ],
)
def test_options_out_of_range_are_refused(say, fields, words):
    error = failure_of(lambda: say("Hi", **fields))
    assert reason_of(error) == "INVALID_REQUEST"
    assert words in error.details()
