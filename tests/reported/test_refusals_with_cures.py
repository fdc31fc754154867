"""Files that people bring: each is read right, or refused with one cause and a cure that works."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import labelsure
from labelsure import GuaranteeError, GuaranteeWarning
from labelsure._cli.main import main
from labelsure.datasets import load_file

LABELS = ["rust", "dent", "crack"]
TARGETS = "--precision 0.85 --recall 0.85 --recalibrator none --measure none"
COMMANDS = ["certify", "audit", "calibrate"]
CLEAN = "scores.csv --labels truth.csv"


def draw(seed, n_rows=600, labels=LABELS, separation=3.0):
    """Calibrated scores and their truth."""
    rng = np.random.default_rng(seed)
    Y = rng.random((n_rows, len(labels))) < 0.3
    logits = separation * (rng.normal(size=Y.shape) + separation * (Y - 0.5)) + np.log(0.3 / 0.7)
    index = pd.Index([f"part{seed}-{row}" for row in range(n_rows)], name="id")
    scores = pd.DataFrame(1 / (1 + np.exp(-logits)), index, labels).round(6)
    return scores, pd.DataFrame(Y.astype(int), index, labels)


class Shell:
    """Runs one command on new rows. `audit` and `calibrate` take the policy in old.ls."""

    def __init__(self, command, capsys):
        self.command = command
        self.capsys = capsys

    def run(self, line):
        status = main(shlex.split(line))
        return status, *self.capsys.readouterr()

    def start(self, files=CLEAN):
        if self.command != "certify":
            status, _, errors = self.run(f"certify {files} {TARGETS} -o old.ls")
            assert status == 0, errors

    def on(self, files):
        Path("new.ls").unlink(missing_ok=True)
        lines = {
            "certify": f"certify {files} {TARGETS} -o new.ls",
            "audit": f"audit old.ls {files}",
            "calibrate": f"calibrate old.ls {files} -o new.ls",
        }
        return self.run(lines[self.command])

    def result(self, files):
        _, output, errors = self.on(files)
        assert "error" not in errors
        assert "85%" in output
        return output

    def refusal(self, files):
        status, output, errors = self.on(files)
        assert status == 1
        assert not output
        assert not Path("new.ls").exists()
        return errors.partition("error: ")[2]


def write(scores, truth):
    scores.to_csv("scores.csv")
    truth.to_csv("truth.csv")
    return scores, truth


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=COMMANDS)
def shell(request, capsys):
    return Shell(request.param, capsys)


@pytest.fixture
def rows(shell):
    """New rows in the clean files, and a policy from earlier ones."""
    write(*draw(0))
    shell.start()
    return write(*draw(1))


@pytest.mark.parametrize(
    ("label", "score", "flags"),
    [("label", "model_score", ""), ("is_bad", "output", ""), ("y", "p", "--features p")],
)
def test_one_score_is_paired_with_one_label(shell, label, score, flags):
    def write_both(seed):
        scores, truth = write(*draw(seed, labels=[label]))
        truth.assign(**{score: scores[label]}).to_csv("both.csv")

    write_both(0)
    shell.start()
    write_both(1)
    expected = shell.result(CLEAN)

    write_both(0)
    shell.start(f"both.csv --labels {label} {flags}")
    write_both(1)
    flags = flags if shell.command == "certify" else ""
    assert shell.result(f"both.csv --labels {label} {flags}") == expected


def test_a_policy_of_one_label_answers_by_the_score_and_not_by_the_truth(capsys):
    shell = Shell("audit", capsys)
    scores, truth = draw(0, labels=["label"])
    truth.assign(output=scores["label"]).to_csv("both.csv")
    shell.start("both.csv --labels label")
    Path("later.csv").write_text("id,label,output\na,0,0.9999\nb,1,0.0001\n")
    assert shell.run("predict old.ls later.csv -o answers.csv")[0] == 0
    assert pd.read_csv("answers.csv")["label"].tolist() == [1, 0]


def test_one_label_among_several_scores_needs_a_choice():
    Path("both.csv").write_text("id,bad,first,other\na,1,0.9,0.4\nb,0,0.2,0.3\n")
    with pytest.raises(ValueError, match=r"'first', 'other' .* Choose its column with features"):
        load_file("both.csv", "bad", probabilities=True)
    data = load_file("both.csv", "bad", probabilities=True, features="other")
    assert data.X.tolist() == [[0.4], [0.3]]


def test_the_score_of_a_label_that_was_left_out_is_not_paired_with_another():
    scores, truth = draw(0, 30)
    write(scores[["dent"]], truth)
    with pytest.raises(ValueError, match="none of the scores 'dent' is named after a label"):
        load_file("scores.csv", "truth.csv", probabilities=True, label_columns="rust")


@pytest.mark.parametrize("has_unsure", [False, True])
def test_minus_one_for_no(shell, has_unsure):
    write(*draw(0))
    shell.start(f"{CLEAN} --missing-labels ignore")
    _, truth = write(*draw(1))
    is_unsure = has_unsure & (np.random.default_rng(0).random(truth.shape) < 0.05)
    files = CLEAN + (" --missing-labels ignore" if shell.command == "certify" else "")
    truth.mask(is_unsure).to_csv("truth.csv")
    expected = shell.result(files)

    signed = (2 * truth - 1).mask(is_unsure, 0)
    signed.to_csv("truth.csv")
    for given in CLEAN, files:
        message = shell.refusal(given)
        assert "If -1 means no, write 0 in its place" in message
        assert ("0 means unsure" in message) == has_unsure
        assert "--unknown-value" in message

    signed.mask(signed == 0).replace(-1, 0).to_csv("truth.csv")
    assert shell.result(files) == expected


def test_minus_one_for_unknown_in_most_cells_is_read_once_it_is_named():
    Path("rows.csv").write_text("size,rust,dent\n1.5,1,-1\n2.5,-1,0\n")
    options = {"labels": ["rust", "dent"], "missing_labels": "ignore"}
    with pytest.raises(ValueError, match="say so with unknown_values"):
        load_file("rows.csv", **options)
    Y = load_file("rows.csv", unknown_values=[-1], **options).Y
    np.testing.assert_array_equal(Y, [[1, np.nan], [np.nan, 0]])


def test_minus_one_for_no_in_python():
    scores, truth = draw(0)
    with pytest.raises(ValueError, match="If -1 means no, write 0"):
        labelsure.certify(scores, 2 * truth - 1, precision=0.85)


@pytest.mark.parametrize(
    ("yes", "no"), [("Present", "Absent"), ("ja", "nein"), ("si", "no"), (2, 1)]
)
def test_other_words_for_yes_and_no(shell, rows, yes, no):
    expected = shell.result(CLEAN)
    worded = rows[1].map({1: yes, 0: no}.get)
    worded.to_csv("truth.csv")
    assert "Write 1 where a row has the label, and 0" in shell.refusal(CLEAN)
    (worded == yes).astype(int).to_csv("truth.csv")
    assert shell.result(CLEAN) == expected


def test_other_words_for_one_label(shell):
    write(*draw(0, labels=["rust"]))
    shell.start()
    scores, truth = draw(1, labels=["rust"])
    write(scores, truth.map({1: "seen", 0: "clear"}.get))
    assert "'clear', 'seen'. Write 1 where" in shell.refusal(CLEAN)


def test_other_words_beside_one_score_and_beside_features():
    Path("both.csv").write_text("id,state,p\na,seen,0.9\nb,clear,0.2\n")
    with pytest.raises(ValueError, match="Write 1 where"):
        load_file("both.csv", "state", probabilities=True)
    Path("sizes.csv").write_text("id,size\na,3\nb,4\n")
    Path("truth.csv").write_text("id,rust,dent\na,seen,clear\nb,clear,clear\n")
    with pytest.raises(ValueError, match="Write 1 where"):
        load_file("sizes.csv", "truth.csv")


def test_a_third_word_may_mean_unknown():
    Path("rows.csv").write_text("size,rust,dent\n1.5,1,0\n2.5,0,1\n3.5,maybe,1\n")
    with pytest.raises(ValueError, match=r"line 4.*unknown_values=\['maybe'\]"):
        load_file("rows.csv", ["rust", "dent"])
    data = load_file(
        "rows.csv", ["rust", "dent"], missing_labels="ignore", unknown_values=["maybe"]
    )
    np.testing.assert_array_equal(data.Y[:, 0], [1, 0, np.nan])


def long_form(scores):
    return scores.reset_index().melt("id", var_name="label", value_name="score")


@pytest.mark.parametrize("form", ["wide", "long and indented", "deep"])
def test_rows_under_a_key_of_a_json_object(shell, rows, form):
    expected = shell.result(CLEAN)
    table = long_form(rows[0]) if form.startswith("long") else rows[0].reset_index()
    records = table.to_dict("records")
    wrapped = {"version": 2, "parts": records}
    key = "parts"
    if form == "deep":
        wrapped = {"body": wrapped}
        key = "body.parts"
    Path("scores.json").write_text(json.dumps(wrapped, indent=1 if "indented" in form else None))
    files = "scores.json --labels truth.csv"
    assert f"under '{key}'. Save the list of rows alone" in shell.refusal(files)

    Path("scores.json").write_text(json.dumps(records))
    cured = load_file("scores.json", "truth.csv", probabilities=True)
    np.testing.assert_array_equal(pd.DataFrame(cured.X, columns=cured.label_names)[LABELS], rows[0])
    assert shell.result(files) == expected


def test_a_json_object_that_is_one_row_is_read():
    row = {"id": "a", "tags": ["rust"], "seen": [{"label": "rust", "score": 0.75}]}
    Path("row.json").write_text(json.dumps(row))
    assert load_file("row.json", "tags", probabilities=True).X.tolist() == [[0.75]]


@pytest.mark.parametrize("is_deep", [False, True])
def test_nested_scores(shell, rows, is_deep):
    expected = shell.result(CLEAN)
    with Path("scores.jsonl").open("w") as file:
        for name, row in rows[0].iterrows():
            records = [{"Kind": label, "Certainty": score} for label, score in row.items()]
            nested = {"Faults": records} if is_deep else records
            print(json.dumps({"id": name, "Labels": nested}), file=file)
    message = shell.refusal("scores.jsonl --labels truth.csv")
    assert "'Labels' holds nested records" in message
    assert "the header id,label,score" in message
    assert not re.search("[Rr]ename|no header|no column", message)

    long_form(rows[0]).to_csv("scores.csv", index=False)
    assert shell.result(CLEAN) == expected


def with_shards_swapped(scores):
    """The rows 201 to 400 of 600 are another's."""
    return scores.iloc[np.r_[:200, 300:400, 200:300, 400:600]]


