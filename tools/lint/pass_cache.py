"""Remembers which checks of a source file passed, by the content of every file that they read."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

ROOT_MARK = "<root>"
KEEP_SECONDS = 30 * 24 * 3600


def parse_depfile(text: str) -> list[str]:
    """The prerequisites of the one make rule that a compiler's -MD writes."""
    words = re.findall(r"(?:\\[ #]|\S)+", text.replace("\\\n", " ").partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


class PassCache:
    """Entries hold for any clone, wherever it is. Threads and processes may share the folder.

    A check is named by strings that cover all but its input files: tool, settings and command.
    Each file is read once, so make a new object after files change.
    """

    def __init__(self, folder: Path, root: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._root = str(root)
        self._root_pattern = re.compile(re.escape(self._root) + r'(?=[/"]|$)')
        self._digests: dict[str, str] = {}
        self._opened = time.time()

    def has_passed(self, check: Sequence[str]) -> bool:
        listing = self._entry(check)
        try:
            marker = self._marker(check, listing.read_text().splitlines())
            os.utime(marker)
            os.utime(listing)
        except FileNotFoundError:
            return False
        return True

    def record_pass(self, check: Sequence[str], inputs: Sequence[Path]) -> None:
        # The check may have seen other content than we would hash.
        if any(path.stat().st_mtime > self._opened for path in inputs):
            return
        names = sorted({self._portable(str(path.resolve())) for path in inputs})
        self._marker(check, names).touch()
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as listing:
            listing.write("\n".join(names))
        Path(listing.name).replace(self._entry(check))

    def drop_unused(self) -> None:
        for entry in self._folder.iterdir():
            try:
                if entry.stat().st_mtime < self._opened - KEEP_SECONDS:
                    entry.unlink()
            except FileNotFoundError:
                continue

    def _portable(self, text: str) -> str:
        return self._root_pattern.sub(ROOT_MARK, text)

    def _entry(self, parts: Sequence[str]) -> Path:
        text = "\0".join(self._portable(part) for part in parts)
        return self._folder / hashlib.sha256(text.encode()).hexdigest()

    def _marker(self, check: Sequence[str], names: Sequence[str]) -> Path:
        return self._entry([*check, "read", *names, *map(self._digest, names)])

    def _digest(self, name: str) -> str:
        if name not in self._digests:
            content = Path(name.replace(ROOT_MARK, self._root)).read_bytes()
            self._digests[name] = hashlib.sha256(content).hexdigest()
        return self._digests[name]
