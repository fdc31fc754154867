"""Every built-in passes the kit, and for each rule a deliberately broken plugin fails."""

import attrs
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from labelsure import Evidence, LabelCodec, list_plugins, make_component, testing
from labelsure.stages import Constraints, Stages
from labelsure.testing._rules import RULES
from labelsure_plugins import F1, Constrained, Hierarchy, Powerset, RakelAverage, Recall


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("info", list_plugins().components, ids=lambda info: info.name)
def test_every_registered_component_conforms(info):
    check = getattr(testing, f"check_{info.kind}")
    check(make_small(info))


def make_small(info):
    """Fewer trees and epochs keep the suite quick."""
    component = make_component(info.kind, info.name)
    for name in {"n_estimators", "max_epochs"} & set(vars(component)):
        setattr(component, name, 3)
    return component


def test_functions_binary_learners_and_named_rules_conform():
    testing.check_measure(lambda evidence, Y: np.abs(Y - evidence.proba).max(axis=1))
    testing.check_classifier(LogisticRegression())
    testing.check_label_space(Hierarchy({"a": "b", "b": "top"}), label_names=["a", "b"])
    testing.check_label_space(Constrained(implies={"a": "b"}), label_names=["a", "b"], Y=[[1, 1]])


class Sound:
    def fit(self, evidence, Y):
        self.shift_ = 1.0

    def score(self, evidence, Y):
        return np.abs(Y - evidence.proba).sum(axis=1) + self.shift_


class Improbable(Sound):
    log_probability = True


class Orphaning(Powerset):
    def hierarchy(self, label_names):
        return {label_names[0]: ["parent"]}


class NoScore:
    fit = Sound.fit


class Singular(Sound):
    def fit(self, evidence, Y):
        self.shift_ = np.linalg.inv(np.atleast_2d(np.cov(Y.T)))[0, 0]


class Counts(Sound):
    def score(self, evidence, Y):
        self.shift_ += 1
        return super().score(evidence, Y)


class FlipsY(Sound):
    def fit(self, evidence, Y):
        super().fit(evidence, Y)
        Y ^= 1


class WrongStages(Sound):
    def stages(self, evidence):
        return Stages(label_costs=np.abs(evidence.proba[..., None] - [0, 1]))


class WrongTable(Sound):
    def score_table(self, evidence, labelsets):
        return np.zeros((len(evidence), len(labelsets)))


class TooHighABound(Sound):
    def stages(self, evidence):
        return Stages(offset=2.0, exact=False)


class ForgetsAParameter(BaseEstimator, Sound):
    def __init__(self, **options):
        self.options = options

    def fit(self, evidence, Y):
        self.shift_ = self.options.get("shift", 0)


@attrs.define
class Slotted(BaseEstimator):
    def fit(self, evidence, Y):
        self.shift_ = 1.0

    score = Sound.score


class HidesItsState(Sound):
    def fit(self, evidence, Y):
        self.mean = Y.mean()

    def score(self, evidence, Y):
        return Y.sum(axis=1) * self.mean


class Backwards(LabelCodec):
    def encode(self, Y):
        return super().encode(np.asarray(Y)[:, ::-1])


class Overflows(LabelCodec):
    def encode(self, Y):
        return np.asarray(Y) @ (1 << np.arange(len(self.names)))


class WithCodec(Powerset):
    def __init__(self, overflows=False):
        self.overflows = overflows

    def fit(self, Y, label_names):
        self.codec_ = (Overflows if self.overflows else Backwards)(label_names)


class Repeats(Powerset):
    def labelsets(self):
        return np.zeros((2, len(self.codec_.names)))


class WrongConstraints(Powerset):
    def constraints(self):
        return Constraints(min_labels=1)


class Normalises:
    def fit(self, X, Y):
        self.n_labels_ = Y.shape[1]

    def predict_proba(self, X):
        return np.tile(np.abs(X[:, :1]) / np.abs(X).max(), self.n_labels_)


class GivesLogits(Normalises):
    def predict_proba(self, X):
        return np.tile(X[:, :1] - 5, self.n_labels_)


