#!/usr/bin/env python3
"""Runs clang-tidy, or a compile for arm64 macOS, on the C and C++ files that have changed."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pass_cache import PassCache, parse_depfile

TREES = ("daemon", "client", "tools", "tests")
CLANG_TIDY = "clang-tidy"
ZIG_COMPILERS = {".c": "cc", ".cc": "c++", ".mm": "c++"}

# The macOS compile sees these of the host's headers, and none of its C library's.
LIBRARY_HEADERS = (
    *("absl", "benchmark", "brotli", "CLI", "curl", "fmt", "gmock", "google", "grpc", "grpcpp"),
    *("gtest", "histedit.h", "httplib.h", "nlohmann", "openssl", "spdlog", "toml++"),
    *("sqlite3.h", "xxhash.h", "yaml-cpp", "zconf.h", "zip.h", "zipconf.h", "zlib.h"),
)

# Stands in a command for a folder that is the check's own.
SCRATCH = "<scratch>"
DEPFILE = f"{SCRATCH}/inputs.d"

# Parsing the libraries' headers is most of a check's time, so this many files may share one.
MOST_JOINED = 12

Flags = dict[Path, list[str]]


@dataclass(frozen=True)
class Check:
    source: Path
    command: list[str]
    # Whatever else decides the outcome, apart from the files that the command compiles.
    context: list[str]
    may_join: bool = False


@dataclass(frozen=True)
class Batch:
    """Checks that differ only in their source, run as one translation unit."""

    checks: list[Check]

    def command(self) -> list[str]:
        *others, last = self.checks
        return [*last.command, *(word for c in others for word in ("-include", str(c.source)))]

    def key(self) -> list[str]:
        return [*self.checks[0].context, *self.command()]

    def halves(self) -> list["Batch"]:
        middle = len(self.checks) // 2
        return [Batch(self.checks[:middle]), Batch(self.checks[middle:])] if middle else []

    def has_passed(self, cache: PassCache) -> bool:
        halves = self.halves()
        return cache.has_passed(self.key()) or (
            bool(halves) and all(half.has_passed(cache) for half in halves)
        )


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
        checks.append(Check(source, command, [version, *settings], may_join=True))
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
    files = (path for tree in TREES for path in (root / tree).rglob("*"))
    on_disk = {path for path in files if path.suffix in (".cc", ".mm")}
    for source in sorted(on_disk | {source for source in built if source.suffix == ".c"}):
        if source.stem.endswith("_linux") or (source in built and source not in portable):
            continue
        neighbours = [other for other in sorted(portable) if other.parent == source.parent]
        if not neighbours:
            sys.exit(f"error: nothing in {source.parent} is built; add it to a CMakeLists.txt")
        sources[source] = portable[source if source in portable else neighbours[0]]
        if source.suffix == ".mm":
            # zig has no frameworks, so we declare what we use of them.
            declarations = root / "tools/lint/apple"
            sources[source] = [*sources[source], "-fobjc-arc", "-isystem", str(declarations)]
    return sources


def macos_checks(root: Path, build: Path) -> list[Check]:
    version = output_of("zig", "version")
    zig = ["env", f"ZIG_GLOBAL_CACHE_DIR={SCRATCH}", f"ZIG_LOCAL_CACHE_DIR={SCRATCH}", "zig"]
    target = ["-target", "aarch64-macos.14.0", *link_library_headers(build)]
    compilers = {suffix: [*zig, verb, *target] for suffix, verb in ZIG_COMPILERS.items()}
    quickly = ["-O0", "-g0", "-fno-sanitize=undefined"]
    outputs = ["-MD", "-MF", DEPFILE, "-o", f"{SCRATCH}/object.o"]
    # Joined, a file could lean on a header that its neighbour includes. Only tests take that risk.
    return [
        Check(
            source,
            [*compilers[source.suffix], *flags, *quickly, *outputs, "-c", str(source)],
            [version],
            may_join=source.is_relative_to(root / "tests"),
        )
        for source, flags in macos_sources(root, read_flags(root, build)).items()
    ]


def batches(checks: list[Check]) -> list[Batch]:
    alike = defaultdict(list)
    for check in sorted(checks, key=lambda check: check.source):
        words = [word for word in check.command if word != str(check.source)]
        alike[(check.source.parent if check.may_join else check.source, *words)].append(check)
    return [
        Batch(group[start : start + MOST_JOINED])
        for group in alike.values()
        for start in range(0, len(group), MOST_JOINED)
    ]


def run(batch: Batch, *, root: Path, cache: PassCache) -> Counter[str]:
    """Counts its files as "cached", "passed" or "failed"."""
    sources = [check.source for check in batch.checks]
    if batch.has_passed(cache):
        return Counter(cached=len(sources))
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        command = [word.replace(SCRATCH, scratch) for word in batch.command()]
        done = subprocess.run(
            command, cwd=root, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode == 0:
            names = parse_depfile(Path(DEPFILE.replace(SCRATCH, scratch)).read_text())
            cache.record_pass(batch.key(), [*sources, *(root / name for name in names)])
    details = done.stdout + done.stderr if done.returncode else ""
    # Two files may use one private name. A finding of clang-tidy's own is no such accident.
    only_findings = CLANG_TIDY in command and "[clang-diagnostic-" not in details
    if done.returncode and batch.halves() and not only_findings:
        return sum((run(half, root=root, cache=cache) for half in batch.halves()), Counter())
    outcome = "failed" if done.returncode else "passed"
    name = " ".join([str(sources[0].relative_to(root)), *(source.name for source in sources[1:])])
    print(f"{outcome} {name} ({time.monotonic() - started:.0f} s)\n{details}", end="", flush=True)
    return Counter({outcome: len(sources)})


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
        counts = sum(pool.map(partial(run, root=root, cache=cache), batches(checks)), Counter())
    cache.drop_unused()
    print(
        f"{arguments.kind}: {counts['failed']} of {len(checks)} files failed;"
        f" {counts['cached']} had passed before"
    )
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
