"""Made-up requests to every call, from several apps at once, on all three backends.

ANELM_ODD_REQUESTS sets how many each app sends, and ANELM_ODD_SEED which.
"""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import bundles
import embedding_model
import pytest
import scripted
import tiny
from books import Books
from harness import SIMULATOR
from stubs import SERVICES, reason_of

grpc = pytest.importorskip("grpc")
from odd_requests import Inventor  # noqa: E402

REQUESTS = int(os.environ.get("ANELM_ODD_REQUESTS", "400"))
SEED = os.environ.get("ANELM_ODD_SEED", "0")
APPS = 3
# How much likelier than any other call. The daemon would obey Shutdown, and a self-test is slow.
WEIGHTS = {
    **{"Shutdown": 0, "SelfTest": 0, "Generate": 20, "CreateSession": 4},
    **dict.fromkeys(("AppendSession", "ForkSession", "RewindSession", "ReplaceMessages"), 3),
    **dict.fromkeys(("Score", "Embed", "Tokenize"), 3),
}


@pytest.fixture
def subject(stood_in):
    env = {"ANELM_E5RT_LIBRARY": SIMULATOR, "ANELM_ANE_COMPILE_PAUSE": "1s"}
    return stood_in("--kv-budget", "8M", env=env).daemon


@pytest.fixture
def inventors(subject, copy_model, tmp_path):
    """One for each app. The models are copies, since some requests ask to delete them."""
    folders = [
        *(copy_model(name) for name in ("smollm2", "qwen3", "mistral")),
        scripted.scripted_model(tmp_path / "with-tools", []),
    ]
    for folder in folders:
        # Often reached, and soon by a reply that has no other end.
        tiny.edit_json(folder / "config.json", max_position_embeddings=400)
        subject.ctl("alias", folder.name, folder, "--backend", "cpu")
    bundle = shutil.copytree(bundles.LLAMA, tmp_path / "bundle")
    embedder = str(embedding_model.variant(tmp_path / "embedding"))
    aliases = [folder.name for folder in folders]
    models = [*map(str, folders[2:]), *aliases, str(bundle), embedder, "one"]
    return [Inventor(f"{SEED} {number}", models, embedder) for number in range(APPS)]


def contents_of(books):
    """What the app's sessions hold, by their ids."""
    listing = books.call("session", "ListSessions").sessions
    whole = [books.call("session", "GetSession", session=one.id).session for one in listing]
    for session in whole:
        session.ClearField("cached_tokens")  # which others' work changes
    return {session.id: session for session in whole}


def send_odd_requests(books, inventor):
    pb, outcomes = books.pb, Counter()
    pool = pb.GenerateRequest.DESCRIPTOR.file.pool
    calls = [
        (service, method.name)
        for service, name in SERVICES.items()
        for method in pool.FindServiceByName(f"anelm.v1.{name}Service").methods
        for _ in range(WEIGHTS.get(method.name, 1))
    ]
    for _ in range(REQUESTS):
        service, method = inventor.chance.choice(calls)
        before = contents_of(books)
        inventor.texts["session"] = list(before) or ["one"]
        request = inventor.fill(getattr(pb, f"{method}Request")())
        try:
            books.send(service, method, request)
            outcomes[method, "OK"] += 1
        except grpc.RpcError as error:
            reason, story = reason_of(error), f"{method} {request} gave {error.details()}"
            assert reason not in (None, "INTERNAL", "BACKEND_FAILED"), story
            # An append that waits has been made before its wait fails.
            assert contents_of(books) == before or getattr(request, "wait", False), story
            outcomes[method, reason] += 1
    return outcomes


def test_each_is_served_or_refused_with_a_reason_and_nothing_is_lost(
    pb, connect, subject, inventors
):
    def connect_apps():
        return [Books(pb, connect(subject, app=f"app{number}")) for number in range(APPS)]

    apps = connect_apps()
    with ThreadPoolExecutor(APPS) as pool:
        outcomes = sum(pool.map(send_odd_requests, apps, inventors), Counter())
    print(*(f"{count} {' '.join(key)}" for key, count in sorted(outcomes.items())), sep="\n")
    assert outcomes["Generate", "OK"] > REQUESTS // 20

    kept = [{key: one for key, one in contents_of(app).items() if one.persistent} for app in apps]
    assert any(kept)
    assert subject.stop() == 0
    subject.start()
    assert [contents_of(app) for app in connect_apps()] == kept
