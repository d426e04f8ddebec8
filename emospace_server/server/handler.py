"""The base class of connection handlers: in-order message handling and coalesced client updates."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager

from websockets.exceptions import ConnectionClosed

from emospace_server import protocol as p
from emospace_server.errors import InputError
from emospace_server.server.connection import Connection
from emospace_server.server.error_messages import to_error_message

HEARTBEAT_INTERVAL_S = 1


class ConnectionHandler(ABC):
    """Serves one connection, from `welcome` until it closes or is replaced."""

    def __init__(self, connection: Connection, hello: p.Hello, session_id: str) -> None:
        """A newer handler with the same `session_id` replaces this one."""
        self.connection, self.hello, self.session_id = connection, hello, session_id
        self._tasks: set[asyncio.Task[None]] = set()
        self._update_requested, self._stopped, self._ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        """Serve the connection until it fails or `stop` is called."""
        for coroutine in (self.connection.run_send_loop(), self._run_receive_loop(), self._run_update_loop()):
            self.spawn_task(coroutine).add_done_callback(lambda _: self._stopped.set())
        try:
            await self._stopped.wait()
        finally:
            self._stopped.set()
            for task in self._tasks:
                task.cancel()
            self.end_session()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._ended.set()

    async def stop(self) -> None:
        """Stop the handler and wait until its tasks have finished."""
        self._stopped.set()
        await self._ended.wait()

    def spawn_task(self, coroutine: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run `coroutine` as a task that is cancelled when this handler stops."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def request_update(self) -> None:
        """Schedule `send_updates`, because what the client should display may have changed."""
        self._update_requested.set()

    @abstractmethod
    async def start_session(self) -> None:
        """Initialize the session. This runs before the first message is handled."""

    @abstractmethod
    async def send_updates(self) -> None:
        """Enqueue the messages for whatever has changed.

        Requests are coalesced: one call runs at a time, and the last call sees the latest state.
        """

    @abstractmethod
    def end_session(self) -> None:
        """Release the session's resources. This runs once, after its tasks are cancelled."""

    async def handle_message(self, message: p.ClientMessage) -> None:
        """Answer `ping` and reject any other message. Subclasses handle their own message types first."""
        match message:
            case p.Ping():
                self.connection.enqueue_message(p.Pong())
            case p.Hello():
                raise InputError("this connection has already said hello; send 'hello' only once")
            case _:
                raise p.Refusal("forbidden", f"this device may not send {message.type!r} to this server")

    async def _run_receive_loop(self) -> None:
        try:
            await self.start_session()
        except Exception as error:
            self.connection.enqueue_message(to_error_message(error))
        self.request_update()
        while await self._process_next_message():
            pass

    async def _process_next_message(self) -> bool:
        """Receive and handle one message, and return whether the connection is still open.

        This is a separate method so that an upload is released on return, not when the next message arrives.
        """
        request_id = None
        try:
            message = await self.connection.receive()
            request_id = getattr(message, "id", None) or getattr(message, "job", None)
            with self._send_heartbeats():
                await self.handle_message(message)
        except ConnectionClosed:
            return False
        except Exception as error:
            self.connection.enqueue_message(to_error_message(error, request_id))
        return True

    @contextmanager
    def _send_heartbeats(self) -> Iterator[None]:
        """Send `heartbeat` periodically during the block, in which the client's pings are not read."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def send_heartbeat() -> None:
            nonlocal timer
            self.connection.enqueue_message(p.Heartbeat())
            timer = loop.call_later(HEARTBEAT_INTERVAL_S, send_heartbeat)

        timer = loop.call_later(HEARTBEAT_INTERVAL_S, send_heartbeat)
        try:
            yield
        finally:
            timer.cancel()

    async def _run_update_loop(self) -> None:
        while await self._update_requested.wait():
            self._update_requested.clear()
            try:
                await self.send_updates()
            except Exception as error:
                self.connection.enqueue_message(to_error_message(error))
