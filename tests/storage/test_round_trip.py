import os
import zipfile
from collections import Counter
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC

import labelsure
from labelsure import (
    ConformalClassifier,
    LabelsureWarning,
    ModelFileError,
    RakelClassifier,
    RiskController,
    VerdictClassifier,
    certify,
    load,
    save,
)
from labelsure._runtime.stored import ATTRIBUTES, CLASSES, stored
from labelsure_plugins import Constrained, Mlp, Penalized, PowersetForest
from samples import MEASURES, problem, standard_protocol
from versions import needs

X, Y, P = problem(160, 3)
FOREST = RandomForestClassifier(3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.labelsure"


def answers(model, X, **options):
    for method in "predict_verdicts", "p_value_table":
        if hasattr(model, method):
            return getattr(model, method)(X, **options)
    return model.predict_labels(X, 0.4, **options)


def assert_survives(model, path, X, **options):
    save(model, path)
    loaded = load(path)
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(answers(loaded, X, **options), answers(model, X, **options))
    return loaded


@pytest.mark.parametrize(
    "model",
    [
        *(ConformalClassifier(FOREST, measure) for measure in MEASURES),
        ConformalClassifier("precomputed", Penalized("likelihood"), "observed", smoothing=True),
        ConformalClassifier("precomputed", "euclidean", Constrained(max_labels=3)),
        RakelClassifier(PowersetForest(3)),
        RakelClassifier("precomputed", "euclidean"),
        VerdictClassifier("precomputed", tolerance=1),
        VerdictClassifier("precomputed", "per-label", calibration_size=0.5),
        RiskController("precomputed"),
        RiskController("precomputed", "precision", 0.2, calibration_size=0.9),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
def test_a_loaded_model_answers_and_calibrates_as_the_original(model, path):
    model.set_params(random_state=np.random.RandomState(0)).fit(P, Y, label_names=["a", "é", "c"])
    loaded = assert_survives(model, path, P)
    assert loaded.label_names_ == ("a", "é", "c")
    _, new_Y, new_P = (part[160:] for part in problem(900, 3))
    for each in model, loaded:
        each.calibrate(new_P, new_Y, strata=np.arange(740) % 2, fair_sample=True)
    loaded = assert_survives(loaded, path, P[:2], strata=[1, 0])
    assert loaded.get_params().keys() == model.get_params().keys()


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 0.9, "recall": 0.9, "recalibrator": ["stacked"]},
        {"precision": 0.9, "label_recall": {"é": 0.9}, "unit": "tags"},
        {"precision": 0.7, "recall": 0.7, "review": 0},
        {"accuracy": 0.9, "measure": "likelihood"},
        {"review": 0.3, "unit": "tags"},
    ],
    ids=str,
)
def test_a_loaded_certified_policy_answers_and_calibrates_as_the_original(options, path):
    rng = np.random.default_rng(0)
    scores = rng.beta(0.1, 0.2, (2, 2000, 3))
    truth, wards = rng.random(scores.shape) < scores, np.arange(2000) % 2
    options = {"recalibrator": None, "measure": None} | options
    policy = certify(scores[0], truth[0], label_names=["a", "é", "c"], strata=wards, **options)
    save(policy, path)
    loaded = load(path)
    assert str(loaded) == str(policy)
    assert loaded.predict(scores[1], strata=wards).equals(policy.predict(scores[1], strata=wards))
    for each in policy, loaded:
        each.calibrate(scores[1], truth[1], strata=wards)
    assert str(loaded) == str(policy)
    assert loaded.predict(scores[0], strata=wards).equals(policy.predict(scores[0], strata=wards))


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        KNeighborsClassifier(),
        HistGradientBoostingClassifier(max_iter=3),
        ClassifierChain(LogisticRegression()),
        OneVsRestClassifier(CalibratedClassifierCV(LinearSVC(), cv=2)),
        FrozenEstimator(RandomForestClassifier(3, random_state=0).fit(X[:20], Y[:20])),
        make_pipeline(StandardScaler(), Mlp((4,), max_epochs=2)),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_common_classifiers_need_no_trusting(classifier, path):
    assert_survives(VerdictClassifier(classifier).fit(X, Y), path, X)


