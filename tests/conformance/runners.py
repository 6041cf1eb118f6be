"""How each SDK's runner is started. Each function gives a command, or skips the test."""

from pathlib import Path

import python_sdk
from harness import BUILD
from sdk_programs import go_programs, node_programs

HERE = Path(__file__).parent


def built(name):
    """A runner that CMake builds, as in {"cpp": lambda: built("conformance_cpp")}."""
    program = BUILD / "tests" / "bin" / name
    assert program.exists(), f"{program} is missing; build it, or set ANELM_BUILD_DIR"
    return [program]


RUNNERS = {
    "python": lambda: python_sdk.command(HERE / "python" / "blocking_runner.py"),
    "python-asyncio": lambda: python_sdk.command(HERE / "python" / "asyncio_runner.py"),
    "node": lambda: ["node", node_programs() / "test" / "conformance.js"],
    "go": lambda: [go_programs("./internal/conformance") / "conformance"],
    "cpp": lambda: built("conformance_cpp"),
    "c": lambda: built("conformance_c"),
}
