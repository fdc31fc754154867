"""`labelsure backlog`, through sheets that people and their programs have handled."""

import codecs
import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import labelsure
from labelsure._certify.backlog.stages import Learning
from labelsure._cli.main import main

LABELS = ["cat", "dog", "sea lion"]
TARGETS = "--precision 0.9 --recall 0.9"
START = f"start scores.csv {TARGETS} --show text -o job"


def write_scores(n_rows=300, ids=None, labels=LABELS, texts=None):
    """It returns the scores and the truth."""
    rng = np.random.default_rng(0)
    ids = pd.Index(ids or [f"r{row}" for row in range(n_rows)], name="id")
    scores = pd.DataFrame(rng.beta(0.05, 0.1, (len(ids), len(labels))).round(4), ids, labels)
    scores.assign(text=texts or [f"The story of {each}." for each in ids]).to_csv("scores.csv")
    return scores, (rng.random(scores.shape) < scores).astype(int)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        code = main(["backlog", *shlex.split(command)])
        output, errors = capsys.readouterr()
        assert code == status, errors
        return output + errors

    return run


def read(path):
    reader = pd.read_excel if path.endswith(".xlsx") else pd.read_csv
    return reader(path, dtype=str, keep_default_na=False).astype(object)


def write(sheet, path):
    if path.endswith(".xlsx"):
        sheet.to_excel(path, index=False)
    else:
        sheet.to_csv(path, index=False)


@pytest.fixture
def sheet(run):
    """The first five lines of a new job, which stand in sheet.csv too."""
    write_scores()
    run(START)
    run("next job --rows 5 -o sheet.csv")
    return read("sheet.csv")


def recorded():
    job = labelsure.load("job")
    rows = job.answers_.answered_rows
    names = np.array(job.label_names)
    tags = ["|".join(names[row > 0]) for row in job.answers_.of(rows).toarray()]
    return dict(zip(job.pile_.index[rows], tags, strict=True))


def finish(run, truth, path="sheet.csv"):
    while "no sheet was written" not in run(f"next job --rows 150 -o {path}"):
        sheet = read(path)
        is_true = truth.loc[sheet["id"]].to_numpy() > 0
        sheet["tags"] = ["|".join(truth.columns[row]) for row in is_true]
        write(sheet.assign(checked="x")[::-1], path)
        run(f"record job {path}")
    run("result job -o result.csv")
    return pd.read_csv("result.csv", index_col="id")


@pytest.mark.parametrize("path", ["sheet.csv", "sheet.xlsx"])
def test_sheets_give_the_table_that_python_gives(run, path):
    scores, truth = write_scores(800)
    run(f"{START} --recalibrator none --measure none")
    assert "not done" in run("result job -o result.csv", 1)
    assert not Path("result.csv").exists()
    result = finish(run, truth, path)

    job = labelsure.Backlog(scores, precision=0.9, recall=0.9, recalibrator=None, measure=None)
    while len(rows := job.next()):
        job.record(truth.loc[rows.index])
    assert result.to_dict() == job.result().to_dict()
    assert set(result["source"]) == {"person", "model"}
    assert run("status job") == f"{job}\n"
    run("status job --html record.html --title Pets")
    assert "<title>Pets" in Path("record.html").read_text(encoding="utf-8")
    assert "is an input" in run("status job --html job", 1)
    assert json.loads(run("next job -o more.csv --json"))["done"] is True
    assert not Path("more.csv").exists()


def keep_top_scores(scores):
    """scores.csv then has a line per row and label, and texts.csv the texts."""
    read("scores.csv")[["id", "text"]].to_csv("texts.csv", index=False)
    long = scores.rename_axis(columns="label").stack().rename("score")
    long[(long > 0.001) | (long == long.groupby("id").transform("max"))].to_csv("scores.csv")


