import csv
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from labelsure import LabelsureWarning
from labelsure.datasets import _delimited, _regular_csv, load_csv, load_file
from labelsure.datasets._formats import read_table, read_tables
from labelsure.datasets._table import Table

CLEAN = "id,size,colour,cat,dog\n007,1.5,red,1,0\nb,1234.25,green,0,1\nc,-0.125,red,1,1\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
X = [[1.5, 0, 1], [1234.25, 1, 0], [-0.125, 0, 1]]
Y = [[1, 0], [0, 1], [1, 1]]
LABELS = ["cat", "dog"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        GERMAN,
        "sep=;\n" + GERMAN.replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"').replace("-0.125", "\u221212.5%"),
        "Pets, by size\n\n" + CLEAN,
        "Pets,,,,\n,,,,\n" + CLEAN.replace("\nb", "\n,,,,\n\nb") + ",,,,\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("id", "ID").replace("cat", "Cat").replace("red,1,1", "Red,TRUE,yes"),
        CLEAN.replace("id", ""),
        CLEAN.replace("\n", ",checked\n"),
        CLEAN.replace("\nc", "\nid,size,colour,cat,dog\nc"),
    ],
)
def test_every_way_of_saving_gives_the_same_data(write, text):
    data = load_csv(write(text), LABELS)
    assert (data.X.tolist(), data.Y.tolist(), data.ids) == (X, Y, ["007", "b", "c"])
    assert data.feature_names == ["size", "colour=green", "colour=red"]


def test_another_encoding_is_asked_for_and_then_read(write):
    for encoding in "cp1252", "utf-16":
        path = write(CLEAN.replace("size", "größe").encode(encoding))
        with pytest.raises(ValueError, match="not utf-8 text"):
            load_csv(path, LABELS)
        assert load_csv(path, LABELS, encoding=encoding).feature_names[0] == "größe"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_labels_in_utf_16_without_its_mark_are_refused(write, encoding):
    truth = write("id,tags\na,cat\nb,dog".encode(encoding), "truth.csv")
    with pytest.raises(ValueError, match="not utf-8 text"):
        load_file(write("x\n1\n2\n"), truth)


def test_two_files_are_joined_by_identifier_and_probabilities_by_name(write):
    scores = write("p_dog,id,ward,p_cat\n0.1,a,x,0.9\n0.8,b,y,0.3\n")
    truth = write("id;cat;dog\nb;0;1\na;1;0\n", "truth.csv")
    data = load_csv(scores, truth, probabilities=True, text_columns=["ward"])
    assert (data.X.tolist(), data.Y.tolist()) == ([[0.9, 0.1], [0.3, 0.8]], [[1, 0], [0, 1]])
    assert (data.ids, data.texts) == (["a", "b"], {"ward": ["x", "y"]})


def test_a_column_of_notes_among_the_labels_is_left_out_by_name(write):
    truth = write("cat,remarks\n1,blurred\n0,\n", "truth.csv")
    with pytest.warns(LabelsureWarning, match="left out 'remarks'"):
        data = load_csv(write("x\n1\n2\n"), truth)
    assert (data.label_names, data.Y.tolist()) == (["cat"], [[1], [0]])


