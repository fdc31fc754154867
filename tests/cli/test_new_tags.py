"""A tag that the model has never seen, in every form of the truth."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import GuaranteeError, RiskController, load
from labelsure._cli.main import main
from labelsure_plugins import Hierarchy
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("always::labelsure.LabelsureWarning")
NAMES = ["cat", "dog", "cow"]
P, Y = fair_scores(800, 3)
IDS = pd.Index([f"r{row}" for row in range(800)], name="id")
SCORES, TRUTH = pd.DataFrame(P, IDS, NAMES), pd.DataFrame(1 * Y, IDS, NAMES)
RENAMED = TRUTH.rename(columns={"cow": "cattle"})
IS_ODD = np.arange(800) % 2
HALF_RENAMED = TRUTH.assign(cow=TRUTH.cow * IS_ODD, cattle=TRUTH.cow * (1 - IS_ODD))
WITH_NEW = TRUTH.assign(yak=1 * (np.arange(800) == 700))
FIT = "fit old.csv --labels first.csv --probabilities --kind risk -o m"
CALIBRATE = "calibrate m new.csv --labels later.csv -o m"
AUDIT = "audit m new.csv --labels later.csv"


def listed(truth):
    return [truth.columns[row == 1].tolist() for row in truth.to_numpy()]


def in_cells(truth):
    return pd.Series(map("|".join, listed(truth)), truth.index, name="tags")


def in_lines(truth):
    return pd.Series(listed(truth), truth.index, name="tag").explode()


def in_marked_lines(truth):
    return truth.rename_axis(columns="tag").stack().rename("true")


def top_two(scores):
    long = scores.rename_axis(columns="label").stack().rename("score")
    return long[long.groupby("id").rank(ascending=False, method="first") <= 2]


@pytest.fixture
def later(capsys):
    """The status of a command on the later rows, after a fit on the first."""

    def later(line, truth, form=in_cells, first=TRUTH, cut=pd.DataFrame, flags=""):
        cut(SCORES[:400]).to_csv("old.csv")
        cut(SCORES[400:]).to_csv("new.csv")
        form(first[:400]).to_csv("first.csv")
        form(truth[400:]).to_csv("later.csv")
        assert main(shlex.split(f"{FIT} {flags}")) == 0
        before, _ = Path("m").read_bytes(), capsys.readouterr()
        status = main(shlex.split(line))
        later.said = "".join(capsys.readouterr())
        assert status != 1 or Path("m").read_bytes() == before
        return status

    return later


@pytest.mark.parametrize("cut", [pd.DataFrame, top_two])
@pytest.mark.parametrize("form", [in_cells, in_lines, in_marked_lines, pd.DataFrame])
def test_a_renamed_tag_is_refused(later, form, cut):
    assert later(CALIBRATE, TRUTH, form, cut=cut) == 0
    for line in CALIBRATE, AUDIT:
        assert later(line, RENAMED, form, cut=cut) == 1
        assert all(words in later.said for words in ("'cattle'", "'cow'", "rename"))


@pytest.mark.parametrize("truth", [HALF_RENAMED, WITH_NEW])
def test_calibrate_takes_no_new_tag_and_an_audit_names_it(later, truth):
    assert later(CALIBRATE, truth) == 1
    assert later(AUDIT, truth) != 1
    assert f"the tags {truth.columns[-1]!r}, which the model lacks" in later.said


def test_a_tag_that_fit_left_out_is_no_news(later):
    truth = TRUTH.assign(yak=IS_ODD)
    assert later(CALIBRATE, truth, first=truth) == 0
    assert "warning" not in later.said


def test_a_model_of_top_scores_takes_in_a_rare_new_tag(later):
    assert later(CALIBRATE, WITH_NEW, cut=top_two) == 0
    assert "yak" in load("m").label_names_


def test_a_new_tag_below_a_label_counts_for_it(later):
    flags = "--hierarchy-separator /"
    assert later(CALIBRATE, TRUTH.rename(columns={"cow": "cow/calf"}), flags=flags) == 0
    assert later(CALIBRATE, RENAMED, flags=flags) == 1


@pytest.mark.parametrize("line", ["predict m cut.csv", "audit m cut.csv --labels later.csv"])
def test_top_scores_are_refused_by_a_model_of_whole_ones(later, line):
    top_two(SCORES[400:]).to_csv("cut.csv")
    assert later(line, TRUTH, cut=lambda scores: scores.round(2)) == 1
    assert "cut in the same way" in later.said


@pytest.mark.parametrize("space", [None, Hierarchy({"cat": "pet", "dog": "pet"})])
@pytest.mark.parametrize(
    "truth",
    [
        RENAMED,
        HALF_RENAMED,
        listed(RENAMED),
        list(map(set, listed(HALF_RENAMED))),
        pd.Series(listed(WITH_NEW), IDS),
    ],
)
def test_so_is_a_new_tag_in_python(truth, space):
    model = RiskController("precomputed", label_space=space).fit(SCORES[:400], TRUTH[:400])
    before = model.calibration_
    with pytest.raises(GuaranteeError, match=r"cattle|yak"):
        model.calibrate(SCORES[400:], truth[400:])
    assert model.calibration_ is before


def test_a_comparison_refuses_a_renamed_tag_as_an_audit_does(later):
    line, policy = "compare m new.csv m new.csv --labels later.csv", "--significance 0.1"
    assert later(line, TRUTH, flags=policy) == 0
    assert later(line, RENAMED, flags=policy) == 1
    assert all(words in later.said for words in ("'cattle'", "'cow'", "rename"))
