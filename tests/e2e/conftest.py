"""Fixtures for tests that run the real anelmd and anelmctl."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "replies")

import bundles  # noqa: E402
import fake_hub  # noqa: E402
import harness  # noqa: E402
import real_model  # noqa: E402
import replies  # noqa: E402
import scripted  # noqa: E402
import stubs  # noqa: E402
import tiny  # noqa: E402
from managers.machine import MANAGERS, Machine  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_daemon" in item.fixturenames:
            item.add_marker("unsanitized")


@pytest.fixture(scope="session")
def short_folder():
    """A folder whose path leaves room for a socket's name, which pytest's own may not."""
    for program in (harness.ANELMD, harness.ANELMCTL):
        assert program.exists(), f"{program} is missing; build it, or set ANELM_BUILD_DIR"
    with tempfile.TemporaryDirectory(prefix="anelm-", dir="/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def new_daemon(short_folder):
    """new_daemon(*flags, env={...}, start=True) gives a Daemon that ends with the test."""
    with contextlib.ExitStack() as stack:

        def make(*flags, env=None, start=True):
            daemon = harness.Daemon(short_folder, *flags, env=env)
            stack.callback(daemon.close)
            return daemon.start() if start else daemon

        yield make


@pytest.fixture(scope="module")
def daemon(short_folder):
    """A daemon with 16-bit weights that a module's tests share."""
    flags = ("--weights", "fp16", "--threads", 1)
    with contextlib.closing(harness.Daemon(short_folder, *flags)) as shared:
        yield shared.start()


@pytest.fixture(scope="module")
def scripted_daemon(short_folder):
    """A daemon for the models of scripted.py, which a module's tests share."""
    program = harness.SCRIPTED_ANELMD
    with contextlib.closing(
        harness.Daemon(short_folder, "--threads", 1, program=program)
    ) as shared:
        yield shared.start()


@pytest.fixture
def copy_model(tmp_path):
    """copy_model("qwen3") gives a copy of a tiny model that the test may change."""

    def copy(name, folder=None):
        return shutil.copytree(harness.MODELS / name, tmp_path.resolve() / (folder or name))

    return copy


@pytest.fixture
def long_model(copy_model):
    """A tiny model whose context is so long that a reply need never end."""
    folder = copy_model("smollm2", "long")
    tiny.edit_json(folder / "config.json", max_position_embeddings=1 << 20)
    return folder


@pytest.fixture
def stood_in(new_daemon, tmp_path_factory):
    """stood_in(*flags, backend=..., env={...}) gives a bundles.StoodIn that may break no rule."""
    made = []

    def make(*flags, **options):
        made.append(bundles.StoodIn(new_daemon, tmp_path_factory.mktemp("sim"), *flags, **options))
        return made[-1]

    yield make
    for each in made:
        assert each.events("violation") == []


@pytest.fixture
def hub():
    with contextlib.closing(fake_hub.FakeHub()) as server:
        yield server


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    """The messages of anelm.v1, as in pb.GenerateRequest(...)."""
    pytest.importorskip("grpc_tools", reason="needs grpcio and grpcio-tools")
    return stubs.generate(tmp_path_factory.mktemp("stubs"))


@pytest.fixture
def connect(pb):
    """connect(daemon) gives a stubs.Client that is closed with the test."""
    with contextlib.ExitStack() as stack:

        def make(daemon, **options):
            client = stubs.Client(pb, daemon.socket, **options)
            stack.callback(client.channel.close)
            return client

        yield make


@pytest.fixture
def api(connect, daemon):
    """A stubs.Client of the shared daemon."""
    return connect(daemon)


@pytest.fixture
def generate(pb, connect):
    """generate(daemon, model, input, **fields) gives a whole replies.Reply; greedy by default."""
    clients = {}

    def run(daemon, model, input, **fields):
        if daemon not in clients:
            clients[daemon] = connect(daemon)
        fields.setdefault("sampling", {"temperature": 0})
        request = pb.GenerateRequest(model=str(model), input=input, **fields)
        return replies.collect(pb, clients[daemon].inference.Generate(request))

    return run


@pytest.fixture
def say(generate, scripted_daemon, tmp_path_factory):
    """say(text, family=..., tools=[...], **fields): the Reply of a model that tries to say that."""

    def run(text, family="qwen3", tools=(), **fields):
        folder = tmp_path_factory.mktemp("scripted")
        model = scripted.scripted_model(folder, [{"when": "", "say": text}], family)
        fields.setdefault("max_tokens", 400)
        return generate(scripted_daemon, model, replies.chat("Hi", tools=tools), **fields)

    return run


@pytest.fixture
def real_daemon(new_daemon):
    """A daemon with real_model.MODEL pulled."""
    daemon = new_daemon(env=real_model.USERS_HUB)
    real_model.pull_or_skip(daemon)
    return daemon


@pytest.fixture(params=list(MANAGERS))
def machine(request):
    """A managers.machine.Machine with each service manager in turn."""
    with contextlib.closing(Machine(request.param)) as fake:
        yield fake
