"""`certify` meets what is required with little review, or says what would do."""

import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from labelsure import (
    DriftMonitor,
    GuaranteeError,
    GuaranteeWarning,
    Policy,
    RiskController,
    TriageClassifier,
    audit,
    certify,
    load,
    plots,
    save,
)
from labelsure_plugins import Constrained, Hierarchy, PowersetForest, RfProximity
from samples import fair_scores, problem

P, Y = fair_scores(24_000)
OLD, NEW, NAMES = slice(4000), slice(4000, None), [*"abcd"]
AS_GIVEN = {"recalibrator": None, "measure": None, "label_names": NAMES}
BOTH = {"precision": 0.96, "recall": 0.96}
BRIEFS = [
    BOTH,
    BOTH | {"label_recall": {"b": 0.985}},
    {"precision": 0.96},
    {"recall": 0.96},
    {"label_recall": 0.95},
    {"accuracy": 0.9},
    {"accuracy": 0.99, "tolerance": 1, "recall": 0.95},
    {"precision": 0.8, "recall": 0.8, "review": 0},
    {"review": 0.2},
]
every_brief = pytest.mark.parametrize("required", BRIEFS, ids=str)
every_unit = pytest.mark.parametrize("unit", ["rows", "tags"])


def figures(answer, truth, tolerance=0):
    skips = (answer >= 0).all(axis=1)
    return {
        "precision": truth[answer > 0].mean(),
        "recall": (answer[truth > 0] != 0).mean(),
        "accuracy": ((answer != truth).sum(axis=1)[skips] <= tolerance).mean(),
        "label_recall": dict(
            zip(NAMES, (truth * (answer != 0)).sum(0) / truth.sum(0), strict=False)
        ),
        "rows": 1 - skips.mean(),
        "tags": (answer < 0).mean(),
    }


@every_unit
@every_brief
def test_each_requirement_is_met_on_new_rows_and_one_is_nearly_spent(required, unit):
    policy = certify(P[OLD], Y[OLD], unit=unit, **AS_GIVEN, **required)
    seen = figures(policy.model.predict(P[NEW]), Y[NEW], required.get("tolerance", 0))
    room = [
        seen[name] - required[name]
        for name in required.keys() & BOTH.keys() | required.keys() & {"accuracy"}
    ]
    if own := required.get("label_recall"):
        own = own if isinstance(own, dict) else dict.fromkeys(NAMES, own)
        room += [seen["label_recall"][name] - target for name, target in own.items()]
    if required.keys() == {"review"}:
        assert seen[unit] == pytest.approx(0.19, abs=0.02)
        room.append(seen["accuracy"] - (1 - policy.significance_))
    assert min(room) > -0.003
    assert min(room) < (0.1 if "review" in required else 0.04)
    if len(required) == 1 and "accuracy" not in required and "review" not in required:
        assert seen["rows"] == 0
    assert ("selected" in policy.predict(P[:2])) == (unit == "rows")


@pytest.mark.filterwarnings("ignore:Everything goes to a person in stratum")
@every_unit
@every_brief
def test_its_file_and_its_graph_give_its_answers(required, unit, tmp_path):
    scores, ward = (P**0.5).astype(np.float32), np.arange(len(P)) % 2
    options = {"recalibrator": "stacked", "measure": None, "strata": ward[:12000]}
    policy = certify(scores[:12000], Y[:12000], unit=unit, label_names=NAMES, **options, **required)
    new, strata = np.vstack([scores[-2000:], np.zeros((1, 4), np.float32)]), ward[-2001:]
    save(policy, tmp_path / "policy")
    frame = policy.predict(new, strata=strata)
    assert (loaded := load(tmp_path / "policy")).predict(new, strata=strata).equals(frame)
    assert str(loaded) == str(policy)
    assert (policy.model.predict(new, strata=strata)[-1] == -1).all()
    policy.to_onnx(tmp_path / "graph")
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    given = {"probabilities": new, "strata": strata.astype(str).astype(object)}
    assert np.array_equal(session.run(["labels"], given)[0], frame[NAMES])
    for name in {"selected", "doubt"} & set(frame):
        assert np.allclose(session.run([name], given)[0], frame[name])


@every_unit
@every_brief
def test_sparse_scores_give_the_answers_of_the_same_dense_ones(required, unit):
    cut = P * (P > 1e-3)
    dense, stored = (
        certify(convert(cut[OLD]), Y[OLD], unit=unit, **AS_GIVEN, **required).model.predict(
            convert(cut[-3000:])
        )
        for convert in (np.asarray, sparse.csr_array)
    )
    assert (dense != stored.toarray()).any(axis=1).mean() < 0.01


