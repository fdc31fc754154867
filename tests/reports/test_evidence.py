"""An audit passes only where the rows show the promise, and fails only where they refute it."""

import html
import re

import numpy as np
import pytest
from scipy.stats import binom

from labelsure import (
    GuaranteeError,
    GuaranteeWarning,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    certify,
)
from labelsure._audit.auditor import measure_promises
from labelsure._audit.hypotheses import share_false_alarms
from labelsure._audit.sample import answer_rows
from labelsure._certify.policy import model_in_service
from labelsure._estimators.rule import Promise, Ratio
from labelsure._stats.intervals import clopper_pearson, effective_sample_size
from labelsure._stats.non_inferiority import tolerated_error
from samples import calibrated, fair_scores

ALL_P, ALL_Y = fair_scores(9000)
HELD, P, Y = (ALL_P[:3000], ALL_Y[:3000]), ALL_P[3000:], ALL_Y[3000:] > 0
SELECTION = calibrated(SelectiveClassifier(), *HELD)
SURE = np.tile([0.9999, 0.0001, 0.0001, 0.0001], (2000, 1))


def with_errors(n_rows, n_wrong, **options):
    truth = SURE[:n_rows] > 0.5
    truth[:n_wrong, 1] = True
    return audit(SELECTION, SURE[:n_rows], truth, **options)


def most_that_pass(n_rows, **options):
    low, high = -1, n_rows
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high) if with_errors(n_rows, middle, **options).passed else (low, middle)
        )
    return low


