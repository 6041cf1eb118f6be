"""Core ML bundles through the daemon, on the stand-in."""

import getpass
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from bundles import BATCH, BUNDLES, CONTEXT, LLAMA, MONOLITHIC, QWEN3, Expected, copy_bundle
from harness import MODELS, SIMULATOR, TIMEOUT, is_running, wait_until
from model_calls import refused

ARGMAX = BUNDLES / "llama-argmax"
TOLERANCE = 0.03
# The tokenizers' sizes. Qwen3's head has rows beyond, which are never sampled.
VOCABULARY = {LLAMA: 292, QWEN3: 294, MONOLITHIC: 292}


def ids(tokens):
    return {"tokens": {"ids": tokens}}


def error_of(reply, bundle, length):
    expected = Expected(bundle).logprobs(length, VOCABULARY[bundle])
    top = reply.logprobs[0].top
    assert len(top) == 20
    return max(abs(one.logprob - expected[one.token_id]) for one in top)


@pytest.fixture
def first_token(generate):
    def run(daemon, model, tokens, **fields):
        return generate(
            daemon, model, ids(tokens), max_tokens=1, logprobs=20, ignore_end_tokens=True, **fields
        )

    return run


@pytest.mark.parametrize("bundle", VOCABULARY, ids=lambda path: path.name)
def test_prompts_of_every_length_give_the_logits_of_transformers(
    stood_in, first_token, connect, pb, bundle
):
    mac, expected = stood_in(), Expected(bundle)
    for length in (1, BATCH - 1, BATCH, BATCH + 1, 2 * BATCH, CONTEXT - 1):
        reply = first_token(mac.daemon, bundle, expected.tokens[:length], cache_scope=str(length))
        assert (reply.result.backend, reply.result.usage.cached_tokens) == ("coreml", 0)
        assert error_of(reply, bundle, length) < TOLERANCE, length
    assert list(reply.result.warnings) == []
    assert any(event["tokens"] == BATCH for event in mac.events("execute")[-20:])

    # A full context leaves no room for a reply, but can be scored.
    def score(tokens):
        request = pb.ScoreRequest(model=str(bundle), continuation=ids(tokens))
        return connect(mac.daemon).inference.Score(request, timeout=TIMEOUT).tokens

    scores = score(expected.tokens)
    assert len(scores) == CONTEXT - 1
    for length, one in enumerate(scores, start=1):
        assert one.logprob == pytest.approx(expected.logprobs(length)[one.token_id], abs=TOLERANCE)
    with refused("CONTEXT_OVERFLOW", "has 128 tokens", "holds 128"):
        first_token(mac.daemon, bundle, expected.tokens)
    with refused("CONTEXT_OVERFLOW", "has 129 tokens", "holds 128"):
        first_token(mac.daemon, bundle, [*expected.tokens, 1])
    with refused("CONTEXT_OVERFLOW", "has 129 tokens", "holds 128"):
        score([*expected.tokens, 1])


def test_a_reply_ends_cleanly_at_the_context(stood_in, generate):
    prompt = ids(Expected(LLAMA).tokens[:120])
    reply = generate(stood_in().daemon, LLAMA, prompt, max_tokens=50, ignore_end_tokens=True)
    assert (len(reply.token_ids), reply.finish, reply.result.context_full) == (8, "length", True)


def test_two_interleaved_sessions_get_what_they_get_alone(stood_in, generate, connect, pb):
    mac = stood_in()
    api, tokens = connect(mac.daemon), Expected(QWEN3).tokens
    request = pb.CreateSessionRequest(model=str(QWEN3), kind="SESSION_KIND_TOKENS")
    sessions = [api.session.CreateSession(request).session.id for _ in range(2)]
    histories = [[], []]

    def turn(side, new):
        options = {"max_tokens": 15, "ignore_end_tokens": True}
        reply = generate(mac.daemon, "", ids(new), session=sessions[side], **options)
        prompt = histories[side] + new
        assert reply.result.usage.cached_tokens >= len(histories[side]) - 1
        alone = generate(mac.daemon, QWEN3, ids(prompt), cache_scope=str(new), **options)
        assert reply.token_ids == alone.token_ids
        histories[side] = prompt + reply.token_ids

    generate(mac.daemon, QWEN3, ids([1]), max_tokens=1)
    for start in (0, 30, 60):
        with ThreadPoolExecutor() as pool:
            news = [tokens[start : start + 11], tokens[start + 11 : start + 14]]
            list(pool.map(turn, (0, 1), news))


def test_shared_prefixes_are_copied_and_not_computed(stood_in, first_token):
    mac, tokens = stood_in(), Expected(LLAMA).tokens
    first_token(mac.daemon, LLAMA, [*tokens[:45], 7, 7, 7])
    before = len(mac.events("execute"))
    reply = first_token(mac.daemon, LLAMA, tokens[:50])
    assert reply.result.usage.cached_tokens == 45
    assert min(event.get("position", 45) for event in mac.events("execute")[before:]) == 45
    assert error_of(reply, LLAMA, 50) < TOLERANCE


def test_where_states_cannot_be_copied_prefixes_are_computed(stood_in, first_token):
    mac, tokens = stood_in(), Expected(LLAMA).tokens
    # A load makes four states before it first opens one.
    mac.arm("state-error after=4")
    first_token(mac.daemon, LLAMA, [*tokens[:15], 7, 7, 7])
    reply = first_token(mac.daemon, LLAMA, tokens[:20])
    assert "cannot be copied" in reply.result.warnings[0]
    assert reply.result.usage.cached_tokens == 0
    assert error_of(reply, LLAMA, 20) < TOLERANCE


def test_a_session_goes_on_from_its_snapshot_after_a_restart(stood_in):
    mac = stood_in()
    say = ("--temperature", 0, "--max-tokens", 6)
    for name in ("kept", "twin"):
        mac.daemon.ctl("session", "create", LLAMA, "--name", name, "--persist")
        first = mac.daemon.json("run", "--session", name, "Tell me of the sea, at length.", *say)
    right = mac.daemon.json("run", "--session", "twin", "And then?", *say)
    assert mac.daemon.stop() == 0
    again = mac.daemon.start().json("run", "--session", "kept", "And then?", *say)
    assert again["token_ids"] == right["token_ids"]
    assert again["cached_tokens"] >= first["prompt_tokens"]


def test_a_budget_of_one_state_serves_everyone_in_turn(stood_in):
    mac = stood_in("--kv-budget", "20KiB")
    prompts = ["One fine day", "Two grey cats", "Three old men"]
    alone = [mac.run(LLAMA, prompt=prompt)["token_ids"] for prompt in prompts]
    with ThreadPoolExecutor() as pool:
        assert [
            r["token_ids"] for r in pool.map(lambda p: mac.run(LLAMA, prompt=p), prompts)
        ] == alone
    assert "takes 32.0 KiB of KV cache" in mac.error(QWEN3)["message"]


def test_a_reply_is_held_to_a_schema(stood_in):
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": False,
    }
    reply = stood_in().daemon.json("run", LLAMA, "Hi", "--schema", json.dumps(schema), "--seed", 1)
    assert json.loads(reply["text"]) in ({"ok": True}, {"ok": False})
    assert (reply["backend"], reply["finish_reason"], reply["simulated"]) == (
        "coreml",
        "stop",
        True,
    )


def test_an_argmax_bundle_is_greedy_and_refuses_the_rest(stood_in):
    mac = stood_in()
    plain = mac.daemon.json("run", ARGMAX, "Once upon a time", "--raw", "--max-tokens", 12)
    assert plain["token_ids"] == mac.run(LLAMA)["token_ids"]
    assert mac.daemon.json("models", ARGMAX)["greedy_only"]
    for words, *flags in (
        ("temperature", "--temperature", 0.5),
        ("penalties", "--repetition-penalty", 1.1),
        ("logit_bias", "--logit-bias", "5=1"),
        ("log-probabilities", "--logprobs", 0),
        ("constraints", "--json-object"),
    ):
        error = mac.daemon.error("run", ARGMAX, "Hi", *flags)
        assert error["reason"] == "CAPABILITY_MISSING"
        assert "only its likeliest token" in error["message"] and words in error["message"]
    assert "scoring" in mac.daemon.error("score", ARGMAX, "Hello there")["message"]


@pytest.mark.parametrize("fault", ["flat-mask", "shift-mask"])
def test_a_wrong_mask_never_serves(stood_in, first_token, fault):
    mac = stood_in()
    mac.arm(f"{fault} always")
    for bundle in (LLAMA, QWEN3, ARGMAX):
        error = mac.error(bundle)
        assert error["reason"] == "BACKEND_FAILED" and "self-check failed" in error["message"]

    mac.arm(f"{fault} always path=:prefill")
    assert "batches against single tokens" in mac.error(QWEN3)["message"]
    # Its converter does not vouch for prefill, so it does without.
    reply = first_token(mac.daemon, LLAMA, Expected(LLAMA).tokens[:20])
    assert "one token at a time" in reply.result.warnings[0]
    assert error_of(reply, LLAMA, 20) < TOLERANCE


