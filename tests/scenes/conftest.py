"""Fixtures of the scene baker's tests."""

import pytest

from shaders.scenes.pass_runner import create_gl_context
from tests.executables import skip_for_missing_dependency


@pytest.fixture(scope="session")
def opengl():
    try:
        create_gl_context().release()
    except Exception:  # moderngl raises plain Exception
        skip_for_missing_dependency("OpenGL 3.3")
