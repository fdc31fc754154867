"""Selection through any measure and label space."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from labelsure import DriftMonitor, Evidence, SelectiveClassifier, audit, load, metrics, save
from labelsure._scoring import doubts
from labelsure_plugins import Constrained
from samples import MEASURES, Lookup, ask, every_labelset, fair_scores

quiet = pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
# Just one of four labels is true, which the probabilities do not show.
rng = np.random.default_rng(0)
CHANCES = rng.dirichlet([0.1] * 4, 2400)
Y = rng.multinomial(1, CHANCES)
P = CHANCES**0.3 * rng.uniform(0.3, 1, (2400, 1))
ALL = every_labelset(4)


def fitted(n_rows=1600, X=P, truth=Y, strata=None, groups=None, **options):
    usual = {"estimator": "precomputed", "measure": "likelihood", "calibration_size": 0.5}
    model = SelectiveClassifier(random_state=0, **usual | options)
    return model.fit(X[:n_rows], truth[:n_rows], strata=strata, groups=groups)


def scores_of(model, proba):
    evidence = Evidence(proba, proba, classifier=model.classifier_)
    return np.column_stack(
        [model.measure_.score(evidence, np.tile(y, (len(proba), 1))) for y in ALL]
    )


@quiet
@pytest.mark.parametrize(
    "space", [None, "observed", Constrained(min_labels=1, max_labels=2)], ids=str
)
@pytest.mark.parametrize("measure", [*MEASURES, lambda said, Y: abs(Y - said.proba).sum(axis=1)])
def test_the_prediction_is_the_best_label_set_in_the_space(measure, space):
    model = fitted(160, estimator=FrozenEstimator(Lookup()), measure=measure, label_space=space)
    table = np.where(model.label_space_.contains(ALL), scores_of(model, P[-20:]), np.inf)
    chosen = model.predict(P[-20:]) @ [1, 2, 4, 8]
    assert table[np.arange(20), chosen] == pytest.approx(table.min(axis=1))
    assert model.select(P[-20:], 0.4).tolist() == [model.select(p[None], 0.4)[0] for p in P[-20:]]


@pytest.mark.parametrize("tolerance", [0, 1])
def test_the_doubt_is_the_chance_of_being_wrong_or_else_the_lead_of_the_best(tolerance):
    for measure in "likelihood", "euclidean":
        model = fitted(measure=measure, tolerance=tolerance)
        answer, table = ask(model, P[-50:], 0.3, None), scores_of(model, P[-50:])
        is_near = (answer.labels[:, None] != ALL).sum(axis=2) <= tolerance
        expected = table.min(axis=1) - np.where(is_near, np.inf, table).min(axis=1)
        if measure == "likelihood":
            expected = -np.log((np.exp(-table) * is_near).sum(axis=1))
        assert answer.doubts == pytest.approx(expected, abs=1e-3)


def test_labels_that_depend_on_each_other_let_more_rows_be_selected():
    search = GridSearchCV(
        SelectiveClassifier("precomputed", calibration_size=0.5, random_state=0),
        {"measure": [None, "likelihood"]},
        scoring=metrics.selection_scorer(0.2),
        cv=2,
    )
    without, with_it = search.fit(P, Y).cv_results_["mean_test_score"]
    assert with_it > without + 0.2


@quiet
@pytest.mark.parametrize(
    "options",
    [
        {"confidence": None},
        {"recalibrator": "stacked", "tolerance": 1},
        {"strata": np.arange(1600) % 2, "groups": np.arange(1600) // 2},
        {
            "missing_labels": "ignore",
            "truth": np.where(rng.random(Y.shape) < [0.3, 0.3, 0.3, 0], np.nan, Y),
        },
        {"X": sparse.csr_array(P)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_it_keeps_its_level_with_every_option_and_in_service(options, tmp_path):
    model, keys = fitted(**options), {"strata": np.arange(800) % 2} if "strata" in options else {}
    groups = np.arange(1600, 2400) if "groups" in options else None
    report = audit(model, P[1600:], options.get("truth", Y)[1600:], 0.2, groups=groups, **keys)
    assert report.passed
    assert report.lines[0].rows > 300
    save(model, tmp_path / "model")
    expected = model.select(P[1600:], 0.2, **keys)
    assert np.array_equal(load(tmp_path / "model").select(P[1600:], 0.2, **keys), expected)
    assert clone(model).measure == "likelihood"
    if not keys:
        assert DriftMonitor(model).fit(P[:1600], Y[:1600]).update(P[1600:], Y[1600:]).alarm_ is None


def test_empty_only_goes_by_the_best_label_set():
    proba, truth = fair_scores(2000)
    model = fitted(X=proba, truth=truth, empty_only=True)
    selected = model.select(proba[1600:], significance=0.3)
    is_empty = ~model.predict(proba[1600:]).any(axis=1)
    assert is_empty[selected].all()
    assert selected[is_empty].mean() > 0.5


@quiet
def test_a_row_that_is_not_proved_is_never_selected(monkeypatch):
    monkeypatch.setattr(doubts, "_BUDGET", 1)
    proba = np.random.default_rng(0).uniform(0.4, 0.6, (200, 30))
    truth = np.random.default_rng(1).random(proba.shape) < proba
    model = fitted(X=proba, truth=truth, measure="mahalanobis", tolerance=29)
    is_cut = ask(model, proba, 0.5, None).doubts == 1e30
    assert is_cut.any()
    assert (model.calibration_.calibrators[None].doubts == np.inf).any()
    assert not model.select(proba, 0.5)[is_cut].any()


def test_what_cannot_work_together_is_refused_in_fit():
    with pytest.raises(ValueError, match="SelectiveClassifier with a measure"):
        fitted(measure=None, label_space="observed")
    wide, truth = fair_scores(100, 30)
    with pytest.raises(ValueError, match="offers no stages"):
        fitted(X=wide, truth=truth, measure=lambda said, Y: Y.sum(axis=1), calibration_size=0)
