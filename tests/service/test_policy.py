"""A policy keeps its level, its budget and its spot checks, wherever it is used."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binom
from sklearn.exceptions import NotFittedError

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    GuaranteeError,
    GuaranteeWarning,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    load,
    plots,
    save,
)
from labelsure._certify.selection.errors import SelectionErrors
from labelsure._cli.main import main
from samples import calibrated, fair_scores

P, Y = (pd.DataFrame(table, columns=[*"abcd"]) for table in fair_scores(24_000))
OLD, NEW = slice(2000), slice(2000, 4000)
SELECTIVE = calibrated(SelectiveClassifier(), P[OLD], Y[OLD])


@pytest.mark.parametrize(
    ("model", "method", "level"),
    [
        (RiskController(), "predict_labels", 0.3),
        (
            VerdictClassifier(guarantee="per-label"),
            "predict_verdicts",
            {"misses": 0.05, "false_alarms": [0.1, 0.2, 0.1, 0.3]},
        ),
    ],
)
def test_it_answers_and_is_audited_at_the_level_in_its_file(model, method, level, tmp_path):
    save(Policy(calibrated(model, P[OLD], Y[OLD]), level), tmp_path / "policy")
    policy = load(tmp_path / "policy")
    assert policy.predict(P[NEW]).equals(getattr(model, method)(P[NEW], level, as_frame=True))
    assert audit(policy, P[NEW], Y[NEW]).lines == audit(model, P[NEW], Y[NEW], level).lines
    assert audit(policy, P[NEW], Y[NEW], level).passed
    with pytest.raises(ValueError, match="has its own level"):
        audit(policy, P[NEW], Y[NEW], 0.1)
    save(DriftMonitor(policy).fit(P[OLD]), tmp_path / "state")
    assert load(tmp_path / "state").update(P[NEW] / 2).alarm_


def test_regions_and_sparse_answers_are_listed_by_name():
    model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P[OLD], Y[OLD])
    frame, regions = Policy(model, 0.2).predict(P[NEW][:9]), model.predict_regions(P[NEW][:9], 0.2)
    assert frame["size"].tolist() == regions.sizes.tolist()
    assert [tuple(own["labels"]) for own in frame["labelsets"][2000]] == regions.names(0)
    cut = sparse.csr_array(P[OLD].where(P[OLD] > 0.01, 0))
    model = SelectiveClassifier("precomputed").fit(cut, Y[OLD])
    frame = Policy(model).predict(sparse.csr_array([[0.999, 0, 0, 0], [0.6, 0.6, 0, 0]]))
    assert frame[["labels", "selected"]].to_numpy().tolist() == [[["a"], True], [["a", "b"], False]]


def test_a_budget_reviews_the_rows_of_most_doubt():
    frame = (policy := Policy(SELECTIVE, review=0.3)).predict(P[4000:])
    assert frame["selected"].mean() == pytest.approx(0.7, abs=0.03)
    assert frame.sort_values("doubt")["selected"].is_monotonic_decreasing
    error = (frame[[*"abcd"]] != Y[4000:]).any(axis=1)[frame["selected"]].mean()
    assert error - 0.01 < policy.significance_ < error + 0.06
    assert audit(policy, P[4000:], Y[4000:]).lines[0].rows == frame["selected"].sum()
    assert SELECTIVE.select(P[4000:], policy.significance_).sum() != frame["selected"].sum()


@pytest.mark.parametrize("ties", [1, 4])
@pytest.mark.parametrize("risk", [0.05, 0.3])
def test_the_bound_of_a_budget_is_exact(ties, risk):
    own = 1.0 + np.arange(40) // ties
    n_below = (own <= SelectionErrors.of(own, own < 0).within_budget(0.2, 0.1)[0]).sum()
    bounds = [
        SelectionErrors.of(own, np.arange(40) < k).within_budget(0.2, 0.1)[2]
        for k in range(n_below + 1)
    ]
    assert n_below == 32
    assert binom.pmf(range(n_below + 1), n_below, risk) @ np.less(bounds, risk) <= 0.1
    assert binom.cdf(3, n_below, bounds[3]) == pytest.approx(0.1)


def test_the_bounds_of_a_table_share_the_confidence():
    table, signed = SELECTIVE.tradeoff(), Policy(SELECTIVE, review=0.2).significance_
    [errors] = SELECTIVE.calibration_.calibrators.values()
    assert signed == pytest.approx(errors.within_budget(0.2, 0.1 / 100)[2])
    assert table["error_at_most"][2] == signed == SELECTIVE.tradeoff(0.2)["error_at_most"][0]
    assert (
        plots.plot_tradeoff(SELECTIVE).lines[0].get_xydata().tolist() == table.to_numpy().tolist()
    )


def test_a_budget_that_ties_overrun_is_refused():
    with pytest.raises(GuaranteeError, match=r"review=0\.1 cannot be met"):
        Policy(calibrated(SelectiveClassifier(empty_only=True), P[OLD], Y[OLD]), review=0.1)


def test_spot_checks_are_a_random_share_of_all_rows_and_the_same_for_each_load(tmp_path):
    save(Policy(SELECTIVE, spot_check=0.2), tmp_path / "policy")
    first, second = (load(tmp_path / "policy").predict(P) for _ in range(2))
    assert first.groupby("selected")["spot_check"].mean().tolist() == pytest.approx(
        [0.2] * 2, abs=0.03
    )
    assert first["spot_check"].equals(second["spot_check"])


@pytest.mark.parametrize("make", [SelectiveClassifier, VerdictClassifier])
def test_renewing_from_spot_checks_keeps_the_level_and_from_reviews_is_refused(make):
    model = calibrated(make(), P[OLD], Y[OLD])
    policy, before = Policy(model, 0.05), model.calibration_
    for month in range(2000, 20_000, 6000):
        frame = policy.predict(P[month : month + 6000])
        checked = frame.index[np.random.default_rng(month).random(6000) < 0.15]
        policy.calibrate(P.loc[checked], Y.loc[checked])
    assert audit(policy, P[20_000:], Y[20_000:]).passed
    frame = frame.drop(checked)
    reviewed = frame.index[~frame["selected"] if "selected" in frame else (frame < 0).any(axis=1)]
    with pytest.warns(GuaranteeWarning, match="test rows are no fair sample.*spot checks"):
        assert not audit(policy, P.loc[reviewed], Y.loc[reviewed]).passed
    for rows in reviewed[::2], reviewed[::4]:
        with pytest.raises(GuaranteeError, match=r"far fewer easy rows.*spot checks"):
            policy.calibrate(P.loc[rows], Y.loc[rows])
    assert audit(policy, P[20_000:], Y[20_000:]).passed
    assert audit(policy.calibrate(P[NEW], Y[NEW]), P[20_000:], Y[20_000:]).passed
    assert model.calibration_ is before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"significance": 0.1, "review": 0.2}, "significance or review"),
        ({"significance": 5}, "between 0 and 1"),
        ({"review": 20}, "review must be"),
        ({"spot_check": 5}, "spot_check must be"),
        ({"model": calibrated(RiskController(), P, Y), "review": 0.2}, "is for a Selective"),
        (
            {"model": calibrated(SelectiveClassifier(confidence=None), P, Y), "review": 0.2},
            "needs a confidence",
        ),
    ],
)
def test_a_bad_policy_is_refused_when_it_is_made(options, message):
    with pytest.raises(ValueError, match=message):
        Policy(**{"model": SELECTIVE} | options)
    with pytest.raises(NotFittedError, match="not calibrated"):
        Policy(RiskController("precomputed", calibration_size=0).fit(P[:9], Y[:9]))


def test_the_commands_write_a_policy_and_keep_to_it(tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        assert main(shlex.split(line)) == status
        return capsys.readouterr()[status == 1]

    monkeypatch.chdir(tmp_path)
    for name, table in ("old", P[OLD]), ("new", P[NEW]), ("truth", Y[:4000]):
        table.to_csv(f"{name}.csv", index_label="id")
    fit = "fit old.csv --labels truth.csv --probabilities --kind selective -o m"
    assert "It is a policy" in run(f"{fit} --review 0.3 --spot-check 0.1")
    written, expected = (
        pd.read_csv(io.StringIO(run("predict m new.csv")), index_col=0),
        load("m").predict(P[NEW]),
    )
    assert np.allclose(written[expected.columns[:-1]], expected.iloc[:, :-1].astype(float))
    assert 100 < written["spot_check"].sum() < 300
    assert json.loads(run("predict m new.csv --json").splitlines()[0]).keys() == {
        "id", "doubt", "spot_check", "selected", "labels"
    }  # fmt: skip
    audited = json.loads(run("audit m new.csv --labels truth.csv --json"))
    assert audited["lines"][0]["target"] == 1 - load("m").significance_
    for line in "predict m new.csv", "audit m new.csv --labels truth.csv":
        assert "has its own level" in run(f"{line} --significance 0.1", 1)
    assert json.loads(run("tradeoff m --review 0.3 --json --plot plot.png"))[0][
        "error_at_most"
    ] == pytest.approx(load("m").significance_)
    run("monitor m state old.csv --start")
    run("calibrate m new.csv --labels truth.csv -o m")
    assert (load("m").review, load("m").spot_check) == (0.3, 0.1)
    run("calibrate m new.csv --labels truth.csv --significance 0.05 -o m")
    assert (load("m").significance_, load("m").spot_check) == (0.05, 0.1)


def test_groups_that_calibrate_out_of_fold_are_not_called_held_out():
    P, draws = np.random.default_rng(0).random((2, 200, 3))
    model = RiskController(
        "precomputed", calibration_size="out-of-fold", difficulty_bands=2, random_state=0
    )
    model.fit(P, draws < P, groups=np.arange(200) // 2)
    assert "one from each group, of 200, out of fold" in model.calibration_.describe_rows()


def test_frames_do_not_share_their_columns():
    policy = Policy(RiskController("precomputed", random_state=0).fit(P, Y))
    policy.predict(P[:1]).columns.name = "mine"
    assert policy.predict(P[:1]).columns.name is None


@pytest.mark.filterwarnings("ignore:.*have no known label")
def test_a_budget_is_refused_where_rows_without_a_label_could_overrun_it():
    scores, truth = fair_scores(2000)
    unlabelled = np.random.default_rng(1).random((2000, 1))
    model = SelectiveClassifier("precomputed", missing_labels="ignore")
    with pytest.raises(GuaranteeError, match="no known label"):
        Policy(model.fit(scores, np.where(unlabelled < 0.2, np.nan, truth)), review=0.2)
    policy = Policy(model.fit(scores, np.where(unlabelled < 0.01, np.nan, truth)), review=0.2)
    assert policy.predict(scores)["selected"].mean() == pytest.approx(0.8, abs=0.02)


def test_a_renewal_at_a_new_level_needs_only_the_new_rows_to_allow_it():
    P, Y = fair_scores(3060)
    policy = Policy(RiskController("precomputed").fit(P[:60], Y[:60]), 0.2)
    with pytest.raises(GuaranteeError, match="safe answer"):
        Policy(policy.model, 0.005)
    policy.set_params(significance=0.005).calibrate(P[60:], Y[60:])
    assert policy.significance_ == 0.005


def test_a_renewal_at_a_new_level_knows_the_answers_at_the_old_one():
    P, Y = fair_scores(6000)
    policy = Policy(SelectiveClassifier("precomputed").fit(P[:3000], Y[:3000]), 0.15)
    answers = policy.predict(P[3000:])
    truth = np.where(answers[["selected"]], answers.iloc[:, :4], Y[3000:])
    with pytest.raises(GuaranteeError, match="own answers"):
        policy.set_params(significance=0.01).calibrate(P[3000:], truth)
