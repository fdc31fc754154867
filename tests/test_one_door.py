"""One table of bad inputs, which Python and the command line must treat alike, and rightly.

Each row spoils some data frames. Python gets the frames, and the command gets them as CSV files.
Both must refuse them for the same cause, or else give the same result.
"""

import io
import json
import re
import shlex
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from labelsure import audit, certify, compare, load, save
from labelsure._cli.main import main
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

LABELS = ["cat", "dog", "cow", "emu"]
N_ROWS = 2000
REQUIRED = {"precision": 0.9, "recall": 0.9, "recalibrator": None, "measure": None}
REQUIRED_FLAGS = "--precision 0.9 --recall 0.9 --recalibrator none --measure none"
KEY_COLUMNS = {"groups": "customer", "strata": "channel"}

LATER_LABELLED = ("calibrate", "audit", "compare")
LABELLED = ("certify", *LATER_LABELLED)
LATER = (*LATER_LABELLED, "predict")
EVERY_STEP = (*LABELLED, "predict")


class Rows(NamedTuple):
    scores: pd.DataFrame
    truth: pd.DataFrame
    keys: dict[str, pd.Series]  # Any groups and strata.


def sound_rows(seed, key=None):
    index = pd.Index([f"r{seed}-{row}" for row in range(N_ROWS)], name="id")
    scores, truth = (pd.DataFrame(table, index, LABELS) for table in fair_scores(N_ROWS, 4, seed))
    values = {
        "groups": [f"c{seed}-{row // 2}" for row in range(N_ROWS)],
        "strata": ["mail", "chat"] * (N_ROWS // 2),
    }
    keys = {key: pd.Series(values[key], index, name=KEY_COLUMNS[key])} if key else {}
    return Rows(scores, truth, keys)


class Refusal(NamedTuple):
    message: str


def in_python(step, rows, policy_path):
    """A policy, the outcome of a report, or the answers."""
    if step == "certify":
        return certify(rows.scores, rows.truth, **rows.keys, **REQUIRED)
    policy = load(policy_path)
    if step == "calibrate":
        return policy.calibrate(rows.scores, rows.truth, **rows.keys)
    if step == "audit":
        return audit(policy, rows.scores, rows.truth, **rows.keys).outcome
    if step == "compare":
        return compare(policy, rows.scores, policy, rows.scores, rows.truth, **rows.keys).outcome
    return policy.predict(rows.scores, **rows.keys)


def by_command(step, rows, policy_path):
    """As `in_python`, or a `Refusal`."""
    key_columns = {column.name: column.to_numpy() for column in rows.keys.values()}
    rows.scores.assign(**key_columns).to_csv("scores.csv")
    rows.truth.to_csv("truth.csv")
    policy = shlex.quote(str(policy_path))
    labelled = "scores.csv --labels truth.csv"
    lines = {
        "certify": f"certify {labelled} {REQUIRED_FLAGS} -o result",
        "calibrate": f"calibrate {policy} {labelled} -o result",
        "audit": f"audit {policy} {labelled} --json",
        "compare": f"compare {policy} scores.csv {policy} {labelled} --json",
        "predict": f"predict {policy} scores.csv",
    }
    key_flags = [f"--{key}={column.name}" for key, column in rows.keys.items()]
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        status = main([*shlex.split(lines[step]), *key_flags])

    if status == 1:
        assert not output.getvalue()
        return Refusal(errors.getvalue().partition("labelsure: error: ")[2])
    if step in ("certify", "calibrate"):
        return load("result")
    if step == "predict":
        return pd.read_csv(io.StringIO(output.getvalue()), index_col="id")
    return json.loads(output.getvalue())["outcome"]


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    """The path of each certified policy, by the door that made it and by its key."""
    folder = tmp_path_factory.mktemp("policies")
    paths = {}
    with chdir(folder):
        for door in (in_python, by_command):
            for key in (None, *KEY_COLUMNS):
                paths[door, key] = folder / f"{door.__name__}-{key}"
                save(door("certify", sound_rows(0, key), None), paths[door, key])
    return paths


def with_score(value):
    def spoil(rows):
        scores = rows.scores.astype(object if isinstance(value, str) else float)
        scores.loc[scores.index[7], "dog"] = value
        return rows._replace(scores=scores)

    return spoil


def with_true_label(value):
    def spoil(rows):
        truth = rows.truth.astype(float)
        truth.loc[truth.index[7], "dog"] = value
        return rows._replace(truth=truth)

    return spoil


def with_key(value):
    def spoil(rows):
        keys = {name: column.copy() for name, column in rows.keys.items()}
        for column in keys.values():
            column.iloc[7] = value
        return rows._replace(keys=keys)

    return spoil


def unchanged(rows):
    return rows


def taking(rows, positions):
    keys = {name: column.iloc[positions] for name, column in rows.keys.items()}
    return Rows(rows.scores.iloc[positions], rows.truth.iloc[positions], keys)


def unscored_label(rows):
    return rows._replace(truth=rows.truth.assign(fox=np.arange(N_ROWS) % 2))


def scores_lack_a_label(rows):
    return rows._replace(scores=rows.scores.drop(columns="dog"))


def truth_lacks_a_label(rows):
    return rows._replace(truth=rows.truth.drop(columns="dog"))


def rounded_scores(rows):
    return rows._replace(scores=rows.scores.round())


def top_score_only(rows):
    is_top = rows.scores.eq(rows.scores.max(axis=1), axis=0)
    return rows._replace(scores=rows.scores.where(is_top, 0))


def top_score_of_four_rows(rows):
    return taking(top_score_only(rows), slice(4))


def rows_of_zeros(rows):
    return taking(rows._replace(scores=0 * rows.scores), slice(4))


def truth_of_other_rows(rows):
    return rows._replace(truth=rows.truth.rename(index=lambda name: f"other-{name}"))


def each_row_twice(rows):
    return taking(rows, np.repeat(np.arange(N_ROWS // 2), 2))


def semicolon_in_a_name(rows):
    names = {"cat": "cat;lynx;puma;lion;tiger"}
    return Rows(rows.scores.rename(columns=names), rows.truth.rename(columns=names), rows.keys)


def columns_in_another_order(rows):
    return rows._replace(scores=rows.scores[LABELS[::-1]])


def percentages(rows):
    return rows._replace(scores=100 * rows.scores)


def swapped(rows):
    return Rows(rows.truth, rows.scores, rows.keys)


def scores_are_the_truth(rows):
    return rows._replace(scores=rows.truth)


def truth_is_cut_scores(rows):
    return rows._replace(truth=(rows.scores > 0.5).astype(int))


def policys_answers_as_truth(rows):
    answers = in_python("certify", sound_rows(0), None).predict(rows.scores)
    return rows._replace(truth=rows.truth.mask(answers["selected"], answers[LABELS], axis=0))


def only_easy_rows(rows):
    doubts = (rows.scores * (1 - rows.scores)).sum(axis=1)
    return taking(rows, np.argsort(doubts.to_numpy())[: N_ROWS // 3])


def no_rows(rows):
    return taking(rows, slice(0))


def without_keys(rows):
    return rows._replace(keys={})


def one_stratum_only(rows):
    return taking(rows, slice(None, None, 2))


def one_huge_group(rows):
    groups = rows.keys["groups"]
    return rows._replace(keys={"groups": groups.where(groups.isna(), "everyone")})


def is_as_for_sound_rows(result, sound_result):
    return is_same(result, sound_result())


def goes_to_a_person(answers, _):
    return not answers["selected"].any()


def has_one_failed_row(result, sound_result):
    if isinstance(result, pd.DataFrame):
        return result.loc[result["failed"] == 1, "selected"].tolist() == [False]
    if isinstance(result, str):
        return result == sound_result()
    return not result.predict([[np.nan] * len(LABELS)])["selected"].item()


def has_the_semicolon(policy, _):
    return "cat;lynx;puma;lion;tiger" in policy.model.label_names_


def reads_percentages(policy, _):
    n_labels = len(policy.model.label_names_)
    return policy.model.predict_proba(np.full((1, n_labels), 5.0)).max() < 0.5


class Case(NamedTuple):
    name: str
    spoil: Callable[[Rows], Rows]
    steps: tuple[str, ...]
    # The cause that both refusals must name, as a pattern, or else a test of the result.
    expected: str | Callable
    key: str | None = None  # The policy and the sound rows have these groups or strata.


TABLE = [
    Case("sound rows", unchanged, EVERY_STEP, is_as_for_sound_rows),
    Case("sound groups", unchanged, EVERY_STEP, is_as_for_sound_rows, "groups"),
    Case("sound strata", unchanged, EVERY_STEP, is_as_for_sound_rows, "strata"),
    Case("columns in another order", columns_in_another_order, LATER, is_as_for_sound_rows),
    Case("a semicolon in a name", semicolon_in_a_name, ("certify",), has_the_semicolon),
    # Labels that do not pair.
    Case("a true label has no scores", unscored_label, LABELLED, "'fox'"),
    Case("the scores lack a label", scores_lack_a_label, EVERY_STEP, "'dog'"),
    Case("the truth lacks a label", truth_lacks_a_label, LATER_LABELLED, "'dog'"),
    # Rows that do not pair, or count twice.
    Case("the truth is of other rows", truth_of_other_rows, LABELLED, "index|identifier"),
    Case("identifiers repeat", each_row_twice, LABELLED, "repeat"),
    Case("no rows", no_rows, EVERY_STEP, "(0|no) rows"),
    # Scores that are no probabilities, or unlike those that calibrated.
    Case("a score is missing", with_score(np.nan), EVERY_STEP, has_one_failed_row),
    Case("a score is infinite", with_score(np.inf), EVERY_STEP, "inf"),
    Case("a score is negative", with_score(-0.5), EVERY_STEP, r"-0\.5"),
    Case("a score is a word", with_score("high"), EVERY_STEP, has_one_failed_row),
    Case("percentages", percentages, LATER, "0 (to|and) 1"),
    Case("percentages", percentages, ("certify",), reads_percentages),
    Case("scores of only 0 and 1", rounded_scores, ("audit", "compare", "predict"), "0 and 1"),
    # A renewal may change the kind of scores, but only on the user's word.
    Case("scores of only 0 and 1", rounded_scores, ("calibrate",), "fair.sample"),
    Case("only the top score", top_score_only, ("predict", "audit"), "top|leaves? out|cut"),
    Case(
        "only the top score, in four rows", top_score_of_four_rows, ("predict",), goes_to_a_person
    ),
    Case("rows of zeros", rows_of_zeros, ("predict",), goes_to_a_person),
    # A truth that is none.
    Case("a true label is missing", with_true_label(np.nan), LABELLED, "missing.labels"),
    Case("a true label is 2", with_true_label(2), LABELLED, "0 (or|and) 1"),
    Case("scores and truth are swapped", swapped, LABELLED, "0 (or|and) 1"),
    Case("the scores are the truth", scores_are_the_truth, LABELLED, "0 and 1|own scores"),
    Case("the truth is cut scores", truth_is_cut_scores, ("certify",), "cut at a threshold"),
    Case("the policy's own answers", policys_answers_as_truth, LATER_LABELLED, "own answers"),
    Case("only easy rows", only_easy_rows, ("calibrate",), "fair.sample"),
    # Groups and strata.
    Case("no groups", without_keys, LATER_LABELLED, "groups", "groups"),
    Case("a group is missing", with_key(None), EVERY_STEP, "group", "groups"),
    Case("a group is too large", one_huge_group, ("predict",), goes_to_a_person, "groups"),
    Case("no strata", without_keys, LATER, "strat", "strata"),
    Case("a stratum is missing", with_key(None), EVERY_STEP, "strat", "strata"),
    Case("a stratum has no rows", one_stratum_only, ("calibrate",), "'chat'", "strata"),
]


def is_same(one, other):
    if isinstance(one, str):
        return one == other
    if isinstance(one, pd.DataFrame):
        if not one.index.equals(other.index) or set(one) != set(other):
            return False
        return np.allclose(one.astype(float), other[one.columns].astype(float))
    return str(one) == str(other)  # A policy prints its promise, its review and its counts.


@pytest.mark.parametrize(
    ("case", "step"),
    [pytest.param(case, step, id=f"{case.name}: {step}") for case in TABLE for step in case.steps],
)
@pytest.mark.filterwarnings("ignore:Scores are missing for")
def test_both_doors_give_the_same_right_outcome(case, step, policies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sound = sound_rows(1, case.key)
    rows = case.spoil(sound)
    try:
        of_python = in_python(step, rows, policies[in_python, case.key])
    except ValueError as error:
        of_python = Refusal(str(error))
    of_command = by_command(step, rows, policies[by_command, case.key])

    if isinstance(case.expected, str):
        for result in (of_python, of_command):
            assert isinstance(result, Refusal), (of_python, of_command)
            assert re.search(case.expected, result.message), (of_python, of_command)
        assert not (tmp_path / "result").exists()
        return

    assert not isinstance(of_python, Refusal), (of_python, of_command)
    assert not isinstance(of_command, Refusal), (of_python, of_command)
    assert is_same(of_python, of_command)
    assert case.expected(of_python, lambda: in_python(step, sound, policies[in_python, case.key]))
