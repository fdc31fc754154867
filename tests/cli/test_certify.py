import io
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import certify, compare, load
from labelsure._cli.main import main

LABELS = ["cat", "dog", "sea cow"]
IDS = pd.Index([f"r{row}" for row in range(4000)], name="id")
_rng = np.random.default_rng(0)
P = pd.DataFrame(_rng.beta(0.1, 0.2, (4000, 3)).round(4), IDS, LABELS)
Y = (_rng.random(P.shape) < P).astype(int)
CERTIFY = "certify first.csv --labels all.csv -o p.labelsure"
QUICK = f"{CERTIFY} --recalibrator none --measure none"
BOTH = "--precision 0.95 --recall 0.95"


@pytest.fixture(autouse=True)
def _scores(_files):
    Y.assign(ward=["north", "south"] * 2000, patient=np.arange(4000) // 2).to_csv("all.csv")
    P[:2000].to_csv("first.csv")
    P[2000:][LABELS[::-1]].to_csv("later.csv")


@pytest.fixture
def refused(capsys):
    """The message of a command that must fail, and write nothing."""

    def refused(command):
        before = set(os.listdir())
        try:
            code = main(shlex.split(command))
        except SystemExit as stop:
            code = stop.code
        output, errors = capsys.readouterr()
        assert code in (1, 2)
        assert (output, set(os.listdir())) == ("", before)
        return errors.splitlines()[-1]

    return refused


def in_python(**parameters):
    return certify(P[:2000], Y[:2000], **{"recalibrator": None, "measure": None} | parameters)


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        (f"{BOTH} --seed 3", {"precision": 0.95, "recall": 0.95, "random_state": 3}),
        (f"{BOTH} --unit tags", {"precision": 0.95, "recall": 0.95, "unit": "tags"}),
        ("--precision 0.8 --recall 0.8 --review 0", {"precision": 0.8, "recall": 0.8, "review": 0}),
        ("--accuracy 0.98 --tolerance 1", {"accuracy": 0.98, "tolerance": 1}),
        ("--review 0.3 --confidence 0.8", {"review": 0.3, "confidence": 0.8}),
        ("--label-recall 0.9", {"label_recall": 0.9}),
        (
            "--label-recall cat=0.95 --label-recall 'sea cow=0.9'",
            {"label_recall": {"cat": 0.95, "sea cow": 0.9}},
        ),
    ],
)
def test_the_policy_is_that_of_python(run, flags, parameters):
    policy = in_python(**parameters)
    assert run(f"{QUICK} {flags}") == f"Saved p.labelsure.\n{policy}\n"
    expected = policy.predict(P[2000:])
    found = pd.read_csv(io.StringIO(run("predict p.labelsure later.csv")), index_col="id")
    found = found.map(lambda cell: {"present": 1, "absent": 0, "undecided": -1}.get(cell, cell))
    pd.testing.assert_frame_equal(found[expected.columns], 1 * expected, check_dtype=False)
    records = [json.loads(own) for own in run("predict p.labelsure later.csv --json").splitlines()]
    assert [own["id"] for own in records] == list(expected.index)
    if "selected" in expected:
        assert [own["selected"] for own in records] == list(expected["selected"])


@pytest.mark.parametrize(
    ("flags", "recalibrator", "measure"),
    [
        ("", "auto", "auto"),
        ("--recalibrator none stacked --measure auto", [None, "stacked"], "auto"),
        ("--recalibrator none --measure likelihood", None, "likelihood"),
    ],
)
def test_the_candidates_and_json(run, flags, recalibrator, measure):
    said = json.loads(run(f"{CERTIFY} {BOTH} {flags} --json"))
    policy = load("p.labelsure")
    assert (policy.model.recalibrator, policy.model.measure) == (recalibrator, measure)
    assert said == {"model": "p.labelsure", "labels": LABELS, "policy": str(policy)}


