"""`--verified` takes labels that show far fewer errors than expected."""

import shlex

import pandas as pd
import pytest

from labelsure import certify, save
from labelsure._cli.main import main
from samples import fair_scores

IDS = pd.Index([f"r{row}" for row in range(6000)], name="id")
P, Y = (pd.DataFrame(table, IDS, ["cat", "dog", "cow"]) for table in fair_scores(6000, 3))


@pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
@pytest.mark.parametrize(
    "command",
    [
        "certify new.csv --precision 0.9 --recall 0.9 --recalibrator none --measure none -o q",
        "calibrate p new.csv -o q",
        "audit p new.csv",
        "compare p new.csv p new.csv",
    ],
)
def test_flawless_labels_need_the_flag(command, capsys):
    policy = certify(P[:3000], Y[:3000], precision=0.9, recall=0.9, recalibrator=None, measure=None)
    save(policy, "p")
    P[3000:].to_csv("new.csv")
    flawless = P[3000:] > 0.5 if "certify" in command else policy.predict(P[3000:])[P.columns]
    flawless.astype(int).to_csv("flawless.csv")
    arguments = shlex.split(f"{command} --labels flawless.csv")
    assert main(arguments) == 1
    assert "--verified" in capsys.readouterr().err
    assert main([*arguments, "--verified"]) == 0
