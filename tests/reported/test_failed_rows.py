"""A row that the model failed on goes to a person. It stops no batch, and does not vanish."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import labelsure
from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    GuaranteeError,
    Policy,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    certify,
    compare,
)
from labelsure._cli.main import main

# A command prints its warnings, which it cannot do if they are errors.
pytestmark = pytest.mark.filterwarnings(
    "always:Scores are missing for", "always:.*the probabilities are read from"
)

LABELS = ["cat", "dog", "fox"]
SURE = [0.999, 0.001, 0.002]
SURE_BY_NAME = dict(zip(LABELS, SURE, strict=True))
SURE_RECORDS = [{"label": label, "score": score} for label, score in SURE_BY_NAME.items()]
REQUIREMENTS = [
    {"precision": 0.9, "recall": 0.9},
    {"precision": 0.9, "recall": 0.9, "unit": "tags"},
    {"accuracy": 0.9},
    {"recall": 0.95},
    {"precision": 0.95},
    {"label_recall": 0.9, "precision": 0.9, "unit": "tags"},
]


def simulated(seed, n_rows=2000, share_failed=0.0):
    """The model fails only on rows that have a label, so that to answer them would show."""
    rng = np.random.default_rng(seed)
    scores = rng.beta(0.1, 0.2, (n_rows, 3)).clip(1e-4, 1 - 1e-4)
    truth = (rng.random(scores.shape) < scores).astype(int)
    failed = rng.choice(np.flatnonzero(truth.any(axis=1)), int(share_failed * n_rows), False)
    scores[failed, rng.integers(3, size=len(failed))] = np.nan
    scores[failed[::2]] = np.nan
    return pd.DataFrame(scores, columns=LABELS), pd.DataFrame(truth, columns=LABELS)


def reviewed(answers):
    if "selected" in answers:
        return ~answers["selected"]
    return (answers[LABELS] == -1).all(axis=1)


@pytest.fixture(scope="module")
def policy():
    return certify(*simulated(0), precision=0.9, recall=0.9, recalibrator=None, measure=None)


@pytest.fixture
def predict(policy, tmp_path, capsys):
    """Runs the command on a file's text, and gives its status, its output and its messages."""
    labelsure.save(policy, tmp_path / "policy.labelsure")

    def run(name, text, *flags):
        (tmp_path / name).write_text(text)
        status = main(["predict", str(tmp_path / "policy.labelsure"), str(tmp_path / name), *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "X",
    [
        np.array([SURE, [np.nan] * 3, SURE]),
        np.array([SURE, [0.999, np.nan, 0.002], SURE], dtype=np.float32),
        sparse.csr_array(np.array([SURE, [0.999, np.nan, 0.002], SURE])),
        pd.DataFrame([SURE, [None] * 3, SURE], columns=LABELS, dtype="Float64"),
        pd.read_csv(io.StringIO("cat,dog,fox\n.999,.001,.002\ntimeout,,\n.999,.001,.002")),
        [SURE, None, SURE],
        [SURE, "timeout", SURE],
        [SURE, [0.999, None, 0.002], SURE],
        [SURE, ["timeout"] * 3, SURE],
        [SURE_BY_NAME, None, SURE_BY_NAME],
        [SURE_BY_NAME, {"error": "timeout"}, SURE_BY_NAME],
        [SURE_BY_NAME, SURE_BY_NAME | {"dog": None}, SURE_BY_NAME],
        [SURE_RECORDS, None, SURE_RECORDS],
    ],
)
def test_a_failed_row_goes_to_a_person_in_any_container(policy, X):
    answers = policy.predict(X)
    assert answers["selected"].tolist() == [True, False, True]
    assert answers["failed"].tolist() == [False, True, False]
    assert answers["doubt"].idxmax() == 1


def test_other_rows_and_the_index_stay_as_they_are(policy):
    X, _ = simulated(1, 200, share_failed=0.1)
    X = X.rename_axis("ticket")
    answers = policy.predict(X)
    assert answers.index.name == "ticket"
    others = answers[~answers.pop("failed")]
    pd.testing.assert_frame_equal(others, policy.predict(X.dropna()))


def test_one_failed_row_by_itself_is_answered(policy):
    assert policy.predict([[np.nan] * 3])["selected"].tolist() == [False]


@pytest.mark.parametrize(
    ("columns", "cause"), [(["dog"], "No row has a score for .*dog"), (LABELS, "Every row lacks")]
)
def test_scores_that_are_missing_in_every_row_are_refused(policy, predict, columns, cause):
    X, Y = simulated(1, 200)
    X[columns] = np.nan
    for call in (
        lambda: certify(X, Y, precision=0.9),
        lambda: policy.predict(X),
        lambda: policy.calibrate(X, Y),
        lambda: audit(policy, X, Y),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
    status, output, messages = predict("new.csv", X.to_csv(index_label="id"))
    assert (status, output) == (1, "")
    assert cause.split(" .*")[0] in messages


@pytest.mark.parametrize("requirements", REQUIREMENTS, ids=str)
def test_certify_counts_failed_rows_as_review_and_not_as_errors(requirements):
    X, Y = simulated(2, share_failed=0.2)
    certified = certify(X, Y, **requirements)
    X, Y = simulated(3, share_failed=0.2)
    answers = certified.predict(X)
    assert reviewed(answers)[X.isna().any(axis=1)].all()
    # Had they counted as errors, nothing but a review of most rows could be certified.
    assert reviewed(answers).mean() < 0.55
    assert audit(certified, X, Y).outcome != "failed"


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_a_recall_still_holds_once_the_model_stops_failing(unit):
    certified = certify(
        *simulated(2, 4000, share_failed=0.4), recall=0.93, precision=0.8, unit=unit
    )
    X, Y = simulated(3, 20_000)
    is_kept = certified.model.predict(X) != 0
    assert is_kept[Y == 1].mean() >= 0.93


def test_certify_takes_failed_rows_among_sparse_scores():
    X, Y = simulated(2, share_failed=0.2)
    top_scores = sparse.csr_array(X.mask(X < 0.01, 0).to_numpy())
    certified = certify(top_scores, Y, precision=0.9, recall=0.9, unit="tags")
    verdicts = certified.model.predict(top_scores).toarray()
    is_failed = X.isna().any(axis=1)
    assert (verdicts[is_failed] == -1).all()
    assert (verdicts[~is_failed] == -1).mean() < 0.2


@pytest.mark.parametrize("unit", ["rows", "tags"])
@pytest.mark.parametrize("review", [0, 0.15])
def test_failed_rows_count_against_a_budget(unit, review):
    requirements = {"precision": 0.8, "recall": 0.8, "review": review, "unit": unit}
    certify(*simulated(2), **requirements)
    with pytest.raises(GuaranteeError, match=r"The model failed on .* allows fewer"):
        certify(*simulated(2, share_failed=0.2), **requirements)


def test_failed_rows_count_against_the_budget_of_a_selection():
    model = SelectiveClassifier("precomputed").fit(*simulated(2, share_failed=0.2))
    with pytest.raises(GuaranteeError, match="about 20% of rows"):
        Policy(model, review=0.1)
    X, _ = simulated(3, share_failed=0.2)
    assert reviewed(Policy(model, review=0.4).predict(X)).mean() == pytest.approx(0.4, abs=0.04)


def test_an_audit_fails_a_budget_that_failed_rows_overrun():
    certified = certify(*simulated(2), review=0.2)
    assert audit(certified, *simulated(3)).outcome != "failed"
    assert audit(certified, *simulated(3, share_failed=0.2)).outcome == "failed"


def test_a_renewal_on_failed_rows_keeps_the_guards_and_the_precision():
    X, Y = simulated(2, share_failed=0.1)
    certified = certify(X.round(5), Y, precision=0.9, recall=0.9)
    X, Y = simulated(3, share_failed=0.1)
    certified.calibrate(X.round(5), Y)
    answers = certified.predict([SURE, [np.nan] * 3, [0, 0, 0]])
    assert answers["selected"].tolist() == [True, False, False]
    assert answers["failed"].tolist() == [False, True, False]


def test_a_fit_says_how_many_rows_failed():
    X, Y = simulated(2, share_failed=0.1)
    with pytest.warns(labelsure.LabelsureWarning, match="missing for 200 of 2,000 calibration"):
        VerdictClassifier("precomputed").fit(X, Y)


def test_a_loss_with_no_safe_answer_refuses_a_failed_row():
    policy = Policy(RiskController("precomputed", "f1").fit(*simulated(2)), 0.3)
    with pytest.raises(GuaranteeError, match=r"missing.*No answer is safe"):
        policy.predict([SURE, [0.999, np.nan, 0.002]])


def test_failed_rows_do_not_hide_scores_that_are_the_truth():
    X, Y = simulated(2, share_failed=0.1)
    with pytest.raises(GuaranteeError, match="equal the true labels"):
        certify(Y.mask(X.isna()), Y, precision=0.9)


def test_compare_counts_failed_rows(policy):
    X, Y = simulated(3, share_failed=0.2)
    n_reviewed = reviewed(policy.predict(X)).sum()
    assert n_reviewed >= 400
    assert f"sends {n_reviewed} of" in str(compare(policy, X, policy, X, Y))


def test_the_monitor_rings_only_when_failures_grow(policy):
    monitor = DriftMonitor(policy, random_state=0).fit(*simulated(3, 1000, share_failed=0.02))
    assert monitor.update(*simulated(4, 500, share_failed=0.02)).alarm_ is None
    X, _ = simulated(5, 500, share_failed=0.4)
    assert monitor.update(X).alarm_ is not None


@pytest.mark.parametrize(
    ("model", "safe_answer"),
    [
        (VerdictClassifier("precomputed"), -1),
        (RiskController("precomputed", "recall"), 1),
        (RiskController("precomputed", "precision"), 0),
    ],
    ids=repr,
)
def test_a_promise_on_average_gives_its_safe_answer(model, safe_answer):
    X, Y = simulated(2, share_failed=0.2)
    answers = Policy(model.fit(X, Y), 0.1).predict(X)
    assert (answers.loc[answers["failed"], LABELS] == safe_answer).all(axis=None)
    thresholds = model.thresholds()
    scored = X.dropna()
    pd.testing.assert_frame_equal(thresholds, model.fit(scored, Y.loc[scored.index]).thresholds())


@pytest.mark.parametrize(
    "model", [ConformalClassifier("precomputed"), RakelClassifier("precomputed", "euclidean")]
)
def test_a_region_is_every_label_set(model):
    model.set_params(random_state=0).fit(*simulated(2, 600, 0.1))
    answers = Policy(model, 0.1).predict([SURE, [np.nan] * 3])
    assert answers["size"].tolist() == [1, 8]
    assert answers["failed"].tolist() == [False, True]


def test_an_answer_that_cannot_be_safe_is_refused():
    X, Y = simulated(2, 600, share_failed=0.1)
    verdicts = VerdictClassifier("precomputed").fit(X, Y)
    regions = ConformalClassifier("precomputed").fit(X, Y)
    rakel = RakelClassifier("precomputed", "euclidean").fit(X, Y)
    for method in verdicts.predict, verdicts.predict_proba, regions.predict, rakel.predict:
        with pytest.raises(ValueError, match="Row 1 of X has a missing score"):
            method([SURE, [np.nan] * 3])


@pytest.mark.parametrize("requirements", REQUIREMENTS, ids=str)
def test_the_graph_gives_the_same_answers(requirements, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    certified = certify(*simulated(2), recalibrator=None, measure=None, **requirements)
    certified.to_onnx(tmp_path / "policy.onnx")
    X = simulated(3, 200, share_failed=0.2)[0].to_numpy(np.float32)
    session = runtime.InferenceSession(tmp_path / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, {"probabilities": X}), strict=True))
    answers = certified.predict(X)
    np.testing.assert_array_equal(outputs.pop("labels"), answers[LABELS])
    for name, values in outputs.items():
        np.testing.assert_allclose(values, answers[name], atol=1e-6)


def as_csv(failure):
    return f"ticket,cat,dog,fox\na,0.999,0.001,0.002\nb,{failure}\nc,0.999,0.001,0.002\n"


def as_long_csv(failure):
    lines = [f"{row},{label},{score}" for row in "abc" for label, score in SURE_BY_NAME.items()]
    lines[4] = f"b,dog,{failure}"
    return "\n".join(["ticket,label,score", *lines])


def as_json_lines(scores, failure):
    rows = zip("abc", [scores, failure, scores], strict=True)
    return "\n".join(json.dumps({"ticket": ticket} | fields) for ticket, fields in rows)


FILES = [
    *(("new.csv", as_csv(cells)) for cells in ["NA,NA,NA", ",,", "0.999,,0.002", "HTTP 500,,"]),
    *(("new.csv", as_long_csv(cell)) for cell in ["", "timeout"]),
    ("new.jsonl", as_json_lines(SURE_BY_NAME, dict.fromkeys(LABELS))),
    ("new.jsonl", as_json_lines(SURE_BY_NAME, {"error": "timeout"})),
    *(
        ("new.jsonl", as_json_lines({"scores": scores}, {"scores": failure}))
        for scores in (SURE_BY_NAME, SURE_RECORDS)
        for failure in (None, "timeout")
    ),
    (
        "new.jsonl",
        as_json_lines({"labels": LABELS, "scores": SURE}, {"labels": None, "scores": None}),
    ),
]


@pytest.mark.parametrize(("name", "text"), FILES, ids=range(len(FILES)))
def test_the_command_answers_a_failed_row_in_any_file(predict, name, text):
    status, output, messages = predict(name, text)
    assert status == 0, messages
    answers = pd.read_csv(io.StringIO(output))
    assert answers["ticket"].tolist() == ["a", "b", "c"]
    assert answers["selected"].tolist() == [1, 0, 1]
    assert answers["failed"].tolist() == [0, 1, 0]
    assert "Scores are missing for" in messages


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("json", pd.read_json),
        ("jsonl", lambda path: pd.read_json(path, lines=True)),
        ("tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("parquet", pd.read_parquet),
        ("xlsx", pd.read_excel),
    ],
)
def test_every_format_has_the_mark_and_the_name_of_the_identifier(predict, tmp_path, suffix, read):
    path = tmp_path / f"answers.{suffix}"
    assert predict("new.csv", as_csv(",,"), "-o", str(path))[0] == 0
    answers = read(path).set_index("ticket")
    assert answers["failed"].to_dict() == {"a": 0, "b": 1, "c": 0}
    assert answers["selected"].to_dict() == {"a": 1, "b": 0, "c": 1}


