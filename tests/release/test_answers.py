"""A release's model files answer as they did, and the same seed still gives the same model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from labelsure import load, save
from release import cases
from versions import needs

FOLDER = Path(__file__).with_name("5f4d086")
KEPT = json.loads((FOLDER / "answers.json").read_text())
ROWS, NEW = cases.read(FOLDER, "rows"), cases.read(FOLDER, "new")

# Cases whose method has improved since. Only their files must still answer as they did.
IMPROVED = {"selective-confidence.scores"}

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*It is from scikit-learn", "ignore::labelsure.GuaranteeWarning"
)


def files(origin):
    newer = needs("scikit-learn", "1.9", "the file holds a classifier of that version")
    names = sorted(path.stem for path in (FOLDER / origin).iterdir())
    return [pytest.param(name, marks=[newer] if "features" in name else []) for name in names]


def fits(origin):
    recorded = {name.partition("/")[2] for name in KEPT if name.startswith(f"{origin}/")}
    return sorted(recorded - IMPROVED)


def is_trained(case):
    """The measure of regions has weights to train, even on probabilities."""
    return cases.trains_a_classifier(case) or case.startswith("regions")


def differences(found, kept, trained=False):
    """The names whose values differ.

    Training ends a little elsewhere on another machine. That moves probabilities and thresholds
    slightly, and may take a row or two past a threshold or a rank.
    """

    def agree(now, then):
        misses = ~np.isclose(now, then, rtol=0, atol=2e-3 if trained else 1e-9)
        return misses.sum() <= (2 if trained and len(then) >= len(NEW) else 0)

    return [name for name, then in kept.items() if not agree(found[name], then)]


@pytest.mark.parametrize("case", files("python"))
def test_a_file_from_python_answers_as_it_did(case, tmp_path):
    model = load(FOLDER / "python" / f"{case}.labelsure")
    save(model, tmp_path / "again")
    for opened in model, load(tmp_path / "again"):
        assert not differences(cases.answers(case, opened, NEW), KEPT[f"python/{case}"])


@pytest.mark.parametrize("case", fits("python"))
def test_a_seeded_fit_answers_as_it_did(case):
    found = cases.answers(case, cases.fit(case, ROWS), NEW)
    assert not differences(found, KEPT[f"python/{case}"], is_trained(case))


@pytest.mark.parametrize("case", files("command"))
def test_a_file_from_the_command_line_answers_as_it_did(case):
    model = FOLDER / "command" / f"{case}.labelsure"
    assert cases.predict_by_command(case, FOLDER, model) == KEPT[f"command/{case}"]


@pytest.mark.parametrize("case", fits("command"))
def test_a_seeded_command_answers_as_it_did(case, tmp_path):
    cases.fit_by_command(case, FOLDER, tmp_path / "model")
    found, kept = (
        cases.predict_by_command(case, FOLDER, tmp_path / "model"),
        KEPT[f"command/{case}"],
    )
    if is_trained(case):
        assert len({line.partition(",")[0] for line in set(found) ^ set(kept)}) <= 2
    else:
        assert found == kept


def test_a_monitor_state_refuses_a_repeat_and_rings_where_it_did(tmp_path):
    state = Path(shutil.copy(FOLDER / "monitor.labelsure", tmp_path))
    found = {night: cases.monitor_by_command(FOLDER, state, night) for night in KEPT["monitor"]}
    assert found == KEPT["monitor"]


def test_an_online_controller_goes_on_as_it_did():
    found = cases.online_steps(load(FOLDER / "online.labelsure"), NEW)
    assert not differences(found, KEPT["online"])


@pytest.mark.parametrize("case", ["regions.scores", *(f"{kind}.text" for kind in cases.KINDS)])
def test_the_allowance_for_rounding_does_not_hide_another_split(case):
    found = cases.answers(case, cases.fit(case, ROWS[::-1]), NEW)
    assert differences(found, KEPT[f"python/{case}"], trained=True)
