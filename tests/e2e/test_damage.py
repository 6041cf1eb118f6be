"""Files that are damaged or cut while the daemon relies on them."""

import contextlib
import os
import sqlite3

import pytest
from books import Books
from harness import MODELS
from replies import chat
from stubs import reason_of

grpc = pytest.importorskip("grpc")

PAGE = 4096
REPLY = {"max_tokens": 8, "ignore_end_tokens": True, "sampling": {"temperature": 0}}


def test_no_lost_page_of_the_database_gives_a_wrong_session(pb, new_daemon, connect):
    daemon = new_daemon("--threads", 1)
    books = Books(pb, connect(daemon))
    for name in "abc":
        books.call(
            "session", "CreateSession", model=str(MODELS / "qwen2"), name=name, persistent=True
        )
        for turn in range(8):
            books.call("inference", "Generate", session=name, input=chat(f"{turn}" * 99), **REPLY)
    expected = books.sessions()
    assert daemon.stop() == 0
    file = daemon.folder / "state" / "sessions.db"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    sound, refusals = file.read_bytes(), 0

    for start in range(0, len(sound), PAGE):
        for damaged in (sound[:start] + bytes(PAGE) + sound[start + PAGE :], sound[: start + 1000]):
            file.write_bytes(damaged)
            books.api = connect(daemon.start())
            for name, messages in expected.items():
                try:
                    session = books.call("session", "GetSession", session=name).session
                    assert ["".join(p.text for p in m.parts) for m in session.messages] == messages
                except grpc.RpcError as error:
                    assert reason_of(error) == "STORE_CORRUPT", (start, error.details())
                    refusals += 1
            assert daemon.stop() == 0
            assert file.read_bytes() == damaged
    assert refusals > len(sound) // PAGE * len(expected)


@pytest.mark.parametrize("disk", ["0", "1G"], ids=["in memory", "packed on disk"])
def test_a_reply_goes_on_when_its_models_files_are_cut(pb, new_daemon, connect, long_model, disk):
    api = connect(new_daemon("--threads", 1, env={"ANELM_MODELS_DISK": disk}), window=1024)
    fields = {"model": str(long_model), "input": {"text": "Hi"}, **REPLY, "max_tokens": 1500}

    def tokens_of(events):
        return [token for event in events for token in event.delta.token_ids]

    expected = tokens_of(api.inference.Generate(pb.GenerateRequest(**fields)))
    # A client that does not read pauses its reply.
    events = api.inference.Generate(pb.GenerateRequest(**fields, cache_scope="other"))
    first = next(event for event in events if event.HasField("delta"))
    for file in long_model.iterdir():
        os.truncate(file, file.stat().st_size // 2)
    assert tokens_of([first, *events]) == expected
    with pytest.raises(grpc.RpcError) as refusal:
        list(api.inference.Generate(pb.GenerateRequest(**fields)))
    assert reason_of(refusal.value) == "MODEL_CORRUPT"
