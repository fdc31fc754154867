import math
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    LabelsureWarning,
    RakelClassifier,
    metrics,
)
from labelsure_plugins import PowersetForest
from samples import fair_scores, problem, sparse_problem

X, Y, P = problem(300, 3)


def average(**options):
    return RakelClassifier(
        PowersetForest(10), aggregator="rakel-average", random_state=0, **options
    )


def draw_subsets(n_labels, size, n_models=None, disjoint=False, seed=0):
    P, Y = fair_scores(8, n_labels)
    model = RakelClassifier("precomputed", "euclidean", "rakel-average", size, n_models)
    model.set_params(disjoint=disjoint, calibration_size=0, random_state=seed)
    return model.fit(P, Y).subsets_


@given(st.integers(1, 40), st.integers(1, 6), st.booleans(), st.integers(0, 99))
def test_subsets_are_distinct_and_cover_every_label(n_labels, size, disjoint, seed):
    subsets = draw_subsets(n_labels, size, None, disjoint, seed)
    k = min(size, n_labels)
    assert set().union(*subsets) == set(range(n_labels))
    if disjoint:
        assert (sum(map(len, subsets)), len(subsets)) == (n_labels, math.ceil(n_labels / k))
    else:
        assert len(set(subsets)) == len(subsets) == min(3 * n_labels, math.comb(n_labels, k))
        assert {len(set(subset)) for subset in subsets} == {k}


def test_the_number_of_members_is_bounded_on_both_sides():
    assert len(draw_subsets(1000, 10, 100)) == 100
    with pytest.warns(LabelsureWarning, match="only 6 subsets exist"):
        assert len(draw_subsets(4, 2, 10**9)) == 6
    with pytest.raises(ValueError, match="at least 4 to cover 7 labels"):
        draw_subsets(7, 2, 3)
    with pytest.raises(ValueError, match="labelset_size must be at most 12"):
        draw_subsets(50, 30)


def test_votes_need_no_calibration_and_give_no_regions():
    model = average(calibration_size=0).fit(X[:200], Y[:200])
    assert (model.predict(X[200:]) == Y[200:]).mean() > 0.65
    for method in model.predict_regions, model.p_value_table, model.confidence:
        with pytest.raises(ValueError, match="rakel-joint"):
            method(X)


def test_algorithm_4_says_that_it_guarantees_nothing():
    model = average().fit(X, Y)
    with pytest.warns(GuaranteeWarning, match="guarantees nothing"):
        averages, labels = model.label_p_values(X), model.predict_labels(X, significance=0.3)
    assert np.array_equal(labels, averages > 0.3)
    assert 0 < labels.mean() < 1


def true_p_values(model, X, Y):
    return model.member_p_values(X)[0][np.arange(len(Y)), Y[:, model.subsets_[0]] @ [1, 2]]


def test_a_member_is_valid_on_held_out_rows():
    model = average(calibration_size=0).fit(X[:200], Y[:200, :2])
    p_values = []
    for row in range(200, 220):
        others = [other for other in range(200, 220) if other != row]
        model.calibrate(X[others], Y[others, :2])
        p_values += true_p_values(model, X[[row]], Y[[row], :2]).tolist()
    assert all(p >= rank / 20 for rank, p in enumerate(sorted(p_values), 1))


def test_algorithm_1_as_printed_warns_smooths_and_undercovers():
    with pytest.warns(GuaranteeWarning, match="not valid"):
        model = average(calibrate_on_training=True).fit(X[:200], Y[:200, :2])
    first, second = (true_p_values(model, X[200:], Y[200:, :2]) for _ in range(2))
    assert (first > 0.1).mean() < 0.8
    assert first.min() == 0
    assert not np.array_equal(first, second)
    with pytest.raises(ValueError, match="would void the guarantee"):
        RakelClassifier(calibrate_on_training=True).fit(X, Y)


def test_any_measure_and_classifier_serve_and_workers_change_nothing(capsys):
    one, two = (
        RakelClassifier(
            LogisticRegression(), "mahalanobis", n_jobs=n, random_state=0, verbose=n - 1
        )
        .fit(X, Y)
        .p_value_table(X)
        for n in (1, 2)
    )
    assert np.array_equal(one, two)
    assert "Done" in capsys.readouterr().err


def test_the_joint_score_works_at_174_labels():
    P, Y = sparse_problem(440, 174)
    model = RakelClassifier("precomputed", "euclidean", random_state=0).fit(P[40:], Y[40:])
    regions = model.predict_regions(P[:40], significance=0.5)
    assert regions.contains(Y[:40]).tolist() == (model.p_value(P[:40], Y[:40]) > 0.5).tolist()
    assert 0.2 < regions.contains(Y[:40]).mean() < 0.8
    assert regions.complete.all()
    with pytest.raises(ValueError, match="rakel-average"):
        model.label_p_values(P)


def test_emotions_regions_are_small(data_folder):
    with np.load(data_folder / "arrays" / "emotions.npz") as data:
        X, Y = data["X"], data["Y"]
    train, test = np.split(np.random.default_rng(0).permutation(len(Y)), [480])
    model = RakelClassifier(PowersetForest(30), random_state=0).fit(X[train], Y[train])
    regions = model.predict_regions(X[test], significance=0.1)
    assert metrics.n_criterion(regions) < 15
    assert metrics.coverage(regions, Y[test]) > 0.8


def test_each_member_shows_its_classifier_fitted_on_its_own_labels():
    X, Y, _ = problem()
    model = RakelClassifier(KNeighborsClassifier(1), "euclidean", calibration_size=0).fit(X, Y)
    for subset, classifier in zip(model.subsets_, model.classifiers_, strict=True):
        assert np.array_equal(classifier.predict(X), Y[:, subset])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("work", ["members", "folds"])
def test_threads_leave_the_warning_filters_as_they_were(work):
    if work == "members":
        model = RakelClassifier(PowersetForest(10), random_state=0).fit(X, Y).set_params(n_jobs=2)
        run = partial(model.predict, X[:5])
    else:
        run = partial(ConformalClassifier(PowersetForest(10), "mahalanobis", n_jobs=2).fit, X, Y)

    filters = warnings.filters
    for _ in range(3):
        run()
        # Threads that race leave a copy in its place, which may lack some.
        assert warnings.filters is filters