def test_a_pipeline_over_text_and_named_columns(path):
    frame = pd.DataFrame({"x": X[:, 0], "ward": ["a", "b"] * 80})
    frame["note"] = [f"word{y[0]} other{i % 7}" for i, y in enumerate(Y)]
    columns = make_column_transformer((TfidfVectorizer(), "note"), (OneHotEncoder(), ["ward"]))
    model = VerdictClassifier(make_pipeline(columns, FOREST)).fit(frame, Y)
    assert_survives(model, path, frame[["note", "x", "ward"]])


def test_votes_and_an_uncalibrated_model_survive(path):
    model = RakelClassifier(PowersetForest(3), aggregator="rakel-average", calibration_size=0)
    save(model.fit(X, Y), path)
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))


def test_a_precomputed_model_is_small_and_holds_no_training_row(data_folder, path):
    save(standard_protocol(data_folder, "yeast", None, 0)[0], path)
    assert path.stat().st_size < 100_000
    P = np.load(data_folder / "arrays" / "yeast.npz")["P"].astype(np.float64)
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(archive.open(name)) for name in archive.namelist() if ".npy" in name]
    assert not np.isin(P[(P > 0) & (P < 1)], np.concatenate([a.ravel() for a in arrays])).any()


class Spread:
    def __init__(self, power=2):
        self.power = power

    def fit(self, evidence, Y):
        self.spread_ = np.abs(Y - evidence.proba).mean(axis=0)

    def score(self, evidence, Y):
        return (np.abs(Y - evidence.proba) ** self.power / self.spread_).sum(axis=1)


class Moved(Spread):
    pass


class Shares(BaseEstimator):
    def fit(self, X, Y):
        self.shares_ = Y.mean(axis=0)

    def predict_proba(self, X):
        return np.tile(self.shares_, (len(X), 1))


@contextmanager
def installed(measure):
    @labelsure.hookimpl
    def labelsure_measures():
        return {"spread": measure}

    name = labelsure.register(labelsure_measures)
    try:
        yield
    finally:
        labelsure.unregister(name)


def test_a_plugin_is_stored_by_name_so_that_its_code_may_move(path):
    model = ConformalClassifier("precomputed", Spread(3)).fit(P, Y)
    with installed(Spread):
        save(model, path)
    assert "Spread" not in zipfile.Path(path, "model.json").read_text()
    with pytest.raises(ModelFileError, match="needs the measure plugin 'spread', which is missing"):
        load(path)
    with installed(Moved):
        loaded = load(path)
    assert type(loaded.measure_) is Moved
    np.testing.assert_array_equal(loaded.p_value(P, Y), model.p_value(P, Y))


def test_a_foreign_classifier_loads_only_when_trusted(path):
    model = VerdictClassifier(Shares()).fit(X, Y)
    with pytest.warns(LabelsureWarning, match="trusted=.*Shares"):
        save(model, path)
    with pytest.raises(ModelFileError, match=r"untrusted types.*Shares"):
        load(path)
    np.testing.assert_array_equal(answers(load(path, trusted=[Shares]), X), answers(model, X))


