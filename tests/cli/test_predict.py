import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from labelsure import RiskController, VerdictClassifier, load, save
from labelsure._cli.main import main
from labelsure._estimators.table_form import as_text
from labelsure.datasets import _delimited, load_arff, load_csv
from samples import problem

FIT = "fit scores.csv --labels truth.csv --probabilities -o model"
X, Y, P = problem(200, 3)


def records(output):
    return list(map(json.loads, output.splitlines()))


def table(output):
    return pd.read_csv(io.StringIO(output), dtype=str, keep_default_na=False)


def test_regions_are_the_librarys_in_both_formats_and_any_batches(run, monkeypatch):
    run(FIT)
    regions = load("model").predict_regions(P, 0.7)
    assert regions.sizes.min() == 0
    monkeypatch.setattr(_delimited, "BLOCK_CHARACTERS", 2000)
    lines = table(run("predict model scores.csv --significance 0.7")).groupby("id")
    found = records(run("predict model scores.csv --significance 0.7 --json"))
    assert [record["id"] for record in found] == [f"r{row}" for row in range(200)]
    for row, record in enumerate(found):
        names = regions.names(row)
        assert [tuple(each["labels"]) for each in record["labelsets"]] == names
        assert [each["p_value"] for each in record["labelsets"]] == regions.p_values(row).tolist()
        cells = ["{" + "|".join(labelset) + "}" for labelset in names]
        assert lines.get_group(record["id"])["labels"].tolist() == (cells or [""])


def test_best_and_limit(run):
    run(FIT)
    assert table(run("predict model scores.csv --best 3"))["rank"].tolist() == [*"123"] * 200
    limited = table(run("predict model scores.csv --limit 1 --keep-best"))
    sizes = load("model").predict_regions(P, keep_best=True).sizes
    assert limited["size"].astype(int).tolist() == sizes.tolist()


def test_verdicts_and_labels(run):
    run(f"{FIT} --kind verdicts --tolerance 1")
    words = np.array(["absent", "present", "undecided"])[load("model").predict_verdicts(P, 0.05)]
    output = table(run("predict model scores.csv --significance 0.05"))
    assert output[["cat", "dog", "cow"]].to_numpy().tolist() == words.tolist()
    run(f"{FIT} --kind risk")
    found = records(run("predict model scores.csv --json"))
    cats = load("model").predict_labels(P)[:, 0]
    assert ["cat" in record["labels"] for record in found] == cats.tolist()


def test_features_are_matched_by_name(run):
    run("fit table.csv --labels cat,dog,cow --kind risk -o model")
    expected = load("model").predict_labels(load_csv("table.csv", ["cat", "dog", "cow"]).X)
    new = pd.read_csv("table.csv").iloc[::2, ::-1]  # Only one of the wards.
    new.drop(columns=["cat", "dog"]).rename(columns=str.upper).to_csv(
        "new.csv", index=False, sep=";"
    )
    run("predict model new.csv -o answers.csv")
    assert pd.read_csv("answers.csv", index_col="ID").to_numpy().tolist() == expected[::2].tolist()


def test_strata_and_groups_come_from_columns(run, capsys):
    scores = pd.read_csv("scores.csv").assign(ward=["north", "south"] * 100)
    scores.assign(patient=np.arange(200) // 4).to_csv("scores.csv", index=False)
    run(f"{FIT} --kind verdicts --strata ward --groups patient")
    calibrations = load("model").calibration_.calibrators
    assert calibrations.keys() == {"north", "south"}
    assert sum(len(calibration.scores) for calibration in calibrations.values()) == 50
    assert run("predict model scores.csv --strata ward") == run("predict model scores.csv")
    scores.drop(columns="ward").to_csv("scores.csv", index=False)
    assert main(["predict", "model", "scores.csv"]) == 1
    refusal = capsys.readouterr().err
    assert "no column 'ward'. Add each row's stratum" in refusal
    assert "--columns" not in refusal


def test_a_model_from_python_reads_the_columns_that_it_was_fitted_on(run):
    frame = pd.DataFrame(P, columns=["a", "b", "c"])
    model = VerdictClassifier("precomputed").fit(frame, Y, label_names=["cat", "dog", "cow"])
    save(model, "model")
    frame[["c", "a", "b"]].to_csv("new.csv", index=False)
    assert run("predict model new.csv").split() == run("predict model scores.csv").split()[:1] + [
        f"{row + 1},{line.partition(',')[2]}"
        for row, line in enumerate(run("predict model scores.csv").split()[1:])
    ]


def test_arff_from_fit_to_predict(run, data_folder):
    path = data_folder / "mulan" / "flags.arff"
    run(f"fit '{path}' --kind risk -o model")
    output = table(run(f"predict model '{path}'")).drop(columns="id").astype(int)
    np.testing.assert_array_equal(output, load("model").predict_labels(load_arff(path).X))


def test_a_bad_row_leaves_the_earlier_output_whole(run, monkeypatch, capsys):
    run(FIT)
    monkeypatch.setattr(_delimited, "BLOCK_CHARACTERS", 2000)
    Path("new.csv").write_text(Path("scores.csv").read_text() + "last,0.1,2,0.1\n")
    Path("answers.csv").write_text("old")
    assert main(shlex.split("predict model new.csv -o answers.csv")) == 1
    assert "line 202, column 'dog': '2' is not a probability" in capsys.readouterr().err
    assert Path("answers.csv").read_text() == "old"


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-x", "@x", "007", "1e5", "12345678901234567", "3/4", "MARCH1", "TRUE"]
)
def test_what_a_spreadsheet_would_run_or_rewrite_is_marked_as_text(text):
    assert as_text(text) == f"'{text}"


