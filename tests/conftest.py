import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from labelsure._calibration import signs
from labelsure._search.kernels import launch

os.environ["MPLBACKEND"] = "agg"
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    if "LABELSURE_DATA" not in os.environ:
        pytest.skip("LABELSURE_DATA is not set")
    folder = Path(os.environ["LABELSURE_DATA"])
    assert folder.is_dir(), f"LABELSURE_DATA is set, but {folder} is missing"
    return folder


@pytest.fixture(autouse=True, scope="session")
def _walk_even_small_jobs():
    """Or the tests of the walk would get the scan that spares a new process the compiler."""
    launch._MOST_TO_SCAN = -1


@pytest.fixture(autouse=True)
def _any_scores_in_properties(request, monkeypatch):
    """Validity must hold even for scores, such as constant ones, that a user's call refuses."""
    if is_hypothesis_test(getattr(request, "function", None)):
        monkeypatch.setattr(signs, "refuse_false_scores", lambda *_: None)


def pytest_collection_finish():
    """The collector would otherwise walk the imported libraries thousands of times."""
    gc.freeze()
    gc.set_threshold(20_000)
