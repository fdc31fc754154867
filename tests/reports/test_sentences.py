"""What an audit tells the person who signs it."""

import html

import numpy as np
import pytest

from labelsure import (
    ConformalClassifier,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
)
from labelsure_plugins import Hierarchy
from samples import fair_scores

ALL_P, ALL_Y = fair_scores(7000)
HELD, P, Y = (ALL_P[:2000], ALL_Y[:2000]), ALL_P[2000:], ALL_Y[2000:].astype(bool)


def calibrated(model, proba, truth):
    model.set_params(estimator="precomputed", calibration_size=0.9, random_state=0)
    return model.fit(proba, truth)


def says(report, sentence):
    return sentence in repr(report) and sentence in html.unescape(report.to_html())


def test_selection_counts_the_accepted_rows_and_so_does_each_label():
    model = calibrated(SelectiveClassifier(), *HELD)
    accepted, wrong = model.select(P, 0.2), (model.predict(P) != Y).any(axis=1)
    report = audit(model, P, Y, 0.2, row_name="images")
    n_accepted, n_wrong = accepted.sum(), wrong[accepted].sum()
    assert says(report, f"Skipped review: {n_accepted:,} of 5,000 images")
    assert says(report, f"{n_wrong:,} of {n_accepted:,} images that skipped review")
    lines = [line for line in report.lines if line.by == "label"]
    for line, has in zip(lines, Y.T, strict=True):
        assert line.rows == (has & accepted).sum()
        assert line.observed == pytest.approx(1 - wrong[has & accepted].mean())
        assert line.mean_size == pytest.approx(1 - accepted[has].mean())


def test_regions_count_the_rows_whose_truth_is_listed():
    model = calibrated(ConformalClassifier(), *HELD)
    listed = model.predict_regions(P).contains(Y).sum()
    expected = f"{listed:,} had their true tags on their list, and {5000 - listed:,} did not"
    assert says(audit(model, P, Y), expected)


def test_verdicts_count_the_wrong_ones():
    joint = calibrated(VerdictClassifier(), *HELD)
    wrong = (joint.predict_verdicts(P) == ~Y).any(axis=1).sum()
    assert says(audit(joint, P, Y), f"Of 5,000 rows, {wrong:,} had a wrong verdict.")
    each = calibrated(VerdictClassifier(guarantee="per-label"), *HELD)
    verdicts = each.predict_verdicts(P)
    report = audit(each, P, Y)
    assert says(report, f"Missing tags: {(verdicts[Y] == 0).sum():,} of {Y.sum():,} true tags")
    assert says(report, f"Wrong tags: {(verdicts[~Y] == 1).sum():,} of {(verdicts == 1).sum():,}")
    assert says(report, f"Tags to review: {(verdicts < 0).sum():,} in")


@pytest.mark.parametrize("options", [{}, {"per_label": True}, {"risk": "precision"}], ids=str)
def test_risk_control_counts_the_labels_found_and_added(options):
    model = calibrated(RiskController(**options), *HELD)
    given = model.predict_labels(P, 0.2)
    report = audit(model, P, Y, 0.2)
    assert says(report, f"Missing tags: {(given[Y] == 0).sum():,} of {Y.sum():,} true tags")
    assert says(report, f"Wrong tags: {given[~Y].sum():,} of {given.sum():,} tags applied")


def test_a_pass_below_the_target_says_why_and_each_outcome_says_what_to_do():
    model = calibrated(VerdictClassifier(), *HELD)
    reports = [audit(model, P[start:][:1000], Y[start:][:1000]) for start in range(0, 4000, 500)]
    is_below = [report.lines[0].observed < 0.9 for report in reports]
    assert len(set(is_below)) == 2
    for report, expected in zip(reports, is_below, strict=True):
        assert says(report, "You can approve")
        assert says(report, "is below its target") == expected
        assert says(report, "or nearly so") == expected
    failed = audit(model, P, ~Y)
    assert says(failed, "Do not approve the model as it is.")
    assert "audit passes" not in repr(failed)
    assert says(audit(model, P[:1], Y[:1]), "Do not approve the model yet.")


def test_a_label_with_three_rows_is_too_few_to_tell_and_gives_its_counts():
    proba, truth = (np.column_stack([np.zeros(7000), table]) for table in (ALL_P, ALL_Y))
    truth[-3:, 0] = 1
    report = audit(
        calibrated(VerdictClassifier(), proba[:2000], truth[:2000]), proba[2000:], truth[2000:]
    )
    printed = [line.split()[1:] for line in repr(report).splitlines() if line.startswith("label")]
    assert "0 3 too few to tell 0 of 3" in [" ".join(words[:9]) for words in printed]
    assert not any("'0'" in caution for caution in report.cautions)


def test_the_cautions_cover_hard_rows_and_rows_with_many_labels():
    plain = audit(calibrated(VerdictClassifier(), *HELD), P, Y)
    assert any("difficulty_bands=5" in caution for caution in plain.cautions)
    banded = audit(calibrated(VerdictClassifier(difficulty_bands=5), *HELD), P, Y)
    assert not any("difficulty" in caution for caution in banded.cautions)
    crowded = Y.copy()
    crowded[:60] = True
    report = audit(calibrated(VerdictClassifier(), *HELD), P, crowded)
    assert any("for rows with 4 true tags" in caution for caution in report.cautions)


def test_the_title_and_the_row_name_are_used_as_text_and_leave_label_names_alone():
    model = VerdictClassifier("precomputed", random_state=0)
    model.fit(*HELD, label_names=["rows", "b", "c", "d"])
    truth = Y.copy()
    truth[:, 0] = P[:, 0] < 0.01
    report = audit(model, P, truth, title="<i>{0}</i>", row_name="<u>{scans}")
    page = report.to_html()
    assert "<h1>&lt;i&gt;{0}&lt;/i&gt;</h1>" in page
    assert "<u>" not in page
    assert says(report, "Of 5,000 <u>{scans},")
    assert says(report, "for 'rows'")
    assert " rows " not in "".join([report.promise, *report.cautions, *report.findings])


def test_the_page_names_a_policy_a_budget_a_hierarchy_and_an_approximate_promise():
    policy = Policy(calibrated(SelectiveClassifier(), *HELD), review=0.3, spot_check=0.05)
    page = audit(policy, P, Y).to_html()
    for words in "It is a policy", "about 30% go to review", "flags 5% of all rows":
        assert words in page
    assert "hierarchy" not in page
    assert "approximate" not in page
    space = Hierarchy({"1": "0", "2": [], "3": []})
    model = RiskController("precomputed", label_space=space, calibration_size="out-of-fold")
    model.set_params(recalibrator="stacked", random_state=0)
    page = audit(model.fit(*HELD), P, Y).to_html()
    assert "form a hierarchy" in page
    assert "This promise is approximate" in page


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_a_label_that_gets_the_safe_answer_says_nothing_of_the_audits_power():
    truth = ALL_Y.copy()
    truth[:-20, 0] = 0
    model = calibrated(VerdictClassifier(guarantee="per-label"), HELD[0], truth[:2000])
    page = audit(model, P, truth[2000:]).to_html()
    assert "true coverage is 8" in page
    assert "true coverage is 100" not in page
