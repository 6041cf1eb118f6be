"""Runs what users copy: the code blocks of the docs, and the SDKs' examples."""

import re
import subprocess

from harness import REPOSITORY, TIMEOUT, arguments_of
from real_model import MODEL
from scripted import scripted_model

# The only models that pages and examples name. The second is for tools and reasoning.
NAMED_MODELS = (MODEL, "Qwen/Qwen3-0.6B")


def blocks(page, language):
    """The code blocks in that language of a page such as "docs/api.md". It must have some."""
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} block"
    return found


def stand_ins(folder, replies):
    """Writes scripted NAMED_MODELS into `folder`, and returns it. `replies` is {when: say}.

    A program that runs there gets these, since a folder comes before the Hub's model of its name.
    """
    rules = [{"when": when, "say": say} for when, say in replies.items()]
    for name in NAMED_MODELS:
        scripted_model(folder / name, rules)
    return folder


def output_of(command, daemon, cwd, input="", env=None, timeout=TIMEOUT):
    """What a client of `daemon` prints. It must succeed. `env` adds to the daemon's variables."""
    done = subprocess.run(
        arguments_of(command),
        cwd=cwd,
        env=daemon.env | {name: str(value) for name, value in (env or {}).items()},
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def examples(pattern):
    """The texts of the examples that match a pattern in the repository. Each must be short."""
    texts = {path: path.read_text(encoding="utf-8") for path in REPOSITORY.glob(pattern)}
    assert texts, f"nothing matches {pattern}"
    for path, text in texts.items():
        assert text.count("\n") < 60, f"{path} is too long for an example"
    return list(texts.values())
