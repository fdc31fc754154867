"""Truths that list other rows than the scores, or say more than their tags."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy import sparse

from labelsure import GuaranteeError, LabelsureWarning
from labelsure.datasets import load_file

pytestmark = pytest.mark.filterwarnings("error")
TRUTHS = {
    "tags": "clip,site,species\nc1,n,wren\nc2,s,robin|wren\nc3,n,robin\nc4,e,\n",
    "long": "clip,site,species\nc1,n,wren\nc2,s,robin\nc2,s,wren\nc3,n,robin\nc4,e,\n",
    "wide": "clip,site,wren,robin\nc1,n,1,0\nc2,s,1,1\nc3,n,0,1\nc4,e,0,0\n",
    "long, 0 and 1": "clip,site,species,heard\nc1,n,wren,1\nc1,n,robin,0\nc2,s,wren,1\n"
    "c2,s,robin,1\nc3,n,wren,0\nc3,n,robin,1\nc4,e,wren,0\nc4,e,robin,0\n",
}


@pytest.fixture(autouse=True)
def _among_the_cases(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("cases"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def scored(scores, truth, **options):
    return load_file(scores, truth, probabilities=True, **options)


def column(data, table, label):
    dense = table.toarray() if sparse.issparse(table) else table
    return dense[:, data.label_names.index(label)].tolist()


def test_rows_with_no_detection_are_kept_dropped_or_refused():
    with pytest.raises(GuaranteeError, match=r"2 rows .* 'c2', 'c4'.*unscored"):
        scored("cut-scores.csv", "cut-truth.csv")
    assert scored("cut-scores.csv", "cut-truth.csv", unscored="drop").ids == ["c1", "c3"]
    data = scored("cut-scores.csv", "cut-truth.csv", unscored="zero")
    assert data.ids == ["c1", "c2", "c3", "c4"]
    assert (data.Y.multiply(data.X).count_nonzero(), data.Y.sum()) == (2, 4)


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
@pytest.mark.parametrize(
    "scores",
    [
        "clip,species,confidence\nc1,wren,0.8\nc1,robin,0.3\nc3,robin,0.6\n",
        "clip,species,confidence\nc1,wren,0.8\nc3,robin,0.6\n",
        "clip,site,start,species,confidence\nC1,n,0,wren,0.8\nC3,n,3,robin,0.6\n",
    ],
)
def test_every_form_of_truth_gives_its_unscored_rows_and_their_strata(scores, truth, write):
    files = write(scores, "s.csv"), write(truth, "t.csv")
    with pytest.raises(GuaranteeError, match="unscored"):
        scored(*files, text_columns="site")
    data = scored(*files, text_columns="site", unscored="zero")
    assert data.texts == {"site": ["n", "s", "n", "e"]}
    assert column(data, data.X, "wren") == [0.8, 0, 0, 0]
    assert column(data, data.Y, "wren") == [1, 1, 0, 0]
    assert column(data, data.Y, "robin") == [0, 1, 1, 0]


@pytest.mark.parametrize(("header", "middle"), [("clip,species,score", "wren,"), ("clip,wren", "")])
def test_a_detector_of_one_species(header, middle, write):
    write(header + "".join(f"\nc{i},{middle}0.7" for i in range(0, 40, 2)), "s.csv")
    write("clip,wren" + "".join(f"\nc{i},{int(i < 30)}" for i in range(40)), "t.csv")
    with pytest.raises(GuaranteeError, match="20 rows"):
        scored("s.csv", "t.csv")
    data = scored("s.csv", "t.csv", unscored="zero")
    assert (data.X[:, 0].tolist(), data.Y[:, 0].tolist()) == ([0.7, 0] * 20, [1] * 30 + [0] * 10)


@pytest.mark.parametrize(
    "scores",
    [
        "clip;wren;robin\nc3;0,2;0,6\nc1;0,8;0,3\n",
        "clip,label,score\nc3,wren,0.2\nc3,robin,0.6\nc1,wren,0.8\nc1,robin,0.3\n",
    ],
)
def test_complete_scores_are_quiet_and_may_still_get_zeros(scores, write):
    assert scored(write(scores, "s.csv"), "cut-truth.csv").ids == ["c3", "c1"]
    data = scored("s.csv", "cut-truth.csv", unscored="zero")
    wren = dict(zip(data.ids, column(data, data.X, "wren"), strict=True))
    assert wren == {"c1": 0.8, "c2": 0, "c3": 0.2, "c4": 0}


def test_what_unscored_cannot_do(write):
    write("clip,site,species,score\nc1,n,wren,0.8\nc3,s,robin,0.6\n", "s.csv")
    with pytest.raises(ValueError, match=r"'site'\. Add that column to cut-truth"):
        scored("s.csv", "cut-truth.csv", unscored="zero", text_columns="site")
    with pytest.raises(ValueError, match="'zero' or 'drop'"):
        scored("s.csv", "cut-truth.csv", unscored="keep")
    with pytest.raises(ValueError, match="not features"):
        load_file("s.csv", "cut-truth.csv", unscored="zero")


@pytest.mark.parametrize(
    "text", [None, "c1,wren|robin\r\nc3,robin\r\n", "c2\trobin\nc1\twren\nc1\trobin\nc3\trobin\n"]
)
def test_a_truth_with_no_header_keeps_its_first_line(text, write):
    data = scored("cut-scores.csv", write(text) if text else "bare-truth.tsv", unscored="zero")
    assert column(data, data.Y, "wren")[data.ids.index("c1")] == 1
    assert column(data, data.Y, "robin") == [1] * (3 if text and "c2" in text else 2)


def test_columns_of_truth_with_no_header_are_refused(write):
    with pytest.raises(ValueError, match="no header: 'c1'"):
        scored("cut-scores.csv", write("c1,1,0\nc3,0,1\n", "t.csv"))


def test_one_tag_on_every_row_is_refused_and_the_cure_works(write):
    for name in "accept-reject.jsonl", write("size,label,ok\n1.5,cat,1\n2.5,cat,0\n", "d.csv"):
        with pytest.raises(ValueError, match="every row has the one tag"):
            load_file(name, "label")
    rows = pd.read_json("accept-reject.jsonl", lines=True).query("answer != 'ignore'")
    rows = rows.assign(label=rows.label.where(rows.answer == "accept"))
    rows.drop(columns="answer").to_csv("cured.csv", index=False)
    assert load_file("cured.csv", "label", features="text").Y.tolist() == [[1], [0], [1]]


def test_rejected_tags_among_several_are_refused_and_the_cure_works(write):
    write("clip,label,answer\nc1,wren,accept\nc3,robin,reject\n", "t.csv")
    with pytest.raises(GuaranteeError, match="'answer' says 'reject'"):
        scored("cut-scores.csv", "t.csv")
    lines = "clip,label,answer\nc1,wren,accept\nc3,robin,accept\nc3,{},reject\n"
    with pytest.raises(GuaranteeError, match="'answer' says 'reject'"):
        scored("cut-scores.csv", write(lines.format("wren"), "t.csv"))
    data = scored("cut-scores.csv", write(lines.format(""), "t.csv"), ignore_columns="answer")
    assert column(data, data.Y, "wren") == [1, 0]


def test_two_labellers_are_joined_with_a_warning(write):
    write("id,size\n1,0.5\n2,1.5\n", "d.csv")
    with pytest.warns(LabelsureWarning, match="differ in 'labeller'"):
        data = load_file("d.csv", "two-labellers.csv")
    confirmed = load_file("d.csv", "two-labellers.csv", label_columns="tags")
    assert data.Y.tolist() == confirmed.Y.tolist() == [[0, 1, 1], [1, 0, 0]]
    with pytest.raises(ValueError, match="'labeller' must be the same"):
        load_file("d.csv", "two-labellers.csv", text_columns="labeller")


@pytest.mark.parametrize("header", [None, "clip,top1,top1_prob,top2,top2_prob"])
def test_ranked_columns_are_refused_and_the_long_form_works(header, write):
    first, body = Path("ranked-columns.csv").read_text().split("\n", 1)
    with pytest.raises(ValueError, match=r"id,label,score .* c1,wren,0\.82"):
        scored(write(f"{header or first}\n{body}", "s.csv"), "bird-truth.csv")
    write("id,label,score\nc1,wren,0.82\nc1,robin,0.31\nc3,robin,0.67\nc3,wren,0.05\n", "s.csv")
    assert scored("s.csv", "bird-truth.csv").X.tolist() == [[0.82, 0.31], [0.05, 0.67]]


def test_repeated_pairs_are_refused_and_the_highest_works():
    with pytest.raises(ValueError, match=r"'wren' is given twice for 'c1'\. Keep the highest"):
        scored("repeated-pairs.csv", "bird-truth.csv")
    lines = pd.read_csv("repeated-pairs.csv").sort_values("confidence", ascending=False)
    lines.drop_duplicates(["clip", "species"]).to_csv("s.csv", index=False)
    data = scored("s.csv", "bird-truth.csv")
    assert (column(data, data.X, "wren"), column(data, data.X, "robin")) == (
        [0.82, 0],
        [0.31, 0.67],
    )


@pytest.mark.parametrize(
    ("one", "zero"), [("1.00", "0.00"), ("1E+00", "0E+00"), ("1,00", "0,00"), ("1.000e+00", "0")]
)
def test_truth_in_any_notation_is_a_label(one, zero, write):
    write(f"clip;wren;robin\nc1;{one};0\nc3;{zero};1\n", "t.csv")
    write("clip,wren,robin\nc1,0.8,0.3\nc3,0.2,0.6\n", "s.csv")
    write(f"true_a;true_b;p_a;p_b\n{one};0;80%;30%\n{zero};1;20%;60%\n", "both.csv")
    for data in scored("s.csv", "t.csv"), load_file("s.csv", "t.csv"), scored("both.csv", None):
        assert data.Y.tolist() == [[1, 0], [0, 1]]


def test_a_column_wins_over_a_file_of_its_name(write):
    write("size,tags\n1.5,cat\n2.5,dog\n", "rows.csv")
    write("cow,hen\n1,0\n0,1\n", "tags")
    assert load_file("rows.csv", "tags").label_names == ["cat", "dog"]
    assert load_file("rows.csv", "./tags", features="size").label_names == ["cow", "hen"]


def test_long_scores_in_any_order_of_columns_and_beside_remarks(write):
    write("species,clip,score\nwren,c1,0.8\nrobin,c1,0.3\nrobin,c3,0.6\n", "turned.csv")
    write("clip,species,note,score\nc1,wren,,0.8\nc1,robin,far,0.3\nc3,robin,,0.6\n", "noted.csv")
    write("clip,species,note\nc1,wren,loud\nc3,robin,\n", "t.csv")
    for name in "turned.csv", "noted.csv":
        data = scored(name, "t.csv")
        assert (data.ids, column(data, data.X, "robin")) == (["c1", "c3"], [0.3, 0.6])


def test_two_columns_that_could_be_the_label_are_refused_and_the_cure_works(write):
    text = "clip,latin,common,score\nc1,troglodytes,wren,0.8\nc1,erithacus,robin,0.3\n"
    with pytest.raises(ValueError, match="Call its column 'label'"):
        scored(write(text, "s.csv"), "bird-truth.csv")
    data = scored(write(text.replace("common", "label"), "s.csv"), "bird-truth.csv")
    assert data.X.tolist() == [[0.8, 0.3]]


def test_a_label_called_confidence_makes_no_long_table(write):
    write("id,ward,joy,confidence\na,north,0.8,0.3\nb,south,0.1,0.6\n", "s.csv")
    data = scored("s.csv", write("id,joy,confidence\na,1,0\nb,0,1\n", "t.csv"))
    assert data.X.tolist() == [[0.8, 0.3], [0.1, 0.6]]