def test_shards_out_of_order(shell, rows):
    expected = shell.result(CLEAN)
    scores, truth = rows
    with_shards_swapped(scores).to_csv("scores.csv", index=False)
    truth.to_csv("truth.csv", index=False)
    message = shell.refusal(CLEAN)
    assert "paired wrongly" in message
    assert "--precision" not in message
    first, last = map(int, re.findall(r"row (\d+)", message))
    assert first == pytest.approx(201, abs=25)
    assert last == pytest.approx(400, abs=25)

    scores.to_csv("scores.csv", index=False)
    assert shell.result(CLEAN) == expected


@pytest.fixture(scope="module")
def policy():
    return labelsure.certify(*draw(0), precision=0.85, recall=0.85)


def test_identifiers_mend_shards_out_of_order():
    scores, truth = draw(1)
    write(with_shards_swapped(scores), truth)
    data = load_file("scores.csv", "truth.csv", probabilities=True)
    np.testing.assert_array_equal(data.Y, with_shards_swapped(truth))


def test_a_mispaired_stretch_with_identifiers_is_only_warned_of(policy):
    scores, truth = draw(1)
    with pytest.warns(GuaranteeWarning, match="paired wrongly"):
        labelsure.audit(policy, with_shards_swapped(scores).set_axis(truth.index), truth)


