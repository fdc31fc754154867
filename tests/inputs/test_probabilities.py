"""The quick ways to read scores and labels agree with the plain ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelsure import RiskController
from labelsure._data.gaps import Gaps
from labelsure._data.probabilities import read_probabilities
from samples import problem

_, Y, P = problem(400, 3)
NAMES = ("0", "1", "2")
DTYPES = ["float16", "float32", "float64", ">f4"]


@pytest.mark.parametrize("precision", [None, "float16", "float32"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_scores_are_clipped_and_rounded(dtype, precision):
    for edge in [0, 1, 0.5], [-0.0, 1 + 5e-5, -5e-5]:
        given = np.vstack([P, edge]).astype(dtype)
        wanted = given.astype(float).clip(0, 1).astype(precision or float)
        assert np.array_equal(read_probabilities(given, NAMES, precision), wanted)


@pytest.mark.parametrize("value", [np.inf, -np.inf, -0.001, 1.001])
@pytest.mark.parametrize("dtype", DTYPES)
def test_what_is_no_probability_is_refused_in_every_precision(dtype, value):
    with pytest.raises(ValueError, match="in row 400, column 1"):
        read_probabilities(np.vstack([P, [0, value, 1]]).astype(dtype), NAMES, "float16")


@pytest.mark.parametrize("dtype", DTYPES)
def test_scores_above_zero_are_counted_in_every_precision(dtype):
    scores = np.array([[0.5, -0.0, 0], [0.5, 1e-7, -1e-5], [1, 1, 1]], dtype=dtype)
    gaps = Gaps.of(scores)
    assert (gaps.fewest, gaps.usual, gaps.has_blank) == (1, 2, False)


def test_labels_may_come_as_sparse_batches():
    batches = [sparse.csr_array(Y[:150]), sparse.csr_array(Y[150:])]
    ours, plain = (RiskController("precomputed").fit(P, own) for own in (batches, Y))
    pd.testing.assert_frame_equal(ours.thresholds(), plain.thresholds())
