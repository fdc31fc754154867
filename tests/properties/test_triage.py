"""The requirements hold together with the confidence, in a population whose figures are known."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import binom

from labelsure import GuaranteeError, TriageClassifier
from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.requirements import Accuracy, Precision, Recall
from labelsure._data.sample import Sample
from labelsure._stats.betting import betting_p_value
from labelsure._stats.binomial import BinomialTests
from labelsure._stats.fallback import fallback_test
from samples import awkward_rows, fair_scores

N_FITS = 12


@pytest.mark.filterwarnings("ignore:No tag is applied")
@settings(max_examples=8)
@given(
    seed=st.integers(0, 99),
    copies=st.sampled_from([1, 10]),
    group_size=st.sampled_from([1, 4]),
    unit=st.sampled_from(["rows", "tags"]),
    target=st.floats(0.85, 0.95),
)
def test_few_fits_break_a_requirement(seed, copies, group_size, unit, target):
    """Tags that are always equal, and groups of equal rows, tell no more than one would."""
    P, Y = (np.tile(table, copies) for table in fair_scores(10_000, 2, seed))
    options = {"recalibrator": None, "measure": None, "unit": unit, "confidence": 0.95}
    model, n_broken = TriageClassifier(precision=target, recall=target, **options), 0
    for own in np.random.default_rng(seed).integers(len(P), size=(N_FITS, 600)):
        rows, groups = np.repeat(own, group_size), np.arange(600).repeat(group_size)
        try:
            answer = model.fit(P[rows], Y[rows], groups=groups if group_size > 1 else None).predict(
                P
            )
        except GuaranteeError:
            continue
        n_broken += (
            Y[answer > 0].sum() < target * (answer > 0).sum()
            or (answer[Y > 0] != 0).mean() < target
        )
    assert n_broken <= binom.ppf(0.99, N_FITS, 0.05)


def test_the_bet_is_valid_over_every_sequence_of_units_with_several_errors():
    kinds, chances = np.array([[0, 3], [2, 2], [1, 1]]), np.array([0.5, 0.25, 0.25])
    level = chances @ kinds[:, 0] / (chances @ kinds[:, 1])
    sequences = np.indices([3] * 7).reshape(7, -1).T
    p_values = np.array([betting_p_value(*1.0 * kinds[own].T, level, 0.1, 2) for own in sequences])
    for bar in 0.07, 0.1, 0.3:  # Seven units can show no less than 0.059.
        assert 0 < chances[sequences].prod(axis=1) @ (p_values <= bar) <= bar


def test_the_ceiling_hides_nothing():
    errors, totals = np.append(np.zeros(200), [60, 60]), np.append(np.full(200, 5.0), [60, 60])
    assert betting_p_value(np.minimum(errors, 2), totals, 0.1, 0.1, 2) < 1e-3
    # With the bad units last, the wealth grows before it meets them, but never far enough.
    assert betting_p_value(errors, totals, 0.1, 0.1, 2) > 0.1
    assert betting_p_value(errors[::-1], totals[::-1], 0.1, 0.1, 2) > 0.5


def test_a_step_passes_only_if_every_requirement_does():
    totals = np.full(4, 100)
    tests = [
        BinomialTests(errors, totals, 0.1) for errors in np.array([[0, 0, 0, 30], [0, 0, 30, 0]])
    ]
    passed = fallback_test(tests, np.array([1.0, 0, 0, 0]), 0.1)
    assert passed.tolist() == [True, True, False, False]


@given(awkward_rows(12), st.sampled_from([Precision, Recall, Accuracy]), st.booleans())
def test_error_counts_are_the_plain_counts_of_every_step(case, kind, by_row):
    (P, Y), steps, units = case, np.array([0.1, 0.25, 0.4]), np.arange(12) // 3
    tags, figures = P > 0.5, np.minimum(P, 1 - P)
    decisions = DecisionScores(sparse.csr_array(tags), figures.max(axis=1) if by_row else figures)
    rows = Sample(P, Y, tuple(map(str, range(Y.shape[1]))))
    counts = kind(0.9).error_counts(decisions, rows, steps, units)
    for step, limit in enumerate(steps):
        decided = np.broadcast_to((decisions.scores <= limit).reshape(12, -1), P.shape)
        skips = decided.all(axis=1)
        plain = {
            "precision": ((decided & tags & (Y == 0)).sum(1), (decided & tags).sum(1)),
            "recall": ((decided & ~tags & (Y == 1)).sum(1), Y.sum(1)),
            "accuracy": (skips & (tags != Y).any(axis=1), skips),
        }
        b, t = (np.bincount(units, own) for own in plain[kind.name])
        assert np.array_equal(counts.at(step), [b, t])
        sums = [b.sum(), t.sum(), b @ b, b @ t, t @ t]
        assert [own[step] for own in attrs.astuple(counts.moments())] == sums
