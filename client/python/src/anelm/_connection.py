"""gRPC's framing, over HTTP/2 from the h2 library.

grpcio takes an address and cannot be handed a socket, so it could not tell us who serves the very
connection that carries a prompt.
"""

import contextlib
import os
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from anelm._plan import Exchange, Plan
from anelm.errors import ConnectionLostError

_FRAME_HEADER_BYTES, _GOAWAY = 9, 7
_MESSAGE_HEADER_BYTES = 5
_WINDOW_BYTES = 1 << 20


def lost(cause: object) -> ConnectionLostError:
    return ConnectionLostError(
        f"the connection to the daemon was lost ({cause}); check that it still runs, and try again"
    )


class Connection:
    """Carries one call at a time, so that a reply which nobody reads holds up no other."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._owner = os.getpid()
        self._h2 = H2Connection(H2Configuration(header_encoding="latin-1"))
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
        self._h2.increment_flow_control_window(_WINDOW_BYTES)
        self._retired = False
        self._frames = bytearray()  # the start of a frame
        self._stream = 0
        self._unsent = memoryview(b"")
        self._body = bytearray()  # the start of a message
        self._messages: deque[bytes] = deque()
        self._ended = True
        self.headers: dict[str, str] = {}  # of the last call, with its trailers

    def start(self, path: str, headers: Sequence[tuple[str, str]], request: bytes) -> None:
        """Begins a call, which the first read sends."""
        self._stream = self._h2.get_next_available_stream_id()
        self._ended, self.headers = False, {}
        self._h2.send_headers(
            self._stream,
            [
                *((":method", "POST"), (":scheme", "http"), (":path", path)),
                *((":authority", "localhost"), ("content-type", "application/grpc")),
                *(("te", "trailers"), *headers),
            ],
        )
        self._unsent = memoryview(b"\0" + len(request).to_bytes(4) + request)

    def read(self, deadline: float | None) -> Plan[bytes | None]:
        """The call's next message, or None at its end. TimeoutError at the deadline."""
        while not self._messages and not self._ended:
            timeout = None if deadline is None else deadline - time.monotonic()
            if timeout is not None and timeout <= 0:
                raise TimeoutError
            try:
                self._send_more()
                self._receive((yield Exchange(self._socket, self._h2.data_to_send(), timeout)))
            except (TimeoutError, ConnectionLostError):
                raise
            except (OSError, H2Error) as error:
                raise lost(error) from None
        return self._messages.popleft() if self._messages else None

    def is_reusable(self) -> bool:
        """Whether another call may begin. Never blocks."""
        if self._owner != os.getpid() or not self._ended or self._unsent or self._body:
            return False
        self._socket.setblocking(False)
        try:
            while not self._retired:
                self._receive(self._socket.recv(Exchange.SIZE))
        except BlockingIOError:
            return True
        except (OSError, H2Error):
            pass
        return False

    def close(self) -> None:
        # A forked child may hold the socket open, and must not end its parent's call itself.
        if self._owner == os.getpid():
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __del__(self) -> None:
        self._socket.close()

    def _send_more(self) -> None:
        while self._unsent and (room := self._h2.local_flow_control_window(self._stream)) > 0:
            size = min(room, self._h2.max_outbound_frame_size)
            piece, self._unsent = self._unsent[:size], self._unsent[size:]
            self._h2.send_data(self._stream, bytes(piece), end_stream=not self._unsent)

    def _receive(self, data: bytes) -> None:
        if not data:
            raise lost("it was closed")
        for frame in self._whole_frames(data):
            # After a GOAWAY the daemon still finishes the call, but h2 would take no more frames.
            if frame[3] == _GOAWAY:
                self._retired = True
                continue
            for event in self._h2.receive_data(frame):
                self._handle(event)

    def _whole_frames(self, data: bytes) -> Iterator[bytes]:
        frames = self._frames
        frames += data
        while len(frames) >= (size := _FRAME_HEADER_BYTES + int.from_bytes(frames[:3])):
            frame = bytes(frames[:size])
            del frames[:size]
            yield frame

    def _handle(self, event: events.Event) -> None:
        if getattr(event, "stream_id", None) != self._stream:
            return
        if isinstance(event, events.DataReceived):
            self._h2.acknowledge_received_data(event.flow_controlled_length, self._stream)
            body = self._body
            body += event.data
            while len(body) >= (size := _MESSAGE_HEADER_BYTES + int.from_bytes(body[1:5])):
                self._messages.append(bytes(body[_MESSAGE_HEADER_BYTES:size]))
                del body[:size]
        elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
            self.headers |= {str(name): str(value) for name, value in event.headers}
        elif isinstance(event, events.StreamEnded | events.StreamReset):
            self._ended = True
