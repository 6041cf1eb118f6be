"""What a daemon holds of memory, threads and descriptors, as /proc tells it."""

import contextlib
import os
import re
import statistics
import time
from collections import Counter
from pathlib import Path

from harness import TIMEOUT

# gRPC starts these as the load asks, up to a number of its own, and keeps some.
GRPC_POOLS = {"default-executo", "event_engine", "grpc_global_tim"}


def levels_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value.split() for name, value in (line.split(":", 1) for line in lines)}
    return {
        "KiB": int(status["RssAnon"][0]),
        "threads": int(status["Threads"][0]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def early_and_late(levels, name):
    """The medians of the second quarter and of the last."""
    quarter = len(levels) // 4
    return [
        statistics.median(level[name] for level in levels[start : start + quarter])
        for start in (quarter, 3 * quarter)
    ]


def holdings_of(pid):
    """Threads by name, and descriptors by what they refer to."""
    held = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (name := (task / "comm").read_text().strip()) not in GRPC_POOLS:
                held["thread", name] += 1
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held["descriptor", re.sub(r":\[\d+\]$", "", os.readlink(descriptor))] += 1
    return held


def await_return_to(earlier, pid):
    deadline = time.monotonic() + TIMEOUT
    while more := holdings_of(pid) - earlier:
        assert time.monotonic() < deadline, f"the daemon still holds {more}"
        time.sleep(0.1)
