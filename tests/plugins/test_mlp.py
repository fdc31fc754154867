import numpy as np
import pytest
from scipy import sparse

from labelsure_plugins import Mlp
from samples import problem


@pytest.mark.parametrize("n_labels", [1, 2, 4])
def test_it_learns_from_unscaled_features_and_stops_early(n_labels):
    X, Y, P = problem(500, n_labels)
    X = 1000 + 50 * X
    network = Mlp(random_state=0, max_epochs=10**6).fit(X[:400], Y[:400])
    assert len(network.weights_) == 6
    assert np.abs(network.predict_proba(X[400:]) - P[400:]).mean() < 0.15


def test_sparse_features_give_the_result_of_dense_ones():
    X, Y, _ = problem()
    X[:, :3] *= X[:, :3] > 1
    dense, compressed = (
        Mlp(max_epochs=2, random_state=0).fit(features, Y).predict_proba(features)
        for features in (X, sparse.csr_matrix(X))
    )
    assert compressed == pytest.approx(dense)
