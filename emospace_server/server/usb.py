"""`--usb`: `adb reverse` tunnels, through which a USB-connected headset reaches the server as localhost."""

import asyncio
import shutil
import subprocess
from collections.abc import Callable

from emospace_server.errors import InputError, format_error

POLL_INTERVAL_S = 1
ADB_TIMEOUT_S = 20  # the first adb call starts a daemon
NO_ADB_MESSAGE = "adb is not on PATH; install Android's SDK Platform-Tools and add their directory to PATH"
NO_HEADSET_MESSAGE = (
    "no headset is plugged in; use a data cable, and turn on developer mode in Meta's phone app"
)
DEVICE_STATE_HINTS = {
    "unauthorized": "put the headset on and allow USB debugging",
    "offline": "unplug it and plug it in again",
    # adb prints "no permissions"
    "no": "this user may not use the USB device; add a udev rule for it",
}


def find_adb() -> str:
    """Return the path of the adb executable, or raise `InputError` if it is not on PATH."""
    if not (program := shutil.which("adb")):
        raise InputError(NO_ADB_MESSAGE)
    return program


def _run_adb(*arguments: str) -> str:
    try:
        result = subprocess.run(
            [find_adb(), *arguments],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=ADB_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"adb failed: {format_error(error)}") from error
    if result.returncode:
        raise InputError(f"adb failed: {' '.join(result.stderr.split())}")
    return result.stdout


def list_headsets() -> dict[str, str | None]:
    """Map the serial number of each attached device to an error hint, or to None if it is ready."""
    rows = _run_adb("devices").partition("attached")[2].splitlines()
    states = {columns[0]: columns[1] for row in rows if len(columns := row.split()) > 1}
    return {
        serial: None if state == "device" else DEVICE_STATE_HINTS.get(state, f"adb reports the state {state}")
        for serial, state in states.items()
    }


def ensure_tunnels(port: int) -> list[str]:
    """Create the tunnel for `port` on each ready headset that lacks it, and return the status lines."""
    try:
        return [
            _ensure_tunnel(serial, error_text, port) for serial, error_text in list_headsets().items()
        ] or [NO_HEADSET_MESSAGE]
    except InputError as error:
        return [str(error)]


def _list_tunnels(serial: str) -> list[list[str]]:
    """Return each reverse tunnel of the device `serial` as [device endpoint, host endpoint]."""
    return [row.split()[-2:] for row in _run_adb("-s", serial, "reverse", "--list").splitlines()]


def _ensure_tunnel(serial: str, error_text: str | None, port: int) -> str:
    endpoint = f"tcp:{port}"
    try:
        # Listing the tunnels on every poll also detects a reconnection between two polls.
        if not error_text and [endpoint, endpoint] not in _list_tunnels(serial):
            _run_adb("-s", serial, "reverse", endpoint, endpoint)  # replaces a tunnel to another host port
    except InputError as error:
        error_text = str(error)
    status = error_text or f"ready; start the app, or open localhost:{port} in its browser"
    return f"{serial}: {status}"


async def maintain_tunnels(port: int, print_message: Callable[[str], None]) -> None:
    """Call `ensure_tunnels` every `POLL_INTERVAL_S`, and print each status line that has changed."""
    previous_lines: list[str] = []
    while True:
        lines = await asyncio.to_thread(ensure_tunnels, port)
        for line in lines:
            if line not in previous_lines:
                print_message(f"USB: {line}")
        previous_lines = lines
        await asyncio.sleep(POLL_INTERVAL_S)
