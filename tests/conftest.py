import gc
import os
import random
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from labelsure._data import diagnostics
from labelsure._scoring.search.kernels import launch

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


def _seed_everything(seed):
    """Seed the global generators, and the source from which NumPy seeds each new one.

    Two unseeded generators in one test still differ. Other processes are not reached.
    """
    np.random.bit_generator.randbits = random.Random(seed).getrandbits
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


# Each module, fixture and test starts anew, so that its draws do not depend on what ran before.
# Their seeds differ, or a test would repeat the draws of its fixtures.
@pytest.hookimpl(tryfirst=True)
def pytest_collectstart():
    _seed_everything(1)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    _seed_everything(zlib.crc32(fixturedef.argname.encode()))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    _seed_everything(0)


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
    if hasattr(getattr(request, "function", None), "hypothesis"):
        monkeypatch.setattr(diagnostics, "refuse_false_scores", lambda *_: None)


def pytest_collection_finish():
    """The collector would otherwise walk the imported libraries thousands of times."""
    gc.freeze()
    gc.set_threshold(20_000)
