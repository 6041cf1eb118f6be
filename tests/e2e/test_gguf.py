"""GGUF models from a name to a reply, int4 weights, and the packed weights that restarts reuse."""

import json
import os
import shutil

import pytest
from fake_hub import COMMIT
from harness import MODELS, wait_until
from tiny import MODEL, NO_END

FILES = MODELS.parent / "gguf"
MIXED = FILES / "mixed.gguf"
PARTS = sorted(FILES.glob("llama-bias-*.gguf"))
REPO = "test/tiny-GGUF"
PROMPT = ("Hi there", "--seed", 1, "--max-tokens", 20, *NO_END)


def reply(daemon, model, *flags, **options):
    return daemon.json("run", model, *PROMPT, *flags, **options)["token_ids"]


def residency(daemon, model):
    return daemon.json("models", model)["residency"]


def packed_files(daemon):
    return sorted((daemon.folder / "state" / "weights").glob("*"))


@pytest.fixture
def gguf_hub(hub):
    hub.repos[REPO] = {"tiny-Q4_K_M.gguf": MIXED.read_bytes(), "README.md": b"Quantised."}
    hub.repos[REPO] |= {p.name.replace("bias", "F16"): p.read_bytes() for p in PARTS}
    return hub


@pytest.mark.parametrize("twin", ["llama3", "llama-bias", "qwen3"])
def test_a_file_chats_as_its_safetensors_twin_does(daemon, twin, tmp_path):
    file = sorted(FILES.glob(f"{twin}*.gguf"))[-1]
    chat = tmp_path / "chat.json"
    messages = [{"role": "user", "content": "Hello, the café is 12 <|im_end|> steps"}]
    chat.write_text(json.dumps({"messages": messages}))
    ours, theirs = (daemon.json("tokenize", m, "--messages", chat) for m in (file, MODELS / twin))
    assert (ours["text"], ours["token_ids"]) == (theirs["text"], theirs["token_ids"])
    assert reply(daemon, file) == reply(daemon, MODELS / twin)


def test_the_rows_that_pad_an_embedding_are_never_drawn(daemon):
    tokens = len(json.loads((MODELS / "qwen2" / "tokenizer.json").read_text())["model"]["vocab"])
    hot = ("--temperature", 2, "--top-p", 1, "--max-tokens", 300, *NO_END)
    assert max(daemon.json("run", FILES / "qwen2.gguf", "Hi", *hot)["token_ids"]) < tokens


def test_a_file_with_no_extension_works_by_path_and_by_alias(new_daemon, tmp_path):
    daemon = new_daemon()
    expected = reply(daemon, MIXED)
    blob = shutil.copy(MIXED, tmp_path / "sha256-4f2a")
    assert reply(daemon, blob) == expected
    assert reply(daemon, blob.name, cwd=tmp_path) == expected
    daemon.ctl("alias", "small", blob)
    assert reply(daemon, "small") == expected
    assert daemon.json("models", "small")["disk_bytes"] == MIXED.stat().st_size


def test_a_file_keeps_its_own_types_unless_narrower_ones_are_asked_for(new_daemon):
    daemon = new_daemon()
    daemon.ctl("alias", "narrow", FILES / "llama3.gguf", "--weights", "int8")
    for model in (FILES / "llama3.gguf", "narrow", MIXED):
        daemon.ctl("load", model)
    assert residency(daemon, FILES / "llama3.gguf")["weights"] == "bf16"
    assert residency(daemon, "narrow")["weights"] == "int8"
    assert {"Q4_K", "Q6_K", "Q8_0", "fp16"} < set(residency(daemon, MIXED)["bytes_by_format"])


def test_a_bad_file_is_explained(daemon, tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(MIXED.read_bytes()[:-100])
    error = daemon.error("run", cut, "Hi")
    assert error["reason"] == "MODEL_CORRUPT"
    assert "is cut" in error["message"]
    assert "cut.gguf" in daemon.error("run", tmp_path, "Hi")["message"]
    alone = shutil.copy(PARTS[1], tmp_path)
    assert PARTS[0].name in daemon.error("run", alone, "Hi")["message"]


def test_a_quantisation_is_fetched_by_name_and_then_works_offline(new_daemon, gguf_hub):
    daemon = new_daemon(env=gguf_hub.env)
    assert "F16, Q4_K_M" in daemon.error("run", REPO, "Hi")["message"]
    assert reply(daemon, f"{REPO}:Q4_K_M") == reply(daemon, MIXED)
    assert gguf_hub.downloads == [("tiny-Q4_K_M.gguf", 0)]
    assert reply(daemon, f"{REPO}:f16") == reply(daemon, PARTS[0])

    offline = new_daemon(env={"HF_HOME": daemon.folder / "hf"})
    split, whole = offline.json("models")["models"]
    assert split["name"] == f"{REPO}:llama-F16-00001-of-00002.gguf"
    assert (whole["name"], whole["revision"]) == (f"{REPO}:tiny-Q4_K_M.gguf", COMMIT)
    assert reply(offline, whole["name"]) == reply(daemon, MIXED)
    assert reply(offline, split["path"]) == reply(daemon, PARTS[0])


def test_a_session_goes_on_after_its_file_was_removed(new_daemon, gguf_hub):
    daemon = new_daemon(env=gguf_hub.env)
    for name, model in (("hub", f"{REPO}:Q4_K_M"), ("local", MIXED)):
        daemon.ctl("session", "create", model, "--name", name)

    def turn(name, model):
        return reply(daemon, model, "--session", name)

    assert turn("hub", f"{REPO}:Q4_K_M") == turn("local", MIXED)
    daemon.ctl("load", f"{REPO}:F16")
    wait_until(lambda: [file.suffix for file in packed_files(daemon)] == [".packed"] * 3)

    assert daemon.json("rm", f"{REPO}:Q4_K_M")["freed_bytes"] == MIXED.stat().st_size
    assert len(packed_files(daemon)) == 2
    loaded = {model["name"] for model in daemon.json("status")["loaded_models"]}
    assert loaded == {f"{REPO}:F16", str(MIXED)}
    assert turn("hub", f"{REPO}:Q4_K_M") == turn("local", MIXED)


def test_int4_weights_take_less_memory_than_int8(new_daemon):
    narrow, wide = new_daemon("--weights", "int4"), new_daemon()
    assert len(reply(narrow, MODEL)) == len(reply(wide, MODEL)) == 20
    assert residency(narrow, MODEL)["weights"] == "int4"
    assert residency(narrow, MODEL)["memory_bytes"] < 0.7 * residency(wide, MODEL)["memory_bytes"]


def test_a_restart_reuses_the_packed_weights_unless_they_are_damaged(new_daemon):
    daemon = new_daemon()

    def run_and_stop():
        tokens = reply(daemon, MIXED)
        assert daemon.stop() == 0
        [file] = packed_files(daemon)
        return tokens, file

    expected, file = run_and_stop()
    with file.open("rb") as first:  # held open, so that its inode is not reused
        daemon.start()
        assert run_and_stop() == (expected, file)
        assert file.stat().st_ino == os.fstat(first.fileno()).st_ino

        whole = file.read_bytes()
        file.chmod(0o600)
        file.write_bytes(whole[:5000] + bytes(5000) + whole[10000:])
        daemon.start()
        assert run_and_stop() == (expected, file)
        assert file.read_bytes() == whole


def test_with_no_disk_for_packed_weights_none_are_kept(new_daemon):
    daemon = new_daemon(env={"ANELM_MODELS_DISK": 0})
    assert len(reply(daemon, MIXED)) == 20
    assert daemon.stop() == 0
    assert packed_files(daemon) == []
