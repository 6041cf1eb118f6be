"""The tiny embedding model, and what sentence-transformers makes of it.

tools/fixtures/embedding_model.py writes them.
"""

import json
import math
import shutil

from harness import MODELS

DATA = MODELS.parent / "embedding"
MODEL = DATA / "model"
DIMENSIONS = 32
_EXPECTED = json.loads((DATA / "cases.json").read_text("utf-8"))
TEXTS, CASES = _EXPECTED["texts"], _EXPECTED["cases"]


def variant(folder, files=None):
    """A copy in `folder`. An object's keys join its file's, and anything else replaces the file."""
    shutil.copytree(MODEL, folder)
    for name, content in (files or {}).items():
        path = folder / name
        if isinstance(content, dict) and path.exists():
            content = json.loads(path.read_text("utf-8")) | content
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return folder


def assert_close(vectors, case, tolerance=0.003):
    """The default allows for keys and values in fp16, each with an error of up to 2^-11."""
    for actual, expected in zip(vectors, CASES[case]["vectors"], strict=True):
        assert math.dist(actual, expected) < tolerance * math.hypot(*expected)
