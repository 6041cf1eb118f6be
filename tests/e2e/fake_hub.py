"""A Hugging Face Hub on loopback that serves the tiny models."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import MODELS, TIMEOUT

COMMIT = "0123456789abcdef0123456789abcdef01234567"
TOKEN = "hf_testtoken"
WEIGHTS = "model.safetensors"


def describe(path, data):
    blob_id = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    entry = {"type": "file", "path": path, "size": len(data), "oid": blob_id}
    if path == WEIGHTS or path.endswith(".gguf"):
        entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
    return entry


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        route = r"(?:/api/models)?/((?:[^/]+/)??[^/]+)/(revision|tree|resolve)/([^/?]+)/?([^?]*)"
        repo, action, revision, path = re.match(route, self.path).groups()
        commit = hub.head if revision == "main" else revision
        files = hub.repos.get(repo) if commit == hub.head else hub.history.get(commit)
        if files is None:
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif action == "revision":
            self.answer(200, body=json.dumps({"sha": commit}).encode())
        elif action == "tree":
            self.answer(200, body=json.dumps([describe(*f) for f in files.items()]).encode())
        elif repo == "test/gated" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        else:
            self.send_file(path, files[path])

    def send_file(self, path, data):
        start = int(re.match(r"bytes=(\d+)", self.headers["Range"] or "bytes=0")[1])
        self.server.downloads.append((path, start))
        span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        stall = path == WEIGHTS and not self.server.flowing.is_set()
        self.answer(206 if start else 200, span if start else None, data[start:], stall)

    def answer(self, status, headers=None, body=b"", stall=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        try:
            self.wfile.write(body[: len(body) // 2])
            if stall:
                self.server.stalled.set()
                self.server.flowing.wait(TIMEOUT)
            self.wfile.write(body[len(body) // 2 :])
        except ConnectionError:
            pass  # The daemon gave up the download.

    def log_message(self, *_):
        pass


class FakeHub(ThreadingHTTPServer):
    """Serves test/tiny, and test/gated to the holder of TOKEN.

    While `flowing` is clear, a download of weights stops halfway and sets `stalled`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        files = {path.name: path.read_bytes() for path in (MODELS / "smollm2").iterdir()}
        self.repos = {"test/tiny": files, "test/gated": dict(files)}
        self.head, self.history = COMMIT, {}  # the files of test/tiny's earlier commits
        self.downloads = []  # (file, first byte)
        self.flowing, self.stalled = threading.Event(), threading.Event()
        self.flowing.set()
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def publish(self, changes):
        """Moves main to a new commit in which test/tiny has these files changed."""
        self.history[self.head] = self.repos["test/tiny"]
        self.repos["test/tiny"] = self.repos["test/tiny"] | changes
        self.head = f"{len(self.history):040x}"
        return self.head

    def close(self):
        self.flowing.set()
        self.shutdown()
        self.server_close()
