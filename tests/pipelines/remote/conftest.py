"""Every test in this package points the SDK at a mock, and stores its scenes in a temporary directory."""

import os

import pytest

from tests.pipelines.remote.mock_service import API_KEY, MockImageService


@pytest.fixture(autouse=True)
def service(monkeypatch, scene_directory):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "EMOSPACE_IMAGE_"))]:
        monkeypatch.delenv(name)
    with MockImageService() as service:
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("EMOSPACE_IMAGE_DIRECTORY", str(scene_directory))
        yield service


@pytest.fixture
def scene_directory(tmp_path):
    return tmp_path / "scenes"