def test_the_same_rows_give_the_same_policy_and_it_says_what_it_is():
    first, second = (certify(P[OLD], Y[OLD], review=0.6, **BOTH) for _ in range(2))
    assert first.predict(P[NEW]).equals(second.predict(P[NEW]))
    text = str(first)
    assert text.startswith("With 90% confidence, at least 96% of the tags applied without a person")
    expected = float(re.search(r"Expect to review ([\d.]+)% of the rows", text)[1]) / 100
    assert expected == pytest.approx(1 - first.predict(P[NEW])["selected"].mean(), abs=0.03)
    assert "What binds is the" in text
    assert "picked recalibrator=None, measure=None" in text


class Spy:
    """A third party's measure, which knows that the last label copies the first."""

    def __init__(self, seen):
        self.seen = seen

    def fit(self, evidence, Y):
        self.seen.update(map(bytes, evidence.X))

    def score(self, evidence, Y):
        own = np.where(Y, evidence.proba, 1 - evidence.proba)[:, :3]
        return -np.log(own + 1e-9).sum(axis=1) + 50 * (Y[:, 0] != Y[:, 3])

    def __deepcopy__(self, memo):
        return Spy(self.seen)


def test_a_listed_plugin_takes_part_and_never_sees_a_row_that_certifies(tmp_path):
    truth, seen = np.column_stack([Y[:, :3], Y[:, 0]]), set()
    policy = certify(
        P[:2000], truth[:2000], accuracy=0.7, measure=[None, Spy(seen)], recalibrator=None
    )
    assert "measure='Spy'" in str(policy)
    assert len(seen) + policy.model.calibration_.n_used == 2000
    with pytest.raises(ValueError, match=r"recalibrator=None, measure=None.* from [\d.]+% to"):
        policy.to_onnx(tmp_path / "graph")


def test_a_measure_that_reads_the_classifier_is_judged_on_rows_new_to_it():
    trained_on, shares_known = [], []

    class Remembering(PowersetForest):
        def fit(self, X, Y):
            self.rows_ = set(X[:, 0])
            trained_on.append(len(X))
            return super().fit(X, Y)

    class Watching(RfProximity):
        def stages(self, evidence):
            shares_known.append(np.isin(evidence.X[:, 0], list(evidence.classifier.rows_)).mean())
            return super().stages(evidence)

    X = np.column_stack([np.arange(600), P[:600, :2]])
    options = {"estimator": Remembering(10), "accuracy": 0.6, "recalibrator": None}
    certify(X, Y[:600, :2], measure=Watching(), **options)
    assert len(shares_known) > 1
    assert max(shares_known) == 0

    # A measure that never reads the classifier costs no further training.
    n_fits = []
    for measure in None, "mahalanobis":
        trained_on.clear()
        certify(X, Y[:600, :2], measure=measure, **options)
        n_fits.append(len(trained_on))
    assert n_fits[0] == n_fits[1]


def test_skewed_scores_get_the_recalibrator():
    skewed = P ** np.array([0.1, 0.2, 4, 8])
    assert "'stacked'" in str(certify(skewed[OLD], Y[OLD], unit="tags", **BOTH))


@pytest.mark.parametrize(
    ("required", "message"),
    [
        ({}, "Say what you require"),
        ({"precision": 95}, "Write 95% as 0.95"),
        ({"recall": 1.0}, "No sample can show 100%"),
        ({"review": 20}, "review must be"),
        ({"label_recall": {"z": 0.9}}, "names 'z', and the labels are 'a'"),
        ({"label_recall": [0.9, 0.9]}, "each of the 4 labels"),
        ({"precision": 0.9, "tolerance": 1}, "give accuracy too"),
        ({"precision": 0.9, "unit": "cells"}, "unit must be"),
        ({"recall": 0.9, "measure": "euclidean"}, "A measure ranks whole rows"),
        ({"recall": 0.9, "calibration_size": "out-of-fold"}, "the rows that chose the rule"),
    ],
)
def test_a_bad_call_is_refused(required, message):
    with pytest.raises(ValueError, match=message):
        certify(P[:500], Y[:500], **AS_GIVEN | required)