def test_a_mispaired_stretch_of_top_scores_is_refused():
    scores, truth = draw(1)
    top_scores = sparse.csr_array(with_shards_swapped(scores.where(scores > 0.01, 0)).to_numpy())
    with pytest.raises(GuaranteeError, match="paired wrongly"):
        labelsure.certify(top_scores, truth.to_numpy(), precision=0.85)


@pytest.mark.parametrize("order", ["score", "label", "doubt", "drift", "stratum"])
@pytest.mark.filterwarnings("error:.*paired wrongly")
def test_rows_in_a_telling_order_are_not_taken_for_mispaired(order):
    scores, truth = draw(1, 3000)
    P, Y = scores.to_numpy(copy=True), truth.to_numpy(copy=True)
    strata = None
    if order == "drift":
        P[2000:], Y[2000:] = draw(2, 1000, separation=1.5)
    if order == "stratum":
        P[2800:] = P[:200] * 0.999
        strata = np.arange(3000) >= 2800
    keys = {"score": P[:, 0], "label": Y @ [4, 2, 1], "doubt": np.abs(P - 0.5).min(axis=1)}
    rows = np.argsort(keys.get(order, np.arange(3000)), kind="stable")
    certified = labelsure.certify(P[rows], Y[rows], precision=0.7, strata=strata)
    assert "70%" in str(certified)