@pytest.mark.parametrize("are_top_scores", [False, True])
def test_a_policy_asks_for_the_rows_that_predict_sends_to_review(run, are_top_scores):
    scores, truth = write_scores(3000)
    if are_top_scores:
        keep_top_scores(scores)
    truth.to_csv("truth.csv")
    certify = "certify scores.csv --labels truth.csv --accuracy 0.95 --spot-check 0.02 -o policy"
    assert main(shlex.split(f"{certify} --recalibrator none --measure none")) == 0
    scores, truth = write_scores(ids=[f"n{row}" for row in range(300)])
    show = "--show text"
    if are_top_scores:
        keep_top_scores(scores)
        show += " --show-from texts.csv"
    assert main(shlex.split("predict policy scores.csv -o answers.csv")) == 0
    answers = pd.read_csv("answers.csv").drop_duplicates("id")

    start = f"start scores.csv --policy policy {show} -o job"
    assert "leave --precision out" in run(f"{start} {TARGETS}", 1)
    run(start)
    result = finish(run, truth)
    is_asked = (answers["selected"] == 0) | (answers["spot_check"] == 1)
    assert 0 < is_asked.sum() < 300
    assert (result["source"] == "person").tolist() == is_asked.tolist()
    assert result["spot_check"].tolist() == answers["spot_check"].tolist()


def test_a_job_from_python_goes_on_at_the_command_line(run):
    scores, _ = write_scores()
    labelsure.save(labelsure.Backlog(scores.to_numpy(), accuracy=0.9, label_names=LABELS), "job")
    run("next job --rows 1 -o sheet.csv")
    sheet = read("sheet.csv")
    write(sheet.assign(tags="dog", checked="x"), "sheet.csv")
    run("record job sheet.csv")
    assert recorded() == {int(sheet["id"][0]): "dog"}


def test_a_very_large_result_lists_its_tags(run, monkeypatch):
    monkeypatch.setattr("labelsure._certify.backlog.job.may_be_dense", lambda _: False)
    _, truth = write_scores(15)
    run(START)
    result = finish(run, truth).fillna("")
    assert list(result) == ["tags", "source"]
    assert result["tags"].str.get_dummies()[LABELS].to_dict() == truth.to_dict()


# Starting


def test_shown_columns_of_another_file_are_paired_by_identifier(run):
    scores, _ = write_scores()
    read("scores.csv")[["id", "text"]][::-1].to_csv("texts.csv", index=False)
    scores.to_csv("scores.csv")
    assert "--show-from" in run(START, 1)
    run(f"{START} --show-from texts.csv")
    run("next job -o sheet.csv")
    sheet = read("sheet.csv")
    assert list(sheet) == ["id", "text", "tags", "unsure", "checked"]
    assert sheet["text"].tolist() == [f"The story of {each}." for each in sheet["id"]]


def test_arrays_take_their_identifiers_from_the_shown_file(run):
    scores, truth = write_scores()
    features = np.random.default_rng(1).normal(size=(300, 4))
    np.savez("arrays.npz", P=scores, X=features, label_names=LABELS)
    start = f"start arrays.npz --embeddings arrays.npz {TARGETS} --show text -o job --show-from"
    read("scores.csv")[:-1].to_csv("short.csv", index=False)
    assert "share no identifier" in run(f"{start} short.csv", 1)
    run(f"{start} scores.csv")
    job = labelsure.load("job")
    assert job.pile_.index.tolist() == truth.index.tolist()
    np.testing.assert_allclose(job.pile_.features, features, rtol=1e-6)


def test_top_scores_in_the_long_form_keep_their_identifiers(run):
    scores, truth = write_scores(100)
    long = scores.rename_axis(columns="label").stack().rename("score")
    long[long > 0.001].to_csv("long.csv")
    run(f"start long.csv {TARGETS} --show text --show-from scores.csv -o job")
    assert labelsure.load("job").pile_.scores.nnz == (long > 0.001).sum()
    result = finish(run, truth)
    by_person = result[result["source"] == "person"]
    assert by_person[LABELS].to_dict() == truth.loc[by_person.index].to_dict()


