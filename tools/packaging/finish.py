"""Readies installed files for packing: bundles their libraries, and adds others' licences."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import bundle
import licences

MANIFEST = Path(__file__).resolve().parents[2] / "daemon/text/bridge/Cargo.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--bundle-into", type=Path, help="the folder for the libraries")
    parser.add_argument("--cargo", type=Path, required=True)
    parser.add_argument("--headers", type=Path, nargs="*", default=[], help="that were compiled in")
    arguments = parser.parse_args()
    os.umask(0o022)
    try:
        bundled = []
        if arguments.bundle_into:
            binaries = bundle.MachO() if sys.platform == "darwin" else bundle.Elf()
            bundled = bundle.bundle(arguments.prefix, arguments.bundle_into, binaries)
        works = licences.packages_of([*bundled, *arguments.headers])
        works += licences.crates_of(MANIFEST, arguments.cargo)
        licences.write(works, arguments.prefix / "share/doc/anelm/third-party")
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}")
    except FileNotFoundError as error:
        sys.exit(f"error: {error.filename} is missing; tools/package installs what packing needs")


if __name__ == "__main__":
    main()
