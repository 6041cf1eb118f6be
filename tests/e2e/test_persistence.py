"""Sessions through kills, restarts and too little memory, on the CPU with a tiny model."""

import contextlib
import random
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import MODELS, SIMULATOR, TIMEOUT, wait_until

MODEL = str(MODELS / "qwen3")


def said(text):
    return {"chat": {"messages": [{"role": "ROLE_USER", "parts": [{"text": text}]}]}}


def take_turn(pb, api, tokens=6, **fields):
    """Gives the reply's text, its tokens and its result."""
    sampling = {"seed": 7, "temperature": 1}
    request = pb.GenerateRequest(
        max_tokens=tokens, ignore_end_tokens=True, sampling=sampling, **fields
    )
    events = list(api.inference.Generate(request, timeout=TIMEOUT))
    ids = [token for event in events for token in event.delta.token_ids]
    return "".join(event.delta.text for event in events), ids, events[-1].result


def create(pb, api, **fields):
    return api.session.CreateSession(pb.CreateSessionRequest(model=MODEL, **fields)).session.id


def texts(pb, api, session):
    messages = api.session.GetSession(pb.GetSessionRequest(session=session)).session.messages
    return ["".join(part.text for part in message.parts) for message in messages]


def kill(daemon):
    daemon.process.kill()
    daemon.process.wait()


def test_a_hundred_kills_lose_no_acknowledged_turn_and_leave_no_half_turn(new_daemon, connect, pb):
    import grpc

    chance = random.Random(4)
    daemon = new_daemon()
    api = connect(daemon)
    # By session, all that the daemon has acknowledged. Each is replaced before it is full.
    acknowledged = {}
    active = [None] * 3
    answered = threading.Event()
    cut_short = 0

    def next_turn(session):
        number = len(acknowledged[session]) // 2
        text, _, result = take_turn(
            pb, api, session=session, input=said(f"Q{number}"), request_id=str(number)
        )
        acknowledged[session] += [f"Q{number}", text]
        answered.set()
        return result

    def talk(session):
        with contextlib.suppress(grpc.RpcError):
            while len(acknowledged[session]) < 80:
                next_turn(session)
            return False
        return True

    for _ in range(100):
        for i, session in enumerate(active):
            if session is None or len(acknowledged[session]) >= 50:
                active[i] = create(pb, api, persistent=True)
                acknowledged[active[i]] = []
        answered.clear()
        with ThreadPoolExecutor() as pool:
            talks = [pool.submit(talk, session) for session in active]
            # Mostly among turns, and sometimes during the load or the first restore.
            if chance.random() < 0.8:
                answered.wait(TIMEOUT)
            time.sleep(chance.random() * 0.02)
            kill(daemon)
        cut_short += sum(talk.result() for talk in talks)
        api = connect(daemon.start())

        for session in active:
            known, stored = list(acknowledged[session]), texts(pb, api, session)
            assert stored[: len(known)] == known
            # The turn in hand is absent, or whole though its result never came.
            assert len(stored) - len(known) in (0, 2)
            if len(stored) > len(known):
                assert next_turn(session).replayed
                assert acknowledged[session] == stored

    assert cut_short > 200
    assert sum(map(len, acknowledged.values())) > 160
    for session, known in acknowledged.items():
        assert texts(pb, api, session) == known
    # No snapshot that a kill cut short has changed a reply.
    for session in active:
        messages = api.session.GetSession(pb.GetSessionRequest(session=session)).session.messages
        fresh = create(pb, api, cache_scope=session)
        for message in messages[::2]:
            take_turn(pb, api, session=fresh, input={"chat": {"messages": [message]}})
        assert texts(pb, api, fresh) == acknowledged[session]


@pytest.mark.parametrize("backend", ["cpu", "ane"])
def test_after_a_restart_a_turn_computes_only_its_own_tokens(new_daemon, connect, pb, backend):
    daemon = new_daemon("--backend", backend, env={"ANELM_E5RT_LIBRARY": SIMULATOR})
    api = connect(daemon)
    lasting, brief = create(pb, api, persistent=True), create(pb, api, cache_scope="other")
    for session in (lasting, brief):
        _, _, first = take_turn(pb, api, session=session, input=said("Q" * 150))
    _, expected, _ = take_turn(pb, api, session=brief, input=said("Next"))
    assert daemon.stop() == 0

    _, reply, result = take_turn(pb, connect(daemon.start()), session=lasting, input=said("Next"))
    assert result.backend == backend
    assert result.usage.cached_tokens >= first.usage.prompt_tokens
    assert reply == expected or backend != "cpu"
    state = Path(daemon.env["ANELM_STATE_DIR"])
    for file in [*state.glob("sessions.db*"), state / "snapshots" / f"{lasting}.kv"]:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_thousand_sessions_with_room_for_eight_answer_as_they_do_alone(new_daemon, connect, pb):
    chance = random.Random(5)
    inputs = [
        [{"tokens": {"ids": chance.choices(range(250), k=20)}} for _ in range(2)]
        for _ in range(1000)
    ]
    roomy = new_daemon("--threads", 1)
    alone = connect(roomy)
    expected = []
    for index, turns in enumerate(inputs):
        session = create(pb, alone, kind="SESSION_KIND_TOKENS", cache_scope=str(index))
        expected.append([take_turn(pb, alone, 3, session=session, input=turn)[1] for turn in turns])

    budget = roomy.json("status")["kv_used_bytes"] * 8 // 1000
    api = connect(new_daemon("--kv-budget", budget, "--threads", 1))
    sessions = [create(pb, api, kind="SESSION_KIND_TOKENS") for _ in inputs]

    def reply(session, turn):
        return take_turn(pb, api, 3, session=session, input=turn)[1]

    with ThreadPoolExecutor(32) as pool:
        for turn in range(2):
            replies = pool.map(reply, sessions, [turns[turn] for turns in inputs])
            assert list(replies) == [turns[turn] for turns in expected]
    assert 0 < api.admin.GetStatus(pb.GetStatusRequest()).kv_used_bytes <= budget


def test_two_hundred_forks_share_their_originals_cache(new_daemon, connect, pb):
    daemon = new_daemon("--threads", 1)
    api = connect(daemon)
    original = create(pb, api, kind="SESSION_KIND_TOKENS")
    take_turn(pb, api, 1, session=original, input={"tokens": {"ids": [65] * 1999}})
    one_copy = daemon.json("status")["kv_used_bytes"]
    for index in range(200):
        fork = api.session.ForkSession(pb.ForkSessionRequest(session=original)).session.id
        _, _, result = take_turn(pb, api, 8, session=fork, input={"tokens": {"ids": [index] * 8}})
        assert result.usage.cached_tokens >= 1999
    assert daemon.json("status")["kv_used_bytes"] - one_copy < 0.05 * 200 * one_copy

    for session in api.session.ListSessions(pb.ListSessionsRequest()).sessions:
        api.session.DeleteSession(pb.DeleteSessionRequest(session=session.id))
    wait_until(lambda: daemon.json("status")["kv_used_bytes"] == 0)
