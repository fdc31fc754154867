import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelsure import ConformalClassifier, Evidence
from labelsure_plugins import Euclidean, Mahalanobis
from samples import as_set, awkward_rows, levels


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
@pytest.mark.parametrize("measure", ["euclidean", "mahalanobis", Mahalanobis(signed=True)])
@given(awkward_rows(60), levels, st.data())
def test_permuting_the_labels_permutes_the_regions(measure, rows, level, data):
    P, Y = rows
    order = data.draw(st.permutations(range(Y.shape[1])))
    plain, permuted = (
        ConformalClassifier("precomputed", measure, random_state=0)
        .fit(P[:50, columns], Y[:50, columns])
        .predict_regions(P[50:, columns], level)
        for columns in (slice(None), order)
    )
    assert [as_set(region[:, order]) for region in plain] == list(map(as_set, permuted))


@given(awkward_rows(30))
def test_identity_covariance_gives_euclidean(rows):
    P, Y = rows
    # Full shrinkage leaves the identity, times the mean variance.
    variance = max(np.abs(Y - P).var(axis=0).mean(), 1e-6)
    mahalanobis, euclidean = (
        measure.fit(Evidence(P), Y).score(Evidence(P), 1 - Y)
        for measure in (Mahalanobis(shrinkage=1), Euclidean())
    )
    assert mahalanobis * np.sqrt(variance) == pytest.approx(euclidean)
