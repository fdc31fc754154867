from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold

import labelsure
from labelsure import ConformalClassifier, GuaranteeError, PluginError, hookimpl, metrics
from labelsure.stages import Squares, Stages
from labelsure_plugins import Euclidean, Penalized
from samples import precomputed, problem


@dataclass
class Power:
    """The errors to a power.

    More words.
    """

    p: float = 2.0
    random_state: object = None

    def fit(self, evidence, Y):
        self.noise_ = np.random.default_rng(self.random_state).random() * 1e-3

    def score(self, evidence, Y):
        return (np.abs(Y - evidence.proba) ** self.p).sum(axis=1) + self.noise_


@hookimpl
def labelsure_measures():
    return {"power": Power, "faulty": lambda: 1 / 0}


@pytest.fixture
def registered():
    yield labelsure.register(labelsure_measures)
    labelsure.unregister(labelsure_measures)


def test_a_function_an_object_and_a_name_are_the_same_measure(registered):
    def squares(evidence, Y):
        return ((Y - evidence.proba) ** 2).sum(axis=1)

    tables = [
        m.p_value_table(P) for m, P, _ in map(precomputed, [squares, Power(), "power", "euclidean"])
    ]
    assert all(np.array_equal(table, tables[0]) for table in tables)


def test_a_registration_can_be_repeated_listed_and_taken_back():
    before = labelsure.list_plugins()
    labelsure.register(labelsure_measures, "mine")
    labelsure.register(labelsure_measures, "mine")
    with pytest.raises(PluginError, match="'power' is taken by plugin 'mine'"):
        labelsure.register(labelsure_measures, "other")
    [info] = [info for info in labelsure.list_plugins().components if info.name == "power"]
    assert (info.kind, info.distribution, info.summary) == (
        "measure",
        None,
        "The errors to a power.",
    )
    labelsure.unregister("mine")
    assert labelsure.list_plugins() == before
    with pytest.raises(ValueError, match="No plugin named 'builtin'"):
        labelsure.unregister("builtin")


def test_a_search_reaches_nested_plain_components_and_the_winner_is_recalibrated(registered):
    _, Y, P = problem(900)
    model = ConformalClassifier("precomputed", Penalized("power", 0), random_state=0)
    search = GridSearchCV(
        model,
        {"measure__measure__p": [1e-13, 2]},
        scoring=metrics.region_size_scorer(0.2),
        cv=KFold(2, shuffle=True, random_state=0),
    ).fit(P[:300], Y[:300])
    assert search.cv_results_["mean_test_score"][0] == -16
    assert search.best_params_ == {"measure__measure__p": 2}
    assert model.measure.measure == "power"
    regions = search.best_estimator_.calibrate(P[300:600], Y[300:600]).predict_regions(P[600:], 0.2)
    assert metrics.coverage(regions, Y[600:]) == pytest.approx(0.8, abs=0.08)
    with pytest.raises(ValueError, match="Power has no parameter 'q'"):
        model.set_params(measure__measure__q=1)


def test_the_seed_reaches_a_wrapped_measure(registered):
    first, second = (precomputed(Penalized("power"))[0].measure_.measure_.noise_ for _ in range(2))
    assert first == second


def test_the_scorer_counts_a_cut_row_as_the_worst():
    model, P, Y = precomputed(n_labels=12, search_budget=1)
    assert metrics.region_size_scorer(0.1)(model, P, Y) == -(2**12)


class Lies(Euclidean):
    def score(self, evidence, Y):
        return 2 * super().score(evidence, Y)


class LooksAhead(Euclidean):
    def stages(self, evidence):
        return Stages(chain=Squares(evidence.proba, np.ones((4, 4))))


class Misshapen(Euclidean):
    def stages(self, evidence):
        return Stages(label_costs=evidence.proba)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (object(), "measure object has no fit method"),
        (Power, r"not a class: write Power\(\)"),
        ("faulty", "'faulty', from plugin 'labelsure_measures', failed.*ZeroDivisionError"),
        (
            Power(np.nan),
            r"Power \('power', from plugin 'labelsure_measures'\) returned NaN from score",
        ),
        (lambda evidence, Y: Y, r"<lambda> returned shape \(50, 4\) instead of \(50,\)"),
        (lambda evidence, Y: None, "returned None"),
        (Lies(), "Lies returned stages at odds with score"),
        (LooksAhead(), "does not come before it"),
        (Misshapen(), r"label_costs has shape \(50, 4\)"),
    ],
)
def test_a_fault_at_run_time_names_the_plugin_and_what_it_did(registered, measure, message):
    with pytest.raises(PluginError, match=message):
        precomputed(measure)


def test_a_score_that_depends_on_its_batch_is_refused():
    with pytest.raises(GuaranteeError, match=r"in a batch and .* alone"):
        precomputed(lambda evidence, Y: evidence.proba[:, 0] / evidence.proba[:, 0].sum())
