"""Fails the first change to the disk, then the second, and so on until a call passes untouched."""

import contextlib
import ctypes
import errno
import itertools
import mmap
import shutil
import sys

import pytest
from books import Books, descriptors_of
from harness import BUILD, MODELS, wait_until
from replies import chat
from stubs import reason_of

grpc = pytest.importorskip("grpc")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="preloads a library")

MODEL = str(MODELS / "smollm2")
GREEDY = {"max_tokens": 4, "ignore_end_tokens": True, "sampling": {"temperature": 0}}
# A disk that fails one call, and one that stays full.
FAULTS = {"once": (0, errno.EIO), "lasting": (1 << 20, errno.ENOSPC)}
CHANGES = {
    "create": ("session", "CreateSession", {"model": MODEL, "name": "new", "persistent": True}),
    "turn": ("inference", "Generate", {"session": "old", "input": chat("More"), **GREEDY}),
    "fork": ("session", "ForkSession", {"session": "old", "name": "new", "persistent": True}),
    "rewind": ("session", "RewindSession", {"session": "old", "point": {"length": 1}}),
    "delete": ("session", "DeleteSession", {"session": "old"}),
    "alias": ("model", "SetAlias", {"alias": {"name": "old", "model": str(MODELS / "qwen3")}}),
}


class Control(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int32) for name in ("calls", "first", "last", "error")]


class Rig(Books):
    """A daemon on a disk that can fail."""

    def __init__(self, pb, new_daemon, connect, hub, fault):
        self.daemon = new_daemon("--threads", 1, env=hub.env, start=False)
        self.new_daemon, self.connect, self.fault = new_daemon, connect, fault
        file = self.daemon.folder / "control"
        file.write_bytes(bytes(Control()))
        with file.open("r+b") as opened:
            self.control = Control.from_buffer(mmap.mmap(opened.fileno(), 0))
        library = BUILD / "lib" / "libfailing_disk.so"
        self.daemon.env |= {"LD_PRELOAD": str(library), "ANELM_FAILING_DISK": str(file)}
        self.state = self.daemon.folder / "state"
        super().__init__(pb, connect(self.daemon.start()))

    def places(self, least):
        """1, 2 and so on, until a run has fewer calls than that, which must be over `least`."""
        for place in itertools.count(1):
            yield place
            if self.calls_made < place:
                assert place > least
                return

    @contextlib.contextmanager
    def failing(self, place):
        """Sets `failed`, if a call within reports the fault."""
        more, self.control.error = FAULTS[self.fault]
        self.control.calls, self.control.first, self.control.last = 0, place, place + more
        self.failed = False
        try:
            yield
        except grpc.RpcError as error:
            assert reason_of(error) == "IO_FAILED", (place, error.details())
            assert "disk" in error.details() and self.control.calls >= place
            self.failed = True
        finally:
            self.calls_made, self.control.last = self.control.calls, 0

    def after_a_crash(self):
        """The sessions and aliases that a daemon would find if this one were killed now."""
        other = self.new_daemon("--threads", 1, start=False)
        live = shutil.ignore_patterns("*-shm", "snapshots", "weights")
        shutil.copytree(self.state, other.folder / "state", ignore=live)
        with contextlib.closing(other.start()):
            api = self.connect(other)
            books = Books(self.pb, api)
            with api.channel:
                return books.sessions(), books.aliases()


@pytest.fixture(params=FAULTS)
def rig(request, pb, new_daemon, connect, hub):
    made = Rig(pb, new_daemon, connect, hub, request.param)
    yield made
    made.assert_all_is_given_back()
    wait_until(lambda: not list(made.daemon.folder.rglob("*.tmp")))


def tokens_of(events):
    return [token for event in events for token in event.delta.token_ids]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_happens_wholly_or_not_at_all(rig, change):
    service, method, fields = CHANGES[change]

    def reset():
        rig.delete_sessions()
        rig.call("model", "SetAlias", alias={"name": "old", "model": MODEL})
        rig.call("session", "CreateSession", model=MODEL, name="old", persistent=True)
        rig.call("inference", "Generate", session="old", input=chat("Hi"), **GREEDY)
        return rig.sessions(), rig.aliases()

    before = reset()
    rig.call(service, method, **fields)
    after = rig.sessions(), rig.aliases()
    descriptors = descriptors_of(rig.daemon)
    assert after != before
    for place in rig.places(least=3):
        assert reset() == before
        with rig.failing(place):
            rig.call(service, method, **fields)
        assert (rig.sessions(), rig.aliases()) == (before if rig.failed else after), place
        # A disk that takes no write at all cannot be made to forget a commit that it did not sync.
        in_doubt = rig.failed and rig.fault == "lasting"
        allowed = [before, after] if in_doubt else [before if rig.failed else after]
        assert rig.after_a_crash() in allowed, place
        if rig.failed:
            rig.call(service, method, **fields)
            assert (rig.sessions(), rig.aliases()) == after
    wait_until(lambda: descriptors_of(rig.daemon) <= descriptors)


def test_a_database_that_could_not_be_made_is_made_later(rig):
    service, method, fields = CHANGES["create"]
    for place in rig.places(least=10):
        with rig.failing(place):
            rig.call(service, method, **fields)
        if rig.failed:
            assert rig.sessions() == {}
            rig.call(service, method, **fields)
        assert rig.after_a_crash() == ({"new": []}, {})
        rig.daemon.stop()
        shutil.rmtree(rig.state)
        rig.api = rig.connect(rig.daemon.start())


def test_a_pull_that_fails_can_be_made_again(rig, hub):
    for place in rig.places(least=20):
        with rig.failing(place):
            rig.call("model", "PullModel", model="test/tiny")
        if rig.failed:
            rig.call("model", "PullModel", model="test/tiny")
        [snapshot] = rig.daemon.folder.glob("hf/hub/*/snapshots/*")
        pulled = {file.name: file.read_bytes() for file in snapshot.iterdir()}
        assert "model.safetensors" in pulled
        assert pulled.items() <= hub.repos["test/tiny"].items()
        assert not list(rig.daemon.folder.rglob("*.incomplete"))
        rig.call("model", "DeleteModel", model="test/tiny", force=True)


def test_caches_that_cannot_be_written_change_no_reply(rig):
    """Packed weights and snapshots are written in the background, so a stop waits for them."""
    prompt = chat("Q" * 100)

    def restart():
        assert rig.daemon.stop() == 0
        rig.api = rig.connect(rig.daemon.start())

    def next_turn():
        return tokens_of(rig.call("inference", "Generate", session="s", **GREEDY))

    def begin():
        rig.delete_sessions()
        messages = prompt["chat"]["messages"]
        rig.call(
            "session", "CreateSession", model=MODEL, name="s", persistent=True, messages=messages
        )
        restart()
        for folder in ("weights", "snapshots"):
            shutil.rmtree(rig.state / folder, ignore_errors=True)

    begin()
    expected = next_turn()
    for place in rig.places(least=10):
        begin()
        with rig.failing(place):
            assert next_turn() == expected
            assert rig.daemon.stop() == 0
        restart()
        rig.call("session", "RewindSession", session="s", point={"length": 1})
        assert next_turn() == expected