@every_unit
@pytest.mark.parametrize(
    ("n_rows", "required", "binding"),
    [
        (4000, BOTH | {"review": 0.02}, "precision|recall"),
        (4000, BOTH | {"review": 0}, "precision|recall"),
        (400, {"precision": 0.9, "label_recall": {"c": 0.99}}, "recall of 'c'"),
        (1500, {"accuracy": 0.98}, "accuracy"),
    ],
)
def test_each_cure_that_a_refusal_names_works(n_rows, required, binding, unit):
    with pytest.raises(GuaranteeError, match=f"^The ({binding}) of") as refusal:
        certify(P[:n_rows], Y[:n_rows], unit=unit, **AS_GIVEN, **required)
    cures = re.search(r"What would likely do: (.*?)\.( |$)", str(refusal.value))[1].split("; or ")
    assert cures[0]
    for cure in cures:
        rows = re.match(r"(?:about|over) ([\d,]+) labelled rows", cure)
        changes = (
            {}
            if rows
            else eval(f"dict({cure.replace(' with', ',').replace('some review', 'review=None')})")
        )
        own = slice(int(rows[1].replace(",", "")) if rows else n_rows)
        certify(P[own], Y[own], unit=unit, **AS_GIVEN, **required | changes)


def test_a_refusal_counts_the_rows_that_it_was_given():
    with pytest.raises(GuaranteeError, match="rows in place of 150"):
        certify(P[:150], Y[:150], **BOTH, **AS_GIVEN)


def test_a_refused_renewal_counts_the_rows_that_it_was_given():
    policy = certify(P[OLD], Y[OLD], **BOTH, **AS_GIVEN)
    with pytest.raises(GuaranteeError, match="rows in place of 60") as refusal:
        policy.calibrate(P[-60:], Y[-60:])
    n_rows = int(re.search(r"([\d,]+) labelled rows", str(refusal.value))[1].replace(",", ""))
    assert 1000 < n_rows < 6000  # About what the first call had.


def test_an_audit_does_not_caution_that_tags_are_wrong_on_rows_that_have_none():
    report = audit(certify(P[OLD], Y[OLD], **BOTH, **AS_GIVEN), P[4000:], Y[4000:])
    assert "rows with 0 true tags" in str(report)
    assert not any("rows with 0 true tags" in caution for caution in report.cautions)


def test_with_groups_the_promise_and_the_budget_count_all_rows():
    hard = np.argsort(-(P * (1 - P)).sum(axis=1))
    patient = np.arange(len(P))
    patient[hard[:8000]] = len(P) + np.arange(8000) % 800  # Large groups have the hard rows.
    old = patient % 2 == 0
    policy = certify(P[old], Y[old], groups=patient[old], review=0.2, **AS_GIVEN)
    seen = figures(policy.model.predict(P[~old]), Y[~old])
    assert 0.16 < seen["rows"] < 0.21
    assert 0 < seen["accuracy"] - (1 - policy.significance_) < 0.15
    assert "counts once" not in str(policy)


def test_it_is_renewed_on_fair_rows_only_and_keeps_its_requirements():
    policy = certify(P[OLD], Y[OLD], spot_check=0.1, **AS_GIVEN, **BOTH)
    accepted = policy.predict(P[4000:8000])["selected"].to_numpy()
    with pytest.raises(GuaranteeError, match="no fair sample"):
        policy.calibrate(P[4000:8000][accepted], Y[4000:8000][accepted])
    with pytest.raises(GuaranteeError, match="that fit trained on"):
        policy.calibrate(P[OLD], Y[OLD])
    with pytest.raises(GuaranteeError, match="cannot be shown"):
        policy.calibrate(P[4000:4020], Y[4000:4020])
    assert policy.calibrate(P[4000:16_000], Y[4000:16_000]).model.calibration_.n_used == 12_000
    assert figures(policy.model.predict(P[16_000:]), Y[16_000:])["precision"] > 0.955
    assert DriftMonitor(policy).fit(P[16_000:17_000]).update(P[17_000:18_000] / 2).alarm_
    with pytest.raises(ValueError, match="takes no significance"):
        Policy(policy.model, 0.2)
    with pytest.raises(NotFittedError, match="requirements have changed"):
        policy.model.set_params(recall=0.5).predict(P[:1])


@every_unit
def test_a_stratum_that_is_too_small_goes_to_a_person(unit):
    ward = np.where(np.arange(4000) < 20, "small", "large")
    policy = certify(P[OLD], Y[OLD], strata=ward, unit=unit, **AS_GIVEN, **BOTH)
    with pytest.warns(GuaranteeWarning, match="goes to a person in stratum 'small'"):
        answer = policy.model.predict(P[NEW][:99], strata=["small", "new", "large"] * 33)
    assert (answer[0::3] == -1).all()
    assert (answer[1::3] == -1).all()
    assert (answer[2::3] >= 0).any()


