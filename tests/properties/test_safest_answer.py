"""With bands of difficulty, or strata that are not crossed, each subgroup keeps the level."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    GuaranteeError,
    RiskController,
    VerdictClassifier,
    audit,
    load,
    save,
)
from labelsure._data.difficulty import band_edges, entropies
from labelsure_plugins import FalsePositives, Hierarchy
from samples import awkward_rows, fair_scores, levels

quiet = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")


def missed_region(model, P, Y, level, **keys):
    regions = model.predict_regions(P, level, **keys)
    assert np.array_equal(regions.contains(Y), model.p_value(P, Y, **keys) > level)
    assert np.array_equal(regions.sizes, (model.p_value_table(P, **keys) > level).sum(axis=1))
    return 1.0 - regions.contains(Y)


def missed_labels(model, P, Y, level, **keys):
    missed = (model.predict_labels(P, level, **keys) < Y).sum(axis=1)
    return missed / np.where(Y.any(axis=1), Y.sum(axis=1), np.nan)


def first_label(method):
    def losses(model, P, Y, level, **keys):
        return np.where(Y[:, 0], getattr(model, method)(P, level, **keys)[:, 0] == 0, np.nan)

    return losses


KINDS = {
    "regions": (ConformalClassifier(measure="euclidean"), missed_region),
    "recall": (RiskController(), missed_labels),
    "budget": (
        RiskController(risk=FalsePositives(0)),
        lambda model, P, Y, level, **keys: (model.predict_labels(P, level, **keys) > Y).any(1),
    ),
    "joint": (
        VerdictClassifier(),
        lambda model, P, Y, level, **keys: (model.predict_verdicts(P, level, **keys) == 1 - Y).any(
            1
        ),
    ),
    "label recall": (RiskController(per_label=True), first_label("predict_labels")),
    "label verdicts": (VerdictClassifier(guarantee="per-label"), first_label("predict_verdicts")),
}


@quiet
@pytest.mark.parametrize(("model", "losses"), KINDS.values(), ids=KINDS)
@given(rows=awkward_rows(36, 3), level=levels, seed=st.integers(0, 9))
def test_leaving_each_row_out_keeps_the_level_in_every_subgroup(model, losses, rows, level, seed):
    (P, Y), strata = rows, np.random.default_rng(seed).integers(2, size=(24, 2))
    model = clone(model).set_params(estimator="precomputed", calibration_size=0)
    model.set_params(difficulty_bands=2, cross_strata=False).fit(P[24:], Y[24:])
    lost, P, Y = np.empty(24), P[:24], Y[:24]
    for row in range(24):
        model.calibrate(*(np.delete(t, row, 0) for t in (P, Y)), strata=np.delete(strata, row, 0))
        [lost[row]] = losses(model, P[[row]], Y[[row]], level, strata=strata[[row]])
    bands = np.searchsorted(model.calibration_.edges, entropies(P))
    for column in *strata.T, bands:
        assert pd.Series(lost).groupby(column).mean().fillna(0).max() <= level + 1e-9


P, Y = fair_scores(6000)
STRATA = pd.DataFrame({"view": np.arange(6000) % 2, "age": np.arange(6000) % 7})


def fitted(model, X=P, truth=Y, strata=None, **options):
    usual = {"estimator": "precomputed", "calibration_size": 0.8, "random_state": 0}
    own = None if strata is None else strata[:4000]
    return clone(model).set_params(**usual | options).fit(X[:4000], truth[:4000], strata=own)


def test_a_row_gets_the_union_of_its_subgroups_labels_as_the_table_says():
    model = fitted(RiskController(), strata=STRATA, cross_strata=False)
    each = [
        fitted(RiskController(), strata=STRATA[c]).predict_labels(P, strata=STRATA[c])
        for c in STRATA
    ]
    assert np.array_equal(model.predict_labels(P, strata=STRATA.iloc[:, ::-1]), np.maximum(*each))
    table = model.thresholds()["threshold"].unstack()
    lowest = np.minimum(*(table.loc[f"{c} " + STRATA[c].astype(str)].to_numpy() for c in STRATA))
    assert np.array_equal(lowest <= P, np.maximum(*each))
    with pytest.raises(ValueError, match="have 2 columns"):
        model.predict_labels(P, strata=STRATA["view"])


def test_the_audit_and_the_monitor_follow_the_subgroups():
    model, keys = fitted(RiskController(), strata=STRATA, cross_strata=False), STRATA[4000:]
    report = audit(model, P[4000:], Y[4000:], strata=keys)
    assert report.passed
    assert (report.to_frame().dropna()["by"] == "stratum").sum() == 9
    worse = np.where(keys[["age"]] == 3, P[4000:] ** 4, P[4000:])
    assert "stratum 'age 3'" in audit(model, worse, Y[4000:], strata=keys).findings[-1]
    monitor = DriftMonitor(model).fit(P[:30], Y[:30], strata=STRATA[:30] * [0, 1])
    assert monitor.update(P[4000:], Y[4000:], strata=keys).alarm_ is None


def test_the_audit_names_the_bands_where_hard_rows_fall_short_and_then_tests_them():
    # So many rows show the shortfall of the hard ones, whichever rows calibrate.
    unbanded = audit(fitted(VerdictClassifier()), *fair_scores(30_000, P.shape[1], seed=1))
    [caution] = [text for text in unbanded.cautions if "band" in text]
    hardest = unbanded.to_frame().query("by == 'band'")["observed"].iloc[-1]
    assert f"{hardest:.0%} for 'difficulty 5 of 5'" in caution
    assert "difficulty_bands=5" in caution
    report = audit(fitted(VerdictClassifier(), difficulty_bands=5), P[4000:], Y[4000:])
    bands = report.to_frame().query("by == 'band'")
    assert report.passed
    assert bands["chance"].notna().sum() == 5
    assert bands["observed"].min() > 0.87
    by_label = audit(fitted(RiskController(per_label=True)), P[4000:], Y[4000:]).to_frame()
    assert by_label.query("by == 'band'")["rows"].sum() == Y[4000:].sum()


def test_edges_come_from_training_rows_alone_and_never_part_a_tie():
    model = fitted(RiskController(), difficulty_bands=4, calibration_size=0)
    edges = model.calibrate(P[4000:] ** 3, Y[4000:]).calibration_.edges
    assert edges == pytest.approx(np.quantile(entropies(P[:4000]), [0.25, 0.5, 0.75]), abs=0.01)
    with pytest.raises(GuaranteeError, match="that fit trained on"):
        model.calibrate(P[:4000], Y[:4000])
    with pytest.raises(NotFittedError, match="call fit again"):
        fitted(RiskController()).set_params(difficulty_bands=3).calibrate(P[4000:], Y[4000:])
    assert not len(band_edges(np.tile([[0.1, 0.2, 0.7], [0.7, 0.9, 0.2]], (50, 1)), 5))
    assert len(band_edges(np.repeat([[0.0], [0.5]], [90, 10], axis=0), 5)) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"X": sparse.csr_array(P)},
        {"label_space": Hierarchy({"0": "1", "2": "top", "3": "top"}), "recalibrator": "stacked"},
        {
            "truth": np.where(np.arange(6000)[:, None] % 9 == range(4), np.nan, Y),
            "missing_labels": "ignore",
        },
    ],
    ids=["sparse", "hierarchy", "unknown"],
)
@pytest.mark.parametrize("size", [0.8, "out-of-fold"])
def test_they_combine_with_the_other_options_and_are_saved(options, size, tmp_path):
    own = {"difficulty_bands": 3, "cross_strata": False, "calibration_size": size}
    save(model := fitted(RiskController(), strata=STRATA, **own, **options), tmp_path / "model")
    X, truth = options.get("X", P)[4000:], options.get("truth", Y)[4000:]
    ours, theirs = (
        audit(m, X, truth, strata=STRATA[4000:]) for m in (model, load(tmp_path / "model"))
    )
    assert ours.passed
    assert ours.lines == theirs.lines


@pytest.mark.parametrize("option", [{"difficulty_bands": 3}, {"cross_strata": False}])
@pytest.mark.parametrize(
    "model", [RiskController(risk="f1"), RiskController(risk="precision", per_label=True)]
)
def test_answers_that_are_not_nested_are_refused_with_the_reason(model, option):
    with pytest.raises(ValueError, match=r"(difficulty.bands|cross.strata).*cautious"):
        fitted(model, calibration_size=0, **option)
