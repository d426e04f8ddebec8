"""Runs `emospace serve` in a subprocess, as a user would, for the benchmarks."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from emospace_server.client import Client
from emospace_server.errors import EmoSpaceError
from emospace_server.protocol import Final
from emospace_server.recipe import Point

SERVE_ARGUMENTS = ["-m", "emospace_server", "serve", "--no-browser", "--speech=off", "--port=0"]


@dataclass(frozen=True)
class ServerProcess:
    """The WebSocket URL and process id of a running server."""

    url: str
    pid: int

    def connect_author(self) -> Client:
        """Connect a new authoring client, and wait for its first final frame."""
        client = Client(self.url)
        client.wait(Final)
        return client


@contextmanager
def run_server_process(model: str, **environment: str) -> Iterator[ServerProcess]:
    """Start a server for `model` on a free port with a temporary data directory, and kill it on exit.

    `environment` holds additional environment variables.
    """
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as data_directory,
        subprocess.Popen(
            [sys.executable, *SERVE_ARGUMENTS, f"--model={model}", f"--data={data_directory}"],
            env=os.environ | {"PYTHONUTF8": "1"} | environment,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ) as process,
    ):
        try:
            ports = (match[1] for line in process.stdout or () if (match := re.search(r":(\d+)/ ", line)))
            if not (port := next(ports, None)):
                raise EmoSpaceError(
                    "the benchmark server did not start: `emospace serve` exited without printing its port"
                )
            yield ServerProcess(f"ws://127.0.0.1:{port}/ws", process.pid)
        finally:
            process.kill()


def sample_pad_point(index: int) -> Point:
    """Return point `index` of a low-discrepancy sequence over the valence-arousal pad.

    The points never repeat, so no request is served from a cache.
    """
    return Point(valence=index * 0.7548777 % 1 * 2 - 1, arousal=index * 0.5698403 % 1 * 2 - 1)
