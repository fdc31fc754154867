"""A tag that the model has never seen, in every form of the truth."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import GuaranteeError, RiskController, load
from labelsure._cli.main import main
from labelsure.datasets import load_file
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

COMPARE = "compare m new.csv m new.csv --labels later.csv"
POLICY = "--significance 0.1"
CHOICE = "--label-columns cat,dog,cow"


def leaving_out(label, form):
    """A column with no scores may be no label at all, so choosing the others is not enough."""
    return f"--ignore {label}" if form is pd.DataFrame else CHOICE


def listed(truth):
    return [truth.columns[row == 1].tolist() for row in truth.to_numpy()]


def in_cells(truth):
    return pd.Series(map("|".join, listed(truth)), truth.index, name="tags")


def in_lines(truth):
    return pd.Series(listed(truth), truth.index, name="tag").explode()


def in_marked_lines(truth):
    return truth.rename_axis(columns="tag").stack().rename("true")


FORMS = [in_cells, in_lines, in_marked_lines, pd.DataFrame]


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
@pytest.mark.parametrize("form", FORMS)
def test_a_renamed_tag_is_refused(later, form, cut):
    assert later(CALIBRATE, TRUTH, form, cut=cut) == 0
    for line in CALIBRATE, AUDIT:
        assert later(line, RENAMED, form, cut=cut) == 1
        assert all(words in later.said for words in ("'cattle'", "'cow'", "rename"))


@pytest.mark.parametrize("truth", [HALF_RENAMED, WITH_NEW])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("line", [CALIBRATE, AUDIT, COMPARE])
def test_a_new_label_is_refused_until_the_labels_are_chosen(later, line, form, truth):
    assert later(line, truth, form, flags=POLICY) == 1
    choice = leaving_out(truth.columns[-1], form)
    assert all(words in later.said for words in (repr(truth.columns[-1]), choice.split()[0]))
    assert later(f"{line} {choice}", truth, form, flags=POLICY) != 1


def test_a_monitor_only_warns_of_a_new_label(later):
    assert later("monitor --start m state new.csv --labels later.csv", WITH_NEW) == 0
    assert "warning: The truth has the labels 'yak'" in later.said


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "line", [FIT, "certify old.csv --labels first.csv --recall 0.8 -o m"], ids=["fit", "certify"]
)
def test_a_true_label_with_no_scores_is_left_out_only_on_purpose(line, form, capsys):
    truth = TRUTH.assign(yak=IS_ODD)
    SCORES[:400].to_csv("old.csv")
    SCORES[400:].to_csv("new.csv")
    form(truth[:400]).to_csv("first.csv")
    form(truth[400:]).to_csv("later.csv")
    assert main(shlex.split(line)) == 1
    refusal = capsys.readouterr().err
    assert all(words in refusal for words in ("'yak'", leaving_out("yak", form).split()[0]))
    assert not Path("m").exists()

    assert main(shlex.split(f"{line} {leaving_out('yak', form)}")) == 0
    saved = load("m")
    assert set(getattr(saved, "model", saved).label_names_) == set(NAMES)
    # The model remembers the choice, which does not cover a label that comes later.
    assert main(shlex.split(AUDIT)) != 1
    assert main(shlex.split(CALIBRATE)) == 0
    form(truth.assign(emu=1 - IS_ODD)[400:]).to_csv("later.csv")
    assert main(shlex.split(CALIBRATE)) == 1
    assert "'emu', which" in capsys.readouterr().err


@pytest.mark.parametrize("cut", [pd.DataFrame, top_two])
@pytest.mark.parametrize("form", FORMS)
def test_a_label_that_was_not_chosen_loses_its_scores_too(later, form, cut):
    assert later(CALIBRATE, TRUTH, form, cut=cut, flags="--label-columns cat,dog") == 0
    assert load("m").label_names_ == ("cat", "dog")


@pytest.mark.parametrize("form", FORMS)
def test_a_later_choice_must_keep_the_labels_of_the_model(later, form):
    assert later(f"{AUDIT} --label-columns cat,dog", TRUTH, form) == 1
    assert "'cow'" in later.said


def test_calibrate_remembers_a_new_choice(later):
    assert later(f"{CALIBRATE} {CHOICE}", WITH_NEW) == 0
    assert main(shlex.split(AUDIT)) != 1


@pytest.mark.parametrize("truth", [in_cells, lambda truth: truth.add_prefix("true_")])
def test_so_is_a_label_with_no_scores_in_the_same_file(truth):
    SCORES.add_prefix("p_").join(truth(WITH_NEW)).to_csv("both.csv")
    with pytest.raises(GuaranteeError, match=r"'yak'.*(label_columns|'true_yak')"):
        load_file("both.csv", probabilities=True)
    choice = {"label_columns": NAMES} if truth is in_cells else {"ignore_columns": "true_yak"}
    data = load_file("both.csv", probabilities=True, **choice)
    assert data.label_names == NAMES
    assert np.array_equal(data.Y, Y)


def test_a_customer_and_a_channel_need_nothing(later):
    truth = TRUTH.assign(customer=np.arange(800) // 3, channel=["web", "phone"] * 400)
    assert later(CALIBRATE, truth, pd.DataFrame, first=truth) == 0
    assert "warning" not in later.said


def test_a_hierarchy_does_not_hide_a_label_beside_the_scored_ones(later):
    Path("parents.csv").write_text("label,parent\ncat,pet\ndog,pet\ncow,\nyak,pet\n")
    assert later(AUDIT, WITH_NEW, flags="--hierarchy parents.csv") == 1
    assert "'yak'" in later.said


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
    assert later(COMPARE, TRUTH, flags=POLICY) == 0
    assert later(COMPARE, RENAMED, flags=POLICY) == 1
    assert all(words in later.said for words in ("'cattle'", "'cow'", "rename"))
