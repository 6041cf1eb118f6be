"""anelmctl's commands that keep, copy and change sessions."""

import json

import pytest
from tiny import CONTEXT, MODEL, TURN_END, say

OK = say(*b"ok", TURN_END)


def show(daemon, session):
    return daemon.json("session", "show", session)


def texts(daemon, session):
    return [message["content"] for message in show(daemon, session)["messages"]]


@pytest.fixture
def chat(daemon):
    """The id of a session that holds a system message and three turns."""
    session = daemon.json("session", "create", MODEL, "--system", "S")["id"]
    daemon.ctl("chat", "--session", session, *OK, input="1\n2\n3\n")
    return session


WHOLE = ["S", "1", "ok", "2", "ok", "3", "ok"]


def test_a_fork_is_named_either_way_and_may_leave_turns_out(daemon, chat):
    copy = daemon.ctl("session", "fork", chat, "a").stdout.strip()
    assert show(daemon, "a")["id"] == copy != chat
    forked = daemon.json("session", "fork", "a", "--name", "b", "--back", 2, "--persist")
    assert (forked["name"], forked["persistent"]) == ("b", True)
    daemon.ctl("run", "--session", "b", "Other way?", *OK)
    assert texts(daemon, "b") == [*WHOLE[:3], "Other way?", "ok"]
    assert texts(daemon, "a") == texts(daemon, chat) == WHOLE


def test_rewind_drops_turns_or_keeps_up_to_a_place(daemon, chat):
    second = show(daemon, chat)["messages"][3]["id"]
    for flags, kept in ([], 5), ([2], 3), (["--keep", 0], 0), (["--after", second], 4):
        copy = daemon.json("session", "fork", chat)["id"]
        assert f"holds {kept} messages" in daemon.ctl("session", "rewind", copy, *flags).stdout
        assert texts(daemon, copy) == WHOLE[:kept]
    assert daemon.error("session", "rewind", chat, 4)["reason"] == "INVALID_REQUEST"
    assert daemon.error("session", "rewind", chat, "--after", "x")["reason"] == "MESSAGE_NOT_FOUND"
    assert texts(daemon, chat) == WHOLE


def test_a_token_session_is_appended_to_and_rewound_by_tokens(daemon):
    session = daemon.json("session", "create", MODEL, "--tokens")["id"]
    daemon.json("session", "append", session, input="xyz\n")
    assert daemon.json("session", "rewind", session, 2)["token_count"] == 2
    assert daemon.error("session", "rewind", session, status=2)["reason"] == "USAGE"
    assert "only 2 tokens" in daemon.error("session", "rewind", session, 3)["message"]
    assert show(daemon, session)["token_ids"] == [*b"xy"]


def test_append_adds_once_and_reads_ahead(daemon):
    session = daemon.json("session", "create", MODEL)["id"]
    for _ in range(2):
        command = ("session", "append", session, "--wait", "--request-id", "once")
        added = daemon.json(*command, input="x" * 300 + "\r\n")
    daemon.json("session", "append", session, "Read.", "--role", "assistant")
    first, second = show(daemon, session)["messages"]
    assert (first["content"], [first["id"]]) == ("x" * 300, added["message_ids"])
    assert second["role"] == "assistant"
    assert daemon.json("run", "--session", session, "And so?", *OK)["cached_tokens"] >= 300


def test_replace_keeps_the_speaker_and_never_takes_an_empty_input_for_removal(daemon, chat):
    ids = [message["id"] for message in show(daemon, chat)["messages"]]
    assert f"[user] {ids[1]}\n1\n" in daemon.ctl("session", "show", chat).stdout
    assert "nothing was changed" in daemon.error("session", "replace", chat, ids[1])["message"]
    daemon.json("session", "replace", chat, f"{ids[1]}..{ids[3]}", "1 and 2")
    daemon.json("session", "replace", chat, ids[4], input="fine\n")
    daemon.json("session", "replace", chat, f"{ids[5]}..{ids[6]}", "--remove")
    assert [(m["role"], m["content"]) for m in show(daemon, chat)["messages"]] == [
        ("system", "S"),
        ("user", "1 and 2"),
        ("assistant", "fine"),
    ]


def test_a_shown_session_can_be_created_again(daemon, chat):
    saved = json.dumps(show(daemon, chat))
    copy = daemon.json("session", "create", MODEL, "--messages", "-", input=saved)
    assert texts(daemon, copy["id"]) == WHOLE


def test_a_repeated_request_id_gives_the_stored_reply(daemon, chat):
    command = ("run", MODEL, "4", "--session", chat, "--request-id", "r", *OK)
    assert not daemon.json(*command)["replayed"]
    again = daemon.ctl(*command)
    assert (again.stdout, "stored reply" in again.stderr) == ("ok", True)
    assert texts(daemon, chat) == [*WHOLE, "4", "ok"]


def test_the_user_is_told_when_messages_are_dropped(daemon):
    session = daemon.json("session", "create", MODEL, "--overflow", "drop-oldest")["id"]
    long = "x" * (CONTEXT * 2 // 3)
    done = daemon.ctl("chat", "--session", session, *OK, input=f"Task\n{long}\n{long}\n")
    left = len(texts(daemon, session))
    assert left < 6
    assert f"[dropped {6 - left} old message" in done.stderr
    assert "[dropped " in daemon.ctl("session", "append", session, long).stderr


def test_undo_and_clear_change_the_same_session(daemon, chat):
    daemon.ctl("chat", "--session", chat, *OK, input="/undo\n/undo\n4\n")
    assert texts(daemon, chat) == [*WHOLE[:3], "4", "ok"]
    assert "nothing to undo" in daemon.ctl("chat", "--session", chat, input="/clear\n/undo").stderr
    assert texts(daemon, chat) == ["S"]


def test_a_persistent_chat_resumes_after_a_restart(new_daemon):
    daemon = new_daemon()
    daemon.ctl("chat", MODEL, "--session", "brief", *OK, input="1\n")
    assert "not persistent" in daemon.error("chat", "--session", "brief", "--persist")["message"]
    daemon.ctl("chat", MODEL, "--session", "diary", "--persist", *OK, input="1\n")
    assert daemon.stop() == 0
    daemon.start()
    assert "Resuming" in daemon.ctl("chat", "--session", "diary", *OK, input="2\n").stderr
    assert texts(daemon, "diary") == ["1", "ok", "2", "ok"]
    assert [s["name"] for s in daemon.json("session", "list")["sessions"]] == ["diary"]


def test_a_cache_scope_narrows_sharing(daemon):
    def cached(scope):
        command = ("run", MODEL, "y" * 200, "--cache-scope", scope, *OK)
        return daemon.json(*command)["cached_tokens"]

    assert cached("one") == 0
    assert cached("one") > 100
    assert cached("two") == 0
    daemon.ctl("chat", MODEL, "--session", "scoped", "--cache-scope", "one", *OK, input="Hi\n")
    assert show(daemon, "scoped")["cache_scope"] == "one"
