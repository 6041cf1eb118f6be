"""32 clients in four languages, on all three backends, while things go wrong around them.

ANELM_SOAK_SECONDS sets the length; with `-s` it prints the figures of docs/reliability.md. The
daemon is restarted only in the first third, so that the rest can show a leak.
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import clients
import pytest
from bundles import STAND_IN
from harness import SIMULATOR, Daemon, children_of, wait_until
from levels import await_return_to, early_and_late, holdings_of, levels_of

pytest.importorskip("grpc_tools", reason="needs grpcio and grpcio-tools")
import stubs
from talker import PLACES, Judge, Talker, persistently

SECONDS = int(os.environ.get("ANELM_SOAK_SECONDS", "15"))
CLIENTS = 32
LONGEST_THINK = 1.5
# Before this, caches and pools are still filling.
SECONDS_TO_JUDGE_LEVELS = 600


def make_trouble(daemon, talks, counts):
    """Returns the daemon's levels since its last restart."""
    chance, start, levels = random.Random(0), time.monotonic(), []
    next_restart = 2
    while (now := time.monotonic() - start) < SECONDS and not any(talk.done() for talk in talks):
        time.sleep(1)
        choice = chance.random()
        if next_restart < now < SECONDS / 3 + 2:
            crash = counts["daemon kills"] <= counts["daemon stops"]
            daemon.process.send_signal(signal.SIGKILL if crash else signal.SIGTERM)
            assert daemon.process.wait(60) == (-signal.SIGKILL if crash else 0), daemon.log()
            daemon.start()
            counts["daemon kills" if crash else "daemon stops"] += 1
            next_restart, levels = now + chance.uniform(1, min(20, SECONDS / 6)), []
        elif choice < 0.2:
            daemon.ctl("unload", chance.choice(list(PLACES)))
            counts["unloads"] += 1
        elif choice < 0.4 and (workers := children_of(daemon.process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(workers), signal.SIGKILL)
                counts["worker kills"] += 1
        levels.append(levels_of(daemon.process.pid))
    return levels


def assert_level(levels):
    medians = {name: early_and_late(levels, name) for name in levels[0]}
    print("early and late:", medians)
    assert all(late < 1.1 * early for early, late in medians.values()), medians


def holdings_at_rest(daemon, pb, api):
    """With each model used and unloaded, so that all that starts on first use has started."""
    for alias in PLACES:
        new = pb.CreateSessionRequest(model=alias, kind="SESSION_KIND_TOKENS", persistent=True)
        session = api.session.CreateSession(new).session.id
        turn = pb.GenerateRequest(session=session, input={"tokens": {"ids": [97]}}, max_tokens=1)
        list(api.inference.Generate(turn))
        api.session.DeleteSession(pb.DeleteSessionRequest(session=session))
        api.model.UnloadModel(pb.UnloadModelRequest(model=alias))
    held = holdings_of(daemon.process.pid)
    del held["thread", "anelm-call"]  # these end once they have been idle for a while
    return held


@pytest.fixture
def daemons():
    env = {
        "ANELM_COREML_LIBRARY": STAND_IN,
        "ANELM_E5RT_LIBRARY": SIMULATOR,
        "ANELM_ANE_COMPILE_PAUSE": "1s",
    }
    flags = ("--backend", "auto", "--weights", "fp16", "--threads", 1, "--kv-budget", "4M")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="anelm-", dir="/tmp")))
        subject = Daemon(folder, *flags, env=env)
        judge = Daemon(folder, *flags, env={"ANELM_COREML_LIBRARY": STAND_IN})
        for daemon in (subject, judge):
            stack.enter_context(contextlib.closing(daemon)).start()
        for alias, (model, backend) in PLACES.items():
            subject.ctl("alias", alias, model, "--backend", backend)
        yield subject, judge
        # For a failure, since the log goes with the folder.
        print(*subject.log().splitlines()[-40:], sep="\n", file=sys.stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_token_is_wrong_no_turn_is_lost_and_no_call_is_stuck(daemons, tmp_path):
    daemon, reference = daemons
    pb, over, counts = stubs.generate(tmp_path), threading.Event(), Counter()
    api, commands = stubs.Client(pb, daemon.socket), clients.commands()
    judge = Judge(pb, stubs.Client(pb, reference.socket))
    at_rest = holdings_at_rest(daemon, pb, api)

    def talk(number):
        command = commands[number % len(commands)]
        with contextlib.closing(clients.Client(command, daemon.env)) as client:
            talker = Talker(number, client, pb, api, judge)
            while not over.wait(talker.chance.random() * LONGEST_THINK):
                talker.act()
            for session in list(talker.sessions):
                talker.delete(session)
            return talker.counts

    with ThreadPoolExecutor(CLIENTS) as pool:
        talks = [pool.submit(talk, number) for number in range(CLIENTS)]
        try:
            levels = make_trouble(daemon, talks, counts)
        finally:
            over.set()
        counts = sum((talk.result() for talk in talks), counts)
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    assert counts["turn ok"] and counts["daemon kills"]
    if SECONDS >= SECONDS_TO_JUDGE_LEVELS:
        assert_level(levels)

    # Those whose creator never heard of them.
    listing = persistently(api.session.ListSessions, pb.ListSessionsRequest(all_apps=True))
    assert len(listing.sessions) <= CLIENTS * (counts["daemon kills"] + counts["daemon stops"])
    for session in listing.sessions:
        api.session.DeleteSession(pb.DeleteSessionRequest(session=session.id))
    wait_until(lambda: daemon.json("status")["kv_used_bytes"] == 0)
    assert daemon.json("status")["active_requests"] == 0
    assert list((daemon.folder / "state" / "snapshots").iterdir()) == []

    # Under load the counts follow the calls in flight, which could hide a slow leak.
    for alias in PLACES:
        daemon.ctl("unload", alias)
    await_return_to(at_rest, daemon.process.pid)
    print("at rest:", levels_of(daemon.process.pid))
