"""Private anelmd and llama-server processes, behind the little that service.py asks of both."""

import http.client
import importlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ANELM_BUILD_DIR", ROOT / "build")) / "bin"

# Yields once for each piece of a reply.
Ticks = Generator[None, None, None]
HangUp = Callable[[], object]


def generate_stubs(folder: Path) -> SimpleNamespace:
    """Every message and stub class of anelm.v1."""
    sources = sorted((ROOT / "proto").glob("anelm/v1/*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    subprocess.run([*protoc, *outputs, *map(str, sources)], check=True)
    sys.path.insert(0, str(folder))
    names: dict[str, Any] = {}
    for source in sources:
        for suffix in ("_pb2", "_pb2_grpc"):
            names.update(vars(importlib.import_module(f"anelm.v1.{source.stem}{suffix}")))
    return SimpleNamespace(**names)


class Server:
    """A process that can be killed and started again. Its figures come from Linux's /proc."""

    name: str

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.command = list(map(str, command))
        self.log = log
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        while not self.serves():
            if self.process.poll() is not None:
                raise SystemExit(f"{self.name} ended:\n{self.log.read_text()}")
            time.sleep(0.005)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def cpu_seconds(self) -> float:
        # The clock that clock_getcpuclockid() gives.
        return time.clock_gettime((~self.process.pid << 3) | 2)

    def wait_until_idle(self, seconds: float) -> float:
        """Gives the end of the last 5 ms in which it used over a tenth of a core."""
        last_busy = time.perf_counter()
        while time.perf_counter() < last_busy + seconds:
            before = self.cpu_seconds()
            time.sleep(0.005)
            if self.cpu_seconds() - before > 0.0005:
                last_busy = time.perf_counter()
        return last_busy

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def serves(self) -> bool:
        raise NotImplementedError

    def stream(self, app: str, prompt: list[int], tokens: int) -> tuple[Ticks, HangUp]:
        """Sends a greedy request that ends only at its length."""
        raise NotImplementedError


class Anelm(Server):
    name = "anelm"

    def __init__(self, pb: SimpleNamespace, folder: Path, model: str, *flags: object) -> None:
        folder.mkdir(exist_ok=True)
        self.pb = pb
        self.model = model
        self.socket = folder / "socket"
        places = ["--config", os.devnull, "--socket", self.socket, "--state-dir", folder / "state"]
        choices = ["--backend", "cpu", "--weights", "int8"]
        super().__init__([BIN / "anelmd", *places, *choices, *flags], folder / "log")

    def serves(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(self.socket)) != 0:
                return False
        options = [("grpc.use_local_subchannel_pool", 1)]
        channel = importlib.import_module("grpc").insecure_channel(f"unix:{self.socket}", options)
        self.admin = self.pb.AdminServiceStub(channel)
        self.inference = self.pb.InferenceServiceStub(channel)
        self.models = self.pb.ModelServiceStub(channel)
        self.sessions = self.pb.SessionServiceStub(channel)
        return bool(self.status().version)

    def status(self) -> Any:
        return self.admin.GetStatus(self.pb.GetStatusRequest())

    def generate(self, tokens: int, app: str = "bench", **fields: object) -> Any:
        plain = {"sampling": {"temperature": 0}, "ignore_end_tokens": True, "no_speculation": True}
        request = self.pb.GenerateRequest(max_tokens=tokens, **{**plain, **fields})
        return self.inference.Generate(request, metadata=[("anelm-app", app)])

    def stream(self, app: str, prompt: list[int], tokens: int) -> tuple[Ticks, HangUp]:
        call = self.generate(tokens, app, model=self.model, input={"tokens": {"ids": prompt}})
        return (None for event in call if event.HasField("delta")), call.cancel


class Llama(Server):
    name = "llama-server"

    def __init__(self, program: Path, gguf: Path, folder: Path, threads: int) -> None:
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        address = ["--host", "127.0.0.1", "--port", self.port, "--offline"]
        super().__init__([program, "-m", gguf, "-t", threads, *address], folder / "llama.log")

    def serves(self) -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.HTTPStatus.OK
        except OSError:
            return False
        finally:
            connection.close()

    def stream(self, app: str, prompt: list[int], tokens: int) -> tuple[Ticks, HangUp]:
        body = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "ignore_eos": True}
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", "/completion", json.dumps({**body, "stream": True, "user": app}))
        line = connection.sock

        def ticks() -> Ticks:
            for event in connection.getresponse():
                if event.startswith(b"data:"):
                    yield

        return ticks(), lambda: line.shutdown(socket.SHUT_RDWR)
