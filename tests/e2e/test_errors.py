"""Each common mistake gets its cause and its remedy, and the daemon serves on."""

import json

import pytest
from fake_hub import TOKEN, WEIGHTS
from harness import ANELMD
from tiny import CONTEXT, MODEL, edit_json

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 183072\n"


def assert_refused(daemon, arguments, reason, *phrases, **options):
    plain = daemon.ctl(*arguments, check=False, **options)
    assert (plain.returncode, plain.stdout) == (1, "")
    error = daemon.error(*arguments, **options)
    assert error["reason"] == reason, error
    assert plain.stderr == f"anelmctl: {error['message']}\n"
    for phrase in phrases:
        assert str(phrase) in error["message"]
    assert daemon.json("run", MODEL, "Hi", "--max-tokens", 1)["backend"] == "cpu"


def test_a_missing_folder(daemon, tmp_path):
    missing = tmp_path / "nothing"
    phrases = (missing, "does not exist", "check the path")
    assert_refused(daemon, ["run", missing, "Hi"], "MODEL_NOT_FOUND", *phrases)


def test_a_missing_repository(new_daemon, hub):
    phrases = ("test/absent", "no such repository", "check the spelling")
    command = ["run", "test/absent", "Hi"]
    assert_refused(new_daemon(env=hub.env), command, "MODEL_NOT_FOUND", *phrases)


def test_a_model_that_is_not_cached_while_offline(daemon):
    phrases = ("not in the cache", "HF_HUB_OFFLINE", "anelmctl pull test/tiny")
    assert_refused(daemon, ["run", "test/tiny", "Hi"], "MODEL_NOT_FOUND", *phrases)


def test_a_gated_model_runs_once_the_remedy_is_followed(new_daemon, hub):
    daemon = new_daemon("--log-level", "trace", env=hub.env)
    command = ["run", "test/gated", "Hi", "--max-tokens", 1]
    phrases = ("is gated", f"{hub.env['HF_ENDPOINT']}/test/gated", "hf auth login")
    assert_refused(daemon, command, "MODEL_GATED", *phrases)
    (daemon.folder / "hf").mkdir(exist_ok=True)
    (daemon.folder / "hf" / "token").write_text(TOKEN + "\n")
    assert daemon.json(*command)["model"] == "test/gated"
    assert TOKEN not in daemon.log()


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(new_daemon, hub):
    files = hub.repos["test/tiny"]
    other = {"model_type": "mamba", "architectures": ["MambaForCausalLM"]}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | other).encode()
    command = ["pull", "test/tiny"]
    assert_refused(new_daemon(env=hub.env), command, "MODEL_UNSUPPORTED", "amba", "Llama")
    assert {path for path, _ in hub.downloads} == {"config.json"}


@pytest.mark.parametrize(
    ("damage", "phrases"),
    [
        pytest.param(lambda data: data[:-1], ("cut", "again"), id="cut in the tensors"),
        pytest.param(lambda data: data[:100], ("cut", "again"), id="cut in the header"),
        pytest.param(lambda _: LFS_POINTER.encode(), ("LFS pointer", "git lfs pull"), id="pointer"),
    ],
)
def test_damaged_weights_run_once_they_are_repaired(daemon, copy_model, damage, phrases):
    folder = copy_model("smollm2")
    whole = (folder / WEIGHTS).read_bytes()
    (folder / WEIGHTS).write_bytes(damage(whole))
    prompt = ["Hi", "--max-tokens", 8, "--seed", 1]
    assert_refused(daemon, ["run", folder, *prompt], "MODEL_CORRUPT", WEIGHTS, *phrases)
    (folder / WEIGHTS).write_bytes(whole)
    expected = daemon.json("run", MODEL, *prompt)["token_ids"]
    assert daemon.json("run", folder, *prompt)["token_ids"] == expected


def test_a_model_without_a_template_takes_raw_text(daemon, copy_model):
    folder = copy_model("smollm2")
    edit_json(folder / "tokenizer_config.json", chat_template=None)
    assert_refused(daemon, ["run", folder, "Hi"], "NO_CHAT_TEMPLATE", "chat template", "raw")
    assert daemon.json("run", folder, "Hi", "--raw", "--max-tokens", 1)["prompt_tokens"] == 2


@pytest.mark.parametrize(
    ("arguments", "piped"),
    [([""], ""), ([], ""), ([" \t"], ""), ([], "\ufeff\r\n\r\n"), (["--raw", ""], "")],
)
def test_an_empty_prompt(daemon, arguments, piped):
    command = ["run", MODEL, *arguments]
    assert_refused(daemon, command, "EMPTY_PROMPT", "prompt is empty", "give", input=piped)


def test_a_prompt_in_place_of_the_model(daemon):
    error = daemon.error("run", "Why is the sky blue?", status=2)
    assert error["reason"] == "USAGE"
    assert "the model comes first" in error["message"]


def test_a_prompt_that_leaves_no_room_for_a_reply(daemon):
    command = ["run", MODEL, "--raw"]
    phrases = (f"{CONTEXT + 7} tokens", f"holds {CONTEXT}", "shorten")
    assert_refused(daemon, command, "CONTEXT_OVERFLOW", *phrases, input="x" * (CONTEXT + 7))
    assert daemon.error(*command, input="x" * CONTEXT)["reason"] == "CONTEXT_OVERFLOW"
    reply = daemon.json(*command, "--logit-bias", "120=100", input="x" * (CONTEXT - 1))
    assert (reply["text"], reply["finish_reason"]) == ("x", "length")


@pytest.mark.parametrize(("megabytes", "reason"), [(8, "CONTEXT_OVERFLOW"), (20, "LIMIT_EXCEEDED")])
def test_a_huge_prompt_is_refused_and_the_client_exits_at_once(daemon, megabytes, reason):
    # After a write that had to wait, some releases of gRPC take 10 s to shut down.
    prompt = "word" * (megabytes << 18)
    assert_refused(daemon, ["run", MODEL], reason, input=prompt, timeout=8)


def test_too_much_text_to_tokenize(daemon):
    text = "x" * ((4 << 20) + 1)
    chat = json.dumps([{"role": "user", "content": text}])
    for flags, piped in (([], text), (["--messages", "-"], chat)):
        command = ["tokenize", MODEL, *flags]
        assert_refused(daemon, command, "INVALID_REQUEST", "at most 4.0 MiB", input=piped)


@pytest.mark.parametrize(
    "command", [["status"], ["run", MODEL, "Hi"], ["chat", MODEL], ["models"], ["session", "list"]]
)
def test_an_absent_daemon(new_daemon, command):
    daemon = new_daemon(start=False)
    error = daemon.error(*command)
    assert error["reason"] == "NO_DAEMON"
    assert daemon.socket in error["message"]
    assert f"`{ANELMD}" in error["message"] or f"`'{ANELMD}'" in error["message"]


@pytest.mark.parametrize("command", [["run"], ["run", MODEL, "--max-tokens", "many"], ["walk"]])
def test_wrong_usage_has_its_own_exit_status(daemon, command):
    assert daemon.error(*command, status=2)["reason"] == "USAGE"
