import numpy as np
import pytest
from labelsure_example import MissedLabels

from labelsure import RiskController
from labelsure.testing import check_loss


def test_it_conforms():
    check_loss("missed-labels")
    check_loss(MissedLabels(allowed=1))


def test_it_is_controlled_by_name():
    rng = np.random.default_rng(0)
    P = rng.random((4000, 5))
    Y = rng.random(P.shape) < P
    model = RiskController("precomputed", "missed-labels", random_state=0).fit(P[:3000], Y[:3000])
    missed = (model.predict_labels(P[3000:], 0.2) < Y[3000:]).any(axis=1)
    assert missed.mean() == pytest.approx(0.2, abs=0.05)
