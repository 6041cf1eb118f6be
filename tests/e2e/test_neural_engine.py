"""The daemon on the simulated Neural Engine, as its clients see it."""

import getpass
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, MODELS, SIMULATOR, is_running, wait_until
from model_calls import Models

MODEL = MODELS / "qwen3"
FAMILIES = sorted(path.parent for path in MODELS.glob("*/config.json"))
PROMPT = "Once upon a time"
GREEDY = ("--raw", "--temperature", 0, "--max-tokens", 12)
LEAN = ("--ane-form", "lean")


class Simulated:
    """A daemon that has the simulator for a Neural Engine."""

    def __init__(self, new_daemon, folder, *flags, backend="auto", weights="fp16", env=None):
        self.faults = folder / "faults"
        self.log = folder / "simulator.log"
        env = {
            "ANELM_E5RT_LIBRARY": SIMULATOR,
            "ANELM_SIM_FAULTS": self.faults,
            "ANELM_SIM_LOG": self.log,
            "ANELM_SIM_COMPILE_PAUSE_MS": 1000,
            "ANELM_ANE_COMPILE_PAUSE": "1s",
            **(env or {}),
        }
        flags = ("--backend", backend, "--weights", weights, "--threads", 1, *flags)
        self.daemon = new_daemon(*flags, env=env)
        self.programs = self.daemon.folder / "state" / "ane"

    def arm(self, *faults):
        self.faults.write_text("".join(f"{fault}\n" for fault in faults))

    def events(self, *kinds):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [event for event in map(json.loads, lines) if event["kind"] in kinds]

    def run(self, *options, model=MODEL, prompt=PROMPT):
        return self.daemon.json("run", model, prompt, *GREEDY, *options)

    def error(self, *options, model=MODEL, prompt=PROMPT):
        return self.daemon.error("run", model, prompt, *GREEDY, *options)

    def residency(self):
        return self.daemon.json("status")["loaded_models"][0]["residency"]

    def restart(self):
        assert self.daemon.stop() == 0
        self.daemon.start()


@pytest.fixture
def simulated(new_daemon, tmp_path):
    """Makes a Simulated, which must break no rule, and overflow only if it was made to."""
    made = []

    def make(*flags, **options):
        folder = tmp_path / f"simulator-{len(made)}"
        folder.mkdir()
        made.append(Simulated(new_daemon, folder, *flags, **options))
        return made[-1]

    yield make
    for each in made:
        assert each.events("violation") == []
        assert each.events("non_finite") == [] or each.events("fault")


@pytest.fixture(scope="module")
def right(daemon):
    """The CPU's reply."""
    return daemon.json("run", MODEL, PROMPT, *GREEDY)["token_ids"]


def test_the_worker_starts_when_needed_and_dies_with_the_daemon(simulated, right):
    ane = simulated()
    status = ane.daemon.json("status")
    assert status["backends"] == ["ane", "cpu"]
    assert not status["neural_engine"]["started"]

    reply = ane.run()
    assert (reply["backend"], reply["fallback_reason"]) == ("ane", "")
    assert reply["token_ids"] == right
    assert ane.residency()["simulated"]
    assert "SIMULATOR" in ane.daemon.ctl("status").stdout

    worker = ane.events("dispatch")[-1]["pid"]
    assert is_running(worker)
    ane.daemon.process.kill()
    ane.daemon.process.wait()
    wait_until(lambda: not is_running(worker))


def test_backend_ane_does_not_start_without_its_runtime(new_daemon, tmp_path):
    env = {"ANELM_E5RT_LIBRARY": tmp_path / "absent.so"}
    daemon = new_daemon("--backend", "ane", env=env, start=False).launch()
    assert daemon.process.wait(60) == 1
    assert "absent.so, which is no file" in daemon.log()


def test_a_runtime_that_does_not_load_steps_down_and_fails_the_selftest(simulated, right):
    ane = simulated(env={"ANELM_E5RT_LIBRARY": MODEL / "config.json"})
    reply = ane.run()
    assert (reply["backend"], reply["token_ids"]) == ("cpu", right)
    assert "Neural Engine" in reply["fallback_reason"]
    report = ane.daemon.ctl("selftest", check=False)
    assert report.returncode == 1
    assert "config.json" not in report.stdout


