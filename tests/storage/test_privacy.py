"""No group or row can be confirmed from a saved file."""

import hashlib
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from labelsure import DriftMonitor, RiskController, load, save
from labelsure._data.fingerprints import score_digests
from labelsure._data.keys import read_keys
from samples import fair_scores

P, Y = fair_scores(900)
RELEASES = Path(__file__).parents[1] / "release"


def digests_of(names):
    return {
        int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little", signed=True)
        for name in names
    }


def numbers_in(path):
    with zipfile.ZipFile(path) as archive:
        numbers = set(map(int, re.findall(rb"-?\d{12,}", archive.read("model.json"))))
        parts = (archive.read(name) for name in archive.namelist() if name.endswith(".npy"))
        arrays = [np.load(io.BytesIO(part)) for part in parts]
    return numbers.union(*(own.ravel().tolist() for own in arrays if own.dtype == np.int64))


@pytest.mark.parametrize("recalibrator", [None, LogisticRegression()])
def test_a_model_file_has_no_digest_of_a_group_or_a_row(recalibrator, tmp_path):
    model = RiskController("precomputed", recalibrator=recalibrator, random_state=0)
    save(model.fit(P, Y, groups=np.arange(900) // 2), tmp_path / "model")
    assert not numbers_in(tmp_path / "model") & digests_of(map(str, range(450)))
    assert not numbers_in(tmp_path / "model") & {*score_digests(P), *score_digests(P, Y)}


def test_trying_all_numbers_finds_no_patient_in_a_monitor_state(tmp_path):
    model = RiskController("precomputed").fit(P[:300], Y[:300], groups=range(300))
    monitor = DriftMonitor(model).fit(P[:300], Y[:300], groups=range(300))
    save(monitor.update(P[300:], Y[300:], groups=range(300, 900)), tmp_path / "state")
    assert not numbers_in(tmp_path / "state") & digests_of(map(str, range(900)))
    others = np.array([*digests_of(map(str, range(900, 9000)))])
    hits = [own.met.may_hold(others) for own in load(tmp_path / "state").groupings_.values()]
    assert np.mean(hits) == pytest.approx(0.4, abs=0.02)
    assert np.mean(hits[0] != hits[1]) > 0.4  # Else the groups without labels would show.


@pytest.mark.filterwarnings("ignore:.*It is from scikit-learn")
@pytest.mark.parametrize("release", ["5f4d086", "675e29c"])
@pytest.mark.parametrize("name", ["monitor", "command/risk.groups"])
def test_an_old_file_is_saved_again_without_digests_and_still_knows_its_groups(
    release, name, tmp_path
):
    path = RELEASES / release / f"{name}.labelsure"
    patients = pd.read_csv(RELEASES / release / "rows.csv")["patient"]
    assert numbers_in(path) & digests_of(patients)
    save(load(path), tmp_path / "again")
    assert not numbers_in(tmp_path / "again") & digests_of(patients)
    held = load(tmp_path / "again")
    seen = getattr(held, "model", held).calibration_.seen
    assert "of the groups" in seen.reused(
        np.arange(0), read_keys(patients, len(patients), "groups")
    )
