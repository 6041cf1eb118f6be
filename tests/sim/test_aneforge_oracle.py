"""Checks the simulator against others' work: ANEForge's programs and coremltools' weight files."""

import ctypes
import json
import os
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("aneforge")

import aneforge_programs  # noqa: E402
from e5rt_client import Program  # noqa: E402

REPOSITORY = Path(__file__).resolve().parents[2]
MODELS = REPOSITORY / "tests/data/models"
BUILD = Path(os.environ.get("ANELM_BUILD_DIR", REPOSITORY / "build"))

# How many positions to compare. ANEForge has no sliding window, so Mistral stops at the window's
# end. It cannot load qwen2 (biases, YaRN) or llama-bias at all.
POSITIONS = {"llama2": 48, "llama3": 48, "smollm2": 48, "qwen3": 48, "mistral": 24}
SLOTS = 56

# The root mean square of a position's error, over that of its logits. One rounding to fp16 errs by
# up to 2^-11, and about 100 of them lie on the way to a logit: they add up, as independent errors
# do, to about 10 x 2^-11 = 0.5%. The bound is twice that. The silu table adds an error of about
# 0.003 to activations of about 0.3, which is 1% more. Four-lane mode also rounds inside every sum,
# and gets the first allowance twice. A mask that is off by one errs by over 100%.
FP16_TOLERANCE = 0.01
TABLE_TOLERANCE = FP16_TOLERANCE + 0.01
FOUR_LANE_TOLERANCE = TABLE_TOLERANCE + FP16_TOLERANCE


class Simulator:
    def __init__(self, folder):
        self.library = ctypes.CDLL(str(BUILD / "lib/libe5rt_sim.so"))
        self.folder = folder
        self.programs = []

    def load(self, mil_path, inputs, outputs):
        self.programs.append(Program(self.library, mil_path, inputs, outputs))
        return self.programs[-1]

    def log(self, *kinds):
        lines = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [line for line in lines if line["kind"] in kinds]


@pytest.fixture
def simulator(tmp_path, monkeypatch):
    monkeypatch.setenv("ANELM_SIM_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("ANELM_SIM_FAULTS", str(tmp_path / "faults"))
    monkeypatch.setenv("ANELM_SIM_LENIENT", "1")  # ANEForge does not align its weights.
    simulator = Simulator(tmp_path)
    with aneforge_programs.compiling_with(simulator.load, tmp_path):
        yield simulator
    for program in simulator.programs:
        program.release()


def head(model, hidden):
    return np.stack([model._ane_logits(model._lm_head_program(), row) for row in hidden])


def decode(model, tokens):
    """ANEForge's own loop, one token to a step, made to follow `tokens`."""
    logits = []

    def follow(row, *_):
        logits.append(row)
        return tokens[len(logits) % len(tokens)]

    model._sample = follow
    model.lmhead_tie_margin = 0  # Never recompute on the host.
    model.generate(tokens[:1], max_new_tokens=len(tokens), max_len=SLOTS)
    assert not model._lmh_off, "the head fell back to the host"
    return np.stack(logits)


def prefill(model, tokens):
    hidden = model.w["embed"][tokens]
    for chunk in model._prefiller(len(tokens))["chunks"]:
        program, ports = chunk["net"].prog, chunk["p"]
        program.set_input(ports["x"], hidden)
        program.execute()
        hidden = program.read_output(ports["h"])
    return head(model, hidden)


def verify(model, tokens, rows=6):
    speculative, config = aneforge_programs.speculative, model.cfg
    verifier = speculative._build_verifier(model, SLOTS, rows)
    # Its own tables leave out Llama 3's scaling. They are inputs, not part of the program.
    verifier["cos"], verifier["sin"] = aneforge_programs.llm.rope_tables(
        SLOTS, config.dh, config.rope_base, scaling=config.rope_scaling
    )
    steps = [range(first, first + rows) for first in range(0, len(tokens), rows)]
    return np.concatenate(
        [
            speculative._verify(model, verifier, [tokens[p] for p in step], step, step)
            for step in steps
        ]
    )


def worst_error(name, run, model=None):
    tokens = np.fromfile(MODELS / name / "expected_tokens.i32", "<i4")
    expected = np.fromfile(MODELS / name / "expected_logits.f32", "<f4").reshape(len(tokens), -1)
    expected = expected[: POSITIONS[name]]
    logits = run(model or aneforge_programs.load(MODELS / name), tokens[: len(expected)].tolist())
    assert logits.shape == expected.shape
    error = (np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
    print(f"{name} {run.__name__}: {error:.4f}")
    return error


@pytest.mark.parametrize("run", [decode, prefill, verify])
@pytest.mark.parametrize("name", POSITIONS)
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"CHIP": "m1"}, TABLE_TOLERANCE),
        ({"CHIP": "m4", "FOUR_LANE": "1"}, FOUR_LANE_TOLERANCE),
        ({"CHIP": "m4", "EXACT_ACTIVATIONS": "1"}, FP16_TOLERANCE),
    ],
    ids=["m1", "m4-four-lane", "m4-exact"],
)
def test_aneforge_programs_give_transformers_logits(
    simulator, monkeypatch, settings, tolerance, name, run
):
    for key, value in settings.items():
        monkeypatch.setenv(f"ANELM_SIM_{key}", value)
    assert worst_error(name, run) < tolerance
    assert simulator.log("dispatch")
    assert simulator.log("violation", "non_finite", "warning") == []


def test_a_decoder_cut_into_chunks_gives_the_same_logits(simulator):
    model = aneforge_programs.load(MODELS / "qwen3")
    model._chunk_bytes = 1
    assert worst_error("qwen3", decode, model) == worst_error("qwen3", decode)
    assert len(model._dec["chunks"]) == 2


