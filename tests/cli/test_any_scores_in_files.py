"""Files of scores that are no probabilities, at the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import labelsure
from labelsure._cli.main import main

NAMES = ["cat", "dog", "cow"]
TARGETS = "--precision 0.9 --recall 0.9 --measure none -o p.ls"
SCALES = {
    "logits": lambda logits: logits.round(3),
    "percentages": lambda logits: (100 * expit(logits)).round().astype(int),
    "cosines": lambda logits: 0.2 + logits / 40,
}


def write(rescale, seed=0):
    """Write scores.csv and truth.csv, and give their tables."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(np.where(rng.random((1200, 3)) < 0.3, 4, -5), 2.5)
    ids = pd.Index([f"r{seed}-{row}" for row in range(len(logits))], name="id")
    scores = pd.DataFrame(rescale(logits), ids, NAMES)
    truth = pd.DataFrame(rng.random(logits.shape) < expit(logits), ids, NAMES).astype(int)
    scores.to_csv("scores.csv")
    truth.to_csv("truth.csv")
    return scores, truth


def error_of(command, capsys):
    assert main(command.split()) != 0
    return capsys.readouterr().err


@pytest.mark.parametrize("scale", SCALES)
def test_every_command_takes_the_scale_that_was_certified(scale, run, capsys):
    write(SCALES[scale])
    run(f"certify scores.csv --labels truth.csv {TARGETS}")

    scores, _ = write(SCALES[scale], seed=1)
    run("predict p.ls scores.csv -o answers.csv")
    selected = pd.read_csv("answers.csv")["selected"].astype(bool)
    assert selected.tolist() == labelsure.load("p.ls").predict(scores)["selected"].tolist()
    assert selected.mean() > 0.5
    assert "precision" in run("audit p.ls scores.csv --labels truth.csv").lower()
    run("calibrate p.ls scores.csv --labels truth.csv -o p.ls")

    write(expit, seed=2)
    assert "another scale" in error_of("predict p.ls scores.csv", capsys)
    assert "another scale" in error_of("audit p.ls scores.csv --labels truth.csv", capsys)


def test_logits_come_in_the_long_form_or_beside_their_truth(run):
    scores, truth = write(SCALES["logits"])
    wide = run(f"certify scores.csv --labels truth.csv {TARGETS}")
    scores.rename_axis(columns="label").stack().rename("score").to_csv("long.csv")
    assert run(f"certify long.csv --labels truth.csv {TARGETS}") == wide
    scores.add_prefix("score_").join(truth.add_prefix("true_")).to_csv("both.csv")
    assert run(f"certify both.csv {TARGETS}") == wide


def test_a_label_that_is_never_true_keeps_its_logits(run):
    scores, truth = write(SCALES["logits"])
    scores.assign(fox=-np.linspace(3, 9, len(scores)), age=40).to_csv("scores.csv")
    truth.apply(lambda row: "|".join(row.index[row == 1]), axis=1).rename("tags").to_csv("tags.csv")
    run(f"certify scores.csv --labels tags.csv {TARGETS}")
    assert set(labelsure.load("p.ls").model.label_names_) == {*NAMES, "fox"}


def test_fit_and_a_policy_of_probabilities_refuse_logits_by_their_line(run, capsys):
    write(expit)
    run(f"certify scores.csv --labels truth.csv {TARGETS}")
    write(SCALES["logits"])
    assert "line 2" in error_of("predict p.ls scores.csv", capsys)
    assert "line 2" in error_of("fit scores.csv --labels truth.csv --probabilities -o m.ls", capsys)


def test_percent_signs_on_only_some_cells_are_refused(capsys):
    scores, _ = write(SCALES["percentages"])
    scores.assign(dog=scores["dog"].astype(str) + "%").to_csv("scores.csv")
    error = error_of(f"certify scores.csv --labels truth.csv {TARGETS}", capsys)
    assert "is not a probability" in error
