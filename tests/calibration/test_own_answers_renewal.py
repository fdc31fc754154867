"""A policy that is not from `certify` knows its own answers at renewal too."""

import numpy as np
import pandas as pd
import pytest

from labelsure import GuaranteeError, Policy, SelectiveClassifier, save
from labelsure._cli.main import main
from samples import fair_scores

P, Y = fair_scores(6000)
NAMES = [*"abcd"]


@pytest.fixture
def policy():
    model = SelectiveClassifier("precomputed").fit(P[:3000], Y[:3000], label_names=NAMES)
    return Policy(model, 0.15)


def merged_truth(policy):
    answers = policy.predict(P[3000:])
    return np.where(answers[["selected"]], answers[NAMES], Y[3000:])


def test_in_python(policy):
    truth, before = merged_truth(policy), policy.predict(P)
    with pytest.raises(GuaranteeError, match="own answers"):
        policy.calibrate(P[3000:], truth)
    assert policy.predict(P).equals(before)
    assert not policy.calibrate(P[3000:], truth, verified=True).predict(P).equals(before)


def test_at_the_command_line(policy, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(policy, "old.labelsure")
    pd.DataFrame(P[3000:], columns=NAMES).to_csv("scores.csv", index_label="id")
    pd.DataFrame(merged_truth(policy), columns=NAMES).to_csv("truth.csv", index_label="id")
    command = ["calibrate", "old.labelsure", "scores.csv", "--labels", "truth.csv", "-o", "new"]
    assert main(command) == 1
    assert "own answers" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
    assert main([*command, "--verified"]) == 0
