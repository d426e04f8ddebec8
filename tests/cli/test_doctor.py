"""Tests of `emospace doctor`, with a mock adb."""

import socket

import pytest
from typer.testing import CliRunner

from emospace_server.cli import app, doctor
from emospace_server.storage.authoring_store import DATABASE_FILENAME
from tests import fake_adb

pytestmark = pytest.mark.headset


@pytest.fixture
def run_doctor(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def run_doctor(port=0):
        result = CliRunner().invoke(app, ["doctor", "--port", str(port), "--data", str(tmp_path)])
        return result.exit_code, {line.split()[1]: line for line in result.stdout.splitlines()}

    return run_doctor


def test_missing_adb_passes_with_install_hint(run_doctor):
    exit_code, lines = run_doctor()
    assert exit_code == 0 and {"GPU", "memory", "models", "adb", "headset", "port", "data"} <= lines.keys()
    assert {"klein", "flux-dev", "flux-schnell", "sdxl"} <= lines.keys() and "because" in lines["auto"]
    assert lines["adb"].startswith("note") and "Platform-Tools" in lines["adb"]


@pytest.mark.parametrize(
    ("listing", "expected_text"),
    [("", "developer mode"), ("Q\tunauthorized", "allow USB debugging"), ("Q\tdevice", "Q: ready")],
)
def test_reports_headset_state(run_doctor, tmp_path, listing, expected_text):
    fake_adb.install_fake_adb(tmp_path)
    fake_adb.set_devices(tmp_path, listing)
    assert expected_text in run_doctor()[1]["headset"]


def test_busy_port_and_corrupt_database_fail(run_doctor, tmp_path):
    (tmp_path / DATABASE_FILENAME).write_bytes(b"no database" * 100)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        exit_code, lines = run_doctor(listener.getsockname()[1])
    assert exit_code == 1 and lines["port"].startswith("FAIL") and "--port" in lines["port"]
    assert lines["data"].startswith("FAIL")


def test_uncached_model_is_reported_as_note():
    assert doctor.check_model_cached("nobody/nothing").status == "note"
