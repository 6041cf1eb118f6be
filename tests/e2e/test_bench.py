"""anelm-bench's method and arithmetic, with a scripted peer. No test depends on a speed."""

import json
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import fake_llama
import pytest
from harness import BUILD, MODELS, REPOSITORY, TIMEOUT, arguments_of, wait_until
from tiny import CONTEXT, MODEL

GGUF = MODELS.parent / "gguf" / "qwen3.gguf"
SMALL = ("--prompt", 40, "--generate", 5, "--depth", 64, "--streams", 3, "--rounds", 2)


def command(*arguments, model=GGUF):
    """Later flags replace those of SMALL."""
    flags = dict(zip(SMALL[::2], SMALL[1::2], strict=True))
    sizes = [word for pair in flags.items() if pair[0] not in arguments for word in pair]
    return arguments_of([BUILD / "bin" / "anelm-bench", model, *sizes, *arguments])


def run(daemon, *arguments, status=0, **options):
    done = subprocess.run(
        command(*arguments, **options),
        env=daemon.env,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == status, done.stderr
    assert daemon.json("status")["sessions"] == 0
    return done.stderr if status else done.stdout


def report(daemon, *arguments, **options):
    return json.loads(run(daemon, "--json", *arguments, **options))


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


class Peer:
    def __init__(self, folder):
        self.log = folder / "runs"
        self.log.touch()
        self.path = folder / "llama peer"

    def program(self, fault="none"):
        words = arguments_of([sys.executable, fake_llama.__file__, self.log, fault])
        self.path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        self.path.chmod(0o755)
        return self.path

    def runs(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def peer(tmp_path):
    peer = Peer(tmp_path)
    yield peer
    assert all(is_gone(run["pid"]) for run in peer.runs())


@pytest.mark.parametrize(
    ("work", "warm_up", "computed", "generated"),
    [("prefill", 16, 40, 1), ("decode", 16, 1, 5), ("depth", 64, 1, 5), ("streams", 16, 81, 15)],
)
def test_the_daemon_does_the_work_that_is_counted(new_daemon, work, warm_up, computed, generated):
    daemon = new_daemon("--threads", 1)
    [result] = report(daemon, "--work", work, "--rounds", 3)["results"]
    [done] = daemon.json("top", "--interval", "0.1s")["models"]
    assert done["generated_tokens"] == 1 + 3 * generated
    # By chance a round may begin as the one before did, but never hold all of a long prompt.
    assert done["computed_tokens"] == pytest.approx(warm_up + 3 * computed, rel=0.03)
    ours = result["anelm"]
    assert [ours["low"], ours["median"], ours["high"]] == sorted(ours["rounds"])
    assert (result["peer"], result["ratio"]) == ([], None)


def test_the_peer_runs_by_turns_and_counts_with_its_better_setting(daemon, peer):
    prefill, depth = report(daemon, "--work", "prefill,depth", "--llama-bench", peer.program())[
        "results"
    ]
    for result, tokens, flash in ((prefill, 40, True), (depth, 5, False)):
        rate = tokens / fake_llama.SECONDS
        worse, better = sorted(result["peer"], key=lambda setting: setting["better"])
        assert better["flash_attention"] == flash
        assert (better["median"], worse["median"]) == pytest.approx((rate, rate / 2))
        ratios = [ours / rate for ours in result["anelm"]["rounds"]]
        assert result["ratio"]["rounds"] == pytest.approx(ratios)
        assert result["ratio"]["median"] == pytest.approx(statistics.mean(ratios))

    runs = [run for run in peer.runs() if run["d"] == "64"]
    assert {(run["m"], run["t"]) for run in runs} == {(str(GGUF), "1")}
    start = runs[0]["daemon_tokens"]
    order = [(run["fa"], run["daemon_tokens"] - start) for run in runs]
    assert order == [("1", 0), ("0", 0), ("1", 6), ("0", 6), ("1", 11), ("0", 11)]


def test_a_test_of_the_peer_that_counted_its_pause_is_dropped(daemon, peer):
    flags = ("--llama-bench", peer.program("paused in a test"), "--flash-attention", "on")
    [result] = report(daemon, "--work", "decode", *flags)["results"]
    assert [setting["rounds"] for setting in result["peer"]] == [pytest.approx([250, 250])]


def test_the_server_gets_the_same_streams_and_chat(daemon, peer):
    flags = ("--llama-server", peer.program(), "--flash-attention", "off")
    streams, turn = report(daemon, "--work", "streams,turn2", *flags)["results"]
    requests = [run["request"] for run in peer.runs()]
    completions, (first, *seconds) = requests[1:7], requests[7:]
    assert {(len(r["prompt"]), r["n_predict"], r["stream"]) for r in completions} == {(27, 5, True)}
    assert len({tuple(r["prompt"]) for r in completions}) == 6
    assert (peer.runs()[0]["np"], peer.runs()[0]["fa"]) == ("3", "off")
    assert not Path(peer.runs()[0]["host"]).parent.exists()

    assert len(first["messages"][0]["content"].split()) + first["n_predict"] == turn["depth"] == 64
    history = [*first["messages"], {"role": "assistant", "content": "data: my reply"}]
    assert [r["messages"][:2] for r in seconds] == [history, history]
    assert seconds[0]["messages"][2] != seconds[1]["messages"][2]

    # More is better for a rate, and less for a time.
    for result, power in ((streams, 1), (turn, -1)):
        pairs = zip(result["anelm"]["rounds"], result["peer"][0]["rounds"], strict=True)
        assert result["ratio"]["rounds"] == pytest.approx([(a / b) ** power for a, b in pairs])


@pytest.mark.parametrize("model", [GGUF, MODELS / "qwen3"], ids=["GGUF", "folder"])
def test_the_limit_follows_from_the_models_tensors(daemon, model):
    measured = report(daemon, "--work", "prefill", "--rounds", 1, model=model)
    if measured["cpu_kernels"] == "scalar":
        pytest.skip("the scalar kernels have no measured limit")
    with (MODELS / "qwen3" / "model.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    shapes = {name: entry.get("shape", []) for name, entry in header.items()}
    sizes = {name: shape[0] * shape[1] for name, shape in shapes.items() if len(shape) == 2}
    layers = sum(size for name, size in sizes.items() if "layers" in name)
    queries = sum(shape[0] for name, shape in shapes.items() if "q_proj.weight" in name)
    limits, [result] = measured["limits"], measured["results"]
    products = 40 * layers + sizes["model.embed_tokens.weight"]
    seconds = products / limits["weight_multiply_adds_per_second"]
    seconds += 2 * queries * sum(range(1, 41)) / limits["float_multiply_adds_per_second"]
    reading = measured["memory_bytes"] / limits["bytes_per_second"]
    limit = result["share_of_limit"] * 40 / result["anelm"]["median"]
    assert limit == pytest.approx(max(seconds, reading), rel=0.02)


def test_the_table_has_every_work_and_the_depth_is_what_fits(daemon):
    lines = run(daemon, "--depth", 100_000, "--rounds", 1, model=MODEL).splitlines()
    labels = ["prefill 40", "decode 5", f"decode at {CONTEXT - 6}", "3 streams", "turn 2 at"]
    assert [line[: len(label)] for line, label in zip(lines[-5:], labels, strict=True)] == labels


@pytest.mark.parametrize(
    ("flag", "work", "fault", "complaint"),
    [
        ("--llama-bench", "decode", "crash", "failed to load model"),
        ("--llama-bench", "decode", "table", "which is no result"),
        ("--llama-bench", "decode", "short", "timed 4 tokens"),
        ("--llama-server", "streams", "crash", "failed to load model"),
        ("--llama-server", "streams", "short", "did not write"),
    ],
)
def test_a_failing_peer_is_explained(daemon, peer, flag, work, fault, complaint):
    assert complaint in run(daemon, "--work", work, flag, peer.program(fault), status=1)


def test_mistakes_are_explained(daemon, tmp_path):
    assert "cannot run" in run(daemon, "--llama-bench", tmp_path / "none", status=1)
    assert "--peer-model" in run(daemon, "--llama-bench", "x", model=MODEL, status=1)
    assert "lower --prompt" in run(daemon, "--prompt", 100_000, status=1)
    assert "--work" in run(daemon, "--work", "sleep", status=2)


def test_an_interrupt_leaves_no_peer_and_no_session(daemon, peer):
    flags = ("--work", "decode", "--llama-bench", peer.program("hang"))
    with subprocess.Popen(command(*flags), env=daemon.env, stdout=subprocess.DEVNULL) as bench:
        try:
            wait_until(lambda: len(peer.runs()) == 3)
            assert daemon.json("status")["sessions"] == 1
        finally:
            bench.send_signal(signal.SIGTERM)
        assert bench.wait(TIMEOUT) == 130
    assert daemon.json("status")["sessions"] == 0


def test_the_plot_draws_each_ratio_to_scale(daemon, peer, tmp_path):
    model = shutil.copy(GGUF, tmp_path / "<a> & b.gguf")
    flags = ("--work", "prefill,decode", "--llama-bench", peer.program(), "--flash-attention", "on")
    measured = report(daemon, *flags, "--rounds", 1, model=model)
    for result, ratio in zip(measured["results"], (3, 1.5), strict=True):
        result["ratio"] |= {"median": ratio, "low": 1, "high": 4}
    (tmp_path / "report").write_text(json.dumps(measured))
    plot = [sys.executable, REPOSITORY / "tools" / "bench" / "plot.py", tmp_path / "report"]
    svg = ElementTree.fromstring(subprocess.run(plot, capture_output=True, check=True).stdout)
    assert {"<a> & b", "3.00", "1.50"} < {text.text for text in svg.findall("{*}text")}
    _, long, short = (float(bar.get("width")) for bar in svg.findall("{*}rect"))
    assert long == pytest.approx(2 * short, abs=0.2)
