"""The command line's whole job: fit any kind, calibrate, audit and monitor."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from labelsure import RiskController, SelectiveClassifier, VerdictClassifier, audit, load
from labelsure._cli.main import main
from labelsure._scoring import source
from samples import ask, fair_scores

P, Y = fair_scores(2400, 3)
NAMES, PARTS = (
    ["cat", "dog", "=cow"],
    {"old": slice(800), "new": slice(800, 1600), "late": slice(1600, None)},
)
FIT = "fit old.csv --labels truth.csv --probabilities -o m"
FRAME = pd.DataFrame(P, pd.Index([f"r{row}" for row in range(2400)], name="id"), NAMES)


@pytest.fixture(autouse=True)
def _parts(_files):
    for name, rows in PARTS.items():
        FRAME[rows][NAMES[::-1]].to_csv(f"{name}.csv")
    (FRAME[1600:] ** 0.3).to_csv("moved.csv")
    truth = pd.DataFrame(Y, FRAME.index, NAMES)
    truth.assign(sex=["F", "M"] * 1200, ward=["<a>", "b", "b"] * 800)[::-1].to_csv("truth.csv")
    truth.astype("Int64").mask(np.arange(7200).reshape(-1, 3) % 4 == 0).to_csv("partial.csv")


@pytest.fixture
def status(capsys):
    def status(command):
        code = main(shlex.split(command))
        status.output, status.errors = capsys.readouterr()
        return code

    return status


def table(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


@pytest.mark.parametrize(
    ("flags", "model", "method"),
    [
        ("--kind selective --tolerance 1", SelectiveClassifier(tolerance=1), "select"),
        (
            "--kind selective --confidence none --empty-only",
            SelectiveClassifier(None, 0, None, True),
            "select",
        ),
        (
            "--kind risk --guarantee pac --per-label",
            RiskController(guarantee="pac", per_label=True),
            "predict_labels",
        ),
        (
            "--kind risk --risk false-positives --risk-option budget=1",
            RiskController(risk="false-positives").set_params(risk__budget=1),
            "predict_labels",
        ),
        (
            "--kind risk --recalibrator stacked",
            RiskController(recalibrator="stacked"),
            "predict_labels",
        ),
    ],
)
def test_fit_and_predict_give_what_python_gives(run, flags, model, method, monkeypatch):
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 5000)
    said = run(f"{FIT} {flags}")
    model.set_params(estimator="precomputed", random_state=0).fit(P[:800], Y[:800])
    assert f"Calibrated on {400 if model.recalibrator else 800} rows." in said
    expected, written = (
        getattr(model, method)(P[800:1600], 0.2),
        table(run("predict m new.csv --significance 0.2")),
    )
    assert np.array_equal(written["selected"] if method == "select" else written, expected)


def test_levels_per_label_come_from_a_file(run, status):
    run(f"{FIT} --kind verdicts --guarantee per-label")
    Path("levels.csv").write_text("Label;Misses;False alarms\nDog;0,01;0,3\n")
    written = table(run("predict m new.csv --levels levels.csv --split-undecided"))
    levels = {"misses": [0.1, 0.01, 0.1], "false_alarms": [0.1, 0.3, 0.1]}
    expected = load("m").predict_verdicts(P[800:1600], levels, split_undecided=True)
    assert np.array_equal(
        written, np.array(["absent", "present", "neither", "undecided"])[expected]
    )
    assert "dog, negatives" in run("audit m new.csv --labels truth.csv --levels levels.csv")
    Path("levels.csv").write_text("label,significance\nfox,0.1\n")
    assert status("predict m new.csv --levels levels.csv") == 1
    assert "line 2, column 'label': 'fox' is not a label of the model" in status.errors


def test_calibrate_renews_a_model_and_counts_its_rows(run):
    run(f"{FIT} --kind verdicts")
    said = run("calibrate m new.csv --labels partial.csv --missing-labels ignore -o m")
    assert "Calibrated on 800 rows" in said
    partial = pd.read_csv("partial.csv", index_col=0).to_numpy()[800:1600]
    model = VerdictClassifier("precomputed", missing_labels="ignore").fit(P, Y)
    assert np.array_equal(
        load("m").thresholds(), model.calibrate(P[800:1600], partial).thresholds()
    )
    assert "Calibrated on 2 rows, one from each group, of 800 held out" in run(
        "calibrate m new.csv --labels truth.csv --groups sex -o m"
    )


def test_audit_gates_a_release(run, status):
    run(f"{FIT} --kind risk")
    report = json.loads(
        run("audit m new.csv --labels truth.csv --by sex --by ward --json --html r.html")
    )
    expected = audit(load("m"), P[800:1600], Y[800:1600])
    assert report["lines"][0] == expected.lines[0]._asdict()
    assert report["passed"]
    assert "sex F, ward &lt;a&gt;" in (page := Path("r.html").read_text())
    assert report["record"]["SHA-256 of the data, new.csv"] in page
    (FRAME[1600:] ** 3).to_csv("bad.csv")
    for data, finding in (
        ("bad.csv", "too large to be bad luck"),
        ("old.csv", "calibrated the model"),
    ):
        assert status(f"audit m {data} --labels truth.csv") == 3
        assert finding in status.output


def test_calibrate_finds_a_feature_files_own_label_columns(run):
    run("fit table.csv --labels cat,dog,cow --kind verdicts -o m")
    frame = pd.read_csv("table.csv", index_col=0)
    frame.assign(x0=frame["x0"] + 0.01)[::-1].to_csv("other.csv")
    assert "Calibrated on 200" in run("calibrate m other.csv --fair-sample -o again")


def test_monitor_suits_a_nightly_job(run, status):
    run(f"{FIT} --kind risk")
    assert status("monitor m state new.csv") == 1
    assert "--start" in status.errors
    run("monitor m state old.csv --labels truth.csv --start")
    assert "No alarm after 800" in run("monitor m state new.csv")
    before = Path("state").read_bytes()
    FRAME[800:1600].to_csv("again.csv", sep=";")
    FRAME[800:1700].to_csv("grown.csv")
    for again in "new.csv", "again.csv":
        assert status(f"monitor m state {again}") == 1
        assert "given before" in status.errors
    assert Path("state").read_bytes() == before
    assert "No alarm after 800" in run("monitor m state new.csv --labels truth.csv")
    assert "No alarm after 900" in run("monitor m state grown.csv")
    assert status("monitor m state moved.csv --json --plot drift.png") == 4
    assert 900 < json.loads(status.output)["alarm"] < 1000
    assert status("monitor m state late.csv") == 4
    run("calibrate m late.csv --labels truth.csv -o m")
    assert status("monitor m state late.csv") == 1
    assert "watches another model" in status.errors


@pytest.mark.filterwarnings("always::labelsure.GuaranteeWarning")
def test_monitor_starts_from_the_file_that_fit_had_and_watches_unseen_late_rows(run, status):
    run(f"{FIT} --kind selective --recalibrator stacked --calibration-size 0.5")
    FRAME[:800][::-1].to_csv("reordered.csv")
    assert status("monitor m state reordered.csv --labels truth.csv --start") == 0
    assert "warning" not in status.errors
    n_ranked = load("state").watches_["output"].ranks.counts[None][0].sum()
    assert n_ranked == pytest.approx(0.6 * 400 - 64, abs=30)  # Two in five might have trained.
    assert status("monitor m state new.csv --labels truth.csv --late") == 0
    assert "No alarm after 800" in status.output
    assert "never given before" in status.errors


@pytest.mark.parametrize("kind", ["verdicts", "risk", "selective", "rakel"])
def test_evaluate_covers_every_kind_and_strata(run, kind):
    command = f"evaluate old.csv --labels truth.csv --probabilities --kind {kind} --strata sex"
    found = json.loads(run(f"{command} --significance 0.2 --folds 2 --json --plot sizes.png"))
    assert [result["stratum"] for result in found["strata"]] == ["F", "M"]
    for result in found["results"] + found["strata"]:
        [kept] = result.keys() & {"coverage", "recall", "accuracy"}
        assert 0.72 < result[kept] < 0.95


def test_evaluate_trains_each_classifier_once(run, monkeypatch):
    fit, calls = source.fit_known_labels, []
    monkeypatch.setattr(source, "fit_known_labels", lambda *a: calls.append(1) or fit(*a))
    command = "evaluate table.csv --labels cat,dog,cow --classifier text --folds 2 --json --measure"
    together = json.loads(run(f"{command} frequency mahalanobis likelihood"))["results"]
    assert len(calls) == 2 * (1 + 5)
    assert together[-3:] == json.loads(run(f"{command} likelihood"))["results"]


@pytest.mark.parametrize("form", ["long", "svmlight"])
def test_top_scores_are_written_as_they_came_even_for_labels_that_are_new(run, form):
    top = np.where(P > 0.01, P, 0)
    top[:, 0] += 0.001 * (top[:, 0] == 0)
    wide = np.hstack([top, np.c_[0.99 * (np.arange(2400) == 800)]])
    for name, rows in PARTS.items():
        if form == "svmlight":
            dump_svmlight_file(
                wide[rows], sparse.csr_array(Y[rows]), f"{name}.svm", multilabel=True
            )
        else:
            lines = pd.DataFrame(wide, FRAME.index, [*NAMES, "fox"])[rows].stack()
            lines[lines > 0].rename_axis(["id", "label"]).rename("score").to_csv(f"{name}.csv")
    expected = RiskController("precomputed").fit(top, Y).calibrate(top[:800], Y[:800])
    expected = wide[800:1600] >= expected.thresholds().iloc[0, 0]
    if form == "svmlight":
        run("fit old.svm --probabilities --kind risk -o m")
        run("predict m new.svm -o out.svm")
        assert np.array_equal(
            load_svmlight_file("out.svm", multilabel=True, zero_based=True)[0].toarray(), expected
        )
        assert "Passed" in run("audit m new.svm")
    else:
        run(f"{FIT} --kind risk --unscored drop")
        written = table(run("predict m new.csv"))
        assert "fox" in set(written.loc[["r800"], "label"])
        assert written["label"].value_counts()["'=cow"] == expected[:, 2].sum()
        assert (written.index.nunique(), written["label"].count()) == (800, expected.sum())
        assert "Passed" in run("audit m new.csv --labels truth.csv")


def test_an_inconclusive_audit_ends_with_status_3(run, status):
    run(f"{FIT} --kind risk")
    FRAME[800:860].to_csv("few.csv")
    assert status("audit m few.csv --labels truth.csv --margin 0.2") == 0
    assert status("audit m few.csv --labels truth.csv --json") == 3
    assert json.loads(status.output)["outcome"] == "inconclusive"


def test_fit_calibrates_once(run, monkeypatch):
    calibrate, sizes = RiskController._calibrate, []
    monkeypatch.setattr(
        RiskController,
        "_calibrate",
        lambda *a, **k: sizes.append(a[2].n_rows) or calibrate(*a, **k),
    )
    run(f"{FIT} --kind risk --strata sex")
    assert sizes == [800]


def test_evaluate_compares_the_ways_to_select_on_rows_that_will_not_calibrate(run, monkeypatch):
    fit, met = SelectiveClassifier.fit, set()
    flags = "old.csv --labels truth.csv --probabilities --kind selective --measure euclidean"
    run(f"fit {flags} --calibration-size 0.5 -o m")
    model = load("m")
    doubts = ask(model, P[:800], 0.1, None).doubts
    held = P[:800][
        np.isclose(doubts[:, None], model.calibration_.calibrators[None].doubts, 1e-12, 0).any(
            axis=1
        )
    ]
    monkeypatch.setattr(
        SelectiveClassifier,
        "fit",
        lambda *a, **k: met.update(np.asarray(a[1])[:, 0]) or fit(*a, **k),
    )
    found = json.loads(run(f"evaluate {flags} --significance 0.3 --folds 2 --json"))
    assert [own["measure"] for own in found["results"]] == ["as given", "stacked", "euclidean"]
    assert len(met) == found["rows"] == 800 - len(held)
    assert len(held) == 400
    assert not np.isclose(held[:, :1], list(met), 1e-12, 0).any()


def test_bands_strata_that_are_not_crossed_and_out_of_fold(run, status):
    flags = "--difficulty-bands 2 --strata sex --strata ward --no-cross-strata"
    assert "approximate" in run(f"{FIT} --kind risk {flags} --calibration-size out-of-fold")
    lines = json.loads(run("audit m new.csv --labels truth.csv --json"))["lines"]
    assert [line["value"] for line in lines if line["status"] and "thin" not in line["by"]] == [
        "all", "sex F", "sex M", "ward b", "ward <a>", "difficulty 1 of 2", "difficulty 2 of 2"
    ]  # fmt: skip
    assert status(f"{FIT} --kind selective {flags}") == 1
    assert "can break the guarantee" in status.errors
