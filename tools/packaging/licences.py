"""Gathers the licences of others' code that a package holds."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bundle import run

LICENCE_FILE = re.compile(r"licen[cs]e|unlicense|copying|copyright|notice", re.IGNORECASE)
COMMON_LICENCE = re.compile(r"/usr/share/common-licenses/[\w.+-]*\w")

PREFACE = """\
anelm's programs and libraries hold, or come with, code from the works below. Each folder here has
one work's licences. Rust's standard library is used under the Apache License 2.0, as anelm is.

A bundled library is its packager's build, with only its search path changed, and you may replace
it with your own. Some are under the LGPL: whoever passes those on must also offer their source.

"""


@dataclass(frozen=True)
class Work:
    name: str
    source: str  # where its source is, for people to read
    files: dict[str, Path]  # by the names that the copies get


def licence_files(folder: Path, *patterns: str) -> dict[str, Path]:
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {
        "-".join(path.relative_to(folder).parts): path
        for path in paths
        if path.is_file() and LICENCE_FILE.match(path.name)
    }


def debian_packages_of(files: list[Path]) -> list[Work]:
    # /lib is a link to /usr/lib, and dpkg knows each file under just one of the two.
    patterns = [f"*{str(file).removeprefix('/usr')}" for file in files]
    owners = {line.split(": ")[0] for line in run("dpkg-query", "-S", *patterns).splitlines()}
    form = "${Package} ${source:Package} ${source:Version}\n"
    works = {}
    for line in run("dpkg-query", "-W", "-f", form, *sorted(owners)).splitlines():
        package, source, version = line.split()
        notice = Path("/usr/share/doc", package, "copyright")
        texts = map(Path, COMMON_LICENCE.findall(notice.read_text(errors="replace")))
        found = {path.name: path for path in (notice, *texts) if path.exists()}
        works[source] = Work(source, f"apt-get source {source}={version}", found)
    return list(works.values())


def homebrew_package_of(file: Path) -> Work:
    for keg in file.parents:
        if keg.parent.parent.name == "Cellar":
            source = f"Homebrew's formula {keg.parent.name}, version {keg.name}"
            return Work(keg.parent.name, source, licence_files(keg, "*"))
    sys.exit(f"error: the licence of {file} is unknown; build with Debian's or Homebrew's packages")


def packages_of(files: list[Path]) -> list[Work]:
    """The system packages that own these files."""
    real = [file.resolve() for file in files]
    if shutil.which("dpkg-query") and sys.platform != "darwin":
        return debian_packages_of(real)
    return list({work.name: work for work in map(homebrew_package_of, real)}.values())


def crates_of(manifest: Path, cargo: Path) -> list[Work]:
    """The crates that a build for this machine uses."""
    os.environ.setdefault("RUSTC", str(cargo.with_name("rustc")))
    host = run(cargo, "--version", "--verbose").partition("host: ")[2].split()[0]
    flags = ("--locked", "--format-version=1", f"--filter-platform={host}")
    metadata = json.loads(run(cargo, "metadata", *flags, "--manifest-path", manifest))
    works = []
    for crate in metadata["packages"]:
        if crate["source"] is not None:
            name = f"{crate['name']}-{crate['version']}"
            # A crate that wraps a C library has that one's licence a level down.
            files = licence_files(Path(crate["manifest_path"]).parent, "*", "*/*")
            works.append(Work(name, f"the Rust crate, under {crate['license']}", files))
    return works


def write(works: list[Work], folder: Path) -> None:
    lines = []
    for work in sorted(works, key=lambda work: work.name):
        (folder / work.name).mkdir(parents=True)
        for name, path in work.files.items():
            shutil.copyfile(path, folder / work.name / name)
        lack = "" if work.files else " (it comes with no licence file)"
        lines.append(f"{work.name}: {work.source}{lack}\n")
    (folder / "README").write_text(PREFACE + "".join(lines), encoding="utf-8")
