"""Fixtures for the tests that run a server subprocess."""

import pytest

from emospace_server import protocol as p
from tests.servers import LoopbackServer


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A shared server, for tests that neither stop it nor count its rows."""
    with LoopbackServer(tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture
def isolated_server(tmp_path):
    """A server with an empty data directory, for one test."""
    with LoopbackServer(tmp_path) as server:
        yield server


@pytest.fixture
def client(server):
    """An authoring client that has received its first final."""
    with server.connect_client() as client:
        client.wait(p.Final)
        yield client
