"""Embed, as a stock gRPC client sees it."""

import json
import math
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
from embedding_model import CASES, DATA, DIMENSIONS, MODEL, TEXTS, assert_close, variant
from harness import SIMULATOR, wait_until
from stubs import failure_of, reason_of

POOLING, READING = "1_Pooling/config.json", "sentence_bert_config.json"
MODULES = json.loads((MODEL / "modules.json").read_text())
DENSE = {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}
MEAN = CASES["mean"]["files"]
WITH_SIMULATOR = {"ANELM_E5RT_LIBRARY": SIMULATOR}


@pytest.fixture
def request_for(pb):
    def make(model, inputs=TEXTS, **options):
        given = [{"text": x} if isinstance(x, str) else {"tokens": {"ids": x}} for x in inputs]
        return pb.EmbedRequest(model=str(model), inputs=given, **options)

    return make


@pytest.fixture
def embed(api, request_for):
    def call(*arguments, client=api, **options):
        return client.inference.Embed(request_for(*arguments, **options))

    return call


def vectors_of(response):
    return [list(embedding.values) for embedding in response.embeddings]


def refusal(call):
    error = failure_of(call)
    return f"{reason_of(error)}: {error.details()}"


@pytest.mark.parametrize("name", CASES)
def test_vectors_match_sentence_transformers(embed, api, pb, tmp_path, name):
    case = CASES[name]
    model = variant(tmp_path / "model", case["files"])
    response = embed(model, **case["options"])
    assert [one.token_count for one in response.embeddings] == case["token_counts"]
    assert_close(vectors_of(response), name)
    assert response.embeddings[-1].truncated == name.endswith(" cut")
    assert not response.embeddings[0].truncated
    described = api.model.GetModel(pb.GetModelRequest(model=str(model))).model
    if "dimensions" not in case["options"]:
        assert described.embedding_dimensions == len(case["vectors"][0])


@pytest.mark.parametrize(("file", "case"), [("last.gguf", "last token"), ("mean.gguf", "mean")])
def test_a_gguf_file_names_its_pooling_and_its_closing_token(embed, file, case):
    assert_close(vectors_of(embed(DATA / file)), case)


def test_a_control_tokens_spelling_stays_text_and_ids_are_used_as_they_are(embed):
    spelling = "<|endoftext|>"
    inputs = [spelling, [*spelling.encode(), tiny.END_OF_TEXT], "", [tiny.END_OF_TEXT]]
    spelled, as_bytes, empty, closing = vectors_of(embed(MODEL, inputs))
    assert spelled == as_bytes
    assert empty == closing


@pytest.mark.parametrize("files", [{}, MEAN], ids=["last", "mean"])
def test_a_vector_has_the_same_bits_in_any_batch_and_any_kv_budget(
    embed, new_daemon, connect, tmp_path, files
):
    model = variant(tmp_path / "model", files)
    draw = random.Random(1)
    texts = ["".join(draw.choices("ab ", k=draw.choice([1, 5, 40, 150]))) for _ in range(100)]
    roomy = connect(new_daemon("--threads", 1))
    # Room for 256 tokens in pages of 32, so that inputs are set aside and read again.
    cramped = new_daemon("--threads", 2, "--kv-budget", "64KiB")
    tight = connect(cramped)

    def through(client, inputs):
        return vectors_of(embed(model, inputs, client=client, prompt_name="query"))

    alone = [through(roomy, [text])[0] for text in texts]
    assert through(roomy, texts) == alone
    with ThreadPoolExecutor() as pool:
        forward, backward = pool.map(through, [tight, tight], [texts, texts[::-1]])
    assert forward == backward[::-1] == alone
    wait_until(lambda: cramped.json("status")["kv_used_bytes"] == 0)
    long = ["x" * 1000]
    assert "256 within the KV budget" in refusal(lambda: through(tight, long))
    assert embed(model, long, client=tight, truncate=True).embeddings[0].token_count == 256