def total_error(evidence, Y):
    return np.abs(Y - evidence.proba).sum(axis=1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ConformalClassifier("precomputed", total_error), "model.measure: total_error.*function"),
        (ConformalClassifier("precomputed", Penalized(Spread())), "Spread is not a registered"),
        (VerdictClassifier(make_pipeline(FunctionTransformer(lambda X: X), FOREST)), "function"),
    ],
)
def test_what_cannot_be_stored_is_refused_and_the_old_file_stays(model, cause, path):
    path.write_text("old")
    with pytest.raises(ModelFileError, match=cause):
        save(model.fit(P, Y), path)
    assert path.read_text() == "old"


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, failure):
    def fail(_):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        save(VerdictClassifier("precomputed").fit(P, Y), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_only_a_fitted_estimator_is_saved(path):
    with pytest.raises(ValueError, match="not fitted"):
        save(ConformalClassifier(), path)
    with pytest.raises(ModelFileError, match="got RandomForestClassifier"):
        save(FOREST, path)


class Pair(NamedTuple):
    low: float
    high: float


@pytest.mark.parametrize("learnt", [Counter("ab"), np.ma.masked_equal([1.0, 2], 2), Pair(0, 1)])
def test_a_container_that_would_come_back_changed_is_refused(learnt, path):
    model = ConformalClassifier("precomputed", Spread()).fit(P, Y)
    model.measure_.spread_ = learnt
    with (
        installed(Spread),
        pytest.raises(ModelFileError, match=f"spread_: {type(learnt).__name__}.*built-in"),
    ):
        save(model, path)


def test_a_smoothed_model_loaded_anew_for_each_row_does_not_repeat_one_draw(path):
    # Every row ties, so a p-value is the draw itself.
    labels = np.zeros_like(Y)
    save(
        ConformalClassifier("precomputed", "frequency", smoothing=True, random_state=0).fit(
            P, labels
        ),
        path,
    )
    draws = [load(path).p_value(P[[row]], labels[:1])[0] for row in range(100)]
    assert kstest(draws, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (make_column_transformer((StandardScaler(), pd.Index(["a"]))), r"transformers.*as a list"),
        pytest.param(
            SplineTransformer(),
            r"bsplines_\[0\] \(BSpline\).*another step",
            marks=needs("scipy", "1.17", "the splines of 1.13 can be stored"),
        ),
    ],
)
def test_a_part_that_cannot_be_stored_is_named_with_the_cure(step, cause, path):
    model = VerdictClassifier(make_pipeline(step, FOREST))
    with pytest.raises(ModelFileError, match=cause):
        save(model.fit(pd.DataFrame(P, columns=list("abc")), Y), path)


def test_no_other_factory_is_called_for_components_that_are_known(path):
    calls = []
    with installed(lambda: calls.append(1)):
        save(ConformalClassifier(FOREST, "euclidean", "observed").fit(X, Y), path)
        load(path)
    assert not calls


def make_spread():
    return Spread()


@pytest.mark.parametrize("factory", [make_spread, lambda: make_spread(), partial(Spread, 1)])
def test_an_object_is_stored_under_the_factory_that_makes_its_class(factory, path):
    with installed(factory):
        assert_survives(ConformalClassifier("precomputed", Spread(3)).fit(P, Y), path, P)


def test_a_function_is_not_taken_for_the_plugin_that_is_another_function(path):
    def missed(predicted, Y):
        return (predicted < Y).mean(axis=1)

    refusal = pytest.raises(labelsure.ModelFileError, match="missed is not a registered")
    with installed(lambda: lambda evidence, Y: Y.sum(axis=1)), refusal:
        save(RiskController("precomputed", missed).fit(P, Y), path)


def test_renaming_an_attribute_is_caught_and_need_not_change_the_file(path, monkeypatch):
    @attrs.frozen
    class Renamed:
        words: tuple

    with pytest.raises(TypeError, match=r"differ in \['names', 'words'\]"):
        stored("codec", "names")(Renamed)
    model = VerdictClassifier("precomputed").fit(P, Y)
    model.extra_ = labelsure.LabelCodec(["a"])
    save(model, path)
    monkeypatch.setitem(CLASSES, "codec", None)
    monkeypatch.setitem(ATTRIBUTES, Renamed, {})
    stored("codec", names="words")(Renamed)
    assert load(path).extra_ == Renamed(("a",))


def test_every_fitted_attribute_is_declared():
    for model in ConformalClassifier(FOREST), RakelClassifier(FOREST), RiskController(FOREST):
        fitted = {name for name in vars(model.fit(X, Y)) if name.endswith("_")}
        assert fitted <= set(ATTRIBUTES[type(model)].values())
