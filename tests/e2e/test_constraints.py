"""Constrained replies. Random models write noise, so whatever form a reply has is the daemon's."""

import datetime
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import MODELS
from real_model import MODEL as REAL_MODEL
from replies import chat
from scripted import scripted_model
from stubs import failure_of, reason_of

jsonschema = pytest.importorskip("jsonschema")
pytest.importorskip("pydantic")
from schemas import SCHEMAS, TEXT, zod  # noqa: E402

NUMBER = {"type": "integer", "minimum": 1, "maximum": 9}


def held_to(schema):
    return {"json_schema": json.dumps(schema, ensure_ascii=False)}


def validate(text, schema):
    jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("noisy"), [], "qwen2")


@pytest.fixture
def sample(generate, daemon, noisy):
    def run(constraint, seed=0, **fields):
        # Quotes and closing brackets are favoured, so that noise comes to an end.
        sampling = {"temperature": 1, "seed": seed, "logit_bias": dict.fromkeys(closers, 4)}
        fields.setdefault("max_tokens", 600)
        return generate(
            daemon, noisy, chat("Hi"), constraint=constraint, sampling=sampling, **fields
        )

    closers = [daemon.json("tokenize", noisy, text)["token_ids"][0] for text in '"]}),']
    return run


@pytest.mark.parametrize("request_text", SCHEMAS)
def test_noise_fits_every_schema(sample, request_text):
    schema = SCHEMAS[request_text]
    replies = [sample(held_to(schema), seed) for seed in range(5)]
    assert {"stop"} <= {reply.finish for reply in replies} <= {"stop", "length"}
    for reply in replies:
        if reply.finish == "stop":
            validate(reply.text, schema)


def test_a_real_model_finishes_replies_that_fit(generate, real_daemon):
    """ANELM_SCHEMA_SAMPLES=10 gives the figure in docs/structured-output.md."""
    samples = int(os.environ.get("ANELM_SCHEMA_SAMPLES", "1"))

    def finishes(case):
        request, seed = case
        reply = generate(
            real_daemon,
            REAL_MODEL,
            chat(f"{request} Answer in JSON."),
            constraint=held_to(SCHEMAS[request]),
            sampling={"temperature": 0.8, "seed": seed},
            max_tokens=512,
        )
        assert reply.finish in ("stop", "length")
        if reply.finish == "stop":
            validate(reply.text, SCHEMAS[request])
        else:
            print(f"cut off: {case} {reply.text[:200]!r}")
        return reply.finish == "stop"

    cases = [(request, seed) for request in SCHEMAS for seed in range(samples)]
    with ThreadPoolExecutor(8) as pool:
        finished = sum(pool.map(finishes, cases))
    print(f"{finished} of {len(cases)} finished")
    assert finished >= 0.9 * len(cases)


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"regex": r"[0-9]{3}-(é|日本)+\."}, r"[0-9]{3}-(é|日本)+\."),
        ({"choices": {"texts": ["yes", "yes!", 'a "b"\n', "не знаю"]}}, 'yes!?|a "b"\n|не знаю'),
        ({"lark": 'start: "(" ITEM ("," ITEM)* ")"\nITEM: /[a-c]/'}, r"\([a-c](,[a-c])*\)"),
        ({"regex": r"<\|im_end\|><tool_call>"}, r"<\|im_end\|><tool_call>"),
    ],
)
def test_patterns_choices_and_grammars_hold(sample, constraint, pattern):
    for seed in range(8):
        reply = sample(constraint, seed)
        assert reply.finish == "stop"
        assert re.fullmatch(pattern, reply.text), reply.text


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("date", [f"{year:04}-02-29" for year in (0, 4, 400, 1900, 2000, 2023, 2024, 2100)]),
        ("date", ["0000-01-01", "0001-01-01", "2023-02-28", "2023-04-31", "9999-12-31"]),
        ("date-time", [f"2016-12-31T23:59:{end}" for end in ("59Z", "60Z", "00.123456+05:30")]),
        ("time", ["12:00:60Z", "12:00:59-01:00"]),
    ],
)
def test_just_the_dates_and_times_that_python_reads_can_be_written(say, kind, texts):
    parse = getattr(datetime, kind.replace("-", "")).fromisoformat
    for text in texts:
        reply = say(f'"{text}"', "qwen2", constraint=held_to({"type": "string", "format": kind}))
        parse(written := json.loads(reply.text))
        if written != text:
            with pytest.raises(ValueError):
                parse(text)


