"""The entry point of the `emospace` command. It installs its Ctrl-C handler before any slow import."""

import os
import signal
import sys
from types import FrameType

from emospace_server.utils.model_loading import suspend_garbage_collection

SIGINT_EXIT_CODE = 130  # the shell's convention: 128 + SIGINT


def _handle_interrupt(_signal_number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C terminates immediately
    while frame:
        # A partially imported library would swallow KeyboardInterrupt, or turn it into a crash.
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(SIGINT_EXIT_CODE)
        frame = frame.f_back
    raise KeyboardInterrupt


def main() -> None:
    """Run the CLI. Ctrl-C exits with SIGINT_EXIT_CODE and no traceback."""
    signal.signal(signal.SIGINT, _handle_interrupt)
    try:
        with suspend_garbage_collection():
            from emospace_server import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(SIGINT_EXIT_CODE)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback from the libraries' exit handlers


if __name__ == "__main__":
    main()
