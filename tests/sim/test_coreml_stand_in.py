"""The Core ML stand-in computes what transformers does, and lets no caller's mistake pass."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from coreml_client import Bundle, Seam, SeamError

REPOSITORY = Path(__file__).resolve().parents[2]
BUNDLES = REPOSITORY / "tests/data/bundles"
LIBRARY = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build")) / "lib/libcoreml_sim.so"
CHUNK = BUNDLES / "llama/llama_FFN_PF_chunk_01of02.mlmodelc"
EMBEDDINGS = BUNDLES / "llama/llama_embeddings.mlmodelc"
PACKAGE = BUNDLES / "llama-package/llama_lm_head.mlpackage"
STATE = "model_model_kv_cache_0"
CONTEXT, BATCH, HIDDEN = 128, 8, 32

# One rounding to fp16 errs by up to 2^-11, and about 100 lie on the way to a logit of spread 1. As
# independent errors they add up to about 0.005, and the worst of 40,000 logits errs by more.
TOLERANCE = 0.03


def expected(name):
    tokens = np.fromfile(BUNDLES / name / "expected_tokens.i32", "<i4")
    return tokens, np.fromfile(BUNDLES / name / "expected_logits.f32", "<f4").reshape(CONTEXT, -1)


def logged(folder, kind):
    lines = map(json.loads, (folder / "log").read_text().splitlines())
    return [line for line in lines if line["kind"] == kind]


def read_state(seam, state):
    copies = []
    seam.access(state, STATE, lambda array: copies.append(array.view().copy()))
    return copies[0]


def layer_inputs(bundle, count=1, position=0):
    inputs = bundle.inputs([0] * count, position)
    del inputs["input_ids"], inputs["update_mask"]
    return inputs | {"hidden_states": np.ones((1, count, HIDDEN), np.float16)}


def error_after_a_batch(bundle):
    tokens, logits = expected("llama")
    bundle.feed(tokens[:BATCH], 0)
    return np.abs(bundle.logits(tokens[BATCH], BATCH) - logits[BATCH]).max()


@pytest.fixture
def seam(tmp_path, monkeypatch):
    monkeypatch.setenv("ANELM_SIM_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("ANELM_SIM_FAULTS", str(tmp_path / "faults"))
    return Seam(LIBRARY)


@pytest.fixture
def llama(seam, tmp_path):
    return Bundle(seam, BUNDLES / "llama", tmp_path)


@pytest.mark.parametrize("name", ["llama", "llama-package", "qwen3", "qwen2-monolithic"])
def test_single_tokens_and_batches_give_the_logits_of_transformers(seam, tmp_path, name):
    tokens, logits = expected(name)
    bundle = Bundle(seam, BUNDLES / name, tmp_path)
    single = [bundle.logits(token, position) for position, token in enumerate(tokens)]
    assert np.abs(single - logits).max() < TOLERANCE

    bundle.state = seam.make_state(bundle.prefill[-1])
    for start in range(0, CONTEXT - BATCH, BATCH + 1):
        end = start + BATCH
        bundle.feed(tokens[start:end], start)
        assert np.abs(bundle.logits(tokens[end], end) - logits[end]).max() < TOLERANCE
    assert not logged(tmp_path, "violation")


def test_an_argmax_head_gives_the_winner_of_each_part(seam, tmp_path):
    tokens, logits = expected("llama-argmax")
    bundle = Bundle(seam, BUNDLES / "llama-argmax", tmp_path)
    for position in range(BATCH):
        outputs = bundle.feed([tokens[position]], position)
        parts = np.array_split(logits[position], 8)
        for part, index, value in zip(parts, *map(outputs.get, sorted(outputs)), strict=True):
            assert abs(value - part[index]) < TOLERANCE
            assert abs(value - part.max()) < TOLERANCE


@pytest.mark.parametrize("part", sorted(BUNDLES.glob("*/*.mlmodelc")), ids=lambda path: path.stem)
def test_a_description_agrees_with_the_metadata(seam, part):
    (metadata,) = json.loads((part / "metadata.json").read_text(encoding="utf-8"))
    named = {function["name"]: function for function in metadata.get("functions", [])}
    assert seam.functions(part) == sorted(named)
    for name, schemas in [(None, metadata), *named.items()]:
        for role, features in seam.describe(seam.load(part, name)).items():
            assert features == {
                each["name"]: (
                    getattr(np, each["dataType"].lower()),
                    [tuple(shape) for shape in shapes if shape],
                )
                for each in schemas[f"{role}Schema"]
                for shapes in [json.loads(each.get("enumeratedShapes", f"[{each['shape']}]"))]
            }


def test_outputs_are_padded_shuffled_and_then_poisoned(seam, llama):
    inputs = {"hidden_states": np.ones((1, 1, HIDDEN), np.float16)}
    padding, memories = [], []

    def visit(array):
        padding.append(np.isnan(array.memory()).sum())
        memories.append(array.memory())

    orders = {tuple(seam.predict(llama.head[0], None, inputs, visit)) for _ in range(3)}
    assert len(orders) == 3
    assert min(padding) > 0
    assert np.isnan(memories[-1]).all()


def test_a_state_starts_as_zeros_keeps_what_is_written_and_moves(seam, llama):
    assert not read_state(seam, llama.state).any()
    values = np.random.default_rng(0).normal(size=(4, 2, CONTEXT, 8)).astype(np.float16)
    seam.access(llama.state, STATE, lambda array: np.copyto(array.view(), values))
    assert (read_state(seam, llama.state) == values).all()
    places = []
    for _ in range(2):
        seam.access(llama.state, STATE, lambda array: places.append((array.data, array.strides[2])))
    assert places[0][0] != places[1][0]
    assert places[0][1] != 8 != places[1][1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position_ids": None}, "'position_ids' is missing"),
        ({"update_mask": np.zeros(1, np.float16)}, "'update_mask' is not declared"),
        ({"hidden_states": np.ones((1, 1, HIDDEN), np.float32)}, "must be fp16"),
        ({"hidden_states": np.ones((1, HIDDEN), np.float16)}, r"the shape \[1, 32\]"),
        ({"current_pos": np.array([-2], np.int32)}, "'current_pos' is negative"),
        ({"current_pos": np.array([CONTEXT], np.int32)}, "outside a table of 128"),
    ],
)
def test_a_wrong_input_is_refused_and_spoils_the_state(seam, llama, tmp_path, change, message):
    inputs = {name: v for name, v in (layer_inputs(llama) | change).items() if v is not None}
    with pytest.raises(SeamError, match=message):
        seam.predict(llama.infer[0], llama.state, inputs)
    assert len(logged(tmp_path, "violation")) == 1
    assert np.isnan(read_state(seam, llama.state)).all()


def test_a_batch_must_end_within_the_context(seam, llama):
    inputs = layer_inputs(llama, BATCH, CONTEXT - BATCH)
    seam.predict(llama.prefill[0], llama.state, inputs)
    with pytest.raises(SeamError, match="does not fit"):
        seam.predict(llama.prefill[0], llama.state, inputs | {"current_pos": np.int32([121])})


def test_embeddings_take_only_known_tokens_and_lengths(llama):
    with pytest.raises(SeamError, match="outside a table"):
        llama.feed([expected("llama")[1].shape[1]], 0)
    with pytest.raises(SeamError, match=r"the shape \[1, 2\]"):
        llama.feed([0, 0], 0)


def test_a_function_takes_just_the_state_that_it_declares(seam, llama):
    foreign = seam.load(BUNDLES / "qwen3/qwen_FFN_PF_lut6_chunk_01of02.mlmodelc")
    for model, state, message in [
        (llama.infer[0], None, "needs a state"),
        (llama.infer[0], seam.make_state(foreign), "another model"),
        (llama.head[0], llama.state, "takes no state"),
    ]:
        with pytest.raises(SeamError, match=message):
            seam.predict(model, state, layer_inputs(llama))


def test_calls_may_not_overlap_on_a_state(seam, llama):
    messages = []

    def predict_meanwhile(_):
        try:
            seam.predict(llama.infer[1], llama.state, layer_inputs(llama))
        except SeamError as error:
            messages.append(str(error))

    seam.predict(llama.infer[0], llama.state, layer_inputs(llama), predict_meanwhile)
    seam.access(llama.state, STATE, predict_meanwhile)
    assert messages == ["two calls overlap on one model or state"] * 2


def test_a_wholly_masked_row_leaves_nan_that_no_mask_hides(seam, llama):
    inputs = layer_inputs(llama, 1, 5)
    inputs["causal_mask"][:] = -np.inf
    hidden = seam.predict(llama.infer[0], llama.state, inputs)["output_hidden_states"]
    seam.predict(llama.infer[1], llama.state, inputs | {"hidden_states": hidden})
    assert np.isnan(llama.logits(0, 0)).all()


def test_a_released_handle_aborts():
    script = (
        "import sys; from coreml_client import Seam; seam = Seam(sys.argv[1]);"
        "model = seam.load(sys.argv[2]); seam.table.release_model(model); seam.describe(model)"
    )
    command = [sys.executable, "-c", script, LIBRARY, EMBEDDINGS]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=False)
    assert done.returncode < 0
    assert b"was released" in done.stderr


@pytest.mark.parametrize(
    ("path", "function", "message"),
    [
        (PACKAGE, None, "must be compiled"),
        (CHUNK, "rotate", "no function named 'rotate'"),
        (EMBEDDINGS, "main", "no function named 'main'"),
        (BUNDLES, None, "not a compiled model"),
    ],
)
def test_only_a_compiled_function_loads(seam, path, function, message):
    with pytest.raises(SeamError, match=message):
        seam.load(path, function)


@pytest.mark.parametrize("file", ["model.mil", "weights/weight.bin", "metadata.json"])
def test_a_cut_file_fails_the_load(seam, tmp_path, file):
    part = Path(shutil.copytree(CHUNK, tmp_path / CHUNK.name))
    os.truncate(part / file, (part / file).stat().st_size // 2)
    with pytest.raises(SeamError):
        seam.load(part)


def test_a_compile_needs_a_whole_package_and_a_free_path(seam, tmp_path):
    with pytest.raises(SeamError, match="is taken"):
        seam.call("compile", PACKAGE, tmp_path)
    package = Path(shutil.copytree(PACKAGE, tmp_path / PACKAGE.name))
    os.truncate(package / "Data/com.apple.CoreML/model.mlmodel", 2000)
    with pytest.raises(SeamError, match="damaged"):
        seam.call("compile", package, tmp_path / "head.mlmodelc")
    assert not (tmp_path / "head.mlmodelc").exists()


@pytest.mark.parametrize(
    "fault",
    [
        "shift-mask always path=:prefill",
        "flat-mask always",
        "wrong-offset path=head",
        "overflow",
    ],
)
def test_a_silent_fault_shows_in_the_logits(seam, tmp_path, fault):
    (tmp_path / "faults").write_text(fault)
    assert not error_after_a_batch(Bundle(seam, BUNDLES / "llama", tmp_path)) < 2 * TOLERANCE


@pytest.mark.parametrize("fault", ["load-error", "state-error", "execute-error after=2", "throw"])
def test_an_injected_error_happens_once_and_is_no_violation(seam, tmp_path, fault):
    (tmp_path / "faults").write_text(fault)
    with pytest.raises(SeamError, match="injected"):
        error_after_a_batch(Bundle(seam, BUNDLES / "llama", tmp_path))
    assert error_after_a_batch(Bundle(seam, BUNDLES / "llama", tmp_path)) < TOLERANCE
    assert not logged(tmp_path, "violation")


def test_the_log_tells_each_call(llama, tmp_path):
    llama.feed([0] * BATCH, 3)
    calls = [(c["program"], c["tokens"], c.get("position")) for c in logged(tmp_path, "execute")]
    assert calls[:2] == [(f"{EMBEDDINGS}:main", BATCH, None), (f"{CHUNK}:prefill", BATCH, 3)]


def test_settings_choose_the_placement_and_the_system(seam, monkeypatch):
    whole = seam.place(CHUNK, "infer")
    assert whole.on_engine == whole.operations > 0
    assert seam.place(EMBEDDINGS).on_engine == 0
    monkeypatch.setenv("ANELM_SIM_ENGINE_PERCENT", "25")
    assert seam.place(CHUNK, "infer").cost == 0.25
    monkeypatch.setenv("ANELM_SIM_OLD_MACOS", "1")
    with pytest.raises(SeamError, match="macOS 15"):
        seam.call("available")
