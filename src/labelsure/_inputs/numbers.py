"""Checks on single numbers."""

from numbers import Integral, Real
from typing import Any


def read_level(value: Any, argument: str = "significance") -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"{argument} must be a number strictly between 0 and 1, got {value!r}. "
            "Write 10% as 0.1."
        )
    return float(value)


def read_count(value: Any, argument: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)
