"""Slow operations that run while an authoring session continues to handle input."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Literal

from emospace_server.errors import InputError
from emospace_server.server.authoring.history import SessionHistory
from emospace_server.server.error_messages import to_error_message
from emospace_server.server.handler import ConnectionHandler

TaskKind = Literal["speech", "export", "file", "input"]
TaskFunction = Callable[[], Coroutine[None, None, None]]
# Running and waiting tasks per session. A waiting task keeps its message, such as an upload, in memory.
MAX_TASK_COUNTS: dict[TaskKind, int] = {"speech": 4, "export": 16, "file": 1, "input": 1}


class BackgroundTasks:
    """Runs a session's tasks of each kind in order, and sends task errors to its client."""

    def __init__(self, handler: ConnectionHandler, history: SessionHistory) -> None:
        self._handler = handler
        self._history = history
        self._tasks: dict[TaskKind, set[asyncio.Task[None]]] = {kind: set() for kind in MAX_TASK_COUNTS}
        self._locks = {kind: asyncio.Lock() for kind in MAX_TASK_COUNTS}

    def is_running(self, kind: TaskKind) -> bool:
        """Return whether a task of `kind` is in progress."""
        return bool(self._tasks[kind])

    def start_task(self, kind: TaskKind, function: TaskFunction, action_id: str | None) -> None:
        """Run `function` in the background, after the earlier tasks of `kind`.

        Raises:
            InputError: If too many tasks of `kind` are pending. Without an `action_id`, the limit is one,
                because the client could not tell the tasks' errors apart.
        """
        if len(self._tasks[kind]) >= (MAX_TASK_COUNTS[kind] if action_id else 1):
            raise InputError(f"still working on the last {kind}; try again in a moment")
        self._handler.request_update()
        self._tasks[kind].add(self._handler.spawn_task(self._run_task(kind, function, action_id)))

    async def wait_for_tasks(self, kind: TaskKind) -> None:
        """Wait until the tasks of `kind` have finished."""
        if tasks := self._tasks[kind]:
            await asyncio.wait(tasks)

    async def _run_task(self, kind: TaskKind, function: TaskFunction, action_id: str | None) -> None:
        try:
            async with self._locks[kind]:
                await function()
        except Exception as error:
            message = to_error_message(error, action_id)
            if kind != "export":  # a repeated `save` is attempted again
                await self._history.record_refusal(message, action_id)
            self._handler.connection.enqueue_message(message)
        finally:
            self._tasks[kind] -= {asyncio.current_task()}
            self._handler.request_update()
