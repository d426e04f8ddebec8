"""Runs `tests.fakes` in a fork of a process that has imported the server, which saves over 1 s per start."""

import multiprocessing
import os
import sys
import threading
from contextlib import chdir
from multiprocessing import forkserver
from pathlib import Path

REPO_ROOT = Path(__file__).parents[1]
# multiprocessing has one fork server, which the study's crash tests share.
PRELOADED_MODULES = [
    __name__,
    "tests.fakes",
    "emospace_server.server.authoring.service",
    "tests.server.study.crashing_server",
]
START_LOCK = threading.Lock()


def run_fake_server(arguments, environment, output_pipe):
    from tests import fakes

    os.chdir(REPO_ROOT)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdout, sys.stderr = (
        os.fdopen(os.dup2(output_pipe.fileno(), descriptor), "w", buffering=1, encoding="utf-8")
        for descriptor in (1, 2)
    )
    output_pipe.close()
    sys.argv[1:] = arguments
    fakes.main()


class ForkedFakeServer:
    """The part of `subprocess.Popen` that the tests use. `stdout` includes standard error."""

    def __init__(self, arguments, environment):
        context = multiprocessing.get_context("forkserver")
        read_end, write_end = context.Pipe(duplex=False)
        self._process = context.Process(
            target=run_fake_server, args=(arguments, environment, write_end), daemon=True
        )
        with START_LOCK, read_end, write_end:
            context.set_forkserver_preload(PRELOADED_MODULES)
            with chdir(REPO_ROOT):  # the fork server finds `tests` in its working directory
                forkserver.ensure_running()
            self._process.start()
            self.stdout = os.fdopen(os.dup(read_end.fileno()), encoding="utf-8")
        self.pid, self.kill = self._process.pid, self._process.kill

    def send_signal(self, signal_number):
        os.kill(self.pid, signal_number)

    def wait(self, timeout):
        self._process.join(timeout)
        assert self._process.exitcode is not None, f"the server did not exit within {timeout} s"
        return self._process.exitcode
