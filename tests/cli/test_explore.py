"""`labelsure explore`, and the flags for single precisions and losses, do what Python does."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from labelsure import certify, explore, load
from labelsure._cli.main import main
from samples import fair_scores

P, Y = (
    pd.DataFrame(table, pd.Index([f"r{row}" for row in range(2000)], name="id"), ["cat", "dog"])
    for table in fair_scores(2000, 2)
)
P = P.round(4)
FILES = "p.csv --labels y.csv --recalibrator none --measure none"
PLAIN = {"recalibrator": None, "measure": None}


@pytest.fixture(autouse=True)
def _scores(_files):
    P.to_csv("p.csv")
    Y.to_csv("y.csv")


def test_it_prints_writes_and_draws_the_table_of_python(run):
    flags = "--unit tags --label-recall cat=0.9 --seed 3"
    expected = explore(P, Y, unit="tags", label_recall={"cat": 0.9}, random_state=3, **PLAIN)
    output = run(f"explore {FILES} {flags} -o table.csv --plot table.png")
    pd.testing.assert_frame_equal(pd.read_csv("table.csv"), expected)
    assert Path("table.png").read_bytes().startswith(b"\x89PNG")
    assert "share of tags" in output
    assert all(f"{review:.1%}" in output for review in expected["review"] if review < 1)
    as_json = json.loads(run(f"explore {FILES} {flags} --json"))
    pd.testing.assert_frame_equal(pd.DataFrame(as_json), expected)


@pytest.mark.parametrize(
    ("flags", "required"),
    [
        ("--label-precision dog=0.9", {"label_precision": {"dog": 0.9}}),
        ("--label-precision 0.9", {"label_precision": 0.9}),
        ("--max-loss f1=0.05 --max-loss recall=0.04", {"max_loss": {"f1": 0.05, "recall": 0.04}}),
    ],
)
def test_the_flags_require_what_python_does(run, flags, required):
    run(f"certify {FILES} {flags} -o policy")
    assert str(load("policy")) == str(certify(P, Y, **required, **PLAIN))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--precision 0.99 --recall 0.99 --review 0.01", "use labelsure explore"),
        ("", "labelsure explore"),
        ("--max-loss f1=0.1 --max-loss f1=0.2", "each loss once"),
        ("--max-loss nothing=0.1", "nothing"),
        ("--max-loss f1=0.001 --review 0.01", "--max-loss f1="),
        ("--label-precision cat=0.9 --label-precision 0.8", "--label-precision takes"),
        ("--label-precision cow=0.9", "--label-precision names 'cow'"),
    ],
)
def test_a_refusal_names_its_cause(flags, cause, capsys):
    assert main(shlex.split(f"certify {FILES} {flags} -o policy")) == 1
    assert cause in capsys.readouterr().err
    assert not Path("policy").exists()
