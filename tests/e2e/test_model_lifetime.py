"""Loading, unloading and aliases."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import MODELS, TIMEOUT, wait_until
from model_calls import Models, refused
from tiny import CONTEXT, ENDLESS, MODEL, NO_END, edit_json, write_large_model

PROMPT = ("Hi", "--seed", 1, "--max-tokens", 20, *NO_END)
FAMILIES = sorted(path.parent for path in MODELS.glob("*/config.json"))


@pytest.fixture
def serve(new_daemon, connect, pb):
    def start(*flags, **options):
        daemon = new_daemon(*flags, **options)
        return daemon, Models(pb, connect(daemon))

    return start


def test_a_model_goes_when_its_keep_alive_ends_and_a_pinned_one_stays(serve):
    _, models = serve(env={"ANELM_MODELS_KEEP_ALIVE": "1h"})
    before = time.time()
    residency = models.load(MODEL).residency
    assert before + 3599 <= residency.expire_time.seconds <= time.time() + 3601
    assert not residency.busy

    pinned = models.load(MODELS / "qwen3", pin=True, keep_alive={})
    assert pinned.residency.pinned
    assert not pinned.residency.HasField("expire_time")
    models.load(MODEL, keep_alive={"nanos": 50_000_000})
    wait_until(lambda: models.loaded() == [pinned.name])
    assert models.unload(all=True) == [pinned.name]
    assert models.unload(pinned.name) == models.loaded() == []


@pytest.mark.parametrize("weights", ["int8", "fp16"])
def test_the_budget_holds_to_the_byte_and_a_refusal_unloads_nothing(serve, weights):
    _, roomy = serve("--weights", weights)
    sizes = {str(model): roomy.load(model).residency.memory_bytes for model in FAMILIES}
    small, large = min(sizes, key=sizes.get), max(sizes, key=sizes.get)

    _, models = serve("--weights", weights, env={"ANELM_MODELS_MEMORY": sizes[large] - 1})
    models.load(small)
    with refused("OUT_OF_MEMORY", "it needs", "the budget for all models is", "models.memory"):
        models.load(large)
    assert models.loaded() == [small]

    _, models = serve("--weights", weights, env={"ANELM_MODELS_MEMORY": sizes[large]})
    for model in [*sizes, large]:
        models.load(model)
    assert models.loaded() == [large]


def test_unloading_waits_for_a_reply_and_others_come_and_go_beside_it(serve, long_model):
    daemon, models = serve()
    client = daemon.spawn("run", long_model, "Hi", *ENDLESS)
    assert client.stdout.read(1) == b"x"
    assert models.load(long_model, pin=True).residency.busy
    with ThreadPoolExecutor() as pool:
        unloading = pool.submit(models.unload, long_model)
        wait_until(lambda: not models.get(long_model).residency.pinned)
        models.load(MODEL)
        assert models.unload(MODEL) == [str(MODEL)]
        assert client.stdout.read(100) == b"x" * 100
        assert not unloading.done()
        client.kill()
        assert unloading.result(TIMEOUT) == [str(long_model)]
    assert models.loaded() == []


def resident_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status")
    if not status.exists():
        pytest.skip("reads Linux's /proc")
    return int(status.read_text().split("VmRSS:")[1].split()[0]) * 1024


@pytest.mark.unsanitized
def test_the_memory_is_back_when_unloading_returns(serve, copy_model):
    daemon, models = serve()
    folder = copy_model("smollm2")
    write_large_model(folder, layers=12)
    daemon.json("run", folder, "Hi", "--raw", "--max-tokens", 1)
    assert resident_bytes(daemon) > 100e6
    models.unload(folder)
    assert resident_bytes(daemon) < 60e6


@pytest.mark.unsanitized
def test_a_large_tokenizer_that_was_only_used_to_tokenize_leaves_no_memory(new_daemon, copy_model):
    folder = copy_model("smollm2")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary |= {f"word{index}": index for index in range(len(vocabulary), 300_000)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer, indent=2))
    edit_json(folder / "config.json", vocab_size=len(vocabulary))

    daemon = new_daemon(env={"ANELM_MODELS_KEEP_ALIVE": "0"})
    for _ in range(3):
        daemon.json("tokenize", folder, "Hi")
        wait_until(lambda: resident_bytes(daemon) < 60e6)


def test_an_alias_has_its_own_settings_and_lasts_across_a_restart(serve, connect, pb):
    daemon, models = serve()
    wide = models.alias("wide", f"{MODEL}/", weights="fp16", keep_alive={"seconds": 90})
    assert (wide.model, wide.weights, wide.backend) == (str(MODEL), "fp16", "")
    assert models.alias("default", "wide", context_tokens=40).model == str(MODEL)
    stored = models.aliases()
    assert daemon.stop() == 0
    models = Models(pb, connect(daemon.start()))
    assert models.aliases() == stored
    assert [alias.name for alias in stored] == ["default", "wide"]

    assert (models.load("").context_tokens, models.get(MODEL).context_tokens) == (40, CONTEXT)
    assert models.get(MODEL).residency.weights == "int8"
    assert not models.get("wide").HasField("residency")
    assert models.load("wide").residency.weights in ("fp16", "bf16")
    assert models.loaded() == [str(MODEL)] * 2
    assert daemon.error("run", "default", "--raw", "x" * 40)["reason"] == "CONTEXT_OVERFLOW"
    assert daemon.json("run", "wide", *PROMPT)["model"] == str(MODEL)

    models.call("DeleteAlias", name="default")
    with refused("INVALID_REQUEST", "anelmctl alias default"):
        models.load("")
    with refused("MODEL_NOT_FOUND", "the aliases are wide"):
        models.call("DeleteAlias", name="default")


def test_an_alias_that_could_never_work_is_refused(serve, tmp_path):
    _, models = serve()
    for name in ("", "a/b", "a b", "x" * 65, "..", "é"):
        with refused("INVALID_REQUEST", "cannot be an alias"):
            models.alias(name, MODEL)
    for fields, phrase in (
        ({"backend": "gpu"}, "auto, ane, coreml, cpu"),
        ({"backend": "ane"}, "--backend cpu"),
        ({"weights": "int3"}, "int8"),
        ({"context_tokens": -1}, "positive"),
        ({"keep_alive": {"seconds": -1}}, "keep_alive"),
        ({"keep_alive": {"seconds": 1 << 62}}, "pin"),
    ):
        with refused("INVALID_REQUEST", phrase):
            models.alias("x", MODEL, **fields)
    for model in (tmp_path / "absent", tmp_path, "x"):
        with refused("MODEL_NOT_FOUND"):
            models.alias("x", model)
    assert models.aliases() == []


def test_a_mistyped_alias_never_reaches_the_hub(serve, hub):
    _, models = serve(env=hub.env)
    hub.repos["tiny"] = hub.repos["test/tiny"]
    models.alias("tin", "test/tiny")
    with refused("MODEL_NOT_FOUND", "the aliases are tin", "tiny@main"):
        models.load("tiny")
    assert hub.downloads == []
    assert models.pull("tiny@main").name == models.load("tiny").name == "tiny"
    assert models.load("tin").name == "test/tiny"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_loads_what_they_may_name_and_changes_nothing(serve, connect, pb, copy_model):
    import grpc

    shared = copy_model("qwen3")
    daemon, admin = serve("--socket-mode", 666, env={"ANELM_ACCESS_MODEL_FOLDERS": shared.parent})
    admin.alias("private:v1", MODEL)
    admin.alias("shared", shared)
    for folder in (daemon.folder, daemon.folder.parent):
        folder.chmod(0o711)
    user = Models(pb, connect(daemon))
    os.seteuid(54321)
    try:
        grpc.channel_ready_future(user.client.channel).result(TIMEOUT)
    finally:
        os.seteuid(0)

    assert [alias.model for alias in user.aliases()] == ["", str(shared)]
    hidden = user.load("private:v1")
    assert (hidden.name, hidden.path) == ("private:v1", "")
    assert user.load(shared).name == str(shared)
    assert user.loaded() == [str(shared)]
    for call in (
        lambda: user.load(MODEL),
        lambda: user.load("test/tiny"),
        lambda: user.load(shared, pin=True),
        lambda: user.load(shared, keep_alive={}),
        lambda: user.unload(all=True),
        lambda: user.delete("test/tiny", force=True),
        lambda: user.alias("shared", "test/tiny"),
        lambda: user.call("DeleteAlias", name="shared"),
    ):
        with refused("PERMISSION_DENIED"):
            call()
    assert len(admin.loaded()) == len(admin.aliases()) == 2


def test_a_session_outlasts_unloading_its_alias_the_branch_and_the_files(serve, hub):
    daemon, models = serve(env=hub.env)
    models.alias("tiny", "test/tiny", weights="fp16")
    steady, shaken = (daemon.json("session", "create", "tiny", "--persist")["id"] for _ in "ab")

    def turn(session):
        return daemon.json("run", "", *PROMPT, "--session", session)["token_ids"]

    expected = [turn(steady) for _ in range(3)]
    assert turn(shaken) == expected[0]
    assert models.unload("tiny") == ["test/tiny"]
    assert daemon.json("status")["kv_used_bytes"] == 0
    assert turn(shaken) == expected[1]

    hub.publish({path.name: path.read_bytes() for path in (MODELS / "llama3").iterdir()})
    models.pull("tiny")
    models.call("DeleteAlias", name="tiny")
    models.delete("test/tiny")
    assert daemon.stop() == 0
    daemon.start()
    assert turn(shaken) == expected[2]
