"""A column that tells how rows were checked or drawn must not pass for one more label."""

import numpy as np
import pandas as pd
import pytest

from labelsure import GuaranteeError, certify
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
