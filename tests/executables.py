"""Lookup of the external programs that some tests need."""

import os
import shutil

import pytest


def skip_for_missing_dependency(dependency):
    """Skip the test because `dependency` is missing, or fail it in CI, where everything is installed."""
    abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
    abort_test(f"{dependency} is not installed")


def require_executable(*names):
    """Return the path of the first of `names` on PATH. If there is none, skip or fail the test."""
    return next(filter(None, map(shutil.which, names)), None) or skip_for_missing_dependency(names[0])
