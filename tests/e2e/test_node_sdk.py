"""The Node SDK's own tests, its examples, and its page as a user of the packed tarball runs it."""

import json
import re

import pages
import pytest
import sdk_programs
from sdk_programs import NODE, NPM_INSTALL, node_programs, run_tool

BLOCKS = pages.blocks("docs/node-sdk.md", "ts")


@pytest.fixture(scope="module")
def run(scripted_daemon, tmp_path_factory):
    folder = sdk_programs.write_models(tmp_path_factory.mktemp("models"))
    return lambda *arguments, **options: pages.output_of(
        ["node", *arguments], scripted_daemon, folder, **options
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project outside the checkout, with the tarball. The page's blocks are N.mts and N.mjs."""
    node_programs()
    folder = tmp_path_factory.mktemp("project")
    with sdk_programs.sole_use_of_node_folder():
        run_tool("npm", "pack", "--pack-destination", folder, cwd=NODE)
    pinned = json.loads((NODE / "package.json").read_text())["devDependencies"]
    others = [f"{name}@{pinned[name]}" for name in ("zod", "@types/node")]
    (folder / "package.json").write_text("{}")
    run_tool(*NPM_INSTALL, *folder.glob("anelm-*.tgz"), *others, cwd=folder)
    for number, block in enumerate(BLOCKS):
        for suffix in ("mts", "mjs"):
            (folder / f"{number}.{suffix}").write_text(block)
    return folder


def test_its_own_tests(run):
    report = run("--test-reporter=tap", node_programs() / "test/client.test.js")
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE)


def test_the_examples(run, tmp_path):
    assert len(pages.examples("client/node/examples/*.ts")) == 4
    examples = node_programs() / "examples"
    assert run(examples / "chat.js", input="Hello\nWho?\n") == "Hi there!\nAnna.\n"
    assert run(examples / "extract.js") == "Ada will be 37 next year.\n"
    assert run(examples / "agent.js") == "[looking up Oslo]\nTake one.\n"
    (tmp_path / "story").write_text("Anna lives in Rome.")
    answers = run(examples / "questions.js", "chat", tmp_path / "story", "Who?", "Where?")
    assert re.fullmatch(r"Who\? Anna\. \([1-9].*\nWhere\? Rome\. \([1-9].*\n", answers)


def test_the_page_runs_as_printed(run, project):
    assert [run(project / f"{number}.mjs") for number in range(len(BLOCKS))] == [
        "Hello!",
        "Hi there! stop\n",
        "Hi there!\n",
        "Ada 36\n",
        "Take one.\n",
        "MODEL_NOT_FOUND\n",
    ]


def test_the_page_fits_the_packed_types(project):
    options = ("--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node")
    tsc = NODE / "node_modules/.bin/tsc"
    assert run_tool(tsc, *options, *project.glob("*.mts"), cwd=project) == ""


def test_commonjs_can_require_the_tarball_which_has_the_licence(project):
    assert run_tool("node", "--print", "require('anelm').Client.name", cwd=project) == "Client\n"
    assert "Apache" in (project / "node_modules/anelm/LICENSE").read_text()


def test_the_five_lines_stream_a_real_reply_from_the_tarball(project, real_daemon):
    assert re.search(r"\w", pages.output_of(["node", "0.mjs"], real_daemon, project, timeout=600))
