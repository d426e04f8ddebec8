"""A private study and a running study server for the session tests."""

import pytest

from tests.study.study_helpers import create_induction_study
from tests.study_harness import StudyServerHarness, copy_study


@pytest.fixture(scope="session")
def induction_study(tmp_path_factory):
    """The induction template with three trials. Copy it before use."""
    return create_induction_study(tmp_path_factory.mktemp("induction") / "study", short=True)


@pytest.fixture
def study(short_study, tmp_path):
    """A private copy of the short study, which has no minimum viewing times."""
    return copy_study(short_study, tmp_path / "study")


@pytest.fixture
def study_server(study, tmp_path, monkeypatch):
    monkeypatch.setattr("emospace_server.server.study.coordinator.MONITOR_INTERVAL_S", 0.05)
    monkeypatch.setattr("emospace_server.server.study.overview.OVERVIEW_INTERVAL_S", 0.02)
    with StudyServerHarness(study, tmp_path / "data") as study_server:
        yield study_server
