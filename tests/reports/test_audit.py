import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.base import clone

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
)
from labelsure._stats.null_distributions import StratumSize, covered_distribution
from labelsure._stats.shortfall import ShortfallTest
from samples import calibrated, fair_scores, problem

_, Y, P = problem(3000)
NAMES = ["<b>a</b>", "b", "c", "d"]
TEST = slice(2000, None)
MODELS = [
    ConformalClassifier(measure="mahalanobis"),
    VerdictClassifier(tolerance=1),
    VerdictClassifier(guarantee="per-label"),
    RiskController(),
    RiskController(risk="precision"),
]


def fitted(model, **options):
    model.set_params(estimator="precomputed", calibration_size=0.5, random_state=0)
    return model.fit(P[:2000], Y[:2000], label_names=NAMES, **options)


def test_the_law_of_coverage_is_that_of_all_orderings():
    counts = np.zeros(4)
    for ranks in itertools.permutations(range(7)):
        p_values = [(sum(c >= t for c in ranks[:4]) + 1) / 5 for t in ranks[4:]]
        counts[sum(p > 0.4 for p in p_values)] += 1
    assert covered_distribution([(4, 3)], 0.4) == pytest.approx(counts / counts.sum())
    assert covered_distribution([(4, 3), (0, 2)], 0.4)[2:] == pytest.approx(counts / counts.sum())


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_it_is_quiet_on_exchangeable_rows_and_speaks_up_on_others(model):
    assert not audit(fitted(model), P[TEST], Y[TEST], 0.2).findings
    report = audit(model, P[TEST][::-1], Y[TEST], 0.2)
    assert "That gap is too large to be bad luck" in repr(report)