def test_idle_models_give_up_their_programs_so_that_any_number_can_serve(simulated, copy_model):
    ane = simulated(*LEAN, backend="ane")
    first = ane.run()["token_ids"]
    for model in [*FAMILIES, copy_model("llama2"), copy_model("llama3")]:
        assert ane.run(model=model)["backend"] == "ane"
    assert ane.run()["token_ids"] == first


def test_an_alias_has_its_own_backend_and_unloading_frees_its_programs(
    simulated, right, connect, pb
):
    ane = simulated(*LEAN)
    models = Models(pb, connect(ane.daemon))
    models.alias("plain", MODEL, backend="cpu")
    models.alias("strict", MODEL, backend="ane")
    models.alias("narrow", MODEL, weights="int8")
    for name, backend in (("plain", "cpu"), ("strict", "ane"), (MODEL, "ane")):
        reply = ane.run(model=name)
        assert (reply["backend"], reply["fallback_reason"]) == (backend, "")
        assert reply["token_ids"] == right
    assert "int8" in [part.format for part in models.load("narrow").residency.formats]
    assert models.unload(MODEL) == [str(MODEL)]
    assert ane.daemon.json("status")["neural_engine"]["programs_loaded"] == 0


def test_idle_models_make_room_for_the_neural_engines_copies(simulated, copy_model):
    ane = simulated(*LEAN, env={"ANELM_MODELS_MEMORY": "4M"})
    for index in range(5):
        assert ane.run(model=copy_model("qwen3", str(index)))["backend"] == "ane"
    assert "to make room" in ane.daemon.log()


def test_programs_and_the_faster_form_are_kept_for_the_next_run(simulated, right):
    ane = simulated()

    def first_shapes_checked():
        return ane.daemon.log().count(" form, 8x")

    def first_shapes_compiled():
        return [event for event in ane.events("compile") if "-8x" in event["program"]]

    ane.run()
    assert first_shapes_checked() == 2
    assert ane.programs.stat().st_mode & 0o777 == 0o700
    assert len(first_shapes_compiled()) == 2

    ane.restart()
    assert ane.run()["token_ids"] == right
    assert first_shapes_checked() == 3
    assert len(first_shapes_compiled()) == 2

    next(ane.programs.glob("*/form")).write_bytes(b"\xff\x00")
    ane.restart()
    assert ane.run()["token_ids"] == right
    assert first_shapes_checked() == 5


def test_a_file_of_k_quants_is_served_with_its_memory_and_error_reported(simulated, daemon):
    file = MODELS.parent / "gguf" / "mixed.gguf"
    ane = simulated(*LEAN, backend="ane")
    ours, theirs = (d.json("score", file, PROMPT * 3)["tokens"] for d in (ane.daemon, daemon))
    errors = [a["logprob"] - b["logprob"] for a, b in zip(ours, theirs, strict=True)]
    # The CPU's rounding of inputs moves these logits, whose spread is 1, by up to 3%.
    assert sum(error**2 for error in errors) / len(errors) < 0.04**2

    residency = ane.residency()
    assert (residency["backend"], residency["weights"]) == ("ane", "fp16")
    assert residency["memory_bytes"] > 2 * file.stat().st_size
    assert re.search(r"self-check of \S+mixed.gguf, .* error [\d.]+%", ane.daemon.log())


def test_models_shows_the_share_of_each_format(simulated):
    ane = simulated(weights="int4")
    assert ane.run()["backend"] == "ane"
    formats = ane.residency()["bytes_by_format"]
    share = 100 * formats["int4"] / sum(formats.values())
    assert f"{share:.3g}% int4" in ane.daemon.ctl("models").stdout

    ane.arm("execute-error always")
    assert ane.run()["backend"] == "cpu"
    assert (
        0
        < ane.residency()["fallback_memory_bytes"]
        < ane.daemon.json("models", MODEL)["parameters"]
    )


@pytest.mark.parametrize("fault", ["shift-mask", "wrong-offset"])
def test_the_self_check_catches_a_silent_fault_in_every_family(simulated, fault):
    ane = simulated(backend="ane")
    ane.arm(f"{fault} always")
    for model in FAMILIES:
        error = ane.error(model=model)
        assert error["reason"] == "BACKEND_FAILED"
        assert error["message"].count("the self-check failed") == 2
    ane.arm()
    assert ane.run()["backend"] == "ane"


def test_a_form_that_fails_steps_down_to_the_other_and_says_why(simulated, right):
    ane = simulated(backend="ane")
    ane.run()
    faster = ane.residency()["form"]
    ane.arm(f"shift-mask always path=/{faster}-")
    ane.restart()

    reply = ane.run()
    assert (reply["backend"], reply["token_ids"]) == ("ane", right)
    assert reply["fallback_reason"].startswith(f"{faster} form: the self-check failed")
    assert ane.residency()["form"] != faster