@pytest.mark.parametrize("outage", [slice(0, 250), slice(350, 600)])
def test_an_outage_may_fill_whole_blocks_of_a_file(predict, monkeypatch, outage):
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 500)
    X, _ = simulated(1, 600)
    X.iloc[outage] = np.nan
    status, output, _ = predict("new.csv", X.to_csv(index_label="id"))
    answers = pd.read_csv(io.StringIO(output))
    assert status == 0
    assert answers["failed"].tolist() == X["cat"].isna().tolist()
    assert not answers["selected"][outage].any()


def test_the_commands_that_promise_take_failed_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["first", "test", "later"]):
        X, Y = simulated(seed, share_failed=0.2)
        X.to_csv(f"{name}.csv", index_label="id", na_rep="timeout")
        Y.to_csv(f"{name}-truth.csv", index_label="id")
    requirements = "--precision 0.9 --recall 0.9"
    assert main(f"certify first.csv --labels first-truth.csv {requirements} -o p.ls".split()) == 0
    share = reviewed(labelsure.load("p.ls").predict(simulated(1, share_failed=0.2)[0])).mean()
    assert 0.2 <= share < 0.4
    capsys.readouterr()
    main(["audit", "p.ls", "test.csv", "--labels", "test-truth.csv"])
    assert f"{share:.1%}" in capsys.readouterr().out
    assert (
        main(["calibrate", "p.ls", "later.csv", "--labels", "later-truth.csv", "-o", "q.ls"]) == 0
    )


def test_the_reported_batch(data_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(data_folder / "reported" / "failed-row")
    path = str(tmp_path / "policy.labelsure")
    command = "certify scores.csv --labels truth.csv --precision 0.9 --recall 0.9 -o"
    assert main([*command.split(), path]) == 0
    capsys.readouterr()
    assert main(["predict", path, "new.csv"]) == 0
    answers = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert answers["id"].tolist() == [0, 1, 2, 3, 4]
    assert answers["selected"].tolist() == [1, 1, 0, 1, 1]
