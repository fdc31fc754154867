"""Folds, RAkEL members and batches of rows on Dask's joblib backend, in separate processes."""

import importlib
import os
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression

import labelsure
from labelsure import ConformalClassifier, RakelClassifier
from labelsure_plugins import PowersetForest
from samples import problem

EXAMPLE = Path(__file__).parents[1] / "plugins" / "labelsure-example" / "src"
X, Y, _ = problem(200, 4)


@pytest.fixture(scope="module")
def client():
    """The third-party package is importable everywhere, but registered only in this process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        name = labelsure.register(importlib.import_module("labelsure_example"))
        # With no dashboard the scheduler still serves a health page, by default on a fixed port.
        scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options = {"host": "127.0.0.1", "threads_per_worker": 1, "scheduler_kwargs": scheduler}
        with (
            LocalCluster(n_workers=2, processes=True, **options) as cluster,
            Client(cluster) as client,
        ):
            assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
            yield client
        labelsure.unregister(name)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    ("model", "fits_on_workers"),
    [
        (ConformalClassifier(LogisticRegression(), "weighted-lp"), False),  # It needs no folds.
        (ConformalClassifier(LogisticRegression(), "mahalanobis", smoothing=True), True),
        (RakelClassifier(PowersetForest(5)), True),
        (RakelClassifier(LogisticRegression(), "weighted-lp"), True),
    ],
)
def test_a_cluster_gives_the_results_of_one_process(client, model, fits_on_workers):
    def steps(model):
        yield model.fit(X[40:], Y[40:]).p_value(X[:40], Y[:40])
        yield np.vstack(list(model.predict_regions(X[:40], 0.2)))
        yield model.predict_best(X[:40]).p_values

    expected = list(steps(model.set_params(random_state=0, n_jobs=1)))
    on_cluster = steps(model.set_params(n_jobs=-1))
    for values, on_workers in zip(expected, [fits_on_workers, True, True], strict=True):
        before = tasks_run(client)
        with joblib.parallel_config("dask"):
            np.testing.assert_array_equal(next(on_cluster), values)
        assert tasks_run(client) > before or not on_workers