def test_an_identifier_may_have_several_columns(run):
    scores, _ = write_scores(12)
    scores.assign(file=["a", "b"] * 6, start=np.arange(12) // 2).to_csv("parts.csv", index=False)
    run(f"start parts.csv {TARGETS} --id file,start -o job")
    run("next job -o sheet.csv")
    sheet = read("sheet.csv")
    write(sheet.assign(tags=np.where(sheet["id"] == "b | 0", "cat", ""), checked=1), "sheet.csv")
    run("record job sheet.csv")
    run("result job -o result.csv")
    result = read("result.csv")
    assert result[result["cat"] == "1"][["file", "start"]].to_numpy().tolist() == [["b", "0"]]


def test_train_on_and_a_hierarchy_reach_the_job(run):
    _, truth = write_scores(labels=["pet/cat", "pet/dog", "cow"])
    truth.to_csv("truth.csv")
    run(f"{START} --hierarchy-separator / --train-on scores.csv truth.csv")
    assert labelsure.load("job").stage_.settings.examples.tags.shape == (300, 4)
    run("next job --rows 1 -o sheet.csv")
    write(read("sheet.csv").assign(tags="pet/cat", checked="x"), "sheet.csv")
    run("record job sheet.csv")
    assert list(recorded().values()) == ["pet/cat|pet"]
    run("next job -o sheet.csv")


def test_other_numbers_do_not_become_tags(run):
    write_scores()
    write(read("scores.csv").assign(year=2020), "scores.csv")
    assert "--ignore year" in run(START, 1)
    run(f"{START} --ignore year")
    assert labelsure.load("job").label_names == tuple(LABELS)


@pytest.mark.parametrize("name", ["tags", "Checked", "unsure", "id"])
def test_a_shown_column_may_not_be_named_like_ours(run, name):
    write_scores()
    if name != "id":
        write(read("scores.csv").rename(columns={"text": name}), "scores.csv")
    assert "cannot show" in run(f"start scores.csv {TARGETS} --show {name} -o job", 1)
    assert not Path("job").exists()


@pytest.mark.parametrize("label", ["a|b", "cat, dog"])
def test_a_tag_that_would_be_misread_is_refused_at_the_start(run, label):
    write_scores(labels=["cat", "dog", label])
    assert f"{label!r}" in run(START, 1)
    assert not Path("job").exists()


# Sheets that come back


def test_only_marked_lines_count(run):
    marks = ["x", "Yes", "1", "TRUE", "✓", "JB"]
    no_marks = ["", " ", "no", "No", "FALSE", "0", "0.0", "FALSCH", "?", "-", "not yet", "skip"]
    write_scores()
    run(START)
    run(f"next job --rows {len(marks + no_marks)} -o sheet.csv")
    assert "Recorded 0 lines, and left 18" in run("record job sheet.csv")
    sheet = read("sheet.csv").assign(checked=marks + no_marks)
    write(sheet, "sheet.csv")
    output = run("record job sheet.csv")
    assert "Recorded 6 lines, and left 12" in output
    assert "warning" not in output
    assert recorded() == dict(zip(sheet["id"][:6], sheet["tags"], strict=False))
    assert "already had the answer of 6" in run("record job sheet.csv")


@pytest.mark.filterwarnings("always:Tags were edited")
def test_edits_without_a_mark_are_pointed_out_and_kept(run, sheet):
    sheet.loc[2, "tags"] = "cat|a typo"
    write(sheet, "sheet.csv")
    assert "do not count: sheet.csv, line 4." in run("record job sheet.csv")
    assert recorded() == {}
    assert "not overwritten" in run("next job --rows 1 -o sheet.csv", 1)
    run("next job -o sheet.csv")
    assert read("sheet.csv")[:5].equals(sheet)


@pytest.mark.parametrize("path", ["back.csv", "back.xlsx"])
def test_a_sheet_may_come_back_in_another_shape(run, sheet, path):
    typed = [" Cat | DOG ", "dog, cat", "", "Sea  Lion;cat|", "cat|cat"]
    back = sheet.assign(tags=typed, checked="X", note="seen").drop(columns="unsure")
    back = back.rename(columns=str.title).sort_values("Id").iloc[:, ::-1]
    rows = [["Batch one", *[""] * 4], [""] * 5, list(back), *back.to_numpy().tolist()]
    if path.endswith(".xlsx"):
        pd.DataFrame(rows).to_excel(path, header=False, index=False)
    else:
        with open(path, "w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows(rows)
    run(f"record job {path}")
    meant = ["cat|dog", "cat|dog", "", "cat|sea lion", "cat"]
    assert recorded() == dict(zip(sheet["id"], meant, strict=True))


def test_tags_may_hold_commas_and_signs(run):
    write_scores(labels=["oil, gas", "=top", "007"])
    run(START)
    run("next job -o sheet.csv")
    write(read("sheet.csv").assign(checked="x")[:-1], "sheet.csv")
    suggested = labelsure.load("job").next()["tags"].map("|".join)[:-1]
    run("record job sheet.csv")
    assert recorded() == suggested.to_dict()
    assert {"oil, gas", "=top", "007"} <= set(suggested)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("tags", "cat|dgo", "unknown tag 'dgo'"),
        ("id", "r9999", "not a row that this job has asked for"),
        ("id", "", "not a row that this job has asked for"),
        ("checked", "dog", "is a tag, and no mark"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_nothing_is_recorded(run, sheet, column, cell, cause):
    sheet["checked"] = "x"
    write(sheet[:2], "good.csv")
    sheet.loc[3, column] = cell
    write(sheet[2:], "bad.csv")
    error = run("record job good.csv bad.csv", 1)
    assert "bad.csv, line 3" in error
    assert cause in error
    assert recorded() == {}


def test_a_spreadsheet_error_does_not_mean_no_tag(run, sheet):
    write(sheet.assign(tags="#NAME?", checked="x"), "back.xlsx")
    assert "#NAME?" in run("record job back.xlsx", 1)
    assert recorded() == {}


def test_two_answers_at_once_are_refused_and_a_later_one_replaces(run, sheet):
    write(sheet[:1].assign(tags="cat", checked="x"), "one.csv")
    write(sheet[:1].assign(tags="dog", checked="x"), "two.csv")
    assert "other tags than one.csv, line 2" in run("record job one.csv two.csv", 1)
    run("record job one.csv")
    run("record job two.csv")
    assert recorded() == {sheet["id"][0]: "dog"}


ODD_IDS = ["007", "7", "1e5", "100000", "2024-01-05", "=A1", "MAR1", "true", "1" * 20, "1.50"]


@pytest.mark.parametrize("path", ["sheet.csv", "sheet.xlsx"])
def test_odd_identifiers_and_texts_stay_text(run, path):
    write_scores(ids=ODD_IDS, texts=["=1+1", 'A "b",\nc;\x0b', "é" * 40_000, *["@x"] * 7])
    run(START)
    run(f"next job -o {path}")
    if path.endswith(".xlsx"):
        book = openpyxl.load_workbook(path)
        lines = list(book.active.iter_rows(min_row=2))
        assert {line[0].value for line in lines} == set(ODD_IDS)
        assert {cell.data_type for line in lines for cell in line[:2]} == {"s"}
        heights = {line[0].value: book.active.row_dimensions[line[0].row].ht for line in lines}
        assert heights["007"] < heights["7"] < heights["1e5"] <= 409
        assert "=1+1" in [line[1].value for line in lines]
        for line in lines:
            line[2].value = "cat" if line[0].value == "007" else None
            line[4].value = "x"
        book.save(path)
    else:
        sheet = read(path)
        assert Path(path).read_bytes().startswith(codecs.BOM_UTF8)
        assert "'=1+1" in sheet["text"].tolist()
        write(sheet.assign(tags=np.where(sheet["id"] == "'007", "cat", ""), checked="x"), path)
    run(f"record job {path}")
    assert recorded() == dict.fromkeys(ODD_IDS, "") | {"007": "cat"}


def test_a_result_with_odd_identifiers_pairs_with_its_scores(run):
    write_scores(ids=ODD_IDS)
    run(START)
    run("next job -o sheet.csv")
    write(read("sheet.csv").assign(checked="x"), "sheet.csv")
    run("record job sheet.csv")
    run("result job -o result.csv")
    tags = labelsure.load("job").result()[LABELS].to_numpy()
    write(read("result.csv")[::-1], "result.csv")
    run(f"start scores.csv {TARGETS} --train-on scores.csv result.csv -o second")
    examples = labelsure.load("second").stage_.settings.examples
    np.testing.assert_array_equal(examples.tags.toarray(), tags)


def test_a_stripped_identifier_counts_only_if_it_can_be_one_row(run):
    write_scores(ids=["007", "1e5", "008", "08", "009", "9"])
    run(START)
    for cell in ("8", "9"):
        Path("back.csv").write_text(f"id,tags,checked\n{cell},cat,x\n")
        assert "could be any of the rows" in run("record job back.csv", 1)
    Path("back.csv").write_text("id,tags,checked\n7,cat,x\n1.00E+05,dog,x\n'9,,x\n")
    run("record job back.csv")
    assert recorded() == {"007": "cat", "1e5": "dog", "9": ""}


def test_the_workbook_is_ready_to_work_in(run, sheet):
    run("next job --rows 5 -o sheet.xlsx")
    assert read("sheet.xlsx").equals(sheet)
    rows, instructions = openpyxl.load_workbook("sheet.xlsx").worksheets
    assert rows.freeze_panes == "A2"
    assert rows["B2"].alignment.wrap_text
    assert rows["E2"].number_format == "@"
    assert [cell.value for cell in instructions["A"]][-3:] == LABELS


# People's work is never lost


def test_no_step_overwrites_answers(run, sheet):
    run(START)
    write(sheet.assign(checked="x"), "sheet.csv")
    assert "not recorded" in run("next job -o sheet.csv", 1)
    run("record job sheet.csv")
    write(sheet.assign(checked="x", tags="cat|dog|sea lion"), "changed.csv")
    write(sheet.assign(checked="x", tags="typo"), "faulty.csv")

    before = {path: path.read_bytes() for path in Path().glob("[!.]*")}
    assert "holds people's answers" in run(START, 1)
    assert "not overwritten" in run(f"start scores.csv {TARGETS} -o changed.csv", 1)
    for path in ("changed.csv", "faulty.csv", "scores.csv"):
        assert "not overwritten" in run(f"next job -o {path}", 1)
    for step in ("next", "result"):
        assert "is an input" in run(f"{step} job -o job", 1)
    assert before == {path: path.read_bytes() for path in before}

    run("next job -o sheet.csv")
    assert set(read("sheet.csv")["id"]).isdisjoint(sheet["id"])


def test_answers_are_kept_if_the_learning_fails(run, monkeypatch):
    def fail(*_):
        raise MemoryError

    write_scores()
    run(f"{START} --recalibrator none --measure none")
    run("next job -o sheet.csv")
    write(read("sheet.csv").assign(checked="x"), "sheet.csv")
    with monkeypatch.context() as patch:
        patch.setattr(Learning, "following", fail)
        assert "The answers are saved" in run("record job sheet.csv", 1)
    n_first = len(read("sheet.csv"))
    assert len(recorded()) == n_first

    # `next` learns, and must save that it asked for more rows.
    run("next job --rows 1 -o sheet.csv")
    write(read("sheet.csv").assign(checked="x"), "sheet.csv")
    run("record job sheet.csv")
    assert len(recorded()) == n_first + 1


# It stops in the middle of writing the job, until a line comes in.
PAUSING_RECORD = """
import sys, zipfile
from labelsure._cli.main import main

def pausing_close(archive, close=zipfile.ZipFile.close):
    if archive.mode == "w" and archive.fp:
        print("writing", flush=True)
        sys.stdin.readline()
    close(archive)

zipfile.ZipFile.close = pausing_close
sys.exit(main(["backlog", "record", "job", sys.argv[1]]))
"""
# It says when it has found the job locked.
WAITING_RECORD = """
import logging, sys
from labelsure._cli.main import main

logging.getLogger("filelock").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("filelock").setLevel(logging.DEBUG)
sys.exit(main(["backlog", "record", "job", sys.argv[1]]))
"""


def process(script, path):
    command = [sys.executable, "-c", script, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_kill_during_record_leaves_the_job_whole(run, sheet):
    write(sheet[:2].assign(checked="x"), "one.csv")
    write(sheet[2:].assign(checked="x"), "two.csv")
    run("record job one.csv")
    with process(PAUSING_RECORD, "two.csv") as killed:
        assert killed.stdout.readline() == "writing\n"
        killed.kill()
    assert set(recorded()) == set(sheet["id"][:2])
    run("record job two.csv")
    assert set(recorded()) == set(sheet["id"])


def test_two_records_at_once_both_count(sheet):
    write(sheet[:2].assign(checked="x"), "one.csv")
    write(sheet[2:].assign(checked="x"), "two.csv")
    with process(PAUSING_RECORD, "one.csv") as first:
        assert first.stdout.readline() == "writing\n"
        with process(WAITING_RECORD, "two.csv") as second:
            # Without a lock it would end here, and the first would then overwrite its answers.
            next((line for line in second.stdout if "waiting" in line), None)
            first.communicate("\n")
            second.communicate()
    assert (first.returncode, second.returncode) == (0, 0)
    assert set(recorded()) == set(sheet["id"])
