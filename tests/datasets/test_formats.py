"""The format, and the order of rows and columns, change nothing."""

import json
import re
import zipfile
from collections import UserList
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from sklearn.svm import LinearSVC

from labelsure import LabelsureWarning, RiskController, VerdictClassifier, save
from labelsure._cli.main import main
from labelsure.datasets import _delimited, load_file
from samples import problem

CASES = Path(__file__).with_name("cases")


def npz(frame, path):
    ids, names = frame["id"].to_numpy(str), [name for name in frame if name != "id"]
    np.savez(path, table=frame[names].to_numpy(), label_names=names, id=ids)


def arff(frame, path):
    kinds = (f"@attribute '{name}' {'string' if name == 'id' else 'numeric'}\n" for name in frame)
    path.write_text(
        f"@relation r\n{''.join(kinds)}@data\n{frame.to_csv(header=False, index=False)}"
    )


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.set_index("id").to_parquet(path),
    "feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "npz": npz,
}


@pytest.mark.parametrize("scores_as", [*WRITERS, "arff"])
@given(
    st.sampled_from(list(WRITERS)), st.sampled_from(["wide", "tags", "long"]), st.integers(0, 99)
)
def test_any_table_in_any_format_and_order_gives_the_same_model(
    tmp_path_factory, scores_as, truth_as, shape, seed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("files")
    _, Y, P = problem(30, 3, seed)
    P, Y[0] = P.round(4), 1
    names, ids = ["cat", "big dog", "émeu"], pd.Index([f"r{i}" for i in range(30)], name="id")
    scores, truth = pd.DataFrame(P, ids, names), pd.DataFrame(Y, ids, names)
    if shape == "tags" and truth_as != "npz":
        truth = truth.apply(lambda row: "|".join(row.index[row == 1]), axis=1).to_frame("tags")
    if shape == "long" and scores_as not in ("npz", "arff"):
        scores = scores.melt(var_name="label", value_name="score", ignore_index=False)
    paths = folder / f"scores.{scores_as}", folder / f"truth.{truth_as}"
    for frame, path, suffix in zip((scores, truth), paths, (scores_as, truth_as), strict=True):
        frame = frame.reset_index().sample(frac=1, random_state=rng)
        WRITERS.get(suffix, arff)(frame.sample(frac=1, axis=1, random_state=rng), path)

    def verdicts(P, Y, order):
        model = VerdictClassifier("precomputed", calibration_size=0).fit(P, Y, label_names=order)
        new = pd.DataFrame(np.linspace(0, 1, 90).reshape(30, 3), columns=names)
        return model.calibrate(P, Y).predict_verdicts(new, 0.3, as_frame=True)[names]

    data = load_file(*paths, probabilities=True)
    assert verdicts(data.X, data.Y, data.label_names).equals(verdicts(P, Y, names))


def test_bare_arrays_are_paired_in_order(tmp_path):
    _, Y, P = problem(30)
    np.save(tmp_path / "p.npy", P)
    np.save(tmp_path / "y.npy", Y)
    data = load_file(tmp_path / "p.npy", tmp_path / "y.npy", probabilities=True)
    assert (data.X.tolist(), data.Y.tolist()) == (P.tolist(), Y.tolist())


@pytest.mark.parametrize(
    "line", ["r,0.5,1", "", ",,", "id,p,y", '"a,b",50%,yes', '"a\nb",0.5,1', "007,0.5", "r,x,1"]
)
def test_blocks_through_pandas_equal_the_plain_reader(line, write, monkeypatch):
    lines = [f"00{row},{row / 1001},{row % 2}" for row in range(1000)]
    path = write("\n".join(["id,p,y", *lines[:700], line, *lines[700:]]), "data.csv")

    def outcome():
        try:
            data = load_file(path, ["y"])
        except ValueError as error:
            return str(error)
        return data.ids, data.X.round(13).tolist(), data.Y.tolist()

    expected, through_pandas, calls = outcome(), pd.read_csv, []
    monkeypatch.setattr(_delimited, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(pd, "read_csv", lambda *a, **k: calls.append(1) or through_pandas(*a, **k))
    assert outcome() == expected
    monkeypatch.setattr(_delimited, "_is_large_and_plain", lambda *_: False)  # Block by block.
    assert outcome() == expected
    assert calls


def tags_of(data):
    return [[data.label_names[j] for j in np.flatnonzero(row)] for row in data.Y]


def workbook(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl"])
def test_a_decimal_comma_in_a_text_does_not_change_the_numbers_beside_it(suffix, tmp_path):
    columns = {"x": [1.234, "0,5", 2.5, None, 7], "z": [1.234] * 5, "tags": [*"ababa"]}
    WRITERS[suffix](pd.DataFrame(columns), path := tmp_path / f"rows.{suffix}")
    np.testing.assert_array_equal(load_file(path).X.T, [[1.234, 0.5, 2.5, np.nan, 7], [1.234] * 5])


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "=A2"])
def test_an_excel_error_is_refused_among_tags_and_is_empty_elsewhere(cell, tmp_path):
    path = workbook(tmp_path / "a.xlsx", ["x", "tags"], [1, "a|b"], [2, cell], [3, "a"])
    with pytest.raises(ValueError, match=r"line 3, column 'tags' holds (the error #|a formula)"):
        load_file(path)
    data = load_file(workbook(path, ["x", "tags"], [1.5, "a"], [cell, "b"]))
    np.testing.assert_array_equal(data.X, [[1.5], [np.nan]])
    assert "counts as empty" in repr(data)


def test_an_error_is_refused_in_csv_and_in_a_line_per_label(write, tmp_path):
    with pytest.raises(ValueError, match="line 3, column 'tags' holds #REF!"):
        load_file(write("x,tags\n1,a\n2,#REF!\n", "a.csv"))
    rows = ["id", "label"], ["r", "a"], ["r", "b"], ["s", "#REF!"]
    with pytest.raises(ValueError, match="line 4, column 'label' holds the error #REF!"):
        load_file(write("id,x\nr,1\ns,2\n", "a.csv"), workbook(tmp_path / "a.xlsx", *rows))


@pytest.mark.parametrize(("stored", "tags"), [("b", ["b"]), ("", [])])
def test_a_formula_gives_its_stored_value(stored, tags, tmp_path):
    path = workbook(tmp_path / "a.xlsx", ["x", "tags"], [1, "a"], [2, "=Z9"])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            cell = f'<c r="B3" t="str"><f>Z9</f><v>{stored}</v></c>'.encode()
            new.writestr(name, re.sub(rb'<c r="B3">.*?</c>', cell, old.read(name)))
    assert tags_of(load_file(tmp_path / "b.xlsx")) == [["a"], tags]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_passed_over(state, tmp_path):
    book = openpyxl.load_workbook(workbook(path := tmp_path / "a.xlsx", ["x", "tags"], [1, "a"]))
    hidden = book.create_sheet("old", 0)
    hidden.append(["x", "tags"])
    hidden.append([2, "b"])
    hidden.sheet_state, book.active = state, 1
    book.save(path)
    assert tags_of(load_file(path)) == [["a"]]


@pytest.mark.parametrize("comment", [None, "made today"])
@pytest.mark.parametrize("name", ["a.svm", "a.txt"])
@pytest.mark.parametrize("empty", range(3))
def test_svmlight_keeps_a_row_with_nothing(empty, name, comment, tmp_path):
    X, Y = np.arange(1.0, 7).reshape(3, 2), np.ones((3, 2), int)
    X[empty] = Y[empty] = 0
    dump_svmlight_file(X, Y, str(tmp_path / name), multilabel=True, comment=comment)
    data = load_file(tmp_path / name)
    assert (data.X.toarray().tolist(), data.Y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    ("text", "X"),
    [
        ("0 0:1.0E-4 # one\r\n1 1:2\r\n\r\n", [[1e-4, 0], [0, 2]]),
        ("3 2 2\n0 0:1\n1 1:2\n\n", [[1, 0], [0, 2], [0, 0]]),
        ("2 2 2\n0 0:1\n\n1 1:2\n\n", [[1, 0], [0, 2]]),
        ("0,1\n1 1:2\n", [[0, 0], [0, 2]]),
    ],
)
def test_svmlight_in_a_text_file(text, X, write):
    assert load_file(write(text)).X.toarray().tolist() == X


@pytest.mark.filterwarnings("always:The model was fitted without column names")
def test_svmlight_suits_liblinear(tmp_path, capsys):
    X, Y, _ = problem(120, 2)
    dump_svmlight_file(X, Y, path := str(tmp_path / "a.svm"), multilabel=True)
    data = load_file(path)
    assert data.X.indices.dtype == data.X.indptr.dtype == np.int32
    save(RiskController(LinearSVC()).fit(data.X, data.Y), tmp_path / "m")
    assert main(["predict", str(tmp_path / "m"), path]) == 0
    assert len(capsys.readouterr().out.splitlines()) >= 120


@pytest.mark.parametrize(
    "text",
    [
        "__label__a one\rtwo\n__label__b three\n",
        "one\rtwo __label__a\r\nthree __label__b\r\n",
        "__label__a one two\r__label__b three\r",
    ],
)
def test_a_carriage_return_in_fasttext_is_a_space(text, write):
    data = load_file(write(text))
    assert (list(data.X["text"]), tags_of(data)) == (["one two", "three"], [["a"], ["b"]])


UNUSED = {
    "image": [{"bytes": bytes([200, row]) * 200, "path": f"{row}.png"} for row in range(2)],
    "blob": [b"\xff" * 300, b"\xfe" * 300],
    "boxes": [[[1, 2], [3]], [[4, 5], [6]]],
    "objects": [[{"label": [1], "score": 0.5}], [{"label": [2, 3], "score": 0.1}]],
    "meta": [{"when": pd.Timestamp("2024-01-01"), "parts": ["u", "v"]}, None],
}


@pytest.mark.parametrize("name", UNUSED)
def test_columns_that_are_not_used_may_hold_anything(name, tmp_path):
    columns = {"p_a": [0.9, 0.2], "p_b": [0.1, 0.7], "tags": [["a"], ["b"]], name: UNUSED[name]}
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    data = load_file(path, probabilities=True)
    assert (data.X.tolist(), tags_of(data)) == ([[0.9, 0.1], [0.2, 0.7]], [["a"], ["b"]])
    _, Y, P = problem(60, 2)
    model = RiskController("precomputed")
    model.fit(pd.DataFrame(P, columns=["p_a", "p_b"]), Y, label_names=["a", "b"])
    answers = model.predict_labels(pd.read_parquet(path), 0.3)
    assert answers.tolist() == model.predict_labels(data.X, 0.3).tolist()
    if name in ("image", "blob"):
        assert load_file(path).feature_names == ["p_a", "p_b"]


@pytest.mark.parametrize("index", ["id", ["id", "x"]])
def test_an_index_that_is_also_a_column(index, tmp_path):
    frame = pd.DataFrame({"id": ["r", "s"], "x": [1.5, 2.5], "tags": ["a", "b"]})
    frame.set_index(index, drop=False).to_parquet(tmp_path / "a.parquet")
    data = load_file(tmp_path / "a.parquet")
    assert (data.ids, data.X.tolist()) == (["r", "s"], [[1.5], [2.5]])


def test_an_object_with_one_list_is_that_list():
    expected = [["Damage", "Delivery"], ["Billing"], ["Billing", "Delivery"]]
    assert tags_of(load_file(CASES / "choices.csv", "topic")) == expected


def test_records_are_refused_with_their_fields():
    with pytest.raises(ValueError, match=r"line 1.*the fields 'uri', 'label'"):
        load_file(CASES / "record-tags.jsonl", "subjects")


@pytest.mark.parametrize(
    "cell", ['{"a": 1, "b": 0}', "[{'name': 'a'}]", '[["a", "b"]]', '{"all": [{"name": "a"}]}']
)
def test_what_is_no_list_of_names_is_refused(cell, tmp_path):
    pd.DataFrame({"x": [1, 2], "tags": ["a", cell]}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=r"line 3.*Keep only the name"):
        load_file(tmp_path / "a.csv")


def test_na_is_a_tag_where_the_file_shows_it(write):
    for other in "EU|NA", '"[""EU"", ""NA""]"':
        alone = "NA" if "|" in other else '"[""NA""]"'
        data = load_file(write(f"x,tags\n1,{alone}\n2,{other}\n3,\n4,EU\n", "a.csv"))
        assert tags_of(data) == [["NA"], ["EU", "NA"], [], ["EU"]]
    with pytest.warns(LabelsureWarning, match="line 2.*'NA' is read as no label"):
        assert tags_of(load_file(write("x,tags\n1,NA\n2,EU\n", "a.csv"))) == [[], ["EU"]]


def test_a_list_of_scores_is_named_by_the_list_of_labels(write):
    truth = CASES / "bird-truth.csv"
    data = load_file(CASES / "parallel-lists.jsonl", truth, probabilities=True)
    assert (data.label_names, data.X.tolist()) == (["wren", "robin"], [[0.82, 0.31], [0.05, 0.67]])
    with pytest.raises(ValueError, match="needs --labels"):
        load_file(CASES / "parallel-lists.jsonl", probabilities=True)
    rows = [{"id": i, "labels": [b], "scores": [0.8]} for i, b in [("c1", "wren"), ("c3", "robin")]]
    top = load_file(write(json.dumps(rows), "top.json"), truth, probabilities=True)
    assert (top.label_names, top.X.toarray().tolist()) == (["robin", "wren"], [[0, 0.8], [0.8, 0]])


def test_what_hugging_face_gives_equals_the_clean_arrays():
    _, Y, P = problem(200, 3)
    names = np.array(["a", "b", "c"])
    records = [[{"label": str(names[j]), "score": p[j]} for j in np.argsort(-p)] for p in P]
    zero_shot = [{"sequence": "", "labels": ["c", "b", "a"], "scores": list(p[::-1])} for p in P]
    tags = UserList(names[row == 1].tolist() for row in Y)  # Like a Column, only a Sequence.

    def fitted(X, Y, **options):
        return VerdictClassifier("precomputed", random_state=0).fit(X, Y, **options)

    expected = fitted(P, Y, label_names=list("abc")).predict_verdicts(P, 0.3).tolist()
    for X in UserList(records), pa.array(records), pa.table({"out": records}), zero_shot:
        assert (model := fitted(X, tags)).predict_verdicts(X, 0.3).tolist() == expected
    for one in records[0], zero_shot[0]:
        assert model.predict_verdicts(one, 0.3).tolist() == expected[:1]
