import numpy as np
import pytest
from labelsure_example import WeightedLp

from labelsure import ConformalClassifier, Evidence, SelectiveClassifier
from labelsure.testing import check_measure


def test_it_conforms():
    check_measure("weighted-lp")
    check_measure(WeightedLp(p=1.5, weights={"a": 4}), label_names=["a", "b", "c"])


def test_the_score_is_the_weighted_norm():
    evidence, Y = Evidence([[0.15, 0.6]], label_names=["a", "b"]), np.array([[0, 1]])
    assert WeightedLp(2, {"a": 4}).fit(evidence, Y).score(evidence, Y) == pytest.approx(0.5)


def test_it_works_by_name_at_a_hundred_labels():
    rng = np.random.default_rng(0)
    P = rng.choice([0.001, 0.6], size=(1000, 100), p=[0.97, 0.03])
    Y = rng.random(P.shape) < P
    model = ConformalClassifier("precomputed", "weighted-lp", random_state=0).fit(P[:800], Y[:800])
    regions = model.predict_regions(P[800:], significance=0.2)
    assert regions.complete.all()
    assert regions.contains(Y[800:]).mean() == pytest.approx(0.8, abs=0.1)


def test_it_selects_the_rows_that_need_no_review():
    rng = np.random.default_rng(0)
    P = rng.beta(0.05, 0.2, (3000, 4))
    Y = rng.random(P.shape) < P
    model = SelectiveClassifier("precomputed", measure="weighted-lp", random_state=0)
    selected = model.fit(P[:2000], Y[:2000]).select(P[2000:], significance=0.1)
    assert selected.mean() > 0.4
    assert (model.predict(P[2000:]) != Y[2000:]).any(axis=1)[selected].mean() < 0.12
