"""`certify` finds the rule for top scores that are all small, and for one label that is impure."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import labelsure
from labelsure._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:No tag is applied without a person")


def review_of(scores, truth, folder, *options):
    """The share that goes to a person, of the rows or of the tags."""
    policy, answers = str(folder / "p.ls"), str(folder / "answers.csv")
    targets = ["--precision", "0.9", "--recall", "0.9", *options]
    assert main(["certify", str(scores), "--labels", str(truth), *targets, "-o", policy]) == 0
    if "tags" in options:
        table = pd.read_csv(scores, index_col="id")
        return (labelsure.load(policy).predict(table) == -1).to_numpy().mean()
    assert main(["predict", policy, str(scores), "-o", answers]) == 0
    return 1 - pd.read_csv(answers)["selected"].mean()


def test_top_scores_that_are_all_small_do_as_well_as_rescaled_ones(tmp_path):
    rng = np.random.default_rng(0)
    names = np.array([f"t{label}" for label in range(12)])
    logits = rng.normal(np.where(rng.random((1200, len(names))) < 0.12, 7, -8), 2.5)
    Y = rng.random(logits.shape) < expit(logits)
    tags = ["|".join(names[row]) for row in Y]
    pd.DataFrame({"tags": tags}).to_csv(tmp_path / "truth.csv", index_label="id")

    rows = np.repeat(np.arange(len(Y)), 6)
    labels = np.argsort(-logits)[:, :6].ravel()
    reviews = []
    for scores in expit(logits), expit(logits / 2 - 10):
        lines = pd.DataFrame({"id": rows, "label": names[labels], "score": scores[rows, labels]})
        lines.to_csv(tmp_path / "scores.csv", index=False)
        reviews.append(review_of(tmp_path / "scores.csv", tmp_path / "truth.csv", tmp_path))
    assert scores.max() < 0.5
    assert max(reviews) < 0.05


def test_one_impure_label_has_most_rows_cleared(tmp_path):
    rng = np.random.default_rng(0)
    scores = 0.8 * expit(rng.normal(-4, 2.5, 4000))
    for name, values in ("scores", scores), ("truth", 1 * (rng.random(len(scores)) < scores)):
        pd.DataFrame({"relevant": values}).to_csv(tmp_path / f"{name}.csv", index_label="id")
    files = tmp_path / "scores.csv", tmp_path / "truth.csv", tmp_path
    assert review_of(*files) < min(review_of(*files, "--unit", "tags") + 0.05, 0.5)


def test_the_reported_low_top_scores(data_folder, tmp_path):
    folder = data_folder / "reported" / "low-top-scores"
    rescaled = review_of(folder / "rescaled.csv", folder / "truth.csv", tmp_path)
    assert review_of(folder / "scores.csv", folder / "truth.csv", tmp_path) < rescaled + 0.04


def test_the_reported_needless_refusal(data_folder, tmp_path):
    folder = data_folder / "reported" / "needless-refusal"
    files = folder / "scores.csv", folder / "truth.csv", tmp_path
    assert review_of(*files) < review_of(*files, "--unit", "tags") + 0.05
