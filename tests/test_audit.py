import itertools

import numpy as np
import pytest

from labelsure import ConformalClassifier, RiskController, VerdictClassifier, audit
from labelsure._reports.sampling_error import covered_distribution
from samples import problem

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
    assert "lower than the sizes of the calibration and test sets can explain" in repr(report)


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
    assert not audit(model, proba[TEST], Y[TEST], strata=strata[TEST]).findings
