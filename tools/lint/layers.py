#!/usr/bin/env python3
"""Checks that folders depend one way, and that gRPC and OS conditionals stay where they belong."""

import argparse
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The daemon's folders, lowest first. Each may include only those before it.
ORDER = (
    *("base", "platform", "config", "model", "text", "backend", "worker"),
    *("engine", "hub", "loader", "store", "chat", "rpc"),
)

# The top-level folders that each may include.
TREES = {
    "daemon": {"daemon"},
    "client": {"client"},
    "tools": {"tools", "client"},
    "tests": {"tests", "tools", "client", "daemon"},
}

GRPC_HEADER = re.compile(r"^(grpc|grpcpp|grpc\+\+|google/protobuf)/|\.pb\.h$")
CONCRETE_BACKEND = re.compile(r"daemon/(backend/[^/]+|worker)/")
OS_MACRO = re.compile(
    r"\b(__APPLE__|__MACH__|TARGET_OS_\w+|_*linux_*|__gnu_linux__|__GLIBC__|_*unix_*"
    r"|__\w+BSD__|__ANDROID__|_WIN32|_WIN64)\b"
)
INCLUDE = re.compile(r'\s*#\s*(?:include|import)\s*["<]([^">]+)[">]')
CONDITIONAL = re.compile(r"\s*#\s*(?:el)?if(?:n?def)?\b(.*?)(?://|$)")
SUFFIXES = {".c", ".cc", ".h", ".inc", ".mm"}


def daemon_folder(path: str) -> str | None:
    parts = path.split("/")
    return parts[1] if parts[0] == "daemon" and len(parts) > 2 else None


def rank(path: str) -> int:
    """A daemon file's place in the order. main.cc and its neighbours are above every folder."""
    folder = daemon_folder(path)
    return ORDER.index(folder) if folder in ORDER else len(ORDER)


def may_use_grpc(source: str) -> bool:
    if source.startswith("client/cpp/include/"):
        return False
    return source.startswith(("daemon/rpc/", "client/", "tests/"))


def may_test_the_os(source: str) -> bool:
    return source.startswith("daemon/platform/") or source == "client/cpp/platform.cc"


def include_fault(source: str, header: str) -> str | None:
    tree, header_tree = source.split("/")[0], header.split("/")[0]
    if ".." in header.split("/"):
        return "includes are rooted at the repository"
    if GRPC_HEADER.search(header) and not may_use_grpc(source):
        return "gRPC and Protobuf stay in daemon/rpc/ and inside the SDK"
    if tree == "daemon" and header_tree == "anelm" and not header.endswith(".pb.h"):
        return "daemon/ may not include the SDK"
    if header_tree in TREES and header_tree not in TREES[tree]:
        return f"{tree}/ may not include {header_tree}/"
    if tree != "daemon" or header_tree != "daemon":
        return None
    folder = daemon_folder(source)
    if rank(header) > rank(source):
        return f"daemon/{folder}/ may include only the folders below it"
    if folder == "engine" and daemon_folder(header) == "text":
        return "the engine knows nothing of text"
    backend = CONCRETE_BACKEND.match(header)
    if backend and folder not in ("loader", "worker") and not source.startswith(backend[0]):
        return "only daemon/loader/ and daemon/worker/ name a concrete backend"
    return None


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, each joined to those that a backslash continues it on."""
    start, joined = 1, ""
    for number, line in enumerate(text.split("\n"), start=1):
        joined += line.removesuffix("\\")
        if not line.endswith("\\"):
            yield start, joined
            start, joined = number + 1, ""


def file_faults(root: Path, source: str) -> Iterator[str]:
    folder = daemon_folder(source)
    if folder and folder not in ORDER:
        yield f"{source}:1: give daemon/{folder}/ a place in ORDER, in tools/lint/layers.py"
    for number, line in logical_lines((root / source).read_text("utf-8-sig", errors="replace")):
        if include := INCLUDE.match(line):
            header = include[1]
            beside = posixpath.join(posixpath.dirname(source), header)
            if fault := include_fault(source, beside if (root / beside).is_file() else header):
                yield f"{source}:{number}: includes {header}, but {fault}"
        conditional = CONDITIONAL.match(line)
        macro = OS_MACRO.search(conditional[1]) if conditional else None
        if macro and not may_test_the_os(source):
            yield (
                f"{source}:{number}: tests {macro[0]}, but OS conditionals stay in"
                " daemon/platform/ and client/cpp/platform.cc"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[2])
    root: Path = parser.parse_args().root
    sources = sorted(
        path.relative_to(root).as_posix()
        for tree in TREES
        for path in (root / tree).rglob("*")
        if path.suffix in SUFFIXES
    )
    if not sources:
        parser.error(f"{root} holds no C++ sources; give the repository's root")
    faults = [fault for source in sources for fault in file_faults(root, source)]
    print(*faults, f"Layers: {len(faults)} faults in {len(sources)} files", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
