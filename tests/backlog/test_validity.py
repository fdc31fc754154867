"""The finished table meets its targets with the confidence, on piles where the test is close."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from labelsure import Backlog

LABELS = ["cat", "dog", "owl"]
AS_GIVEN = {"recalibrator": None, "measure": None}


def sure_model(n_rows, wrong_share):
    """One tag in each row, given with certainty. The wrong rows come first, as in a sorted file."""
    true_labels = np.arange(n_rows) % len(LABELS)
    is_wrong = np.arange(n_rows) < round(wrong_share * n_rows)
    one_hot = np.eye(len(LABELS), dtype=int)
    scores = pd.DataFrame(one_hot[(true_labels + is_wrong) % len(LABELS)], columns=LABELS)
    return scores.astype(float), pd.DataFrame(one_hot[true_labels], columns=LABELS)


def finished(job, truth):
    while len(rows := job.next(len(truth))):
        job.record(truth.loc[rows.index])
    return job.result()


def misses_a_target(table, truth, required):
    tags = table[LABELS]
    n_right = (tags & truth).sum()
    reached = {
        "accuracy": (tags == truth).all(axis=1).mean(),
        "precision": n_right.sum() / tags.sum().sum(),
        "recall": n_right.sum() / truth.sum().sum(),
        "label_precision": (n_right / tags.sum()).min(),
        "label_recall": (n_right / truth.sum()).min(),
    }
    return any(reached[name] < target for name, target in required.items())


def simulate(scores, truth, required, n_runs):
    """The number of runs that miss a target, and the mean share of rows that people tag."""
    n_missed, work = 0, []
    for seed in range(n_runs):
        job = Backlog(scores, **required, **AS_GIVEN, random_state=seed)
        table = finished(job, truth)
        n_missed += misses_a_target(table, truth, required)
        work.append((table["source"] == "person").mean())
    return n_missed, np.mean(work)


def test_of_100_runs_about_10_or_fewer_miss_for_a_sure_model_that_is_wrong_in_7_percent():
    """The test is nearly exact here, so the count needs room for chance."""
    n_missed, work = simulate(*sure_model(6000, 0.07), {"accuracy": 0.95}, n_runs=100)
    assert n_missed <= binom.ppf(0.99, 100, 0.1)
    assert work < 0.7


@pytest.mark.parametrize(
    "required",
    [
        {"precision": 0.95},
        {"recall": 0.95},
        {"label_precision": 0.95},
        {"label_recall": 0.95},
        {"precision": 0.6, "recall": 0.95},
        {"recall": 0.6, "accuracy": 0.95},
    ],
    ids=" and ".join,
)
def test_each_kind_of_requirement_holds_alone_and_beside_an_easy_one(required):
    n_runs = 10
    n_missed, work = simulate(*sure_model(4000, 0.07), required, n_runs)
    assert n_missed <= binom.ppf(0.99, n_runs, 0.1)
    assert work < 0.9


def test_people_who_put_off_the_wrong_rows_change_nothing():
    scores, truth = sure_model(3000, 0.07)
    is_wrong = (scores != truth).any(axis=1)
    job = Backlog(scores, accuracy=0.95, **AS_GIVEN)
    while len(rows := job.next(len(truth)).index):
        right_rows = rows[~is_wrong[rows]]
        job.record(truth.loc[right_rows if len(right_rows) else rows])
    in_order = finished(Backlog(scores, accuracy=0.95, **AS_GIVEN), truth)
    assert job.result().equals(in_order)


def test_the_last_answers_teach_the_model_nothing():
    """They come after the test has begun, which is about the tags as they were then."""
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.beta(0.2, 0.4, (1500, 3)), columns=LABELS)
    truth = (rng.random(scores.shape) < scores**3).astype(int)
    job = Backlog(scores, precision=0.85, recall=0.85, measure=None)
    while len(rows := job.next(len(truth))):
        before_last_answers, last_rows = copy.deepcopy(job), rows.index
        job.record(truth.loc[last_rows])

    other_truth = truth.copy()
    other_truth.loc[last_rows] = (scores.loc[last_rows] > 0.05).astype(int)
    table, other_table = job.result(), finished(before_last_answers, other_truth)
    by_model = (table["source"] == "model") & (other_table["source"] == "model")
    assert by_model.mean() > 0.2
    assert table[by_model].equals(other_table[by_model])


def test_rows_that_lose_several_tags_at_once_count_in_full():
    """The model misses all three tags of a few rows, which leaves its recall at 0.91."""
    scores, truth = sure_model(4000, 0)
    scores[:130], truth[:130] = 0.0, 1
    n_runs = 10
    n_missed, _ = simulate(scores, truth, {"recall": 0.95}, n_runs)
    assert n_missed <= binom.ppf(0.99, n_runs, 0.1)
