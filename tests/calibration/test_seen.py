"""Tables of bits recognise many rows or groups, and seldom flag new ones."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelsure._data.fingerprints import Bits, RowFingerprints, score_digests
from labelsure._data.keys import read_keys
from labelsure._data.sample import Sample
from samples import fair_scores

NAMES = tuple("abcd")


def keys(numbers):
    return read_keys(np.asarray(numbers), len(numbers), "groups")


def digests(n, seed):
    return np.random.default_rng(seed).integers(-(2**63), 2**63 - 1, n)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 30, 130, 260, 6187])
def test_members_find_their_bit_and_so_do_two_in_five_of_the_rest(n):
    bits = Bits.of(np.arange(n))
    assert bits.may_hold(np.arange(n)).all()
    assert 0.4 <= bits.share_set <= 0.5
    assert bits.may_hold(n + np.arange(20_000)).mean() == pytest.approx(bits.share_set, abs=0.015)


@pytest.mark.parametrize("n", [100, 250, 500, 520, 540, 1000])
def test_two_tables_of_nearly_the_same_members_confirm_nobody(n):
    members, others = digests(n, 0), digests(20_000, 1)
    one, other = Bits.of(members), Bits.of(members[: int(0.9 * n)])
    assert (one.may_hold(others) & other.may_hold(others)).mean() > 0.33


@pytest.mark.parametrize(("n", "n_old", "least"), [(1200, 120, 0.7), (30, 30, 1), (10, 10, 1)])
def test_reused_groups_stand_out(n, n_old, least):
    found = []
    for first in range(0, 400_000, 10_000):
        seen = RowFingerprints.of(digests(1200, first), keys(first + np.arange(1200)), False)
        found.append(seen.reused(digests(n, 1), keys(first + 1200 - n_old + np.arange(n))))
    assert np.mean([words is not None for words in found]) >= least


def test_new_groups_are_seldom_flagged():
    seen = RowFingerprints.of(digests(500, 0), keys(-1 - np.arange(500)), False)
    flags = [seen.reused(digests(50, 1), keys(50 * i + np.arange(50))) for i in range(1000)]
    assert sum(map(bool, flags)) <= 2


@pytest.mark.parametrize("n_kinds", [2, 16, 100, 1000, 10_000])
@pytest.mark.parametrize("skew", [0, 1])
@pytest.mark.parametrize("n_new", [50, 500, 5000])
def test_rows_that_recur_by_nature_are_seldom_flagged(n_kinds, skew, n_new):
    rng, chances, flags = np.random.default_rng(0), 1 / np.arange(1, n_kinds + 1) ** skew, 0
    for seed in range(100):
        rows = rng.choice(digests(n_kinds, seed), 500 + n_new, p=chances / chances.sum())
        flags += bool(RowFingerprints.of(rows[:500], None, True).reused(rows[500:], None))
    assert not flags


def test_the_very_rows_are_recognised_though_their_scores_are_hard():
    P, Y = fair_scores(2000)
    own = score_digests(P.round(), Y)
    assert RowFingerprints.of(own, None, False).reused(own[::-1], None) == "the very data"


def through_csv(X):
    return pd.read_csv(io.StringIO(pd.DataFrame(X, columns=NAMES).to_csv(index=False)))


@pytest.mark.parametrize("is_scores", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array, through_csv])
def test_a_few_training_rows_are_recognised_with_other_labels_and_in_any_form(convert, is_scores):
    P, Y = fair_scores(5050)
    seen = RowFingerprints.of_training(
        Sample.read(P[:5000], Y[:5000], NAMES), NAMES, is_scores, True
    )
    assert seen.trained_on(Sample.read(convert(P[:50]), Y[50:100], NAMES)) == "the very data"
    assert seen.trained_on(Sample.read(convert(P[5000:]), Y[5000:], NAMES)) is None
