"""The chance that `label_precision` or `max_loss` breaks, where errors are just too many."""

import numpy as np
import pytest

from chances import (
    HIGH,
    JUST_TOO_BAD,
    LOW,
    TARGET,
    Kind,
    assert_seldom,
    assert_within_budget,
    calibrated,
    chance_of_any,
    exact_chance,
    rows_of,
    trained,
)
from other_loss import MissedLabels, registered_loss  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

LEVEL = round(1 - TARGET, 9)


def answer_to(scores, model, kinds):
    """After a test on these rows. A refusal leaves everything to a person."""
    tested = calibrated(model, *rows_of(kinds))
    return [-1] * len(scores) if tested is None else tested.predict([scores])[0].tolist()


@pytest.mark.parametrize("n_rows", [60, 400])
@pytest.mark.parametrize("unit", ["rows", "tags"])
@pytest.mark.parametrize("others", [{}, {"recall": 0.5}], ids=str)
def test_a_precise_label_does_not_cover_for_another(n_rows, unit, others):
    scores = [HIGH, HIGH, LOW]

    def kinds(n_rows, n_wrong):
        untagged = Kind(50, [LOW] * 3, [0] * 3)
        return [
            Kind(n_rows - n_wrong, scores, [1, 1, 0]),
            Kind(n_wrong, scores, [0, 1, 0]),
            untagged,
        ]

    model = trained(kinds(200, 4), label_precision={"0": TARGET}, unit=unit, **others)

    def passes(n_wrong):
        return answer_to(scores, model, kinds(n_rows, n_wrong))[0] == 1

    assert_within_budget(exact_chance(passes, n_rows))


def test_the_precisions_of_several_labels_share_the_confidence():
    n_rows, scores = 400, [HIGH, HIGH, HIGH, LOW]

    def kinds(n_rows, n_wrong, label):
        truth = [1, 1, 1, 0]
        untagged = Kind(50, [LOW] * 4, [0] * 4)
        wrong = [0 if column == label else value for column, value in enumerate(truth)]
        return [Kind(n_rows - n_wrong, scores, truth), Kind(n_wrong, scores, wrong), untagged]

    training = [kind for label in range(3) for kind in kinds(100, 4, label)]
    model = trained(training, label_precision=dict.fromkeys("012", TARGET), unit="tags")

    def chance(label):
        def passes(n_wrong):
            return answer_to(scores, model, kinds(n_rows, n_wrong, label))[label] == 1

        return exact_chance(passes, n_rows)

    assert_within_budget(chance_of_any([chance(label) for label in range(3)]))


@pytest.mark.parametrize("n_rows", [60, 400])
@pytest.mark.parametrize("unit", ["rows", "tags"])
@pytest.mark.parametrize("loss", ["missed-labels", MissedLabels(allowed=1)], ids=str)
def test_a_loss_that_is_0_or_1(n_rows, unit, loss):
    """A wrong row misses two tags, whose scores differ, so they are decided at different steps."""
    scores = [HIGH, LOW, LOW / 2]

    def kinds(n_rows, n_wrong):
        return [Kind(n_rows - n_wrong, scores, [1, 0, 0]), Kind(n_wrong, scores, [1, 1, 1])]

    model = trained(kinds(200, 4), max_loss=[(loss, LEVEL)], unit=unit)
    n_allowed = getattr(loss, "allowed", 0)

    def passes(n_wrong):
        return answer_to(scores, model, kinds(n_rows, n_wrong)).count(0) > n_allowed

    assert_within_budget(exact_chance(passes, n_rows))


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_a_loss_between_0_and_1(unit):
    """A wrong row has one of its three tags, so its F1 is a half. The test then bets."""
    n_rows, n_samples, scores = 200, 300, [HIGH, LOW, LOW]
    right, wrong = Kind(1, scores, [1, 0, 0]), Kind(1, scores, [1, 1, 1])
    training = [right._replace(count=190), wrong._replace(count=10)]
    model = trained(training, max_loss={"f1": LEVEL}, unit=unit)
    P, Y = rows_of([right, wrong])
    rng = np.random.default_rng(0)

    n_broken = 0
    for _ in range(n_samples):
        kinds = (rng.random(n_rows) < 2 * JUST_TOO_BAD).astype(int)
        tested = calibrated(model, P[kinds], Y[kinds])
        n_broken += tested is not None and tested.predict([scores])[0].tolist() == right.truth
    assert_seldom(n_broken, n_samples)
    assert n_broken > 0
