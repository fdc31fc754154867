"""What `calibrate` refuses at the command line, and the policies that it writes."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import load
from labelsure._cli.main import main
from labelsure._cli.writing import json_text
from samples import fair_scores

pytestmark = pytest.mark.filterwarnings("always::labelsure.LabelsureWarning")
P, Y = fair_scores(3000, 3)
NAMES, ROWS = ["cat", "dog", "cow"], np.arange(3000)
IDS = pd.Index([f"r{row}" for row in ROWS], name="id")
SCORES, TRUTH = pd.DataFrame(P, IDS, NAMES), pd.DataFrame(1 * Y, IDS, NAMES)
OLD, NEW = SCORES[:1500], SCORES[1500:]
EASIEST_FIRST = NEW.iloc[np.argsort((NEW * (1 - NEW)).sum(axis=1).to_numpy())]
KEYS = pd.DataFrame({"patient": ROWS // 3, "ward": np.where(ROWS // 3 % 2, "east", "west")}, IDS)
FIT = "fit old.csv --labels truth.csv --probabilities -o m"
CALIBRATE = "calibrate m new.csv --labels truth.csv --unscored drop -o m"


@pytest.fixture
def command(capsys):
    """The status of a command on `new`. One that fails must leave the model's file as it was."""
    OLD.join(KEYS).to_csv("old.csv")
    TRUTH.to_csv("truth.csv")

    def command(line, new=NEW):
        new.to_csv("new.csv")
        before = Path("m").exists() and Path("m").read_bytes()
        status = main(shlex.split(line))
        command.output, command.errors = capsys.readouterr()
        assert not status or before == (Path("m").exists() and Path("m").read_bytes())
        return status

    return command


def strictly(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("policy", ["", "--significance 0.2"])
@pytest.mark.parametrize(
    ("flags", "new", "advice"),
    [
        ("", EASIEST_FIRST[:700], "--fair-sample"),
        ("", EASIEST_FIRST[-700:], "--fair-sample"),
        ("--recalibrator stacked", OLD, "rows that it has never seen"),
        ("", TRUTH[1500:], "the model's own scores"),
        ("--groups patient", NEW, "--groups"),
        ("--strata ward", NEW, "--strata"),
    ],
)
def test_a_refusal_names_its_cure_and_keeps_the_file(command, policy, flags, new, advice):
    assert command(f"{FIT} --kind selective {flags} {policy}") == 0
    assert command(CALIBRATE, new) == 1
    assert advice in command.errors
    assert command(CALIBRATE, NEW.join(KEYS)) == 0


def test_rows_that_trained_the_classifier_are_refused(command):
    assert command("fit table.csv --labels cat,dog,cow --kind risk -o m") == 0
    assert command("calibrate m table.csv -o m") == 1
    assert "that fit trained on" in command.errors


def test_a_changed_mix_is_taken_on_the_users_word(command):
    command(f"{FIT} --kind risk --significance 0.1")
    audit = "audit m new.csv --labels truth.csv --unscored drop --json"
    rows = EASIEST_FIRST[-700:]
    command(audit, rows)
    assert "no fair sample" in command.output
    command(f"{audit} --fair-sample", rows)
    assert "no fair sample" not in " ".join(strictly(command.output)["findings"])
    assert command(f"{CALIBRATE} --fair-sample", rows) == 0
    assert load("m").model.calibration_.n_used == 700


def test_a_renewed_policy_must_be_of_use_at_its_new_level_only(command):
    command(f"{FIT} --kind risk --significance 0.01")
    assert command(f"{CALIBRATE} --fair-sample", NEW[:60]) == 1
    assert "safe answer" in command.errors
    assert "--significance" in command.errors
    assert command(f"{CALIBRATE} --fair-sample --significance 0.2", NEW[:60]) == 0


@pytest.mark.parametrize("flags", ["", "--calibration-size auto"])
def test_every_row_calibrates_if_nothing_learns(command, flags):
    command(f"{FIT} --kind risk --json {flags}")
    assert strictly(command.output)["calibration_rows"] == 1500


def test_a_comparison_leaves_out_as_many_rows_as_fit_calibrates_on(command):
    flags = "--kind selective --measure likelihood --json"
    command(f"{FIT} {flags}")
    n_held = strictly(command.output)["calibration_rows"]
    command(f"evaluate old.csv --labels truth.csv --probabilities --folds 2 {flags}")
    assert strictly(command.output)["rows"] == 1500 - n_held


def test_a_confidence_needs_no_other_flag(command):
    assert command(f"{FIT} --kind risk --confidence 0.95 --significance 0.1") == 0
    assert "With 95% confidence" in command.output


def test_a_billion_bands_are_refused(command):
    assert command(f"{FIT} --kind risk --difficulty-bands 1000000000") == 1
    assert "at most" in command.errors


@pytest.mark.parametrize(
    ("fit", "predict"), [("--groups patient", ""), ("", "--groups patient")], ids=["kept", "given"]
)
def test_spot_checks_flag_whole_groups_across_blocks(command, monkeypatch, fit, predict):
    command(f"{FIT} --kind risk --spot-check 0.3 {fit}")
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 5000)
    new = NEW.assign(patient=np.arange(1500) % 300)
    assert command(f"predict m new.csv {predict}", new) == 0
    flags = pd.read_csv(io.StringIO(command.output), index_col=0)["spot_check"]
    assert flags.groupby(new["patient"]).nunique().max() == 1
    assert 0.2 < flags.mean() < 0.4
    assert np.array_equal(flags, load("m").predict(NEW, groups=new["patient"])["spot_check"])


