"""A file that a release saved opens in every later one, and answers as it did."""

import json
from pathlib import Path

import numpy as np
import pytest

from labelsure import load
from labelsure._storage.schema import VERSION

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version-*/*.labelsure"))


def test_every_format_version_has_its_files():
    assert {path.parent.name for path in FILES} == {f"version-{v + 1}" for v in range(VERSION)}


@pytest.mark.filterwarnings("ignore:.*It is from scikit-learn", "ignore:Averaged p-values")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_gives_its_recorded_answers(path):
    kept = json.loads(path.with_name("expected.json").read_text())
    method, options, expected = kept["answers"][path.stem]
    model = load(path)
    assert model.label_names_ == ("a", "b", "c")
    np.testing.assert_allclose(getattr(model, method)(kept["X"], **options), expected, rtol=1e-12)