def box(report):
    page = report.to_html().partition("</style>\n<h1>")[2].partition("<h2>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize("n_rows", [3, 18, 19, 50, 100, 410, 1200])
def test_the_exact_chance_of_a_pass_at_twice_the_error_and_at_the_level(n_rows):
    most = most_that_pass(n_rows)
    assert binom.cdf(most, n_rows, 0.15) <= 0.05
    # With many rows, the audit fails before the pass mark is in doubt.
    assert binom.cdf(most + 1, n_rows, 0.15) > 0.05 or binom.sf(most, n_rows, 0.1) < 0.008
    assert binom.cdf(most, n_rows, 0.2) < 0.02
    assert n_rows < 400 or binom.cdf(most, n_rows, 0.1) > 0.9


@pytest.mark.parametrize("margin", [None, 0.03])
def test_the_rows_that_it_asks_for_settle_it_nine_times_in_ten(margin):
    [finding] = with_errors(40, 4, margin=margin).findings
    needed = int(re.search(r"About ([\d,]+) test rows would settle", finding)[1].replace(",", ""))
    assert binom.cdf(most_that_pass(needed, margin=margin), needed, 0.1) == pytest.approx(
        0.9, abs=0.03
    )


@pytest.mark.parametrize("level", [0.02, 0.1, 0.3])
@pytest.mark.parametrize("losses", [(0, 1), (0, 0.97), (0, 0.7), (0.01, 1), (0.02, 0.5)], ids=str)
def test_a_mean_loss_at_the_pass_mark_is_shown_at_most_once_in_twenty(level, losses):
    (small, large), mark = losses, tolerated_error(level)
    for n in [*range(10, 200), 500, 2000]:
        k = np.arange(n + 1)
        is_shown = clopper_pearson(1 - (k * large + (n - k) * small) / n, n).low >= 1 - mark
        assert binom.pmf(k, n, (mark - small) / (large - small)) @ is_shown <= 0.05


def test_ten_equal_tags_are_worth_one_and_single_events_their_number():
    wrong = 1.0 * (np.arange(200) < np.arange(201)[:, None]).T
    assert effective_sample_size(wrong, np.ones_like(wrong)).tolist() == [200] * 201
    assert effective_sample_size(10 * wrong, np.full_like(wrong, 10)) == pytest.approx(200)


def status_of(errors, totals, level, start=0):
    model, n_rows = model_in_service(SELECTION), len(errors)
    rows = model.read_sample(P[start:][:n_rows], Y[start:][:n_rows])
    ratio = Ratio("share", totals)
    promise = Promise(errors, level, confidence=0.9, is_binary=True, ratio=ratio)
    tests = measure_promises(answer_rows(model, rows), [promise], partitions=[]).tests
    [test] = share_false_alarms(tests, is_stratified=False)
    return test.line.status


@pytest.mark.parametrize("n_rows", [8, 30, 120])
def test_the_exact_rates_of_error_on_ten_tags_that_are_always_equal(n_rows):
    k, totals = np.arange(n_rows + 1), np.full(n_rows, 10.0)
    status = np.array([status_of(totals * (k[1:] <= own), totals, 0.1) for own in k])
    assert 0 < binom.pmf(k, n_rows, 0.1) @ (status == "fails") <= 0.008
    assert binom.pmf(k, n_rows, 0.15) @ (status == "shown") <= 0.05
    assert (status[0] == "shown") == (n_rows > 18)


def test_rare_large_groups_that_go_wrong_together_raise_few_false_alarms_and_passes():
    rng, found = np.random.default_rng(0), {0.1: [], 0.2: []}
    for error in [*found] * 200:
        totals = np.ceil(rng.pareto(1.3, 150)).clip(1, 200)
        found[error].append(status_of(totals * (rng.random(150) < error), totals, 0.1))
    assert found[0.1].count("fails") <= 3
    assert found[0.2].count("shown") <= 4
    assert found[0.2].count("fails") > 20


def test_a_certified_policy_has_the_range_of_one_tag_for_ten_equal_ones():
    proba, truth = (np.repeat(table[:, :1], 10, axis=1) for table in (ALL_P, ALL_Y))
    options = {"recalibrator": None, "measure": None}
    policy = certify(proba[:3000], truth[:3000], precision=0.9, recall=0.9, **options)
    wide = audit(policy, proba[3000:], truth[3000:]).lines[0]
    assert np.allclose([wide.low, wide.high], clopper_pearson(wide.observed, wide.rows / 10))


def many_labels(n_rows, seed):
    rng = np.random.default_rng(seed)
    proba = rng.beta([0.2] + [0.01] * 39, 0.5, (n_rows, 40))
    return proba, rng.random(proba.shape) < proba


@pytest.mark.parametrize(
    "model", [RiskController(per_label=True), VerdictClassifier(guarantee="per-label")], ids=str
)
def test_thin_labels_are_tested_together(model):
    model, (proba, truth) = calibrated(model, *many_labels(6000, 0)), many_labels(1000, 1)
    good = audit(model, proba, truth)
    assert good.passed
    assert "tested together" in box(good)
    assert audit(model, proba, truth, margin=0.05).outcome == "inconclusive"
    lacking = audit(model, proba, truth * (np.arange(40) != 7))
    assert lacking.passed
    assert "Warning. No test rows have '7'" in box(lacking)
    assert not audit(model, proba, truth * 0, verified=True).passed
    # Each rare label has one positive, which no test could fail alone, and its score is next to 0.
    truth[:, 1:], proba[:, 1:] = np.eye(1000, 39), np.minimum(proba[:, 1:], 1e-4)
    missed = audit(model, proba, truth, verified=True)
    assert missed.outcome == "failed"
    assert re.search(r"39 thin\w* labels together is [\d.]+% \(\d+ of 39 ", box(missed))


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_thin_strata_cannot_hide_behind_a_large_one():
    strata, model = np.arange(9000) % 60 * (np.arange(9000) % 60 < 21), VerdictClassifier()
    model.set_params(estimator="precomputed").fit(*HELD, strata=strata[:3000])
    with pytest.raises(GuaranteeError, match="Pass strata"):
        audit(model, P, Y)
    rows = np.flatnonzero((strata[3000:] == 0) | (np.arange(6000) < 60))
    truth = np.where(strata[3000:, None] > 0, P < 0.5, Y)
    report = audit(model, P[rows], truth[rows], strata=strata[3000:][rows])
    failing = [line.value for line in report.lines if line.status == "fails"]
    assert failing == ["20 thin strata"]


def test_thin_strata_together_show_the_review_of_all_their_rows():
    strata = np.arange(6000) % 3
    options = {"recalibrator": None, "measure": None, "precision": 0.85, "recall": 0.95}
    policy = certify(*HELD, strata=strata[:3000], **options)
    report = audit(policy, P[:150], Y[:150], strata=strata[:150])
    answers = policy.predict(P[:150], strata=strata[:150])
    pools = [line for line in report.lines if line.value == "3 thin strata"]
    assert {line.measure for line in pools} == {"precision", "recall"}
    for line in pools:
        assert line.mean_size == pytest.approx(1 - answers["selected"].mean())


def test_a_failure_outranks_a_doubt_and_doubted_rows_show_nothing():
    model = calibrated(VerdictClassifier(), *HELD)
    proba, truth = np.r_[HELD[0], P[:1000]], np.r_[HELD[1], ~Y[:1000]]
    with pytest.warns(GuaranteeWarning, match="calibrated the model"):
        failed, doubted = audit(model, proba, truth), audit(model, *HELD)
    assert failed.outcome == "failed"
    assert failed.findings[0].startswith("The coverage is")
    assert not re.search("shows nothing|cannot tell|would settle", failed.to_html())
    assert doubted.outcome == "inconclusive"
    assert doubted.lines[0].status == "open"


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
@pytest.mark.parametrize(
    ("model", "why"),
    [
        (SelectiveClassifier(), "leaves 100% of all decisions to a person"),
        (VerdictClassifier(), "leaves 100% of all decisions to a person"),
        (RiskController(), "gives nearly every tag"),
    ],
    ids=str,
)
def test_a_model_that_saves_no_work_is_not_recommended(model, why):
    report = audit(calibrated(model, *HELD), P, Y, 0.0001)
    assert report.outcome == "inconclusive"
    assert re.search(f"Not recommended.*Do not approve.*{why}", box(report))


def test_a_policy_that_reviews_every_row_of_new_data_is_not_recommended():
    blurred = 0.4 + 0.2 * P
    assert "Not recommended" in box(audit(Policy(SELECTION), blurred, Y, fair_sample=True))


def test_a_workload_above_the_budget_is_a_finding():
    policy, hard = Policy(SELECTION, review=0.3), np.argsort(abs(P - 0.5).min(axis=1))[:4500]
    assert not audit(policy, P, Y).findings
    n_reviewed = (~policy.predict(P[hard])["selected"]).sum()
    report = audit(policy, P[hard], Y[hard], fair_sample=True)
    assert any(f"({n_reviewed:,} of 4,500 rows)" in finding for finding in report.findings)
    assert not report.passed


def test_the_box_says_that_every_accepted_row_with_a_finding_was_wrong():
    rng = np.random.default_rng(0)
    proba = rng.beta(0.5, 8, (8000, 4)).clip(0, 0.49)
    truth = rng.random(proba.shape) < proba
    model = calibrated(SelectiveClassifier(), proba[:4000], truth[:4000])
    report = audit(model, proba[4000:], truth[4000:], 0.15)
    n = (model.select(proba[4000:], 0.15) & truth[4000:].any(axis=1)).sum()
    assert report.passed
    assert "Passed, with a warning" in box(report)
    assert f"Of the {n} rows that no person sees and that truly have a tag, {n} (" in box(report)
    assert "mostly missed: '" in box(report)
    assert "You can approve" not in report.to_html()


def test_the_box_counts_wrong_rows_with_and_without_the_tolerance():
    model = calibrated(SelectiveClassifier(tolerance=1), *HELD)
    errors = (model.predict(P) != Y).sum(axis=1)[model.select(P, 0.03)]
    text = box(audit(model, P, Y, 0.03))
    assert f"With a wrong or missing tag {(errors > 0).sum():,} of {len(errors):,} rows" in text
    assert f"{(errors > 1).sum():,} had more wrong or missing tags than the 1" in text


def test_the_box_leads_with_the_promise_that_failed():
    truth = Y.copy()
    truth[::3, 2] = True
    report = audit(calibrated(RiskController(per_label=True), *HELD), P, truth)
    found = report.lines[2].kept, truth[:, 2].sum()
    assert (
        f"as it is. The recall for label '2' is {found[0] / found[1]:.1%} ({found[0]:,} of "
        f"{found[1]:,} rows), and the target is at least 90%."
    ) in box(report)


def test_a_mean_says_so_beside_the_plain_rate():
    model = calibrated(RiskController(), *HELD)
    text = box(audit(model, P, Y))
    assert f"a mean over {Y.any(axis=1).sum():,} rows" in text
    assert f"true tags ({1 - model.predict_labels(P)[Y].mean():.1%})" in text


def test_a_range_below_the_target_is_never_red_nor_a_plain_yes_in_an_audit_that_passes():
    truth = Y.copy()
    truth[:200] = P[:200] < 0.5
    reports = [
        audit(calibrated(VerdictClassifier(), HELD[0][i::20], HELD[1][i::20]), P, truth)
        for i in range(8)
    ]
    near = [own.to_html() for own in reports if own.passed and own.lines[0].high < 0.9]
    assert near
    for page in near:
        assert "Nearly: close enough" in page
        assert "clearly but not far" in page
        assert 'class="fails"' not in page


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
@pytest.mark.parametrize("model", [SelectiveClassifier(), RiskController(), VerdictClassifier()])
def test_only_the_last_section_has_pythons_names_and_no_figure_has_many_digits(model):
    policy, easy = Policy(calibrated(model, *HELD)), np.argsort(abs(P - 0.5).min(axis=1))[-2000:]
    for rows in slice(None), easy:
        page = audit(policy, P[rows], Y[rows], verified=True).to_html()
        page = page.partition("</style>\n<h1>")[2]
        text = html.unescape(re.sub("<[^>]*>", " ", page))
        signers, _, engineers = text.partition("For the engineer")
        assert not re.search(r"\w=|\w_\w|[a-z][A-Z]|\w\(|--\w", signers)
        assert type(model).__name__ in engineers
        assert not re.search(r"\.\d{10}", text)


def test_equal_thin_labels_raise_few_false_alarms_when_tested_together():
    outcomes = []
    for seed in range(60):
        rows = np.random.default_rng(seed).permutation(9000)[:500]
        proba, truth = (np.repeat(table[rows, :1], 10, axis=1) for table in (ALL_P, ALL_Y))
        model = calibrated(RiskController(per_label=True), proba[:200], truth[:200])
        report = audit(model, proba[200:], truth[200:], verified=True)
        [pool] = [line for line in report.lines if line.is_pool]
        outcomes.append(pool.chance)
    assert 0 < np.mean(np.array(outcomes) < 0.3) <= 0.3
    assert min(outcomes) > 0.001


def weak_scores(n_rows):
    rng = np.random.default_rng(0)
    proba = rng.beta(0.5, 6, (n_rows, 6))
    return proba, rng.random(proba.shape) < proba


@pytest.mark.parametrize("kind", ["certified", "risk control", "per label"])
def test_tags_that_are_mostly_wrong_are_a_warning_in_the_box(kind):
    proba, truth = weak_scores(8000)
    if kind == "certified":
        model = certify(proba[:4000], truth[:4000], recall=0.9, measure=None)
    else:
        model = RiskController(per_label=kind == "per label")
        model = calibrated(model, proba[:4000], truth[:4000])
    report = audit(model, proba[4000:], truth[4000:])
    assert report.passed
    assert report.cautions[0].startswith("Most of the tags that are applied without a person are")
    assert f"Warning. {report.cautions[0]}" in box(report)
    assert str(report).startswith("Passed, with a warning")
    assert "You can approve" not in str(report) + report.to_html()


def test_tags_that_are_mostly_right_or_as_wrong_as_was_allowed_are_no_warning():
    proba, truth = weak_scores(8000)
    model = calibrated(RiskController(risk="precision"), proba[:4000], truth[:4000])
    as_allowed = audit(model, proba[4000:], truth[4000:], 0.75)
    assert as_allowed.lines[0].observed < 0.4
    for report in as_allowed, audit(calibrated(RiskController(), *HELD), P, Y):
        assert "Most of the tags" not in str(report)


def test_the_place_of_the_wrong_rows_in_a_file_does_not_fix_the_order_of_the_bets():
    totals = np.r_[np.full(59, 10.0), 30]

    def statuses(n_wrong):
        errors = totals * (np.arange(60) < n_wrong)
        return {status_of(errors, totals, 0.1, start) for start in range(20)}

    # Near the pass mark, the bets win only if the errors come late.
    assert any(statuses(n_wrong) == {"shown", "open"} for n_wrong in range(10))


def test_rare_rows_with_many_tags_pass_at_twice_the_error_at_most_once_in_twenty():
    rng, n_shown = np.random.default_rng(0), 0
    for _ in range(200):
        # Rows of 100 tags hold 40% of all tags, and half of those rows are wholly wrong.
        is_large = np.arange(604) < 1 + rng.poisson(3)
        totals = np.where(is_large, 100.0, 1.0)
        errors = totals * is_large * (rng.random(604) < 0.5)
        n_shown += status_of(errors, totals, 0.1) == "shown"
    assert n_shown <= 10
