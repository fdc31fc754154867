"""Thresholds that give on float32 scores the answers that the policy gives on the doubles.

A threshold usually rests just beside a calibration value, which many rows may share. It is moved
clear of that value by as much as float32 can move the value. If rows crowd it on both sides, no
threshold would do.
"""

from functools import partial

import numpy as np

from labelsure._calibration.strata import Assignment
from labelsure._contracts.exceptions import GuaranteeError
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._tables.shapes import Floats, Ints
from labelsure._training.training import Source

_ROUNDING = 2.0**-24  # The most that float32 changes a number by, as a share of it.
_UNDERFLOW = float(np.finfo(np.float32).smallest_subnormal)
_AMPLIFIED = 1e-5  # The same once a recalibrator has grown it.
_RARE = 1e-4  # The share of values that may lie within the noise on a threshold's lighter side.
_BY_CHANCE = 2  # So many more may, in a small sample.
_WIDE = 100  # So many times the noise shows a crowd that a small sample has too few rows of.
_LEAST_EDGE = 1e-4  # A probability near 1 moves an entropy by up to 6e-7.
_BLURRED = (
    "The graph takes float32, which cannot tell apart the scores on the two sides of {}, so it "
    "would not give this policy's answers. That happens when probabilities crowd near 0 and 1, as "
    "those of naive Bayes do. Fit on the scores that the graph will see, with "
    'estimator="precomputed" and scores.astype("float32"), and export that.'
)


def for_float32(
    rule: ThresholdRule, limits: Floats, lines: Assignment, edges: Floats | None, source: Source
) -> Floats:
    if source.classifier is None and source.rounding:  # The graph gets these scores back exactly.
        return limits
    if edges is not None and (edges < _LEAST_EDGE).any():
        raise GuaranteeError(_BLURRED.format("an edge between bands of difficulty"))
    noise = rule.noise(limits, partial(_noise, source=source))
    runs = [run for own in lines.calibrators for run in own.runs]
    parts = (table.reshape(len(runs), -1) for table in (limits, noise))
    moved: Floats = np.array(list(map(_moved, *parts, map(np.sort, runs))))
    # A rare label has too few values to show a crowd, but the others show it.
    _require_clear(limits, noise, np.concatenate(runs), _WIDE)
    return np.reshape(moved, limits.shape)


def _noise(proba: Floats, source: Source) -> Floats:
    """How far float32 can move such a probability. A hierarchy adds nothing to that."""
    proba = proba.clip(0, 1)
    noise = _ROUNDING * (1 - proba if source.inverted else proba) + _UNDERFLOW
    return np.asarray(noise + _AMPLIFIED * np.minimum(proba, 1 - proba) * bool(source.recalibrator))


def _require_clear(limits: Floats, noise: Floats, values: Floats, width: int) -> None:
    counted = np.unique(values) if width > 1 else values  # Ties beyond the noise do no harm.
    lighter = np.minimum(*_near(limits, 2 * width * noise, counted))
    if (lighter > _BY_CHANCE + _RARE * width * len(values)).any():
        raise GuaranteeError(_BLURRED.format("a threshold"))


def _moved(limits: Floats, noise: Floats, values: Floats) -> Floats:
    """Each limit moves away from the side that has more values near it."""
    for width in 1, _WIDE:
        _require_clear(limits, noise, values, width)
    places = values.searchsorted(limits, "right")
    padded = np.concatenate([[-np.inf], values, [np.inf]])
    raised = np.maximum(limits, padded[places] + noise)
    lowered = np.minimum(limits, padded[places + 1] - noise)
    return np.asarray(np.where(np.greater_equal(*_near(limits, noise, values)), raised, lowered))


def _near(limits: Floats, reach: Floats, values: Floats) -> tuple[Ints, Ints]:
    """How many of the sorted values lie within reach of each limit: up to it, and above it."""
    first, middle, end = values.searchsorted([limits - reach, limits, limits + reach], "right")
    return middle - first, end - middle