@pytest.mark.parametrize("fault", ["shift-mask", "overflow"])
def test_when_both_forms_fail_the_cpu_serves_and_everything_says_why(simulated, right, fault):
    ane = simulated()
    ane.arm(f"{fault} always")
    reply = ane.run()
    assert (reply["backend"], reply["token_ids"]) == ("cpu", right)
    for text in (
        ane.daemon.ctl("run", MODEL, PROMPT, *GREEDY).stderr,
        ane.daemon.ctl("status").stdout,
        ane.daemon.ctl("models").stdout,
        ane.daemon.json("score", MODEL, PROMPT)["fallback_reason"],
        ane.daemon.log(),
    ):
        assert reply["fallback_reason"] in text
    assert "the self-check failed" in ane.error("--no-fallback")["message"]


def test_a_shape_that_is_compiled_later_is_checked_too(simulated, daemon):
    ane = simulated(*LEAN)
    ane.arm("shift-mask always path=x2048")
    assert ane.run()["backend"] == "ane"
    prompt = "\x01" * 1100
    reply = ane.run(prompt=prompt)
    assert reply["backend"] == "cpu"
    assert "the self-check failed" in reply["fallback_reason"]
    assert reply["token_ids"] == daemon.json("run", MODEL, prompt, *GREEDY)["token_ids"]
    assert ane.run()["backend"] == "ane"


@pytest.mark.parametrize(
    "fault",
    [
        "compile-error",
        "load-error",
        "execute-error",
        "throw",
        "abort",
        "throw at=compile",
        "abort at=load",
        "hang",
        "slow-first-call",
    ],
)
def test_a_fault_while_loading_costs_only_time(simulated, right, fault):
    ane = simulated(*LEAN, backend="ane", env={"ANELM_ANE_TIMEOUT": "1s"})
    ane.arm(fault)
    assert ane.run()["token_ids"] == right
    assert len(ane.events("fault")) == 1
    if fault.endswith("-error"):
        assert ane.daemon.log().count("did not load") == 1


@pytest.mark.parametrize("fault", ["compile-error", "load-error", "abort"])
def test_a_lasting_fault_while_loading_is_a_clear_error_until_it_ends(simulated, right, fault):
    ane = simulated(*LEAN, backend="ane")
    ane.arm(f"{fault} always")
    assert "the Neural Engine cannot serve it" in ane.error()["message"]
    ane.arm()
    assert ane.run()["token_ids"] == right


@pytest.mark.parametrize(
    "faults",
    [
        ["execute-error after=10"],
        ["throw after=10"],
        ["abort after=10"],
        ["hang after=10"],
        ["abort after=10", "load-error"],
        ["abort after=10", "load-error", "compile-error"],
        ["abort after=10", "slow-first-call"],
    ],
    ids=" and ".join,
)
def test_a_fault_in_mid_reply_changes_no_token(simulated, right, faults):
    ane = simulated(*LEAN, backend="ane", env={"ANELM_ANE_TIMEOUT": "2s"})
    ane.run()
    ane.arm(*faults)
    assert ane.run()["token_ids"] == right
    assert len(ane.events("fault")) == len(faults)

    assert ane.daemon.stop() == 0
    kinds = [fault.split()[0] for fault in faults]
    log = ane.daemon.log()
    lost = sum(kind in ("throw", "abort", "hang") for kind in kinds)
    assert log.count("the Neural Engine's worker ") - log.count("started the Neural") == lost
    # A kept program that does not load is compiled anew, so only then can its load fail.
    assert log.count("did not load") == kinds.count("compile-error")
    assert PROMPT not in log


@pytest.mark.parametrize("fault", ["execute-error", "abort", "overflow"])
def test_the_cpu_finishes_a_reply_whose_neural_engine_keeps_failing(simulated, right, fault):
    ane = simulated(*LEAN)
    ane.run()
    assert ane.residency()["fallback_memory_bytes"] == 0
    ane.arm(f"{fault} after=10 always")
    reply = ane.run()
    assert (reply["backend"], reply["token_ids"]) == ("cpu", right)
    assert ane.residency()["fallback_memory_bytes"] > 0
    if fault != "abort":  # a worker that keeps dying is restarted ever more slowly
        assert ane.error("--no-fallback")["reason"] == "BACKEND_FAILED"
    ane.arm()
    assert ane.run()["backend"] == "ane"