def test_a_missing_feature_is_nan(write):
    data = load_csv(write("x,colour,cat\n,red,1\nNA,,0\n2,red,1\n"), ["cat"])
    np.testing.assert_array_equal(data.X, [[np.nan, 1], [np.nan, np.nan], [2, 1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (CLEAN.split("\n")[0], "no rows"),
        (CLEAN.split("\n", 1)[1], "line 1: this is data"),
        (CLEAN.replace("dog", "cow"), "no column 'dog'"),
        (CLEAN.replace("size", "cat"), "'cat' appears twice"),
        (CLEAN + "d,1,red,2,0\n", "line 5, column 'cat': '2' is not a label"),
        (CLEAN + "d,1,red,,0\n", "line 5, column 'cat': '' is not a label"),
        (CLEAN + "d,big,red,1,0\n", "line 5, column 'size': 'big' is not a number"),
        (CLEAN + "d,1,red,1\n", "line 5: it has 4 cells"),
        (CLEAN + "Total,1,red,1,1\n", "row of totals"),
        (GERMAN + "d;2.5;red;1;1\n", "does not use the decimal mark"),
        ("x;cat;dog\n1,234;1;0\n", "ambiguous"),
        ("x;cat;dog\n950;0;1\n1.234;1;0\n", "ambiguous"),
        ("cat,dog,price\n" + "".join(f"1,0,${n}.50\n" for n in range(30)), "plain numbers"),
    ],
)
def test_a_bad_file_names_the_cause(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        load_csv(write(text), LABELS)


@pytest.mark.parametrize(
    ("scores", "truth", "cause"),
    [
        ("id,cat\na,0.5\nb,0.5\n", "id,cat\na,1\nc,0\n", "only one of the two files: 'b', 'c'"),
        ("id,cat\na,0.5\nb,0.5\n", "id,cat\na,1\na,0\n", "'a' repeats"),
        ("cat\n0.5\n0.5\n", "cat\n1\n", "1 rows of labels, for 2"),
        ("cat\n0.5\n1.5\n", "cat\n1\n0\n", "line 3, column 'cat': '1.5' is not a probability"),
        ("cat\n0.5\n0.5\n", "cat,dog\n1,yes\n0,maybe\n", "column 'dog': 'maybe'"),
        ("cow\n0.5\n", "cat\n1\n", "'cow' is named after a label.*'cat'. Choose its column"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(write, scores, truth, cause):
    with pytest.raises(ValueError, match=cause):
        load_csv(write(scores), write(truth, "truth.csv"), probabilities=True)


@pytest.mark.parametrize(
    ("scores", "truth"),
    [
        ("cat,file\n0.9,a\n0.2,b\n", "id,cat\nb,0\na,1\n"),
        ("cat,file\n0.9,a\n0.2,b\n", "cat,file\n0,b\n1,a\n"),
        (",scan,cat\n0,a,0.9\n1,b,0.2\n", ",scan,cat\n0,b,0\n1,a,1\n"),
        ("case,cat\n71,0.9\n72,0.2\n", "Case,cat\n72,0\n71,1\n"),
    ],
)
def test_files_are_joined_by_any_identifier_that_they_share(write, scores, truth):
    data = load_csv(write(scores), write(truth, "truth.csv"), probabilities=True)
    assert (data.X.tolist(), data.Y.tolist()) == ([[0.9], [0.2]], [[1], [0]])


def test_hard_predictions_are_not_taken_for_the_probabilities_beside_them(write):
    truth = write("cat\n1\n0\n", "truth.csv")
    scores = write("cat,cat_prob\n1,0.9\n0,0.2\n")
    with (
        pytest.warns(LabelsureWarning, match="read from 'cat_prob'"),
        pytest.raises(ValueError, match="'cat' holds yes and no"),
    ):
        load_csv(scores, truth, probabilities=True)
    data = load_csv(scores, truth, probabilities=True, ignore_columns="cat")
    assert data.X.tolist() == [[0.9], [0.2]]
    with pytest.raises(ValueError, match="any of 'old_cat', 'new_cat'"):
        load_csv(write("old_cat,new_cat\n0.1,0.9\n0.3,0.2\n"), truth, probabilities=True)


def test_a_copy_of_a_label_or_a_numbered_identifier_is_no_feature(write):
    table = write("case_id,x,cat,dog\n7,3,1,1\n8,4,0,1\n")
    data = load_csv(table, write("cat,dog\n1,0\n0,1\n", "truth.csv"))
    assert (data.feature_names, data.ids) == (["x", "dog"], ["7", "8"])


def test_no_row_is_mistaken_for_a_header_or_a_total(write):
    data = load_csv(write("grade,x\ngood,1\naverage,2\n"), write("0,1\n0,1\n1,1\n", "truth.csv"))
    assert data.Y.tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize("bad", ["inf", "1.5"])
def test_a_bad_probability_beside_the_truth_is_refused_and_hides_no_label(tmp_path, bad):
    lines = ["p_cat,p_dog,true_cat,true_dog", f"{bad},0.2,1,0", *["0.7,0.4,0,1"] * 5]
    (path := tmp_path / "both.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="line 2, column 'p_cat'"):
        load_file(path, probabilities=True)


@pytest.mark.parametrize("error", ["#DIV/0!", "about 0.5"])
def test_an_error_beside_the_truth_is_a_missing_score_and_hides_no_label(tmp_path, error):
    lines = ["p_cat,p_dog,true_cat,true_dog", f"{error},0.2,1,0", *["0.7,0.4,0,1"] * 5]
    (path := tmp_path / "both.csv").write_text("\n".join(lines))
    data = load_file(path, probabilities=True)
    np.testing.assert_array_equal(data.X[:2], [[np.nan, 0.2], [0.7, 0.4]])


def test_a_full_stop_or_wide_letters_make_no_new_tag_or_category(tmp_path):
    lines = ["town,tags", "Oslo,food", "Oslo.,food.", "\uff2fslo,food", "Rome,sport", "Rome,sport"]
    (path := tmp_path / "rows.csv").write_text("\n".join(lines), encoding="utf-8")
    data = load_file(path, "tags")
    assert data.label_names == ["food", "sport"]
    assert data.X.tolist() == data.Y.tolist() == [[1, 0]] * 3 + [[0, 1]] * 2


@pytest.fixture
def _small_blocks(monkeypatch):
    """Makes a file of a few kilobytes large, so that it takes the fast path."""
    monkeypatch.setattr(_delimited, "BLOCK_CHARACTERS", 1500)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("row", [0, 450, 899])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("1696000000.123456", "1696000000.000010"),
        ("12.345678", "12.000010"),
        ("0.25", "0.50"),
        ("0,25", "0,50"),
        ("0.25", ""),
        ("1", "007"),
        ("1", "1.0"),
        ("0", "+1"),
        ("0.5", "9007199254740993"),
        ("1e-5", "1E5"),
    ],
)
def test_codes_stay_as_written_wherever_they_stand_in_a_large_file(write, usual, odd, row):
    codes = [usual] * row + [odd] + [usual] * (899 - row)
    path = write("id;ward;cat\n" + "".join(f"{code};{code};1\n" for code in codes))
    data = load_file(path, ["cat"], features=["id"], text_columns=["ward"])
    assert data.texts["ward"] == read_table(path, "utf-8").texts(0) == codes
    numbers = [float(code.replace(",", ".") or "nan") for code in codes]
    np.testing.assert_allclose(data.X[:, 0], numbers, rtol=1e-15)
    blocks = list(read_tables(path, "utf-8", None, "features"))
    assert [cell for block in blocks for cell in block.texts(1)] == codes
    assert np.concatenate([block.lines for block in blocks]).tolist() == list(range(2, 902))
    assert any(block.is_numeric(2) for block in blocks)  # Only the fast path gives numbers.


@pytest.mark.usefixtures("_small_blocks")
def test_identifiers_that_are_one_number_but_two_texts_are_joined_apart(write):
    ids = [f"0.{row}" for row in range(1, 900)]  # With 0.1, 0.10 and 0.100.
    scores = write("id,cat\n" + "".join(f"{key},{row / 1000}\n" for row, key in enumerate(ids)))
    lines = [f"{key},{row % 2}\n" for row, key in enumerate(ids)]
    data = load_file(scores, write("id,cat\n" + "".join(lines[::-1]), "t.csv"), probabilities=True)
    assert (data.ids, data.Y[:, 0].tolist()) == (ids, [row % 2 for row in range(899)])
    assert data.X[:, 0].tolist() == [row / 1000 for row in range(899)]


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("odd", ["", "NA", "007", '"a,b"', " c "])
def test_a_wide_file_gives_the_cells_that_were_written(write, monkeypatch, at_once, odd):
    monkeypatch.setattr(_regular_csv, "_WIDE", 50)
    P = np.random.default_rng(0).random((260, 60))
    rows = [[f"r{row}", *(f"{p:.3f}" for p in P[row])] for row in range(len(P))]
    rows[230][0] = odd
    path = write("\n".join(map(",".join, [["id", *(f"p_{j}" for j in range(60))], *rows])))
    table = Table.joined(list(read_tables(path, "utf-8", None, "features", at_once=at_once)))
    rows[230][0] = odd.strip('" ')
    assert table.numbers(range(1, 61)).tolist() == [list(map(float, row[1:])) for row in rows]
    assert [table.texts(j) for j in range(61)] == list(map(list, zip(*rows, strict=True)))
    assert table.frame["p_0"].dtype == float  # So it took the fast path.


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("n_rows", [150, 200, 350, 900])
@pytest.mark.parametrize("blank_lines", [0, 4000])
def test_totals_are_refused_wherever_the_last_block_ends(write, n_rows, blank_lines):
    rows = "".join(f"r{row},0.25,1\n" for row in range(n_rows))
    path = write(f"id,x,cat\n{rows}Total,{n_rows / 4},{n_rows}\n" + "\n" * blank_lines)
    with pytest.raises(ValueError, match=f"line {n_rows + 2}: remove this row of totals"):
        list(read_tables(path, "utf-8", None, "features"))


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("odd", ["0.50", "50%", " 0.5"])
def test_an_irregular_block_among_regular_ones_keeps_its_numbers_and_texts(write, odd):
    cells = ["0.250"] * 500 + [odd] + ["0.750"] * 500
    lines = [f"r{row},{cell},{cell},{row % 2}" for row, cell in enumerate(cells)]
    path = write("\n".join(["id,x,ward,cat", *lines[:500], ",,,", *lines[500:]]))
    data = load_file(path, ["cat"], text_columns=["ward"])
    assert data.X[:, 0].tolist() == [0.25] * 500 + [0.5] + [0.75] * 500
    assert data.texts["ward"] == [cell.strip() for cell in cells]
    assert data.Y[:, 0].tolist() == [row % 2 for row in range(1001)]


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("blank", ["", " ", ",,"])
def test_rows_keep_their_cells_and_lines_among_blank_lines(tmp_path, at_once, line_end, blank):
    is_row = np.random.default_rng(0).random(1200) < 0.9
    rows = [f"r{row},0.{row:04},{row % 2}" for row in range(1200)]
    lines = ["", "id,x,cat", *np.where(is_row, rows, blank), blank, ""]
    path = tmp_path / "rows.csv"
    path.write_bytes(line_end.join(lines).encode())

    blocks = list(read_tables(path, "utf-8", None, "features", at_once=at_once))
    table = Table.joined(blocks)
    expected = [line.split(",") for line in np.compress(is_row, rows)]
    assert table.lines.tolist() == (np.flatnonzero(is_row) + 3).tolist()
    assert [table.texts(j) for j in range(3)] == list(map(list, zip(*expected, strict=True)))
    if not blank:
        assert "x" in table.spellings  # So it took the fast path.


@pytest.mark.usefixtures("_small_blocks")
def test_a_blank_line_in_a_quoted_cell_of_a_large_file_is_kept(write):
    rows = [f"r{row},0.25,word" for row in range(900)]
    rows[500] = 'r500,0.25,"two\n\nparagraphs"'
    table = read_table(write("\n".join(["id,x,note", *rows])), "utf-8")
    assert table.texts(2)[500] == "two\n\nparagraphs"
    assert table.lines.tolist() == [*range(2, 503), *range(505, 904)]


@pytest.mark.usefixtures("_small_blocks")
def test_totals_below_a_blank_line_of_a_large_file_are_refused_though_they_are_means(write):
    rows = "".join(f"r{row},0.25,1\n" for row in range(900))
    with pytest.raises(ValueError, match="line 903: remove this row of totals"):
        read_table(write(f"id,x,cat\n{rows}\ntotal,0.25,1\n"), "utf-8")


def test_rows_are_joined_as_a_search_for_each_would_join_them(write):
    rng, outcomes = np.random.default_rng(0), set()
    header = ",".join(["id", *(f"line{line}" for line in range(6))])
    one_hot = [",".join(map(str, row)) for row in np.eye(6, dtype=int)]  # It tells a truth's line.

    def joined_lines(ids, keys):
        scores = write("\n".join([header, *(f"r{name}" + ",0.5" * 6 for name in ids)]), "p.csv")
        lines = [f"r{key},{one_hot[line]}" for line, key in enumerate(keys)]
        truth = write("\n".join([header, *lines]), "y.csv")
        data = load_file(scores, truth, probabilities=True, id_column="id", unscored="drop")
        return data.Y.argmax(axis=1).tolist()

    for _ in range(200):
        ids, keys = (rng.integers(7, size=rng.integers(1, n)).tolist() for n in (4, 7))
        pairs_up = len(set(ids)) == len(ids) and len({*ids, *keys}) == len(set(keys)) == len(keys)
        if pairs_up:
            assert joined_lines(ids, keys) == list(map(keys.index, ids))
        elif ids != keys:
            with pytest.raises(ValueError, match=r"repeats|only one of"):
                joined_lines(ids, keys)
        outcomes.add(pairs_up)
    assert outcomes == {False, True}


def assert_is_read_back(folder, labels, ids, **how_to_write):
    P = np.array([[0.75, 0.5], [0.25, 0.0625], [0.5, 0.875]])[:, : len(labels)]
    for name, values in ("p.csv", P), ("y.csv", P > 0.3):
        frame = pd.DataFrame(values, index=ids, columns=labels).rename_axis("id")
        frame.to_csv(folder / name, index=bool(ids), **how_to_write)
    data = load_file(folder / "p.csv", folder / "y.csv", probabilities=True)
    assert (data.label_names, data.ids) == (labels, ids)
    assert (data.X.tolist(), data.Y.tolist()) == (P.tolist(), (P > 0.3).tolist())


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize(("separator", "other"), list(permutations(",;\t|", 2)))
def test_another_separator_may_stand_in_names_and_cells(tmp_path, separator, other, quoting):
    name = f"a{other}b"
    for labels in [name], [name, "c"], ["c", f"{name}{other}d"], [name, f"c{other}d"]:
        for ids in ["r", "s", "t"], [f"r{other}1", f"s{other}2", f"t{other}3"]:
            assert_is_read_back(tmp_path, labels, ids, sep=separator, quoting=quoting)
    assert_is_read_back(tmp_path, [name, "c"], None, sep=separator, quoting=quoting)


@pytest.mark.parametrize("other", ",;\t|")
def test_a_separator_may_stand_in_the_name_of_a_lone_column(tmp_path, other):
    assert_is_read_back(tmp_path, [f"a{other}b"], None)


@pytest.mark.parametrize("other", ";|")
@pytest.mark.parametrize("rows", [["a?b", "a?b", "b?a"], ["a?b", "c?d", "e", "f?g", "f?g"]])
def test_a_lone_column_of_tags_is_not_parted_into_columns(write, rows, other):
    truth = write("\n".join(["tags", *rows]).replace("?", other), "truth.csv")
    data = load_file(write("x\n" + "1.5\n" * len(rows)), truth)
    tags = [{data.label_names[j] for j in np.flatnonzero(row)} for row in data.Y]
    assert tags == [set(row.split("?")) for row in rows]


@pytest.mark.parametrize("title", ["", "Scores\n", "Scores; all | new, too\n\n"])
def test_a_decimal_comma_beside_a_comma_in_a_name_is_no_separator(write, title):
    scores = write(title + "id;a, b;c, d;e;f\nr;0,5;0,25;0;1\ns;0,75;0,5;1;0\nt;0,5;0,5;1;0\n")
    data = load_file(scores, ["e", "f"])
    assert data.feature_names == ["a, b", "c, d"]
    assert data.X.tolist() == [[0.5, 0.25], [0.75, 0.5], [0.5, 0.5]]
