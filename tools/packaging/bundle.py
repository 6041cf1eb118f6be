"""Copies the libraries that installed files need into their prefix, and redirects the files."""

# macOS's own Python is 3.9.
from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Protocol


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Binaries(Protocol):
    """One system's format of programs and libraries."""

    magic: bytes

    def needs(self, binary: Path) -> dict[str, Path]:
        """The libraries that it loads and that are not the system's, by the names that it uses."""

    def redirect(self, binary: Path, libraries: dict[str, Path]) -> None:
        """Makes it load these in their place, by relative paths."""


class Elf:
    magic = b"\x7fELF"
    # The C and C++ runtimes, which must match the host's loader and the host app.
    SYSTEM = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+|util))\.so\.\d+")

    def needs(self, binary: Path) -> dict[str, Path]:
        names = run("patchelf", "--print-needed", binary).split()
        found = dict(re.findall(r"^\s*(\S+) => (/.*) \(0x", run("ldd", binary), re.MULTILINE))
        wanted = [name for name in names if not self.SYSTEM.fullmatch(name)]
        if missing := [name for name in wanted if name not in found]:
            sys.exit(f"error: {binary} needs {missing[0]}, which is missing; build it again")
        return {name: Path(found[name]) for name in wanted}

    def redirect(self, binary: Path, libraries: dict[str, Path]) -> None:
        folders = sorted({os.path.relpath(p.parent, binary.parent) for p in libraries.values()})
        if folders:
            run("patchelf", "--set-rpath", ":".join(f"$ORIGIN/{name}" for name in folders), binary)


class MachO:
    magic = b"\xcf\xfa\xed\xfe"

    def needs(self, binary: Path) -> dict[str, Path]:
        commands = run("otool", "-l", binary)

        def values(kind: str) -> list[str]:
            return re.findall(rf"cmd {kind}\n.*\n\s*\w+ (.*) \(offset", commands)

        found = {}
        for name in values(r"LC_(?:LOAD|LOAD_WEAK|REEXPORT)_DYLIB"):
            if name.startswith(("/usr/lib/", "/System/")):
                continue
            # A Homebrew library may count on its loader's search path to find its own siblings.
            places = [name.replace("@rpath", p) for p in (*values("LC_RPATH"), "@loader_path")]
            paths = [Path(p.replace("@loader_path", str(binary.resolve().parent))) for p in places]
            if not (present := [path for path in paths if path.exists()]):
                sys.exit(f"error: {binary} needs {name}, which is missing; build it again")
            found[name] = present[0]
        return found

    def redirect(self, binary: Path, libraries: dict[str, Path]) -> None:
        changes = [
            word
            for name, path in libraries.items()
            for word in ("-change", name, f"@loader_path/{os.path.relpath(path, binary.parent)}")
        ]
        if binary.suffix == ".dylib" and run("otool", "-D", binary).splitlines()[-1][0] == "/":
            changes += ["-id", f"@rpath/{binary.name}"]
        if changes:
            run("install_name_tool", *changes, binary)
        # Apple silicon runs nothing whose signature an edit has broken.
        run("codesign", "--force", "--sign", "-", binary)


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def bundle(prefix: Path, folder: Path, binaries: Binaries) -> list[Path]:
    """Returns the originals of the libraries that it has put in `folder`."""
    prefix, folder = prefix.resolve(), folder.resolve()
    files = [path for path in sorted(prefix.rglob("*")) if path.is_file() and not path.is_symlink()]
    ours = [path for path in files if starts_with(path, binaries.magic)]
    copies = {path: path for path in ours}
    needs = {}
    folder.mkdir(parents=True, exist_ok=True)
    waiting = list(ours)
    while waiting:
        original = waiting.pop()
        needs[original] = binaries.needs(original)
        for name, library in needs[original].items():
            if (real := library.resolve()) not in copies:
                copies[real] = Path(shutil.copyfile(real, folder / Path(name).name))
                waiting.append(real)
    for original, libraries in needs.items():
        bundled = {name: copies[library.resolve()] for name, library in libraries.items()}
        binaries.redirect(copies[original], bundled)
    return sorted(copies.keys() - ours)
