"""The C and C++ examples, as the docs print them, with scripted models under the names they use."""

import re
import subprocess

import pytest
from harness import BUILD, REPOSITORY, TIMEOUT
from scripted import scripted_model, tagged_call

SOURCES = REPOSITORY / "client/cpp"
RULES = {
    "Say hello.": "Hello!",
    "France?": "Paris.",
    "Italy?": "Rome.",
    "Ada is 36": '{"name": "Ada", "age": 36}',
    "umbrella": tagged_call("weather", city="Oslo"),
    "raining in Oslo": "Take one.",
}


@pytest.fixture(scope="module")
def example(scripted_daemon, tmp_path_factory):
    # A model in the working directory comes before the Hub's of that name.
    folder = tmp_path_factory.mktemp("models")
    for name in ("HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen3-0.6B"):
        scripted_model(folder / name, [{"when": k, "say": v} for k, v in RULES.items()])

    def run(name, *arguments, input=""):
        command = [BUILD / "examples" / name, *arguments]
        options = {"cwd": folder, "env": scripted_daemon.env, "timeout": TIMEOUT}
        printed = subprocess.check_output(command, input=input, text=True, **options)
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
        ("c_tools", "Take one.\n"),
    ],
)
def test_an_example_prints_its_answer(example, name, printed):
    assert example(name) == printed


def test_the_chat_answers_each_line(example):
    assert example("chat", input="France?\nItaly?") == "Paris.\nRome.\n"


def test_every_question_reuses_the_document(example):
    printed = example("questions", "France?", "Italy?", input="word " * 200)
    answers = re.findall(r"(.*) \((\d+) tokens reused\)", printed)
    assert [text for text, _ in answers] == ["Paris.", "Rome."]
    assert all(int(reused) >= 200 for _, reused in answers)


@pytest.mark.parametrize("name", ["stream", "c_stream"])
def test_a_missing_daemon_is_explained(name, short_folder):
    env = {"ANELM_SOCKET": str(short_folder / "absent")}
    done = subprocess.run([BUILD / "examples" / name], env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "start one with `anelmd" in done.stderr


@pytest.mark.parametrize(
    ("page", "language", "pattern"),
    [
        ("docs/cpp-sdk.md", "cpp", "examples/*.cc"),
        ("docs/c-sdk.md", "c", "c/examples/*.c"),
    ],
)
def test_the_docs_print_only_these_programs(page, language, pattern):
    programs = [path.read_text() for path in SOURCES.glob(pattern)]
    assert all(program.count("\n") < 60 for program in programs)
    printed = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)
    assert printed
    for block in printed:
        assert block in programs
