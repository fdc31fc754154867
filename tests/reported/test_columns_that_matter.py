"""A column that nothing reads is refused if it may bear on the labels or the scores."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import DriftMonitor, GuaranteeError, audit, certify, compare, load, save
from labelsure._cli.main import main
from labelsure.datasets import load_file
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

LABELS = ["oak", "elm", "ash"]
N_ROWS = 900
REQUIRED = {"precision": 0.8, "recall": 0.8, "recalibrator": None, "measure": None}
FLAGS = "--precision 0.8 --recall 0.8 --recalibrator none --measure none"
COMMANDS = {
    "certify": f"certify {{}} {FLAGS} -o new.ls",
    "audit": "audit sound.ls {} --json",
    "calibrate": "calibrate sound.ls {} -o new.ls",
}
ABOUT_FILES = ("title", "record")
JOINED = "scores.csv --labels truth.csv"


def sound_rows(seed):
    index = pd.Index([f"r{seed}-{row}" for row in range(N_ROWS)], name="id")
    return [pd.DataFrame(table, index, LABELS) for table in fair_scores(N_ROWS, 3, seed)]


def as_tags(table):
    return pd.Series(["|".join(table.columns[row]) for row in table.to_numpy(bool)], table.index)


def as_lines(table, name):
    return table.rename_axis(columns="label").stack().rename(name)


SCORES, TRUTH = sound_rows(1)
APPLIED = SCORES > 0.5
TOP_SCORES = SCORES.max(axis=1)
IS_OPENED = TOP_SCORES > 0.7
BANDS = np.digitize(TOP_SCORES, [0.2, 0.5, 0.8])
IS_ODD = pd.Series(np.arange(N_ROWS) % 2 == 1, SCORES.index)
CONFIDENCE = SCORES.where(APPLIED, 1 - SCORES)


@pytest.fixture(scope="module")
def policy():
    return certify(*sound_rows(0), **REQUIRED)


@pytest.fixture(autouse=True)
def _files(policy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(policy, "sound.ls")
    SCORES.to_csv("scores.csv")
    TRUTH.to_csv("truth.csv")


@pytest.fixture
def run(capsys):
    """What a command gives: the answers of the policy that it saved, or else its output."""

    def run(line):
        status = main(shlex.split(line))
        output, errors = capsys.readouterr()
        assert status != 1, errors
        if line.endswith("-o new.ls"):
            return load("new.ls").predict(SCORES).to_dict()
        if line.endswith("--json"):
            return {
                key: value for key, value in json.loads(output).items() if key not in ABOUT_FILES
            }
        return output

    return run


@pytest.fixture
def refusal(capsys):
    def refusal(line):
        assert main(shlex.split(line)) == 1
        output, errors = capsys.readouterr()
        assert not output
        assert not Path("new.ls").exists()
        return errors.partition("labelsure: error: ")[2]

    return refusal


def in_python(step, X, Y, **options):
    if step == "certify":
        return certify(X, Y, **REQUIRED, **options).predict(SCORES).to_dict()
    policy = load("sound.ls")
    if step == "calibrate":
        return policy.calibrate(X, Y, **options).predict(SCORES).to_dict()
    if step == "audit":
        return str(audit(policy, X, Y, **options))
    if step == "compare":
        return compare(policy, X, policy, X, Y, **options).outcome
    return DriftMonitor(policy).fit(X, Y, **options).update(X, Y, **options).n_seen_


# Each column's name, its cells, and words of its refusal.
TELLING = {
    "looked_at": (IS_OPENED, "checked"),
    "seen": (IS_OPENED.map({True: "x", False: None}), "checked"),
    "geprueft": (IS_OPENED.map({True: "Ja", False: "Nein"}), "checked"),
    "reviewed_by": (IS_OPENED.map({True: "desk 4", False: None}), "checked"),
    "missed": (as_tags((TRUTH == 1) & ~APPLIED), "corrections"),
    "SampleWeight": (np.linspace(1, 9, N_ROWS), "no fair sample"),
    "stands_for": (np.array([40, 8, 8, 1.5])[BANDS], "no fair sample"),
}


@pytest.mark.parametrize("name", TELLING)
@pytest.mark.parametrize("step", COMMANDS)
def test_a_telling_column_of_any_file_is_refused_until_it_is_ignored(step, name, run, refusal):
    cells, words = TELLING[name]
    right = run(COMMANDS[step].format(JOINED))
    SCORES.assign(**{name: cells}).to_csv("noted-scores.csv")
    TRUTH.assign(**{name: cells})[::-1].to_csv("noted-truth.csv")
    SCORES.join(TRUTH.add_prefix("true_")).assign(**{name: cells}).to_csv("both.csv")
    Path("new.ls").unlink(missing_ok=True)

    inputs = [
        "noted-scores.csv --labels truth.csv",
        "scores.csv --labels noted-truth.csv",
        "scores.csv --labels noted-truth.csv --label-columns oak,elm,ash",
        "both.csv --labels true_oak,true_elm,true_ash",
    ]
    for files in inputs:
        message = refusal(COMMANDS[step].format(files))
        assert words in message
        assert f"--ignore {name}" in message
    for files in inputs[:2]:
        assert run(COMMANDS[step].format(f"{files} --ignore {name}")) == right


@pytest.mark.parametrize("name", ["looked_at", "missed", "SampleWeight"])
@pytest.mark.parametrize("step", [*COMMANDS, "compare", "monitor"])
def test_so_is_one_of_a_data_frame(step, name):
    cells, words = TELLING[name]
    X, Y = SCORES.assign(**{name: cells}), TRUTH.assign(**{name: cells})
    for tables in (X, TRUTH), (SCORES, Y):
        with pytest.raises(GuaranteeError, match=rf"{words}.*ignore_columns=\['{name}'\]"):
            in_python(step, *tables)
    assert in_python(step, X, Y, ignore_columns=[name]) == in_python(step, SCORES, TRUTH)


@pytest.mark.parametrize(
    ("name", "filled"),
    [
        ("Reviewer", "desk 4"),
        ("annotatorId", 17),
        ("checked at", pd.Timestamp("2026-03-01")),
        ("review_date", "2026-03-01"),
        ("last-verified-by", "desk 4"),
    ],
)
def test_who_checked_a_row_or_when_is_refused_only_if_some_rows_lack_it(name, filled):
    column = pd.Series(filled, SCORES.index)
    with pytest.raises(GuaranteeError, match="which rows a person checked"):
        in_python("audit", SCORES, TRUTH.assign(**{name: column.where(IS_OPENED)}))

    right = in_python("audit", SCORES, TRUTH)
    assert in_python("audit", SCORES, TRUTH.assign(**{name: column})) == right
    assert in_python("audit", SCORES, TRUTH.assign(**{name: None})) == right


@pytest.mark.parametrize("name", ["reviewer_notes", "ordered_by", "checkout_date"])
def test_other_columns_may_have_blanks(name):
    noted = TRUTH.assign(**{name: IS_OPENED.map({True: "desk 4", False: None})})
    assert in_python("audit", SCORES, noted) == in_python("audit", SCORES, TRUTH)


@pytest.mark.parametrize("step", COMMANDS)
def test_bands_show_a_weight_in_a_data_frame_too(step):
    with pytest.raises(GuaranteeError, match=r"'stands_for'.*no fair sample"):
        in_python(step, SCORES.assign(stands_for=TELLING["stands_for"][0]), TRUTH)


@pytest.mark.parametrize("words", [(1, 0), ("TP", "FP"), ("y", "")])
@pytest.mark.parametrize("step", COMMANDS)
def test_a_verdict_beside_each_tag_is_refused_and_the_cure_works(step, words, run, refusal):
    tags = SCORES.idxmax(axis=1)
    is_right = TRUTH.to_numpy()[np.arange(N_ROWS), SCORES.to_numpy().argmax(axis=1)] == 1
    sheet = pd.DataFrame({"label": tags, "ear_check": np.where(is_right, *words)})
    sheet.to_csv("truth.csv")
    for choice in "", " --label-columns label":
        message = refusal(COMMANDS[step].format(JOINED + choice))
        assert "'ear_check' holds yes and no" in message
        assert "Empty those tags" in message

    tags.where(is_right).rename("label").to_csv("truth.csv")
    assert load_file("scores.csv", "truth.csv", probabilities=True).Y.sum() == is_right.sum()


@pytest.mark.parametrize("step", COMMANDS)
def test_corrections_beside_tags_are_refused_and_the_cure_works(step, run, refusal):
    right = run(COMMANDS[step].format(JOINED))
    Path("new.ls").unlink(missing_ok=True)
    sheet = as_tags(APPLIED).to_frame("tags")
    sheet["remove"] = as_tags(APPLIED & (TRUTH == 0))
    sheet["add"] = as_tags(~APPLIED & (TRUTH == 1)).str.replace("|", ", ").str.title()
    sheet.to_csv("truth.csv")
    assert "'remove', 'add' hold the names of labels" in refusal(COMMANDS[step].format(JOINED))

    as_tags(TRUTH).rename("tags").to_csv("truth.csv")
    cured = run(COMMANDS[step].format(JOINED))
    if step != "certify":  # Tags put a new policy's labels in another order.
        assert cured == right
    assert set(cured) == set(right)


def write_answers(form):
    said = APPLIED.map(lambda is_yes: "Yes" if is_yes else "No")
    if form == "long":
        pd.concat([as_lines(said, "reply"), as_lines(CONFIDENCE, "score")], axis=1).to_csv("a.csv")
    else:
        CONFIDENCE.join(said.add_suffix("_reply")).to_csv("a.csv")


@pytest.mark.parametrize("form", ["long", "wide"])
@pytest.mark.parametrize("step", COMMANDS)
def test_the_confidence_in_an_answer_is_refused_and_the_cure_works(step, form, run, refusal):
    write_answers(form)
    assert "1 - confidence" in refusal(COMMANDS[step].format("a.csv --labels truth.csv"))
    CONFIDENCE.where(APPLIED, 1 - CONFIDENCE).to_csv("a.csv")
    data = load_file("a.csv", "truth.csv", probabilities=True)
    assert np.allclose(data.X, SCORES)


@pytest.mark.parametrize("form", ["long", "wide"])
def test_predict_refuses_the_confidence_in_an_answer(form, run, refusal):
    write_answers(form)
    assert "1 - confidence" in refusal("predict sound.ls a.csv")
    ignored = "reply,oak_reply,elm_reply,ash_reply"
    assert run(f"predict sound.ls a.csv --ignore {ignored}").count("\n") == N_ROWS + 1


def test_even_in_one_row_and_in_a_data_frame(policy, refusal):
    lines = [f"1,{label},no,0.99" for label in LABELS]
    Path("a.csv").write_text("\n".join(["id,label,says,confidence", *lines]))
    assert "'says'" in refusal("predict sound.ls a.csv")
    with pytest.raises(GuaranteeError, match=r"'oak_says'.*1 - confidence"):
        policy.predict(CONFIDENCE.join(APPLIED.add_suffix("_says")))


def test_predict_takes_every_other_column(policy, run):
    others = {name: cells for name, (cells, _) in TELLING.items()}
    table = SCORES.assign(**others).join(TRUTH.add_prefix("was_")).join(APPLIED.add_prefix("hard_"))
    table.to_csv("noted.csv")
    assert run("predict sound.ls noted.csv") == run("predict sound.ls scores.csv")
    assert policy.predict(table).equals(policy.predict(SCORES))


def test_a_column_that_differs_among_the_lines_of_a_row_is_judged_too(refusal):
    lines = as_lines(SCORES, "score").to_frame()
    lines.assign(opened=lines["score"] > 0.3).to_csv("a.csv")
    assert "'opened'" in refusal(COMMANDS["audit"].format("a.csv --labels truth.csv"))

    true_lines = as_lines(TRUTH, "value").to_frame()
    true_lines.assign(opened=np.where(lines["score"] > 0.3, "y", "n")).to_csv("truth.csv")
    line = COMMANDS["audit"].format(f"{JOINED} --label-columns label,value")
    assert "'opened'" in refusal(line)


def test_a_policy_remembers_what_was_chosen(run, refusal):
    for seed, name in (0, "first"), (1, "later"):
        scores, truth = sound_rows(seed)
        scores.assign(vip=IS_ODD.to_numpy()).to_csv(f"{name}.csv")
        sheet = {"final": as_tags(truth), "tags": "urgent", "guess": as_tags(scores > 0.5)}
        pd.DataFrame(sheet).to_csv(f"{name}-truth.csv")
    first = "first.csv --labels first-truth.csv --label-columns final --ignore vip,guess"
    run(f"certify {first} {FLAGS} -o sound.ls")

    later = "later.csv --labels later-truth.csv"
    assert run(COMMANDS["audit"].format(later)) == run(COMMANDS["audit"].format(JOINED))
    SCORES.assign(vip=IS_ODD, new=IS_ODD).to_csv("later.csv")
    assert "column 'new' holds" in refusal(COMMANDS["calibrate"].format(later))
    run(COMMANDS["calibrate"].format(f"{later} --ignore new"))
    assert load("new.ls").model.schema_.ignored == ("vip", "guess", "new")


def test_so_does_one_from_python():
    X, Y = (table.assign(vip=IS_ODD.to_numpy()) for table in sound_rows(0))
    save(certify(X, Y, ignore_columns="vip", **REQUIRED), "sound.ls")
    X, Y = SCORES.assign(vip=IS_ODD), TRUTH.assign(vip=IS_ODD)
    assert in_python("audit", X, Y) == in_python("audit", SCORES, TRUTH)


def test_saying_what_a_column_is_settles_it(policy, run):
    TRUTH.assign(vip=IS_ODD).to_csv("truth.csv")
    run(f"certify {JOINED} --strata vip {FLAGS} -o strata.ls")
    run(COMMANDS["audit"].format(f"{JOINED} --by vip"))
    X = SCORES.assign(vip=IS_ODD)
    assert audit(policy, X, TRUTH, by=X["vip"]).passed

    # A column with scores of its own is a label.
    TRUTH.to_csv("truth.csv")
    data = load_file("scores.csv", "truth.csv", probabilities=True, label_columns=["oak", "elm"])
    assert data.label_names == ["oak", "elm"]


def test_ignoring_hard_answers_keeps_the_truth_of_their_name():
    SCORES.add_prefix("p_").join(APPLIED).to_csv("scores.csv")
    data = load_file("scores.csv", "truth.csv", probabilities=True, ignore_columns=LABELS)
    assert np.array_equal(data.Y, TRUTH)


@pytest.mark.parametrize("step", COMMANDS)
def test_columns_that_describe_the_rows_need_nothing(step, run):
    right = run(COMMANDS[step].format(JOINED))
    rng = np.random.default_rng(0)
    described = TRUTH.assign(
        customer=[f"c{number}" for number in rng.integers(300, size=N_ROWS)],
        channel=rng.choice(["mail", "chat"], N_ROWS),
        sex=rng.choice(["F", "F", "M"], N_ROWS),
        side=rng.choice(["N", "N", "S"], N_ROWS),
        visits=rng.poisson(3, N_ROWS),
        price=rng.choice([9.99, 19.99], N_ROWS),
        day=np.arange(N_ROWS) // 100,
        comment=rng.choice(["", "an old oak by the road", "no idea"], N_ROWS),
    )
    described.to_csv("truth.csv")
    SCORES.assign(empty="", valid="yes").to_csv("scores.csv")
    assert run(COMMANDS[step].format(JOINED)) == right


def test_our_own_answers_get_their_own_refusal(policy, refusal):
    answers = policy.predict(SCORES)
    answers[LABELS] = answers[LABELS].where(answers["selected"], TRUTH, axis=0)
    answers.to_csv("truth.csv")
    for choice in "", " --label-columns oak,elm,ash":
        assert "own answers" in refusal(COMMANDS["audit"].format(JOINED + choice))


@pytest.mark.parametrize(
    ("name", "columns"),
    [("chestxray", ["patient", "view", "sex", "age"]), ("reuters", ["day"]), ("tox21", ["smiles"])],
)
def test_no_refusal_on_the_shared_sets(name, columns, data_folder):
    arrays = np.load(data_folder / "arrays" / f"{name}.npz")
    labels = arrays["label_names"].tolist()
    described = {column: arrays[column] for column in columns}
    pd.DataFrame(arrays["P"], columns=labels).rename_axis("id").to_csv("scores.csv")
    truth = pd.DataFrame(arrays["Y"], columns=labels).assign(**described)
    truth.rename_axis("id").to_csv("truth.csv")
    data = load_file("scores.csv", "truth.csv", probabilities=True, missing_labels="ignore")
    assert data.label_names == labels
    assert f"Left out: the columns {', '.join(map(repr, columns))} of truth.csv." in data.notes
