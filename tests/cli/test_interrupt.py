"""Tests of SIGINT handling, with the signal raised at a chosen point in a subprocess."""

import subprocess
import sys

from tests.servers import REPO_ROOT, WAIT_TIMEOUT_S

INTERRUPT_DURING_IMPORT = """
class Finder:
    def find_spec(self, name, *_):
        if name == "pydantic":
            try:
                raise_sigint()
            except BaseException as error:  # like a library that guards an optional import
                raise ImportError from error
sys.meta_path.insert(0, Finder())
"""
USE_FAKE_RENDERER = """
from emospace_server.engine import factory
from tests.fakes import FakeRenderer
factory.create_renderer = lambda *_: FakeRenderer()
"""
INTERRUPT_DURING_WRITE = f"""{USE_FAKE_RENDERER}
real_fsync, fsync_calls = os.fsync, []
def fsync_and_interrupt(descriptor):
    fsync_calls.append(real_fsync(descriptor))
    if len(fsync_calls) == 2:
        raise_sigint()
os.fsync = fsync_and_interrupt
"""


def run_cli(setup_code, *arguments):
    preamble = "import os, signal, sys\nraise_sigint = lambda: signal.raise_signal(signal.SIGINT)"
    script = f"{preamble}\n{setup_code}\nfrom emospace_server.__main__ import main\nmain()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(
        command, cwd=REPO_ROOT, capture_output=True, encoding="utf-8", timeout=WAIT_TIMEOUT_S
    )


def test_interrupt_during_import_exits_silently():
    process = run_cli(INTERRUPT_DURING_IMPORT, "--help")
    assert (process.returncode, process.stdout, process.stderr) == (130, "", "")


def test_interrupted_batch_leaves_only_complete_files(tmp_path):
    (csv_path := tmp_path / "moods.csv").write_text(
        "emotion,seed\n" + "".join(f"awe,{n}\n" for n in range(99))
    )
    process = run_cli(INTERRUPT_DURING_WRITE, "batch", csv_path, "-o", tmp_path / "out")
    assert process.returncode == 130 and len(process.stderr.splitlines()) <= 1, process.stderr
    output_files = list((tmp_path / "out").iterdir())
    assert 0 < len(output_files) < 99 and all(
        file.read_bytes().endswith(b"IEND\xaeB`\x82") for file in output_files
    )
