"""anelmctl perplexity, against sums of single scores, which test_generation.py holds to account."""

import codecs
import math

import numpy as np
import pytest
from harness import MODELS, TIMEOUT
from terminal import Terminal
from tiny import END_OF_TEXT, MODEL, edit_json

TEXT = "Then the café shut.\nIt rained 🌧 on 東京,\n\nand nobody minded that in the least.\n"


def tokens_of(daemon, model):
    return daemon.json("tokenize", model, TEXT)["token_ids"]


def scores_one_by_one(api, pb, model, tokens, window, stride, bos=False):
    """Each token's score in the first window that holds it."""
    scores = []
    for at in range(1, len(tokens)):
        start = next(s for s in range(0, at, stride) if at < s + window)
        context = [tokens[0 if bos else start], *tokens[start + 1 : at]]
        request = pb.ScoreRequest(
            model=str(model),
            context={"tokens": {"ids": context}},
            continuation={"tokens": {"ids": [tokens[at]]}},
        )
        scores += api.inference.Score(request, timeout=TIMEOUT).tokens
    return np.array([-s.logprob for s in scores]), np.array([s.top_token_id for s in scores])


def exp_of_mean(values):
    value = math.exp(values.mean())
    return pytest.approx((value, value * values.std(ddof=1) / math.sqrt(len(values))), rel=1e-5)


def measure(daemon, *arguments, text=TEXT):
    return daemon.json("perplexity", *arguments, input=text)["models"]


