"""`likelihood`, on rows that have features."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

import labelsure
from labelsure import ConformalClassifier, Evidence, testing
from labelsure_plugins import Likelihood, _neighbours
from samples import every_labelset

OLD = slice(600)
NEW = slice(600, None)

# The labels follow the features in a way that no linear model can learn.
rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(1200, 4))
SEEN = rng.normal(size=(1200, 3))
Y = (rng.random((1200, 3)) < expit(SEEN + 3 * (FEATURES[:, :3] ** 2 - 1))).astype(int)
P = expit(SEEN)


def fitted(features):
    return Likelihood().fit(Evidence(P, features=features).take(OLD), Y[OLD])


def new_scores(measure, features):
    return measure.score(Evidence(P, features=features).take(NEW), Y[NEW])


def loss(features):
    return new_scores(fitted(features), features).mean()


def test_features_make_the_true_labels_likelier_in_any_units():
    assert loss(FEATURES) < 0.8 * loss(None)
    assert loss(FEATURES * [1e-6, 1, 1e6, 1] + 5) == pytest.approx(loss(FEATURES), rel=0.01)


@pytest.mark.parametrize("features", [rng.normal(size=(1200, 50)), np.ones((1200, 2))])
def test_features_that_say_nothing_change_nothing(features):
    with_features = new_scores(fitted(features), features)
    np.testing.assert_array_equal(with_features, new_scores(fitted(None), None))


def test_copies_of_a_row_do_not_pass_for_its_neighbours_if_they_are_a_group():
    rows = np.repeat(np.arange(100), 6)
    noise = np.random.default_rng(1).normal(size=(1200, 20))
    measure = Likelihood().fit(Evidence(P[rows], features=noise[rows], groups=rows), Y[rows])
    alone = Likelihood().fit(Evidence(P[rows], groups=rows), Y[rows])
    assert new_scores(measure, noise).mean() < 1.02 * new_scores(alone, None).mean()


def test_it_learns_from_features_where_labels_are_unknown():
    known = np.random.default_rng(1).random((600, 3)) < 0.7
    evidence = Evidence(P[OLD], features=FEATURES[OLD])
    measure = Likelihood().fit_known(evidence, Y[OLD] * known, known)
    assert new_scores(measure, FEATURES).mean() < 0.9 * loss(None)


def test_rows_beyond_the_sample_still_teach_the_chain(monkeypatch):
    monkeypatch.setattr(_neighbours, "_MOST_TRAINING_ROWS", 400)
    assert loss(FEATURES) < 0.85 * loss(None)


def test_it_stays_a_distribution_even_far_from_all_training_rows():
    evidence = Evidence(P[:3], features=FEATURES[:3] * [[1], [100], [1e30]])
    table = fitted(FEATURES).score_table(evidence, every_labelset(3))
    assert np.exp(-table).sum(axis=1) == pytest.approx(1)


def test_it_conforms_on_rows_whose_features_it_uses():
    testing.check_measure(
        "likelihood", evidence=Evidence(P[:300], features=FEATURES[:300]), Y=Y[:300]
    )


def test_it_keeps_no_row_even_if_rows_repeat():
    rows = np.repeat(np.arange(300), 4)
    measure = Likelihood().fit(Evidence(P[rows], features=FEATURES[rows], groups=rows), Y[rows])
    kept = measure.neighbours_
    prototypes = kept["prototypes"] / kept["factors"] + kept["centre"]
    assert len(prototypes) == 300 // 4
    assert cdist(prototypes, FEATURES[:300]).min() > 0.01


@pytest.mark.parametrize("features", [None, FEATURES[:, :2]])
def test_once_it_has_learnt_from_features_it_refuses_rows_without_the_same(features):
    with pytest.raises(ValueError, match="learnt from 4 features"):
        new_scores(fitted(FEATURES), features)


def test_a_saved_model_gives_the_same_regions_and_they_are_smaller_for_the_features(tmp_path):
    evidence = Evidence(P, features=FEATURES)
    model = ConformalClassifier("precomputed", random_state=0).fit(evidence.take(OLD), Y[OLD])
    labelsure.save(model, tmp_path / "model.labelsure")
    loaded = labelsure.load(tmp_path / "model.labelsure")

    sizes = model.predict_regions(evidence.take(NEW)).sizes
    np.testing.assert_array_equal(loaded.predict_regions(evidence.take(NEW)).sizes, sizes)
    without = ConformalClassifier("precomputed", random_state=0).fit(P[OLD], Y[OLD])
    assert sizes.mean() < 0.85 * without.predict_regions(P[NEW]).sizes.mean()
