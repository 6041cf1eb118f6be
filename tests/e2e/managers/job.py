"""What both managers do: keep a program running, or start it when someone connects."""

import contextlib
import select
import signal
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

# Moves the socket from standard input to descriptor 3. The Linux anelmd that these tests run knows
# only systemd's protocol, so launchd's stand-in speaks it too.
HAND_OVER = 'exec 3<&0 </dev/null; export LISTEN_FDS=1 LISTEN_PID=$$; exec "$@"'

# In place of the ten seconds that both managers wait to restart a program.
RESTART_PAUSE = 1


class Refused(Exception):
    """A tool's failure."""

    def __init__(self, status, text):
        super().__init__(text)
        self.status, self.text = status, text + "\n"


@dataclass
class Program:
    words: list
    env: dict
    log: Path
    exit_timeout: int
    account: tuple | None = None  # (uid, gid)


class Job:
    """A program with no socket. After a failure it is started again, in `pause` seconds."""

    def __init__(self, program, pause=None):
        self.program, self.pause = program, pause
        self.process = None
        self.on_demand = True  # whether the manager starts it unasked
        self.signals = []  # sent to any run
        self.lock = threading.RLock()
        self.closed = threading.Event()
        self.thread = threading.Thread(target=self.watch)
        self.thread.start()

    def watch(self):
        while not self.closed.wait(0.02):
            if self.status and self.pause is not None and not self.closed.wait(self.pause):
                with self.lock:
                    if self.on_demand and self.status:
                        self.start()

    def command(self):
        """The words to run, and their standard input."""
        return self.program.words, subprocess.DEVNULL

    @property
    def pid(self):
        with self.lock:
            return self.process.pid if self.process and self.process.poll() is None else 0

    @property
    def status(self):
        """That of the last run, if it has ended."""
        with self.lock:
            return self.process.poll() if self.process else None

    def start(self):
        with self.lock:
            if self.pid:
                return
            program = self.program
            user, group = program.account or (None, None)
            words, stdin = self.command()
            with program.log.open("ab") as log:
                self.process = subprocess.Popen(
                    words,
                    **{"env": program.env, "cwd": "/", "stdin": stdin, "stderr": log},
                    **{"user": user, "group": group, "extra_groups": [] if user else None},
                )

    def send(self, number):
        with self.lock:
            if self.pid:
                self.process.send_signal(number)
                self.signals.append(number)

    def stop(self, patience):
        """SIGTERM, and SIGKILL after `patience`. Connections start nothing meanwhile."""
        with self.lock:
            self.on_demand = False
            self.send(signal.SIGTERM)
        if self.process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(patience)
            self.send(signal.SIGKILL)
            self.process.wait()

    def close(self):
        self.closed.set()
        self.thread.join()
        self.stop(patience=0)


class SocketJob(Job):
    def __init__(self, path, mode, program):
        self.path = path
        path.unlink(missing_ok=True)  # both managers take the path from whoever has it
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(str(path))
        path.chmod(mode)
        self.socket.listen()
        super().__init__(program)

    def watch(self):
        while not self.closed.wait(1 if self.status else 0.02):
            with self.lock:
                if self.on_demand and select.select([self.socket], [], [], 0)[0]:
                    self.start()

    def command(self):
        return ["/bin/sh", "-c", HAND_OVER, "sh", *self.program.words], self.socket

    def close(self):
        super().close()
        self.socket.close()
