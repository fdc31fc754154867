"""`Evidence` hands features to plugins."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelsure import Evidence
from labelsure._plugins.evidence import as_given, detached_copy
from labelsure._plugins.optional import require_features
from labelsure_plugins import Euclidean, Penalized

PROBA = np.linspace(0, 1, 8).reshape(4, 2)
FEATURES = np.arange(12).reshape(4, 3)


@pytest.mark.parametrize(
    "container", [np.float16, np.ndarray.tolist, pd.DataFrame, sparse.csr_array]
)
def test_features_are_read_only_doubles_that_follow_their_rows(container):
    evidence = Evidence(PROBA, features=container(FEATURES))
    taken = evidence.take(slice(1, None)).take(np.array([2, 0, 2]))
    np.testing.assert_array_equal(evidence.features, FEATURES)
    np.testing.assert_array_equal(taken.features, FEATURES[[3, 1, 3]])
    assert taken.features.dtype == np.float64
    assert not taken.features.flags.writeable


def test_without_features_there_are_none():
    assert Evidence(PROBA, PROBA).take(np.array([1])).features is None


@pytest.mark.parametrize("features", [FEATURES[:3], FEATURES[:, 0]])
def test_features_of_another_shape_are_refused(features):
    with pytest.raises(ValueError, match="each of the 4 rows"):
        _ = Evidence(PROBA, features=features).features


def test_repeating_rows_does_not_copy_their_features():
    evidence = Evidence(PROBA, features=np.zeros((4, 10_000)))
    tracemalloc.start()
    repeated = evidence.take(np.zeros(1000, dtype=int))
    assert repeated.proba.shape == (1000, 2)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 1_000_000  # The features would take 80 times that.


def test_frames_keep_their_index_and_names():
    scores = pd.DataFrame(PROBA, index=list("abcd"), columns=["cat", "dog"])
    features = pd.DataFrame(FEATURES, index=list("abcd"), columns=list("xyz"))
    given = as_given(Evidence(scores, features=features).take(np.array([2, 0])))
    pd.testing.assert_frame_equal(given.scores, scores.loc[["c", "a"]])
    pd.testing.assert_frame_equal(given.features, features.loc[["c", "a"]])


def test_kept_evidence_does_not_change_with_the_users_array():
    features = FEATURES.astype(float)
    kept = detached_copy(Evidence(PROBA, features=features))
    features[:] = 0
    np.testing.assert_array_equal(kept.features, FEATURES)


class Needy(Euclidean):
    needs_features = True


@pytest.mark.parametrize("measure", [Needy(), Penalized(Needy())])
def test_a_measure_that_needs_features_is_refused_only_without_them(measure):
    require_features("measure", measure, has_features=True)
    require_features("measure", Penalized(), has_features=False)
    with pytest.raises(ValueError, match="needs features"):
        require_features("measure", measure, has_features=False)
