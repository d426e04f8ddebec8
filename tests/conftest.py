import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.study.study_helpers import create_frozen_study, create_induction_study

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    from emospace_server.utils.model_loading import suspend_garbage_collection

    with suspend_garbage_collection():
        return (yield)


@pytest.fixture(scope="session")
def external_data():
    """The directory of third-party test data, which is not in the repository."""
    if "EMOSPACE_TEST_DATA" not in os.environ:
        pytest.skip("EMOSPACE_TEST_DATA is not set")
    return Path(os.environ["EMOSPACE_TEST_DATA"])


@pytest.fixture
def run_cli(monkeypatch, tmp_path):
    """Runs an `emospace` command in an empty directory, and returns its error message or None."""
    from emospace_server.cli import main

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["emospace", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    monkeypatch.chdir(tmp_path)
    return run_main


@pytest.fixture(scope="session")
def uploaded_images():
    """The image files that `renderer` can load, by digest."""
    return {}


@pytest.fixture(scope="session")
def renderer(uploaded_images):
    from emospace_server.core.config import RenderConfig
    from emospace_server.engine.factory import create_renderer

    return create_renderer(RenderConfig("pocket"), uploaded_images.__getitem__)


@pytest.fixture(scope="session")
def paper_study(tmp_path_factory):
    """The paper's full protocol. It is shared, so tests must not write to its directory."""
    return create_frozen_study(tmp_path_factory.mktemp("paper") / "study", with_ranking=True)


@pytest.fixture(scope="session")
def induction_study(tmp_path_factory):
    """The full induction template. It is shared, so tests must not write to its directory."""
    return create_induction_study(tmp_path_factory.mktemp("induction") / "study")


@pytest.fixture(scope="session")
def short_study(tmp_path_factory):
    return create_frozen_study(
        tmp_path_factory.mktemp("brief") / "study", short=True, no_delays=True, with_ranking=True
    )
