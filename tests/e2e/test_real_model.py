"""A real chat model, from the user's own Hugging Face cache."""

from real_model import MODEL


def test_a_real_model_is_pulled_and_holds_a_conversation(real_daemon):
    real_daemon.json("session", "create", MODEL, "--name", "quiz")
    flags = ("--session", "quiz", "--temperature", 0, "--max-tokens", 100)
    first = real_daemon.json("run", MODEL, "What is the capital of France?", *flags)
    assert "Paris" in first["text"]
    assert first["finish_reason"] == "stop"
    second = real_daemon.json("run", MODEL, "And of Italy?", *flags)
    assert "Rome" in second["text"]
    assert second["cached_tokens"] >= first["prompt_tokens"]
