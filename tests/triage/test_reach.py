"""`certify` finds the rule that exists, even where the training rows mislead it."""

import numpy as np
import pytest

from labelsure import TriageClassifier

AS_GIVEN = {"recalibrator": None, "measure": None}


def rows(n_rows, seed, error_when_unsure):
    """Rows are always right, but for the least sure 40%."""
    rng = np.random.default_rng(seed)
    doubt = rng.uniform(0, 0.45, (n_rows, 1))
    tags = rng.random((n_rows, 3)) < 0.5
    is_wrong = (doubt > 0.27) & (rng.random(tags.shape) < error_when_unsure)
    return np.abs(tags - doubt), tags != is_wrong


@pytest.mark.parametrize(
    "required",
    [
        {"accuracy": 0.95},
        {"accuracy": 0.95, "unit": "tags"},
        {"precision": 0.95, "recall": 0.95},
        {"precision": 0.95, "recall": 0.95, "unit": "tags"},
    ],
    ids=str,
)
def test_the_clean_rows_are_found_after_training_rows_that_flatter_the_scores(required):
    model = TriageClassifier(**required, **AS_GIVEN, calibration_size=0).fit(*rows(2000, 0, 0))
    model.calibrate(*rows(3000, 1, 0.5))
    scores, _ = rows(2000, 2, 0.5)
    assert 0.2 < (model.predict(scores) < 0).mean() < 0.45


def test_skipping_steps_of_a_large_test_keeps_the_promise_and_costs_little():
    rng = np.random.default_rng(0)
    scores = rng.beta(0.2, 0.2, (200_000, 1))
    truth = rng.random(scores.shape) < scores
    model = TriageClassifier(accuracy=0.97, **AS_GIVEN).fit(scores, truth)
    is_accepted = model.predict(scores) >= 0
    error = np.minimum(scores, 1 - scores)[is_accepted].mean()
    assert 0.028 < error < 0.03
