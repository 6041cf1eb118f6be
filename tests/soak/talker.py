"""Random use of some sessions through one client, with every token and transcript checked."""

import json
import random
import time
import uuid
from collections import Counter
from dataclasses import dataclass

import grpc
from bundles import BUNDLES
from harness import MODELS, TIMEOUT
from stubs import reason_of

# By alias. The simulated Neural Engine's bits depend on the batch, and the others' do not.
PLACES = {
    "qwen": (MODELS / "qwen3", "cpu"),
    "llama": (MODELS / "llama3", "cpu"),
    "mistral": (MODELS / "mistral", "cpu"),
    "bundle": (BUNDLES / "llama", "coreml"),
    "neural": (MODELS / "smollm2", "ane"),
}
NEAR_TIE = 0.1  # in nats: several times the error of fp16
LONGEST = 120  # within the bundle's context
MOST_SESSIONS = 3
AWAY = {"CONNECTION_LOST", "SHUTTING_DOWN", "NO_DAEMON"}


def persistently(method, request):
    """Rides out restarts, and the end of a turn that its client has left."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            return method(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            away = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
            if time.monotonic() > deadline or not (away or reason_of(error) == "SESSION_BUSY"):
                raise
        time.sleep(0.05)


class Judge:
    """A daemon that nothing disturbs, and that computes each reply from nothing."""

    def __init__(self, pb, api):
        self.pb, self.api = pb, api
        added = json.loads((PLACES["neural"][0] / "tokenizer.json").read_text())["added_tokens"]
        self.end_tokens = {token["id"] for token in added}

    def check(self, alias, prompt, seed, reply):
        if not reply:
            return
        model, backend = PLACES[alias]
        fields = {"model": str(model), "cache_scope": uuid.uuid4().hex}
        if backend == "ane":
            texts = {
                "context": {"tokens": {"ids": prompt}},
                "continuation": {"tokens": {"ids": reply}},
            }
            scores = self.api.inference.Score(self.pb.ScoreRequest(**fields, **texts))
            for one in scores.tokens:
                assert (
                    one.top_logprob - one.logprob < NEAR_TIE or one.top_token_id in self.end_tokens
                )
            return
        request = self.pb.GenerateRequest(
            input={"tokens": {"ids": prompt}},
            sampling={"temperature": 1, "seed": seed},
            max_tokens=len(reply),
            ignore_end_tokens=True,
            no_speculation=True,
            **fields,
        )
        events = self.api.inference.Generate(request)
        assert reply == [token for event in events for token in event.delta.token_ids], alias


@dataclass
class Known:
    id: str
    alias: str
    tokens: list


class Talker:
    def __init__(self, seed, client, pb, api, judge):
        self.chance, self.client, self.judge = random.Random(seed), client, judge
        self.pb, self.calls = pb, api.session
        self.sessions, self.counts = [], Counter()

    def act(self):
        if not self.sessions or self.chance.random() < 0.05:
            return self.create()
        session, choice = self.chance.choice(self.sessions), self.chance.random()
        if len(self.sessions) > MOST_SESSIONS:
            return self.delete(session)
        if choice < 0.1 or len(session.tokens) > LONGEST - 30:
            return self.rewind(session)
        return self.fork(session) if choice < 0.2 else self.turn(session)

    def create(self):
        alias = self.chance.choice(list(PLACES))
        request = self.pb.CreateSessionRequest(
            model=alias, kind="SESSION_KIND_TOKENS", persistent=True
        )
        self.sessions.append(
            Known(persistently(self.calls.CreateSession, request).session.id, alias, [])
        )

    def delete(self, session):
        assert self.stored(session) == session.tokens
        self.sessions.remove(session)
        try:
            persistently(self.calls.DeleteSession, self.pb.DeleteSessionRequest(session=session.id))
        except grpc.RpcError as error:
            # A restart lost the first answer.
            assert reason_of(error) == "SESSION_NOT_FOUND"

    def rewind(self, session):
        del session.tokens[self.chance.randint(0, len(session.tokens)) :]
        point = {"length": len(session.tokens)}
        request = self.pb.RewindSessionRequest(session=session.id, point=point)
        persistently(self.calls.RewindSession, request)

    def fork(self, session):
        outcome, values = self.order("fork", session.id)
        if outcome == "ok":
            self.sessions.append(Known(values[0], session.alias, list(session.tokens)))

    def turn(self, session):
        pick = self.chance.randint
        # Alike, so that sessions share prefixes and guesses are made.
        more = [pick(97, 98)] * pick(0, 9) + [pick(0, 255)]
        prompt, seed, length = session.tokens + more, pick(0, 1 << 30), pick(1, 20)
        temperature = int(PLACES[session.alias][1] != "ane")
        patience = pick(1, length) if self.chance.random() < 0.2 else length + 1
        pause_ms = pick(10, 100) if self.chance.random() < 0.1 else 0
        numbers = (temperature, seed, length, patience, pause_ms, *more)
        outcome, values = self.order("turn", session.id, *numbers)
        streamed, stored = list(map(int, values)), self.stored(session)
        reply = streamed
        # Unless its end was heard, the turn may be absent. It is never there in part.
        if outcome == "ok" or stored != session.tokens:
            reply = stored[len(prompt) :]
            assert (stored[: len(prompt)], len(reply)) == (prompt, length), outcome
            assert streamed == (reply if outcome == "ok" else reply[: len(streamed)])
        self.judge.check(session.alias, prompt, seed, reply)
        self.counts[f"tokens on {PLACES[session.alias][1]}"] += len(reply)
        session.tokens = stored

    def order(self, verb, *words):
        outcome, values = self.client.order(verb, *words)
        self.counts[f"{verb} {outcome}"] += 1
        assert outcome in {"ok", "left", *AWAY}, (self.client.process.args, verb, outcome)
        return outcome, values

    def stored(self, session):
        deadline = time.monotonic() + TIMEOUT
        request = self.pb.GetSessionRequest(session=session.id)
        while (found := persistently(self.calls.GetSession, request).session).busy:
            assert time.monotonic() < deadline, f"{session.id} stays busy"
            time.sleep(0.01)
        return list(found.token_ids)
