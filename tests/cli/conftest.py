import shlex

import pandas as pd
import pytest

from labelsure._cli.main import main
from samples import problem


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    """scores.csv and truth.csv for the labels cat, dog and cow, and table.csv with features."""
    monkeypatch.chdir(tmp_path)
    X, Y, P = problem(200, 3)
    labels, ids = ["cat", "dog", "cow"], pd.Index([f"r{row}" for row in range(200)], name="id")
    truth = pd.DataFrame(Y, ids, labels)
    truth[::-1].to_csv("truth.csv")
    pd.DataFrame(P, ids, labels)[labels[::-1]].to_csv("scores.csv")
    features = pd.DataFrame(X, ids).add_prefix("x").assign(ward=["north", "south"] * 100)
    features.join(truth).to_csv("table.csv")


@pytest.fixture
def run(capsys):
    """The output of a command that must succeed."""

    def run(command):
        code, (output, errors) = main(shlex.split(command)), capsys.readouterr()
        assert code == 0, errors
        assert "warning" not in errors
        run.notes = errors
        return output

    return run