@every_unit
def test_no_answer_contradicts_a_hierarchy(unit):
    space = Hierarchy({"a": "ab", "b": "ab", "c": [], "d": []})
    required = {"precision": 0.9, "label_recall": {"a": 0.99}}
    policy = certify(P[OLD], Y[OLD], label_space=space, unit=unit, **AS_GIVEN, **required)
    frame = policy.predict(P[NEW]).replace(-1, 0.5)
    assert (frame["ab"] >= frame[["a", "b"]].max(axis=1)).all()


def test_another_label_space_is_kept_through_a_measure():
    truth = Y * (Y.cumsum(axis=1) == 1)
    policy = certify(
        P[:1500], truth[:1500], label_space=Constrained(0, 1), precision=0.8, recall=0.8
    )
    assert policy.predict(P[-500:]).iloc[:, :4].sum(axis=1).max() == 1


@every_unit
def test_unknown_labels_count_for_nothing(unit):
    hidden = np.where(np.random.default_rng(0).random(Y.shape) < 0.1, np.nan, Y)
    hidden[:, 0] = Y[:, 0]
    policy = certify(P[OLD], hidden[OLD], missing_labels="ignore", unit=unit, **AS_GIVEN, **BOTH)
    assert 0.957 < figures(policy.model.predict(P[NEW]), Y[NEW])["precision"] < 0.99


def test_the_estimator_takes_features_and_a_classifier():
    X, truth, _ = problem(5000)
    model = TriageClassifier(LogisticRegression(), precision=0.75, recall=0.85, unit="tags")
    model = clone(model).fit(pd.DataFrame(X[:2500]), truth[:2500])
    seen = figures(model.predict(X[2500:]), truth[2500:])
    assert seen["precision"] > 0.74
    assert seen["recall"] > 0.84
    assert 0 < model.score(X[2500:], truth[2500:]) < 1


@every_unit
def test_a_saved_policy_foresees_the_review_of_more_rows(unit, tmp_path):
    options = {"unit": unit, **AS_GIVEN, "precision": 0.93, "recall": 0.93}
    save(certify(P[:3000], Y[:3000], **options), tmp_path / "policy")
    table = (policy := load(tmp_path / "policy")).forecast([3000, 18_000, 10**6])
    larger = (certify(P[:18_000], Y[:18_000], random_state=seed, **options) for seed in range(5))
    seen = np.median([figures(own.model.predict(P[18_000:]), Y[18_000:])[unit] for own in larger])
    assert table["review"][1] == pytest.approx(seen, rel=0.25)
    assert table["review"][0] > table["review"][1] > table["review"][2] > 0
    assert "As an estimate, 12,000 labelled rows" in str(policy)
    assert plots.plot_forecast(policy).lines[0].get_xdata().tolist() == [3000, 6000, 12_000, 30_000]
    with pytest.raises(ValueError, match="Only a policy from certify"):
        Policy(RiskController("precomputed").fit(P, Y)).forecast(1000)


def test_a_few_large_groups_certify_nothing_since_a_bad_one_may_be_missing():
    with pytest.raises(GuaranteeError, match="from new groups"):
        certify(P[OLD], Y[OLD], groups=np.arange(4000) % 16, recall=0.9, **AS_GIVEN)


def test_too_few_rows_to_choose_a_scorer_are_refused_in_words():
    with pytest.raises(GuaranteeError, match="40 labelled rows are too few to tell"):
        certify(P[:40], Y[:40], accuracy=0.9)


def test_strata_share_the_confidence():
    ward, options = np.arange(4000) % 4, {"label_recall": {"a": 0.9}, "calibration_size": 0}
    model = TriageClassifier(**options).fit(P[-900:], Y[-900:], label_names=NAMES)
    together = model.calibrate(P[OLD], Y[OLD], strata=ward).thresholds().loc["0"]
    assert "in each of the 4 strata" in str(Policy(model))
    model.set_params(confidence=0.975).fit(P[-900:], Y[-900:], label_names=NAMES)
    assert model.calibrate(P[OLD][::4], Y[OLD][::4]).thresholds().equals(together)


