"""Holds the compiler's output against coremltools, ANEForge and the cost model."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

REPOSITORY = Path(__file__).resolve().parents[4]
MODELS = REPOSITORY / "tests/data/models"
BUILD = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build"))
FORMATS = ["fp16", "int8", "int4"]

BLOB = re.compile(r"tensor<(\w+), \[([\d, ]+)\]>\(BLOBFILE\(.*?offset = uint64\((\d+)\)")
STATEMENT = re.compile(r"^.* \w+ = (\w+)\((.*)\)\[(.*)\];$", re.MULTILINE)


def drive(model, out, weights, *command):
    driver = BUILD / "tests/bin/ane_compiler_driver"
    arguments = [driver, MODELS / model, out, "M4", weights, *command]
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def cost(monkeypatch):
    pytest.importorskip("aneforge")
    monkeypatch.setattr(sys, "path", [str(REPOSITORY / "tools/bench"), *sys.path])
    return __import__("ane_cost")


def read_with_coremltools(folder):
    """Every tensor that the program refers to, in the order of its text."""
    storage = pytest.importorskip("coremltools.libmilstoragepython")
    reader = storage._BlobStorageReader(str(folder / "weights.bin"))
    tensors = []
    for element, extents, offset in BLOB.findall((folder / "model.mil").read_text()):
        values = np.asarray(getattr(reader, f"read_{element}_data")(int(offset)))
        if element == "fp16":
            values = values.view(np.float16).astype(np.float32)
        tensors.append(values.reshape([int(extent) for extent in extents.split(",")]))
    return tensors


@pytest.mark.parametrize("weights", FORMATS)
def test_coremltools_reads_the_effective_weights_from_our_blob(weights, tmp_path):
    drive("llama2", tmp_path, weights, "programs", "conservative", "4", "32")
    drive("llama2", tmp_path, weights, "weights")
    assert read_with_coremltools(tmp_path / "head-0")
    _norm_gain, *query = read_with_coremltools(tmp_path / "conservative-4x32-0")
    if weights == "fp16":
        found = query[0]
    elif weights == "int8":
        codes, scales = query[:2]
        found = (codes * scales[:, None]).astype(np.float16)
    else:
        column_scales, indices, table, row_scales = query[:4]
        found = table.ravel()[indices] * row_scales.T * column_scales
    expected = np.fromfile(tmp_path / "model.layers.0.self_attn.q_proj.weight", "<f4")
    np.testing.assert_array_equal(found.ravel(), expected)


def vocabulary(root):
    """Each op, with each of its arguments, attributes and literal flags, of all programs below."""
    words = set()
    for path in root.rglob("model.mil"):
        for op, arguments, attributes in STATEMENT.findall(path.read_text()):
            names = re.findall(r"(\w+) ?=", f"{arguments} {attributes}")
            flags = re.findall(r"transpose_\w = bool\(\w+\)", arguments)
            words |= {(op, word) for word in names + flags}
    return words


def test_only_the_lean_form_has_ops_that_aneforge_does_not_emit(cost, tmp_path):
    aneforge = cost.aneforge_programs
    for compress in (None, "int8", "int4"):
        model = aneforge.load(MODELS / "qwen3", compress)
        # ANEForge keeps a 4-bit table only if it is nearly exact.
        for layer in model.w["layers"]:
            layer["wq"] = np.sign(layer["wq"])
        programs = aneforge.emit(model, tmp_path / "theirs", slots=32, prompt=4, rows=4)
        for folder in set(programs["prefill"]):
            (folder / "model.mil").unlink()
    theirs = vocabulary(tmp_path / "theirs")

    for model in MODELS.glob("*/config.json"):
        for weights in FORMATS:
            for form in ("conservative", "lean"):
                out = tmp_path / form / model.parent.name / weights
                drive(model.parent, out, weights, "programs", form, "4", "32")
    assert vocabulary(tmp_path / "conservative") - theirs == set()

    listed = (REPOSITORY / "docs/neural-engine-compiler.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (`.*?`) \|", listed, re.MULTILINE)
    documented = {(op, name) for op, names in rows for name in re.findall(r"`(\w+)`", names)}
    extra = vocabulary(tmp_path / "lean") - theirs
    assert {(op, word) for op, word in extra if word != "name"} == documented
    assert {op for op, _ in extra} == {op for op, _ in documented}


def test_the_cost_model_counts_a_small_program_as_stated(cost):
    mil = """func main<ios18>(tensor<fp16, [2, 8]> x, tensor<fp16, [1, 3, 4]> k) {
        tensor<fp16, [4, 8]> w = const()[val = tensor<fp16, [4, 8]>(BLOBFILE(offset = uint64(64)))];
        tensor<fp16, [2, 4]> y = matmul(transpose_x = bool(false), x = x, y = w)[];
        tensor<fp16, [8]> flat = reshape(shape = s, x = y)[];
        tensor<fp16, [1, 3, 4]> next = mul(x = k, y = k)[];
    } -> (flat, next);"""
    work = cost.count_work(mil, arena=(1, 3, 4))
    assert work == cost.Work(weights=64, flops=128, arena=24, intermediates=40, host_copies=48)
    rates = cost.Rates("", dispatch_seconds=1, streaming=8, flops=4, elementwise=10)
    assert work.seconds(rates) == 1 + 32 + 3 + 4 + 6
    assert work.seconds(replace(rates, flops=64)) == 1 + 8 + 3 + 4 + 6


@pytest.mark.parametrize("form", ["conservative", "lean"])
@pytest.mark.parametrize("weights", FORMATS)
def test_the_compilers_estimate_is_the_cost_models(cost, form, weights, tmp_path):
    estimates = drive("qwen3", tmp_path, weights, "programs", form, "2", "96").split()
    m4 = next(rates for rates in cost.CHIPS if rates.chip == "M4")
    for name, estimate in zip((f"{form}-2x96-0", "head-0"), estimates, strict=True):
        work = cost.count_work((tmp_path / name / "model.mil").read_text(), arena=(2, 96, 32))
        assert float(estimate) == pytest.approx(work.seconds(m4), rel=1e-9)
