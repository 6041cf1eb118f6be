"""The C and C++ examples, as the docs print them, with scripted models under the names they use."""

import re
import subprocess

import pages
import pytest
from harness import BUILD, TIMEOUT
from scripted import tagged_call

REPLIES = {
    "Say hello.": "Hello!",
    "France?": "Paris.",
    "Italy?": "Rome.",
    "Ada is 36": '{"name": "Ada", "age": 36}',
    "umbrella": tagged_call("weather", city="Oslo"),
    "raining in Oslo": "Take one.",
}


@pytest.fixture(scope="module")
def example(scripted_daemon, tmp_path_factory):
    folder = pages.stand_ins(tmp_path_factory.mktemp("models"), REPLIES)

    def run(name, *arguments, input=""):
        command = [BUILD / "examples" / name, *arguments]
        printed = pages.output_of(command, scripted_daemon, folder, input)
        assert scripted_daemon.json("status")["sessions"] == 0
        return printed

    return run


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("stream", "Hello!"),
        ("typed", "Ada is 36\n"),
        ("tools", "Take one."),
        ("c_stream", "Hello!"),
        ("c_typed", '{"name": "Ada", "age": 36}\n'),
        ("c_tools", "Take one.\n"),
    ],
)
def test_an_example_prints_its_answer(example, name, printed):
    assert example(name) == printed


@pytest.mark.parametrize("name", ["chat", "c_chat"])
def test_the_chat_answers_each_line(example, name):
    assert example(name, input="France?\nItaly?") == "Paris.\nRome.\n"


@pytest.mark.parametrize("name", ["questions", "c_questions"])
def test_every_question_reuses_the_document(example, name):
    # A document of its own, so that no other test has left it in the cache.
    printed = example(name, "France?", "Italy?", input=f"{name} " * 200)
    answers = re.findall(r"(.*) \((\d+) tokens reused\)", printed)
    assert [text for text, _ in answers] == ["Paris.", "Rome."]
    assert all(int(reused) >= 200 for _, reused in answers)


@pytest.mark.parametrize("language", ["", "c_"])
@pytest.mark.parametrize("name", ["stream", "chat", "typed", "tools", "questions"])
def test_a_missing_daemon_is_explained(language, name, short_folder):
    done = subprocess.run(
        [BUILD / "examples" / f"{language}{name}"],
        env={"ANELM_SOCKET": str(short_folder / "absent")},
        input="",
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "start one with `anelmd" in done.stderr


@pytest.mark.parametrize(
    ("page", "language", "pattern"),
    [
        ("docs/cpp-sdk.md", "cpp", "client/cpp/examples/*.cc"),
        ("docs/c-sdk.md", "c", "client/cpp/c/examples/*.c"),
    ],
)
def test_the_docs_print_only_these_programs(page, language, pattern):
    programs = pages.examples(pattern)
    for block in pages.blocks(page, language):
        assert block in programs