def test_a_background_batch_gives_way_and_ends_when_cancelled(
    embed, request_for, pb, new_daemon, connect, tmp_path
):
    model = variant(tmp_path / "model", {"config.json": {"max_position_embeddings": 1 << 20}})
    daemon = new_daemon("--threads", 1)
    client = connect(daemon)
    endless = request_for(model, [[1] * 300_000] * 3, priority=pb.PRIORITY_BACKGROUND)
    batch = client.inference.Embed.future(endless)
    wait_until(lambda: daemon.json("status")["kv_used_bytes"] > 0)
    assert_close(vectors_of(embed(model, client=client)), "last token", tolerance=0.06)
    (listed,) = daemon.json("ps")["requests"]
    assert (listed["method"], listed["priority"]) == ("Embed", "background")
    batch.cancel()
    wait_until(lambda: daemon.json("status")["kv_used_bytes"] == 0)
    metrics = daemon.ctl("metrics").stdout
    assert f'anelm_model_embeddings_total{{model="{model}"}} {len(TEXTS)}\n' in metrics


def change_one_weight(folder):
    path = folder / "model.safetensors"
    data = bytearray(path.read_bytes())
    data[len(data) // 4 * 2] ^= 1
    path.write_bytes(data)
    return folder


def add_the_prefix(folder):
    path = folder / "model.safetensors"
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = json.loads(data[8:start])
    del tensors["__metadata__"]
    header = json.dumps({f"model.{name}": entry for name, entry in tensors.items()}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data[start:])
    return folder


def test_the_fingerprint_changes_exactly_when_vectors_stop_being_comparable(
    embed, daemon, new_daemon, connect, tmp_path
):
    def of(model, **options):
        return embed(model, ["Hi"], **options).fingerprint

    def copy(files=None):
        return variant(tmp_path / str(len(os.listdir(tmp_path))), files)

    daemon.ctl("alias", "rounded", MODEL, "--weights", "int8")
    idle = {"config.json": {"transformers_version": "9"}, READING: {"max_seq_length": 99}}
    alike = [
        of(MODEL, prompt_name="query"),
        of(MODEL, dimensions=DIMENSIONS),
        of(copy(), client=connect(new_daemon("--weights", "fp16"))),
        of(add_the_prefix(copy(idle))),
    ]
    assert set(alike) == {of(MODEL)}
    apart = [
        of(MODEL),
        of("rounded"),
        of(MODEL, dimensions=8),
        of(change_one_weight(copy())),
        of(copy({"config.json": {"rope_theta": 1e4}})),
        of(copy({"modules.json": MODULES[:2]})),
        of(copy({"tokenizer.json": {"post_processor": None}})),
        of(copy(MEAN)),
        of(copy({POOLING: {"pooling_mode": "mean", "include_prompt": False}})),
    ]
    assert len(set(apart)) == len(apart)
    gguf = DATA / "last.gguf"
    assert of(shutil.copy(gguf, tmp_path / "renamed.gguf")) == of(gguf)


def test_fingerprints_stay_the_same_from_release_to_release(embed):
    assert embed(MODEL, ["Hi"]).fingerprint == "29ad54339f7fa4a2ee42bfa3069db5af"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"modules.json": [*MODULES[:2], DENSE]}, 'the module "Dense"'),
        ({POOLING: {"pooling_mode": "cls"}}, 'the pooling "cls"'),
        ({"config.json": {"is_causal": False}}, "both directions"),
        ({"config.json": {"use_bidirectional_attention": True}}, "both directions"),
        ({"config.json": {"auto_map": {"AutoModel": "own.Model"}}}, "own.Model"),
        ({READING: {"do_lower_case": True}}, "do_lower_case"),
        ({READING: {"processing_kwargs": {"text": {"max_length": 9}}}}, "max_length"),
        ({READING: {"max_seq_length": 0}}, "no positive max_seq_length"),
        ({"modules.json": "[{"}, "not a JSON list"),
        ({"config_sentence_transformers.json": {"default_prompt_name": "x"}}, "default prompt"),
    ],
)
def test_what_we_lack_or_cannot_read_is_refused_by_name(embed, tmp_path, files, words):
    said = refusal(lambda: embed(variant(tmp_path / "model", files)))
    assert said.startswith("MODEL_") and words in said


