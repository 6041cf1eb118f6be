"""The tiny Core ML bundles, and daemons that run them on the stand-in."""

import array
import json
import math
import shutil

from harness import BUILD, REPOSITORY

STAND_IN = BUILD / "lib" / "libcoreml_sim.so"
BUNDLES = REPOSITORY / "tests" / "data" / "bundles"
LLAMA, QWEN3, MONOLITHIC = BUNDLES / "llama", BUNDLES / "qwen3", BUNDLES / "qwen2-monolithic"
BATCH, CONTEXT = 8, 128
GREEDY = ("--raw", "--temperature", 0, "--max-tokens", 12)


class Expected:
    """What transformers makes of a bundle's model, in float32."""

    def __init__(self, bundle):
        self.tokens = list(array.array("i", (bundle / "expected_tokens.i32").read_bytes()))
        self.logits = array.array("f", (bundle / "expected_logits.f32").read_bytes())
        self.width = len(self.logits) // len(self.tokens)

    def logprobs(self, length, vocabulary=None):
        """After the first `length` tokens, among the first `vocabulary` ids."""
        row = self.logits[(length - 1) * self.width : length * self.width][:vocabulary]
        total = math.log(sum(map(math.exp, row)))
        return [logit - total for logit in row]


class StoodIn:
    """A daemon that has the stand-in for Core ML."""

    def __init__(self, new_daemon, folder, *flags, backend="auto", env=None):
        self.faults, self.log = folder / "faults", folder / "stand-in.log"
        env = {
            "ANELM_COREML_LIBRARY": STAND_IN,
            "ANELM_SIM_FAULTS": self.faults,
            "ANELM_SIM_LOG": self.log,
            **(env or {}),
        }
        self.daemon = new_daemon("--backend", backend, "--threads", 1, *flags, env=env)

    def arm(self, *faults):
        self.faults.write_text("".join(f"{fault}\n" for fault in faults))

    def events(self, *kinds):
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [event for event in map(json.loads, lines) if event["kind"] in kinds]

    def run(self, model, *options, prompt="Once upon a time"):
        return self.daemon.json("run", model, prompt, *GREEDY, *options)

    def error(self, model, *options, prompt="Once upon a time"):
        return self.daemon.error("run", model, prompt, *GREEDY, *options)


def copy_bundle(source, folder, *changes):
    """A copy whose meta.yaml has each (old, new) of `changes` replaced."""
    copy = shutil.copytree(source, folder.resolve() / "bundle")
    text = (copy / "meta.yaml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (copy / "meta.yaml").write_text(text)
    return copy
