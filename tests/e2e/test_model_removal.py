"""Removing models from Hugging Face's cache, with huggingface_hub as the judge of what is left."""

import os
import shutil

import pytest
from fake_hub import COMMIT, WEIGHTS
from harness import TIMEOUT, wait_until
from model_calls import Models, refused
from tiny import ENDLESS, MODEL

REPO = "test/tiny"
NEW_DEFAULTS = {"generation_config.json": b'{"temperature": 0.5, "do_sample": true}'}


@pytest.fixture
def served(new_daemon, hub):
    return new_daemon(env=hub.env)


@pytest.fixture
def models(served, connect, pb):
    return Models(pb, connect(served))


@pytest.fixture
def repo(served):
    return served.folder / "hf/hub/models--test--tiny"


def scan(repo):
    found = pytest.importorskip("huggingface_hub").scan_cache_dir(repo.parent)
    assert found.warnings == []
    return found


def theirs(repo):
    """The files of a repository that huggingface_hub cares for."""
    folders = ("blobs", "refs", "snapshots")
    return {path.relative_to(repo) for name in folders for path in (repo / name).rglob("*")}


@pytest.mark.parametrize("revision", ["old", "main"])
def test_a_revision_goes_as_huggingface_hub_would_remove_it(models, repo, hub, tmp_path, revision):
    models.pull(REPO)
    new = hub.publish(NEW_DEFAULTS)
    models.pull(REPO)
    gone, kept = (COMMIT, new) if revision == "old" else (new, COMMIT)
    twin = shutil.copytree(repo.parent, tmp_path / "hub", symlinks=True) / repo.name
    strategy = scan(twin).delete_revisions(gone)
    strategy.execute()

    for commit in (gone, kept):
        models.load(f"{REPO}@{commit}")
    name = f"{REPO}@{gone if revision == 'old' else 'main'}"
    assert models.delete(name) == strategy.expected_freed_size > 0
    assert theirs(repo) == theirs(twin)
    assert [models.get(name).revision for name in models.loaded()] == [kept]
    with refused("MODEL_NOT_FOUND"):
        models.delete(name)

    left = scan(repo).size_on_disk
    assert models.delete(f"{REPO}@{kept}") == left
    assert not repo.exists()
    assert scan(repo).repos == frozenset()


@pytest.mark.parametrize("what", ["added", "fetched again", "begun"])
def test_what_another_tool_downloaded_needs_force(models, repo, what):
    models.load(REPO)
    snapshot = repo / "snapshots" / COMMIT
    if what == "added":
        (repo / "blobs" / ("a" * 40)).write_text("# Tiny")
        (snapshot / "README.md").symlink_to(f"../../blobs/{'a' * 40}")
    elif what == "fetched again":
        os.utime(snapshot / WEIGHTS, (1, 1))
    else:
        (repo / "blobs" / f"{'b' * 64}.incomplete").write_text("half")
    before = theirs(repo)
    with refused("MODEL_NOT_OURS", "--force"):
        models.delete(REPO)
    assert (theirs(repo), models.loaded()) == (before, [REPO])
    models.delete(REPO, force=True)
    assert (repo.exists(), models.loaded()) == (False, [])


@pytest.mark.parametrize("linked", ["blobs", "refs", "snapshots", f"snapshots/{COMMIT}", "blob"])
@pytest.mark.parametrize("name", [REPO, f"{REPO}@main"])
def test_nothing_outside_the_cache_is_removed(models, repo, hub, tmp_path, linked, name):
    hub.history["1" * 40] = hub.repos[REPO] | {WEIGHTS: (MODEL / WEIGHTS).read_bytes()[:-1] + b"?"}
    models.pull(REPO)
    models.pull(f"{REPO}@{'1' * 40}")
    inside = repo / linked
    if linked == "blob":
        inside = (repo / "snapshots" / COMMIT / WEIGHTS).resolve()
    inside.symlink_to(shutil.move(inside, tmp_path / "moved"))
    outside = set(tmp_path.rglob("*"))
    models.delete(name, force=True)
    assert set(tmp_path.rglob("*")) == outside
    assert repo.exists() == (name != REPO)


def test_a_folder_an_alias_and_a_linked_repository_are_never_removed(models, repo, tmp_path):
    models.pull(REPO)
    models.alias("tiny", REPO)
    repo.symlink_to(shutil.move(repo, tmp_path / "moved"))
    for name, phrase in ((tmp_path / "moved", "yourself"), ("tiny", REPO), (REPO, "is a link")):
        with refused("INVALID_REQUEST", phrase):
            models.delete(name, force=True)
    assert models.get(REPO).revision == COMMIT


def test_a_blob_of_the_whole_cache_goes_with_its_last_repository(models, repo):
    shared = pytest.importorskip("huggingface_hub.utils._shared_blobs")
    sizes = []
    for name in (REPO, "test/twin"):
        folder = repo.with_name(f"models--{name.replace('/', '--')}")
        if name == REPO:
            models.pull(REPO)
            shutil.copytree(repo, repo.with_name("models--test--twin"), symlinks=True)
        blob = (folder / "snapshots" / COMMIT / WEIGHTS).resolve()
        sizes.append(blob.stat().st_size)
        shared.publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash="ab" * 32, cache_dir=repo.parent, expected_size=sizes[-1]
        )
        assert blob.is_symlink()
    first = models.delete(REPO, force=True)
    assert models.load("test/twin").revision == COMMIT
    assert models.delete("test/twin", force=True) == first + sizes[0]
    assert scan(repo).size_on_disk == 0


def test_a_model_in_use_or_being_downloaded_stays(served, models, repo, hub, long_model):
    hub.repos[REPO]["config.json"] = (long_model / "config.json").read_bytes()
    hub.flowing.clear()
    client = served.spawn("run", REPO, "Hi", *ENDLESS)
    assert hub.stalled.wait(TIMEOUT)
    with refused("MODEL_IN_USE", "being downloaded"):
        models.delete(REPO)
    hub.flowing.set()
    assert client.stdout.read(1) == b"x"
    with refused("MODEL_IN_USE", "anelmctl cancel"):
        models.delete(REPO)
    client.kill()
    wait_until(lambda: not models.get(REPO).residency.busy)
    assert models.delete(REPO) > (MODEL / WEIGHTS).stat().st_size
    assert not repo.exists()
    assert list((served.folder / "state/weights").iterdir()) == []
