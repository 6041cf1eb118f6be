#!/usr/bin/env python3
"""Times anelmd and llama-server from process start to first token, and gives their peak memory.

Both have loaded the file before. They run by turns, each with a 27-token prompt, and llama-server
gets a context of only 512 tokens, since it allocates all of it. Needs Linux, grpcio and
grpcio-tools.
"""

import argparse
import contextlib
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from servers import Anelm, Llama, Server, generate_stubs
from service import Figures, first_token_seconds, random_tokens, report


def start_up(start: Callable[[], Server]) -> Figures:
    started = time.perf_counter()
    with contextlib.closing(start()) as server:
        seconds = time.perf_counter() - started + first_token_seconds(server, random_tokens(27))
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", status)
    return {"start to first token, s": seconds, "peak resident, MiB": int(kibibytes) / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, help="a quantised file")
    parser.add_argument("--llama-server", type=Path, required=True, metavar="PROGRAM")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ["LLAMA_ARG_CTX_SIZE"] = "512"

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, gguf = Path(name), args.gguf.resolve()
        pb = generate_stubs(folder)

        def start_anelm() -> Anelm:
            return Anelm(pb, folder / "anelm", str(gguf))

        with contextlib.closing(start_anelm()) as first:
            first_token_seconds(first, random_tokens(8))
            threads = first.status().threads
            # Stopping in good order lets it finish writing the packed weights.
            first.process.terminate()
            first.process.wait()
        starters: dict[str, Callable[[], Server]] = {
            Anelm.name: start_anelm,
            Llama.name: lambda: Llama(args.llama_server, gguf, folder, threads),
        }
        start_up(starters[Llama.name])
        rounds = [{n: start_up(start) for n, start in starters.items()} for _ in range(args.rounds)]
    for server in starters:
        report(server, [figures[server] for figures in rounds])


if __name__ == "__main__":
    main()
