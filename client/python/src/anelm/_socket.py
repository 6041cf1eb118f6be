"""Finds the daemon's socket, and checks who serves it."""

import errno
import os
import pwd
import socket
import struct
import sys
from dataclasses import dataclass

from anelm._plan import Pause, Plan
from anelm.errors import (
    InvalidRequestError,
    LimitExceededError,
    NoDaemonError,
    UntrustedSocketError,
)

# anelmd keeps to macOS's limit everywhere, though Linux allows a little more.
_MAX_PATH_BYTES = 103
_BACKLOG_TRIES, _BACKLOG_PAUSE = 100, 0.02
_CAUSES = {
    errno.ENOENT: "no such socket",
    errno.ENOTDIR: "no such socket",
    errno.ECONNREFUSED: "nothing listens on it",
    errno.EACCES: "this user has no permission to use it",
    errno.EPERM: "this user has no permission to use it",
    errno.EAGAIN: "its server accepts no connections",
    errno.ENAMETOOLONG: f"too long: a socket's path holds {_MAX_PATH_BYTES} bytes",
}

if sys.platform == "darwin":
    _SERVICE_ACCOUNT = "_anelm"

    def _default_paths() -> list[str]:
        own = os.path.expanduser("~/Library/Application Support/anelm/anelm.sock")
        return [own, "/var/run/anelm.sock"]

    def _peer_uid(connected: socket.socket) -> int:
        # A struct xucred begins with its version, and then the user.
        sol_local, local_peercred, xucred_bytes = 0, 1, 76
        xucred = connected.getsockopt(sol_local, local_peercred, xucred_bytes)
        return int(struct.unpack_from("II", xucred)[1])

else:
    _SERVICE_ACCOUNT = "anelm"

    def _default_paths() -> list[str]:
        paths = [os.path.expanduser("~/.local/state/anelm/anelm.sock"), "/run/anelm/anelm.sock"]
        runtime = os.environ.get("XDG_RUNTIME_DIR")
        return [f"{runtime}/anelm/anelm.sock", *paths] if runtime else paths

    def _peer_uid(connected: socket.socket) -> int:
        ucred = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        return int(struct.unpack("iII", ucred)[1])


@dataclass(frozen=True)
class Search:
    paths: list[str]
    chosen: bool  # by the caller or the environment

    @staticmethod
    def plan(given: str | os.PathLike[str] | None) -> "Search":
        address = os.fspath(given or os.environ.get("ANELM_SOCKET", ""))
        if not address:
            return Search(_default_paths(), chosen=False)
        path = address.removeprefix("unix://" if address.startswith("unix://") else "unix:")
        if not path or "\0" in path:
            raise InvalidRequestError(
                "the socket's address has no path; write it as unix:/path/to/anelm.sock"
            )
        return Search([path], chosen=True)

    def connect(self) -> Plan[socket.socket]:
        """A non-blocking socket to the first server that answers, if that is to be trusted."""
        tried, code = [], 0
        for path in self.paths:
            for _ in range(_BACKLOG_TRIES):
                outcome = _connect(path)
                if not isinstance(outcome, int):
                    return outcome
                if (code := outcome) != errno.EAGAIN:
                    break
                yield Pause(_BACKLOG_PAUSE)
            tried.append(f"{path} ({_CAUSES.get(code) or os.strerror(code)})")
        raise NoDaemonError(f"no daemon answers at {' or '.join(tried)}; {self._remedy(code)}")

    def _remedy(self, code: int) -> str:
        if not self.chosen:
            return (
                "start one with `anelmd`, or have it start on demand with `anelmctl service "
                "install`; `anelmctl doctor` finds other causes"
            )
        if code == errno.ENAMETOOLONG:
            return "start `anelmd` with a shorter --socket, and use that"
        if code in (errno.EACCES, errno.EPERM):
            return "ask its owner for access, or start your own `anelmd` and use its socket"
        return f"start one with `anelmd --socket '{self.paths[0]}'`"


def _connect(path: str) -> socket.socket | int:
    """The socket, or an errno value."""
    try:
        new = socket.socket(socket.AF_UNIX)
    except OSError as error:
        raise LimitExceededError(
            f"cannot open a socket: {error.strerror}; close some files or raise `ulimit -n`"
        ) from None
    try:
        new.setblocking(False)
        new.connect(path)
        _check_server(new, path)
    except OSError as error:
        new.close()
        too_long = error.errno == errno.ENOENT and len(os.fsencode(path)) > _MAX_PATH_BYTES
        return errno.ENAMETOOLONG if too_long or error.errno is None else error.errno
    except BaseException:
        new.close()
        raise
    return new


def _check_server(connected: socket.socket, path: str) -> None:
    # The peer is whoever began to listen. Under socket activation that is the service manager, and
    # launchd is root for every user's jobs, so the socket's owner then tells whose job will answer.
    uid = _peer_uid(connected) or os.stat(path).st_uid
    if uid not in (0, os.geteuid()) and uid != _service_uid():
        raise UntrustedSocketError(
            f"the server at {path} belongs to user {uid}, not to you, root or anelm's service "
            "account, so nothing was sent; start your own `anelmd` and use its socket"
        )


def _service_uid() -> int | None:
    try:
        return pwd.getpwnam(_SERVICE_ACCOUNT).pw_uid
    except KeyError:
        return None