def test_strata_groups_and_spot_checks(run):
    run(f"{QUICK} --precision 0.85 --recall 0.85 --strata ward --groups patient --spot-check 0.5")
    patient = np.arange(2000) // 2
    P[2000:].assign(ward="north", patient=patient).to_csv("new.csv")
    found = pd.read_csv(io.StringIO(run("predict p.labelsure new.csv")))
    assert load("p.labelsure").model.schema_.strata == ("ward",)
    assert 0.4 < found["spot_check"].mean() < 0.6
    assert (found["spot_check"].groupby(patient).nunique() == 1).all()


def test_a_hierarchy_and_unknown_labels(run):
    paths = dict(zip(LABELS, ["pet", "pet/dog", "cow"], strict=True))
    P.assign(cat=1 - (1 - P.cat) * (1 - P.dog)).rename(columns=paths).to_csv("first.csv")
    truth = Y.assign(cat=Y.cat | Y.dog).rename(columns=paths)
    truth.assign(cow=truth.cow.mask(np.arange(4000) % 5 == 0)).to_csv("all.csv")
    run(f"{QUICK} {BOTH} --hierarchy-separator / --missing-labels ignore")
    pd.DataFrame([[0.0, 1.0, 0.0]], columns=list(paths.values())).to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict p.labelsure new.csv")))
    assert found[list(paths.values())].to_numpy().tolist() == [[1, 1, 0]]


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_sparse_scores(run, unit):
    for name, rows in ("first", P[:2000]), ("later", P[2000:]):
        long = rows.rename_axis(columns="label").stack().rename("score")
        long[(long > 0.01) | (long.index.get_level_values(1) == "cat")].to_csv(f"{name}.csv")
    run(f"{CERTIFY} {BOTH} --unit {unit} --unscored drop")
    records = [json.loads(own) for own in run("predict p.labelsure later.csv --json").splitlines()]
    assert len(records) == 2000
    sure = np.flatnonzero((P[2000:].cat == 1) & (P[2000:].dog == 0))
    applied = [records[row]["labels" if unit == "rows" else "present"] for row in sure]
    assert {("cat" in own, "dog" in own) for own in applied} == {(True, False)}


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_the_other_commands_take_the_policy(run, unit):
    run(f"{QUICK} {BOTH} --unit {unit} --spot-check 0.1")
    said = run("calibrate p.labelsure later.csv --labels all.csv -o renewed.labelsure")
    renewed = in_python(precision=0.95, recall=0.95, unit=unit).calibrate(P[2000:], Y[2000:])
    assert said.endswith(f"{renewed}\n")
    assert load("renewed.labelsure").spot_check == 0.1
    run("monitor p.labelsure state first.csv --labels all.csv --start")
    assert not json.loads(run("monitor p.labelsure state later.csv --labels all.csv --json"))[
        "alarm"
    ]
    runtime = pytest.importorskip("onnxruntime")
    run("export p.labelsure -o p.onnx")
    scores = {"probabilities": P[2000:].to_numpy(np.float32)}
    [labels] = runtime.InferenceSession("p.onnx").run(["labels"], scores)
    np.testing.assert_array_equal(labels, load("p.labelsure").predict(P[2000:])[LABELS])


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (f"{BOTH} --review 0.02", r"--review 0\.\d+(?=;)"),
        ("--precision 0.9995", r"--precision 0\.\d+"),
        ("--label-recall 'sea cow=0.999'", r"--label-recall 'sea cow=0\.\d+'"),
    ],
)
def test_a_refusal_names_flags_that_would_do(run, refused, flags, cure):
    advice = refused(f"{QUICK} {flags}").partition("What would likely do")[2]
    kept = BOTH if "--review" in flags else ""
    run(f"{QUICK} {kept} {re.search(cure, advice)[0]}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Say what you require: --precision, --recall"),
        ("--precision 95", "--precision: must be above 0 and below 1"),
        ("--review 20", "--review: must be above 0 and below 1"),
        ("--label-recall cow=0.9", "--label-recall names"),
        ("--label-recall cat=0.9 --label-recall cat=0.8", "each label once"),
        ("--label-recall 0.9 --label-recall cat=0.8", "each label once"),
        ("--recall 0.9 --tolerance 1", "error: --tolerance 1 is part of an accuracy"),
        ("--recall 0.9 --recalibrator stack", "stacked"),
    ],
)
def test_bad_requirements(refused, flags, message):
    assert message in refused(f"{CERTIFY} {flags}")


