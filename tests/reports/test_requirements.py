"""The audit of a policy from `certify`: a line for each requirement, by plain counts."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelsure import GuaranteeError, audit, certify
from labelsure._audit.report import as_json
from labelsure._certify.policy import model_in_service
from labelsure_plugins import Hierarchy
from samples import fair_scores

ALL_P, ALL_Y = fair_scores(9000)
OLD, P, Y = (ALL_P[:4000], ALL_Y[:4000]), ALL_P[4000:], ALL_Y[4000:] > 0
AS_GIVEN = {"recalibrator": None, "measure": None, "label_names": [*"abcd"]}
BOTH = {"precision": 0.96, "recall": 0.96}


def required(report):
    lines = [line for line in report.lines if line.status and line.is_main]
    return {(line.measure, line.value): (line.kept, line.rows) for line in lines}


def counted(answer, truth):
    return {
        ("precision", "all"): (truth[answer > 0].sum(), (answer > 0).sum()),
        ("recall", "all"): ((answer[truth] != 0).sum(), truth.sum()),
    }


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_each_requirement_has_a_line_of_plain_counts(unit):
    brief = BOTH | {"label_recall": {"b": 0.95}, "accuracy": 0.8, "review": 0.6}
    policy = certify(*OLD, unit=unit, **brief, **AS_GIVEN)
    answer, report = policy.model.predict(P), audit(policy, P, Y)
    alone = (answer >= 0).all(axis=1)
    unseen = alone if unit == "rows" else answer >= 0
    assert required(report) == counted(answer, Y) | {
        ("accuracy", "all"): ((answer == Y).all(axis=1).sum(), alone.sum()),
        ("recall", "b"): ((answer[Y[:, 1], 1] != 0).sum(), Y[:, 1].sum()),
        ("share without review", "all"): (unseen.sum(), unseen.size),
    }
    assert report.passed
    own = [line for line in report.lines if line.by == "label" and not line.status]
    assert [line.kept for line in own] == (Y & (answer != 0)).sum(axis=0).tolist()
    box = report.to_html().partition("<h2>")[0]
    for words in "precision at least 96%", "recall at least 95%", "review at most 60%":
        assert words in box
    assert json.loads(json.dumps(as_json(report), allow_nan=False))["costs"] == []


@pytest.mark.parametrize("unit", ["rows", "tags"])
@pytest.mark.parametrize(
    "brief",
    [BOTH, {"precision": 0.96}, {"label_recall": 0.95}, {"accuracy": 0.9}, {"review": 0.2}],
    ids=str,
)
def test_it_passes_on_like_rows_and_fails_on_others(brief, unit):
    policy = certify(*OLD, unit=unit, **brief, **AS_GIVEN)
    good, bad = audit(policy, P, Y), audit(policy, P, Y[::-1])
    assert (good.outcome, bad.outcome) == ("passed", "failed")
    assert audit(policy, P[:9], Y[:9]).outcome == "inconclusive"
    assert bad.findings[0][:60] in bad.to_html().replace("&#39;", "'")


def test_a_budget_is_checked_with_the_accuracy_that_it_signs():
    policy = certify(*OLD, review=0.2, **AS_GIVEN)
    targets = {line.measure: line.target for line in audit(policy, P, Y).lines if line.status}
    assert targets == {
        "accuracy": pytest.approx(1 - policy.significance_),
        "share without review": 0.8,
    }
    hard = np.argsort(abs(P - 0.5).min(axis=1))[:3000]
    report = audit(policy, P[hard], Y[hard], fair_sample=True)
    reviewed = (policy.model.predict(P[hard]) < 0).any(axis=1).sum()
    assert report.outcome == "failed"
    assert f"({reviewed:,} of 3,000 rows), and the target is at most 20%" in repr(report)


def test_groups_count_whole_and_copies_of_a_row_add_no_evidence():
    policy = certify(*OLD, groups=np.arange(4000) // 8, precision=0.9, recall=0.9, **AS_GIVEN)
    once, copied = (
        audit(policy, P[rows], Y[rows], groups=5000 + rows)
        for rows in (np.arange(1500), np.repeat(np.arange(1500), 8))
    )
    assert required(copied) == {key: (8 * a, 8 * b) for key, (a, b) in required(once).items()}
    for one, other in zip(once.lines, copied.lines, strict=True):
        if one.status or one.by == "label":
            assert other.high - other.low > 0.85 * (one.high - one.low)
    with pytest.raises(GuaranteeError, match="Pass groups"):
        audit(policy, P, Y)


def test_strata_are_needed_and_tested_and_subgroups_are_named():
    # Each stratum has half of the rows, which show these targets whatever the split.
    policy = certify(*OLD, strata=np.arange(4000) % 2, precision=0.9, recall=0.9, **AS_GIVEN)
    with pytest.raises(GuaranteeError, match="Pass strata"):
        audit(policy, P, Y)
    strata, by = (np.arange(5000) < 300) * 1, pd.Series(np.arange(5000) % 3, name="ward")
    report = audit(policy, P, np.r_[Y[:300][::-1], Y[300:]], strata=strata, by=by)
    status = {(n.value, n.measure): n.status for n in report.lines if n.by == "stratum"}
    assert (status["1", "precision"], status["0", "precision"]) == ("fails", "shown")
    assert sum(line.by == "subgroup" for line in report.lines) == 6
    assert "<th>ward</th>" in report.to_html()


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_unknown_labels_sparse_scores_and_a_hierarchy(unit):
    options = {"unit": unit, **BOTH, **AS_GIVEN}
    policy = certify(*OLD, missing_labels="ignore", **options)
    hidden = (np.random.default_rng(0).random(Y.shape) < 0.2) & [False, True, True, True]
    report = audit(policy, P, np.where(hidden, np.nan, Y))
    assert required(report) == counted(policy.model.predict(P)[~hidden], Y[~hidden])

    cut = sparse.csr_array(ALL_P * (ALL_P > 0.01))
    policy = certify(cut[:4000], OLD[1], **options)
    report = audit(policy, cut[4000:], Y)
    assert required(report) == counted(policy.model.predict(cut[4000:]).toarray(), Y)

    closed, proba = ALL_Y > 0, ALL_P.copy()
    closed[:, 0] |= closed[:, 1]
    proba[:, 0] = 1 - (1 - proba[:, :2]).prod(axis=1)
    space = Hierarchy({"b": "a", "c": [], "d": []})
    policy = certify(proba[:4000], closed[:4000], label_space=space, **options)
    report = audit(policy, proba[4000:], ALL_Y[4000:])
    assert required(report) == counted(policy.model.predict(proba[4000:]), closed[4000:])


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_a_precision_under_which_no_tag_is_applied_is_kept():
    truth = (ALL_Y > 0) & (np.random.default_rng(0).random(ALL_Y.shape) < 0.6)
    policy = certify(OLD[0], truth[:4000], precision=0.95, recall=0.9, unit="tags", **AS_GIVEN)
    report = audit(policy, P, truth[4000:])
    assert required(report)["precision", "all"] == (0, 0)
    assert report.passed
    assert "none of them can be wrong" in report.to_html()
    assert "nan" not in repr(report) + report.to_html()


def test_the_promises_and_the_handling_have_the_counts_of_each_row():
    policy = certify(*OLD, label_recall={"a": 0.9, "b": 0.9}, **BOTH, **AS_GIVEN)
    rows = (model := model_in_service(policy)).read_sample(P[:900], Y[:900])
    answer, verdicts = model.answer(P[:900]), policy.model.predict(P[:900])
    errors, totals = next(iter(model.rule.promises(answer, rows))).unit_counts
    assert (errors == ((verdicts > 0) & ~Y[:900]).sum(axis=1)).all()
    assert (totals == (verdicts > 0).sum(axis=1)).all()
    handling = model.rule.handling(answer)
    assert (handling.applied.toarray() == (verdicts > 0)).all()
    assert (handling.shown.toarray() | handling.reviewed[:, None] == (verdicts < 0)).all()


def test_the_bands_of_a_labels_recall_are_named_apart_from_those_of_all_labels():
    policy = certify(*OLD, recall=0.9, label_recall={"b": 0.95}, **AS_GIVEN)
    names = [line.value for line in audit(policy, P, Y).lines if line.by == "band"]
    assert len(set(names)) == len(names) > 5
