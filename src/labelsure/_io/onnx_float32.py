"""Thresholds that give on float32 scores the answers that the policy gives on doubles.

A threshold usually rests just beside a calibration value, which many rows may share. It is moved
clear of that value by the *noise*: as much as float32 can move the value. If rows crowd it on both
sides, no threshold would do, and the export is refused.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from labelsure._calibration.result import Assignment
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._scoring.source import ProbabilitySource
from labelsure._tables.shapes import Floats, Ints

# The most that float32 changes a number by, as a share of it, and near 0.
_FLOAT32_NOISE = 2.0**-24
_UNDERFLOW = float(np.finfo(np.float32).smallest_subnormal)
# That share, once a recalibrator has amplified it.
_AMPLIFIED_NOISE = 1e-5
# This share of the values may lie within the noise on a threshold's emptier side, and by chance
# so many more.
_ALLOWED_SHARE = 1e-4
_ALLOWED_BY_CHANCE = 2
# So many times the noise shows a crowd of which a small sample has too few rows.
_WIDE_REACH = 100
# A probability near 1 moves an entropy by up to 6e-7, which would blur a lower edge.
_LEAST_EDGE = 1e-4
_BLURRED = (
    "The graph takes float32, which cannot tell apart the scores on the two sides of {}, so it "
    "would not give this policy's answers. That happens when probabilities crowd near 0 and 1, as "
    "those of naive Bayes do. Fit on the scores that the graph will see, with "
    'estimator="precomputed" and scores.astype("float32"), and export that.'
)


class _Neighbours(NamedTuple):
    """How many values lie near each threshold: up to it, and above it."""

    below: Ints
    above: Ints


def thresholds_for_float32(
    rule: ThresholdRule[Any],
    thresholds: Floats,
    lines: Assignment,
    edges: Floats | None,
    source: ProbabilitySource,
) -> Floats:
    """The moved thresholds, in the same shape. `edges` are those of the bands of difficulty."""
    if source.classifier is None and source.rounding and source.n_features is None:
        # The graph rounds too, and so gets these scores back exactly.
        return thresholds
    if edges is not None and (edges < _LEAST_EDGE).any():
        raise GuaranteeError(_BLURRED.format("an edge between bands of difficulty"))

    # A run is the calibration values from which some of the thresholds were chosen.
    runs: list[Floats] = []
    for calibrator in lines.calibrators:
        runs.extend(rule.calibration_scores(calibrator))
    noise = rule.noise(thresholds, partial(_noise, source=source))
    thresholds_by_run = thresholds.reshape(len(runs), -1)
    noise_by_run = noise.reshape(len(runs), -1)

    moved = []
    for position, run in enumerate(runs):
        moved.append(_moved(thresholds_by_run[position], noise_by_run[position], np.sort(run)))

    # A rare label has too few values to show a crowd, but the others show it.
    _require_clear(thresholds, noise, np.concatenate(runs), _WIDE_REACH)
    return np.reshape(moved, thresholds.shape)


def _noise(proba: Floats, source: ProbabilitySource) -> Floats:
    """How far float32 can move such a probability. A hierarchy adds nothing to that."""
    proba = proba.clip(0, 1)
    as_given = 1 - proba if source.inverted else proba
    noise = _FLOAT32_NOISE * as_given + _UNDERFLOW
    if source.recalibrator:
        noise = noise + _AMPLIFIED_NOISE * np.minimum(proba, 1 - proba)
    return np.asarray(noise)


def _moved(thresholds: Floats, noise: Floats, sorted_values: Floats) -> Floats:
    """Each threshold moves away from the side that has more values near it."""
    _require_clear(thresholds, noise, sorted_values, reach=1)
    _require_clear(thresholds, noise, sorted_values, reach=_WIDE_REACH)

    places = sorted_values.searchsorted(thresholds, "right")
    padded = np.concatenate([[-np.inf], sorted_values, [np.inf]])
    raised = np.maximum(thresholds, padded[places] + noise)
    lowered = np.minimum(thresholds, padded[places + 1] - noise)
    neighbours = _neighbours(thresholds, noise, sorted_values)
    return np.asarray(np.where(neighbours.below >= neighbours.above, raised, lowered))


def _require_clear(thresholds: Floats, noise: Floats, values: Floats, reach: int) -> None:
    """Refuse thresholds that are crowded on both sides. At a reach of 1, `values` are sorted."""
    n_allowed = _ALLOWED_BY_CHANCE + _ALLOWED_SHARE * reach * len(values)
    if reach > 1:
        # Ties beyond the noise do no harm.
        values = np.unique(values)
    neighbours = _neighbours(thresholds, 2 * reach * noise, values)
    n_on_emptier_side = np.minimum(neighbours.below, neighbours.above)
    if (n_on_emptier_side > n_allowed).any():
        raise GuaranteeError(_BLURRED.format("a threshold"))


def _neighbours(thresholds: Floats, distance: Floats, sorted_values: Floats) -> _Neighbours:
    first = sorted_values.searchsorted(thresholds - distance, "right")
    middle = sorted_values.searchsorted(thresholds, "right")
    end = sorted_values.searchsorted(thresholds + distance, "right")
    return _Neighbours(below=middle - first, above=end - middle)
