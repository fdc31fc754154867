"""On any graph of labels, no answer contradicts it, and each guarantee still holds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import binom

from labelsure import ConformalClassifier, RiskController, SelectiveClassifier, VerdictClassifier
from labelsure._data import ancestry
from labelsure_plugins import Hierarchy
from samples import as_set, every_labelset, levels

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")


@st.composite
def worlds(draw, n_rows=14):
    """A graph in any order of columns, scores with ties, and truth that is not closed upward."""
    rng, d = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(2, 6))
    order = rng.permutation(d)
    links = np.tril(rng.random((d, d)) < 0.4, -1)[np.ix_(order, order)]
    parents = {str(j): [str(k) for k in np.flatnonzero(links[j])] for j in range(d)}
    if draw(st.booleans()):  # Parents with no column.
        parents["0"], parents["1"] = [*parents["0"], "low"], [*parents["1"], "low", "top"]
        parents["low"] = ["top"]
    P = rng.beta(0.3, 0.6, (n_rows, d)).round(draw(st.sampled_from([1, 9])))
    return parents, P, 1 * (rng.random(P.shape) < P)


def reaches(parents, names):
    """(d, d): whether a label is the other or lies below it."""
    links = np.array([[b == a or b in parents.get(a, ()) for b in names] for a in names])
    return np.linalg.matrix_power(links.astype(int), len(names)) > 0


def closed(Y, below):
    return 1 * (Y @ below[: Y.shape[1]] > 0)


def fitted(model, parents, P, Y):
    model.set_params(estimator="precomputed", label_space=Hierarchy(parents), calibration_size=0)
    return model.fit(P, Y), reaches(parents, model.label_names_)


def each_left_out(model, method, P, Y, level):
    def of_row(row):
        model.calibrate(np.delete(P, row, 0), np.delete(Y, row, 0))
        return getattr(model, method)(P[[row]], level)[0]

    return [of_row(row) for row in range(len(P))]


@given(worlds())
def test_a_probability_is_the_largest_below_it_dense_or_sparse(world):
    parents, P, Y = world
    model, below = fitted(RiskController(), parents, P, Y)
    own = np.zeros((len(P), len(below)))
    own[:, : P.shape[1]], own[:, P.shape[1] :] = P, 1 - (1 - P[:, :1]) * (1 - P[:, 1:2])
    expected = (own[:, :, None] * below).max(axis=1)
    assert model.predict_proba(P) == pytest.approx(expected)
    with pytest.MonkeyPatch.context() as patch:
        for most in 0, 10**6:
            patch.setattr(ancestry, "_MOST_CELLS_TO_DENSIFY", most)
            assert model.predict_proba(sparse.csr_array(P)).toarray() == pytest.approx(expected)


@given(worlds(), levels, st.booleans())
def test_recall_is_kept_with_every_ancestor(world, level, per_label):
    parents, P, Y = world
    model, below = fitted(RiskController(per_label=per_label), parents, P, Y)
    answer, truth = np.array(each_left_out(model, "predict_labels", P, Y, level)), closed(Y, below)
    assert np.array_equal(answer, closed(answer, below))
    missed, counts = ((truth > answer).sum(1 - per_label), truth.sum(1 - per_label))
    shares = missed[counts > 0] / counts[counts > 0]
    assert (
        shares.max(initial=0) if per_label else shares.sum() / max(len(shares), 1)
    ) <= level + 1e-9


@given(worlds(), levels, st.sampled_from(["joint", "per-label"]))
def test_no_verdict_is_present_under_an_absent_one(world, level, guarantee):
    parents, P, Y = world
    model, below = fitted(VerdictClassifier(guarantee=guarantee), parents, P, Y)
    answer, truth = (
        np.array(each_left_out(model, "predict_verdicts", P, Y, level)),
        closed(Y, below),
    )
    assert not (closed(answer == 1, below) & (answer == 0)).any()
    if guarantee == "joint":
        assert np.array_equal(closed(answer == 1, below), answer == 1)
        assert (answer == 1 - truth).any(axis=1).mean() <= level + 1e-9
    for value in (0, 1) if guarantee == "per-label" else ():
        wrong = ((truth == value) & (answer == 1 - value)).sum(axis=0)
        assert (wrong <= level * (truth == value).sum(axis=0) + 1e-9).all()


@given(worlds(10), levels)
def test_a_region_is_the_closed_label_sets_that_conform_and_covers(world, level):
    parents, P, Y = world
    model, below = fitted(ConformalClassifier(measure="euclidean"), parents, P, Y)
    regions, every = (
        each_left_out(model, "predict_regions", P, Y, level),
        every_labelset(len(below)),
    )
    missed = [tuple(y) not in as_set(own) for y, own in zip(closed(Y, below), regions, strict=True)]
    assert np.mean(missed) <= level + 1e-9
    allowed = every[(closed(every, below) == every).all(axis=1)]
    p_values = model.p_value(np.tile(P[-1], (len(allowed), 1)), allowed)
    assert as_set(regions[-1]) == as_set(allowed[p_values > level])


@given(worlds(400), st.sampled_from([None, "euclidean"]))
def test_selection_and_precision_give_no_label_alone(world, measure):
    parents, P, Y = world
    model, below = fitted(SelectiveClassifier(measure=measure), parents, P, Y)
    assert np.array_equal(model.predict(P), closed(model.predict(P), below))
    model = fitted(RiskController(risk="precision", per_label=True), parents, P, Y)[0].calibrate(
        P, Y
    )
    level = np.linspace(0.05, 0.5, len(below))
    answer = model.predict_labels(P, level)
    assert np.array_equal(answer, closed(answer, below))
    # Each label's rows are just those above a threshold that passed its own test.
    assert np.array_equal(
        answer, model.predict_proba(P) >= model.thresholds(level)["threshold"].to_numpy()
    )
    wrong, counts = (answer > closed(Y, below)).sum(axis=0), answer.sum(axis=0)
    assert (binom.cdf(wrong, counts, level)[counts > 0] <= 0.1).all()