@pytest.fixture
def long_model(copy_model):
    """It holds 4,096 tokens, and the conservative form 2,048."""
    model = copy_model("mistral")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 4096}))
    return model


def test_a_conversation_that_outgrows_the_ladder_goes_on_with_the_cpu(simulated, long_model):
    ane = simulated("--ane-form", "conservative")
    nearly_full = {"model": long_model, "prompt": "\x01" * 2043}
    no_end = ("--logit-bias", "291=-100")
    cut = ane.run("--no-fallback", *no_end, **nearly_full)
    assert (cut["backend"], cut["finish_reason"], cut["context_full"]) == ("ane", "length", True)
    assert cut["prompt_tokens"] + cut["generated_tokens"] == 2048

    whole = ane.run(*no_end, **nearly_full)
    assert (whole["backend"], whole["generated_tokens"]) == ("cpu", 12)
    assert not whole["context_full"]
    assert "outgrew the 2048 tokens" in whole["fallback_reason"]
    assert whole["token_ids"][: cut["generated_tokens"]] == cut["token_ids"]
    assert ane.daemon.json("models", long_model)["context_tokens"] == 4096

    too_long = "\x01" * 2100
    assert ane.daemon.json("score", long_model, too_long)["backend"] == "cpu"
    error = ane.error("--no-fallback", model=long_model, prompt=too_long)
    assert error["reason"] == "CONTEXT_OVERFLOW"
    assert "2100" in error["message"]
    assert "2048" in error["message"]


def test_under_backend_ane_the_ladder_is_the_context(simulated, long_model):
    ane = simulated("--ane-form", "conservative", backend="ane")
    assert ane.daemon.json("models", long_model)["context_tokens"] == 2048
    assert ane.error(model=long_model, prompt="\x01" * 2100)["reason"] == "CONTEXT_OVERFLOW"
    assert ane.daemon.json("models", long_model)["context_tokens"] == 2048


def test_the_selftest_passes_and_says_first_that_it_is_no_hardware(simulated):
    ane = simulated()
    report = ane.daemon.ctl("selftest").stdout
    assert report.startswith("SIMULATOR")
    assert report.count("[passed]") == 9
    assert "[unsettled]" in report
    assert " ms" not in report
    assert [path.name for path in ane.programs.glob("*/*")] == ["lock"]


def test_the_selftest_counts_only_the_slots_that_are_in_use(simulated):
    ane = simulated(*LEAN)
    for model in FAMILIES[:5]:
        ane.run(model=model, prompt="a")
    findings = ane.daemon.json("selftest")["findings"]
    assert (findings[0]["id"], findings[0]["outcome"]) == ("reach", "passed")


def test_a_failed_selftest_names_no_user_or_path_and_harms_no_session(simulated, copy_model):
    ane = simulated(*LEAN)
    model = copy_model("qwen3", "my private notes")
    before = ane.run(model=model)
    worker = ane.events("dispatch")[-1]["pid"]
    ane.arm("compile-error path=probe-norm", "abort path=probe-sum", "load-error path=probe-alias")

    done = ane.daemon.ctl("selftest", model, "--json", check=False)
    assert done.returncode == 1
    findings = {finding["id"]: finding for finding in json.loads(done.stdout)["findings"]}
    failed = {name for name, finding in findings.items() if finding["outcome"] == "failed"}
    assert failed == {"norm-range", "matmul-error", "aliased-cache"}
    assert "a qwen3 model of 0.1M parameters" in findings["model-lean"]["question"]
    for private in ("/", "private", PROMPT, ane.daemon.folder.name):
        assert private not in done.stdout
    assert getpass.getuser() not in " ".join(findings[name]["answer"] for name in failed).split()

    assert ane.run(model=model)["token_ids"] == before["token_ids"]
    assert ane.events("dispatch")[-1]["pid"] == worker


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_the_selftest_is_for_admins(new_daemon, short_folder):
    daemon = new_daemon("--socket-mode", "666")
    client = Path(shutil.copy(BUILD / "bin" / "anelmctl", daemon.folder))
    for folder in (short_folder, daemon.folder):
        folder.chmod(0o711)
    error = daemon.error("selftest", executable=client, user=54321)
    assert error["reason"] == "PERMISSION_DENIED"
    assert "the daemon's own user" in error["message"]