def test_names_and_identifiers_stay_text_in_csv_and_untouched_in_json(run):
    for name in "scores.csv", "truth.csv":
        text = Path(name).read_text().replace("cat", "=cat").replace("r0,", "=2+2,")
        Path(name).write_text(text.replace("r1,", "42,"))
    run(f"{FIT} --kind verdicts")
    output = table(run("predict model scores.csv"))
    assert (output.columns[1], output["id"][:3].tolist()) == ("'=cat", ["'=2+2", "42", "r2"])
    assert records(run("predict model scores.csv --json"))[0]["id"] == "=2+2"


def test_a_pipeline_from_python_gets_its_named_columns_and_words(run):
    frame = pd.read_csv("table.csv")[["ward", "x0", "x1"]]
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = RiskController(make_pipeline(columns, LogisticRegression())).fit(frame, Y)
    save(model, "model")
    output = table(run("predict model table.csv")).drop(columns="id").astype(int)
    np.testing.assert_array_equal(output, model.predict_labels(frame))


def test_prefixed_columns_from_python_are_matched_to_their_labels(run):
    frame = pd.DataFrame(P[:, ::-1], columns=["p_cow", "p_dog", "p_cat"])
    model = RiskController("precomputed").fit(frame, Y, label_names=["cat", "dog", "cow"])
    assert np.array_equal(model.predict_proba(frame), P)
    save(model, "model")
    frame.to_csv("new.csv", index=False)
    output = table(run("predict model new.csv")).drop(columns="id").astype(int)
    np.testing.assert_array_equal(output, model.predict_labels(frame))


def test_in_python_a_model_from_the_command_line_matches_columns_by_name(run):
    pd.read_csv("table.csv").drop(columns="ward").to_csv("table.csv", index=False)
    run("fit table.csv --labels cat,dog,cow --kind risk -o model")
    model, frame = load("model"), pd.DataFrame(X).add_prefix("x").iloc[:, ::-1]
    assert np.array_equal(model.predict_labels(frame), model.predict_labels(X))
    with pytest.raises(ValueError, match="X has no column 'x4'"):
        model.predict_labels(frame.rename(columns={"x4": "x9"}))


@pytest.mark.filterwarnings("always::labelsure.LabelsureWarning")
def test_what_predict_had_to_assume_is_said(run, capsys):
    def warnings(frame):
        frame.to_csv("new.csv", index=False)
        assert main(["predict", "model", "new.csv"]) == 0
        return capsys.readouterr().err

    run("fit table.csv --labels cat,dog,cow --kind risk -o model")
    frame = pd.read_csv("table.csv")
    assert "'ward' has values that the model was not" in warnings(frame.assign(ward="east"))
    assert "If one of 'case' identifies" in warnings(frame.drop(columns="id").assign(case=7))
    save(RiskController("precomputed").fit(P, Y), "model")
    assert "takes these in order: 'cow', 'dog', 'cat'" in warnings(pd.read_csv("scores.csv"))


def test_rakel_works_on_probabilities_with_no_other_option(run):
    run(f"{FIT} --kind rakel")
    assert load("model").predict_regions(P, 0.2).contains(Y).mean() > 0.7


@pytest.mark.filterwarnings("ignore:The calibration errors are implausibly")
def test_raw_texts_and_tags(run):
    Y = 1 * (np.random.default_rng(0).random((200, 3)) < 0.4)
    tags = ["|".join(np.array(["cat", "dog", "id"])[row == 1]) for row in Y]
    texts = [
        f"story {i} is all about {tag.replace('|', ' and ')} today" for i, tag in enumerate(tags)
    ]
    pd.DataFrame({"story": texts, "topics": tags}).to_csv("raw.csv", index=False)
    run("fit raw.csv --labels topics --kind verdicts -o model")
    assert "Labels (3): 'cat', 'dog', 'id'" in run.notes
    assert "Free text: 'story'" in run.notes
    output = table(run("predict model raw.csv"))
    assert output.columns.tolist() == ["row_id", "cat", "dog", "id"]
    assert ((output.iloc[:, 1:] == "present") == Y).to_numpy().mean() > 0.9


def test_a_flag_given_twice_crosses_the_strata_in_either_order(run):
    scores = pd.read_csv("scores.csv").assign(view=["AP", "PA"] * 100, sex=np.repeat([*"FM"], 100))
    scores.to_csv("scores.csv", index=False)
    run(f"{FIT} --kind risk --strata view --strata sex")
    assert set(load("model").calibration_.calibrators) == {
        f"sex {sex}, view {view}" for sex in "FM" for view in ("AP", "PA")
    }
    predict = "predict model scores.csv --strata {} --strata {}"
    assert run(predict.format("sex", "view")) == run(predict.format("view", "sex"))


@pytest.mark.parametrize("values", [["yes", "no"], [True, False], [3, 7]])
def test_a_pipeline_from_python_gets_its_columns_with_their_types(run, values):
    frame = pd.DataFrame({"smoker": np.array(values)[Y[:, 0]], "x": X[:, 0]})
    columns = make_column_transformer((OneHotEncoder(), ["smoker"]), remainder="passthrough")
    save(model := RiskController(make_pipeline(columns, LogisticRegression())).fit(frame, Y), "m")
    frame.to_csv("new.csv", index=False)
    output = table(run("predict m new.csv")).drop(columns="id").astype(int)
    np.testing.assert_array_equal(output, model.predict_labels(frame))


def test_the_librarys_refusals_about_strata_name_the_flag(run, capsys):
    run("fit table.csv --labels cat,dog,cow --kind risk -o model")
    assert main(["predict", "model", "table.csv", "--strata", "ward"]) == 1
    assert "Leave --strata out" in capsys.readouterr().err
