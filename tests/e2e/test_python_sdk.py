"""The Python SDK as users first meet it: its page, its examples and its packages."""

import re
import shutil
import subprocess
import sys

import pages
import pytest
import python_sdk
from harness import REPOSITORY
from python_sdk import PROJECT
from scripted import tagged_call

PAGE = "docs/python-sdk.md"
REPLIES = {
    "Say hello.": "Hello!",
    "France?": "Paris.",
    "Italy?": "Rome.",
    "Ada is 36": '{"name": "Ada", "age": 36}',
    "umbrella": tagged_call("weather", city="Oslo"),
    "raining in Oslo": "Take one.",
    "cups of tea": '{"customer": "Ada", "drink": "tea", "cups": 3}',
    "bolts worth?": tagged_call("count_stock", part="bolt"),
    "120": tagged_call("quote", part="bolt", count=120),
    '"total":30.0': "30 euros.",
    "built?": "In 1874.",
    "lighthouse?": "31 metres.",
    "house now?": "A museum.",
}


@pytest.fixture(scope="module")
def python(scripted_daemon, tmp_path_factory):
    folder = pages.stand_ins(tmp_path_factory.mktemp("models"), REPLIES)

    def run(*arguments, input=""):
        command = python_sdk.command("-W", "error", *arguments)
        printed = pages.output_of(command, scripted_daemon, folder, input)
        assert scripted_daemon.json("status")["sessions"] == 0
        return printed

    return run


def test_the_page_runs_as_printed(python):
    *printed, failure = (python("-c", block) for block in pages.blocks(PAGE, "python"))
    assert printed == ["Hello!", "Paris.\nRome.\n", "Hello!", "name='Ada' age=36\n", "Take one.\n"]
    assert failure.startswith("MODEL_NOT_FOUND ")


def test_the_readme_has_the_same_five_lines():
    assert pages.blocks("README.md", "python")[0] == pages.blocks(PAGE, "python")[0]


def test_the_examples_are_short():
    assert len(pages.examples("client/python/examples/*.py")) == 4


def test_the_chat_answers_each_line(python):
    printed = python(PROJECT / "examples/chat.py", input="France?\n\nItaly?\n")
    assert printed == "> Paris.\n> > Rome.\n> "


def test_the_extraction_gives_a_value(python):
    assert python(PROJECT / "examples/extract.py") == "3 x tea for Ada\n"


def test_the_agent_uses_one_result_in_its_next_call(python):
    assert python(PROJECT / "examples/agent.py").splitlines() == [
        'count_stock({"part": "bolt"})',
        "  = 120",
        'quote({"part": "bolt", "count": 120})',
        '  = {"each":0.25,"total":30.0}',
        "30 euros.",
    ]


def test_every_question_reuses_the_document(python):
    printed = python(PROJECT / "examples/questions.py")
    answers = re.findall(r"\? (.*) \((\d+) of (\d+) tokens reused\)", printed)
    assert [text for text, *_ in answers] == ["In 1874.", "31 metres.", "A museum."]
    assert all(int(reused) > int(total) / 2 for _, reused, total in answers)


def test_the_generated_files_are_current():
    pytest.importorskip("ruff")
    subprocess.run([sys.executable, PROJECT / "generate.py", "--check"], check=True)


def pip(*arguments, cwd):
    """With no network: the builder and the SDK's dependencies are those of this Python."""
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], cwd=cwd, check=True)


def test_a_wheel_and_a_git_url_each_stream_a_real_reply(real_daemon, tmp_path):
    python_sdk.require()
    pytest.importorskip("hatchling")
    # A repository of its own holds the sources as they are now, committed or not.
    clone = tmp_path / "clone"
    shutil.copytree(PROJECT, clone / "client/python", symlinks=True)
    for name in ("CMakeLists.txt", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, clone)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-C", clone]
    for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Test"]):
        subprocess.run([*git, *step], check=True)

    pip("wheel", "./client/python", "--wheel-dir", tmp_path, cwd=clone)
    release = real_daemon.json("status")["version"]
    sources = {
        "wheel": tmp_path / f"anelm-{release}-py3-none-any.whl",
        "git": f"git+{clone.as_uri()}#subdirectory=client/python",
    }
    for name, source in sources.items():
        pip("install", "--target", tmp_path / name, source, cwd=tmp_path)
    shutil.rmtree(clone)

    five_lines = pages.blocks(PAGE, "python")[0]
    assert five_lines.count("\n") == 5
    for name in sources:
        site = tmp_path / name
        assert (site / "anelm/py.typed").exists()
        assert "Apache" in (site / f"anelm-{release}.dist-info/licenses/LICENSE").read_text()
        command, env = [sys.executable, "-c", five_lines], {"PYTHONPATH": site}
        printed = pages.output_of(command, real_daemon, tmp_path, env=env, timeout=900)
        assert re.search(r"[A-Za-z]{2}", printed)
