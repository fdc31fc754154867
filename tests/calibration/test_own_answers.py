"""Labels that only repeat the model's answers, or its scores, are not taken for the truth."""

import copy
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    certify,
    load,
)
from release import cases
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")

P, Y = fair_scores(12_000)
OLD, NEW = slice(4000), slice(4000, 8000)
SITES = np.array(["north", "south"])[np.arange(len(P)) % 2]
KEYS = {"strata": SITES, "groups": np.arange(len(P)) // 3}
BOTH = {"precision": 0.9, "recall": 0.9}
BRIEFS = {
    "rows": BOTH,
    "tags": BOTH | {"unit": "tags"},
    "precision": {"precision": 0.9},
    "recall": {"recall": 0.9},
    "accuracy": {"accuracy": 0.8},
    "budget": {"review": 0.4},
    "strata": BOTH,
    "groups": BOTH,
}


def keys_of(case, rows):
    return {case: KEYS[case][rows]} if case in KEYS else {}


@cache
def certified(case):
    simple = {"recalibrator": None, "measure": None}
    return certify(P[OLD], Y[OLD], **BRIEFS[case], **simple, **keys_of(case, OLD))


def merged(policy, spot_checked=0.0, **keys):
    """The new rows' labels, where people corrected only what they were shown."""
    frame = policy.predict(P[NEW], **keys)
    answers = frame.iloc[:, : Y.shape[1]].to_numpy()
    is_seen = np.random.default_rng(0).random(len(frame)) < spot_checked
    if "selected" in frame:
        is_seen |= ~frame["selected"].to_numpy()
    return np.where(is_seen[:, None] | (answers < 0), Y[NEW], answers)


def refused(held, match, *rows, **options):
    before = pickle.dumps(held)
    with pytest.raises(GuaranteeError, match=match):
        held.calibrate(*rows, **options)
    assert pickle.dumps(held) == before


@pytest.mark.parametrize("spot_checked", [0, 0.1])
@pytest.mark.parametrize("case", BRIEFS)
def test_a_certified_policy_is_not_renewed_on_its_own_answers(case, spot_checked):
    policy, keys = copy.deepcopy(certified(case)), keys_of(case, NEW)
    labels = merged(policy, spot_checked, **keys)
    refused(policy, "own answers.*spot checks.*verified=True", P[NEW], labels, **keys)
    policy.calibrate(P[NEW], labels, verified=True, **keys)
    assert policy.model.calibration_.n_given == len(labels)


@pytest.mark.parametrize("case", BRIEFS)
def test_honest_rows_renew_a_certified_policy(case):
    for rows in NEW, slice(8000, 10_000), slice(10_000, 12_000):
        policy = copy.deepcopy(certified(case)).calibrate(P[rows], Y[rows], **keys_of(case, rows))
        assert policy.model.calibration_.n_given == len(P[rows])


@pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
@pytest.mark.parametrize("case", ["rows", "tags", "precision", "recall", "accuracy", "budget"])
def test_a_policy_from_an_older_file_knows_its_own_answers(case):
    folder = Path(cases.__file__).parent / "bbd394a"
    policy = load(folder / f"certified/{case}.scores.labelsure")
    rows = pd.concat([cases.read(folder, name) for name in ("new", "monday", "tuesday")])
    scores, truth = rows[cases.COLUMNS["scores"]], rows[cases.LABELS]
    frame = policy.predict(scores)
    answers = frame[cases.LABELS]
    if "selected" in frame:
        answers = answers.mask(~frame["selected"], -1, axis=0)
    refused(policy, "own answers", scores, answers.mask(answers < 0, truth))
    assert policy.calibrate(scores, truth).model.calibration_.n_given == len(rows)


def test_own_answers_in_one_stratum_are_not_hidden_by_the_other():
    policy, sites = certified("strata"), SITES[NEW]
    labels = np.where(sites[:, None] == "south", merged(policy, 0.1, strata=sites), Y[NEW])
    refused(policy, "in stratum 'south' seem to be", P[NEW], labels, strata=sites)


def test_checking_only_the_applied_tags_serves_precision_but_not_recall():
    for case in "precision", "rows":
        policy = copy.deepcopy(certified(case))
        labels = merged(policy) * Y[NEW]
        if case == "rows":
            refused(policy, "own answers", P[NEW], labels)
        else:
            assert policy.calibrate(P[NEW], labels).model.calibration_.n_given == len(labels)


def test_errors_that_repeat_within_groups_count_once():
    def repeated(rows):
        positions = np.repeat(rows, 20)
        return P[positions], Y[positions], positions

    scores, labels, groups = repeated(np.arange(600))
    policy = certify(scores, labels, groups=groups, recall=0.9, recalibrator=None)
    for start in range(1000, 4000, 50):
        scores, labels, groups = repeated(np.arange(start, start + 50))
        try:
            copy.deepcopy(policy).calibrate(scores, labels, groups=groups, fair_sample=True)
        except GuaranteeError as error:
            assert "own answers" not in str(error)  # noqa: PT017 (They may be too few.)


@pytest.mark.parametrize("thresholds", [0.5, 0.2, np.linspace(0.3, 0.7, P.shape[1])], ids=str)
@pytest.mark.parametrize("form", ["dense", "rounded", "sparse", "unknown"])
def test_scores_cut_at_a_threshold_are_no_truth(thresholds, form):
    scores, labels, options = P[:2000], 1.0 * (P[:2000] > thresholds), {"recall": 0.9}
    if form == "rounded":
        scores = scores.round(2)
    elif form == "sparse":
        scores = sparse.csr_array(scores * (scores > 0.2))
    elif form == "unknown":
        labels[::3, 0] = labels[1::3, 1] = np.nan
        options["missing_labels"] = "ignore"
    with pytest.raises(GuaranteeError, match=r"cut at a threshold.*verified=True"):
        certify(scores, labels, **options)


@pytest.mark.parametrize(
    "kind", [RiskController, SelectiveClassifier, VerdictClassifier, ConformalClassifier]
)
def test_every_estimator_takes_cut_scores_only_if_they_are_verified(kind):
    model, labels = kind("precomputed", random_state=0), P > 0.5
    with pytest.raises(GuaranteeError, match="cut at a threshold"):
        model.fit(P[OLD], labels[OLD])
    model.fit(P[OLD], labels[OLD], verified=True)
    refused(model, "cut at a threshold", P[NEW], labels[NEW])
    assert model.calibrate(P[NEW], labels[NEW], verified=True).calibration_.n_given == 4000


def test_a_few_rows_or_a_wide_gap_explain_labels_without_a_mistake():
    sure = np.abs(Y[:1000] - np.random.default_rng(0).uniform(0, 0.05, Y[:1000].shape))
    for scores, labels in (P[:12], P[:12] > 0.5), (sure, Y[:1000]):
        assert RiskController("precomputed").fit(scores, labels).calibration_.n_given == len(labels)


@pytest.mark.parametrize(
    "kind", [RiskController, SelectiveClassifier, VerdictClassifier, ConformalClassifier, certify]
)
def test_rows_that_lack_a_stratum_do_not_renew(kind):
    if kind is certify:
        held = certified("strata")
    else:
        held = kind("precomputed", random_state=0).fit(P[OLD], Y[OLD], strata=SITES[OLD])
    north = slice(4000, 8000, 2)
    refused(held, "stratum 'south'", P[north], Y[north], strata=SITES[north])


def test_a_stratum_is_lacking_in_one_column_or_if_its_labels_are_all_unknown():
    columns = {"site": SITES[OLD], "shift": np.arange(4000) // 2 % 2}
    model = RiskController("precomputed", cross_strata=False, missing_labels="ignore")
    model.fit(P[OLD], Y[OLD], strata=columns)
    labels = np.where(SITES[NEW, None] == "south", np.nan, Y[NEW])
    with pytest.warns(match="no known label"):
        refused(model, "stratum 'site south'", P[NEW], labels, strata=columns)
    assert model.calibrate(P[NEW], Y[NEW], strata=columns).calibration_.n_given == 4000
