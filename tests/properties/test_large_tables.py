"""Sparse scores, and dense ones that are worked on in blocks."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    metrics,
)
from labelsure._conformal.verdicts import per_label
from labelsure._tables import cells
from labelsure_plugins import FalsePositives
from samples import calibrated, fair_scores

quiet = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
P, Y = fair_scores(600, 6)
P = np.where(P > 0.02, P, 0)
SPARSE = [
    RiskController(),
    RiskController(risk="weighted-recall", guarantee="pac"),
    RiskController(risk="detection"),
    RiskController(risk=FalsePositives(1)),
    RiskController(risk="precision"),
    RiskController(risk="f1", guarantee="pac"),
    RiskController(risk="precision", per_label=True),
    VerdictClassifier(tolerance=1),
    SelectiveClassifier(tolerance=1),
    SelectiveClassifier(confidence=None, empty_only=True),
]


def answer(model, proba, level=0.25, **options):
    [method] = {"select", "predict_labels", "predict_verdicts"} & set(dir(model))
    return getattr(model, method)(proba, level, **options)


def top_scores(n_rows, n_labels, kept=5, lost=0.02):
    """The columns of a row are distinct, and not in order."""
    rng = np.random.default_rng(0)
    scores = rng.beta(0.2, 0.4, (n_rows, kept + 1))
    scores[:, -1] = lost
    columns = (rng.integers(n_labels, size=(n_rows, 1)) - 7 * np.arange(kept + 1)) % n_labels
    parts = columns.ravel(), np.arange(0, scores.size + 1, kept + 1)
    truth = rng.random(scores.shape) < scores
    scores[:, -1] = 0
    return (sparse.csr_matrix((t.ravel(), *parts), (n_rows, n_labels)) for t in (scores, truth))


@quiet
@pytest.mark.parametrize("model", [*SPARSE, RiskController(per_label=True)], ids=str)
@pytest.mark.parametrize("share_unknown", [0, 0.2])
def test_sparse_dense_and_blocks_give_the_same_answers(model, share_unknown, monkeypatch):
    truth = np.where(np.random.default_rng(0).random(Y.shape) < share_unknown, np.nan, Y)
    model, strata = clone(model).set_params(missing_labels="ignore"), {"strata": np.arange(600) % 2}
    expected = answer(calibrated(model, P, truth, **strata), P, **strata)
    lines = audit(model, P, truth, 0.25, **strata).to_frame()
    monkeypatch.setattr(cells, "_BLOCK_CELLS", 500)
    assert np.array_equal(answer(calibrated(model, P, truth, **strata), P, **strata), expected)
    proba, truth = sparse.coo_matrix(P), sparse.csc_array(truth)
    given = answer(calibrated(model, proba, truth, **strata), proba, **strata)
    assert np.array_equal(given.toarray() if expected.ndim == 2 else given, expected)
    again = audit(model, proba, truth, 0.25, **strata).to_frame()
    assert again.round(9).equals(lines.round(9))


@quiet
@pytest.mark.parametrize("model", SPARSE, ids=str)
def test_sparse_scores_are_never_dense(model):
    proba, truth = top_scores(3000, 20_000)
    columns = proba.indices.copy()
    tracemalloc.start()
    calibrated(model, proba[:2000], truth[:2000])
    assert audit(model, proba[2000:], truth[2000:], 0.4).outcome != "failed"
    if isinstance(model, RiskController):
        assert sparse.issparse(predicted := model.predict_labels(proba, 0.4))
        assert not metrics.mean_loss(predicted, truth, model.risk) > 0.42
    else:
        assert metrics.mean_loss(model.predict(proba), truth, "precision") < 0.3
        assert model.score(proba, truth) > 0.3
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000  # A byte for each cell of the test rows.
    assert np.array_equal(proba.indices, columns)


def test_misses_outside_the_stored_scores_are_named():
    proba, truth = top_scores(2000, 20_000, lost=0.5)
    best = 1 - metrics.mean_loss(proba > 0, truth)
    with pytest.raises(ValueError, match=f"stored scores allow a recall of at most {best:.3f}"):
        calibrated(RiskController(), proba, truth).predict_labels(proba)
    with pytest.raises(ValueError, match=r"allow no level below 0\.49"):
        calibrated(VerdictClassifier(), proba, truth).predict_verdicts(proba)
    with pytest.warns(GuaranteeWarning, match="stored scores allow"):
        assert calibrated(RiskController(), proba, truth).predict_labels(proba[:2]).sum() == 40_000


@pytest.mark.parametrize(
    "model",
    [
        ConformalClassifier("precomputed", "euclidean"),
        VerdictClassifier("precomputed", "per-label"),
        RiskController("precomputed", recalibrator="stacked"),
    ],
    ids=str,
)
def test_what_cannot_stay_sparse_takes_a_small_table_and_refuses_a_large_one(model):
    assert clone(model).fit(sparse.csr_array(P), sparse.csr_array(Y)).predict(P).shape == Y.shape
    with pytest.raises(ValueError, match=r"too many to make dense.*work in RiskController"):
        model.fit(*top_scores(2000, 20_000))


@quiet
@pytest.mark.parametrize(
    "model",
    [
        VerdictClassifier(),
        VerdictClassifier(guarantee="per-label"),
        ConformalClassifier(measure="euclidean"),
        RiskController(risk="precision"),
    ],
    ids=str,
)
def test_a_wide_table_takes_no_more_than_its_own_size_again(model, monkeypatch):
    monkeypatch.setattr(cells, "_BLOCK_CELLS", 1 << 14)
    monkeypatch.setattr(per_label, "_MOST_DOUBLES", 0)
    monkeypatch.setattr("labelsure._data.diagnostics._MOST_CELLS", 1 << 14)
    rng = np.random.default_rng(0)
    proba = rng.random((2100, 2000))
    truth = (proba > 0.98) & (rng.random(proba.shape) < 0.5)
    tracemalloc.start()
    calibrated(model, proba, truth)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < proba.nbytes


def test_errors_kept_in_single_precision_are_rounded_up(monkeypatch):
    exact = per_label.LabelErrors.of(P, Y, None, False).errors
    monkeypatch.setattr(per_label, "_MOST_DOUBLES", 0)
    excess = per_label.LabelErrors.of(P, Y, None, False).errors - exact
    assert 0 == excess.min() < excess.max() < 1e-7


def test_regions_keep_their_own_copy_of_the_scores():
    proba, model = P.copy(), ConformalClassifier("precomputed", "euclidean").fit(P, Y)
    regions = model.predict_regions(proba)
    proba[:] = 0.5
    assert np.array_equal(regions.sizes, model.predict_regions(P).sizes)