@pytest.mark.parametrize("fault", ["shift-mask", "wrong-offset"])
def test_the_tolerance_catches_silent_corruption(simulator, fault):
    model = aneforge_programs.load(MODELS / "llama2")
    port = model._decoder(SLOTS)["chunks"][0]["p"]["mask"]
    model.release()
    (simulator.folder / "faults").write_text(f"{fault} always port={port}\n")
    assert worst_error("llama2", decode) > 10 * TABLE_TOLERANCE


@pytest.mark.parametrize(
    ("compress", "op"),
    [
        ("int8", "constexpr_affine_dequantize"),
        ("int4", "constexpr_lut_to_dense"),
        ("blockwise", "constexpr_blockwise_shift_scale"),
    ],
)
def test_aneforge_compressed_weights_are_read_back(simulator, compress, op):
    from aneforge import _compile, graph

    # Sixteen levels, with the extremes in every block, so that all three forms lose nothing.
    levels = np.array([-127, *range(-91, 92, 14), 127]) / 128
    weight = np.random.default_rng(1).permuted(np.tile(levels, (24, 4, 1)), axis=2).reshape(24, 64)
    net = _compile.compile_multi(
        [graph.input((64, 64)).linear(weight.astype(np.float16))], compress=compress
    )
    assert op in Path(simulator.log("compile")[0]["program"]).read_text()
    net.prog.set_input(net.input_ports[0][1], np.eye(64))
    net.prog.execute()
    np.testing.assert_array_equal(net.prog.read_output(net.output_ports[0][1]), weight.T)


def test_programs_can_be_emitted_from_a_config_alone(tmp_path):
    (tmp_path / "config.json").write_bytes((MODELS / "qwen3/config.json").read_bytes())
    sizes = {"slots": 32, "prompt": 8, "rows": 5}
    real = aneforge_programs.emit(aneforge_programs.load(MODELS / "qwen3"), tmp_path / "a", **sizes)
    bare = aneforge_programs.emit(
        aneforge_programs.load(tmp_path), tmp_path / "b", keep_weights=False, **sizes
    )

    def texts(programs):
        return {kind: [(f / "model.mil").read_text() for f in programs[kind]] for kind in programs}

    assert [len(folders) for folders in real.values()] == [1, 1, 1, 2]
    assert texts(bare) == texts(real)
    assert list((tmp_path / "b").rglob("weights.bin")) == []


def test_a_blob_from_coremltools_is_read_under_the_strict_rules(simulator, monkeypatch):
    storage = pytest.importorskip("coremltools.libmilstoragepython")
    monkeypatch.delenv("ANELM_SIM_LENIENT")
    random = np.random.default_rng(2)
    dense = random.normal(size=(3, 5)).astype(np.float16)
    data = random.integers(-127, 128, (3, 5), np.int8)
    scale = np.array([0.5, 0.25, 2], np.float16)
    indices = random.integers(0, 16, (4, 6), np.uint8)
    tables = random.normal(size=(2, 16)).astype(np.float16)
    mask = (np.arange(15) % 4 == 1).astype(np.uint8)  # Leaves a bit of its last byte unused.
    nonzero = np.array([1, 2, 3, 4], np.float16)

    writer = storage._BlobStorageWriter(str(simulator.folder / "weights.bin"))

    def blob(element, values, shape=None):
        flat = values.ravel().view(np.uint16) if element == "fp16" else values.ravel()
        offset = getattr(writer, f"write_{element}_data")(flat)
        place = f'path = string("@model_path/weights.bin"), offset = uint64({offset})'
        return f"tensor<{element}, {list(shape or values.shape)}>(BLOBFILE({place}))"

    weights = {
        "a": (f"const()[val = {blob('fp16', dense)}, ", dense),
        "b": (
            f"constexpr_affine_dequantize()[axis = int32(0), zero_point = int8(0), "
            f"quantized_data = {blob('int8', data)}, scale = {blob('fp16', scale)}, ",
            data * scale[:, None],
        ),
        "c": (
            f"constexpr_lut_to_dense(indices = {blob('uint4', indices)}, "
            f"lut = {blob('fp16', tables, (2, 1, 16, 1))})[",
            tables[np.arange(4)[:, None] // 2, indices],
        ),
        "d": (
            f"constexpr_sparse_to_dense(mask = {blob('uint1', mask, (3, 5))}, "
            f"nonzero_data = {blob('fp16', nonzero)})[",
            (np.cumsum(mask) * mask).reshape(3, 5),
        ),
    }
    writer = None  # Closes the file.
    body = "".join(
        f'tensor<fp16, {list(values.shape)}> w{name} = {op}name = string("w{name}")];\n'
        f"tensor<fp16, {list(values.shape)}> {name} = add(x = x, y = w{name})"
        f'[name = string("{name}")];\n'
        for name, (op, values) in weights.items()
    )
    (simulator.folder / "model.mil").write_text(
        "program(1.3) [buildInfo = dict<string, string>("
        '{{"coremlc-component-MIL", "3520.4.1"}, {"coremlc-version", "3520.5.1"}})]\n'
        f"{{ func main<ios18>(tensor<fp16, [1]> x) {{\n{body}}} -> (a, b, c, d); }}\n"
    )
    outputs = {name: values.shape for name, (_, values) in weights.items()}
    program = simulator.load(simulator.folder / "model.mil", {"x": (1,)}, outputs)
    program.execute()
    for name, (_, values) in weights.items():
        np.testing.assert_array_equal(program.read_output(name), values)
