"""The Python SDK, from its sources."""

import importlib
import sys

import pytest
from harness import REPOSITORY

PROJECT = REPOSITORY / "client" / "python"
SOURCES = PROJECT / "src"


def require():
    """Skips the test unless the SDK's dependencies are installed."""
    for name in ("docstring_parser", "google.protobuf", "h2", "pydantic"):
        pytest.importorskip(name, reason=f"the Python SDK needs {name}")


def command(*arguments):
    """Starts a Python that can import the SDK."""
    require()
    return ["env", f"PYTHONPATH={SOURCES}", sys.executable, *arguments]


def load():
    """The package `anelm`. Call it as a test module is imported, before stubs.py takes the name."""
    require()
    sys.path.insert(0, str(SOURCES))
    return importlib.import_module("anelm")
