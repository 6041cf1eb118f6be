"""A real chat model, from the user's own Hugging Face cache and with their HF_* settings."""

import os

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUT_OF_REACH = ("HUB_UNAVAILABLE", "MODEL_NOT_FOUND", "MODEL_GATED", "PERMISSION_DENIED")


def test_a_real_model_is_pulled_and_holds_a_conversation(new_daemon):
    theirs = ("HF_", "HUGGINGFACE_", "TRANSFORMERS_", "XDG_CACHE_HOME")
    env = dict.fromkeys(("HF_HOME", "HF_HUB_OFFLINE", "XDG_CACHE_HOME"))
    daemon = new_daemon(env=env | {k: v for k, v in os.environ.items() if k.startswith(theirs)})
    pull = daemon.ctl("pull", MODEL, "--json", check=False, timeout=1800)
    if pull.returncode != 0:
        assert any(reason in pull.stdout for reason in OUT_OF_REACH), pull.stderr
        if daemon.ctl("models", MODEL, check=False).returncode != 0:
            pytest.skip(f"the real model cannot be had: {pull.stderr.strip()}")

    daemon.json("session", "create", MODEL, "--name", "quiz")
    flags = ("--session", "quiz", "--temperature", 0, "--max-tokens", 100)
    first = daemon.json("run", MODEL, "What is the capital of France?", *flags)
    assert "Paris" in first["text"]
    assert first["finish_reason"] == "stop"
    second = daemon.json("run", MODEL, "And of Italy?", *flags)
    assert "Rome" in second["text"]
    assert second["cached_tokens"] >= first["prompt_tokens"]
