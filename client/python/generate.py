#!/usr/bin/env python3
"""Writes the derived files: api.binpb from proto/, and async_client.py from client.py.

Needs protoc and ruff. With --check it writes nothing, and fails if either is out of date.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent / "src" / "anelm"
PROTO = PACKAGE.parents[3] / "proto"
HEADER = '"""The SDK for asyncio. generate.py writes this file from client.py."""'
TO_ASYNC = {
    r"\A.*": HEADER,
    r"\b(Client|Session|Reply)\b": r"Async\1",
    r"`with`": "`async with`",
    r"def __iter__": "def __aiter__",
    r"def __(next|enter|exit)__": r"async def __a\1__",
    r"StopIteration": "StopAsyncIteration",
    r"def (?!_|(?:id|name|stream|cancel|close)\()": "async def ",
    r"(self\._run|Run\(.*\))\.(next|finish)\(\)": r"await \1.\2_async()",
    r"self\.(stream\(.*\)\.wait|send|generate)\(": r"await \g<0>",
}


def descriptors() -> bytes:
    sources = sorted(str(path.relative_to(PROTO)) for path in PROTO.glob("anelm/v1/*.proto"))
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["protoc", "-I.", f"-o{output.name}", *sources], cwd=PROTO, check=True)
        return Path(output.name).read_bytes()


def async_client() -> bytes:
    source = (PACKAGE / "client.py").read_text(encoding="utf-8")
    for pattern, replacement in TO_ASYNC.items():
        source = re.sub(pattern, replacement, source)
    formatter = [sys.executable, "-m", "ruff", "format", "-"]
    return subprocess.check_output(formatter, input=source.encode(), cwd=PACKAGE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for name, content in {"api.binpb": descriptors(), "async_client.py": async_client()}.items():
        if not check:
            (PACKAGE / name).write_bytes(content)
        elif (PACKAGE / name).read_bytes() != content:
            sys.exit(f"{PACKAGE / name} is out of date; run {sys.executable} {__file__}")


if __name__ == "__main__":
    main()
