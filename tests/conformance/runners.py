"""How each SDK's runner is started. Each function gives a command, or skips the test."""

from harness import BUILD


def built(name):
    """A runner that CMake builds, as in {"cpp": lambda: built("conformance_cpp")}."""
    program = BUILD / "tests" / "bin" / name
    assert program.exists(), f"{program} is missing; build it, or set ANELM_BUILD_DIR"
    return [program]


RUNNERS = {}