def test_no_cut_rests_on_a_score_that_many_rows_share(tmp_path):
    votes, required = np.round(P * 7) / 7, {"precision": 0.9, "recall": 0.9}
    policy = certify(votes[OLD], Y[OLD], label_recall={"b": 0.97}, **AS_GIVEN, **required)
    labels, single = policy.predict(votes[NEW])[NAMES], votes[NEW].astype(np.float32)
    assert policy.predict(single)[NAMES].equals(labels)
    policy.to_onnx(tmp_path / "graph")
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    assert np.array_equal(session.run(["labels"], {"probabilities": single})[0], labels)


def test_no_cut_takes_an_answer_out_of_its_label_space():
    rng = np.random.default_rng(0)
    scores = rng.dirichlet(np.full(4, 0.2), 4000)
    truth = rng.multinomial(1, scores)
    policy = certify(
        scores[:2000], truth[:2000], label_space=Constrained(1, 1), precision=0.7, recall=0.95
    )
    assert (policy.predict(scores[2000:]).iloc[:, :4].sum(axis=1) == 1).all()


@every_unit
def test_a_budget_of_nothing_sends_no_new_row_to_a_person(unit):
    policy = certify(P[OLD], Y[OLD], review=0, unit=unit, calibration_size=0.03, **AS_GIVEN)
    assert (policy.model.predict(P[NEW]) >= 0).all()


@every_unit
@pytest.mark.parametrize("brief", [{}, {"precision": 0.8}], ids=str)
def test_a_budget_of_nothing_says_that_rows_without_scores_go_to_a_person(unit, brief):
    # Only with many labels can a row have unusually many tags.
    rng = np.random.default_rng(0)
    scores = rng.beta(0.01, 0.2, (2000, 40))
    truth = rng.random(scores.shape) < scores
    policy = certify(scores, truth, review=0, unit=unit, recalibrator=None, measure=None, **brief)
    scores[0] = np.nan
    assert (policy.model.predict(scores)[0] < 0).all()
    assert "such as those that the model failed on" in str(policy)
    assert ("those with more than" in str(policy)) == bool(brief)
    assert "at most 0%" not in str(policy)


def test_a_renewed_budget_signs_what_its_new_rows_show():
    policy = certify(P[:1000], Y[:1000], review=0.2, **AS_GIVEN)
    before = policy.significance_
    assert policy.calibrate(P[NEW], Y[NEW]).significance_ < before - 0.02
    assert f"at least {100 * (1 - policy.significance_):.6g}% of" in str(policy)


def test_a_tiny_stratum_is_not_told_to_use_what_certify_refuses():
    strata = np.where(np.arange(4000) < 12, "tiny", "large")
    policy = certify(P[OLD], Y[OLD], **BOTH, **AS_GIVEN, strata=strata)
    with pytest.warns(GuaranteeWarning, match="'tiny': the level needs at least") as caught:
        policy.predict(P[:20], strata=strata[:20])
    assert "out-of-fold" not in str(caught[0].message)


def test_several_requirements_that_bind_are_listed_as_a_sentence():
    text = str(certify(P[OLD], Y[OLD], label_recall=0.95, unit="tags", **AS_GIVEN))
    assert (
        "What binds is the recall of 'a', the recall of 'b', the recall of 'c', and more:" in text
    )


@pytest.mark.filterwarnings("ignore:.*have no known label")
@every_unit
def test_rows_that_nobody_labelled_count_toward_the_review_and_no_error(unit):
    hardness = np.minimum(P, 1 - P).sum(axis=1, keepdims=True)
    hidden = np.where(hardness > np.quantile(hardness, 0.8), np.nan, Y)
    options = {"missing_labels": "ignore", "unit": unit, **AS_GIVEN}
    policy = certify(P[OLD], hidden[OLD], review=0.1, **options)
    answer, is_known = policy.model.predict(P[NEW]), hidden[NEW, 0] >= 0
    assert figures(answer, Y[NEW])[unit] == pytest.approx(0.095, abs=0.015)
    assert figures(answer[is_known], Y[NEW][is_known])["accuracy"] > 1 - policy.significance_
    with pytest.raises(GuaranteeError, match="no fair sample"):
        policy.calibrate(P[NEW], np.where(hardness < np.median(hardness), Y, np.nan)[NEW])
    ward = 1 * (hardness[OLD, 0] > np.quantile(hardness, 0.8))
    with pytest.raises(GuaranteeError, match="review"):
        certify(P[OLD], hidden[OLD], strata=ward, review=0.1, **options)
