"""A column that tells how rows were checked or drawn must not pass for one more label."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

from labelsure import GuaranteeError, RiskController, certify
from labelsure._cli.main import main
from labelsure.datasets import load_file
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

LABELS = ["oak", "elm", "ash"]
REQUIRED = {"recall": 0.7, "recalibrator": None, "measure": None}
INDEX = pd.Index([f"r{row}" for row in range(600)], name="id")
SCORES, TRUTH = (pd.DataFrame(table, INDEX, LABELS) for table in fair_scores(600, 3, 1))
TAGS = [list(TRUTH.columns[row]) for row in TRUTH.to_numpy(bool)]
IS_OPENED = SCORES.max(axis=1) > 0.7
SHEET = TRUTH.mul(IS_OPENED, axis=0).assign(opened=IS_OPENED)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("opened", IS_OPENED),
        ("weight", np.where(IS_OPENED, 2.0, 15.0)),
        ("sampling_rate", np.where(IS_OPENED, 0.5, 0.1)),
        ("ipw", 1 / (0.01 + SCORES.max(axis=1))),
    ],
)
def test_beside_scores_whose_truth_is_lists_of_tags(name, cells):
    scores = SCORES.assign(**{name: cells})
    with pytest.raises(GuaranteeError, match=f"the column '{name}' holds"):
        certify(scores, TAGS, **REQUIRED)
    policy = certify(scores, TAGS, ignore_columns=[name], **REQUIRED)
    assert list(policy.model.label_names_) == LABELS


@pytest.mark.parametrize("cells", [0.0, SCORES["oak"] / 100])
def test_a_label_that_is_never_true_stays_a_label(cells):
    policy = certify(SCORES.assign(overweight=cells), TAGS, **REQUIRED)
    assert list(policy.model.label_names_) == [*LABELS, "overweight"]


@pytest.mark.parametrize("cells", [IS_OPENED, IS_OPENED * 1, 1], ids=["bool", "int", "always"])
@pytest.mark.parametrize("scores", [SCORES, logit(SCORES.clip(1e-6, 1 - 1e-6)), 100 * SCORES])
def test_beside_both_the_scores_and_the_truth(scores, cells):
    X, Y = scores.assign(opened=cells), TRUTH.assign(opened=cells)
    with pytest.raises(GuaranteeError, match=r"repeat the truth.*ignore_columns=\['opened'\]"):
        certify(X, Y, **REQUIRED)
    policy = certify(X, Y, ignore_columns=["opened"], **REQUIRED)
    assert list(policy.model.label_names_) == LABELS


def test_beside_sparse_scores_and_their_truth():
    X, Y = SCORES.assign(opened=IS_OPENED), TRUTH.assign(opened=IS_OPENED)
    with pytest.raises(GuaranteeError, match="repeat the truth"):
        RiskController("precomputed").fit(sparse.csr_array(X.to_numpy(float)), Y.to_numpy(int))


def test_in_both_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SCORES.assign(opened=IS_OPENED * 1).to_csv("scores.csv")
    TRUTH.assign(opened=IS_OPENED * 1).to_csv("truth.csv")
    command = "certify scores.csv --labels truth.csv --recall 0.7 --recalibrator none -o p.ls"
    assert main(command.split()) == 1
    assert "--ignore opened" in capsys.readouterr().err
    assert main([*command.split(), "--ignore", "opened"]) == 0


def test_a_label_with_scores_of_0_and_1_stays_if_it_errs_or_is_verified():
    Y = TRUTH.assign(yew=IS_OPENED)
    is_flipped = np.arange(600) % 50 == 0
    erring = certify(SCORES.assign(yew=IS_OPENED ^ is_flipped), Y, **REQUIRED)
    perfect = certify(SCORES.assign(yew=IS_OPENED), Y, verified=True, **REQUIRED)
    assert erring.model.label_names_ == perfect.model.label_names_ == (*LABELS, "yew")


def test_a_model_that_only_says_yes_and_no_may_always_be_right_on_one_label():
    X, Y = (SCORES > 0.5).assign(yew=IS_OPENED), TRUTH.assign(yew=IS_OPENED)
    assert "yew" in certify(X * 1, Y, **REQUIRED).model.label_names_


def write_top_scores(folder, truth):
    lines = SCORES.rename_axis(columns="label").stack().rename("score")
    lines[lines > 0.05].to_csv(folder / "scores.csv")
    truth.to_csv(folder / "truth.csv")
    return folder / "scores.csv", folder / "truth.csv"


def test_in_the_truth_of_top_scores(tmp_path):
    files = write_top_scores(tmp_path, SHEET)
    with pytest.raises(GuaranteeError, match="the column 'opened' holds yes and no"):
        load_file(*files, probabilities=True, unscored="zero")
    data = load_file(*files, probabilities=True, unscored="zero", ignore_columns=["opened"])
    assert sorted(data.label_names) == sorted(LABELS)


def test_a_label_that_top_scores_never_list_stays_a_label(tmp_path):
    files = write_top_scores(tmp_path, TRUTH.assign(yew=np.arange(600) % 3 == 0))
    assert "yew" in load_file(*files, probabilities=True, unscored="zero").label_names
