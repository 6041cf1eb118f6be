"""Models by Hub id and by folder."""

import os
import shutil
import signal

import pytest
from fake_hub import COMMIT, WEIGHTS
from harness import MODELS, TIMEOUT, wait_until
from tiny import MODEL, NO_END

PROMPT = ("Hi", "--seed", 1, "--max-tokens", 20, *NO_END)


def reply(daemon, model, *flags, **options):
    return daemon.json("run", model, *PROMPT, *flags, **options)["token_ids"]


def test_a_model_is_fetched_on_first_use_and_then_works_offline(new_daemon, hub):
    daemon = new_daemon(env=hub.env)
    daemon.json("tokenize", "test/tiny", "Hi")
    assert (WEIGHTS, 0) not in hub.downloads
    assert reply(daemon, "test/tiny") == reply(daemon, MODEL)
    snapshot = daemon.folder / "hf/hub/models--test--tiny/snapshots" / COMMIT
    assert (snapshot / WEIGHTS).read_bytes() == (MODEL / WEIGHTS).read_bytes()

    offline = new_daemon(env={"HF_HOME": daemon.folder / "hf"})
    [listed] = offline.json("models")["models"]
    assert (listed["name"], listed["path"]) == ("test/tiny", str(snapshot))
    assert reply(offline, f"test/tiny@{COMMIT}") == reply(daemon, MODEL)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_pull_resumes_after_its_client_was_stopped(new_daemon, hub, stop):
    daemon = new_daemon("--log-level", "debug", env=hub.env)
    half = len(hub.repos["test/tiny"][WEIGHTS]) // 2
    hub.flowing.clear()
    client = daemon.spawn("pull", "test/tiny")
    blobs = daemon.folder / "hf/hub/models--test--tiny/blobs"
    assert hub.stalled.wait(TIMEOUT)
    wait_until(lambda: any(blob.stat().st_size == half for blob in blobs.iterdir()))
    client.send_signal(stop)
    wait_until(lambda: "CANCELLED" in daemon.log())
    assert daemon.json("models")["models"] == []

    hub.flowing.set()
    assert daemon.json("pull", "test/tiny")["revision"] == COMMIT
    assert [start for path, start in hub.downloads if path == WEIGHTS] == [0, half]
    assert reply(daemon, "test/tiny") == reply(daemon, MODEL)


def test_a_cached_file_that_was_cut_is_fetched_again(new_daemon, hub):
    daemon = new_daemon(env=hub.env)
    os.truncate(os.path.join(daemon.json("pull", "test/tiny")["path"], WEIGHTS), 1000)
    assert reply(daemon, "test/tiny") == reply(daemon, MODEL)


def test_a_changed_folder_is_read_again_while_a_session_keeps_the_old_model(daemon, copy_model):
    folder = copy_model("smollm2")
    before = reply(daemon, folder)
    session = daemon.json("session", "create", folder)["id"]
    assert reply(daemon, folder, "--session", session) == before
    history = daemon.ctl("session", "show", session, "--json").stdout

    shutil.copytree(MODELS / "llama3", folder, dirs_exist_ok=True)
    assert reply(daemon, folder) == reply(daemon, MODELS / "llama3") != before
    loaded = [model["name"] for model in daemon.json("status")["loaded_models"]]
    assert loaded.count(str(folder)) == 2
    expected = reply(daemon, MODEL, "--messages", "-", input=history)
    assert reply(daemon, folder, "--session", session) == expected


def test_a_loaded_model_outlives_its_files(daemon, copy_model):
    folder = copy_model("smollm2")
    session = daemon.json("session", "create", folder)["id"]
    reply(daemon, folder, "--session", session)
    os.truncate(folder / WEIGHTS, 0)
    assert len(reply(daemon, folder, "--session", session)) == 20
    assert daemon.error("run", folder, "Hi")["reason"] == "MODEL_CORRUPT"


def test_every_way_to_write_a_folder_names_one_model(new_daemon, copy_model):
    daemon = new_daemon()
    folder = copy_model("smollm2", "my modèle 模型 @v1")
    link = folder.with_name("link")
    link.symlink_to(folder)
    for name in (folder, f"{folder}/", link, "link", "./link/", f"../{folder.name}", "."):
        where = folder if str(name).startswith("..") or name == "." else folder.parent
        assert daemon.json("run", name, *PROMPT, cwd=where)["model"] == str(folder)
    assert len(daemon.json("status")["loaded_models"]) == 1


def test_a_folder_whose_name_is_not_utf8_breaks_no_listing(new_daemon, copy_model):
    daemon = new_daemon()
    try:
        folder = copy_model("smollm2", os.fsdecode(b"caf\xe9"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    link = folder.with_name("link")
    link.symlink_to(folder)
    for name in (folder, link):
        error = daemon.error("run", name, *PROMPT)
        assert error["reason"] == "INVALID_REQUEST"
        assert "UTF-8" in error["message"]
    assert daemon.json("status")["loaded_models"] == []
    assert daemon.json("models")["models"] == []


def test_the_daemons_own_paths_need_not_be_utf8(new_daemon, hub, short_folder):
    home = short_folder / os.fsdecode(b"caf\xe9")
    try:
        home.mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    daemon = new_daemon(env=hub.env | {"HF_HOME": home, "ANELM_SOCKET": home / "sock"})
    assert daemon.json("status")["socket"] == f"{short_folder}/caf\ufffd/sock"
    assert daemon.json("pull", "test/tiny")["path"].startswith(f"{short_folder}/caf\ufffd/hub/")
    assert reply(daemon, "test/tiny") == reply(daemon, MODEL)
