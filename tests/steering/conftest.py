"""Fixtures for the steering tests."""

import pytest

from tests import tiny
from tests.steering.helpers import FAMILIES


@pytest.fixture(scope="session")
def reader(renderer):
    return renderer.reader


@pytest.fixture(scope="session")
def awe(reader):
    return reader.read("awe")


@pytest.fixture(params=FAMILIES)
def backbone(request):
    """Each family's shared tiny backbone. Tests must not modify it."""
    return tiny.get_shared_backbone(request.param)


@pytest.fixture(params=["trained", "untrained"])
def checkpoint_directory(request, tmp_path):
    """The `create_guide` argument that selects trained steering, then the one that selects untrained."""
    return tmp_path if request.param == "trained" else None