def test_a_certified_policy_takes_no_level(run, refused):
    run(f"{CERTIFY} {BOTH} --recalibrator none --measure likelihood")
    later = "p.labelsure later.csv --labels all.csv"
    for command in (
        "predict p.labelsure later.csv --significance 0.05",
        f"audit {later} --false-alarms 0.1",
        f"calibrate {later} -o q.labelsure --review 0.2",
        "export p.labelsure -o p.onnx --levels all.csv",
        "tradeoff p.labelsure",
    ):
        assert "labelsure certify again" in refused(command)
    assert "--recalibrator none --measure none" in refused("export p.labelsure -o p.onnx")


def test_it_is_the_first_command_and_no_kind(refused, capsys):
    for command in "fit -o m.labelsure", "evaluate":
        message = refused(f"{command} first.csv --labels all.csv --kind triage")
        assert "must be one of" in message
        assert message.count("triage") == 1
    with pytest.raises(SystemExit):
        main(["--help"])
    assert re.search(r"COMMAND\n +certify", capsys.readouterr().out)


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_an_audit_passes_on_like_rows_and_fails_on_worse(run, capsys, unit):
    run(f"{QUICK} --precision 0.93 --recall 0.93 --unit {unit}")
    command = "audit p.labelsure later.csv --labels all.csv"
    report = run(f"{command} --html report.html").lower()
    assert "precision" in report
    assert "recall" in report
    Y.assign(cat=1 - Y.cat).to_csv("all.csv")
    assert main(shlex.split(f"{command} --json")) == 3
    assert json.loads(capsys.readouterr().out)["outcome"] == "failed"


def test_compare_pairs_its_files_by_identifier_and_stops_a_worse_policy(refused, capsys):
    noisy = (P + np.random.default_rng(1).normal(0, 0.25, P.shape)).clip(0.01, 0.99)[LABELS[::-1]]
    noisy[:2000].to_csv("noisy.csv")
    noisy[2000:][::-1].to_csv("noisy-later.csv", sep=";")
    required = "--precision 0.9 --recall 0.9 --recalibrator none --measure none --labels all.csv"
    for name in "first", "noisy":
        assert main(f"certify {name}.csv {required} --groups patient -o {name}".split()) == 0
    capsys.readouterr()
    good, bad = "first later.csv", "noisy noisy-later.csv"
    command = f"compare {good} {bad} --labels all.csv"
    assert main(f"{command} --json --html page.html -o changed.csv".split()) == 3
    tables, groups = (own[2000:] for own in (P, noisy, Y)), np.arange(2000, 4000) // 2
    found = compare(load("first"), next(tables), load("noisy"), *tables, groups=groups)
    printed = json.loads(capsys.readouterr().out)
    assert (printed["outcome"], printed["reasons"]) == ("worse", list(found.reasons))
    assert pd.read_csv("changed.csv")["id"].tolist() == found.changed.index.tolist()
    assert "Worse: keep the old policy." in Path("page.html").read_text()
    assert main(f"compare {bad} {good} --labels all.csv".split()) == 0
    assert capsys.readouterr().out.startswith("Better")

    assert "is an input" in refused(f"{command} -o noisy-later.csv")
    assert "the old policy" in refused("compare first first.csv noisy noisy.csv --labels all.csv")
    noisy[2001:].to_csv("noisy-later.csv")
    assert "same rows, and only one has 'r2000'" in refused(command)
