"""`certify` finds the rule that exists, even where the training rows mislead it."""

import numpy as np
import pytest

from labelsure import GuaranteeError, TriageClassifier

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


def refusal(scores, truth, **required):
    try:
        TriageClassifier(**required, **AS_GIVEN).fit(scores, truth)
    except GuaranteeError as error:
        return str(error)
    return ""


def test_more_rows_are_not_promised_where_the_tested_rows_show_that_none_would_do():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        # Every row is right 87% of the time, but a few training rows may look better.
        scores = rng.uniform(0.86, 0.88, (400, 1))
        truth = rng.random(scores.shape) < 0.87
        assert "likely do: about" not in refusal(scores, truth, accuracy=0.9)


def test_a_review_of_nearly_everything_is_not_advised():
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((20_000, 1)) < 0.05, 0.999, 0.6)
    message = refusal(scores, rng.random(scores.shape) < scores, accuracy=0.95, review=0.5)
    assert "need a review of about 9" in message
    assert "review=0.9" not in message