def test_bad_requests_name_their_fault(embed, api, pb):
    for inputs, options, reason, words in [
        ([], {}, "INVALID_REQUEST", "no inputs"),
        (["a"] * 2049, {}, "INVALID_REQUEST", "2048"),
        (["a"], {"dimensions": DIMENSIONS + 1}, "INVALID_REQUEST", "1 to 32"),
        (["a"], {"dimensions": -1}, "INVALID_REQUEST", "1 to 32"),
        (["a"], {"prompt_name": "qeury"}, "INVALID_REQUEST", "'document', 'query'"),
        (["a", [999]], {}, "INVALID_REQUEST", "inputs[1]"),
        (["a", []], {}, "EMPTY_PROMPT", "inputs[1]"),
        (["a", "x" * 2048], {}, "CONTEXT_OVERFLOW", "inputs[1]: the input has 2049 tokens"),
        (["x" * 9_000_000], {}, "CONTEXT_OVERFLOW", "2048"),
    ]:
        said = refusal(lambda: embed(MODEL, inputs, **options))  # noqa: B023
        assert said.startswith(reason) and words in said
    chat = pb.EmbedRequest(model=str(MODEL), inputs=[{"chat": {}}])
    assert "neither text nor" in refusal(lambda: api.inference.Embed(chat))


def test_a_huge_text_is_cut_to_what_a_long_one_gives(embed):
    huge, long = embed(MODEL, ["\u4e16" * 3_000_000, "\u4e16" * 900], truncate=True).embeddings
    assert huge == long and huge.truncated
    assert math.hypot(*huge.values) == pytest.approx(1)


def test_a_model_either_embeds_or_generates(embed, daemon, tmp_path):
    assert refusal(lambda: embed(tiny.MODEL)).startswith("CAPABILITY_MISSING")
    assert daemon.error("run", MODEL, "--raw", "Hi")["reason"] == "CAPABILITY_MISSING"
    assert daemon.error("score", MODEL, "Hi there")["reason"] == "CAPABILITY_MISSING"
    reranker = shutil.copytree(tiny.MODEL, tmp_path / "reranker")
    scorer = {"path": "1_LogitScore", "type": "sentence_transformers.cross_encoder.LogitScore"}
    (reranker / "modules.json").write_text(json.dumps([MODULES[0], scorer]))
    assert daemon.json("score", reranker, "Hi there")["tokens"]


def test_the_hub_gives_the_pooling_and_no_weights_that_cannot_be_used(
    embed, new_daemon, connect, hub
):
    paths = [path for path in MODEL.rglob("*") if path.is_file()]
    files = {str(path.relative_to(MODEL)): path.read_bytes() for path in paths}
    hub.repos["test/embed"] = files
    hub.repos["test/dense"] = files | {"modules.json": json.dumps([*MODULES[:2], DENSE]).encode()}
    daemon = new_daemon("--weights", "fp16", env=hub.env)
    assert '"Dense"' in daemon.error("pull", "test/dense")["message"]
    assert "model.safetensors" not in dict(hub.downloads)
    response = embed("test/embed", client=connect(daemon), prompt_name="query")
    assert_close(vectors_of(response), "query")
    assert (response.model, response.fingerprint) == ("test/embed", embed(MODEL).fingerprint)


@pytest.mark.parametrize("backend", ["auto", "ane"])
def test_the_cpu_serves_beside_the_neural_engine(embed, new_daemon, connect, backend):
    daemon = new_daemon("--backend", backend, "--weights", "fp16", env=WITH_SIMULATOR)
    response = embed(MODEL, client=connect(daemon))
    assert response.backend == "cpu"
    assert_close(vectors_of(response), "last token")
    assert not daemon.json("status")["neural_engine"]["started"]
