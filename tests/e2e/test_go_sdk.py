"""The Go SDK's own tests, its examples, and its page as a module that requires ours runs it."""

import re

import pages
import pytest
import sdk_programs
from sdk_programs import GO, go_programs, run_tool

PAGE = "docs/go-sdk.md"


@pytest.fixture(scope="module")
def run(scripted_daemon, tmp_path_factory):
    folder = sdk_programs.write_models(tmp_path_factory.mktemp("models"))
    return lambda *command, **options: pages.output_of(command, scripted_daemon, folder, **options)


@pytest.fixture(scope="module")
def hello(tmp_path_factory):
    """The page's first program, built by the page's commands in a module outside the checkout."""
    go_programs("./examples/chat")
    folder = tmp_path_factory.mktemp("module")
    (folder / "main.go").write_text(pages.blocks(PAGE, "go")[0])
    commands = pages.blocks(PAGE, "sh")[0]
    run_tool("env", f"ANELM={GO.parents[1]}", "sh", "-ec", commands, cwd=folder)
    return folder / "hello"


def test_its_own_tests(run):
    report = run(go_programs(".", command=("test", "-c", "-vet=off")) / "anelm.test", "-test.v")
    assert "--- PASS" in report
    assert "--- SKIP" not in report


def test_the_examples(run, tmp_path):
    examples = go_programs("./examples/...")
    assert run(examples / "chat", input="Hello\nWho?\n") == "Hi there!\nAnna.\n"
    assert run(examples / "extract") == "Ada will be 37 next year.\n"
    assert run(examples / "agent") == "Take one.\n"
    (tmp_path / "story").write_text("Anna lives in Rome.")
    answers = run(examples / "questions", "chat", tmp_path / "story", "Who?", "Where?")
    where, who = sorted(answers.splitlines())
    assert re.fullmatch(r"Where\? Rome\. \([1-9]\d* tokens reused\)", where)
    assert re.fullmatch(r"Who\? Anna\. \([1-9]\d* tokens reused\)", who)


def test_the_rest_of_the_page_comes_from_the_examples():
    def unindented(code):
        return re.sub(r"(?m)^\t+", "", code)

    examples = [unindented(text) for text in pages.examples("client/go/examples/*/*.go")]
    for block in pages.blocks(PAGE, "go")[1:]:
        assert any(unindented(block) in example for example in examples), block


def test_the_five_lines_run_as_printed(run, hello):
    assert run(hello) == "Hello!"


def test_the_five_lines_stream_a_real_reply_in_another_module(hello, real_daemon):
    assert re.search(r"\w", pages.output_of([hello], real_daemon, hello.parent, timeout=600))
