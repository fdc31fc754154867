"""What the commands write: the format that a name says, and never over something else."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from labelsure import Policy, RiskController, certify, load, save
from labelsure._cli.main import main
from samples import fair_scores

NAMES = ["cat", "=dog", "007"]
ODD_IDS = ["=1+1", "007", "#N/A", "'quoted", "a,b\tc", "NA"]
IDS = pd.Index([*ODD_IDS, *(f"r{row}" for row in range(6, 4000))], name="id")
P, Y = (pd.DataFrame(table, IDS, NAMES) for table in fair_scores(4000, 3))
OLD, NEW = slice(2000, None), slice(2000)
QUICK = {"precision": 0.9, "recall": 0.9, "recalibrator": None, "measure": None}
FIT = "fit old.csv --labels all.csv --probabilities -o m"
TEXT = {"dtype": {"id": str}, "keep_default_na": False, "na_values": [""]}
READERS = {
    "xlsx": lambda path: pd.read_excel(path, **TEXT),
    "parquet": pd.read_parquet,
    "feather": pd.read_feather,
}


@pytest.fixture(autouse=True)
def _scores(_files):
    P[OLD].to_csv("old.csv")
    P[NEW].to_csv("new.csv")
    Y.astype(int).to_csv("all.csv")


@pytest.fixture
def refused(capsys):
    """The message of a command that must fail, and change no file."""

    def contents():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    def refused(command):
        before = contents()
        assert main(shlex.split(command)) == 1
        assert contents() == before
        return capsys.readouterr().err

    return refused


def without_guards(csv_text, separator=","):
    table = pd.read_csv(io.StringIO(csv_text), sep=separator, **TEXT)
    table = table.map(lambda cell: cell.removeprefix("'") if isinstance(cell, str) else cell)
    return table.rename(columns=lambda name: name.removeprefix("'"))


def assert_same_cells(table, expected):
    def plain(frame):
        return frame.astype(object).where(frame.notna(), None)

    pd.testing.assert_frame_equal(plain(table), plain(expected), check_column_type=False)


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(
    "kind", ["selective --significance 0.3 --spot-check 0.1", "verdicts", "regions"]
)
def test_a_binary_table_has_the_lines_of_csv(run, monkeypatch, kind, suffix):
    run(f"{FIT} --kind {kind}")
    P[:60].to_csv("new.csv")
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 1000)
    run(f"predict m new.csv -o answers.{suffix}")
    table = READERS[suffix](f"answers.{suffix}")
    if suffix == "xlsx":  # pandas takes this text for an error, whatever the cell's type.
        table["id"] = table["id"].fillna("#N/A")
    assert table["id"].unique()[:6].tolist() == ODD_IDS
    assert_same_cells(table, without_guards(run("predict m new.csv")))


def test_top_scores_keep_the_exact_names_of_their_labels(run):
    top = sparse.csr_array(np.where(P > 0.2, P, 0))
    model = RiskController("precomputed", random_state=0)
    save(Policy(model.fit(top[OLD], Y[OLD].to_numpy(), label_names=NAMES), 0.3), "m")
    long = P[NEW].stack().rename_axis(["id", "label"]).rename("score")
    long[long > 0.2].to_csv("long.csv")
    run("predict m long.csv -o answers.parquet")
    table = pd.read_parquet("answers.parquet")
    assert set(table["label"].dropna()) == set(NAMES)
    assert_same_cells(table, without_guards(run("predict m long.csv")))


def test_text_stays_text_in_a_workbook(run):
    run(f"{FIT} --kind risk")
    run("predict m new.csv -o answers.XLSX")
    header, *rows = openpyxl.load_workbook("answers.XLSX").active.iter_rows(max_row=7)
    texts = [*header, *(row[0] for row in rows)]
    assert [cell.value for cell in texts] == ["id", *NAMES, *ODD_IDS]
    assert {cell.data_type for cell in texts} == {"s"}
    assert {row[1].data_type for row in rows} == {"n"}


def test_text_that_a_workbook_cannot_hold_is_refused(run, refused):
    run(f"{FIT} --kind risk")
    P[NEW].rename({"r9": "bell\a9"}).to_csv("new.csv")
    assert "control character" in refused("predict m new.csv -o answers.xlsx")


def test_text_formats_follow_the_name(run):
    run(f"{FIT} --kind selective --significance 0.3")
    csv_text = run("predict m new.csv")
    records = list(map(json.loads, run("predict m new.csv --json").splitlines()))
    for name in "a.json", "a.jsonl", "a.tsv", "a.txt", "a.csv.gz", "a.csv.bz2", "a.csv.xz":
        run(f"predict m new.csv -o {name}")
    assert json.loads(Path("a.json").read_text()) == records
    assert list(map(json.loads, Path("a.jsonl").read_text().splitlines())) == records
    assert Path("a.txt").read_bytes().decode() == csv_text
    assert Path("a.tsv").read_text().splitlines()[1].startswith("'=1+1\t")
    assert_same_cells(without_guards(Path("a.tsv").read_text(), "\t"), without_guards(csv_text))
    for name in "a.csv.gz", "a.csv.bz2", "a.csv.xz":
        assert pd.read_csv(name).equals(pd.read_csv("a.txt"))


@pytest.mark.parametrize("name", ["a.xls", "a.zip", "a.xlsx.gz", "a.csv.zst", "a.npy"])
def test_a_format_that_we_do_not_write_is_refused_before_the_work(refused, name):
    assert "Cannot write a table" in refused(f"predict no-model new.csv -o {name}")
    assert "Cannot write a table" in refused(f"compare a new.csv b new.csv -o {name}")


def test_a_name_that_the_answers_would_belie_is_refused(run, refused):
    run(f"{FIT} --kind risk")
    assert "Leave --json out" in refused("predict m new.csv --json -o a.csv")
    assert "svmlight cannot hold" in refused("predict m new.csv -o a.svm")


def test_compare_writes_what_the_name_says(capsys):
    save(certify(P[OLD], Y[OLD], **QUICK), "a")
    save(certify(P[OLD] ** 2, Y[OLD], **QUICK), "b")
    (P[NEW] ** 2).to_csv("squared.csv")
    for suffix in "csv", "json", "xlsx", "parquet":
        line = f"compare a new.csv b squared.csv --labels all.csv -o changed.{suffix}"
        assert main(shlex.split(line)) in (0, 3), capsys.readouterr().err
    ids = without_guards(Path("changed.csv").read_text())["id"].tolist()
    assert ids
    assert pd.read_parquet("changed.parquet")["id"].tolist() == ids
    assert [row["id"] for row in json.loads(Path("changed.json").read_text())] == ids
    assert [cell.value for cell in openpyxl.load_workbook("changed.xlsx").active["A"][1:]] == ids


@pytest.mark.parametrize("plot", ["s.png", "./s.png", "here/s.png", "link.png", "s"])
@pytest.mark.parametrize("exists", [False, True])
def test_a_plot_never_replaces_the_state(run, refused, plot, exists):
    run(f"{FIT} --kind risk")
    os.symlink(".", "here")
    os.symlink("s.png", "link.png")
    if exists:
        run("monitor m s.png old.csv --start")
    start = "" if exists else "--start"
    assert "the same file" in refused(f"monitor m s.png new.csv {start} --plot {plot}")


def test_a_page_and_a_table_do_not_share_a_file(refused):
    assert "the same file" in refused("compare a new.csv b new.csv --html out -o ./out")


def test_calibrate_keeps_a_policy_that_was_saved_while_it_ran(run, monkeypatch, capsys):
    run(f"{FIT} --kind risk --significance 0.1")
    newer, calibrate = Policy(load("m").model, 0.3), RiskController.calibrate

    def calibrate_beside_another_job(*arguments, **options):
        save(newer, "m")
        return calibrate(*arguments, **options)

    monkeypatch.setattr(RiskController, "calibrate", calibrate_beside_another_job)
    assert main(shlex.split("calibrate m new.csv --labels all.csv -o ./m")) == 1
    assert "was changed while this command ran" in capsys.readouterr().err
    assert load("m").significance_ == 0.3
    assert not list(Path().glob(".*"))


@pytest.mark.skipif(os.name != "posix", reason="It needs signals and /dev/stdin.")
def test_sigterm_leaves_no_draft(run):
    run(f"{FIT} --kind risk")
    Path("answers.csv").write_text("old")
    command = [sys.executable, "-m", "labelsure", "predict", "m", "/dev/stdin", "-o", "answers.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while process.poll() is None and not list(Path().glob(".*/draft")):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        status = process.wait()
    assert not list(Path().glob(".*"))
    assert Path("answers.csv").read_text() == "old"
    assert status == 128 + signal.SIGTERM
