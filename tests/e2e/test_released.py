"""What earlier releases stored still opens, and what later ones store is left alone."""

import contextlib
import json
import os
import shutil
import sqlite3

import pytest
import released
from books import Books
from fake_hub import COMMIT
from harness import REPOSITORY, TIMEOUT
from replies import chat

STATES = sorted(path for path in released.FOLDER.glob("state-*") if path.is_dir())


def assert_holds(found, expected, place="the folder"):
    """A later release may show more fields, but no fewer."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{place} has lost {key}"
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert found == expected, place


def files_of(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


@pytest.mark.parametrize("source", STATES, ids=lambda path: path.name)
def test_a_released_state_folder_opens_whole_and_goes_on(
    pb, new_daemon, connect, hub, tmp_path, source
):
    released.serve_model(hub, tmp_path)
    daemon = new_daemon(env=hub.env, start=False)
    state = shutil.copytree(source, daemon.folder / "state")
    with contextlib.closing(sqlite3.connect(state / "sessions.db")) as database, database:
        database.execute("UPDATE sessions SET uid = ?", [os.getuid()])
    expected = json.loads(source.with_name(f"{source.name}.json").read_text(encoding="utf-8"))
    assert len(expected["sessions"]) == 3

    # The second start meets whatever the first has migrated.
    for _ in range(2):
        books = Books(pb, connect(daemon.start(), app=released.APP))
        assert_holds(released.contents(books, daemon), expected)
        assert daemon.stop() == 0
    books = Books(pb, connect(daemon.start(), app=released.APP))
    before = books.sessions()
    for name, said in (released.TURNS | {"copié": chat("More")}).items():
        events = books.call("inference", "Generate", session=name, input=said, **released.REPLY)
        assert events[-1].result.usage.generated_tokens == 8
    assert books.sessions()["chat"][:-2] == before["chat"]


@pytest.mark.parametrize(
    ("mark", "words"), [("999\n", "from a later anelm"), ("\0\0", "format is damaged")]
)
def test_a_later_releases_state_folder_is_refused_and_left_untouched(new_daemon, mark, words):
    daemon = new_daemon(start=False)
    state = shutil.copytree(STATES[-1], daemon.folder / "state")
    (state / "lock").touch()
    (state / "format").write_text(mark)
    # This release would clear these away.
    for name in ("snapshots/ses_unknown.kv", "weights/unknown.tmp"):
        (state / name).parent.mkdir(exist_ok=True)
        (state / name).write_text("from the future")
    before = files_of(state)
    assert daemon.launch().process.wait(TIMEOUT) == 1
    assert words in daemon.log()
    assert files_of(state) == before


def test_a_download_that_was_recorded_in_the_first_format_is_still_ours(new_daemon, hub):
    daemon = new_daemon(env=hub.env)
    daemon.ctl("pull", "test/tiny")
    repo = daemon.folder / "hf/hub/models--test--tiny"
    shutil.rmtree(repo / ".anelm")
    assert daemon.error("rm", "test/tiny")["reason"] == "MODEL_NOT_OURS"

    records = {f"trees/{COMMIT}.json": '{"format_version": 1, "files": {}}'}
    for blob in (repo / "blobs").iterdir():
        records[f"fetched/{blob.name}"] = (
            f"1 {blob.stat().st_size} {blob.stat().st_mtime_ns // 1000}"
        )
    for name, text in records.items():
        (repo / ".anelm" / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / ".anelm" / name).write_text(text)
    daemon.ctl("rm", "test/tiny")
    assert not repo.exists()


def test_the_c_library_still_has_every_released_symbol():
    """test_c_sdk.py holds the library to the present list."""
    present = (REPOSITORY / "client/cpp/c/symbols.txt").read_text().splitlines()
    promised = (released.FOLDER / "c_symbols.txt").read_text().splitlines()
    assert promised
    assert set(promised) - set(present) == set()