@pytest.mark.parametrize("command", ["audit", "calibrate"])
def test_own_answers_as_truth(command, capsys):
    shell = Shell(command, capsys)
    write(*draw(0, 1500, separation=2))
    shell.start()
    _, truth = write(*draw(1, 1500, separation=2))
    expected = shell.result(CLEAN)

    assert shell.run("predict old.ls scores.csv -o answers.csv")[0] == 0
    answers = pd.read_csv("answers.csv", index_col="id")[LABELS]
    answers.where(answers.isin([0, 1]), truth).to_csv("sheet.csv")
    message = shell.refusal("scores.csv --labels sheet.csv")
    assert "own answers" in message
    assert "spot checks" in message
    assert shell.result(CLEAN) == expected


def test_scores_cut_at_a_threshold_as_truth(shell, rows):
    (rows[0] > 0.5).astype(int).to_csv("truth.csv")
    assert re.search("own answers|cut at a threshold", shell.refusal(CLEAN))


def test_repeated_rows(shell, rows):
    expected = shell.result(CLEAN)
    scores, truth = rows
    repeats = np.repeat(np.arange(len(scores)), 3)
    write(scores.iloc[repeats], truth.iloc[repeats])
    message = shell.refusal(CLEAN)
    assert "1,800 rows hold only 600 items" in message
    assert "--groups" in message
    assert "groups" in shell.result(f"{CLEAN} --id id --groups id")

    for name in "scores.csv", "truth.csv":
        pd.read_csv(name).drop_duplicates("id").to_csv(name, index=False)
    assert shell.result(CLEAN) == expected


@pytest.mark.parametrize(
    ("line", "cure"),
    [("b,1,5,0,1", "Put quotes around"), ("a note", "remove it if it is no row")],
)
def test_a_line_of_another_width_gets_the_cure_that_suits_it(line, cure):
    Path("rows.csv").write_text(f"id,size,rust,dent\na,1,0,1\n{line}\nc,2,1,0\nd,3,1,1\ne,4,0,0\n")
    with pytest.raises(ValueError, match=f"line 3.*{cure}"):
        load_file("rows.csv", ["rust", "dent"])


def test_a_long_truth_that_lacks_most_rows():
    draw(0, 6)[0].set_axis(pd.Index(list("abcdef"), name="id")).to_csv("scores.csv")
    lines = "id,label\na,rust\na,dent\nx,crack\ny,rust\nz,rust\n"
    Path("truth.csv").write_text(lines)
    with pytest.raises(ValueError, match="Add a line with an empty label"):
        load_file("scores.csv", "truth.csv", probabilities=True)
    Path("truth.csv").write_text(lines + "b,\nc,\nd,\ne,\nf,\n")
    data = load_file("scores.csv", "truth.csv", probabilities=True, unscored="drop")
    assert data.Y.sum(axis=1).tolist() == [2, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("name", "features"), [("risk_score", None), ("output", "output")])
def test_one_score_is_paired_with_the_one_label_of_another_file(name, features):
    scores, truth = draw(0, 30, labels=["rust"])
    write(scores.set_axis([name], axis=1), truth)
    data = load_file("scores.csv", "truth.csv", probabilities=True, features=features)
    assert data.label_names == ["rust"]
    np.testing.assert_array_equal(data.X, scores)


def test_a_stretch_on_which_the_model_is_always_wrong_fails_the_audit(policy):
    scores, truth = draw(1)
    Y = truth.to_numpy(copy=True)
    Y[:200] = 1 - Y[:200]
    assert labelsure.audit(policy, scores.to_numpy(), Y).outcome == "failed"
