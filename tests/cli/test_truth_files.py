"""Scores that were cut, and a column named like a file, at the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure._cli.main import main

FIT = "fit old.csv --labels old-truth.csv --probabilities --kind risk -o m.labelsure"
AUDIT = "audit m.labelsure new.csv --labels new-truth.csv --verified --json"


@pytest.fixture
def _cut():
    """The detector finds nearly every bird of the old clips, and none in half of the new."""
    for name, step in ("old", 1), ("new", 2):
        clips = [f"{name}{row}" for row in range(200)]
        truth = pd.DataFrame({"clip": clips, "species": ["wren", "wren", "owl", "owl"] * 50})
        truth.to_csv(f"{name}-truth.csv", index=False)
        scores = np.linspace(0.3, 0.7, 200) + (step - 1) * 0.29
        if name == "old":  # A model that had met no row of zeros would give those every label.
            scores[0] = 0
        found = truth.assign(score=scores)[::step]
        # Without any false alarm, the truth would look like the scores cut at a threshold.
        false_alarms = found[-10:].replace({"wren": "owl", "owl": "wren"})
        pd.concat([found, false_alarms]).to_csv(f"{name}.csv", index=False)


def outcome(capsys, flags=""):
    capsys.readouterr()
    main(f"{AUDIT} {flags}".split())
    return json.loads(capsys.readouterr().out)["outcome"]


@pytest.mark.usefixtures("_cut")
def test_an_audit_passes_only_if_unscored_rows_are_said_to_be_foreign(run, capsys):
    run(FIT)
    assert main(AUDIT.split()) == 1
    assert "--unscored zero" in capsys.readouterr().err
    outcomes = [outcome(capsys, flags) for flags in ("--unscored zero", "--unscored drop")]
    assert outcomes == ["failed", "passed"]


@pytest.mark.usefixtures("_cut")
def test_the_model_remembers_the_last_choice(run, capsys):
    run(f"{FIT} --unscored drop")
    assert outcome(capsys) == "passed"
    run("calibrate m.labelsure old.csv --labels old-truth.csv --unscored zero -o z.labelsure")
    Path("z.labelsure").replace("m.labelsure")
    assert outcome(capsys) == "failed"


def test_a_column_wins_over_a_file_of_its_name(run, capsys):
    Path("tags").write_text("a list of tags\n")
    truth = pd.read_csv("truth.csv", index_col="id")
    tags = truth.apply(lambda row: "|".join(row.index[row == 1]), axis=1)
    pd.read_csv("scores.csv", index_col="id").assign(tags=tags).to_csv("rows.csv")
    said = json.loads(run("fit rows.csv --labels tags --probabilities -o m.labelsure --json"))
    assert said["labels"] == ["cat", "cow", "dog"]
    main(["audit", "m.labelsure", "rows.csv", "--labels", "tags", "--html", "report.html"])
    page = Path("report.html").read_text(encoding="utf-8")
    assert "SHA-256 of the data" in page
    assert "SHA-256 of the labels" not in page


def test_a_later_truth_with_several_lines_per_row_is_parted_as_the_first_was(run, capsys):
    cells = pd.read_csv("truth.csv").melt("id").query("value == 1")
    tags = cells.groupby("id")["variable"].agg(";".join).rename("tags")
    pd.concat([tags, tags[:5]]).to_csv("long.csv")
    files = "scores.csv --labels long.csv"
    run(f"fit {files} --label-separator ; --probabilities --kind verdicts -o m.labelsure")
    audit = f"audit m.labelsure {files} --json"
    reports = []
    for command in audit, f"{audit} --label-separator ;", audit.replace("long", "truth"):
        assert main(command.split()) != 1
        reports.append(json.loads(capsys.readouterr().out)["lines"])
    assert reports[0] == reports[1] == reports[2]


@pytest.mark.filterwarnings("ignore:The calibration errors are implausibly near zero")
@pytest.mark.parametrize("command", ["fit {} -o m.labelsure", "evaluate {} --folds 2 --jobs 2"])
def test_labels_that_are_the_scores_cut_need_the_flag_that_the_refusal_names(command, capsys):
    scores = pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["wren", "owl"])
    scores.to_csv("scores.csv", index=False)
    (1 * (scores > 0.5)).to_csv("truth.csv", index=False)
    words = command.format("scores.csv --labels truth.csv --probabilities --kind risk").split()
    assert main(words) == 1
    assert "--verified" in capsys.readouterr().err
    assert main([*words, "--verified"]) == 0
