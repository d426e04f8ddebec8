"""Tests of the HTTP endpoints, the handshake, startup and shutdown."""

import http.client
import signal
import socket
import sys
from contextlib import closing

import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from emospace_server import protocol as p
from emospace_server.server.http import MEDIA_TYPES, WEB_DIRECTORY, is_allowed_host
from tests.fakes import ENDLESS_MOOD
from tests.servers import WAIT_TIMEOUT_S, LoopbackServer


def send_get_request(server, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=WAIT_TIMEOUT_S)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def test_server_listens_on_loopback_only(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [connection.laddr.ip for connection in sockets if connection.status == psutil.CONN_LISTEN] == [
        "127.0.0.1"
    ]


def test_page_has_strict_content_security_policy(server):
    status, headers, body = send_get_request(server, "/?any=query")
    assert (status, body) == (200, (WEB_DIRECTORY / "index.html").read_bytes())
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_scripts_and_styles_have_correct_media_type(server):
    for file in (*WEB_DIRECTORY.rglob("*.js"), *WEB_DIRECTORY.rglob("*.css")):
        _, headers, body = send_get_request(server, f"/{file.relative_to(WEB_DIRECTORY).as_posix()}")
        assert (headers["Content-Type"], body) == (MEDIA_TYPES[file.suffix], file.read_bytes())


@pytest.mark.parametrize(
    "path", ["/../protocol.py", "/../web/index.html", "/%2e%2e/store.py", "/gl", "/no.js"]
)
def test_unknown_path_returns_404(server, path):
    assert send_get_request(server, path)[0] == 404


@pytest.mark.parametrize("path", ["/", "/ws"])
@pytest.mark.parametrize("headers", [{"Host": "elsewhere.invalid"}, {"Origin": "http://elsewhere.invalid"}])
def test_foreign_host_or_origin_returns_403(server, path, headers):
    assert send_get_request(server, path, **headers)[0] == 403


def test_websocket_requires_same_origin(server):
    with connect(server.ws, subprotocols=[p.JSON], origin=server.url.rstrip("/"), proxy=None) as websocket:
        assert websocket.subprotocol == p.JSON
    for origin in ("null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"), connect(server.ws, origin=origin, proxy=None):
            pass


def test_host_allowlist_accepts_only_local_names():
    allowed_hosts = ["localhost", "LOCALHOST:80", "127.0.0.1:8765"]
    rejected_hosts = [
        "",
        "localhost.invalid",
        "x@localhost",
        "localhost:80; script-src *",
        "localhost/x",
        "[",
        "127.0.0.2",
    ]
    assert [
        host for host in allowed_hosts + rejected_hosts if is_allowed_host(host, "127.0.0.1", lan=False)
    ] == allowed_hosts
    assert is_allowed_host("127.0.0.2:8765", "127.0.0.2", lan=True)


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        ('{"type": "ping"}', "malformed"),
        ('{"type": "hello", "version": 2}', "version"),
        ('{"type": "hello", "client": "python"}', "invalid"),
        ('{"type": "hello", "client": "python", "version": "1"}', "invalid"),
    ],
)
def test_invalid_first_message_returns_error_code(server, frame, code):
    with connect(server.ws, subprotocols=[p.JSON], proxy=None) as websocket:
        websocket.send(frame)
        assert p.decode_server_message(websocket.recv(WAIT_TIMEOUT_S)).code == code


def test_missing_subprotocol_error_lists_both_subprotocols(server):
    with pytest.raises(InvalidStatus) as exc_info:
        connect(server.ws, proxy=None).__enter__()
    assert f"{p.MSGPACK} or {p.JSON}".encode() in exc_info.value.response.body


def test_port_in_use_prints_one_line_error(server, tmp_path):
    second = LoopbackServer(tmp_path, real=True, port=server.port).launch()
    assert second.wait_for_exit() == 1
    assert second.output.splitlines() == [
        f"emospace: port {server.port} is in use; stop what is using it, or pick another with --port"
    ]


def test_address_option_requires_lan(tmp_path):
    server = LoopbackServer(tmp_path, "--address", "127.0.0.1").launch()
    assert server.wait_for_exit() == 1 and "needs --lan" in server.output


def test_model_load_failure_notifies_clients_and_exits(tmp_path):
    with (
        LoopbackServer(tmp_path, "--broken-model", "--ready-when", tmp_path / "go") as server,
        server.connect_client() as client,
    ):
        (tmp_path / "go").touch()
        assert client.wait(p.Status, lambda status: status.state == "failed").text == "the model is broken"
        assert server.wait_for_exit() == 1 and server.output.endswith("emospace: the model is broken\n")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
@pytest.mark.parametrize("loading", [True, False])
def test_sigint_exits_cleanly_during_loading_or_rendering(tmp_path, loading):
    options = ["--ready-when", tmp_path / "never"] if loading else []
    with LoopbackServer(tmp_path, *options) as server, server.connect_client() as client:
        client.send(p.Prompt(mood=ENDLESS_MOOD))
        client.wait(p.Status if loading else p.Preview)
        # like a browser's speculative connection
        with socket.create_connection(("127.0.0.1", server.port)):
            server.process.send_signal(signal.SIGINT)
            assert server.wait_for_exit() == 0
    assert server.output.endswith("(Ctrl-C stops it)\nStopped.\n")
