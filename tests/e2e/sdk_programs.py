"""Builds the Node and Go SDKs' programs, and writes the models that their own tests talk to."""

import contextlib
import fcntl
import functools
import re
import shutil
import subprocess

import pages
import pytest
from harness import BUILD, REPOSITORY, arguments_of
from scripted import scripted_model, tagged_call

NODE = REPOSITORY / "client" / "node"
GO = REPOSITORY / "client" / "go"
OFFLINE = re.compile(r"npm error code (ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH)|dial tcp")
NPM_INSTALL = ("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund")
REPLIES = {
    "Say hello.": "Hello!",
    "Hello": "Hi there!",
    "Ramble": "on and " * 250,
    "Ada": '{"name": "Ada", "age": 36}',
    "umbrella": tagged_call("weather", city="Oslo"),
    "raining in Oslo": "Take one.",
    "Who?": "Anna.",
    "Where?": "Rome.",
}


def write_models(folder):
    """The docs' models, ./chat and ./slow, which all give REPLIES. Returns `folder`."""
    rules = [{"when": when, "say": say} for when, say in REPLIES.items()]
    # Off its script, a model that can think would start to, at random.
    scripted_model(folder / "chat", rules, family="qwen2")
    scripted_model(folder / "slow", [rule | {"token_ms": 20} for rule in rules])
    return pages.stand_ins(folder, REPLIES)


def run_tool(*command, cwd):
    """What a build tool prints. It must succeed, unless its registry is out of reach."""
    done = subprocess.run(arguments_of(command), cwd=cwd, capture_output=True, encoding="utf-8")
    if done.returncode != 0 and OFFLINE.search(done.stderr):
        pytest.skip(f"{command[0]} cannot fetch its packages: {done.stderr.strip()}")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require(least, *command):
    """Skips unless the command prints a version of at least (major, minor)."""
    found = shutil.which(command[0]) and re.search(r"(\d+)\.(\d+)", run_tool(*command, cwd="/"))
    if not found or (int(found[1]), int(found[2])) < least:
        pytest.skip(f"needs {command[0]} {least[0]}.{least[1]} or later")


@contextlib.contextmanager
def sole_use_of_node_folder():
    """pytest's workers share client/node, in which npm builds."""
    with (NODE / "package.json").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@functools.cache
def node_programs():
    """The folder that holds client/node's examples/ and test/ as JavaScript."""
    require((20, 19), "node", "--version")
    require((9, 0), "npm", "--version")
    with sole_use_of_node_folder():
        run_tool(*NPM_INSTALL, "--no-save", cwd=NODE)
        run_tool("npm", "run", "build:all", cwd=NODE)
    return NODE / "build"


def go_programs(*packages, command=("build",)):
    """The folder that holds the programs of those packages of client/go."""
    require((1, 26), "go", "version")
    folder = BUILD / "go"
    run_tool("go", *command, "-o", f"{folder}/", *packages, cwd=GO)
    return folder
