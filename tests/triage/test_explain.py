"""`Policy.explain` gives the figures from which the answers of `predict` follow."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

from labelsure import Evidence, Policy, RiskController, certify
from labelsure_plugins import Hierarchy
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

NAMES = [*"abcd"]
P, Y = fair_scores(3300)
OLD, NEW = slice(3000), slice(3000, None)
PLAIN = {"recalibrator": None, "measure": None, "label_names": NAMES}
BOTH = {"precision": 0.96, "recall": 0.96}
UNITS = ["rows", "tags"]


def by_label(why, column):
    return pd.DataFrame(why[column].tolist(), columns=NAMES).to_numpy()


def marked(why, column):
    return np.array([[name in names for name in NAMES] for names in why[column]])


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "required",
    [BOTH, {"precision": 0.96}, {"recall": 0.96}, {"accuracy": 0.9}, {"review": 0.1}],
    ids=str,
)
def test_the_answers_follow_from_its_figures(required, unit):
    policy = certify(P[OLD], Y[OLD], unit=unit, **required, **PLAIN)
    new = pd.DataFrame(P[NEW], [f"r{row}" for row in range(300)], NAMES)[NAMES[::-1]]
    answer, why = policy.predict(new), policy.explain(new)
    cells, adjusted = answer[NAMES].to_numpy(), by_label(why, "adjusted")

    assert why.index.equals(new.index)
    assert np.array_equal(by_label(why, "given"), P[NEW])
    assert np.array_equal(marked(why, "tags"), cells == 1)
    assert np.array_equal(adjusted > by_label(why, "cut"), cells == 1)
    assert np.array_equal(adjusted < by_label(why, "lower_cut"), cells == 0)
    if unit == "rows":
        pd.testing.assert_frame_equal(why[["selected", "doubt"]], answer[["selected", "doubt"]])
    else:
        assert np.array_equal(why["selected"], (cells >= 0).all(axis=1))
        assert marked(why, "unsure")[cells < 0].all()
        assert why["reason"].str.contains("between").equals(~why["selected"])
    if why["threshold"].notna().all():
        assert (why["doubt"] <= why["threshold"]).equals(why["selected"])
        assert np.array_equal(marked(why, "unsure"), abs(adjusted - 0.5) <= 0.4)
    assert why["reason"].str.contains("within the|Each score").equals(why["selected"])


def test_it_shows_why_a_tag_with_a_tiny_score_is_applied():
    shy = P / 150
    policy = certify(shy[OLD], Y[OLD], **BOTH, **PLAIN | {"recalibrator": "stacked"})
    why = policy.explain([[0.0066, 1e-9, 1e-9, 1e-9]]).loc[0]
    assert why["tags"] == ["a"]
    assert why["given"]["a"] == 0.0066
    assert why["adjusted"]["a"] > why["cut"]["a"] > 0.0066


@pytest.mark.parametrize("required", [BOTH, {"accuracy": 0.85}], ids=str)
def test_a_measure_adjusts_the_scores(required):
    policy = certify(P[OLD], Y[OLD], **required, **PLAIN | {"measure": "likelihood"})
    answer, why = policy.predict(P[NEW]), policy.explain(P[NEW])
    assert np.array_equal(marked(why, "tags"), answer[NAMES])
    assert (why["doubt"] <= why["threshold"]).equals(answer["selected"])
    assert 0 < abs(by_label(why, "adjusted") - P[NEW]).mean() < 0.1


@pytest.mark.parametrize("unit", UNITS)
def test_sparse_scores_list_only_what_is_stored(unit):
    scores = sparse.csr_array(P * (P > 0.01))
    policy = certify(scores[OLD], Y[OLD], unit=unit, **BOTH, **PLAIN)
    why, dense = policy.explain(scores[NEW]), policy.explain(scores[NEW].toarray())
    pd.testing.assert_frame_equal(why.loc[:, :"unsure"], dense.loc[:, :"unsure"])
    stored = np.where(P[NEW] > 0.01, P[NEW], np.nan)
    np.testing.assert_array_equal(by_label(why, "given"), stored)


@pytest.mark.parametrize("unit", UNITS)
def test_a_label_that_the_hierarchy_adds_has_no_given_score(unit):
    space = Hierarchy({"a": "top", "b": "top", "c": None, "d": None})
    policy = certify(P[OLD], Y[OLD], unit=unit, label_space=space, **BOTH, **PLAIN)
    why = policy.explain([[0.999, 0.001, 0.001, 0.001]]).loc[0]
    assert why["tags"] == ["a", "top"]
    assert np.isnan(why["given"]["top"])
    assert why["adjusted"]["top"] >= why["given"]["a"] == 0.999


@pytest.mark.parametrize("unit", UNITS)
def test_each_row_outside_the_promise_has_its_own_reason(unit):
    rng = np.random.default_rng(0)
    scores = rng.beta(0.03, 0.3, (3000, 12)).clip(1e-4, 1 - 1e-4)
    truth = rng.random(scores.shape) < scores
    wards = np.where(np.arange(3000) < 12, "tiny", "usual")
    policy = certify(
        scores, truth, strata=wards, groups=np.arange(3000) // 2, unit=unit,
        precision=0.9, recall=0.9, recalibrator=None, measure=None,
    )  # fmt: skip
    sure = [0.9999] + [0.0001] * 11
    cases = [
        (sure, "usual", 0, "within the|Each score"),
        ([0.9999] * 12, "usual", 1, "more tags than the limit"),
        ([0.0] * 12, "usual", 2, "unlike"),
        ([np.nan, *sure[1:]], "usual", 6, "no usable scores"),
        (sure, "new", 3, "No row of its stratum"),
        (sure, "tiny", 4, "not be shown in its stratum"),
        *[(sure, "usual", 5, "group has more rows")] * 3,
    ]
    X, strata, groups, reasons = map(list, zip(*cases, strict=True))
    why = policy.explain(X, strata=strata, groups=groups)
    assert why["selected"].tolist() == [True] + [False] * 8
    assert np.isnan(why["given"][3]["0"])
    for row, reason in enumerate(reasons):
        assert why["reason"].str.contains(reason)[row], why["reason"][row]


@pytest.mark.parametrize("unit", UNITS)
def test_a_label_that_is_left_to_people(unit):
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((3000, 1)) < 0.2, 0.6, 0.002) + rng.random((3000, 1)) / 1000
    truth = rng.random(scores.shape) < scores
    policy = certify(scores, truth, precision=0.95, recall=0.9, unit=unit, recalibrator=None)
    why = policy.explain([[0.999], [0.002]])
    assert why["selected"].tolist() == [False, True]
    assert "never applied without a person" in why["reason"][0]


def test_logits_are_shown_as_given_and_as_probabilities():
    logits = logit(P.clip(1e-6, 1 - 1e-6))
    policy = certify(logits[OLD], Y[OLD], **BOTH, **PLAIN)
    why = policy.explain(logits[NEW])
    adjusted = by_label(why, "adjusted")
    assert np.array_equal(by_label(why, "given"), logits[NEW])
    assert abs(adjusted - P[NEW]).mean() < 0.03
    assert np.array_equal(adjusted > by_label(why, "cut"), policy.predict(logits[NEW])[NAMES])


def test_it_takes_features_beside_the_scores():
    features = np.random.default_rng(0).normal(size=(3300, 2)) + Y[:, :2]
    old, new = (Evidence(P[rows], features=features[rows]) for rows in (OLD, NEW))
    policy = certify(old, Y[OLD], **BOTH, **PLAIN | {"recalibrator": "embedded"})
    why = policy.explain(new)
    assert np.array_equal(by_label(why, "given"), P[NEW])
    assert np.array_equal(
        by_label(why, "adjusted") > by_label(why, "cut"), policy.predict(new)[NAMES]
    )


def test_other_policies_are_refused():
    policy = Policy(RiskController("precomputed", random_state=0).fit(P, Y))
    with pytest.raises(ValueError, match=r"Only a policy from certify.*RiskController"):
        policy.explain(P)
