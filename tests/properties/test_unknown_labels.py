import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    LabelsureWarning,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    metrics,
)
from labelsure_plugins import Constrained, Penalized
from samples import ScanOnly, awkward_rows, calibrated, every_labelset, levels, problem

quiet = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
X, Y, P = problem(400)
MODELS = [
    ConformalClassifier("precomputed"),
    ConformalClassifier(LogisticRegression(), "mahalanobis", cv=2),
    RakelClassifier("precomputed", "euclidean"),
    VerdictClassifier(LogisticRegression(), recalibrator="stacked"),
    VerdictClassifier("precomputed", "per-label"),
    RiskController("precomputed", "f1"),
    RiskController("precomputed", "precision", per_label=True),
    SelectiveClassifier("precomputed", 1),
]


def mask(shape, share=0.4, seed=0):
    unknown = np.random.default_rng(seed).random(shape) < share
    unknown[np.arange(shape[0]), np.arange(shape[0]) % shape[1]] = False
    return unknown


def audited(model, truth, missing="ignore"):
    model = clone(model).set_params(missing_labels=missing, random_state=0)
    return audit(model.fit(P[:300], truth[:300]), P[300:], truth[300:], 0.45).lines


@quiet
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@settings(max_examples=2)
@given(st.integers(0, 99))
def test_the_hidden_value_of_an_unknown_cell_changes_nothing(model, seed):
    unknown = mask(Y.shape, seed=seed)
    as_frame = pd.DataFrame(Y, dtype="Int64").mask(unknown)
    assert audited(model, np.ma.array(Y ^ unknown, mask=unknown)) == audited(model, as_frame)


@quiet
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_with_no_unknown_cell_the_option_changes_nothing(model):
    assert audited(model, Y.astype(float)) == audited(model, Y, "refuse")
    with pytest.raises(ValueError, match='missing_labels="ignore"'):
        model.fit(P, np.where(mask(Y.shape), np.nan, Y))


@quiet
@pytest.mark.parametrize(
    ("measure", "space"),
    [
        *((name, "powerset") for name in ("likelihood", "mahalanobis", "frequency", "penalized")),
        (Penalized(Penalized()), "powerset"),
        (ScanOnly("euclidean"), "powerset"),
        ("euclidean", "observed"),
        ("euclidean", Constrained(max_labels=1)),
    ],
    ids=lambda part: part if isinstance(part, str) else type(part).__name__,
)
def test_a_partly_known_row_scores_its_best_completion(measure, space):
    model = ConformalClassifier(
        "precomputed", measure, space, random_state=0, missing_labels="ignore"
    )
    model.fit(P[:60], Y[:60] * (Y[:60].cumsum(axis=1) == 1)).calibrate(P[60:300], Y[60:300])
    unknown, candidates = mask((100, 4)), model.candidates()
    agrees = ((candidates == Y[300:, None]) | unknown[:, None]).all(axis=2)
    partial, table = np.where(unknown, np.nan, Y[300:]), model.p_value_table(P[300:])
    assert model.p_value(P[300:], partial) == pytest.approx((table * agrees).max(axis=1))
    regions = model.predict_regions(P[300:], 0.8)
    assert np.array_equal(regions.contains(partial), (agrees & (table > 0.8)).any(axis=1))
    assert metrics.observed_excess(regions, partial) == pytest.approx(
        ((table > 0.8) & ~agrees).sum() / 100
    )
    assert metrics.observed_fuzziness(model, P[300:], partial) == pytest.approx(
        (table * ~agrees).sum() / 100
    )


@quiet
@pytest.mark.parametrize(
    "model",
    [ConformalClassifier(measure="euclidean"), VerdictClassifier(), RiskController()],
    ids=lambda model: type(model).__name__,
)
@given(awkward_rows(12), levels)
def test_the_known_labels_keep_the_level_when_each_row_is_left_out(model, rows, level):
    proba, truth = rows[0], np.where(mask(rows[1].shape), np.nan, rows[1])
    calibrated(model.set_params(missing_labels="ignore"), proba, truth)
    kept = [
        line.observed
        for o in ~np.eye(12, dtype=bool)
        for line in audit(model.calibrate(proba[o], truth[o]), proba[~o], truth[~o], level).lines
        if line.by == "overall" and line.rows
    ]
    assert sum(kept) >= (1 - level) * len(kept) - 1e-9


def test_per_label_answers_are_those_of_each_labels_known_rows():
    unknown = mask(Y.shape)
    partial = np.where(unknown, np.nan, Y)
    model = VerdictClassifier(
        LogisticRegression(), "per-label", calibration_size=0, missing_labels="ignore"
    )
    together = (
        model.fit(X[:200], partial[:200]).calibrate(X[200:], partial[200:]).predict_verdicts(X)
    )
    for label, known in enumerate(~unknown.T):
        train, held = np.flatnonzero(known[:200]), 200 + np.flatnonzero(known[200:])
        model.fit(X[train], Y[train, label]).calibrate(X[held], Y[held, label])
        assert np.array_equal(model.predict_verdicts(X)[:, 0], together[:, label])


def test_a_label_or_row_with_no_known_cell_is_reported():
    partial = Y.astype(float)
    partial[:, 3] = partial[:40] = np.nan
    model = VerdictClassifier(LogisticRegression(), missing_labels="ignore", random_state=0)
    with pytest.warns(LabelsureWarning) as caught:
        model.fit(X, partial, label_names=list("abcd"))
    said = " ".join(str(warning.message) for warning in caught)
    assert "of 300 training rows have no known label" in said
    assert "No calibration row has a known value for 'd'" in said
    assert any(warning.category is GuaranteeWarning for warning in caught)
    assert set(model.predict_verdicts(X)[:, 3]) == {-1}


def test_a_released_plugin_gets_complete_rows_or_is_refused_by_name():
    class Spy(ScanOnly):
        def fit(self, evidence, Y):
            seen.append((evidence.proba, Y))
            super().fit(evidence, Y)

    unknown, seen = mask(Y.shape), []
    model = ConformalClassifier(
        "precomputed", Spy("euclidean"), calibration_size=0, missing_labels="ignore"
    )
    model.fit(P, np.where(unknown, np.nan, Y))
    assert np.array_equal(seen[0], [table[~unknown.any(axis=1)] for table in (P, Y)])
    never_complete = np.where(np.arange(400)[:, None] % 4 == np.arange(4), np.nan, Y)
    with pytest.raises(ValueError, match="The measure Spy cannot learn from rows with unknown"):
        model.fit(P, never_complete)
    with pytest.raises(ValueError, match=r"'rakel-joint'.* cannot learn from rows with unknown"):
        RakelClassifier(missing_labels="ignore").fit(X, never_complete)
    for measure in "likelihood", "mahalanobis", "euclidean":
        model.set_params(measure=measure, calibration_size=0.5, random_state=0).fit(
            P, never_complete
        )
        assert model.predict_regions(P).sizes.mean() < 0.6 * len(every_labelset(4))


def test_many_unknown_cells_need_a_measure_with_stages():
    _, truth, proba = problem(100, 40)
    partial = np.where(mask(truth.shape, 0.7), np.nan, truth)
    model = ConformalClassifier("precomputed", "euclidean", missing_labels="ignore")
    assert model.fit(proba, partial).p_value(proba, partial).mean() == pytest.approx(0.5, abs=0.2)
    with pytest.raises(ValueError, match="limit is 14 unknown labels per row"):
        model.set_params(measure=lambda evidence, Y: Y.sum(axis=1)).fit(proba, partial)
