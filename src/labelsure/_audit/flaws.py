"""What makes test rows unfit to show a promise.

Each flaw can flatter the model. So flawed rows can prove a promise broken, but never kept.
"""

from typing import NamedTuple

import numpy as np

from labelsure._audit.sample import AnsweredRows, AuditSample
from labelsure._data.difficulty import hardness_of, selection_bias_test
from labelsure._tables.cells import take_rows


class Reuse(NamedTuple):
    """Test rows that the model has seen, in its calibration or else in its training."""

    extent: str  # How many rows or groups, in words.
    in_calibration: bool


class Flaws(NamedTuple):
    reuse: Reuse | None
    unseen_strata: dict[str | None, int]  # The test rows of each. They get the safe answer.
    calibration_flaw: str  # As an older file recorded it.
    selection_bias: str | None  # How the mix of the test rows differs from the calibration's.

    @property
    def exist(self) -> bool:
        return any(self)


def find_flaws(sample: AuditSample, checks_mix: bool) -> Flaws:
    selection_bias = None
    if checks_mix:
        selection_bias = _selection_bias(sample)
    return Flaws(
        reuse=find_reuse(sample.tested),
        unseen_strata=_unseen_strata(sample.tested),
        calibration_flaw=sample.tested.model.result.flaw,
        selection_bias=selection_bias,
    )


def find_reuse(answered: AnsweredRows) -> Reuse | None:
    calibration_rows = answered.model.result.seen
    if calibration_rows:
        extent = calibration_rows.calibrated_on(answered.proba, answered.rows)
        if extent:
            return Reuse(extent, in_calibration=True)

    extent = answered.model.seen.trained_on(answered.rows)
    if extent:
        return Reuse(extent, in_calibration=False)
    return None


def _unseen_strata(answered: AnsweredRows) -> dict[str | None, int]:
    calibration = answered.model.result
    known = {*calibration.calibrators, *calibration.bands}
    return {name: len(rows) for name, rows, _ in answered.assignment if name not in known}


def _selection_bias(sample: AuditSample) -> str | None:
    """How the test rows' mix of easy and hard rows differs from the calibration's, if it does.

    The test needs independent rows, so it gets one from each group.
    """
    tested = sample.tested
    is_independent = np.isin(tested.rows.positions, sample.independent.positions)
    proba = take_rows(tested.proba, np.flatnonzero(is_independent))
    return selection_bias_test(tested.model.result.mix, hardness_of(proba))
