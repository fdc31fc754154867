"""No report gives the outcome of a single row away, by name or by subtraction."""

import numpy as np
import pandas as pd
import pytest

from labelsure import SelectiveClassifier, VerdictClassifier, audit, certify
from labelsure._audit.report import as_json
from samples import calibrated, fair_scores

ALL_P, ALL_Y = fair_scores(4000)
HELD, P, Y = (ALL_P[:3000], ALL_Y[:3000]), ALL_P[3000:], ALL_Y[3000:]
MODEL = calibrated(VerdictClassifier(), *HELD)
POOL = "others (pooled)"


def keys(**sizes):
    return np.repeat(list(sizes), list(sizes.values()))


def everything_in(report):
    return str(report) + report.to_html() + report.to_frame().to_csv() + str(as_json(report))


@pytest.mark.parametrize(("argument", "by"), [("by", "subgroup"), ("strata", "stratum")])
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"secret": 1, "north": 99, "south": 900}, {POOL: 100, "south": 900}),
        ({"secret": 1, "north": 999}, {POOL: 1000}),
        ({"secret": 1, "secret2": 9, "north": 990}, {POOL: 10, "north": 990}),
        ({"secret": 4, "secret2": 5, "north": 11, "south": 980}, {POOL: 20, "south": 980}),
        ({"north": 10, "south": 990}, {"north": 10, "south": 990}),
    ],
)
def test_small_ones_are_pooled_until_the_pool_is_not_small(argument, by, sizes, expected):
    report = audit(MODEL, P, Y, **{argument: keys(**sizes)})
    lines = [line for line in report.lines if line.by == by]
    assert {line.value: line.rows for line in lines} == expected
    assert sum(line.kept for line in lines) == report.lines[0].kept
    assert "secret" not in everything_in(report)
    for text in str(report), report.to_html():
        assert ("a single one cannot be worked out" in text) == (POOL in expected)


def test_a_subgroup_is_as_small_as_its_rows_that_count():
    model = calibrated(SelectiveClassifier(), *HELD)
    is_accepted = model.select(P)
    by = np.where(is_accepted, keys(north=500, south=500), "secret")
    by[is_accepted.argmax()] = "secret"
    assert (by == "secret").sum() > 10
    assert "secret" not in everything_in(audit(model, P, Y, by=by))


def test_the_many_rows_of_one_group_are_one_outcome():
    policy = certify(*HELD, precision=0.9, recall=0.9, measure=None, recalibrator=None)
    groups = np.maximum(np.arange(1000), 39)
    report = audit(policy, P, Y, groups=groups, by=keys(secret=40, north=460, south=500))
    assert "secret" not in everything_in(report)


def test_a_stratum_less_its_named_subgroups_is_not_small_either():
    strata = keys(east=101, west=899)
    by = keys(secret=1, east=100, secret2=9, west=30, far_west=860)
    report = audit(MODEL, P, Y, strata=strata, by=by)
    subgroups = {line.value: line.rows for line in report.lines if line.by == "subgroup"}
    assert subgroups == {POOL: 140, "far_west": 860}


def test_subgroups_must_be_in_the_order_of_the_truth_even_if_the_scores_have_no_index():
    by = pd.Series(keys(north=500, south=500))
    with pytest.raises(ValueError, match="Y and by have their index in different orders"):
        audit(MODEL, P, pd.DataFrame(Y), by=by[::-1])
