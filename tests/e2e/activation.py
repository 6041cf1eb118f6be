"""Starts daemons through their socket, under the real systemd-socket-activate."""

import shutil
import socket
import subprocess

from harness import ANELMD, Daemon

ACTIVATOR = shutil.which("systemd-socket-activate")


class ActivatedDaemon(Daemon):
    """The test holds the listening socket, as systemd does, so that it outlives each daemon."""

    def __init__(self, parent, *flags, env=None):
        super().__init__(parent, *flags, env=env)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self.socket)
        self.listener.listen(128)

    def launch(self):
        """Starts a process that becomes anelmd when a client connects."""
        # The daemon must learn its socket's path from the socket.
        passed = [f"--setenv={name}" for name in self.env if name != "ANELM_SOCKET"]
        hand_over = 'exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"'
        command = ["/bin/sh", "-c", hand_over, "sh", ACTIVATOR, *passed, ANELMD, *self.flags]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, env=self.env, stdin=self.listener, stderr=log)
        return self

    def close(self):
        with self.listener:
            super().close()
