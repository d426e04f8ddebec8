"""Stress test helpers: concurrent raw clients, and fuzzing of well-formed frames with invalid values."""

import asyncio
import json
import math
import os
from contextlib import asynccontextmanager
from typing import get_args

import msgpack
import psutil
from websockets.asyncio.client import connect

from emospace_server import protocol as p
from tests.servers import REPO_ROOT, WAIT_TIMEOUT_S

STRESS_SCALE = int(os.environ.get("EMOSPACE_STRESS", "1"))  # multiplies the duration of the stress tests
REQUEST_TYPES = {
    message_class.model_fields["type"].default for message_class in get_args(p.ClientMessage)
} - {"hello"}
GOLDEN_REQUESTS = [
    fields
    for path in sorted((REPO_ROOT / "protocols" / "golden").glob("*.msgpack"))
    if (fields := msgpack.unpackb(path.read_bytes()))["type"] in REQUEST_TYPES
]
FUZZ_NUMBERS = [
    0,
    1,
    -1,
    2,
    7,
    0.5,
    -0.0,
    1e-320,
    1e308,
    -1e308,
    math.inf,
    math.nan,
    2**31,
    2**63,
    -(2**63),
    360,
]
FUZZ_STRINGS = [
    "",
    " ",
    "\0",
    "a\0b",
    "\n",
    '"',
    "' OR 1",
    "NEAR(",
    "../..",
    "{0}",
    "%s",
    "=1",
    "\u202e",
    "²",
    "٣",
]
FUZZ_STRINGS += [
    "🌄" * 2000,
    "W" * 2001,
    "e\u0301" * 900,
    "awe:nan",
    "awe:0, joy:0",
    "awe:1e999",
    "-1-1-",
    "9" * 1999,
]
FUZZ_OTHER_VALUES = [
    None,
    True,
    [],
    {},
    [[]],
    b"",
    b"\x89PNG\r\n\x1a\n",
    {"valence": 1, "arousal": -1},
    {"vr": 2**63},
]


def mutate_fields(fields, rng, other_values=FUZZ_OTHER_VALUES):
    """Return `fields` with one value at any depth replaced, usually by a value of the same type."""
    if isinstance(fields, dict | list | tuple) and fields and rng.random() < 0.95:
        mutated = dict(fields) if isinstance(fields, dict) else list(fields)
        keys = [key for key in mutated if key != "type"] if isinstance(mutated, dict) else range(len(mutated))
        for key in rng.sample(keys, min(len(keys), 1)):
            mutated[key] = mutate_fields(mutated[key], rng, other_values)
        return mutated
    same_type_values = FUZZ_STRINGS if isinstance(fields, str) else FUZZ_NUMBERS
    return rng.choice(
        same_type_values if rng.random() < 0.7 else [*FUZZ_NUMBERS, *FUZZ_STRINGS, *other_values]
    )


def send_fuzzed_message(client, fields, rng):
    """Send `fields` in a random encoding, and return the messages received until it is processed."""
    as_text = rng.random() < 0.3
    client.socket.send(json.dumps(fields, default=lambda _: "AAAA") if as_text else msgpack.packb(fields))
    # the error for this marks the end of the replies
    client.send(p.Hello(version=1, client="python"))
    replies = []
    while "already said hello" not in getattr(message := client.receive(), "text", ""):
        replies.append(message)
    for error in (reply for reply in replies if isinstance(reply, p.Error)):
        assert error.code not in ("internal", "storage", "memory"), (str(fields)[:500], error)
        assert 0 < len(error.text) <= 500 and "\n" not in error.text, (str(fields)[:500], error)
    return replies


@asynccontextmanager
async def open_raw_client(url, **hello):
    """Open a client socket that reads only on request, and abort it without a close handshake."""
    options = {"proxy": None, "max_size": None, "max_queue": 1, "open_timeout": WAIT_TIMEOUT_S}
    socket = await connect(url, subprotocols=[p.MSGPACK], ping_interval=None, **options)
    try:
        await send_message(socket, p.Hello(version=1, client=hello.pop("client", "python"), **hello))
        yield socket
    finally:
        socket.transport.abort()


async def send_message(socket, message):
    await socket.send(p.encode_message(message, p.MSGPACK))


async def wait_for_message(socket, message_class, predicate=lambda _: True):
    """Return the next `message_class` message that satisfies `predicate`. Fail on any other error."""
    async with asyncio.timeout(WAIT_TIMEOUT_S):
        while not (
            isinstance(message := p.decode_server_message(await socket.recv()), message_class)
            and predicate(message)
        ):
            assert not isinstance(message, p.Error), message
    return message


async def run_connection_storm(url, connection_count, **hello):
    """Open `connection_count` connections, 25 at a time, that abort before, at or after `welcome`."""

    async def connect_once(index):
        async with open_raw_client(url, **hello) as socket:
            for _ in range(index % 3):
                if isinstance(p.decode_server_message(await socket.recv()), p.Error):
                    break

    for batch_start in range(0, connection_count, 25):
        await asyncio.gather(*map(connect_once, range(batch_start, batch_start + 25)))


def get_rss_megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20