@pytest.fixture
def with_bos(copy_model):
    folder = copy_model("smollm2")
    bos = "<|endoftext|>"
    first = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    processor = {
        "type": "TemplateProcessing",
        "single": first,
        "pair": [*first, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {bos: {"id": bos, "ids": [END_OF_TEXT], "tokens": [bos]}},
    }
    edit_json(folder / "tokenizer.json", post_processor=processor)
    return folder


@pytest.mark.parametrize(("window", "stride"), [(512, 256), (16, 8), (17, 5), (9, 8), (2, 1)])
def test_each_token_is_scored_once_in_its_window(daemon, api, pb, window, stride):
    losses, _ = scores_one_by_one(api, pb, MODEL, tokens_of(daemon, MODEL), window, stride)
    [result] = measure(daemon, MODEL, "--window", window, "--stride", stride)
    assert result["tokens"] == len(losses) > 48
    assert (result["perplexity"], result["standard_error"]) == exp_of_mean(losses)


def test_bos_starts_every_window_and_the_whole_text_is_scored(daemon, api, pb, with_bos):
    tokens = tokens_of(daemon, with_bos)
    assert tokens[0] == END_OF_TEXT
    losses, _ = scores_one_by_one(api, pb, with_bos, tokens, 16, 8, bos=True)
    [result] = measure(daemon, with_bos, "--window", 16)
    assert (result["perplexity"], result["standard_error"]) == exp_of_mean(losses)
    assert result["bits_per_byte"] == pytest.approx(losses.sum() / math.log(2) / len(TEXT.encode()))


def test_quantisations_are_compared_token_by_token(daemon, api, pb):
    daemon.ctl("alias", "small", MODEL, "--weights", "int4")
    tokens = tokens_of(daemon, MODEL)[:41]
    (exact, exact_top), (small, small_top) = (
        scores_one_by_one(api, pb, model, tokens, 512, 256) for model in (MODEL, "small")
    )
    arguments = (MODEL, "--compare", "small", "--max-tokens", 40)
    first, second = measure(daemon, *arguments)
    assert (first["versus_first"], second["weights"], second["tokens"]) == (None, "int4", 40)
    change, error, same = second["versus_first"].values()
    assert (1 + change, error) == exp_of_mean(small - exact)
    assert same == pytest.approx((exact_top == small_top).mean())
    assert same < 1

    row = daemon.ctl("perplexity", *arguments, input=TEXT).stdout.splitlines()[2]
    assert row.startswith("small ")
    assert f" {second['perplexity']:.3f} ± " in row
    assert f" {change:+.2%} ± {error:.2%} " in row


def test_a_model_with_other_tokens_reads_the_same_text_and_is_not_paired(daemon, with_bos):
    first, second = measure(daemon, MODEL, "--compare", with_bos, "--max-tokens", 5)
    assert (first["tokens"], second["tokens"], second["versus_first"]) == (5, 6, None)


def test_a_text_may_be_longer_than_the_context(daemon):
    daemon.ctl("alias", "short", MODEL, "--context", 32)
    result = daemon.json("perplexity", "short", input=TEXT * 20)
    assert (result["window"], result["stride"]) == (32, 16)
    assert result["models"][0]["tokens"] == 20 * len(tokens_of(daemon, MODEL)) - 1
    error = daemon.error("perplexity", MODEL, "--compare", "short", input=TEXT)
    assert "short holds 32 tokens" in error["message"]


def test_max_tokens_takes_the_start_of_a_file_too_large_to_send(daemon):
    start = measure(daemon, MODEL, "--max-tokens", 10, text="é" * 100)
    assert measure(daemon, MODEL, "--max-tokens", 10, text="é" * 10_000_000) == start


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ],
    ids=["BOM", "CRLF", "CR", "UTF-16LE", "UTF-16BE"],
)
def test_how_a_text_was_saved_makes_no_difference(daemon, tmp_path, saved):
    (tmp_path / "my text").write_bytes(saved)
    expected = measure(daemon, MODEL)
    assert measure(daemon, MODEL, tmp_path / "my text", text="") == expected
    assert measure(daemon, MODEL, "-", text=saved) == expected


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b"", "only 0 tokens"),
        (b"a", "only 1 token"),
        ("café au lait".encode("latin-1"), "not UTF-8"),
        (TEXT.encode("utf-16-le"), "NUL bytes"),
        (TEXT.encode("utf-32"), "NUL bytes"),
        (TEXT.encode("utf-16")[:-1], "damaged UTF-16"),
        ("a\ud83cb".encode("utf-16", "surrogatepass"), "damaged UTF-16"),
    ],
    ids=["empty", "one token", "Latin-1", "no BOM", "UTF-32", "cut", "lone surrogate"],
)
def test_what_is_no_text_is_explained(daemon, saved, complaint):
    assert complaint in daemon.error("perplexity", MODEL, input=saved)["message"]


def test_mistakes_are_explained(daemon, tmp_path):
    assert "cannot read" in daemon.error("perplexity", MODEL, tmp_path / "none")["message"]
    missing = daemon.error("perplexity", MODEL, "--compare", MODELS / "none", input=TEXT)
    assert missing["reason"] == "MODEL_NOT_FOUND"
    wide = daemon.error("perplexity", MODEL, "--stride", 512, input=TEXT, status=2)
    assert "--stride" in wide["message"]


def test_one_scored_token_has_no_standard_error(daemon):
    assert measure(daemon, MODEL, text="xy")[0]["standard_error"] is None
    assert "±" not in daemon.ctl("perplexity", MODEL, input="xy").stdout


def test_a_terminal_shows_progress(daemon, tmp_path):
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    with Terminal(daemon, "perplexity", MODEL, tmp_path / "text") as terminal:
        terminal.expect(f"0 / {len(tokens_of(daemon, MODEL)) - 1} tokens")
        terminal.expect("PERPLEXITY")
        assert terminal.wait() == 0


def test_completion_offers_files_for_the_text_and_models_to_compare(daemon):
    daemon.ctl("alias", "rival", MODEL)
    assert daemon.ctl("__complete", "bash", "anelmctl perplexity m ", "").stdout == "files\n"
    line = "anelmctl perplexity m --compare a --compare riv"
    assert "rival" in daemon.ctl("__complete", "bash", line, "riv").stdout.split()
