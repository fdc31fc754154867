"""Thresholds that give on float32 scores the answers that the policy gives on the doubles.

A threshold usually rests just beside a calibration value, which many rows may share. It is moved
clear of that value by as much as float32 can move the value. If rows crowd it on both sides, no
threshold would do.
"""

import numpy as np

from labelsure._calibration.scores import Calibration
from labelsure._calibration.strata import Assignment, Summary
from labelsure._contracts.exceptions import GuaranteeError
from labelsure._estimators.risk.label_risks import LabelRecalls
from labelsure._estimators.risk.monotone import MonotoneCurve
from labelsure._estimators.risk.tested import GRID
from labelsure._estimators.rules import LabelRule, Rule, VerdictRule
from labelsure._estimators.selection.errors import SelectionErrors
from labelsure._estimators.verdicts.label_errors import LabelErrors
from labelsure._tables.shapes import Floats, Ints
from labelsure._training.training import Source

_ROUNDING = 2.0**-24  # The most that float32 changes a number by, as a share of it.
_UNDERFLOW = float(np.finfo(np.float32).smallest_subnormal)
_AMPLIFIED = 1e-5  # The same once a recalibrator, or a sum over many labels, has grown it.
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


def for_float32(rule: Rule, lines: Assignment, edges: Floats | None, source: Source) -> Rule:
    if source.classifier is None and source.rounding:  # The graph gets these scores back exactly.
        return rule
    if edges is not None and (edges < _LEAST_EDGE).any():
        raise GuaranteeError(_BLURRED.format("an edge between bands of difficulty"))
    runs = [_runs(own) for own in lines.calibrators]
    if isinstance(rule, LabelRule):
        noise, negated = _noise(rule.thresholds, source), [[-run for run in own] for own in runs]
        return rule._replace(thresholds=-_cleared(-rule.thresholds, noise, negated))
    if isinstance(rule, VerdictRule):
        # Per label, the runs of negatives and of positives alternate. Jointly, there is one.
        absent, present = rule.absent_limits, rule.present_limits
        return rule._replace(
            absent_limits=_cleared(absent, _noise(absent, source), [own[::2] for own in runs]),
            present_limits=_cleared(
                present, _noise(1 - present, source), [own[1::2] or own for own in runs]
            ),
        )
    # Each label whose input is near 1 adds a rounding, however small the doubt.
    n_near_one = 0 if rule.empty_only and not source.inverted else len(source.label_names)
    doubts = rule.largest_doubts.clip(0, len(source.label_names))
    noise = _AMPLIFIED * doubts + _ROUNDING * np.sqrt(n_near_one) + _UNDERFLOW
    return rule._replace(largest_doubts=_cleared(rule.largest_doubts, noise, runs))


def _runs(calibrator: Summary) -> list[Floats]:
    """The values that meet each threshold. One that keeps no scores has its ties at the grid."""
    match calibrator:
        case MonotoneCurve(steps=steps, rises=rises):
            return [-steps if rises else steps]
        case Calibration(scores=own) | SelectionErrors(doubts=own):
            return [own]
        case LabelRecalls(proba=own, counts=counts) | LabelErrors(errors=own, counts=counts):
            return np.split(own.astype(float), counts.cumsum()[:-1])
    return [GRID]


def _noise(proba: Floats, source: Source) -> Floats:
    """How far float32 can move such a probability. A hierarchy adds nothing to that."""
    proba = proba.clip(0, 1)
    noise = _ROUNDING * (1 - proba if source.inverted else proba) + _UNDERFLOW
    return noise + _AMPLIFIED * np.minimum(proba, 1 - proba) if source.recalibrator else noise


def _require_clear(limits: Floats, noise: Floats, values: Floats, width: int) -> None:
    counted = np.unique(values) if width > 1 else values  # Ties beyond the noise do no harm.
    lighter = np.minimum(*_near(limits, 2 * width * noise, counted))
    if (lighter > _BY_CHANCE + _RARE * width * len(values)).any():
        raise GuaranteeError(_BLURRED.format("a threshold"))


def _cleared(limits: Floats, noise: Floats, lines: list[list[Floats]]) -> Floats:
    """Limits for `value <= limit`, each moved away from the side that has more values near it."""
    runs = [run for line in lines for run in line]
    parts = (table.reshape(len(runs), -1) for table in (limits, noise))
    moved: Floats = np.array(list(map(_moved, *parts, map(np.sort, runs))))
    # A rare label has too few values to show a crowd, but the others show it.
    _require_clear(limits, noise, np.concatenate(runs), _WIDE)
    return np.reshape(moved, limits.shape)


def _moved(limits: Floats, noise: Floats, values: Floats) -> Floats:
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
