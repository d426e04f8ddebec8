"""Tests of `--usb` with a fake adb."""

import pytest

from emospace_server.server import usb
from tests import fake_adb
from tests.servers import LoopbackServer, wait_until

pytestmark = pytest.mark.headset


def test_tunnel_is_created_on_attach_and_after_reattach(tmp_path):
    with LoopbackServer(
        tmp_path / "data", "--usb", env={"PATH": fake_adb.install_fake_adb(tmp_path)}
    ) as server:
        server.wait_for_output("USB: no headset is plugged in")
        fake_adb.set_devices(tmp_path, "QUEST\tunauthorized")
        server.wait_for_output("USB: QUEST: put the headset on and allow USB debugging")
        fake_adb.set_devices(tmp_path, "QUEST\tdevice")
        server.wait_for_output("USB: QUEST: ready")
        tunnel = tmp_path / "QUEST.tunnel"
        assert tunnel.read_text(encoding="utf-8").split()[1:] == [f"tcp:{server.port}"] * 2
        tunnel.unlink()
        wait_until(tunnel.exists)


@pytest.mark.parametrize("existing", ["tcp:8765 tcp:9000", "tcp:9000 tcp:8765"])
def test_tunnel_paired_with_another_port_is_repaired(tmp_path, monkeypatch, existing):
    monkeypatch.setenv("PATH", fake_adb.install_fake_adb(tmp_path))
    fake_adb.set_devices(tmp_path, "QUEST\tdevice")
    (tunnel := tmp_path / "QUEST.tunnel").write_text(f"UsbFfs {existing}\n", encoding="utf-8")
    assert "ready" in usb.ensure_tunnels(8765)[0]
    assert tunnel.read_text(encoding="utf-8") == "UsbFfs tcp:8765 tcp:8765"


def test_failing_headset_does_not_affect_others(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", fake_adb.install_fake_adb(tmp_path))
    fake_adb.set_devices(
        tmp_path, "FLAKY\tdevice\nLOCKED\tno permissions (user not in plugdev group)\nQUEST\tdevice"
    )
    flaky, locked, quest = usb.ensure_tunnels(8765)
    assert "error: closed" in flaky and "udev" in locked and "ready" in quest


def test_missing_adb_prints_install_hint(tmp_path):
    server = LoopbackServer(tmp_path, "--usb", env={"PATH": str(tmp_path)}).launch()
    assert server.wait_for_exit() == 1 and server.output == f"emospace: {usb.NO_ADB_MESSAGE}\n"
