"""Carries calls to the daemon, repeats those that can be, and turns failures into Error."""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Callable
from urllib.parse import unquote

from anelm import _api
from anelm._api import Proto
from anelm._connection import Connection, lost
from anelm._plan import Plan
from anelm._retry import Retry, is_repeatable
from anelm._socket import Search
from anelm.errors import (
    DeadlineExceededError,
    Error,
    InternalError,
    InvalidRequestError,
    LimitExceededError,
    NoDaemonError,
    UnimplementedError,
)

_MAX_APP_BYTES = 128
# An idle daemon may exit, but no sooner than a second after its last call. A call that it would
# lose on an old connection reaches its successor on a new one.
_LONGEST_REST = 0.5
# All Python programs of a user share one quota of connections.
_MAX_IDLE = 4
# How long the daemon may take to notice a hang-up, which the next call can overtake.
_HANG_UP_GRACE = 2.0
# gRPC's timeouts have eight digits, here of milliseconds. Only the client keeps a longer one.
_MAX_TIMEOUT_MS = 99_999_999
_YEAR = 365 * 24 * 3600.0
_OK, _CANCELLED, _DEADLINE_EXCEEDED, _EXHAUSTED, _UNIMPLEMENTED = "0", "1", "4", "8", "12"
_UNAVAILABLE = "14"


class Transport:
    """Thread-safe without a lock, so that it also survives a fork()."""

    def __init__(
        self,
        socket: str | os.PathLike[str] | None,
        app: str,
        timeout: float | None,
        no_downloads: bool,
        reconnect_timeout: float,
    ) -> None:
        if len(app) > _MAX_APP_BYTES or not (app.isascii() and app.isprintable()):
            raise InvalidRequestError(
                f"an app's label holds up to {_MAX_APP_BYTES} printable ASCII characters; choose "
                "one like com.example.notes"
            )
        self.headers = [("anelm-app", app)] if app else []
        if no_downloads:
            self.headers.append(("anelm-no-downloads", "1"))
        self.timeout = timeout
        self.reconnect_timeout = reconnect_timeout
        self.absent_since: float | None = None
        self.busy_until: dict[str, float] = {}  # by session: see Retry.recover()
        self._search = Search.plan(socket)
        self._reached = False
        self._idle: deque[tuple[Connection, float]] = deque(maxlen=_MAX_IDLE)

    def new_request_id(self) -> str:
        """Makes a change to a session safe to repeat. Empty if this client repeats nothing."""
        return os.urandom(16).hex() if self.reconnect_timeout > 0 else ""

    def unary(self, request: Proto, timeout: float | None) -> Plan[Proto]:
        with contextlib.closing(Call(self, request, timeout)) as call:
            return (yield from call.read(is_last=lambda _: True))

    def take(self) -> Plan[Connection]:
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _LONGEST_REST and connection.is_reusable():
                    return connection
                connection.close()
        try:
            connection = Connection((yield from self._search.connect()))
        except NoDaemonError:
            if self._reached:
                self.absent_since, self._reached = time.monotonic(), False
            raise
        self._reached = True
        return connection

    def give_back(self, connection: Connection) -> None:
        self._idle.append((connection, time.monotonic()))

    def note_hang_up(self, session: str) -> None:
        now = time.monotonic()
        for old, until in self.busy_until.copy().items():
            if until < now:
                self.busy_until.pop(old, None)
        self.busy_until[session] = now + _HANG_UP_GRACE

    def close(self) -> None:
        self._idle.clear()


class Call:
    """One call, over all its tries. It starts again while its reader has had only progress."""

    def __init__(self, transport: Transport, request: Proto, timeout: float | None) -> None:
        self._transport = transport
        self._method = _api.method(_api.method_name(request))
        self._request: bytes = request.SerializeToString()
        self._session: str = getattr(request, "session", "")
        self._timeout = transport.timeout if timeout is None else timeout
        self._deadline = None
        if self._timeout is not None and self._timeout < _YEAR:
            self._deadline = time.monotonic() + self._timeout
        self._retry = Retry(is_repeatable(request), transport.reconnect_timeout, self._deadline)
        self._connection: Connection | None = None
        self._delivered = False

    def read(self, is_last: Callable[[Proto], bool]) -> Plan[Proto]:
        """The next response. The last one comes only once the call is known to have succeeded."""
        transport = self._transport
        while True:
            try:
                return (yield from self._try_to_read(is_last))
            except Error as error:
                self.close()
                if self._delivered:
                    raise
                busy_until = transport.busy_until.get(self._session, 0.0)
                yield from self._retry.recover(error, transport.absent_since, busy_until)

    def close(self) -> None:
        """Hangs up, unless the call has ended."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            if self._session:
                self._transport.note_hang_up(self._session)

    def _try_to_read(self, is_last: Callable[[Proto], bool]) -> Plan[Proto]:
        if self._connection is None:
            self._connection = yield from self._transport.take()
            self._connection.start(self._method.path, self._headers(), self._request)
        connection, last = self._connection, None
        try:
            while (data := (yield from connection.read(self._deadline))) is not None:
                response = self._method.response.FromString(data)
                if not is_last(response):
                    self._note_event(response)
                    return response
                last = response
        except TimeoutError:
            raise self._late() from None
        self._connection, headers = None, connection.headers
        self._transport.give_back(connection)
        if headers.get("grpc-status") != _OK:
            raise self._failure(headers)
        if last is None:
            raise InternalError("the daemon ended the call without a result; see its log")
        return last

    def _note_event(self, response: Proto) -> None:
        if not self._delivered and not response.HasField("progress"):
            self._delivered = True
            # The session has taken this turn, so any earlier one is over.
            self._transport.busy_until.pop(self._session, None)

    def _headers(self) -> list[tuple[str, str]]:
        if self._deadline is not None:
            left = math.ceil(1000 * (self._deadline - time.monotonic()))
            if 0 < left <= _MAX_TIMEOUT_MS:
                return [*self._transport.headers, ("grpc-timeout", f"{left}m")]
        return self._transport.headers

    def _late(self) -> Error:
        return DeadlineExceededError(
            f"the daemon did not finish within {self._timeout:g} s; allow more time, or check "
            "that it is not stuck"
        )

    def _failure(self, headers: dict[str, str]) -> Error:
        code, message = headers.get("grpc-status"), unquote(headers.get("grpc-message", ""))
        # The daemon keeps the deadline too, and may act on it first.
        if self._deadline is not None and (
            code == _DEADLINE_EXCEEDED
            or (code in (None, _CANCELLED) and time.monotonic() >= self._deadline)
        ):
            return self._late()
        if reason := headers.get("anelm-reason"):
            return Error.of(reason, message)
        if code == _EXHAUSTED and "larger than max" in message:
            return LimitExceededError(
                f"the request has {len(self._request)} bytes, more than the daemon accepts "
                f"({message}); send less, or raise its setting `limits.request_bytes`"
            )
        if code == _UNIMPLEMENTED:
            return UnimplementedError(
                "the daemon lacks this call; update anelmd, and check that the socket is its own"
            )
        if code in (None, _CANCELLED, _UNAVAILABLE):
            return lost(message or "the call was reset")
        return Error(f"the call failed with gRPC's code {code}: {message}")
