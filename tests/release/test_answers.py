"""A file that a release saved opens in every later one, and answers as it did."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from labelsure import audit, load, save
from release import cases
from versions import needs

HERE = Path(__file__).parent
FORMATS = {"b58b1eb": 1, "5f4d086": 2, "675e29c": 3, "bbd394a": 4}
NEWER = needs("scikit-learn", "1.9", "the file holds a classifier of that version")
FILES = [
    pytest.param(
        release,
        name := path.relative_to(HERE / release).with_suffix("").as_posix(),
        marks=[NEWER] * name.endswith(("features", "/joint")),
    )
    for release in FORMATS
    for path in sorted((HERE / release).rglob("*.labelsure"))
]

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*It is from scikit-learn",
    "ignore::labelsure.LabelsureWarning",
)


def columns(lines):
    """Doubts are compared as numbers, since their last digit depends on the processor."""
    found = {name: values for name, *values in zip(*csv.reader(lines), strict=True)}
    if "doubt" in found:
        found["doubt"] = list(map(float, found["doubt"]))
    return found


def found_and_kept(folder, name, path):
    """What the file at that path answers now, and what the release recorded."""
    origin, _, case = name.partition("/")
    if origin == "plugins":
        kept = json.loads((folder / origin / "expected.json").read_text())
        (method, options, answer), model = kept["answers"][case], load(path)
        assert getattr(model, "model", model).label_names_ == ("a", "b", "c")
        found = getattr(model, method)(kept["X"], **options)
        if case == "policy":
            found = found[["a", "b", "c", "selected", "doubt"]]
        found = str(found) if isinstance(answer, str) else np.asarray(found, dtype=float)
        return {method: found}, {method: answer}
    kept = json.loads((folder / "answers.json").read_text())[name]
    if origin == "command":
        return columns(cases.predict_by_command(case, folder, path)), columns(kept)
    if origin == "monitor":
        return {night: cases.monitor_by_command(folder, path, night) for night in kept}, kept
    return cases.ask(name, load(path), folder), kept


@pytest.mark.parametrize("saved_again", [False, True], ids=["loaded", "saved-again"])
@pytest.mark.parametrize(("release", "name"), FILES)
def test_a_released_file_answers_as_it_did(release, name, saved_again, tmp_path):
    path = Path(shutil.copy(HERE / release / f"{name}.labelsure", tmp_path))
    if saved_again:
        save(load(path), path)
    found, kept = found_and_kept(HERE / release, name, path)
    for key, answer in kept.items():  # Later releases may add columns.
        if np.asarray(answer).dtype.kind == "f":
            np.testing.assert_allclose(found[key], answer, rtol=1e-9, atol=1e-12, err_msg=key)
        else:
            np.testing.assert_equal(found[key], answer, err_msg=key)


@pytest.mark.parametrize(("release", "version"), FORMATS.items())
def test_every_released_format_has_its_files(release, version):
    def version_of(path):
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("model.json"))["format_version"]

    assert set(map(version_of, (HERE / release).rglob("*.labelsure"))) == {version}


@pytest.mark.parametrize(
    ("name", "learnt"), [("recall", False), pytest.param("joint", True, marks=NEWER), ("mlp", True)]
)
def test_a_version_1_model_knows_whether_its_rows_may_calibrate(name, learnt):
    assert load(HERE / "b58b1eb" / "plugins" / f"{name}.labelsure").seen_.learnt is learnt


@pytest.mark.parametrize(
    ("release", "holder"), [("675e29c", "monitor"), ("bbd394a", "monitor"), ("bbd394a", "online")]
)
def test_a_policy_inside_another_file_still_knows_its_calibration_rows(release, holder):
    policy = load(HERE / release / "held" / f"{holder}-policy.labelsure").model
    rows = cases.read(HERE / release, "rows")
    report = audit(policy, rows[cases.COLUMNS["scores"]], rows[cases.LABELS])
    assert report.outcome == "inconclusive"
    assert "the data that calibrated" in str(report)
