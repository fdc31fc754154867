"""Thresholds that give on float32 scores the answers that the policy gives on the doubles.

A threshold usually rests just beside a calibration value, which many rows may share. It is moved
clear of that value by as much as float32 can move the value. If rows crowd it on both sides, no
threshold would do.
"""

import numpy as np

from labelsure._calibration.scores import Calibration
from labelsure._calibration.strata import Strata, Summary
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


def for_float32(rule: Rule, calibration: Strata, source: Source) -> Rule:
    if source.classifier is None and source.rounding:  # The graph gets these scores back exactly.
        return rule
    if calibration.edges is not None and (calibration.edges < _LEAST_EDGE).any():
        raise GuaranteeError(_BLURRED.format("an edge between bands of difficulty"))
    values = np.sort(np.concatenate([_values(own) for own in calibration.calibrators.values()]))
    if isinstance(rule, LabelRule):
        noise = _noise(rule.thresholds, source)
        return rule._replace(thresholds=-_cleared(-rule.thresholds, noise, -values[::-1]))
    if isinstance(rule, VerdictRule):
        absent, present = rule.absent_limits, rule.present_limits
        return rule._replace(
            absent_limits=_cleared(absent, _noise(absent, source), values),
            present_limits=_cleared(present, _noise(1 - present, source), values),
        )
    # Each label whose input is near 1 adds a rounding, however small the doubt.
    n_near_one = 0 if rule.empty_only and not source.inverted else len(source.label_names)
    doubts = rule.largest_doubts.clip(0, len(source.label_names))
    noise = _AMPLIFIED * doubts + _ROUNDING * np.sqrt(n_near_one) + _UNDERFLOW
    return rule._replace(largest_doubts=_cleared(rule.largest_doubts, noise, values))


def _values(calibrator: Summary) -> Floats:
    """What its rule compares with a threshold. One that keeps no scores has ties at its grid."""
    match calibrator:
        case MonotoneCurve(steps=steps, rises=rises):
            return -steps if rises else steps
        case (
            LabelRecalls(proba=own)
            | LabelErrors(errors=own)
            | Calibration(scores=own)
            | SelectionErrors(doubts=own)
        ):
            return np.asarray(own, dtype=float)
    return GRID


def _noise(proba: Floats, source: Source) -> Floats:
    """How far float32 can move such a probability. A hierarchy adds nothing to that."""
    proba = proba.clip(0, 1)
    noise = _ROUNDING * (1 - proba if source.inverted else proba) + _UNDERFLOW
    return noise + _AMPLIFIED * np.minimum(proba, 1 - proba) if source.recalibrator else noise


def _cleared(limits: Floats, noise: Floats, values: Floats) -> Floats:
    """Limits for `value <= limit`, each moved away from the side that has more values near it."""
    places = values.searchsorted(limits, "right")

    def near(reach: Floats) -> tuple[Ints, Ints]:
        first, end = (values.searchsorted(limits + own, "right") for own in (-reach, reach))
        return places - first, end - places

    for width in 1, _WIDE:
        if (np.minimum(*near(2 * width * noise)) > _BY_CHANCE + _RARE * width * len(values)).any():
            raise GuaranteeError(_BLURRED.format("a threshold"))
    padded = np.concatenate([[-np.inf], values, [np.inf]])
    raised = np.maximum(limits, padded[places] + noise)
    lowered = np.minimum(limits, padded[places + 1] - noise)
    return np.where(np.greater_equal(*near(noise)), raised, lowered)
