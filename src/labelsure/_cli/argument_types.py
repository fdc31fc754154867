"""Turning the text of an argument into its value.

argparse shows a function's name when it raises a plain `ValueError`, as in "invalid level value".
"""

import json
from argparse import ArgumentTypeError
from typing import NamedTuple

ALL_CORES = -1


class LabelTarget(NamedTuple):
    """A label's own recall or precision. The label is empty if the target is for every label."""

    label: str
    target: float


def level(text: str) -> float:
    value = float(text)
    if 0 < value < 1:
        return value
    message = f"must be above 0 and below 1, got {text}"
    if value >= 1:
        message += "; write 10% as 0.1"
    raise ArgumentTypeError(message)


def share(text: str) -> float:
    """A level, or 0."""
    if float(text) == 0:
        return 0
    return level(text)


def count(text: str) -> int:
    value = int(text)
    if value < 1:
        raise ArgumentTypeError(f"must be at least 1, got {text}")
    return value


def jobs(text: str) -> int:
    if text == str(ALL_CORES):
        return ALL_CORES
    return count(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def label_target(text: str) -> LabelTarget:
    label, _, target = text.rpartition("=")
    return LabelTarget(label, level(target))


def loss_level(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"must be the name of a loss, then =, then its level, got {text}")
    return name, level(value)


def confidence(text: str) -> float | str:
    """The word "none" stays a word, since None stands for a flag that is not given."""
    if text.lower() == "none":
        return "none"
    return level(text)


def calibration_size(text: str) -> float | str:
    if text in ("auto", "out-of-fold"):
        return text
    return level(text)


def risk_option(text: str) -> tuple[str, object]:
    """The name of a parameter of the loss, and its value."""
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise ArgumentTypeError(
            f"must be NAME=VALUE, with the value in JSON, as in budget=2, got {text}"
        ) from None


def kind(text: str) -> str:
    from labelsure._io.file_format import estimators  # Slow, so only where it is needed.

    kinds = [name for name in estimators() if name != "triage"]  # That is `certify`.
    if text not in kinds:
        raise ArgumentTypeError(f"must be one of {', '.join(kinds)}, got {text}")
    return text
