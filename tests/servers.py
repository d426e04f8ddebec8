"""A real server in a subprocess on loopback, for the tests of every client."""

import os
import re
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

from emospace_server.client import Client
from emospace_server.storage.authoring_store import AuthoringStore

REPO_ROOT = Path(__file__).parents[1]
WAIT_TIMEOUT_S = 120


def wait_until(condition, description="the condition"):
    """Poll `condition` and return its first truthy value. Fail after `WAIT_TIMEOUT_S`."""
    deadline = time.monotonic() + WAIT_TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {WAIT_TIMEOUT_S} s waiting for {description}"
        time.sleep(0.02)
    return value


class LoopbackServer:
    """A server subprocess, which a `with` block starts and kills."""

    def __init__(self, data, *options, real=False, port=0, lan=False, env=None):
        """Configure the server without starting it.

        Args:
            data: The data directory.
            *options: Additional command-line arguments.
            real: Run `emospace serve` with the pocket model instead of the fast fake renderer.
            port: The port to listen on; 0 selects a free one.
            lan: Enable TLS and pairing. The server still listens on 127.0.0.1 only.
            env: Additional environment variables.
        """
        self.data, self.port, self.lan, self.env = Path(data), port, lan, env or {}
        program = (
            ["emospace_server", "serve", "--model", "pocket", "--no-browser"] if real else ["tests.fakes"]
        )
        self.command = [sys.executable, "-m", *program, "--data", str(data), *map(str, options)]
        self.command += ["--lan", "--address", "127.0.0.1"] if lan else []
        self.output = ""

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def launch(self):
        """Start the process without waiting for its port to open."""
        self.output = ""
        command, env = [*self.command, "--port", str(self.port)], os.environ | {"PYTHONUTF8": "1"} | self.env
        # A fork would import a script's main module again, so only pytest uses one.
        if sys.platform == "linux" and command[2] == "tests.fakes" and "PYTEST_CURRENT_TEST" in env:
            from tests.forked_process import ForkedFakeServer

            self.process = ForkedFakeServer(command[3:], env)
        else:
            self.process = subprocess.Popen(
                command,
                cwd=REPO_ROOT,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
        self._reader_thread = threading.Thread(target=self._read_output, daemon=True)
        self._reader_thread.start()
        return self

    def _read_output(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line

    def start(self):
        """Start the process and wait until its port is open. The model may still be loading."""
        self.launch()
        try:
            self.port = int(self.wait_for_output(r"EmoSpace is at \w+://[\d.]+:(\d+)/"))
        except BaseException:
            self.kill()
            raise
        return self

    def wait_for_output(self, pattern):
        """Wait until the output matches `pattern`, and return the last match."""
        wait_until(lambda: re.search(pattern, self.output) or not self._reader_thread.is_alive(), pattern)
        matches = re.findall(pattern, self.output)
        assert matches, f"the server stopped:\n{self.output}"
        return matches[-1]

    def wait_for_exit(self):
        self._reader_thread.join(WAIT_TIMEOUT_S)
        return self.process.wait(WAIT_TIMEOUT_S)

    def kill(self):
        """Kill the process without a clean shutdown."""
        self.process.kill()
        self.wait_for_exit()

    def restart(self):
        """Kill the process, and start it again with the same port and data directory."""
        self.kill()
        return self.start()

    @property
    def url(self):
        return f"{'https' if self.lan else 'http'}://127.0.0.1:{self.port}/"

    @property
    def ws(self):
        return self.url.replace("http", "ws") + "ws"

    @property
    def fingerprint(self):
        return self.wait_for_output(r"Certificate SHA-256: (\w+)")

    def get_pairing_code(self, role="operator"):
        """Return the latest pairing code for `role`. A new code is printed whenever one is used."""
        return self.wait_for_output(rf"Pairing code for the next {role}: (\d+ \d+)").replace(" ", "")

    def connect_client(self, **options):
        tls = ssl.create_default_context(cafile=self.data / "certificate.pem") if self.lan else None
        return Client(self.ws, **{"timeout": WAIT_TIMEOUT_S, "tls": tls} | options)

    def read_rows(self, table):
        """Return the stored "answers", "takes" or "events", whether or not the server is running."""
        with closing(AuthoringStore(self.data)) as store:
            return list(store.iter_rows(table))

    def read_answers(self):
        """Return the stored answers. docs/server.md lists their columns."""
        return self.read_rows("answers")
