#!/usr/bin/env python3
"""Runs clang-tidy, or a compile for arm64 macOS, on each C++ file that has not passed as it is."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pass_cache import PassCache, parse_depfile

TREES = ("daemon", "client", "tools", "tests")
CLANG_TIDY = "clang-tidy"

# The macOS compile sees these of the host's headers, and none of its C library's.
LIBRARY_HEADERS = (
    *("absl", "benchmark", "brotli", "CLI", "curl", "fmt", "gmock", "google", "grpc", "grpcpp"),
    *("gtest", "histedit.h", "httplib.h", "nlohmann", "openssl", "spdlog", "toml++"),
    *("sqlite3.h", "xxhash.h", "yaml-cpp", "zconf.h", "zip.h", "zipconf.h", "zlib.h"),
)

# Stands in a command for a folder that is the check's own.
SCRATCH = "<scratch>"
DEPFILE = f"{SCRATCH}/inputs.d"

Flags = dict[Path, list[str]]


@dataclass(frozen=True)
class Check:
    source: Path
    command: list[str]
    # Whatever else decides the outcome, apart from the files that the command compiles.
    context: list[str]


def read_flags(root: Path, build: Path) -> Flags:
    """How the build compiles each of our own files."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if any(source.is_relative_to(root / tree) for tree in TREES):
            words = shlex.split(entry["command"])
            flags[source] = [*words[1 : words.index("-o")], "-Wno-unknown-warning-option"]
    return flags


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def tidy_checks(root: Path, build: Path) -> list[Check]:
    version = output_of(CLANG_TIDY, "--version").partition("Default target")[0]
    checks = []
    for source, flags in read_flags(root, build).items():
        files = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(root)]
        settings = [file.read_text() for file in files if file.exists()]
        # clang-tidy drops the usual spelling of -MD.
        command = [CLANG_TIDY, "--quiet", str(source), "--", *flags, f"-Wp,-MD,{DEPFILE}"]
        checks.append(Check(source, command, [version, *settings]))
    return checks


def link_library_headers(build: Path) -> list[str]:
    """Returns the flags that find them."""
    flags = []
    for host in (Path("/usr/include"), *Path("/usr/include").glob(f"{os.uname().machine}-*")):
        folder = build / "macos" / host.name
        folder.mkdir(parents=True, exist_ok=True)
        for name in LIBRARY_HEADERS:
            if (host / name).exists() and not (folder / name).is_symlink():
                (folder / name).symlink_to(host / name)
        flags += ["-isystem", str(folder)]
    return flags


def macos_sources(root: Path, built: Flags) -> Flags:
    """Every file but those for Linux or x86. One that this host omits takes a neighbour's flags."""
    portable = {
        source: flags
        for source, flags in built.items()
        if not any(flag.startswith("-mavx") for flag in flags)
    }
    sources = {}
    for source in sorted(path for tree in TREES for path in (root / tree).rglob("*.cc")):
        if source.stem.endswith("_linux") or (source in built and source not in portable):
            continue
        neighbours = [other for other in sorted(portable) if other.parent == source.parent]
        if not neighbours:
            sys.exit(f"error: nothing in {source.parent} is built; add it to a CMakeLists.txt")
        sources[source] = portable[source if source in portable else neighbours[0]]
    return sources


def macos_checks(root: Path, build: Path) -> list[Check]:
    version = output_of("zig", "version")
    compiler = [
        *("env", f"ZIG_GLOBAL_CACHE_DIR={SCRATCH}", f"ZIG_LOCAL_CACHE_DIR={SCRATCH}"),
        *("zig", "c++", "-target", "aarch64-macos.14.0", *link_library_headers(build)),
    ]
    quickly = ["-O0", "-g0", "-fno-sanitize=undefined"]
    outputs = ["-MD", "-MF", DEPFILE, "-o", f"{SCRATCH}/object.o"]
    return [
        Check(source, [*compiler, *flags, *quickly, *outputs, "-c", str(source)], [version])
        for source, flags in macos_sources(root, read_flags(root, build)).items()
    ]


def run(check: Check, *, root: Path, cache: PassCache) -> str:
    """Returns "cached", "passed" or "failed"."""
    key = [*check.context, *check.command]
    if cache.has_passed(key):
        return "cached"
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        command = [word.replace(SCRATCH, scratch) for word in check.command]
        done = subprocess.run(
            command, cwd=root, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode == 0:
            names = parse_depfile(Path(DEPFILE.replace(SCRATCH, scratch)).read_text())
            cache.record_pass(key, [check.source, *(root / name for name in names)])
    outcome = "failed" if done.returncode else "passed"
    details = done.stdout + done.stderr if done.returncode else ""
    name = check.source.relative_to(root)
    print(f"{outcome} {name} ({time.monotonic() - started:.0f} s)\n{details}", end="", flush=True)
    return outcome


def main() -> int:
    kinds: dict[str, Callable[[Path, Path], list[Check]]] = {
        "tidy": tidy_checks,
        "macos": macos_checks,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("paths", nargs="*", type=Path, help="check only these files or folders")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2])
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    root, build = arguments.root.resolve(), arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.paths] or [root]
    checks = [
        check
        for check in kinds[arguments.kind](root, build)
        if any(check.source.is_relative_to(path) for path in wanted)
    ]
    if not checks:
        parser.error("there is no file to check")
    cache = PassCache(arguments.cache, root)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        counts = Counter(pool.map(partial(run, root=root, cache=cache), checks))
    cache.drop_unused()
    print(
        f"{arguments.kind}: {counts['failed']} of {len(checks)} files failed;"
        f" {counts['cached']} had passed before"
    )
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
