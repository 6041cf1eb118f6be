"""When a call is tried again."""

import time

from anelm._api import Proto, method_name
from anelm._plan import Pause, Plan
from anelm.errors import (
    ConnectionLostError,
    Error,
    NoDaemonError,
    SessionBusyError,
    ShuttingDownError,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.2
# A request that kills the daemon must not go on killing its successors.
_MAX_LOST_CONNECTIONS = 2
_ALWAYS_REPEATABLE = {
    *("Tokenize", "Detokenize", "Score", "Embed", "GetSession", "ListSessions", "ListModels"),
    *("GetModel", "PullModel", "LoadModel", "SetAlias", "ListAliases", "GetStatus"),
}


def is_repeatable(request: Proto) -> bool:
    """Whether a request that reaches the daemon twice does, and answers, as if it had come once."""
    match name := method_name(request):
        case "Generate" | "AppendSession":
            return bool(request.request_id or not request.session)
        case "RewindSession":
            return not request.point.HasField("turns_back")
    return name in _ALWAYS_REPEATABLE


class Retry:
    """The tries of one call. `patience` is how long a daemon that went away is waited for."""

    def __init__(self, repeatable: bool, patience: float, deadline: float | None) -> None:
        self._repeatable = repeatable
        self._patience = patience
        self._deadline = deadline
        self._loss: Error | None = None  # the first, after which the call may have taken effect
        self._lost_at = 0.0
        self._lost_connections = 0
        self._pause = _FIRST_PAUSE

    def recover(self, error: Error, absent_since: float | None, busy_until: float) -> Plan[None]:
        """Returns when it is time for the next try, and else raises what the caller should see.

        `absent_since` is when the client first missed a daemon that it had reached before. Until
        `busy_until`, the session may be busy only with a call that the client has hung up on.
        """
        now = time.monotonic()
        if isinstance(error, ConnectionLostError | ShuttingDownError):
            self._lost_connections += isinstance(error, ConnectionLostError)
            if not self._repeatable or self._lost_connections > _MAX_LOST_CONNECTIONS:
                raise error
            if self._loss is None:
                self._loss, self._lost_at = error, now
        elif not isinstance(error, NoDaemonError | SessionBusyError):
            raise error

        # After a loss, what keeps a session busy may be this very call's last try.
        if self._loss is not None:
            end = self._lost_at + self._patience
        elif isinstance(error, SessionBusyError):
            end = busy_until
        else:
            end = now if absent_since is None else absent_since + self._patience
        if now >= end or (self._deadline is not None and now + self._pause >= self._deadline):
            raise self._loss or error
        yield Pause(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