def test_only_spot_checks_need_the_groups(command):
    command(f"{FIT} --kind risk --spot-check 0.3 --groups patient")
    assert command("predict m new.csv") == 1
    assert "--groups" in command.errors
    assert not command.output
    command(f"{FIT} --kind risk --significance 0.1 --groups patient")
    assert command("predict m new.csv") == 0


def test_labels_may_have_the_names_of_our_columns(command):
    names = ["doubt", "selected", "spot_check"]
    OLD.set_axis(names, axis=1).to_csv("old.csv")
    TRUTH.set_axis(names, axis=1).to_csv("truth.csv")
    new = NEW.set_axis(names, axis=1)
    command(f"{FIT} --kind selective --significance 0.2 --spot-check 0.1")
    assert command("predict m new.csv", new) == 0
    table, expected = pd.read_csv(io.StringIO(command.output), index_col=0), load("m").predict(new)
    assert sorted(table) == sorted(expected) == sorted([*names, *(f"row_{n}" for n in names)])
    assert np.allclose(*(own[[*names, "row_selected"]].astype(int) for own in (table, expected)))
    command("predict m new.csv --json", new)
    records = pd.DataFrame(map(strictly, command.output.splitlines()))
    assert np.allclose(records["doubt"], expected["row_doubt"])
    assert ["doubt" in own for own in records["labels"]] == (expected["doubt"] == 1).tolist()


def test_json_has_no_infinity_and_no_nan(command):
    command(f"{FIT} --kind selective --empty-only --significance 0.2")
    new = pd.DataFrame([[1, 1, 1], [0.5, 0.5, 0.5], [0, 0, 0]], IDS[:3], NAMES)
    assert command("predict m new.csv --json", new) == 0
    assert all(strictly(line)["doubt"] > 0 for line in command.output.splitlines())
    assert strictly(json_text({"NaN": [np.nan, -np.inf, 0.1]})) == {"NaN": [None, None, 0.1]}


@pytest.mark.parametrize("name", ["budget.groups", "safe-only.scores"])
def test_an_old_policy_that_could_not_be_made_now_still_serves(command, name):
    kept = Path(__file__).parents[1] / "release" / "675e29c"
    shutil.copy(kept / "policy" / f"{name}.labelsure", "m")
    new = pd.read_csv(kept / "new.csv", index_col=0)
    assert command("predict m new.csv", new) == 0
    table = pd.read_csv(io.StringIO(command.output), index_col=0)
    assert np.array_equal(table[NAMES], load("m").predict(new)[NAMES])
    assert command("audit m new.csv --labels cat,dog,cow", new) == 3  # It is no use, or too thin.
    renewal = "calibrate m new.csv --labels cat,dog,cow -o m"
    assert command(renewal, new) == 1
    assert "--significance" in command.errors
    assert command(f"{renewal} --significance 0.7", new) == 0  # It has only 12 groups.
