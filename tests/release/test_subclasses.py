"""Wrappers and subclasses that were written for a release do what they did."""

import attrs
import numpy as np
import pytest

from labelsure import ConformalClassifier, RiskController
from labelsure_plugins import Euclidean, Likelihood, Powerset
from samples import precomputed, problem

_, Y, P = problem(200)


@attrs.define(slots=False)
class Halved(Likelihood):
    def score(self, evidence, Y):
        return super().score(evidence, Y) / 2

    def score_table(self, evidence, labelsets):
        return super().score_table(evidence, labelsets) / 2

    def stages(self, evidence):
        inner = super().stages(evidence)
        return attrs.evolve(inner, offset=inner.offset / 2, scale=inner.scale / 2)


def test_rescaled_stages_list_the_same_regions():
    (plain, proba, _), (halved, _, _) = precomputed("likelihood"), precomputed(Halved())
    assert all(map(np.array_equal, plain.predict_regions(proba), halved.predict_regions(proba)))


@pytest.mark.parametrize(("base", "parameter"), [(Euclidean, "measure"), (Powerset, "label_space")])
def test_a_subclass_with_its_own_fit_still_gets_the_rows(base, parameter):
    class Counting(base):
        def fit(self, *arguments):
            self.n_rows_ = len(arguments[0])
            return super().fit(*arguments)

    model = ConformalClassifier("precomputed", **{parameter: Counting()}).fit(P, Y)
    assert getattr(model, f"{parameter}_").n_rows_ == 150


def test_an_estimator_with_its_own_init_needs_no_new_parameter():
    class Recall(RiskController):
        def __init__(self, random_state=0):
            self.estimator, self.risk, self.confidence = "precomputed", "recall", 0.9
            self.calibration_size, self.random_state = 0.25, random_state

    expected = RiskController("precomputed", random_state=0).fit(P, Y).predict_labels(P)
    assert np.array_equal(Recall().fit(P, Y).predict_labels(P), expected)
