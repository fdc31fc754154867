"""A model takes every later table as it took the first, in Python and at the command line."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest

from labelsure import GuaranteeWarning, LabelsureWarning, RiskController, audit, load, save
from labelsure._cli.main import main
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("always::labelsure.LabelsureWarning")
P, Y = fair_scores(900, 3)
TABLE = pd.concat(
    [pd.DataFrame(P, columns=["p_a", "p_b", "p_c"]), pd.DataFrame(Y, columns=[*"abc"])], axis=1
).assign(scan=[f"s{row}" for row in range(900)], ward=["north", "south", "south"] * 300)
OLD, NEW = TABLE[:500], TABLE[500:]
FIT = "fit old.csv --labels a,b,c --probabilities --kind risk --id scan -o m"


@pytest.fixture
def command(capsys):
    """The status of a command on `new`, with what it printed."""
    OLD.to_csv("old.csv", index=False)

    def command(line, new=NEW):
        new.to_csv("new.csv", index=False)
        status = main(shlex.split(line))
        command.output, command.errors = capsys.readouterr()
        return status

    return command


def written(command):
    return pd.read_csv(io.StringIO(command.output), index_col=0)


@pytest.mark.parametrize("kept", [["prob_a", "prob_b", "prob_c", *"abc"], [*"abc"]])
def test_the_truth_is_never_taken_for_scores_that_were_renamed(command, kept):
    assert command(FIT) == 0
    new = NEW.rename(columns=lambda name: name.replace("p_", "prob_"))[kept]
    for line in "predict m", "audit m", "calibrate -o n m", "monitor --start m state":
        assert command(f"{line} new.csv", new) == 1
        assert "no column 'p_a'" in command.errors
    with pytest.raises(ValueError, match="no column 'p_a'"):
        load("m").predict_labels(new)


def test_scores_that_can_only_be_the_renamed_ones_are_used_with_a_warning(command):
    command(FIT)
    new = NEW[["p_c", "p_a", "p_b"]].rename(columns=lambda name: name.replace("p_", "prob_"))
    with pytest.warns(LabelsureWarning, match="read from 'prob_a'.*in place of 'p_a'"):
        assert np.array_equal(load("m").predict_labels(new), load("m").predict_labels(P[500:]))


@pytest.mark.parametrize("recalibrator", [None, "stacked"])
@pytest.mark.parametrize("line", ["predict m new.csv", "audit m new.csv --labels new.csv"])
def test_the_truth_given_as_the_scores_is_refused(command, line, recalibrator):
    scores, model = pd.DataFrame(P, columns=[*"abc"]), RiskController("precomputed")
    model.set_params(recalibrator=recalibrator, random_state=0)
    save(model.fit(scores.clip(1e-6), TABLE[[*"abc"]]), "m")
    assert command(line, NEW[["scan", *"abc"]]) == 1
    cause = "equal the true labels" if "audit" in line else "calibrated on graded ones"
    assert cause in command.errors
    rounded = OLD.set_index("scan")[["p_a", "p_b", "p_c"]].round().set_axis([*"abc"], axis=1)
    assert command(line.replace("labels new", "labels old"), rounded.reset_index()) == 1
    assert "calibrated on graded ones" in command.errors
    save(model.fit(scores.round(), TABLE[[*"abc"]]), "m")
    assert command("predict m new.csv", scores.round()) == 0


@pytest.mark.parametrize("in_python", [False, True])
def test_a_table_gets_the_same_answers_in_python_and_from_the_command(command, in_python):
    command(f"{FIT} --strata ward")
    if in_python:
        old = OLD.set_index("scan")
        model = RiskController("precomputed", random_state=0)
        save(model.fit(old[["p_c", "p_a", "p_b"]], old[[*"abc"]], strata=old["ward"]), "m")
    new = NEW.iloc[:, ::-1].rename(columns={"p_b": "P_B "})
    assert command("predict m new.csv", new) == 0
    assert not command.errors
    assert written(command).index.tolist() == NEW["scan"].tolist()
    answer = load("m").predict_labels(new, as_frame=True)
    assert answer.index.equals(new.index)
    assert np.array_equal(written(command), answer)
    assert np.array_equal(
        answer, load("m").predict_labels(NEW[["p_a", "p_b", "p_c"]], strata=NEW["ward"])
    )
    command("audit m new.csv --json" + " --labels a,b,c" * in_python, new)
    lines = audit(load("m"), new, new[[*"abc"]]).lines
    assert json.loads(command.output)["lines"] == [line._asdict() for line in lines]


@pytest.mark.filterwarnings("ignore:The calibration errors", "ignore:The probabilities are far")
@pytest.mark.parametrize("features", ["p_a,ward,smoker", "p_a,ward,smoker,note"])
def test_so_does_a_table_of_features_in_words(command, features):
    table = TABLE.assign(smoker=np.where(Y[:, 1], "yes", "no"))
    table["note"] = [
        f"the patient {row} has {'a cough' if y else 'no sign'}" for row, y in enumerate(Y[:, 2])
    ]
    table[:200].to_csv("old.csv", index=False)
    assert command(f"fit old.csv --labels a,b,c --features {features} --kind risk -o m") == 0
    assert command("predict m new.csv --id scan", table[800:]) == 0
    assert np.array_equal(written(command), load("m").predict_labels(pd.read_csv("new.csv")))


def test_a_new_score_is_a_label_that_the_model_lacks_and_no_identifier(command):
    command(FIT)
    new = NEW[["p_a", "p_b", "p_c"]].assign(p_f=NEW["p_a"] / 2)
    assert command("predict m new.csv", new) == 0
    assert "has no label 'f'" in command.errors
    assert "--id" not in command.errors
    with pytest.warns(LabelsureWarning, match="has no label 'f'"):
        load("m").predict_labels(new)


def test_groups_are_used_where_a_later_file_has_them(command):
    OLD.assign(patient=OLD.index // 2).to_csv("old.csv", index=False)
    command(f"{FIT} --groups patient")
    command("audit m new.csv", NEW.assign(patient=NEW.index // 4))
    assert "That counts one from each group" in command.output
    assert command("audit m new.csv") == 1
    assert "this audit has none" in command.errors


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([True, False], ["TRUE", "false"]),
        ([True, False], [1, 0]),
        (["0.50", "2.00"], [0.5, 2]),
        ([0.5, 1.25], ["0,50", "1,25"]),
        (["2024-01-02", "2024-01-03"], pd.to_datetime(["2024-01-02", "2024-01-03"])),
        (
            ["2024-01-02T08:30:00", "2024-01-03T00:00:00"],
            pd.to_datetime(["2024-01-02 08:30", "2024-01-03 00:00"]),
        ),
        (["Z\u00fcrich", "Bern"], ["Zu\u0308rich", "BERN"]),
    ],
)
@pytest.mark.parametrize("crossed", [False, True])
@pytest.mark.filterwarnings("error::labelsure.GuaranteeWarning")
def test_a_stratum_is_the_same_however_it_is_written(first, later, crossed):
    def strata(values):
        own = pd.DataFrame({"site": list(values) * 450})
        return own.assign(ward=TABLE["ward"]) if crossed else own

    for ours, theirs in (first, later), (later, first):
        model = RiskController("precomputed", random_state=0).fit(P, Y, strata=strata(ours))
        expected = model.predict_labels(P, strata=strata(ours))
        assert np.array_equal(model.predict_labels(P, strata=strata(theirs)), expected)


def test_codes_that_differ_only_in_a_last_zero_stay_two_strata():
    model = RiskController("precomputed").fit(P, Y, strata=["250.1", "250.10"] * 450)
    assert len(model.thresholds()) == 6
    with pytest.warns(GuaranteeWarning, match="in stratum '250.100'.* there are 0"):
        model.predict_labels(P[:1], strata=["250.100"])


def test_a_date_is_the_same_category_with_or_without_its_midnight(command):
    table = TABLE.assign(day=np.where(Y[:, 0], "2024-01-02 00:00:00", "2024-01-03 00:00:00"))
    table[:200].to_csv("old.csv", index=False)
    command("fit old.csv --labels a,b --features day --ignore c --kind risk -o m")
    command("predict m new.csv --id scan", table[800:].assign(day=table["day"].str[:10]))
    assert not command.errors
    assert written(command)["a"].tolist() == Y[800:, 0].tolist()
