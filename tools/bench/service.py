#!/usr/bin/env python3
"""Measures anelm as a shared service, beside llama-server where that is given.

It starts daemons of its own, on the CPU with int8 weights, and needs Linux, grpcio and
grpcio-tools. Timed trials run by turns, and each figure is a median with its range.
"""

import argparse
import contextlib
import itertools
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from servers import Anelm, Llama, Server, generate_stubs

LONG_PROMPT = 4000
CHAT = 2000

Figures = dict[str, float]


def random_tokens(count: int) -> list[int]:
    """New each time, so that no cache helps. Words, since a server holds stray bytes back."""
    return [random.randrange(1000, 20000) for _ in range(count)]


def first_token_seconds(server: Server, prompt: list[int]) -> float:
    start = time.perf_counter()
    ticks, _ = server.stream("reader", prompt, 1)
    seconds = [time.perf_counter() - start for _ in ticks]
    return seconds[0]


def interference(server: Server) -> Figures:
    """A stream's gaps between tokens, alone and while another app's long prompt is read."""
    alone = first_token_seconds(server, random_tokens(LONG_PROMPT))
    ticks, hang_up = server.stream("writer", random_tokens(27), 4000)
    times = [time.perf_counter() for _ in itertools.islice(ticks, 100)]
    usual = statistics.median(b - a for a, b in itertools.pairwise(times))
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(first_token_seconds, server, random_tokens(LONG_PROMPT))
        times = times[-1:]
        while not reader.done():
            next(ticks)
            times.append(time.perf_counter())
    hang_up()
    gaps = sorted(b - a for a, b in itertools.pairwise(times))
    return {
        "usual gap alone, ms": 1000 * usual,
        "99th-percentile gap, times usual": gaps[len(gaps) * 99 // 100] / usual,
        "worst gap, times usual": gaps[-1] / usual,
        "long prompt alone, s": alone,
        "long prompt beside the stream, times alone": reader.result() / alone,
    }


def hang_up_in_prefill(server: Server) -> Figures:
    ticks, hang_up = server.stream("reader", random_tokens(LONG_PROMPT), 1)
    time.sleep(0.5 + random.random() / 2)
    hang_up()
    left = time.perf_counter()
    last_busy = server.wait_until_idle(1)
    ticks.close()
    return {"busy after a hang-up, ms": 1000 * (last_busy - left)}


def said(text: str) -> dict[str, Any]:
    return {"chat": {"messages": [{"role": "ROLE_USER", "parts": [{"text": text}]}]}}


def finish(call: Iterable[Any]) -> tuple[list[int], Any]:
    events = list(call)
    return [token for event in events for token in event.delta.token_ids], events[-1].result


def long_chat(anelm: Anelm, persistent: bool) -> str:
    """A session of about CHAT tokens, in ten turns."""
    pb = anelm.pb
    request = pb.CreateSessionRequest(model=anelm.model, persistent=persistent)
    session: str = anelm.sessions.CreateSession(request).session.id
    for turn in range(1, 11):
        length = anelm.sessions.GetSession(
            pb.GetSessionRequest(session=session)
        ).session.token_count
        digits = random.choices("0123456789", k=CHAT * turn // 10 - length - 18)
        finish(anelm.generate(8, session=session, input=said("".join(digits))))
    return session


def restart(server: Server) -> Figures:
    """The next turn of a long chat after kill -9: 28 more tokens of text, and its template."""
    session = long_chat(server, persistent=True) if isinstance(server, Anelm) else None
    time.sleep(1)
    server.close()
    killed = time.perf_counter()
    server.start()
    asked = time.perf_counter()
    if isinstance(server, Anelm):
        _, result = finish(server.generate(1, session=session, input=said("0123456" * 4)))
        if result.usage.prompt_tokens < CHAT:
            raise SystemExit(f"the chat has only {result.usage.prompt_tokens} tokens")
    else:
        # It keeps nothing, so which tokens it had before makes no difference.
        first_token_seconds(server, random_tokens(CHAT + 38))
    end = time.perf_counter()
    return {
        "next turn after a restart, from the request, s": end - asked,
        "the same, from the start of the process, s": end - killed,
    }


def forks(anelm: Anelm) -> Figures:
    original = long_chat(anelm, persistent=False)
    time.sleep(1)
    before, resident = anelm.status().kv_used_bytes, anelm.resident_megabytes()
    for index in range(200):
        fork = anelm.sessions.ForkSession(anelm.pb.ForkSessionRequest(session=original)).session
        finish(anelm.generate(8, session=fork.id, input=said(f"{index:03}00000")))
    time.sleep(1)
    copies = 200 * before
    return {
        "KV of 200 forks, % of 200 copies": 100 * (anelm.status().kv_used_bytes - before) / copies,
        "the same, by resident memory": 1e8 * (anelm.resident_megabytes() - resident) / copies,
    }


def crowd(start: Callable[..., Anelm]) -> Figures:
    """1,000 sessions take two turns, 32 at a time, with KV room for 8."""
    inputs = [(random_tokens(6), random_tokens(2)) for _ in range(1000)]

    def as_input(tokens: list[int]) -> dict[str, Any]:
        return {"tokens": {"ids": tokens}}

    with contextlib.closing(start()) as roomy:
        first_token_seconds(roomy, random_tokens(12))
        one_cache = roomy.status().kv_used_bytes
    with contextlib.closing(start("--kv-budget", 8 * one_cache)) as tight:
        request = tight.pb.CreateSessionRequest(model=tight.model, kind="SESSION_KIND_TOKENS")
        sessions = [tight.sessions.CreateSession(request).session.id for _ in inputs]

        def turn(session: str, tokens: list[int]) -> list[int]:
            return finish(tight.generate(2, session=session, input=as_input(tokens)))[0]

        with ThreadPoolExecutor(32) as pool:
            first = list(pool.map(turn, sessions, (pair[0] for pair in inputs)))
            second = list(pool.map(turn, sessions, (pair[1] for pair in inputs)))
    with contextlib.closing(start()) as roomy:
        request = roomy.pb.CreateSessionRequest(model=roomy.model, kind="SESSION_KIND_TOKENS")
        same = 0
        for index, pair in enumerate(inputs):
            request.cache_scope = str(index)
            session = roomy.sessions.CreateSession(request).session.id
            alone = [finish(roomy.generate(2, session=session, input=as_input(t)))[0] for t in pair]
            same += alone == [first[index], second[index]]
    return {"sessions of 1,000 that answer as they do alone": same}


def scaling(anelm: Anelm) -> Figures:
    """Sessions are created and take a turn each, 8 at a time, and all their caches stay."""
    request = anelm.pb.CreateSessionRequest(model=anelm.model, kind="SESSION_KIND_TOKENS")

    def talk(tokens: list[int]) -> str:
        session: str = anelm.sessions.CreateSession(request).session.id
        finish(anelm.generate(2, session=session, input={"tokens": {"ids": tokens}}))
        return session

    def seconds(count: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(8) as pool:
            sessions = list(pool.map(talk, [random_tokens(4) for _ in range(count)]))
        took = time.perf_counter() - start
        for session in sessions:
            anelm.sessions.DeleteSession(anelm.pb.DeleteSessionRequest(session=session))
        return took

    seconds(8)
    anelm.wait_until_idle(1)
    before, many, after = seconds(100), seconds(1000), seconds(100)
    return {"1,000 sessions, in times of 100": 2 * many / (before + after)}


def rest(anelm: Anelm) -> Figures:
    long_chat(anelm, persistent=True)
    anelm.models.UnloadModel(anelm.pb.UnloadModelRequest(all=True))
    time.sleep(15)
    before = anelm.cpu_seconds()
    time.sleep(20)
    return {
        "resident after the last unload, MB": anelm.resident_megabytes(),
        "CPU time in 20 s of that, ms": 1000 * (anelm.cpu_seconds() - before),
    }


def report(name: str, rounds: list[Figures]) -> None:
    for figure in rounds[0]:
        values = [one[figure] for one in rounds]
        spread = f"  ({min(values):.4g} to {max(values):.4g})" if len(values) > 1 else ""
        print(f"{name:13} {figure:48} {statistics.median(values):8.4g}{spread}", flush=True)


def main() -> None:
    timed = {"interference": interference, "hang-up": hang_up_in_prefill, "restart": restart}
    counted = {"forks": forks, "scaling": scaling, "rest": rest}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hub repo id or an absolute folder, with a chat template")
    parser.add_argument("--llama-server", nargs=2, type=Path, metavar=("PROGRAM", "GGUF"))
    parser.add_argument("--rounds", type=int, default=3)
    trials = [*timed, *counted, "crowd"]
    parser.add_argument("--trials", nargs="+", choices=trials, default=trials)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        pb = generate_stubs(folder)

        def start_anelm(*flags: object) -> Anelm:
            return Anelm(pb, folder / "anelm", args.model, *flags)

        with contextlib.closing(start_anelm()) as anelm:
            threads = anelm.status().threads
            print(f"{threads} threads, {anelm.status().cpu_kernels} kernels")
        starters: list[Callable[[], Server]] = [start_anelm]
        if args.llama_server:
            program, gguf = args.llama_server
            starters.append(lambda: Llama(program, gguf, folder, threads))

        for trial in args.trials:
            results: dict[str, list[Figures]] = defaultdict(list)
            if trial in timed:
                for start in starters * args.rounds:
                    with contextlib.closing(start()) as server:
                        first_token_seconds(server, random_tokens(8))
                        # A first load goes on to write its packed weights.
                        server.wait_until_idle(1)
                        results[server.name].append(timed[trial](server))
            elif trial in counted:
                with contextlib.closing(start_anelm()) as anelm:
                    results[anelm.name].append(counted[trial](anelm))
            else:
                results[Anelm.name].append(crowd(start_anelm))
            for server_name, rounds in results.items():
                report(server_name, rounds)


if __name__ == "__main__":
    main()
