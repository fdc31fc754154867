"""Checks on levels and counts."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from labelsure._inputs.pairing import match_columns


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


def read_levels(significance: Any, names: tuple[str, ...]) -> list[float]:
    """One level per label, from one for all, a sequence, or a mapping by name."""
    if hasattr(significance, "items"):
        levels = {str(name): level for name, level in significance.items()}
        match_columns(list(levels), names, "significance")
        significance = [levels[name] for name in names]
    if np.ndim(significance) == 0:
        return [read_level(significance)] * len(names)
    if len(significance) != len(names):
        raise ValueError(f"significance has {len(significance)} levels for {len(names)} labels.")
    return list(map(read_level, significance))
