"""Files that would void a promise or cannot be read. Each test then follows the advice."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from labelsure import GuaranteeError
from labelsure.datasets import load_file

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan
CARS = [[0.8, 0.55], [0, 0], [0.65, 0]]
WRITERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.fixture(autouse=True)
def _among_the_cases(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("cases"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def scored(scores, truth=None, **options):
    return load_file(scores, truth, probabilities=True, **options)


def holds(table, values):
    np.testing.assert_allclose(table.toarray() if sparse.issparse(table) else table, values)


def saved(name, **columns):
    WRITERS[name.split(".")[1]](pd.DataFrame(columns), name)
    return name


@pytest.mark.parametrize("form", [None, *WRITERS, "texts", "long", "no key"])
def test_null_is_unknown_and_an_empty_list_is_no_label(form, write):
    truth, ids = "pending-truth.jsonl", ["p3", "p2", "p1", "p0"]
    if form in WRITERS:
        truth = saved(f"t.{form}", id=ids, labels=[["spam"], [], None, ["scam"]])
    elif form == "texts":
        truth = saved("t.parquet", id=ids, labels=["spam", "", None, "scam"])
    elif form == "long":
        truth = saved("t.jsonl", id=[*ids, "p0"], label=["spam", "", None, "scam", ""])
    elif form:
        truth = write(Path(truth).read_text().replace(', "labels": null', ""), "t.jsonl")
    with pytest.raises(GuaranteeError, match=r"is null.*missing_labels.*write \[\]"):
        scored("pending-scores.csv", truth)
    data = scored("pending-scores.csv", truth, missing_labels="ignore")
    holds(data.Y, [[1, 0], [NAN, NAN], [0, 0], [0, 1]])


def test_null_beside_features_or_in_rows_that_are_left_out(write):
    saved("d.jsonl", size=[1.5, 2.5, 3.5], tags=[["a"], None, ["b"]])
    with pytest.raises(GuaranteeError, match="line 2, column 'tags' is null"):
        load_file("d.jsonl")
    holds(load_file("d.jsonl", missing_labels="ignore").Y, [[1, 0], [NAN, NAN], [0, 1]])
    write(Path("d.jsonl").read_text().replace("null", "[]"), "d.jsonl")
    holds(load_file("d.jsonl").Y, [[1, 0], [0, 0], [0, 1]])
    write("id,scam,spam\np3,0.2,0.7\np0,0.9,0.1\n", "s.csv")
    holds(scored("s.csv", "pending-truth.jsonl").Y, [[0, 1], [1, 0]])


def test_a_null_vector_of_labels_is_unknown():
    truth = saved("t.jsonl", id=["p0", "p1", "p2", "p3"], y=[[1, 0], None, [0, 0], [0, 1]])
    holds(load_file("pending-scores.csv", truth, missing_labels="ignore").Y[1], [NAN, NAN])


def detector(n_rows, are_labels_alike):
    random = np.random.default_rng(0)
    P = random.beta(0.6, 1.5, (n_rows, 3))
    Y = random.random(P.shape) < (0.3 if are_labels_alike else P)
    ids = pd.Index([f"r{row}" for row in range(n_rows)], name="id")
    pd.DataFrame(1 * Y, ids, list("abc")).to_csv("wide.csv")
    tags = [(row, tag) for row, y in zip(ids, Y, strict=True) for tag in np.array(list("abc"))[y]]
    long = pd.DataFrame(tags, columns=["id", "label"])
    long.to_csv("long.csv", index=False)
    long.groupby("id").label.agg("|".join).reindex(ids).to_csv("tags.csv")
    return pd.DataFrame(P, ids, list("abc")), Y


@pytest.mark.parametrize("truth", ["wide.csv", "tags.csv"])
@pytest.mark.parametrize("sign", ["above a cut", "no random part"])
def test_a_wide_file_of_only_the_rows_where_something_was_found(sign, truth):
    P, Y = detector(1500, are_labels_alike=sign == "above a cut")
    is_found = P.max(axis=1) > 0.5 if sign == "above a cut" else P.a > 0.43
    P[is_found].to_csv("s.csv")
    with pytest.raises(GuaranteeError, match=f"{sign}.*unscored"):
        scored("s.csv", truth)
    holds(scored("s.csv", truth, unscored="drop").Y, Y[is_found])
    data = scored("s.csv", truth, unscored="zero")
    holds(data.Y, Y)
    holds(data.X, P.mul(is_found, axis=0))


@pytest.mark.parametrize("truth", ["wide.csv", "tags.csv", "long.csv"])
def test_one_truth_serves_many_random_parts(truth):
    P, Y = detector(1000, are_labels_alike=False)
    for seed, size in enumerate([30, 100, 200, 500, 900]):
        (part := P.sample(size, random_state=seed)).to_csv("s.csv")
        holds(scored("s.csv", truth).Y, Y[P.index.get_indexer(part.index)])


@pytest.mark.parametrize(
    "text",
    [
        "id,tags,answer\na1,Car|Dog,accept\na2,{0},reject\na3,Car,accept\n",
        "id,tags,accepted\na1,Car|Dog,True\na2,{0},False\na3,Car,True\n",
        "id,Car,Dog,answer\na1,1,1,accept\na2,{1},0,Rejected\na3,1,0,accept\n",
    ],
)
def test_rejected_tags_in_a_truth_of_their_own(text, write):
    with pytest.raises(GuaranteeError, match=r"says '(reject|False|Rejected)'.*Empty the tag"):
        scored("nothing-found.jsonl", write(text.format("Car|Dog", 1), "t.csv"))
    data = scored(
        "nothing-found.jsonl",
        write(text.format("", 0), "t.csv"),
        ignore_columns=["answer", "accepted"],
    )
    holds(data.Y, [[1, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize("mark", ["x", "X", "\u2713", "present", "2"])
def test_a_scored_label_with_marks_is_not_dropped(mark, write):
    text = "id,scam,spam\np0,1,{1}\np1,1,{1}\np2,0,{1}\np3,0,{0}\n"
    with pytest.raises(ValueError, match="column 'spam'"):
        scored("pending-scores.csv", write(text.format(mark, ""), "t.csv"))
    data = scored("pending-scores.csv", write(text.format(1, 0), "t.csv"))
    holds(data.Y, [[1, 0], [1, 0], [0, 0], [0, 1]])
    with pytest.raises(ValueError, match="Write 1 where"):
        load_file("pending-scores.csv", write(text.format("x", ""), "t.csv"))


def test_scores_with_no_truth_are_left_out_only_when_asked(write):
    write("id,scam\np0,1\np1,1\np2,0\np3,0\n", "t.csv")
    with pytest.raises(ValueError, match=r"'spam' in the scores.*label_columns.*features"):
        scored("pending-scores.csv", "t.csv")
    for option in "label_columns", "features":
        holds(scored("pending-scores.csv", "t.csv", **{option: "scam"}).X.T, [[0.9, 0.8, 0.1, 0.2]])


@pytest.mark.parametrize(("tag", "n_rows"), [("nocall", 1), ("No Finding", 1), ("quiet", 5)])
def test_a_tag_that_never_has_a_score(tag, n_rows, write):
    write("id,label,score\na,wren,0.8\nb,jay,0.7\n", "s.csv")
    text = "id,tags\na,wren\nb,jay\n" + "".join(f"c{i},{tag}\n" for i in range(n_rows))
    options = {"unscored": "zero", "label_separator": "|"}
    with pytest.raises(GuaranteeError, match=f"'{tag}' .* never has a score"):
        scored("s.csv", write(text, "t.csv"), **options)
    data = scored("s.csv", write(text.replace(tag, ""), "empty.csv"), **options)
    holds(data.Y, [[0, 1], [1, 0], *[[0, 0]] * n_rows])
    write(Path("s.csv").read_text() + f"a,{tag},0\n", "s.csv")
    assert tag in scored("s.csv", "t.csv", **options).label_names


@pytest.mark.parametrize("truth", [[[0, 1, 0], [1, 0, 0], [0, 0, 1]], [[1], [0], [2]]])
def test_bare_lists_that_descend(truth, write):
    ranked = [[0.9, 0.2, 0.1], [0.8, 0.3, 0.2], [0.7, 0.4, 0.1]]
    saved("t.jsonl", id=list("abc"), labels=truth)
    options = {"label_columns": "labels"}
    with pytest.raises(GuaranteeError, match=r"sorted by rank.*id,label,score"):
        scored(saved("s.jsonl", id=list("abc"), scores=ranked), "t.jsonl", **options)
    saved("s.csv", id=np.repeat(list("abc"), 3), label=list("102012201"), score=np.ravel(ranked))
    data = scored("s.csv", "t.jsonl", **options)
    holds(data.X[data.Y == 1], [0.9, 0.8, 0.7])


@pytest.mark.parametrize("form", ["parquet", "feather", "csv"])
@pytest.mark.parametrize("shuffled", [0, 1])
def test_an_unnamed_index_joins_in_every_format(form, shuffled):
    P = pd.DataFrame({"a": [0.9, 0.1, 0.8, 0.3], "b": [0.2, 0.7, 0.6, 0.1]})
    frames = [P, 1 * (P > 0.5)]
    frames[shuffled] = frames[shuffled].iloc[[2, 0, 3, 1]]
    for frame, name in zip(frames, "st", strict=True):
        getattr(frame, f"to_{form}")(f"{name}.{form}")
    data = scored(f"s.{form}", f"t.{form}")
    holds(data.Y, data.X > 0.5)


def test_percentages_and_logits_each_get_their_own_advice():
    lines = pd.read_csv("percent-scores.csv")
    with pytest.raises(ValueError, match="divide each by 100") as error:
        scored("percent-scores.csv", "cars-truth.csv")
    assert "logit" not in str(error.value)
    lines.assign(Confidence=lines.Confidence / 100).to_csv("s.csv", index=False)
    data = scored("s.csv", "cars-truth.csv", unscored="zero")
    holds(data.X, [[0.5937, 0.995], [0, 0], [0.71, 0]])
    logits = np.array([[2.0, -1.0], [-3.0, 0.5], [1.0, 0.0]])
    for values, advice in (logits, "expit"), (100 * expit(logits), "by 100"):
        np.savez("s.npz", P=values, label_names=["Car", "Dog"])
        with pytest.raises(ValueError, match=advice):
            scored("s.npz", "cars-truth.csv")
    np.savez("s.npz", P=expit(logits), label_names=["Car", "Dog"])
    holds(scored("s.npz", "cars-truth.csv").X, expit(logits))


def test_records_with_an_empty_list(write):
    frame = pd.read_json("nothing-found.jsonl", lines=True)
    frame.to_parquet("s.parquet")
    both = saved("both.jsonl", **frame, tags=[["Car", "Dog"], [], ["Car"]])
    for data in scored("nothing-found.jsonl", "cars-truth.csv"), scored(both), scored(both, "tags"):
        holds(data.X, CARS)
        holds(data.Y, [[1, 1], [0, 0], [1, 0]])
    holds(scored("s.parquet", "cars-truth.csv").X, CARS)
    twice = Path("nothing-found.jsonl").read_text().replace("Dog", "Car")
    with pytest.raises(ValueError, match="Keep the highest"):
        scored(write(twice, "s.jsonl"), "cars-truth.csv")


@pytest.mark.parametrize("cell", [None, [{"Name": "Car", "Confidence": 0.8}], [["Car", 0.8]]])
def test_any_other_nesting_is_shown_the_long_form(cell, write):
    name = saved("s.jsonl", id=["a1", "a2", "a3"], reply=[cell, [], cell]) if cell else None
    with pytest.raises(ValueError, match="the header id,label,score and then lines such as"):
        scored(name or "nested-scores.jsonl", "cars-truth.csv")
    lines = ["id,label,score"]
    for row in map(json.loads, Path("nested-scores.jsonl").read_text().splitlines()):
        lines += [f"{row['id']},{k},{v['summary']['value']}" for k, v in row["reply"].items()]
    data = scored(write("\n".join(lines), "s.csv"), "cars-truth.csv")
    holds(data.X, [[0.8, 0.55], [0.1, 0.2], [0.65, 0.3]])


@pytest.mark.parametrize("scores", ["clips-scores.csv", "long-s.csv"])
@pytest.mark.parametrize("truth", ["clips-truth.csv", "long-t.csv"])
def test_an_identifier_of_two_columns(scores, truth):
    key = ["file", "start"]
    pd.read_csv("clips-scores.csv").melt(key, None, "label", "score").to_csv(
        "long-s.csv", index=False
    )
    lines = pd.read_csv("clips-truth.csv").melt(key, var_name="label").query("value == 1")
    lines.drop(columns="value").to_csv("long-t.csv", index=False)
    data = scored(scores, truth, id_column=key, text_columns="file")
    assert data.ids == [("r0.wav", "0.0"), ("r0.wav", "3.0"), ("r1.wav", "0.0"), ("r1.wav", "3.0")]
    assert data.texts == {"file": ["r0.wav", "r0.wav", "r1.wav", "r1.wav"]}
    order = [data.label_names.index(name) for name in ("wren", "jay")]
    holds(data.Y[:, order], [[1, 0], [0, 1], [0, 0], [1, 1]])
    holds(data.Y, data.X > 0.5)
    for one in None, "file":
        with pytest.raises(ValueError, match=r"id_column=\['file', 'start'\]"):
            scored(scores, truth, id_column=one)


def test_two_columns_identify_unscored_rows_and_are_no_features(write):
    write("file,start,label,score\nr0.wav,3.0,jay,0.8\nr1.wav,3.0,wren,0.7\n", "s.csv")
    data = scored("s.csv", "clips-truth.csv", id_column=["file", "start"], unscored="zero")
    wren = dict(zip(data.ids, data.Y.toarray()[:, 1], strict=True))
    assert wren == {
        ("r0.wav", "3.0"): 0,
        ("r1.wav", "3.0"): 1,
        ("r0.wav", "0"): 1,
        ("r1.wav", "0"): 0,
    }
    data = load_file("clips-scores.csv", "clips-truth.csv", id_column=["file", "start"])
    assert data.feature_names == data.label_names == ["wren", "jay"]


@pytest.mark.parametrize("options", [{}, {"missing_labels": "ignore"}, {"probabilities": False}])
def test_shares_of_raters(options):
    options = {"probabilities": True} | options
    shares = pd.read_csv("rater-shares.csv", index_col="id")
    shares.melt(var_name="label", value_name="share", ignore_index=False).to_csv("long.csv")
    for name in "rater-shares.csv", "long.csv":
        with pytest.raises(ValueError, match=r"cut all the shares.*0\.5 or more"):
            load_file("pending-scores.csv", name, **options)
    (1 * (shares >= 0.5)).to_csv("t.csv")
    holds(load_file("pending-scores.csv", "t.csv", **options).Y, [[1, 0], [1, 0], [0, 0], [0, 1]])


@pytest.mark.parametrize("form", ["wide", "long"])
def test_labels_that_are_spelt_otherwise(form, write):
    P = pd.DataFrame(0.9 * np.tile(np.eye(3), (3, 1)), columns=["cat", "lorry", "tv"])
    (1 * (P > 0)).set_axis(["cat", "truck", "television"], axis=1).to_csv("t.csv", index_label="id")
    if form == "long":
        P = P.melt(var_name="label", value_name="score", ignore_index=False).query("score > 0")
    P.to_csv("s.csv", index_label="id")
    both = "'lorry', 'tv' in the scores, and 'truck', 'television' in the truth.* rename"
    with pytest.raises(ValueError, match=both):
        scored("s.csv", "t.csv")
    write(Path("s.csv").read_text().replace("lorry", "truck").replace("tv", "television"), "s.csv")
    data = scored("s.csv", "t.csv")
    holds(data.Y, sparse.csr_array(data.X).toarray() > 0)


@pytest.mark.parametrize("form", ["csv", "excel"])
def test_labels_that_look_like_numbers(form):
    P = pd.DataFrame({"stay": ["a", "b"], "401.9": [0.9, 0.2], "250.00": [0.1, 0.7]})
    names = [f"{name}.{'csv' if form == 'csv' else 'xlsx'}" for name in "st"]
    for frame, name in zip([P, P.round()], names, strict=True):
        getattr(frame, f"to_{form}")(name, index=False)
    with pytest.raises(ValueError, match="name its identifier with id_column"):
        scored(*names)
    data = scored(*names, id_column="stay")
    assert (data.label_names, data.Y.tolist()) == (["401.9", "250.00"], [[1, 0], [0, 1]])


@pytest.mark.parametrize("units", [",-,", "-,-,-", ",%,", ",(kg),(list)"])
def test_a_row_of_units(units, write):
    text = "id,size,tags\n{}\na,1.5,cat\nb,2.5,dog\n"
    with pytest.raises(ValueError, match="line 2: remove this row of units"):
        load_file(write(text.format(units), "d.csv"))
    holds(load_file(write(text.format(""), "d.csv")).Y, [[1, 0], [0, 1]])


@pytest.mark.parametrize("cell", ["inf", "1.9"])
def test_one_bad_cell_in_a_file_of_two_rows(cell, write):
    text = f"true_cat,true_dog,p_cat,p_dog\n1,0,{cell},0.2\n0,1,0.3,0.6\n"
    with pytest.raises(ValueError, match="line 2, column 'p_cat'"):
        scored(write(text, "d.csv"))
