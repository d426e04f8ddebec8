"""Fixtures for the emotion tests."""

import pytest

from emospace_server.emotion.reader import Reader


@pytest.fixture(scope="package")
def reader():
    return Reader.load()
