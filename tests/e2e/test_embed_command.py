"""anelmctl embed."""

import json

import pytest
from embedding_model import DIMENSIONS, MODEL, TEXTS, assert_close


def vectors_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("flags", "case"),
    [
        ([], "last token"),
        (["--prompt-name", "query"], "query"),
        (["--dimensions", 8], "fewer dimensions"),
    ],
)
def test_each_text_gives_a_line(daemon, flags, case):
    assert_close(vectors_of(daemon.ctl("embed", MODEL, *flags, *TEXTS)), case)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_and_pipes_are_read_whole_or_by_line(daemon, tmp_path, encoding):
    texts = ["Caf\u00e9", "two", "Caf\u00e9\n\ntwo"]
    first, second, whole = vectors_of(daemon.ctl("embed", MODEL, *texts))
    saved = "Caf\u00e9\r\n\r\ntwo\r\n".encode(encoding)
    (tmp_path / "f").write_bytes(saved)
    assert vectors_of(daemon.ctl("embed", MODEL, input=saved)) == [whole]
    assert vectors_of(daemon.ctl("embed", MODEL, "two", "--file", tmp_path / "f")) == [
        second,
        whole,
    ]
    assert vectors_of(daemon.ctl("embed", MODEL, "--lines", input=saved)) == [first, None, second]


def test_more_lines_than_a_call_takes_keep_their_order(daemon):
    lines = [str(number % 7) for number in range(2100)]
    result = daemon.json("embed", MODEL, "--lines", input="\n".join(lines))
    few = daemon.json("embed", MODEL, *lines[:7])
    assert result == few | {"embeddings": few["embeddings"] * 300}
    assert (few["model"], few["backend"]) == (str(MODEL), "cpu")
    assert few["embeddings"][0]["token_count"] == 2


def test_a_text_that_is_too_long_is_named_or_cut(daemon):
    lines = "a\n" * 300 + "\n" + "x" * 3000
    error = daemon.error("embed", MODEL, "--lines", input=lines)
    assert error["reason"] == "CONTEXT_OVERFLOW"
    assert error["message"].startswith("standard input, line 302: the input has 3001 tokens")
    done = daemon.ctl("embed", MODEL, "--lines", "--truncate", input=lines)
    assert (len(vectors_of(done)), done.stderr) == (302, "[cut 1 text to fit]\n")
    assert daemon.error("embed", MODEL, "--lines", input="\n \n")["reason"] == "EMPTY_PROMPT"


def test_listings_say_that_it_embeds(daemon):
    daemon.ctl("embed", MODEL, "a")
    described = daemon.json("models", MODEL)
    assert (described["embedding_dimensions"], described["chat"]) == (DIMENSIONS, False)
    assert " embed " in daemon.ctl("models").stdout
