"""Guessing ahead, on real backends: it saves steps, and changes no token."""

import json

import pytest
from harness import SIMULATOR
from tiny import MODEL, NO_END, bias_flags, edit_json, say

# Three letters in random order, so that the text so far is often a good guide, and often not.
LETTERS = bias_flags({ord("a"): 24, ord("b"): 21, ord("c"): 20})
REPLY = ["abc" * 5, "--raw", "--max-tokens", 120, "--seed", 3, *NO_END]


@pytest.fixture(params=["cpu", "ane"])
def served(request, new_daemon):
    """A daemon whose alias `small` is the tests' model in half of the bytes."""
    simulator = {"ANELM_E5RT_LIBRARY": SIMULATOR}
    daemon = new_daemon("--backend", request.param, "--weights", "fp16", env=simulator)
    daemon.ctl("alias", "small", MODEL, "--weights", "int8")
    return daemon


@pytest.mark.parametrize("temperature", [0, 1, 2])
def test_guesses_change_no_token(served, temperature):
    def run(*flags):
        return served.json("run", MODEL, *REPLY, *LETTERS, "--temperature", temperature, *flags)

    plain = run("--no-speculation")
    assert len(plain["token_ids"]) == 120
    assert plain["guessed_tokens"] == 0
    for flags in ([], ["--draft", "small"]):
        reply = run(*flags)
        assert reply["token_ids"] == plain["token_ids"]
        assert 0 < reply["accepted_guesses"] <= reply["guessed_tokens"]


def test_a_draft_model_guesses_where_nothing_repeats_and_an_alias_may_name_it(daemon, copy_model):
    draft = copy_model("smollm2", "draft")
    daemon.ctl("alias", "small", draft, "--weights", "int4")
    assert daemon.json("alias", "quick", MODEL, "--draft", "small")["draft_model"] == "small"
    varied = ["Hi", "--raw", "--max-tokens", 8, *say(*b"abcdefgh")]
    plain = daemon.json("run", MODEL, *varied)
    assert (plain["text"], plain["guessed_tokens"]) == ("abcdefgh", 0)
    drafted = daemon.json("run", "quick", *varied)
    assert drafted["text"] == "abcdefgh"
    assert drafted["accepted_guesses"] > 0
    assert daemon.json("run", "quick", *varied, "--no-speculation")["guessed_tokens"] == 0

    daemon.ctl("session", "create", "quick", "--name", "drafted", "--tokens")
    assert daemon.json("run", "--session", "drafted", *varied)["accepted_guesses"] > 0

    # The reply does not depend on the alias's draft model, so its loss is no failure.
    daemon.ctl("alias", "rm", "small")
    assert daemon.json("run", "quick", *varied)["text"] == "abcdefgh"
    assert "goes without its alias's draft model" in daemon.log()


def test_a_draft_model_with_a_short_context_stops_there(daemon, copy_model):
    draft = copy_model("smollm2", "short")
    edit_json(draft / "config.json", max_position_embeddings=32)
    daemon.ctl("alias", "short", draft, "--weights", "int4")
    reply = daemon.json("run", MODEL, *REPLY, "--draft", "short")
    assert reply["token_ids"] == daemon.json("run", MODEL, *REPLY, "--no-speculation")["token_ids"]


def test_a_draft_model_that_cannot_serve_is_refused(daemon, copy_model, tmp_path):
    stranger = copy_model("smollm2")
    model = json.loads((stranger / "tokenizer.json").read_text())["model"]
    model["vocab"] = {text: 255 - i if i < 256 else i for text, i in model["vocab"].items()}
    edit_json(stranger / "tokenizer.json", model=model)
    error = daemon.error("run", MODEL, "Hi", "--draft", stranger)
    assert error["reason"] == "INVALID_REQUEST"
    assert "other tokens" in error["message"]
    for command in (["run", MODEL, "Hi"], ["alias", "quick", MODEL]):
        error = daemon.error(*command, "--draft", tmp_path / "missing")
        assert error["reason"] == "MODEL_NOT_FOUND"
        assert "draft model" in error["message"]