def test_nesting_and_digits_are_bounded_unless_the_schema_demands_more(say):
    def said(text, schema):
        reply = say(text, "qwen2", constraint=held_to(schema))
        assert reply.finish == "stop"
        validate(reply.text, schema)
        return reply.text

    lists = {"type": "array", "items": {"$ref": "#"}, "maxItems": 1}
    assert said("[" * 20 + "]" * 20, lists) == "[" * 20 + "]" * 20
    assert said("[" * 21 + "]" * 21, lists).count("[") == 20
    assert said("7" * 50, {"type": "integer"}).strip() == "7" * 40
    quoted = json.dumps('"' + "[" * 30 + "7" * 50)
    assert said(quoted, TEXT) == quoted
    deep = {"type": "null"}
    for _ in range(22):
        deep = {"type": "array", "items": deep, "minItems": 1, "maxItems": 1}
    assert said("[" * 22 + "null" + "]" * 22, deep).count("[") == 22


def test_any_object_is_an_object(sample):
    replies = [sample({"json_object": True}, seed) for seed in range(8)]
    assert {type(json.loads(one.text)) for one in replies if one.finish == "stop"} == {dict}


def test_properties_come_in_the_order_given(sample):
    reply = sample(held_to(zod(z=NUMBER, a=NUMBER, m=NUMBER)))
    assert list(json.loads(reply.text)) == ["z", "a", "m"]


def test_a_reply_that_is_cut_says_so(sample):
    reply = sample({"regex": "x{500}"}, max_tokens=5)
    assert (reply.finish, set(reply.text)) == ("length", {"x"})


def test_neither_batching_nor_speculation_changes_a_reply(sample):
    constraint = {"regex": "(the quick brown (fox|dog) jumps, ){12}"}
    alone = [sample(constraint, seed, no_speculation=True) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda seed: sample(constraint, seed), range(6)))
    assert [one.token_ids for one in together] == [one.token_ids for one in alone]
    assert len({one.text for one in alone}) > 1


def test_guesses_are_accepted_under_a_constraint(say):
    text = "the quick brown fox jumps, " * 12
    reply = say(text, constraint={"regex": "([a-z ]+, ){12}"})
    assert (reply.text, reply.finish) == (text, "stop")
    assert reply.result.usage.accepted_guesses > 0


def test_a_constraint_binds_the_answer_and_not_the_thought(say):
    reply = say("<think>\nHmm, {no JSON}\n</think>\n\nSeven", constraint=held_to(NUMBER))
    assert reply.reasoning == "Hmm, {no JSON}"
    assert re.fullmatch("[1-9]", reply.text)


def test_a_constraint_covers_the_start_that_is_given(say):
    reply = say("no", constraint={"choices": {"texts": ["no", "yes"]}}, reply_start="ye")
    assert reply.text == "s"
    error = failure_of(lambda: say("no", constraint={"regex": "no"}, reply_start="ye"))
    assert reason_of(error) == "INVALID_CONSTRAINT"


def test_raw_text_is_constrained_too(generate, daemon):
    constraint = {"regex": " [0-9]{4}"}
    reply = generate(daemon, MODELS / "llama3", {"text": "The year is"}, constraint=constraint)
    assert re.fullmatch(" [0-9]{4}", reply.text)


@pytest.mark.parametrize(
    ("constraint", "named"),
    [
        (held_to({"type": "array", "uniqueItems": True}), "uniqueItems"),
        (held_to(zod(a={"not": TEXT})), "not"),
        (held_to({"if": TEXT, "then": {"minLength": 1}}), "if"),
        (held_to({"oneOf": [TEXT, {**TEXT, "minLength": 2}]}), "oneOf"),
        (held_to(zod(a={**TEXT, "pattern": "^(?!x)"})), "pattern"),
        (held_to({**TEXT, "format": "postcode"}), "format"),
        (held_to({"$ref": "#/$defs/absent"}), "absent"),
        (held_to({"$ref": "file:///absent.json"}), "absent.json"),
        (held_to({"type": "integer", "minimum": 5, "maximum": 1}), "minimum"),
        ({"json_schema": '{"type": '}, "JSON"),
        ({"json_schema": "[" * 100_000}, "schema"),
        ({"json_schema": json.dumps({"description": "x" * 300_000})}, "262144"),
        ({"regex": "(a"}, "regular expression"),
        ({"regex": "(" * 100_000}, "regular expression"),
        ({"regex": ""}, "empty"),
        ({"choices": {"texts": []}}, "empty"),
        ({"lark": "start: absent"}, "absent"),
        ({"lark": "start: " + "(" * 100_000 + '"a"' + ")" * 100_000 + " absent"}, "grammar"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_enforced_is_refused_by_name(sample, constraint, named):
    error = failure_of(lambda: sample(constraint))
    assert reason_of(error) == "INVALID_CONSTRAINT"
    assert named in error.details()
    assert len(error.details()) < 1000
