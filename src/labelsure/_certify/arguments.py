"""From the arguments of `certify` to `Requirements`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TypeAlias, cast

import numpy as np

from labelsure._certify.mean_loss import MeanLoss
from labelsure._certify.requirements import Accuracy, Precision, Recall, Requirement, Requirements
from labelsure._data.numbers import read_level, read_tolerance
from labelsure._data.pairing import Header, quoted_names
from labelsure._plugins.kinds import KINDS
from labelsure._runtime.options import option
from labelsure._scoring.losses import RowLoss
from labelsure._tables.shapes import Component, Levels

# Pairs serve a loss that cannot be a key, such as a dataclass that is not frozen.
LossLevels: TypeAlias = Mapping[Component, float] | Sequence[tuple[Component, float]]


def read_requirements(
    labels: tuple[str, ...],
    *,
    precision: float | None,
    recall: float | None,
    label_precision: Levels | None,
    label_recall: Levels | None,
    max_loss: LossLevels | None,
    accuracy: float | None,
    tolerance: int,
    review: float | None,
    unit: str,
    confidence: float,
) -> Requirements:
    tolerance = read_tolerance(tolerance, len(labels))
    each: list[Requirement] = []
    if precision is not None:
        each.append(Precision(_read_target(precision, option("precision"))))
    if recall is not None:
        each.append(Recall(_read_target(recall, option("recall"))))
    if accuracy is not None:
        each.append(Accuracy(_read_target(accuracy, option("accuracy")), tolerance=tolerance))
    for label, target in _targets_by_label(label_recall, labels, option("label_recall")):
        each.append(Recall(target, label))
    for label, target in _targets_by_label(label_precision, labels, option("label_precision")):
        each.append(Precision(target, label))
    each += _mean_losses(max_loss, labels)

    wants_no_review = isinstance(review, Real) and review == 0
    if review is not None and not wants_no_review:
        review = read_level(review, "review")
    if not each and review is None:
        names = ", ".join(map(option, ["precision", "recall", "accuracy", "max_loss"]))
        raise ValueError(
            f"Say what you require: {names} or {option('review')}, as in "
            f"{option('precision', 0.95)} with {option('recall', 0.9)}."
        )
    if tolerance and each and accuracy is None:
        raise ValueError(
            f"{option('tolerance', tolerance)} is part of an accuracy, so give "
            f"{option('accuracy')} too."
        )
    titles = [required.title for required in each]
    repeated = [title for title in dict.fromkeys(titles) if titles.count(title) > 1]
    if repeated:
        raise ValueError(f"The {repeated[0]} is required twice. Give it one target.")
    if not each:
        each.append(Accuracy(0, tolerance=tolerance))
    return Requirements(tuple(each), review, unit, read_level(confidence, "confidence"))


def _mean_losses(max_loss: LossLevels | None, labels: tuple[str, ...]) -> list[MeanLoss]:
    if max_loss is None:
        return []
    pairs = list(max_loss.items()) if isinstance(max_loss, Mapping) else max_loss
    if not isinstance(pairs, list | tuple) or not all(map(_is_pair, pairs)):
        example = option("max_loss", {KINDS["loss"].default: 0.05})
        raise ValueError(f"{option('max_loss')} gives each loss its level, as in {example}.")
    requirements = []
    for loss, level in pairs:
        RowLoss.make(loss, labels).verify_fast_paths()
        target = round(1 - read_level(level, option("max_loss")), 12)
        requirements.append(MeanLoss(target, loss=loss))
    return requirements


def _is_pair(item: object) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2


def _targets_by_label(
    targets: Levels | None, labels: tuple[str, ...], argument: str
) -> list[tuple[str, float]]:
    """From targets by name for some labels, or in order for all, or one for all."""
    if targets is None:
        return []
    if hasattr(targets, "items"):
        by_name = cast(Mapping[object, object], targets)
        named = [(str(name), target) for name, target in by_name.items()]
    elif np.ndim(targets) and np.shape(targets) != (len(labels),):
        raise ValueError(f"{argument} needs one target for each of the {len(labels)} labels.")
    else:
        named = list(zip(labels, np.broadcast_to(targets, len(labels)).tolist(), strict=True))

    header = Header(labels)
    columns = [header.find(name) for name, _ in named]
    unknown = [name for (name, _), column in zip(named, columns, strict=True) if column is None]
    if unknown:
        raise ValueError(
            f"{argument} names {quoted_names(unknown)}, and the labels are {quoted_names(labels)}."
        )
    return [
        (labels[cast(int, column)], _read_target(target, f"{argument} of {name!r}"))
        for (name, target), column in zip(named, columns, strict=True)
    ]


def _read_target(value: object, argument: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"{argument} must be a share above 0 and below 1, got {value!r}. Write 95% as 0.95. No "
            "sample can show 100%."
        )
    return float(value)
