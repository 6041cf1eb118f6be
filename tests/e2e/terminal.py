"""Runs anelmctl as a person does, on a terminal."""

import fcntl
import os
import select
import subprocess
import termios
import time

from harness import ANELMCTL, TIMEOUT, arguments_of


class Terminal:
    """A process whose controlling terminal we type on. `shown` is all that it has printed."""

    def __init__(self, daemon, *arguments, program=ANELMCTL, env=None, **streams):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, 100))
        self.process = subprocess.Popen(
            [program, *arguments_of(arguments)],
            env=daemon.env | {"TERM": "xterm"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave) | streams,
        )
        daemon.clients.append(self.process)
        os.close(slave)
        self.shown = b""
        self.position = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        os.close(self.master)

    def echoes(self):
        return bool(termios.tcgetattr(self.master)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, deadline):
        ready, _, _ = select.select([self.master], [], [], max(0, deadline - time.monotonic()))
        assert ready and time.monotonic() < deadline, f"timed out at {self.shown[-500:]}"
        try:
            data = os.read(self.master, 65536)
        except OSError:  # Linux's way to say that the other side has closed.
            data = b""
        self.shown += data
        return data

    def expect(self, text):
        """Waits for `text` to appear after the last that was expected."""
        deadline = time.monotonic() + TIMEOUT
        while (found := self.shown.find(text.encode(), self.position)) < 0:
            assert self.read(deadline), f"ended without {text!r}: {self.shown[-500:]}"
        self.position = found + len(text.encode())

    def wait(self):
        deadline = time.monotonic() + TIMEOUT
        while self.read(deadline):
            pass
        return self.process.wait(TIMEOUT)
