"""Server-wide limits on open sockets and on received bytes that are not yet processed."""

import socket
import sys
from contextlib import suppress
from copy import copy
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.frames import Frame
from websockets.protocol import Event

MAX_SOCKETS = 400  # Windows' event loop fails at 512
MIN_OPEN_FILE_LIMIT = 1024  # the default soft limit on macOS is 256
READ_AHEAD_BYTES = 2**16  # what each client may always have buffered
SHARED_BUFFER_BYTES = 2**28  # for all clients; above it, uploads are read one at a time
FRAME_OVERHEAD_BYTES = 256  # upper bound on a message's header plus the accompanying pongs


class LimitedListener(socket.socket):
    """A listening socket that closes connections beyond `MAX_SOCKETS` before any handshake."""

    def __init__(self, listener: socket.socket) -> None:
        super().__init__(fileno=listener.detach())
        self._open_sockets: list[socket.socket] = []
        if sys.platform != "win32":
            import resource

            soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
            if 0 <= soft_limit < MIN_OPEN_FILE_LIMIT:
                with suppress(ValueError):  # the hard limit is lower
                    resource.setrlimit(resource.RLIMIT_NOFILE, (MIN_OPEN_FILE_LIMIT, hard_limit))

    def accept(self) -> tuple[socket.socket, Any]:
        client_socket, address = super().accept()
        self._open_sockets = [open_socket for open_socket in self._open_sockets if open_socket.fileno() >= 0]
        if len(self._open_sockets) >= MAX_SOCKETS:
            client_socket.close()
            raise ConnectionAbortedError  # asyncio treats this as a client that disconnected
        self._open_sockets.append(client_socket)
        return client_socket, address


class MeteredConnection(ServerConnection):
    """A connection that is read no faster than its messages are processed. It replaces `max_queue`."""

    def __init__(self, large_connections: set["MeteredConnection"], *args: Any, **kwargs: Any) -> None:
        """`large_connections` is the shared set of connections that buffer over `READ_AHEAD_BYTES`."""
        super().__init__(*args, **kwargs)
        self._large_connections = large_connections
        self._unread_bytes = self._processing_bytes = 0
        self._is_receiving = False

    @property
    def buffered_bytes(self) -> int:
        """The number of bytes that are unread or being processed."""
        return self._unread_bytes + self._processing_bytes

    def data_received(self, data: bytes) -> None:
        self._unread_bytes += len(data)
        super().data_received(data)
        self._apply_backpressure()

    def process_event(self, event: Event) -> None:
        super().process_event(copy(event))
        if isinstance(event, Frame):
            event.data = b""  # the parser retains its last frame until the next one arrives

    async def recv(self, decode: bool | None = None) -> Any:
        """Receive a message. It counts as buffered until the next call."""
        self._processing_bytes, self._is_receiving = 0, True
        self._apply_backpressure()
        try:
            frame = await super().recv(decode)
            size = len(frame if isinstance(frame, bytes) or frame.isascii() else frame.encode())
            self._unread_bytes, self._processing_bytes = (
                max(self._unread_bytes - size - FRAME_OVERHEAD_BYTES, 0),
                size,
            )
            return frame
        finally:
            self._is_receiving = False
            self._apply_backpressure()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._apply_backpressure()

    def _apply_backpressure(self) -> None:
        """Pause or resume reading on the connections that exceed `READ_AHEAD_BYTES`.

        The one that buffers the most never waits for the others, so at least one upload always completes.
        """
        large_connections = self._large_connections
        if self.buffered_bytes > READ_AHEAD_BYTES and not self.transport.is_closing():
            large_connections.add(self)
        elif self in large_connections:
            large_connections.remove(self)
        else:
            return
        largest = max(large_connections, key=lambda connection: connection.buffered_bytes, default=None)
        has_capacity = (
            sum(connection.buffered_bytes for connection in large_connections) < SHARED_BUFFER_BYTES
        )
        for connection in {self, *large_connections}:
            if connection.transport.is_closing():
                continue
            if connection._unread_bytes <= READ_AHEAD_BYTES or (
                connection._is_receiving and (has_capacity or connection is largest)
            ):
                connection.transport.resume_reading()
            else:
                connection.transport.pause_reading()
