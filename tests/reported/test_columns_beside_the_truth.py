"""The rule on unread columns is the same for data frames, for any scores, and for `train_on`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from labelsure import GuaranteeError, audit, certify
from labelsure._cli.main import main
from labelsure.datasets import load_file
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

LABELS = ["oak", "elm", "ash"]
N_ROWS = 400
REQUIRED = {"recall": 0.7, "recalibrator": None, "measure": None}
CERTIFY = (
    "certify scores.csv --labels truth.csv --recall 0.7 --recalibrator none --measure none -o p.ls"
)
IS_ODD = np.arange(N_ROWS) % 2 == 1
WEIGHTS = np.where(IS_ODD, 2.5, 10)


def rows(seed):
    index = pd.Index([f"r{seed}-{row}" for row in range(N_ROWS)], name="id")
    return [pd.DataFrame(table, index, LABELS) for table in fair_scores(N_ROWS, 3, seed)]


SCORES, TRUTH = rows(0)
OTHER_SCORES, OTHER_TRUTH = rows(1)
LOGITS = logit(SCORES.clip(1e-4, 1 - 1e-4))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SCORES.to_csv("scores.csv")
    TRUTH.to_csv("truth.csv")


def test_a_customer_in_a_data_frame_needs_nothing():
    customers = np.where(IS_ODD, "Acme", "Bolt")
    policy = certify(SCORES, TRUTH.assign(customer=customers), **REQUIRED)
    assert str(policy) == str(certify(SCORES, TRUTH, **REQUIRED))
    described = audit(policy, OTHER_SCORES, OTHER_TRUTH.assign(customer=customers))
    assert str(described) == str(audit(policy, OTHER_SCORES, OTHER_TRUTH))


@pytest.mark.parametrize("words", [("reviewed", "pending"), ("x", None), ("yes", "no")])
def test_yes_and_no_in_words_get_the_cure_in_a_data_frame(words):
    truth = TRUTH.assign(status=np.where(IS_ODD, *words))
    with pytest.raises(GuaranteeError, match=r"ignore_columns=\['status'\]"):
        certify(SCORES, truth, **REQUIRED)


def test_rows_that_only_teach_may_have_weights():
    right = str(certify(SCORES, TRUTH, train_on=(OTHER_SCORES, OTHER_TRUTH), **REQUIRED))
    weighted = OTHER_SCORES.assign(weight=WEIGHTS), OTHER_TRUTH.assign(weight=WEIGHTS)
    assert str(certify(SCORES, TRUTH, train_on=weighted, **REQUIRED)) == right
    marked = OTHER_SCORES.assign(reviewed=IS_ODD), OTHER_TRUTH
    with pytest.raises(GuaranteeError, match="'reviewed'"):
        certify(SCORES, TRUTH, train_on=marked, **REQUIRED)


def test_files_that_only_teach_may_have_weights(capsys):
    command = f"{CERTIFY} --train-on old.csv old_truth.csv".split()
    OTHER_SCORES.assign(ipw=WEIGHTS).to_csv("old.csv")
    OTHER_TRUTH.assign(weight=WEIGHTS).to_csv("old_truth.csv")
    assert main(command) == 0
    assert "Another 400 rows showed it how" in capsys.readouterr().out
    TRUTH.assign(weight=WEIGHTS).to_csv("truth.csv")
    assert main(command) == 1
    assert "no fair sample" in capsys.readouterr().err


def test_ticks_beside_the_truth_of_logits_get_the_cure(capsys):
    LOGITS.to_csv("scores.csv")
    TRUTH.assign(seen=np.where(IS_ODD, "x", "")).to_csv("truth.csv")
    assert main(CERTIFY.split()) == 1
    assert "--ignore seen" in capsys.readouterr().err


def test_ignoring_hard_answers_beside_logits_keeps_the_truth():
    LOGITS.add_prefix("logit_").join(LOGITS > 0).to_csv("scores.csv")
    assert main(f"{CERTIFY} --ignore oak,elm,ash".split()) == 0


def test_an_empty_column_with_no_scores_is_left_out():
    TRUTH.assign(comment="").to_csv("truth.csv")
    data = load_file("scores.csv", "truth.csv", probabilities=True)
    assert data.label_names == LABELS
    assert "Left out: the columns 'comment' of truth.csv." in data.notes


@pytest.mark.parametrize(
    "words", [("Opened", "not opened"), ("labelled", "unlabelled"), ("audited", "not_audited")]
)
def test_a_word_beside_its_denial_is_yes_and_no(words):
    TRUTH.assign(status=np.where(IS_ODD, *words)).to_csv("truth.csv")
    with pytest.raises(GuaranteeError, match="'status' holds yes and no"):
        load_file("scores.csv", "truth.csv", probabilities=True)
