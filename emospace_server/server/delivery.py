"""Answer, action and panel helpers that the authoring service and the study service share.

They hold no session data, so sharing them cannot reveal a recipe or a condition to a study participant.
"""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from emospace_server import protocol as p
from emospace_server.errors import InputError
from emospace_server.panels.draw import draw
from emospace_server.panels.widgets import Panel
from emospace_server.server.connection import Connection

T = TypeVar("T")
MAX_REMEMBERED_ACTIONS = 256  # per session


async def run_to_completion(operation: Awaitable[T]) -> T:
    """Await `operation`. If the caller is cancelled, the cancellation takes effect after it has finished.

    A resumed connection cancels the previous handler, and must then find each of its actions either stored
    with its id or not applied at all.
    """
    task = asyncio.ensure_future(operation)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


def check_panel(action: p.Input | p.Speech, panel_id: str) -> bool:
    """Return whether `action` is for the current panel, `panel_id`.

    Raises:
        Refusal: If it is not, and it has an id. A script's action without an id is ignored instead.
    """
    if action.id and action.panel != panel_id:
        raise p.Refusal("refused", "the panel changed before your input arrived, so it was not applied")
    return action.panel == panel_id


@contextmanager
def refuse_invalid_answer(*retryable: type[InputError]) -> Iterator[None]:
    """Convert an `InputError` in the block to the error `refused`, on which a client discards its answer.

    Args:
        *retryable: Exception types that propagate unchanged, so that the client keeps its answer.
    """
    try:
        yield
    except retryable:
        raise
    except InputError as error:
        raise p.Refusal("refused", str(error)) from error


async def acknowledge_after(connection: Connection, message_id: str, write: Awaitable[object]) -> None:
    """Await `write`, which stores the message `message_id`, and send `ack` only if it succeeds."""
    await write
    connection.enqueue_message(p.Ack(id=message_id))


class PanelSender:
    """Sends panels to one client, skips repeats, and rasterizes them if the client needs drawings."""

    def __init__(self, connection: Connection, hello: p.Hello, font: Path | None) -> None:
        self._connection = connection
        self._hello = hello
        self._font = font
        self._last_panel: Panel | None = None
        self._pending_ack_ids: list[str] = []

    def defer_ack(self, action_id: str) -> None:
        """Acknowledge a stored action at the end of the next `flush_acks` block."""
        self._pending_ack_ids.append(action_id)

    @contextmanager
    def flush_acks(self) -> Iterator[None]:
        """Send the acks that were deferred before the block, after it has built and sent the panel.

        A client that has an `ack` then also has the panel with the action's effect, such as Confirm's value.
        """
        action_ids, self._pending_ack_ids = self._pending_ack_ids, []
        try:
            yield
        finally:
            for action_id in action_ids:
                self._connection.enqueue_message(p.Ack(id=action_id))

    async def send_if_changed(self, panel: Panel, has_picture: bool) -> None:
        """Send `panel` unless it equals the previous one.

        Args:
            panel: The panel, without a drawing.
            has_picture: Whether the client displays a picture, below which the drawing is then placed.
        """
        if panel == self._last_panel:
            return
        self._last_panel = panel
        if self._hello.needs_drawings:
            drawing = await asyncio.to_thread(draw, panel, self._font, has_picture)
            panel = panel.model_copy(update={"drawing": drawing})
        self._connection.enqueue_message(panel)
