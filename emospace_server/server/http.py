"""HTTP request handling: `Host` and `Origin` validation, and the browser client's static files."""

import asyncio
import socket
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from emospace_server.protocol import JSON, MSGPACK

WEB_DIRECTORY = Path(__file__).parents[1] / "web"
# `mimetypes` is not used: on Windows it reads the registry, which can map scripts to text/plain.
MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".frag": "text/plain; charset=utf-8",
    ".vert": "text/plain; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".woff2": "font/woff2",
}
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' blob: data:; "
    "connect-src 'self' {socket}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def handle_http_request(
    pages: Mapping[str, str], connection: ServerConnection, request: Request
) -> Response | None:
    """Return the response to an HTTP request, or None to continue with the WebSocket handshake.

    `pages` maps URL path aliases, such as "/", to the paths of static files.
    """
    is_tls = connection.transport.get_extra_info("ssl_object") is not None
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    if len(hosts) != 1 or not is_allowed_host(hosts[0], connection.local_address[0], is_tls):
        return connection.respond(HTTPStatus.FORBIDDEN, "EmoSpace answers only under its own address.\n")
    if origins not in ([], [f"{'https' if is_tls else 'http'}://{hosts[0]}"]):
        return connection.respond(HTTPStatus.FORBIDDEN, "EmoSpace refuses pages from another origin.\n")
    path = request.path.partition("?")[0]
    if path == "/ws":
        subprotocols = ",".join(request.headers.get_all("Sec-WebSocket-Protocol"))
        if MSGPACK in subprotocols or JSON in subprotocols:
            return None
        return connection.respond(HTTPStatus.BAD_REQUEST, f"Ask for the subprotocol {MSGPACK} or {JSON}.\n")
    policy = CONTENT_SECURITY_POLICY.format(socket=f"{'wss' if is_tls else 'ws'}://{hosts[0]}")
    response = await asyncio.to_thread(_build_file_response, pages.get(path, path), policy)
    return response or connection.respond(HTTPStatus.NOT_FOUND, "Not found.\n")


def is_allowed_host(host: str, local_address: str, lan: bool) -> bool:
    """Return whether the `Host` header value `host` names this server.

    Any port is accepted, because a tunnel can change it. Other names are rejected to prevent DNS rebinding.
    With `lan`, this machine's host name and mDNS name are accepted too.
    """
    allowed_names = {"localhost", "127.0.0.1", local_address}
    if lan:
        hostname = socket.gethostname().lower()
        allowed_names |= {hostname, f"{hostname.partition('.')[0]}.local"}
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname in allowed_names and host.lower() in (
            parts.hostname,
            f"{parts.hostname}:{parts.port}",
        )
    except ValueError:
        return False


@cache
def _index_static_files() -> dict[str, Path]:
    """Map URL paths to existing files, so that a request path is never joined to a directory."""
    return {f"/{path.relative_to(WEB_DIRECTORY).as_posix()}": path for path in WEB_DIRECTORY.rglob("*")}


def _build_file_response(path: str, policy: str) -> Response | None:
    file = _index_static_files().get(path)
    if file is None or file.suffix not in MEDIA_TYPES:
        return None
    body = file.read_bytes()
    headers = {
        "Content-Type": MEDIA_TYPES[file.suffix],
        "Content-Length": str(len(body)),
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
        "Connection": "close",
    }
    return Response(HTTPStatus.OK, "OK", Headers(headers), body)
