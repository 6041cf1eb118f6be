"""Fixtures for tests of anelm-gateway, beside those of the folder above."""

import contextlib
import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("gateway_harness")

import embedding_model  # noqa: E402
from gateway_harness import ENDLESS, Gateway, add_model  # noqa: E402
from harness import BUILD, GATEWAY  # noqa: E402
from scripted import tagged_call  # noqa: E402

REPLIES = {
    "": "Pardon?",
    "Say hello": "Hello, wörld 北!",
    "Count": "one two three four",
    "17 times 23": "<think>\n340 and 51.\n</think>\n\n391",
    "largest city": '{"city": "Tokyo", "millions": 14}',
    # Two calls, one after the other.
    "Oslo or Rome": tagged_call("weather", city="Oslo"),
    "Oslo: 4": tagged_call("weather", city="Rome"),
    "Rome: 21": "Rome is warmer.",
    # And two at once.
    "both cities": f"{tagged_call('weather', city='Oslo')}\n{tagged_call('weather', city='Rome')}",
    "def one():": " return 1",
    "<|fim_middle|>": "a + b",
}


@pytest.fixture(scope="module")
def stocked_daemon(scripted_daemon):
    """A daemon with the aliases `default`, which says REPLIES, and `vectors`."""
    add_model(scripted_daemon, "default", REPLIES, ENDLESS)
    scripted_daemon.ctl("alias", "vectors", embedding_model.MODEL, "--weights", "fp16")
    return scripted_daemon


@pytest.fixture(scope="module")
def gateway(stocked_daemon):
    """A Gateway that a module's tests share. No stream of it starts before its first token."""
    with contextlib.closing(Gateway(stocked_daemon, "--heartbeat", 3600)) as shared:
        yield shared


@pytest.fixture
def new_gateway():
    """new_gateway(daemon, *flags, **options) gives a Gateway that ends with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(contextlib.closing(Gateway(*a, **k)))


@pytest.fixture
def machine(machine):
    """With the gateway installed beside anelmctl."""
    shutil.copy(GATEWAY, machine.anelmctl.parent)
    return machine


def fetch_packages(folder):
    """Has npm install them, unless it has done so from the same lock file."""
    lock, installed = (folder / "package-lock.json").read_bytes(), folder / "installed-lock"
    if installed.exists() and installed.read_bytes() == lock:
        return
    command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode != 0:
        assert "EUSAGE" not in done.stderr, done.stderr  # the lock file is out of date
        pytest.skip(f"npm cannot fetch OpenAI's package: {done.stderr.strip()}")
    installed.write_bytes(lock)


@pytest.fixture
def node_project():
    """A folder where Node finds OpenAI's package and zod. One test has it at a time."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("needs Node.js and npm")
    folder = BUILD / "tests" / "openai-node"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "in-use").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        shutil.copytree(Path(__file__).with_name("node"), folder, dirs_exist_ok=True)
        fetch_packages(folder)
        yield folder
