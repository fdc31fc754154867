"""`compare` says whether a new policy can take the old one's place."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from labelsure import (
    GuaranteeError,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    certify,
    compare,
)
from samples import fair_scores

NAMES = ["a", "<b>", "c", "rare"]
P, Y = (pd.DataFrame(table, columns=NAMES) for table in fair_scores(10_000))
P["rare"] *= np.where(np.arange(10_000) % 20, 1e-3, 1)
Y["rare"] *= np.arange(10_000) % 20 == 0
NOISY = expit(logit(P.clip(1e-6, 1 - 1e-6)) + 2 * np.random.default_rng(0).normal(size=P.shape))
OLD, NEW = slice(5000), slice(5000, None)


def policy(X, rows=OLD, **options):
    required = {"precision": 0.9, "recall": 0.93, "recalibrator": None, "measure": None}
    return certify(X[rows], Y[rows][X.columns], **required | options)


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_noise_is_worse_its_removal_better_and_a_policy_like_itself(unit):
    good, bad = policy(P, unit=unit), policy(NOISY, unit=unit)
    worse = compare(good, P[NEW], bad, NOISY[NEW], Y[NEW])
    counts = [
        (own.model.predict(X[NEW]) < 0).sum() // (4 if unit == "rows" else 1)
        for own, X in [(bad, NOISY), (good, P)]
    ]
    assert str(worse).startswith("Worse: keep the old policy.\nThe new policy needs more review")
    assert all(f"{count:,}" in worse.reasons[0] for count in counts)
    assert compare(bad, NOISY[NEW], good, P[NEW], Y[NEW]).outcome == "better"
    same = compare(good, P[NEW], good, P[NEW], Y[NEW])
    assert (same.outcome, len(same.changed)) == ("no clear difference", 0)
    differs = (good.model.predict(P[NEW]) != bad.model.predict(NOISY[NEW])).any(axis=1)
    assert worse.changed.index.equals(P[NEW].index[differs])


def test_a_lost_label_is_named_though_the_review_falls_and_the_columns_are_reordered():
    blind = P.assign(rare=1e-9)[NAMES[::-1]]
    found = compare(policy(NOISY), NOISY[NEW], policy(blind), blind[NEW], Y[NEW])
    assert found.outcome == "worse"
    assert "lost much of 'rare'" in found.reasons[0]
    assert found.labels.index[0] == "rare"
    assert found.labels["positives"]["rare"] == Y["rare"][NEW].sum()
    assert "&lt;b&gt;" in found.to_html()
    assert "<b>" not in found.to_html()


def test_a_failed_requirement_decides():
    held = Policy(RiskController("precomputed").fit(P[OLD], Y[OLD]))
    found = compare(held, P[NEW], held, P[NEW] * 0.6, Y[NEW])
    assert found.outcome == "worse"
    assert found.reasons[0].startswith("The new policy fails a requirement. The recall is")
    assert compare(held, P[NEW] * 0.6, held, P[NEW], Y[NEW]).outcome == "better"


def test_less_review_is_not_better_until_the_requirements_are_shown():
    few = slice(5000, 5040)
    found = compare(policy(NOISY), NOISY[few], policy(P), P[few], Y[few])
    assert found.outcome == "no clear difference"
    assert "cannot tell yet whether the new policy keeps a requirement" in str(found)
    assert "rows would settle it" in found.reasons[-1]


def test_copies_of_a_row_in_one_group_are_no_further_evidence():
    rows, (good, bad) = np.arange(5000, 5008).repeat(50), map(policy, (P, NOISY))
    tables = [own.iloc[rows].reset_index(drop=True) for own in (P, NOISY, Y)]
    assert compare(good, tables[0], bad, *tables[1:], verified=True).outcome == "worse"
    assert compare(good, tables[0], bad, *tables[1:], groups=rows).outcome == "no clear difference"


def test_what_cannot_be_compared_is_refused_with_the_cause():
    good, later = policy(P), policy(P, slice(3000, 8000))
    with pytest.raises(GuaranteeError, match=r"the new policy.* (trained|fitted) on"):
        compare(good, P[NEW], later, P[NEW], Y[NEW])
    with pytest.raises(ValueError, match="different requirements"):
        compare(good, P[NEW], policy(P, recall=0.9), P[NEW], Y[NEW])
    with pytest.raises(ValueError, match="Only one of the policies has the labels 'rare'"):
        compare(good, P[NEW], policy(P[NAMES[:3]]), P[NEW], Y[NEW])
    with pytest.raises(ValueError, match="different orders"):
        compare(good, P[NEW], good, P[NEW][::-1], Y[NEW])
    with pytest.raises(ValueError, match="For the new policy: X has 10 rows"):
        compare(good, P[NEW], good, P[NEW][:10], Y[NEW])


def test_a_lost_label_is_named_though_people_now_supply_it():
    jitter = np.random.default_rng(0).uniform(0.001, 0.002, len(P))  # Scores must be graded.
    sure, unsure = (P.assign(rare=jitter + top * Y["rare"]) for top in (0.98, 0.4))
    old, new = (policy(X, unit="tags") for X in (sure, unsure))
    found = compare(old, sure[NEW], new, unsure[NEW], Y[NEW])
    assert found.labels["new"]["rare"] > 0.8
    assert found.reasons[0].startswith("The new policy has lost much of 'rare'")
    assert "it applies without a person" in found.reasons[0]


def test_a_requirement_that_fails_in_one_stratum_is_worse():
    sites = np.where(np.arange(10_000) % 80, "large", "small")
    held = Policy(RiskController("precomputed").fit(P[OLD], Y[OLD], strata=sites[OLD]))
    broken = P.mul(np.where(sites == "small", 0.3, 1), axis=0)
    found = compare(held, P[NEW], held, broken[NEW], Y[NEW], strata=sites[NEW])
    assert found.outcome == "worse"
    assert "new policy fails a requirement. The recall for stratum 'small' is" in found.reasons[0]


def test_each_band_of_difficulty_is_a_requirement_with_one_row_from_each_group():
    groups = np.arange(10_000) // 2
    model = RiskController("precomputed", difficulty_bands=3, random_state=0)
    held = Policy(model.fit(P[OLD], Y[OLD], groups=groups[OLD]))
    table = compare(held, P[NEW], held, P[NEW], Y[NEW], groups=groups[NEW]).requirements
    lines = [own for own in audit(held, P[NEW], Y[NEW], groups=groups[NEW]).lines if own.status]
    assert len(table) == len(lines) > 3
    assert all(f"{line.observed:.1%}" in own for line, own in zip(lines, table["new"], strict=True))


def test_thin_labels_that_fail_together_are_worse():
    rng = np.random.default_rng(0)
    truth = rng.random((6300, 60)) < 0.01
    scores = expit(4 * truth - 4 + rng.normal(size=truth.shape))
    model = VerdictClassifier("precomputed", guarantee="per-label", random_state=0)
    held, sound = Policy(model.fit(scores[:6000], truth[:6000])), scores[6000:]
    truth = truth[6000:]
    weak = np.where(truth & (rng.random(truth.shape) < 0.25), 1e-3, sound)
    assert audit(held, weak, truth, fair_sample=True).outcome == "failed"
    found = compare(held, sound, held, weak, truth)
    assert found.outcome == "worse"
    assert "thin labels" in found.reasons[0]


def test_without_a_precision_the_wrong_tags_are_counted_since_they_pay_for_the_recall():
    good, bad = (policy(X, precision=None) for X in (P, NOISY))
    old, new = (
        ((own.model.predict(X[NEW]) > 0) & (Y[NEW].to_numpy() == 0)).sum()
        for own, X in [(good, P), (bad, NOISY)]
    )
    text = str(compare(good, P[NEW], bad, NOISY[NEW], Y[NEW]))
    assert new > old
    assert f"The new policy has more wrong tags: {new:,}, against {old:,} for the old one." in text


@pytest.mark.parametrize("kind", ["certified", "selective"])
def test_on_one_budget_the_policy_that_signs_and_reaches_less_is_worse(kind):
    good, bad = (
        policy(X, precision=None, recall=None, review=0.3)
        if kind == "certified"
        else Policy(SelectiveClassifier("precomputed").fit(X[OLD], Y[OLD]), review=0.3)
        for X in (P, NOISY)
    )
    found = compare(good, P[NEW], bad, NOISY[NEW], Y[NEW])
    assert found.outcome == "worse"
    assert "new policy fails a requirement. The accuracy" in found.reasons[0]
    assert compare(bad, NOISY[NEW], good, P[NEW], Y[NEW]).outcome == "better"
    assert compare(good, P[NEW], good, P[NEW], Y[NEW]).outcome == "no clear difference"


@pytest.mark.parametrize("kind", ["certified", "selection"])
def test_on_one_budget_a_gap_in_review_decides_nothing(kind):
    def on_budget(rows):
        if kind == "certified":
            return policy(P, rows, precision=None, recall=None, review=0.3)
        return Policy(SelectiveClassifier("precomputed").fit(P[rows], Y[rows]), review=0.3)

    # The same model on two samples. Each policy uses up the budget as its own rows suggest.
    one, other = on_budget(slice(1000)), on_budget(slice(1000, 2000))
    reviews = [(~each.predict(P[NEW])["selected"]).sum() for each in (one, other)]
    assert abs(reviews[0] - reviews[1]) > 20
    for old, new in (one, other), (other, one):
        found = compare(old, P[NEW], new, P[NEW], Y[NEW])
        assert found.outcome == "no clear difference"
        assert "the same review budget" in found.reasons[0]
        assert "would settle it" not in str(found)


def overconfident(X):
    return expit(4 * logit(X.clip(1e-6, 1 - 1e-6)))


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_mending_a_broken_promise_outranks_extra_review(unit):
    old, new = policy(P, unit=unit), policy(NOISY, unit=unit)
    assert audit(old, NOISY[NEW], Y[NEW], fair_sample=True).outcome == "failed"
    assert audit(new, NOISY[NEW], Y[NEW]).passed
    found = compare(old, NOISY[NEW], new, NOISY[NEW], Y[NEW])
    assert found.outcome == "better"
    assert found.reasons[0].startswith("The old policy fails")
    assert found.reasons[-1].startswith("The new policy needs more review")
    for text in str(found), found.to_html():
        assert "Better: the new policy can take" in text
        assert "mending a broken promise outranks it" in text
    assert compare(new, NOISY[NEW], old, NOISY[NEW], Y[NEW]).outcome == "worse"


def test_mending_a_broken_promise_outranks_a_lost_label_which_is_still_named():
    blind, shifted = P.assign(rare=1e-9), overconfident(NOISY).assign(rare=P["rare"])
    old, new = policy(P), policy(blind)
    assert audit(old, shifted[NEW], Y[NEW], fair_sample=True).outcome == "failed"
    found = compare(old, shifted[NEW], new, blind[NEW], Y[NEW])
    assert found.outcome == "better"
    assert any("lost much of 'rare'" in reason for reason in found.reasons)


def test_an_old_policy_that_breaks_its_budget_is_not_kept_for_its_higher_accuracy():
    old, new = (policy(X, precision=None, recall=None, review=0.3) for X in (P, NOISY))
    timid = expit(0.5 * logit(P.clip(1e-6, 1 - 1e-6)))
    assert audit(old, timid[NEW], Y[NEW], fair_sample=True, verified=True).outcome == "failed"
    assert audit(new, NOISY[NEW], Y[NEW]).passed
    found = compare(old, timid[NEW], new, NOISY[NEW], Y[NEW], verified=True)
    assert found.outcome == "better"
    assert found.reasons[0].startswith(
        "The old policy fails a requirement. The share sent to review"
    )


def test_a_failing_old_policy_is_never_one_to_keep():
    old, new, shifted = policy(P), policy(NOISY), overconfident(NOISY[::-1].set_axis(P.index))
    few = slice(5000, 5060)
    unproven = compare(old, shifted[few], new, NOISY[few], Y[few])
    assert unproven.outcome == "no clear difference"
    assert "rows would settle it" in unproven.reasons[-1]
    both_fail = compare(old, shifted[NEW], new, NOISY[NEW] * 0.1, Y[NEW])
    assert "the old policy fails its audit" in str(unproven).splitlines()[0]
    assert "both policies fail their audits" in str(both_fail).splitlines()[0]
    for found in unproven, both_fail:
        assert "keep the old policy" not in found.to_html()


@pytest.mark.parametrize("role", ["old", "new"])
def test_a_policys_own_answers_are_refused_as_the_truth_unless_they_are_verified(role):
    # The other policy gets worse scores than it knows, so no truth flatters it.
    in_service, other = (policy(P), P[NEW]), (policy(P), NOISY[NEW])
    answers = in_service[0].model.predict(P[NEW])
    merged = Y[NEW].where(answers < 0, answers)
    pair = (*in_service, *other) if role == "old" else (*other, *in_service)
    with pytest.raises(GuaranteeError, match=f"For the {role} policy.*own answers"):
        compare(*pair, merged)
    with pytest.raises(GuaranteeError, match="own answers"):
        audit(*in_service, merged)
    assert audit(*in_service, merged, verified=True).passed
    assert compare(*pair, merged, verified=True).requirements[role].str.startswith("100").all()


def with_ids(table, first=0):
    return table.set_axis([f"row {number}" for number in range(first, first + len(table))])


@pytest.mark.parametrize("odd_one", ["X_old", "X_new", "Y"])
@pytest.mark.parametrize("fault", ["shuffled", "other identifiers", "one other row"])
def test_tables_whose_indexes_disagree_are_not_paired_by_position(odd_one, fault):
    policies = {"old": policy(NOISY), "new": policy(P)}
    tables = {"X_old": with_ids(NOISY[NEW]), "X_new": with_ids(P[NEW]), "Y": with_ids(Y[NEW])}
    assert compare(**policies, **tables).outcome == "better"

    shuffled = tables[odd_one].sample(frac=1, random_state=0)
    tables[odd_one] = {
        "shuffled": shuffled,
        "other identifiers": with_ids(shuffled, first=5000),
        "one other row": tables[odd_one].rename({"row 7": "another"}),
    }[fault]
    with pytest.raises(ValueError, match="index"):
        compare(**policies, **tables)


def test_the_two_scores_must_agree_even_if_the_truth_has_no_index():
    old, new = with_ids(NOISY[NEW]), with_ids(P[NEW][::-1], first=5000)
    with pytest.raises(ValueError, match=r"X_new.*index"):
        compare(policy(NOISY), old, policy(P), new, Y[NEW].to_numpy())
