"""Each link of a backlog's promise: the gains, the bets, and the whole job."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.stats import binom

from labelsure import Backlog
from labelsure._certify.backlog.gains import as_truth, gains_of
from labelsure._certify.backlog.sampling import worst_losses
from labelsure._certify.requirements import Accuracy, Precision, Recall
from labelsure._stats.finite_population import FinitePopulationTest

LABELS = ("cat", "dog", "owl")
N_ROWS = 6
N_JOBS = 8

tables = arrays(np.int8, (N_ROWS, len(LABELS)), elements=st.integers(0, 1), fill=st.nothing())
targets = st.floats(0.5, 0.99)


def every_kind(target):
    for_all_labels = [Precision(target), Recall(target), Accuracy(target)]
    return [
        *for_all_labels,
        Accuracy(target, tolerance=1),
        Precision(target, "dog"),
        Recall(target, "dog"),
    ]


def surplus(required, tags, truth):
    """By a plain count, how many more tags or rows are right than the target asks for."""
    if isinstance(required, Accuracy):
        is_right = (tags != truth).sum(axis=1) <= required.tolerance
        return is_right.sum() - required.target * len(truth)
    if required.label is not None:
        column = LABELS.index(required.label)
        tags, truth = tags[:, column], truth[:, column]
    total = tags.sum() if isinstance(required, Precision) else truth.sum()
    return (tags & truth).sum() - required.target * total


@given(tags=tables, truth=tables, target=targets)
def test_the_gains_add_up_to_a_plain_count_of_the_finished_table(tags, truth, target):
    each = every_kind(target)
    gains = gains_of(each, sparse.csr_array(tags), as_truth(sparse.csr_array(truth), LABELS))
    for step in range(N_ROWS + 1):
        table = np.vstack([truth[:step], tags[step:]])
        totals = gains.credits.sum(axis=1) - gains.damages[:, step:].sum(axis=1)
        expected = [surplus(required, table, truth) for required in each]
        assert totals == pytest.approx(expected, abs=1e-9)


@given(tags=tables, target=targets)
def test_the_bound_is_the_loss_of_the_worst_row_beyond_each_step(tags, target):
    every_truth = np.array(list(np.ndindex(2, 2, 2)))[:, np.newaxis]
    steps = np.arange(N_ROWS)
    for required in every_kind(target):
        losses = [
            max(-surplus(required, tags[[row]], truth) for truth in every_truth) for row in steps
        ]
        bounds = worst_losses(required, sparse.csr_array(tags), LABELS, steps, len(LABELS))
        for step in steps:
            if isinstance(required, Recall):
                assert bounds[step] >= max(losses[step:]) - 1e-9
            else:
                assert bounds[step] == pytest.approx(max(losses[step:]), abs=1e-9)


@pytest.mark.parametrize("alpha", [0.1, 0.3])
@pytest.mark.parametrize("stake", [0.3, 1.0, 50.0])
@pytest.mark.parametrize(
    "gains",
    [
        [-1, -1, 0.4, 0.4, 0.4, 0.4, 0.4],
        [-1, -1, -1, -1, 1, 1, 2],
        [-1, -0.5, -0.2, 0, 0.3, 0.9, 2],
    ],
)
def test_the_bets_are_fair_over_every_order_of_a_tiny_population(gains, stake, alpha):
    """The gains fall just short of what is needed, so the null hypothesis is barely true."""
    all_but_last_draw = np.array(list(permutations(gains)))[:, :-1]
    test = FinitePopulationTest(len(gains), sum(gains) + 1e-9, alpha, stake, n_planned=3)
    worst_loss = np.ones(len(all_but_last_draw))
    ever_rejected = np.zeros(len(all_but_last_draw), dtype=bool)
    for n_drawn in range(1, len(gains)):
        standing = test.standing(all_but_last_draw[:, :n_drawn], worst_loss)
        assert np.exp(standing.log_wealth).mean() == pytest.approx(1, abs=1e-4)
        ever_rejected |= standing.is_rejected
    assert ever_rejected.mean() <= alpha


def test_the_bets_win_in_every_order_if_the_gains_are_ample():
    gains = [-1, 0.5, 1, 1, 1, 1, 1]
    all_but_last_draw = np.array(list(permutations(gains)))[:, :-1]
    test = FinitePopulationTest(len(gains), needed=0, alpha=0.1, stake=1, n_planned=3)
    assert test.standing(all_but_last_draw, np.ones(len(all_but_last_draw))).is_rejected.all()


@settings(max_examples=10)
@given(
    seed=st.integers(0, 99),
    n_rows=st.sampled_from([2000, 300]),
    decimals=st.sampled_from([0, 1, 6]),
    flipped_share=st.floats(0.01, 0.1),
    names=st.sets(st.sampled_from(["precision", "recall", "accuracy"]), min_size=1),
    target=st.floats(0.85, 0.97),
)
def test_a_job_keeps_its_promise_on_tied_sorted_and_overconfident_scores(
    seed, n_rows, decimals, flipped_share, names, target
):
    rng = np.random.default_rng(seed)
    scores = rng.beta(0.1, 0.2, (n_rows, len(LABELS))).round(decimals)
    truth = (rng.random(scores.shape) < scores) ^ (rng.random(scores.shape) < flipped_share)
    by_errors = np.argsort(((scores > 0.5) != truth).sum(axis=1), kind="stable")
    scores, truth = scores[by_errors], pd.DataFrame(truth[by_errors], columns=LABELS)
    kinds = {"precision": Precision, "recall": Recall, "accuracy": Accuracy}
    options = {"recalibrator": None, "measure": None, "label_names": LABELS}

    n_missed = 0
    for random_state in range(N_JOBS):
        job = Backlog(scores, **dict.fromkeys(names, target), **options, random_state=random_state)
        while len(rows := job.next(n_rows)):
            job.record(truth.loc[rows.index])
        tags = job.result()[list(LABELS)].to_numpy()
        surpluses = [surplus(kinds[name](target), tags, truth.to_numpy()) for name in names]
        n_missed += min(surpluses) < -1e-9
    assert n_missed <= binom.ppf(0.99, N_JOBS, 0.1)
