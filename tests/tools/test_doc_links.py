"""Each link between our pages leads to a file, and to a heading that it has."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("tests/*/*.md")]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\(([^):\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `--x` flag\n[a](#the---x-flag) [b](a.md#gone) [c](b.md) [d](https://e)")
    assert list(broken_links(page)) == ["a.md#gone", "b.md"]


def test_no_link_is_broken():
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []
