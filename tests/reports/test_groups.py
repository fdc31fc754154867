"""With groups, a figure for one row of each must not pass for a figure about all the rows."""

import re

import attrs
import numpy as np
import pytest

import labelsure
from labelsure import Policy, RiskController, SelectiveClassifier, audit, certify
from labelsure._cli.saving import promise_of
from samples import fair_scores


def patients(seed):
    """Of 500 patients, 400 have one easy row, and 100 have six hard ones."""
    rng = np.random.default_rng(seed)
    groups = 500 * seed + np.r_[np.arange(400), np.repeat(np.arange(400, 500), 6)]
    P = np.r_[rng.beta(0.05, 0.05, (400, 3)), rng.beta(2, 2, (600, 3))]
    return P, rng.random(P.shape) < P, groups


def fitted(estimator, grouped=True):
    P, Y, groups = patients(0)
    model = estimator("precomputed", random_state=0)
    return model.fit(P, Y, groups=groups if grouped else np.arange(len(P)))


def test_the_audit_shows_the_real_workload():
    policy, (P, Y, groups) = Policy(fitted(SelectiveClassifier)), patients(1)
    answers = policy.predict(P)
    accepted = answers["selected"].to_numpy()
    n_wrong = (answers.to_numpy()[:, :3] != Y).any(axis=1)[accepted].sum()
    report = audit(policy, P, Y, groups=groups, row_name="scans")
    assert report.mean_size < 0.25
    assert (~accepted).mean() > 0.5
    for text in str(report), report.to_html():
        assert f"{(~accepted).sum()} of the 1,000 scans" in text
        assert f"Skipped review: {accepted.sum()} of 1,000 scans" in text
        assert f"{n_wrong} of {accepted.sum()} scans that skipped review" in text
        assert "The promise is tested on 500 of them" in text


@pytest.mark.parametrize(
    "estimator", [RiskController, SelectiveClassifier, labelsure.VerdictClassifier]
)
def test_every_kind_says_what_its_promise_counts_and_what_all_the_rows_cost(estimator):
    model, (P, Y, groups) = fitted(estimator), patients(1)
    report = audit(model, P, Y, groups=groups)
    assert "Each group counts once" in report.promise
    [cost] = [line for line in str(report).splitlines() if line.startswith("Cost")]
    assert "500 rows" in cost
    assert "1,000 rows" in cost


def test_the_command_line_states_the_same_promise_as_the_audit():
    policy, (P, Y, groups) = Policy(fitted(SelectiveClassifier)), patients(1)
    assert "Each group counts once" in promise_of(policy)
    assert audit(policy, P, Y, groups=groups).promise in promise_of(policy)


def test_groups_of_one_row_add_nothing():
    policy = Policy(fitted(SelectiveClassifier, grouped=False), 0.2)
    P, Y, _ = patients(1)
    assert "Counting all" not in str(audit(policy, P, Y, groups=1000 + np.arange(1000)))


def test_groups_that_calibrated_the_model_are_named_in_a_whole_sentence():
    P, Y, groups = patients(1)
    with pytest.warns(labelsure.GuaranteeWarning):
        report = audit(fitted(RiskController), P, Y, groups=groups - 500)
    assert report.outcome == "inconclusive"
    assert report.findings[0].startswith("The test rows are not all new to the model: about 500 of")


AS_DRAWN = {"fair_sample": True, "verified": True}


def certified(groups=None):
    P, Y = fair_scores(3000)
    return certify(P, Y, accuracy=0.9, groups=groups, measure=None, recalibrator=None)


def sure_customers(sizes, wrong=()):
    """Each repeats one row that skips review. The customers in `wrong` have it wrong."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    P = np.random.default_rng(0).uniform(0, 1e-4, (len(sizes), 4))[groups]
    P[:, 0] = 1 - P[:, 0]
    Y = P > 0.5
    Y[np.isin(groups, wrong), 1] = True
    return P, Y, 10_000 + groups


@pytest.mark.parametrize(("recorded", "covered"), [(None, 7), (5, 5), (30, 7)])
def test_a_pass_names_the_largest_group_that_it_covers(recorded, covered):
    policy = certified(groups=np.arange(3000) // 2)
    model = policy.model
    model.calibration_ = attrs.evolve(model.calibration_, largest_group=recorded)
    P, Y, groups = sure_customers([7] + [2] * 500, wrong=range(1, 46))
    report = audit(Policy(model), P, Y, groups=groups, **AS_DRAWN, row_name="scans")
    scope = f"This result covers groups of up to {covered} scans"
    assert report.passed
    assert scope in str(report).splitlines()[0]
    assert scope in report.to_html().partition("<h2>")[0]
    failed = audit(Policy(model), P, ~Y, groups=groups, **AS_DRAWN)
    assert "covers groups" not in str(failed).splitlines()[0]


def test_large_groups_that_are_right_by_luck_do_not_pass_for_all_large_groups():
    """Were a third of the large groups wrong, 20% of rows would be, and 9% of samples like this."""
    policy, small = certified(), [1] * 600
    P, Y, groups = sure_customers(small + [100] * 6, wrong=range(40))
    few = audit(policy, P, Y, groups=groups, **AS_DRAWN)
    assert few.outcome == "inconclusive"
    n_needed = int(re.search(r"About ([\d,]+) test rows", few.findings[0])[1].replace(",", ""))
    times = -(-n_needed // len(P))
    P, Y, groups = sure_customers(small * times + [100] * 6 * times, range(40 * times))
    assert audit(policy, P, Y, groups=groups, **AS_DRAWN).passed