class VotesOnce(RakelAverage):
    def predict(self, members):
        return super().predict(members)[0]


class CentresScores:
    def fit(self, members, Y):
        pass

    def score(self, members, Y):
        return members.scores[0][:, 0] - members.scores[0][:, 0].mean()


def clips_in_place(evidence, Y):
    return np.clip(evidence.proba, 0.1, 0.9, out=evidence.proba).sum(axis=1)


class SaysMonotone(F1):
    monotone = True


class WrongCounts(Recall):
    def loss(self, predicted, Y):
        return super().loss(predicted, Y) / 2


class TakesKnown(Sound):
    def fit_known(self, evidence, Y, known):
        self.shift_ = 1.0


class FillsKnown(TakesKnown):
    def fit_known(self, evidence, Y, known):
        self.shift_, known[:] = 1.0, True


class NeedsEveryLabel(TakesKnown):
    def fit_known(self, evidence, Y, known):
        self.shift_ = np.mean(known.sum(axis=0) / known.sum(axis=0))


class LearnsOtherwise(TakesKnown):
    def fit_known(self, evidence, Y, known):
        self.shift_ = 2.0


class StaleStages(TakesKnown):
    def fit_known(self, evidence, Y, known):
        self.shift_ = known.mean()

    def stages(self, evidence):
        return Stages(label_costs=np.abs(evidence.proba[..., None] - [0, 1]), offset=1.0)


class Rates:
    def fit(self, X, Y):
        self.rates_ = Y.mean(axis=0)

    def fit_known(self, X, Y, known):
        self.rates_ = Y.sum(axis=0) / np.maximum(known.sum(axis=0), 1)

    def predict_proba(self, X):
        return np.tile(self.rates_, (len(X), 1))


class SmoothsIfUnknown(Rates):
    def fit_known(self, X, Y, known):
        self.rates_ = (Y.sum(axis=0) + 1) / (known.sum(axis=0) + 2)


class KeepsKnown(Rates):
    def fit_known(self, X, Y, known):
        super().fit_known(X, Y, known)
        self.known = known


class ImputesInPlace(Rates):
    def fit_known(self, X, Y, known):
        super().fit_known(X, Y, known)
        Y[~known] = 1


class ReadsFeatures(Sound):
    def score(self, evidence, Y):
        return super().score(evidence, Y) * np.abs(evidence.features[:, 0])


class CentresFeatures(Sound):
    def score(self, evidence, Y):
        if evidence.features is None:
            return super().score(evidence, Y)
        return evidence.features[:, 0] - evidence.features[:, 0].mean()


class StandardisesFeatures(Sound):
    needs_features = True

    def fit(self, evidence, Y):
        self.scales_ = evidence.features.std(axis=0)

    def score(self, evidence, Y):
        return (0 * evidence.features / self.scales_).sum(axis=1)


class RanksByFeatures:
    needs_features = True

    def fit(self, X, Y):
        return self

    def predict_proba(self, X):
        return X.proba * (X.features[:, :1] == X.features[:, 0].max())


