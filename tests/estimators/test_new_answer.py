"""A new kind of answer needs no edit outside its own module."""

import attrs
import numpy as np
import pandas as pd
import pytest

from labelsure import GuaranteeError, audit, load, save
from labelsure._cli.main import main
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.rule import Promise, Rule
from labelsure._runtime.stored import stored
from labelsure._stats.ranks import misses_allowed
from samples import problem


def ranks(proba):
    return np.argsort(np.argsort(-proba, axis=1, kind="stable"), axis=1) + 1


@stored("depths", "depths")
@attrs.frozen(eq=False)
class Depths:
    """How far down its ranking each calibration row has its last true label, deepest first."""

    depths: np.ndarray

    @property
    def n_rows(self):
        return len(self.depths)

    def without_rows(self):
        return Depths(self.depths[:0])

    def depth(self, significance):
        rank = misses_allowed(np.array(self.n_rows), significance)
        return self.depths[rank - 1] if rank else np.inf


class TopLabels(Rule):
    def calibrate(self, evidence, rows, float32):
        return Depths(np.sort((ranks(evidence.proba) * rows.Y).max(axis=1))[::-1])

    def answer(self, evidence, assignment):
        depths = np.array([own.depth(self.level) for own in assignment.calibrators])
        depth_of_row = depths[assignment.index]
        if assignment.withheld is not None:
            depth_of_row = np.where(assignment.withheld, np.inf, depth_of_row)
        return 1 * (ranks(evidence.proba) <= depth_of_row[:, None])

    def promises(self, answer, rows):
        return [Promise(1.0 * (answer < rows.Y).any(axis=1), self.level, by_rank=True)]


@stored("top")
@attrs.define(slots=False, eq=False, repr=False)
class TopK(CalibratedEstimator):
    """The k likeliest labels, with k so large that they hold every true one."""

    estimator: object = None
    calibration_size: float = 0.25
    random_state: object = None

    def predict_top(self, X, significance=0.1, *, strata=None):
        return calibrated(self).at(significance).answer(X, strata)

    def _rule(self):
        return TopLabels(self.label_names_)


_, Y, P = problem(2000, 6)
WARD = np.arange(2000) // 2 % 2
Y = Y * ((ranks(P) <= 2) | (WARD[:, None] == 1))


@pytest.fixture
def model():
    model = TopK("precomputed", 0.5, 0)
    return model.fit(P[:1000], Y[:1000], strata=WARD[:1000], groups=np.arange(1000) // 2)


def test_it_has_strata_and_groups(model):
    assert sum(own.n_rows for own in model.calibration_.calibrators.values()) == 250
    assert model.predict_top(P[:3], strata=[0, 1, "new"]).sum(axis=1).tolist() == [2, 5, 6]
    with pytest.raises(GuaranteeError, match="Pass groups"):
        model.calibrate(P[1000:], Y[1000:], strata=WARD[1000:])


def test_a_row_unlike_the_calibration_rows_gets_every_label(model):
    assert model.predict_top([P[0], np.zeros(6)], strata=[0, 0]).sum(axis=1).tolist() == [2, 6]


def test_it_is_audited(model):
    fair, swapped = (
        audit(model, P[1000:], Y[1000:], strata=wards, groups=np.arange(1000, 2000))
        for wards in (WARD[1000:], 1 - WARD[1000:])
    )
    assert not fair.findings
    assert "stratum '0'" in swapped.findings[-1]


def test_it_is_saved_and_loaded(model, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.predict_top(P, strata=WARD), model.predict_top(P, strata=WARD))


def test_the_command_line_fits_it_and_writes_its_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in ("p.csv", P), ("y.csv", Y):
        pd.DataFrame(table, columns=list("abcdef")).to_csv(name, index_label="id")
    assert main(["fit", "p.csv", "--labels=y.csv", "--probabilities", "--kind=top", "-om"]) == 0
    assert main(["predict", "m", "p.csv", "--significance=0.5", "-oout.csv"]) == 0
    expected = TopK("precomputed").fit(P, Y).calibrate(P, Y).predict_top(P, 0.5)
    assert np.array_equal(pd.read_csv("out.csv", index_col="id"), expected)
