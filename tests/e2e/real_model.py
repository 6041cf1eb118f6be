"""A real chat model, from the user's own Hugging Face cache and with their HF_* settings."""

import os

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUT_OF_REACH = ("HUB_UNAVAILABLE", "MODEL_NOT_FOUND", "MODEL_GATED", "PERMISSION_DENIED")
THEIRS = ("HF_", "HUGGINGFACE_", "TRANSFORMERS_", "XDG_CACHE_HOME")
# For a Daemon's `env`.
USERS_HUB = dict.fromkeys(("HF_HOME", "HF_HUB_OFFLINE", "XDG_CACHE_HOME")) | {
    name: value for name, value in os.environ.items() if name.startswith(THEIRS)
}


def pull_or_skip(daemon):
    pull = daemon.ctl("pull", MODEL, "--json", check=False, timeout=1800)
    if pull.returncode != 0:
        assert any(reason in pull.stdout for reason in OUT_OF_REACH), pull.stderr
        if daemon.ctl("models", MODEL, check=False).returncode != 0:
            pytest.skip(f"the real model cannot be had: {pull.stderr.strip()}")
