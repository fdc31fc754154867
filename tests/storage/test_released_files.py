"""A file that a release saved opens in every later one, and answers as it did."""

import json
from pathlib import Path

import numpy as np
import pytest

from labelsure import load, save
from labelsure._storage.schema import VERSION
from versions import needs

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version-*/*.labelsure"))
NEWER = needs("scikit-learn", "1.9", "the file holds a classifier of that version")
CASES = [
    pytest.param(path, id=f"{path.parent.name}/{path.stem}", marks=[NEWER] * (path.stem == "joint"))
    for path in FILES
]


def test_every_format_version_has_its_files():
    assert {path.parent.name for path in FILES} == {f"version-{v + 1}" for v in range(VERSION)}


@pytest.mark.filterwarnings("ignore:.*It is from scikit-learn", "ignore:Averaged p-values")
@pytest.mark.parametrize("path", CASES)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_file_gives_its_recorded_answers(path, saved_again, tmp_path):
    kept = json.loads(path.with_name("expected.json").read_text())
    method, options, expected = kept["answers"][path.stem]
    model = load(path)
    if saved_again:
        save(model, tmp_path / "again")
        model = load(tmp_path / "again")
    assert getattr(model, "model", model).label_names_ == ("a", "b", "c")
    answer = getattr(model, method)(kept["X"], **options)
    if isinstance(expected, str):
        assert str(answer) == expected
    else:
        np.testing.assert_allclose(np.asarray(answer, dtype=float), expected, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.*It is from scikit-learn")
@pytest.mark.parametrize(
    ("name", "learnt"), [("recall", False), pytest.param("joint", True, marks=NEWER), ("mlp", True)]
)
def test_a_version_1_model_knows_whether_its_rows_may_calibrate(name, learnt):
    assert load(HERE / "version-1" / f"{name}.labelsure").seen_.learnt is learnt
