"""The commands read as `load_file` does, in the first file and in later ones."""

import io
import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from labelsure._cli.main import main

FIT = "fit {} --labels {} --probabilities --kind risk -o m"
COMMANDS = [
    FIT + "2",
    "certify {} --labels {} --recall 0.5 -o m2",
    "calibrate m {} --labels {} -o m2",
    "audit m {} --labels {} --significance 0.3",
]


def frames():
    return pd.read_csv("scores.csv", index_col=0), pd.read_csv("truth.csv", index_col=0)[::-1]


def tags(Y):
    return pd.DataFrame({"tags": [list(Y.columns[row == 1]) for row in Y.to_numpy()]}, Y.index)


def pending(P, Y):
    return P, tags(Y).assign(tags=lambda frame: [None, *frame.tags[1:]])


FAULTS = {
    "is null": pending,
    "--unscored zero": lambda P, Y: (P[Y.cat == 1], Y),
    "says 'reject'": lambda P, Y: (P, tags(Y).assign(answer=["accept", "reject"] * 100)),
    "Write 1 where": lambda P, Y: (P, Y.assign(cow=Y.cow.map({0: "", 1: "x"}))),
    "by 100": lambda P, Y: (100 * P, Y),
    "cut all the shares": lambda P, Y: (P, 0.6 * Y + 0.2),
    "'kitten'": lambda P, Y: (P.rename(columns={"cat": "kitten"}), Y),
    "id,label,score": lambda P, Y: (pd.DataFrame({"a": [{"b": {"c": 0.5}}] * 200}, P.index), Y),
}


def save(P, Y):
    for frame, name in (P, "s.jsonl"), (Y, "t.jsonl"):
        frame.reset_index().to_json(name, orient="records", lines=True)


@pytest.mark.parametrize("cause", FAULTS)
def test_every_command_refuses(cause, run, capsys):
    run(FIT.format("scores.csv", "truth.csv"))
    save(*FAULTS[cause](*frames()))
    for command in COMMANDS:
        if cause == "by 100" and command.startswith("certify"):
            continue  # It takes percentages.
        assert main(shlex.split(command.format("s.jsonl", "t.jsonl"))) != 0
        assert cause in capsys.readouterr().err
    assert not Path("m2").exists()


@pytest.mark.filterwarnings("ignore:1 of 200 calibration rows have no known label")
def test_null_rows_are_unknown_in_later_files_too(run):
    P, Y = frames()
    save(*pending(P, Y))
    Y.mask(Y.index.to_series() == "r0", axis=0).to_csv("blank.csv")
    answers = []
    for truth in "t.jsonl", "blank.csv":
        run(FIT.format("s.jsonl", truth) + " --missing-labels ignore")
        run(f"calibrate m s.jsonl --labels {truth} -o m")
        assert truth == "blank.csv" or "3 label cells are unknown" in run.notes
        answers.append(pd.read_csv(io.StringIO(run("predict m s.jsonl --significance 0.2"))))
    pd.testing.assert_frame_equal(*answers, check_like=True)


@pytest.mark.filterwarnings("ignore:1 of 200 calibration rows have no known label")
def test_a_later_tag_that_never_has_a_score(run, capsys):
    P, Y = frames()
    found = [
        [{"label": k, "score": v} for k, v in row.items() if v > 0.1] for _, row in P.iterrows()
    ]
    save(P := pd.DataFrame({"found": found}, P.index), Y := tags(Y))
    run(FIT.format("s.jsonl", "t.jsonl"))
    Path("one.jsonl").write_text('{"id": "a", "found": [{"label": "cat", "score": 0.999}]}')
    assert json.loads(run("predict m one.jsonl --significance 0.3 --json"))["labels"] == ["cat"]
    save(P, Y.assign(tags=[None, *Y.tags[1:]]))
    run(FIT.format("s.jsonl", "t.jsonl") + "3 --missing-labels ignore")
    save(P, Y.assign(tags=[["nocall"], *Y.tags[1:]]))
    for command in COMMANDS:
        assert main(shlex.split(command.format("s.jsonl", "t.jsonl"))) != 0
        assert "'nocall'" in capsys.readouterr().err


def test_bare_lists_that_descend(run, capsys):
    P, Y = frames()
    P, Y = P[Y.columns].to_numpy().tolist(), Y.set_axis(range(3), axis=1)
    save(pd.DataFrame({"scores": P}, Y.index), Y)
    run(FIT.format("s.jsonl", "t.jsonl"))
    save(pd.DataFrame({"scores": [sorted(row)[::-1] for row in P]}, Y.index), Y)
    for command in COMMANDS:
        assert main(shlex.split(command.format("s.jsonl", "t.jsonl"))) != 0
        assert "sorted by rank" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["wide", "long"])
def test_the_model_remembers_an_identifier_of_two_columns_and_answers_carry_it(form, run):
    P, Y = (
        frame.rename(columns={"cat": "401.9", "dog": "250.1", "cow": "42.0"}) for frame in frames()
    )
    keys = [(f"r{row // 4}.wav", 3.0 * (row % 4)) for row in range(200)]
    P.index = Y.index = pd.MultiIndex.from_tuples(keys, names=["file", "start"])
    Y[::-1].to_csv("t.csv", float_format="%g")
    long = P.melt(var_name="label", value_name="score", ignore_index=False)
    (P if form == "wide" else long).to_csv("s.csv")
    run(FIT.format("s.csv", "t.csv") + " --id file,start")
    run("calibrate m s.csv --labels t.csv -o m")
    answers = pd.read_csv(io.StringIO(run("predict m s.csv --significance 0.2")), index_col=[0, 1])
    pd.testing.assert_index_equal(answers.index, P.index)
    assert (answers.to_numpy() * Y.to_numpy()).sum() > 0.7 * Y.to_numpy().sum()
    assert not answers.to_numpy().all()
    second = run("predict m s.csv --significance 0.2 --json").splitlines()[1]
    assert json.loads(second)["id"] == {"file": "r0.wav", "start": "3.0"}
