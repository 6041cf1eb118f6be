"""Stands between a client and the daemon, and can lose the answer to a call."""

import contextlib
import socket
import socketserver
import threading

FRAME_HEADER_BYTES = 9
HEADERS, END_STREAM = 1, 1


def copy_requests(client, daemon):
    with contextlib.suppress(OSError):
        while data := client.recv(65536):
            daemon.sendall(data)
    with contextlib.suppress(OSError):
        daemon.shutdown(socket.SHUT_RDWR)


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            daemon.connect(self.server.target)
            threading.Thread(target=copy_requests, args=(self.request, daemon), daemon=True).start()
            with daemon.makefile("rb") as frames:
                self.copy_answers(frames)
        with contextlib.suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def copy_answers(self, frames):
        """Passes HTTP/2 frames on. A lost answer ends with its trailers; stream 0 is no call's."""
        while len(header := frames.read(FRAME_HEADER_BYTES)) == FRAME_HEADER_BYTES:
            payload = frames.read(int.from_bytes(header[:3]))
            if not self.server.losing.is_set() or int.from_bytes(header[5:]) == 0:
                self.request.sendall(header + payload)
            elif header[3] == HEADERS and header[4] & END_STREAM:
                self.server.losing.clear()
                return


class Relay(socketserver.ThreadingUnixStreamServer):
    """Serves `path` from the daemon at `target`. Set `losing` to lose the next answer."""

    daemon_threads = True

    def __init__(self, path, target):
        super().__init__(str(path), Handler)
        self.target = str(target)
        self.losing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def close(self):
        self.shutdown()
        self.server_close()
