"""The same policy and rows give the same spot checks, and those are a fair sample."""

import io

import numpy as np
import pandas as pd
import pytest

from labelsure import Policy, SelectiveClassifier, load, save
from labelsure._cli.main import main
from samples import calibrated, fair_scores

P, Y = (pd.DataFrame(table, columns=[*"abcd"]) for table in fair_scores(6000))
POLICY = Policy(calibrated(SelectiveClassifier(), P[:2000], Y[:2000]), 0.3, spot_check=0.2)
DISTINCT = P[2000:].reset_index(drop=True)
KINDS = np.random.default_rng(0).integers(4, size=4000)
TIED = DISTINCT.iloc[KINDS].reset_index(drop=True)
INDEXES = {
    "none": pd.RangeIndex(4000),
    "words": pd.Index([f"r{row}" for row in range(4000)], name="id"),
    "numbers": pd.RangeIndex(4000, name="id"),
    "unnamed": pd.RangeIndex(7000, 11_000),
}


def flags(X, policy=POLICY):
    return policy.predict(X)["spot_check"].to_numpy()


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("rows", [DISTINCT, TIED], ids=["distinct", "tied"])
def test_python_a_saved_policy_and_the_command_agree(rows, index, tmp_path, monkeypatch, capsys):
    rows = rows.set_axis(INDEXES[index])
    expected = flags(rows)
    assert pd.Series(expected).groupby(KINDS).mean().tolist() == pytest.approx([0.2] * 4, abs=0.05)
    monkeypatch.chdir(tmp_path)
    save(POLICY, "p")
    assert np.array_equal(flags(rows, load("p")), expected)
    rows.to_csv("new.csv", index=index != "none")
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 50_000)
    assert main(["predict", "p", "new.csv"]) == 0
    assert np.array_equal(pd.read_csv(io.StringIO(capsys.readouterr().out))["spot_check"], expected)


@pytest.mark.parametrize("index", ["words", "numbers", "unnamed"])
def test_an_identified_row_keeps_its_flag_when_it_is_asked_alone(index):
    rows = TIED.set_axis(INDEXES[index])[:200]
    alone = [flags(rows.iloc[[row]])[0] for row in range(200)]
    assert np.array_equal(alone, flags(rows))
    assert np.mean(alone) == pytest.approx(0.2, abs=0.1)


def test_without_identifiers_distinct_scores_keep_their_flag_when_asked_alone():
    rows = DISTINCT[:200].to_numpy()
    alone = [flags(pd.DataFrame([row], columns=P.columns))[0] for row in rows]
    assert np.array_equal(alone, flags(DISTINCT[:200]))
    assert np.mean(alone) == pytest.approx(0.2, abs=0.1)


def test_an_index_that_repeats_still_gives_a_fair_sample():
    assert flags(DISTINCT.set_axis(pd.Index(KINDS, name="ward"))).mean() == pytest.approx(
        0.2, abs=0.03
    )


@pytest.mark.parametrize("n_at_once", [1, 25])
def test_a_service_of_coarse_scores_without_identifiers_gets_a_fair_sample(n_at_once):
    coarse = pd.DataFrame(np.where(P > 0.5, 0.95, 0.05), columns=P.columns)
    model = calibrated(SelectiveClassifier(), coarse[:2000], Y[:2000])
    policy = Policy(model, 0.7, spot_check=0.5)
    rows = coarse[2000 : 2000 + 300 * n_at_once]
    calls = (rows[start : start + n_at_once] for start in range(0, len(rows), n_at_once))
    flagged = np.concatenate([flags(call.reset_index(drop=True), policy) for call in calls])
    by_scores = pd.Series(flagged, rows.index).groupby([rows[name] for name in rows])
    # Each kind of row that is common is sometimes flagged, and sometimes not.
    shares = by_scores.mean()[by_scores.size() >= 30]
    assert len(shares)
    assert shares.between(0, 1, inclusive="neither").all()
    assert np.array_equal(flags(rows, policy), flags(rows, policy))