def test_the_numbers_are_those_of_the_regions():
    model = fitted(MODELS[0])
    regions, report = model.predict_regions(P[TEST], 0.7), audit(model, P[TEST], Y[TEST], 0.7)
    covered, frame = regions.contains(Y[TEST]), report.to_frame().set_index(["by", "value"])
    assert frame.loc[("overall", "all"), "observed"] == covered.mean()
    assert frame.loc[("label", "b"), "observed"] == covered[Y[TEST, 1] == 1].mean()
    assert frame.loc[("number of labels", "0"), "rows"] == (~Y[TEST].any(axis=1)).sum()
    assert ((frame["low"] <= frame["observed"]) & (frame["observed"] <= frame["high"])).all()
    assert (report.mean_size, report.median_size) == (
        regions.sizes.mean(),
        np.median(regions.sizes),
    )
    assert report.empty_share == (regions.sizes == 0).mean() > 0
    assert "&lt;b&gt;a" in report._repr_html_()
    assert "<b>" not in report._repr_html_()
    assert audit(model, P[TEST], Y[TEST], groups=np.arange(1000) // 10).n_rows == 100


def test_it_finds_a_failing_stratum_which_calibrating_within_strata_mends():
    strata = np.where(np.arange(3000) % 10, "large", "small")
    proba = np.where((strata == "small")[:, None], 1 - P, P)
    model = ConformalClassifier("precomputed", "euclidean", calibration_size=0.9, random_state=0)
    model.fit(proba[:2000], Y[:2000])
    [finding] = audit(model, proba[TEST], Y[TEST], strata=strata[TEST]).findings
    assert "stratum 'small'" in finding
    assert "calibrated without strata" in finding
    model.fit(proba[:2000], Y[:2000], strata=strata[:2000])
    [finding] = audit(model, proba[TEST], Y[TEST], strata=strata[TEST]).findings
    assert "'small' is 89.0% (89 of 100 rows)" in finding
    assert "would settle" in finding


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_an_unseen_stratum_is_a_finding_and_its_warning_is_in_the_report():
    model = fitted(VerdictClassifier(), strata=np.arange(2000) % 2)
    report = audit(model, P[TEST], Y[TEST], strata=np.arange(1000) % 3)
    assert not report.passed
    assert "never seen the stratum of some test rows: 333 in stratum '2'" in report.findings[0]
    assert "needs at least 9 calibration rows" in report.warnings[0]
    assert report.warnings[0] in repr(report)


@pytest.mark.parametrize("risk", ["recall", "precision"])
def test_a_labels_line_is_its_own_recall_or_precision(risk):
    model = fitted(RiskController(risk=risk))
    labels, frame = (
        model.predict_labels(P[TEST], 0.2),
        audit(model, P[TEST], Y[TEST], 0.2).to_frame(),
    )
    counted = (Y[TEST] if risk == "recall" else labels).sum(axis=0)
    own = frame[frame["by"] == "label"]
    assert own["observed"].tolist() == pytest.approx((labels * Y[TEST]).sum(axis=0) / counted)
    assert own["rows"].tolist() == counted.tolist()


def test_strata_take_nothing_from_the_overall_test():
    model, found = fitted(RiskController()), []
    for power in np.linspace(1, 2, 41):
        alone, beside = (
            audit(model, P[TEST] ** power, Y[TEST], strata=strata)
            for strata in (None, np.arange(1000) % 50)
        )
        assert alone.findings == tuple(f for f in beside.findings if "stratum" not in f)
        found.append((alone.lines[0].observed, alone.passed))
    assert max(recall for recall, passed in found if not passed) > 0.84


@pytest.mark.parametrize("risk", ["recall", "detection"])
def test_the_p_value_of_a_mean_loss_is_valid_and_not_idle(risk):
    model, chances = fitted(RiskController(risk=risk)), []
    for seed in range(200):
        held, test = np.split(np.random.default_rng(seed).permutation(3000)[:500], [100])
        chances.append(audit(model.calibrate(P[held], Y[held]), P[test], Y[test]).lines[0].chance)
    assert 0 < np.mean(np.array(chances) < 0.2) <= 0.2


def test_rows_that_are_not_new_fail_the_audit_and_groups_are_counted():
    model = fitted(RiskController()).calibrate(P[:2000], Y[:2000])
    with pytest.warns(GuaranteeWarning, match="many rows of the data that calibrated the model"):
        assert not audit(model, P[1000:], Y[1000:]).passed
    model.calibrate(P[:2000], Y[:2000], groups=np.arange(2000) // 4)
    page = audit(model, P[TEST], Y[TEST], groups=500 + np.arange(1000) // 5).to_html()
    assert "500 rows, one from each group, of 2,000 held out" in page
    assert "200 rows, one from each group, of 1,000 rows given" in page


def test_a_label_or_subgroup_that_fares_badly_is_at_the_top_with_its_cure():
    hard = np.arange(3000) % 20 == 0
    truth = np.column_stack([Y[:, :3], hard])
    model = VerdictClassifier("precomputed").fit(
        proba := P * [1, 1, 1, 0], truth, label_names=NAMES
    )
    model.calibrate(proba[:2000], truth[:2000])
    by = pd.DataFrame({"hard": hard[TEST], "odd": np.arange(1000) % 3 == 0})
    report = audit(model, proba[TEST], truth[TEST], by=by)
    assert report.passed
    top = repr(report).partition("\n\n")[0]
    assert "0% for 'd'" in top
    assert 'guarantee="per-label"' in top
    assert "0% for 'hard True, odd False'" in top
    assert (report.to_frame()["by"] == "subgroup").sum() == 4


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
@pytest.mark.parametrize(
    "model", [*MODELS, SelectiveClassifier(), RiskController(per_label=True)], ids=str
)
def test_the_page_is_whole_self_contained_and_keeps_names_as_text(model, tmp_path):
    strata = np.where(np.arange(3000) % 2, "<script>x</script>", "b")
    model = fitted(clone(model), strata=strata[:2000])
    report = audit(model, P[TEST], Y[TEST], 0.2, strata=strata[TEST], by=["<img src=x>"] * 1000)
    report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report._repr_html_() in page
    assert re.findall(r"<h2>(?:\d. )?(.*)</h2>", page) == [
        "What was checked?",
        "What is promised?",
        "Did it hold?",
        "What does it cost us?",
        "Who fares worst?",
        "What do we do now?",
        "For the engineer",
    ]
    assert not re.search(r"<(script|img|b|link)\b|https?:", page)
    assert re.search(
        "four audits of five|could not be tested|Not recommended|nothing could be tested", page
    )
    assert page.count("<circle") > 7 or "Not recommended" in page


def test_the_stated_shortfall_is_found_four_times_in_five():
    test = ShortfallTest(strata=[StratumSize(1000, 500)], level=0.1, by_rank=True)
    found = [test.p_value(k) < 0.008 for k in range(501)]
    assert binom.pmf(range(501), 500, test.detectable_rate(0.008)) @ found == pytest.approx(
        0.8, abs=0.04
    )


def test_all_the_rows_given_to_fit_are_no_test_rows():
    model = RiskController("precomputed", calibration_size=0.1).fit(P, Y)
    with pytest.warns(GuaranteeWarning, match="calibrated the model"):
        assert not audit(model, P, Y).passed


def test_a_report_outlives_its_rows_and_is_pickled_without_them():
    model, proba = (
        fitted(ConformalClassifier(measure=lambda e, Y: abs(Y - e.proba).sum(1))),
        P[TEST].copy(),
    )
    report, expected = audit(model, proba, Y[TEST]), audit(model, P[TEST], Y[TEST]).to_html()
    proba[:] = 0
    assert len(pickled := pickle.dumps(report)) < 7500
    assert pickle.loads(pickled).to_html() == expected


SURE, SURE_Y = fair_scores(22_000)


@pytest.mark.parametrize(
    ("model", "power"),
    [
        (RiskController(guarantee="pac"), 1.9),
        (RiskController(risk="detection", guarantee="pac"), 3),
        (RiskController(guarantee="pac", per_label=True), 1.7),
        (RiskController(risk="precision", guarantee="pac"), 0.3),
        (SelectiveClassifier(), 0.45),
    ],
    ids=str,
)
def test_a_promise_with_a_confidence_gets_no_allowance_for_its_calibration_rows(model, power):
    calibrated(model, SURE[:150], SURE_Y[:150])
    reports = (
        audit(model, SURE[2000:] ** p, SURE_Y[2000:], 0.2) for p in np.geomspace(1, power**4, 30)
    )
    report = next(own for own in reports if own.to_frame().dropna()["observed"].min() < 0.78)
    assert report.to_frame().dropna()["observed"].min() > 0.72
    assert report.outcome == "failed"


def test_that_test_is_the_exact_binomial_one():
    strata = [StratumSize(150, 30), StratumSize(9, 10)]
    test = ShortfallTest(strata=strata, level=0.1, is_about_this_model=True, is_binary=True)
    assert list(map(test.p_value, range(41))) == pytest.approx(binom.cdf(range(41), 40, 0.9))


@pytest.mark.parametrize("model", [*MODELS, SelectiveClassifier()], ids=str)
@pytest.mark.parametrize("is_wrong", [False, True])
def test_an_audit_that_could_not_have_failed_is_inconclusive(model, is_wrong):
    model = clone(model).set_params(estimator="precomputed", random_state=0)
    proba = np.array([[0.999, 0.001] * 2, [0.998, 0.002] * 2])
    report = audit(model.fit(SURE[:3000], SURE_Y[:3000]), proba, (proba > 0.5) ^ is_wrong)
    assert (report.outcome, report.passed) == ("inconclusive", False)
    assert "test rows would settle it" in repr(report)
    assert "Inconclusive" in report.to_html()


@pytest.mark.parametrize("make", [RiskController, VerdictClassifier, SelectiveClassifier])
def test_a_margin_must_be_shown(make):
    model = calibrated(make(), SURE[:2000], SURE_Y[:2000])
    few = audit(model, SURE[2000:2030], SURE_Y[2000:2030], margin=0.02)
    assert few.outcome == "inconclusive"
    needed = int(re.search(r"About ([\d,]+) test rows", repr(few))[1].replace(",", ""))
    assert 1000 < needed < 10_000
    assert audit(model, SURE[2000:], SURE_Y[2000:], margin=0.02).outcome == "passed"


def test_unlucky_calibration_rows_excuse_no_loss_beyond_the_margin():
    model, proba = calibrated(VerdictClassifier(), SURE[:30], SURE_Y[:30]), SURE[2000:]
    truth = SURE_Y[2000:].copy()
    truth[:2500] = proba[:2500] < 0.5
    assert audit(model, proba, truth).outcome == "inconclusive"
    assert audit(model, proba, truth, margin=0.01).outcome == "failed"


def test_a_margin_needs_every_label_that_has_a_promise():
    model = calibrated(RiskController(per_label=True), SURE[:2000], SURE_Y[:2000])
    report = audit(model, SURE[2000:], SURE_Y[2000:] * [1, 1, 1, 0], margin=0.05)
    assert report.outcome == "inconclusive"
    assert "No test rows have '3'" in report.findings[0]
