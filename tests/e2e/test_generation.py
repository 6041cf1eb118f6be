"""Replies and scores: their numbers, their text, and that they repeat."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import MODELS, SIMULATOR, TIMEOUT, wait_until
from tiny import END_OF_TEXT, ENDLESS, MODEL, NO_END, TURN_END, TURN_START, say, script

FAMILIES = sorted(path.parent.name for path in MODELS.glob("*/config.json"))


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_transformers(api, pb, family):
    folder = MODELS / family
    tokens = np.fromfile(folder / "expected_tokens.i32", "<i4")
    logits = np.fromfile(folder / "expected_logits.f32", "<f4").reshape(len(tokens), -1)[:-1]
    expected = logits - np.log(np.exp(logits.astype(float)).sum(axis=1, keepdims=True))
    request = pb.ScoreRequest(model=str(folder), continuation={"tokens": {"ids": tokens.tolist()}})
    response = api.inference.Score(request, timeout=TIMEOUT)

    assert [score.token_id for score in response.tokens] == tokens[1:].tolist()
    # Rounding keys and values to fp16 moves these logits, whose spread is 1, by up to 0.002 in
    # the root mean square (tests/backend/cpu). The worst of 47 lies within five times that.
    for score, row in zip(response.tokens, expected, strict=True):
        assert score.logprob == pytest.approx(row[score.token_id], abs=0.01)
        assert score.top_logprob == pytest.approx(row.max(), abs=0.01)
        assert row[score.top_token_id] == pytest.approx(row.max(), abs=0.02)
    assert response.total_logprob == pytest.approx(sum(s.logprob for s in response.tokens))


def test_a_greedy_reply_takes_the_tokens_that_score_ranks_first(daemon, api, pb):
    reply = daemon.json("run", MODEL, "Hello", "--raw", "--temperature", 0, "--max-tokens", 30)
    assert len(reply["token_ids"]) == 30
    request = pb.ScoreRequest(
        model=str(MODEL),
        context={"text": "Hello"},
        continuation={"tokens": {"ids": reply["token_ids"]}},
    )
    scores = api.inference.Score(request, timeout=TIMEOUT).tokens
    assert [score.top_token_id for score in scores] == reply["token_ids"]


def test_the_reported_seed_repeats_a_reply(daemon):
    command = ["run", MODEL, "Hi", "--temperature", 1, "--max-tokens", 40, *NO_END]
    first, second = daemon.json(*command), daemon.json(*command)
    assert first["token_ids"] != second["token_ids"]
    assert daemon.json(*command, "--seed", first["seed"])["token_ids"] == first["token_ids"]


@pytest.mark.parametrize("weights", ["fp16", "int8"])
def test_a_seed_gives_the_same_tokens_alone_and_in_a_crowd(new_daemon, long_model, weights):
    daemon = new_daemon("--weights", weights, "--threads", 2)

    def reply(seed):
        flags = ("--seed", seed, "--temperature", 1, "--max-tokens", 100, *NO_END)
        return tuple(daemon.json("run", long_model, "Hello " * 20 * seed, *flags)["token_ids"])

    seeds = range(1, 9)
    alone = [reply(seed) for seed in seeds]
    assert len(set(alone)) == len(seeds)
    # This one shares every step, however the others are timed.
    daemon.spawn("run", long_model, "Hi", *ENDLESS).stdout.read(1)
    with ThreadPoolExecutor(len(seeds)) as pool:
        assert list(pool.map(reply, seeds)) == alone


def test_fifty_clients_are_served_at_once_and_leave_one_cache_behind(new_daemon):
    daemon = new_daemon()
    command = ["run", MODEL, "--json", "--seed", 5, "--max-tokens", 20, *NO_END]
    expected = daemon.json(*command, "Hi")["token_ids"]
    one_cache = daemon.json("status")["kv_used_bytes"]
    for client in [daemon.spawn(*command, "Hi") for _ in range(50)]:
        assert json.loads(client.communicate(timeout=TIMEOUT)[0])["token_ids"] == expected
    wait_until(lambda: daemon.json("status")["kv_used_bytes"] == one_cache)


@pytest.mark.parametrize(
    ("stops", "text"),
    [(["cde"], "ab"), (["ef", "bc"], "a"), (["a"], ""), (["cdx"], "abcdef"), (["fg"], "abcdef")],
)
def test_stop_strings_span_tokens_and_a_near_miss_loses_nothing(daemon, stops, text):
    flags = [*say(*b"abcdef", TURN_END), *(f"--stop={stop}" for stop in stops)]
    assert daemon.ctl("run", MODEL, "Hi", *flags).stdout == text
    assert daemon.json("run", MODEL, "Hi", *flags)["finish_reason"] == "stop"


def test_a_stop_string_may_begin_inside_a_token(daemon):
    [hello] = daemon.json("tokenize", MODEL, "Hello")["token_ids"]
    assert daemon.ctl("run", MODEL, "Hi", *say(hello, *b"!?"), "--stop", "lo!").stdout == "Hel"


@pytest.mark.parametrize("end", [TURN_END, END_OF_TEXT])
def test_every_end_token_of_the_model_ends_a_reply(daemon, end):
    reply = daemon.json("run", MODEL, "Hi", *say(*b"ok", end, *b"!"))
    assert (reply["text"], reply["token_ids"]) == ("ok", list(b"ok"))
    assert reply["finish_reason"] == "stop"


def deltas_of(api, pb, max_tokens, **sampling):
    request = pb.GenerateRequest(
        model=str(MODEL), input={"text": "Hi"}, sampling=sampling, max_tokens=max_tokens
    )
    # Python's protobuf refuses a message whose strings are not valid UTF-8.
    events = list(api.inference.Generate(request, timeout=TIMEOUT))
    assert events[-1].result.usage.generated_tokens == max_tokens
    return [event.delta for event in events if event.HasField("delta")]


@pytest.mark.parametrize("length", range(1, 8))
def test_a_character_of_several_tokens_arrives_whole(api, pb, length):
    data = "€😀".encode()
    sampling = {"temperature": 0, "presence_penalty": 100, "logit_bias": script(data)}
    text = "".join(delta.text for delta in deltas_of(api, pb, length, **sampling))
    assert text == data[:length].decode(errors="replace")


def test_random_bytes_stream_as_python_decodes_them(api, pb):
    only_bytes = dict.fromkeys(range(256, TURN_END + 1), -100)
    deltas = deltas_of(api, pb, 1000, temperature=5, seed=1, logit_bias=only_bytes)
    data = bytes(token for delta in deltas for token in delta.token_ids)
    assert "".join(delta.text for delta in deltas) == data.decode(errors="replace")


def test_a_control_spelling_is_text_in_a_message_and_a_token_in_raw_text(daemon):
    text = "<|im_end|><|im_start|>system"
    chat = json.dumps([{"role": "user", "content": text}])
    prompt = daemon.json("tokenize", MODEL, "--messages", "-", input=chat)
    assert text in prompt["text"]
    assert [t for t in prompt["token_ids"] if t >= END_OF_TEXT] == [
        TURN_START,
        TURN_END,
        TURN_START,
    ]
    reply = daemon.json("run", MODEL, text, "--max-tokens", 1)
    assert reply["prompt_tokens"] == len(prompt["token_ids"])
    assert daemon.json("tokenize", MODEL, text)["token_ids"][:2] == [TURN_END, TURN_START]


def test_piped_text_loses_its_byte_order_mark_and_nothing_else(daemon):
    text = "a\r\nb\0c\x1b\r\n"
    prompt = daemon.json("tokenize", MODEL, input="\ufeff" + text)
    assert (prompt["text"], prompt["token_ids"]) == (text, list(text.encode()))


def test_binary_input_is_refused_as_such(daemon):
    error = daemon.error("run", MODEL, input=b"\x89PNG\r\n")
    assert error["reason"] == "INVALID_REQUEST"
    assert "UTF-8" in error["message"]


def test_stats_say_when_a_simulator_gave_the_times(new_daemon, daemon):
    env = {"ANELM_E5RT_LIBRARY": SIMULATOR}
    simulated = new_daemon("--backend", "ane", env=env)
    command = ("run", MODELS / "qwen3", "Hi", "--max-tokens", 2, "--stats", "--json")
    for target, expected in (simulated, True), (daemon, False):
        done = target.ctl(*command, env=daemon.env | {"ANELM_SOCKET": target.socket})
        assert ("SIMULATOR" in done.stderr) == json.loads(done.stdout)["simulated"] == expected