BROKEN_IF_UNKNOWN = [
    ("measure", FillsKnown(), "input"),
    ("measure", NeedsEveryLabel(), "nan"),
    ("measure", LearnsOtherwise(), "known"),
    ("measure", StaleStages(), "stages"),
    ("classifier", SmoothsIfUnknown(), "known"),
    ("classifier", KeepsKnown(), "saving"),
    ("classifier", ImputesInPlace(), "input"),
]
BROKEN = [
    *BROKEN_IF_UNKNOWN,
    ("loss", SaysMonotone(), "monotone"),
    ("loss", WrongCounts(), "stages"),
    ("loss", lambda predicted, Y: (predicted != Y).sum(axis=1) + 2, "shape"),
    ("loss", lambda predicted, Y: np.full(len(Y), Y.mean()), "batch"),
    ("loss", lambda predicted, Y: np.multiply(predicted, 0, out=predicted).mean(axis=1), "input"),
    ("measure", NoScore(), "methods"),
    ("measure", Singular(), "runs"),
    ("measure", ReadsFeatures(), "features"),
    ("measure", CentresFeatures(), "batch"),
    ("measure", StandardisesFeatures(), "nan"),
    ("classifier", RanksByFeatures(), "batch"),
    ("label_space", Orphaning(), "hierarchy"),
    ("measure", Improbable(), "selection"),
    ("measure", lambda evidence, Y: np.abs(Y - evidence.proba), "shape"),
    ("measure", lambda evidence, Y: -(Y * np.log(evidence.proba)).sum(axis=1), "nan"),
    ("measure", FlipsY(), "input"),
    ("measure", clips_in_place, "input"),
    ("measure", Counts(), "repeatable"),
    ("measure", lambda evidence, Y: np.random.default_rng().random(len(Y)), "repeatable"),
    ("measure", lambda evidence, Y: evidence.proba[:, 0] - evidence.proba.mean(), "batch"),
    ("measure", WrongStages(), "stages"),
    ("measure", WrongTable(), "stages"),
    ("measure", TooHighABound(), "stages"),
    ("measure", ForgetsAParameter(shift=2), "cloning"),
    ("measure", Slotted(), "pickling"),
    ("measure", HidesItsState(), "saving"),
    ("label_space", WithCodec(), "bijection"),
    ("label_space", WithCodec(overflows=True), "bijection"),
    ("label_space", Repeats(), "bijection"),
    ("label_space", WrongConstraints(), "stages"),
    ("classifier", Normalises(), "batch"),
    ("classifier", GivesLogits(), "shape"),
    ("aggregator", VotesOnce(), "shape"),
    ("aggregator", CentresScores(), "batch"),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("kind", "component", "rule"), BROKEN)
def test_a_broken_plugin_fails_by_the_rule_it_breaks(kind, component, rule):
    with pytest.raises(AssertionError, match=f"breaks the rule '{rule}'") as failure:
        getattr(testing, f"check_{kind}")(component)
    assert len(str(failure.value)) < 1000
    assert ("fit_known," in str(failure.value)) == ((kind, component, rule) in BROKEN_IF_UNKNOWN)


def test_a_sound_fit_known_conforms_and_one_that_is_never_called_is_not_checked():
    class OwnFit(FillsKnown):
        fit = Sound.fit

    testing.check_measure(TakesKnown())
    testing.check_classifier(Rates())
    testing.check_measure(OwnFit())


class NeedsWideFeatures(Sound):
    needs_features = True

    def score(self, evidence, Y):
        return super().score(evidence, Y) + evidence.features @ np.ones(384)


def own_rows():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.random((40, 2)), columns=["cat", "dog"])
    truth = (scores > rng.random((40, 2)))[["dog", "cat"]]
    return {"evidence": Evidence(scores, features=rng.normal(size=(40, 384))), "Y": truth}


def test_a_plugin_is_checked_on_its_authors_rows():
    with pytest.raises(AssertionError, match="breaks the rule 'runs'"):
        testing.check_measure(NeedsWideFeatures())
    testing.check_measure(NeedsWideFeatures(), **own_rows())
    testing.check_classifier("embedded", **own_rows())

    with pytest.raises(AssertionError, match="breaks the rule 'batch'") as failure:
        testing.check_measure(CentresFeatures(), **own_rows())
    assert len(str(failure.value)) < 1000
    with pytest.raises(AssertionError, match="breaks the rule 'batch'"):
        testing.check_classifier(RanksByFeatures(), **own_rows())


def test_an_authors_rows_must_have_labels_and_any_features_that_are_needed():
    rows = own_rows()
    with pytest.raises(ValueError, match="give both"):
        testing.check_measure(Sound(), evidence=rows["evidence"])
    with pytest.raises(ValueError, match="needs features"):
        testing.check_measure(
            NeedsWideFeatures(), evidence=Evidence(rows["evidence"].proba), Y=rows["Y"]
        )


def test_every_rule_has_a_broken_plugin():
    assert {rule for _, _, rule in BROKEN} == set(RULES)