@pytest.mark.parametrize("fault", ["load-error", "execute-error"])
def test_a_prefill_that_does_not_run_is_done_without(stood_in, first_token, fault):
    mac, warning = stood_in(), "one token at a time"
    mac.arm(f"{fault} always path=:prefill")
    reply = first_token(mac.daemon, QWEN3, Expected(QWEN3).tokens[:20])
    assert warning in reply.result.warnings[0]
    assert error_of(reply, QWEN3, 20) < TOLERANCE
    assert warning in mac.daemon.ctl("models", QWEN3).stdout


@pytest.mark.parametrize("fault", ["load-error", "abort at=load", "overflow", "execute-error"])
def test_a_bundle_that_does_not_load_is_an_error_and_the_next_load_tries_again(stood_in, fault):
    mac = stood_in()
    mac.arm(f"{fault} always")
    assert mac.error(LLAMA)["reason"] == "BACKEND_FAILED"
    mac.arm()
    assert mac.run(LLAMA)["backend"] == "coreml"


@pytest.mark.parametrize("fault", ["abort at=load times=2", *(f"abort after={n}" for n in (0, 20))])
def test_a_worker_that_crashes_as_it_loads_or_is_checked_fails_no_request(stood_in, fault):
    right = stood_in().run(LLAMA)["token_ids"]
    mac = stood_in()
    for _ in ("at the first load", "in place of a lost worker"):
        before = len(mac.events("fault"))
        mac.arm(fault)
        assert mac.run(LLAMA)["token_ids"] == right
        assert len(mac.events("fault")) > before
        assert mac.daemon.json("models", LLAMA)["warnings"] == []
        os.kill(mac.events("execute")[-1]["pid"], signal.SIGKILL)


@pytest.mark.parametrize("fault", ["abort", "throw", "execute-error times=2", "hang"])
def test_a_reply_survives_a_fault(stood_in, fault):
    mac = stood_in(env={"ANELM_ANE_TIMEOUT": "3s"} if fault == "hang" else None)
    right = mac.run(LLAMA)["token_ids"]
    mac.arm(f"{fault} after=25")
    assert mac.run(LLAMA, "--cache-scope", "again")["token_ids"] == right
    assert mac.events("fault")


def test_a_lasting_fault_fails_the_request_and_no_more(stood_in):
    mac = stood_in()
    right = mac.run(LLAMA)["token_ids"]
    for fault in ("abort always", "execute-error always", "overflow always"):
        mac.arm(fault)
        assert mac.error(LLAMA)["reason"] == "BACKEND_FAILED"
        mac.arm()
        assert mac.run(LLAMA)["token_ids"] == right


def test_a_worker_is_replaced_and_ends_with_its_model_or_the_daemon(stood_in):
    mac = stood_in()

    def worker():
        assert mac.run(LLAMA)["token_ids"] == right
        return mac.events("execute")[-1]["pid"]

    right = mac.run(LLAMA)["token_ids"]
    os.kill(first := worker(), signal.SIGKILL)
    assert (second := worker()) != first
    mac.daemon.ctl("unload", LLAMA)
    assert not is_running(second)
    status = mac.daemon.json("status")
    assert (status["kv_used_bytes"], status["weights_used_bytes"]) == (0, 0)

    third = worker()
    mac.arm("hang")
    mac.daemon.spawn("run", LLAMA, "Hi")
    wait_until(lambda: mac.events("fault"))
    mac.daemon.process.kill()
    mac.daemon.process.wait()
    wait_until(lambda: not is_running(third))


def test_a_load_that_hangs_does_not_hold_up_a_stop(stood_in):
    mac = stood_in()
    mac.arm("hang at=load")
    mac.daemon.spawn("load", LLAMA)
    worker = wait_until(lambda: mac.events("fault"))[0]["pid"]
    assert mac.daemon.stop() == 0
    assert not is_running(worker)


def test_both_neural_engine_backends_take_turns(stood_in):
    env = {"ANELM_E5RT_LIBRARY": SIMULATOR}
    mac = stood_in("--ane-form", "lean", env=env)
    assert mac.daemon.json("status")["backends"] == ["ane", "coreml", "cpu"]
    other = MODELS / "qwen3"
    assert (mac.run(other)["backend"], mac.run(LLAMA)["backend"]) == ("ane", "coreml")

    # While a bundle's call holds the device, the other backend dispatches nothing.
    before = len(mac.events("dispatch"))
    mac.arm("hang path=lm_head")
    bundle = mac.daemon.spawn("run", LLAMA, "Hi", "--max-tokens", 3)
    worker = wait_until(lambda: mac.events("fault"))[0]["pid"]
    waiting = mac.daemon.spawn("run", other, "Hi", "--max-tokens", 3)
    wait_until(lambda: len(mac.daemon.json("ps")["requests"]) == 2)
    assert len(mac.events("dispatch")) == before
    os.kill(worker, signal.SIGKILL)
    assert (bundle.wait(TIMEOUT), waiting.wait(TIMEOUT)) == (0, 0)
    assert len(mac.events("dispatch")) > before


