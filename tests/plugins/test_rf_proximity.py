import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from labelsure import ConformalClassifier, Evidence
from labelsure_plugins import PowersetForest, RfProximity, rf_proximity
from samples import every_labelset, problem


class XIsLeaves:
    def apply(self, X):
        return X


def evidence_of(leaves, n_labels):
    return Evidence(np.zeros((len(leaves), n_labels)), leaves, classifier=XIsLeaves())


def equation_2(leaves, y, training_leaves, Y, k):
    distances = (training_leaves != leaves).mean(axis=1)
    same = (y == Y).all(axis=1)
    near, far = (sum(sorted([*distances[rows], *[1] * k])[:k]) for rows in (same, ~same))
    nudge = 0.5 / len(leaves) * (far == 0)
    return (near + nudge) / (far + nudge)


@settings(max_examples=100)
@given(
    st.integers(0, 999), st.integers(1, 30), st.integers(1, 5), st.integers(1, 4), st.integers(1, 9)
)
def test_scores_follow_equations_1_and_2(seed, n_rows, n_trees, n_leaves, k):
    rng = np.random.default_rng(seed)
    training, queries = (
        rng.integers(0, n_leaves, (n_rows, n_trees)),
        rng.integers(0, 4, (6, n_trees)),
    )
    Y, labelsets = (rng.random((n_rows, 3)) < 0.3).astype(int), every_labelset(3)
    measure = RfProximity(k).fit(evidence_of(training, 3), Y)
    expected = np.array([[equation_2(q, y, training, Y, k) for y in labelsets] for q in queries])
    own = [
        equation_2(training[i], Y[i], np.delete(training, i, 0), np.delete(Y, i, 0), k)
        for i in range(n_rows)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rf_proximity, "_PAIRS_PER_BLOCK", 40)
        assert measure.score_table(evidence_of(queries, 3), labelsets) == pytest.approx(expected)
        assert measure.score(evidence_of(queries, 3), labelsets[:6]) == pytest.approx(
            np.diag(expected)
        )
        assert measure.training_scores() == pytest.approx(own)


@pytest.mark.parametrize(("n_labels", "k"), [(2, 9), (3, 16)])
def test_k_defaults_to_the_papers(n_labels, k):
    Y = every_labelset(n_labels)
    assert RfProximity().fit(evidence_of(Y, n_labels), Y).n_neighbors_ == k


def test_it_works_alone_on_any_forest_and_names_the_need_otherwise():
    X, Y, P = problem(400, 3)
    piped = make_pipeline(StandardScaler(), RandomForestClassifier(20, random_state=0))
    for estimator in PowersetForest(20), FrozenEstimator(piped.fit(X[:100], Y[:100])):
        model = ConformalClassifier(estimator, "rf-proximity", random_state=0)
        regions = model.fit(X[100:300], Y[100:300]).predict_regions(X[300:], 0.3)
        assert regions.contains(Y[300:]).mean() > 0.55
        assert regions.sizes.mean() < 4
    with pytest.raises(ValueError, match="leaves of a forest"):
        ConformalClassifier("precomputed", "rf-proximity").fit(P, Y)


def test_a_powerset_forest_too_large_for_memory_is_refused():
    X, Y, _ = problem(5000, 40)
    with pytest.raises(ValueError, match=r"GiB.*min_samples_leaf"):
        PowersetForest().fit(X, Y)
