"""A loopback TCP proxy that cuts, hangs, throttles and restores the link between a client and a server."""

import math
import random
import socket
import threading
import time
from contextlib import suppress

DIRECTIONS = ("up", "down")  # to the server, and to the client
CHUNK_BYTES = 2**14
# The steps of a fault schedule, and their relative frequencies. None leaves the link as it is.
STEP_WEIGHTS = {None: 6, "restore": 4, "cut": 2, "reset": 2, "hang": 1, "hang up": 1, "hang down": 1}


def generate_schedule(seed, step_count):
    """Return `step_count` steps for `FaultyLink.apply_step`. The same `seed` gives the same steps."""
    return random.Random(seed).choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()), k=step_count)


class FaultyLink:
    """Relays TCP to `server_port` on 127.0.0.1 during a `with` block.

    Bytes are relayed unchanged, so it also carries the pages and TLS. A page loaded from `url` passes the
    server's `Host` and `Origin` checks, which accept any port.

    As with TCP, a stream never has a gap: a hung direction holds its bytes and its end of stream until
    `restore`. To lose bytes in transit, call `hang` and then `cut` or `reset`.
    """

    def __init__(self, server_port, tls=False):
        self.server_port = server_port
        self.bytes_per_s = math.inf  # the throughput of each direction of each connection
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/"
        self.ws = self.url.replace("http", "ws") + "ws"
        self._changed = threading.Condition()
        self._sockets, self._hung_directions = set(), set()
        self._is_cut = self._is_closed = False
        self._accept_thread = threading.Thread(target=self._accept_connections, daemon=True)

    def __enter__(self):
        self._accept_thread.start()
        return self

    def __exit__(self, *_):
        self.cut()
        self._is_closed = True
        with suppress(OSError):  # closing a listener does not interrupt accept() on every platform
            socket.create_connection(("127.0.0.1", self.port)).close()
        self._accept_thread.join()
        self._listener.close()

    @property
    def is_healthy(self):
        """Whether the link is neither cut nor hung."""
        return not (self._is_cut or self._hung_directions)

    def reset(self):
        """Close every connection and discard the bytes in transit. New connections are accepted."""
        with self._changed:
            self._close_sockets(*self._sockets)

    def cut(self):
        """Close every connection, and each new one until `restore`."""
        with self._changed:
            self._is_cut = True
            self.reset()

    def hang(self, *directions):
        """Hold all traffic in `directions` ("up", "down"; both by default) without closing anything."""
        with self._changed:
            self._hung_directions |= set(directions or DIRECTIONS)

    def restore(self):
        """End a cut or a hang. Connections that are still open deliver the bytes that they held."""
        with self._changed:
            self._is_cut = False
            self._hung_directions.clear()
            self._changed.notify_all()

    def apply_step(self, step):
        """Apply one step of `generate_schedule`."""
        if step:
            method_name, *directions = step.split()
            getattr(self, method_name)(*directions)

    def _close_sockets(self, *sockets):
        with self._changed:
            self._sockets -= set(sockets)
            for open_socket in sockets:
                with suppress(OSError), open_socket:
                    open_socket.shutdown(socket.SHUT_RDWR)
            self._changed.notify_all()

    def _accept_connections(self):
        while not self._is_closed:
            client_socket = self._listener.accept()[0]
            threading.Thread(target=self._relay_connection, args=[client_socket], daemon=True).start()

    def _relay_connection(self, client_socket):
        with client_socket, socket.socket() as server_socket, suppress(OSError):
            with self._changed:
                if self._is_cut:
                    return
                self._sockets |= {client_socket, server_socket}
            try:
                server_socket.connect(("127.0.0.1", self.server_port))
                for endpoint in (client_socket, server_socket):
                    endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                upstream = threading.Thread(
                    target=self._relay_bytes, args=[client_socket, server_socket, "up"], daemon=True
                )
                upstream.start()
                self._relay_bytes(server_socket, client_socket, "down")
                upstream.join()
            finally:
                self._close_sockets(client_socket, server_socket)

    def _relay_bytes(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(CHUNK_BYTES):
                time.sleep(len(data) / self.bytes_per_s)
                self._wait_while_hung(sink, direction)
                sink.sendall(data)
        self._wait_while_hung(sink, direction)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _wait_while_hung(self, sink, direction):
        with self._changed:
            self._changed.wait_for(
                lambda: direction not in self._hung_directions or sink not in self._sockets
            )
