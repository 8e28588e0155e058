import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["SCIPY_ARRAY_API"] = "1"  # Or scikit-learn skips one of its checks of an estimator.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

WINDOWS = sys.platform == "win32"
needs_links = pytest.mark.skipif(WINDOWS, reason="Windows lets only administrators make links")
needs_modes = pytest.mark.skipif(WINDOWS, reason="Windows has no modes, and Wine only one user")


def need(present, what):
    """Skip a test that lacks something, except in CI, where the lack is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Makes `~` the test's temporary folder."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


@pytest.fixture(scope="session")
def data():
    """The public corpora, in a folder beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    need(folder.is_dir(), "the corpora in ../shared/data")
    return folder