def test_each_backend_setting_says_what_it_will_not_run(stood_in, new_daemon):
    only = stood_in(backend="coreml")
    assert only.daemon.json("status")["backends"] == ["coreml"]
    assert only.run(LLAMA)["backend"] == "coreml"
    assert "runs only ANEMLL bundles" in only.error(MODELS / "qwen3")["message"]
    assert "name an ANEMLL bundle" in only.daemon.error("selftest")["message"]
    assert "--backend auto or coreml" in stood_in(backend="cpu").error(LLAMA)["message"]

    env = {"ANELM_COREML_LIBRARY": MODELS / "absent.so"}
    without = new_daemon("--backend", "coreml", env=env, start=False).launch()
    assert without.process.wait(TIMEOUT) == 1
    assert "macOS 15" in without.log()


def test_aliases_share_one_copy_whatever_they_ask(stood_in):
    mac = stood_in()
    mac.daemon.ctl("alias", "a", LLAMA, "--weights", "int4", "--context", 32)
    mac.daemon.ctl("alias", "b", LLAMA, "--backend", "coreml")
    assert mac.run("a")["token_ids"] == mac.run("b")["token_ids"]
    assert len(mac.daemon.json("status")["loaded_models"]) == 1
    assert mac.error("a", prompt="x" * 40)["reason"] == "CONTEXT_OVERFLOW"


def test_known_defects_come_with_what_to_do(stood_in, tmp_path):
    mac = stood_in()
    old = copy_bundle(QWEN3, tmp_path, ("version: 0.3.5", "version: 0.3.3"))
    before = mac.daemon.json("models", old)["warnings"]
    assert "final norm after every chunk" in before[0] and "LayerNorm" in before[1]
    assert all("convert it again with 0.3.5" in warning for warning in before)
    said = mac.daemon.ctl("run", old, "Hi", "--max-tokens", 1).stderr
    assert all(f"warning: {warning}" in said for warning in before)
    assert mac.daemon.json("models", QWEN3)["warnings"] == []


def test_layers_that_no_chunk_holds_show_once_it_is_loaded(stood_in, tmp_path):
    mac = stood_in()
    bundle = copy_bundle(LLAMA, tmp_path, ("num_chunks: 2", "num_chunks: 3"))
    for new, old in enumerate((1, 1, 2), start=1):
        shutil.copytree(
            LLAMA / f"llama_FFN_PF_chunk_0{old}of02.mlmodelc",
            bundle / f"llama_FFN_PF_chunk_0{new}of03.mlmodelc",
        )
    assert mac.daemon.json("models", bundle)["warnings"] == []
    assert "left out the last" in mac.run(bundle)["warnings"][0]
    assert "left out the last" in mac.daemon.json("models", bundle)["warnings"][0]


def outcomes(done):
    return {one["id"]: one["outcome"] for one in json.loads(done.stdout)["findings"]}


def test_the_selftest_passes_a_sound_bundle_and_names_each_fault(stood_in):
    mac = stood_in()
    done = mac.daemon.ctl("--json", "selftest", QWEN3)
    assert json.loads(done.stdout)["simulated"]
    passed = ("load", "rewind", "batches", "padding", "state-copy", "soak", "placement")
    assert outcomes(done) == dict.fromkeys(passed, "passed") | {"continuation": "measured"}

    for fault, finding in (
        ("shift-mask always path=:infer", "rewind"),
        ("flat-mask always path=:prefill", "batches"),
        ("load-error", "load"),
    ):
        mac.arm(fault)
        done = mac.daemon.ctl("--json", "selftest", QWEN3, check=False)
        assert (done.returncode, outcomes(done)[finding]) == (1, "failed")
        assert str(BUNDLES) not in done.stdout and f"/{getpass.getuser()}" not in done.stdout

    off_engine = stood_in(env={"ANELM_SIM_ENGINE_PERCENT": 10}).daemon
    assert (
        outcomes(off_engine.ctl("--json", "selftest", LLAMA, check=False))["placement"] == "failed"
    )
