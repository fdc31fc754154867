import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import RiskController, load
from labelsure._cli.main import main
from labelsure_plugins import Hierarchy

PARENTS = {"cat": "pet", "dog": "pet", "pet": "animal", "cow": "animal", "tabby": "cat"}
FIT = "fit s.csv --labels t.csv --probabilities --kind risk --hierarchy parents.csv -o m"


@pytest.fixture
def tables(_files):
    """Scores for the leaves and "pet", and a closed truth with some rows that are just "animal"."""
    pd.Series(PARENTS, name="parent").rename_axis("label").to_csv("parents.csv")
    P, Y = (pd.read_csv(f"{name}.csv", index_col=0).sort_index() for name in ("scores", "truth"))
    Y["pet"], P["pet"] = Y.cat | Y.dog, P[["cat", "dog"]].mean(axis=1)
    Y["animal"] = Y.pet | Y.cow | (np.arange(len(Y)) % 2)
    return P, Y


def tags(Y):
    return Y.apply(lambda row: "|".join(row.index[row == 1]), axis=1).rename("tags")


TRUTHS = {
    "columns": lambda Y: Y,
    "no column for a scored parent": lambda Y: Y.drop(columns="pet"),
    "prefixed": lambda Y: Y.drop(columns="pet").add_prefix("true_"),
    "tags": lambda Y: tags(Y.drop(columns="pet").rename(columns=str.title)),
    "finer than the scores": lambda Y: Y.drop(columns=["pet", "cat"]).assign(tabby=Y.cat),
}


@pytest.mark.parametrize("scored", [["cow", "dog", "cat"], ["pet", "cow", "dog", "cat"]])
@pytest.mark.parametrize("truth", TRUTHS)
def test_each_form_of_truth_calibrates_as_the_whole_truth_does(run, tables, truth, scored):
    P, Y = tables
    P[scored].to_csv("s.csv")
    TRUTHS[truth](Y).to_csv("t.csv")
    run(FIT)
    run("calibrate m s.csv --labels t.csv -o again")
    model = RiskController("precomputed", calibration_size=0, label_space=Hierarchy(PARENTS))
    expected = model.fit(P[scored], Y).calibrate(P[scored], Y).thresholds(0.3).threshold.iloc[0]
    for saved in load("m"), load("again"):
        assert set(saved.schema_.labels) == set(scored)
        assert set(saved.label_names_) == set(Y)
        assert saved.thresholds(0.3).threshold.iloc[0] == pytest.approx(expected)
    assert "animal" in run("predict m s.csv").splitlines()[0]


def test_an_unscored_parent_reaches_the_audit(run, tables, capsys):
    P, Y = tables
    P.to_csv("s.csv")
    Y.to_csv("t.csv")
    run(FIT)
    reports = []
    for truth in Y, tags(Y.drop(columns="pet")), Y.drop(columns="animal"):
        truth.to_csv("t.csv")
        main(["audit", "m", "s.csv", "--labels", "t.csv", "--significance", "0.3"])
        reports.append(capsys.readouterr().out)
    assert reports[0] == reports[1] != reports[2]


def test_top_scores_leave_a_parent_to_its_children(run, tables):
    P, Y = tables
    long = P.drop(columns="pet").rename_axis(columns="label").stack().rename("score")
    long[long >= long.groupby("id").transform("median")].to_csv("s.csv")
    tags(Y).to_csv("t.csv")
    run(f"{FIT} --unscored zero")
    run("calibrate m s.csv --labels t.csv -o again")
    assert set(load("m").schema_.labels) == {"cat", "dog", "cow"}
    assert load("m").thresholds(0.4).equals(load("again").thresholds(0.4))


def test_evaluate_takes_a_separator(run):
    for name in "scores", "truth":
        pd.read_csv(f"{name}.csv", index_col=0).add_prefix("animal/").to_csv(f"{name}.csv")
    flags = "--probabilities --kind verdicts --hierarchy-separator / --json"
    labels = json.loads(run(f"evaluate scores.csv --labels truth.csv {flags}"))["labels"]
    assert labels == ["animal/cat", "animal/dog", "animal/cow", "animal"]


def test_a_files_own_hierarchy_is_used_when_asked_for(run):
    head = "@relation r\n@attribute x numeric\n@attribute class hierarchical a,a/b,c\n@data\n"
    rows = "".join(f"{row},{['a/b', 'c', 'a@c'][row % 3]}\n" for row in range(60))
    Path("g.arff").write_text(head + rows)
    run("fit g.arff --kind risk -o m")
    assert "add --hierarchy g.arff" in run.notes
    assert load("m").label_space is None
    run("fit g.arff --kind risk --hierarchy g.arff -o m")
    assert load("m").label_space.parents == {"a": [], "a/b": ["a"], "c": []}
    assert len(run("predict m g.arff").splitlines()) == 61


@pytest.mark.parametrize("flag", ["--hierarchy-separator /", "--label-space observed"])
def test_two_label_spaces_are_refused(capsys, flag):
    assert main(f"{FIT} {flag}".split()) == 1
    assert "only one of" in capsys.readouterr().err
