"""Files as people keep them, each with its right value."""

import re
from pathlib import Path

import numpy as np
import pytest

from labelsure import GuaranteeError
from labelsure.datasets import load_file

CASES = Path(__file__).with_name("cases")


@pytest.fixture(autouse=True)
def _in_the_folder(monkeypatch):
    monkeypatch.chdir(CASES)


def rows(Y):
    return " ".join("".join(map(str, row)) for row in Y.tolist())


@pytest.mark.parametrize(
    ("name", "labels", "options", "names", "Y"),
    [
        ("tags-bar.csv", "findings", {}, "effusion,mass", "11 00 01"),
        ("tags-list.csv", "genre", {}, "Comedy,Drama,Science Fiction", "011 100 000"),
        ("tags-numbers.tsv", "tags", {"columns": ["text", "tags", "id"]}, "4,25,27", "101 010 001"),
        ("tags-space.csv", "tags", {"label_separator": " "}, "haze,road,water", "011 100 001"),
        ("rows.jsonl", None, {}, "bread,oven", "11 00"),
        ("fasttext.txt", None, {}, "bread,knives,oven", "101 010"),
        ("sparse.svm", None, {}, "0,1,2", "101 010 000"),
        ("sparse-with-header.txt", None, {}, "0,1,2", "101 010 001"),
        ("total-is-a-name.csv", ["cat", "dog"], {}, "cat,dog", "10 01 11"),
        ("stray-quote.tsv", ["cat", "dog"], {}, "cat,dog", "01 10 01 10 01 10"),
    ],
)
def test_labels(name, labels, options, names, Y):
    data = load_file(name, labels, **options)
    assert (",".join(data.label_names), rows(data.Y)) == (names, Y)


@pytest.mark.parametrize(
    ("stem", "P", "Y", "note"),
    [
        ("ids", [[0.9, 0.1], [0.2, 0.8], [0.7, 0.6]], "10 01 11", "joined by 'pmid' and 'id'"),
        ("long", [[0.9, 0.2], [0.1, 0.7]], "10 11", "a line per row and label"),
    ],
)
def test_scores_beside_a_file_of_truth(stem, P, Y, note):
    data = load_file(f"{stem}-scores.csv", f"{stem}-truth.csv", probabilities=True)
    assert (data.X.tolist(), rows(data.Y)) == (P, Y)
    assert re.search(note, repr(data))


def test_a_wider_truth_needs_its_labels_chosen():
    files = "wider-scores.csv", "wider-truth.csv"
    with pytest.raises(GuaranteeError, match=r"'fracture'.*ignore_columns"):
        load_file(*files, probabilities=True)
    data = load_file(*files, probabilities=True, ignore_columns="fracture")
    assert (data.X.tolist(), rows(data.Y)) == ([[0.8, 0.1], [0.3, 0.6]], "10 01")
    assert re.search(r"(?s)'fracture'.*has \(1\) are left out", repr(data))


def test_scores_and_truth_side_by_side():
    data = load_file("side-by-side.csv", probabilities=True)
    assert (data.label_names, rows(data.Y)) == (["cat", "dog"], "10 01")
    assert data.X.tolist() == [[0.9, 0.2], [0.3, 0.6]]


@pytest.mark.parametrize(
    ("name", "labels", "options", "features"),
    [
        ("leftover-tags.csv", ["cat", "dog"], {}, ["size"]),
        ("two-unicode-forms.csv", ["cat", "dog"], {}, ["town=málaga", "town=oslo", "size"]),
        ("tags-list.csv", "genre", {}, ["plot"]),
        (
            "mixed-features.csv",
            ["cat", "dog"],
            {"features": ["smoker"]},
            ["smoker=daily", "smoker=none", "smoker=weekly"],
        ),
    ],
)
def test_features(name, labels, options, features):
    assert load_file(name, labels, **options).feature_names == features


def test_unknown_labels():
    data = load_file("unknown-labels.csv", ["edema", "mass"], missing_labels="ignore")
    np.testing.assert_array_equal(data.Y, [[1, np.nan], [np.nan, 0], [np.nan, 1]])


@pytest.mark.parametrize(
    ("name", "labels", "options", "cause"),
    [
        ("patients-scores.csv", "patients-truth.csv", {"probabilities": True}, "line 2.*differs"),
        ("tags-space.csv", "tags", {}, "label_separator"),
        ("tags-numbers.tsv", "tags", {}, "columns="),
        ("mixed-features.csv", ["cat", "dog"], {"features": ["grade"]}, "'N' is not a number"),
        ("unknown-labels.csv", ["edema", "mass"], {}, "missing_labels"),
    ],
)
def test_what_has_two_readings_is_refused(name, labels, options, cause):
    with pytest.raises(ValueError, match=cause):
        load_file(name, labels, **options)


def test_feet_and_inches_are_no_number():
    data = load_file("mixed-features.csv", ["cat", "dog"], features=["height"])
    assert data.feature_names[0] == "height=5'04"


def test_free_text_as_the_labels_is_refused(write):
    lines = "".join(f"{row % 7},sentence{row}\n" for row in range(3000))
    with pytest.raises(ValueError, match="3,000 labels for 3,000 rows"):
        load_file(write(f"size,note\n{lines}", "notes.csv"), "note")


@pytest.mark.parametrize(
    ("attribute", "data", "cause"),
    [
        ("size numeric", "{1 2,1 3}", "line 5"),
        ("size numeric", "1,2,{0.5}", "weight"),
        ("bag relational\n@attribute x numeric\n@end bag", "1,'2'", "'bag' is a relational"),
        ("day date yyyy-MM-dd", "1,2020-01-01\n0,2020-01-01", "date attribute 'day' repeats"),
    ],
)
def test_arff_that_cannot_be_read_names_the_feature(attribute, data, cause, write):
    text = f"@relation 'r -C 1'\n@attribute cat {{0,1}}\n@attribute {attribute}\n@data\n{data}\n"
    with pytest.raises(ValueError, match=cause):
        load_file(write(text, "data.arff"))
