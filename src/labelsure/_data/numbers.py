"""Checks on levels and counts."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from labelsure._data.pairing import match_columns
from labelsure._tables.shapes import Floats

ERROR_KINDS = ("false_alarms", "misses")


def read_level(value: object, argument: str = "significance") -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"{argument} must be a number strictly between 0 and 1, got {value!r}. "
            "Write 10% as 0.1."
        )
    return float(value)


def read_count(value: object, argument: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def read_levels(significance: Any, names: tuple[str, ...]) -> Floats:
    """One level per label, from one for all, a sequence, or a mapping by name."""
    if hasattr(significance, "items"):
        levels = {str(name): level for name, level in significance.items()}
        match_columns(list(levels), names, "significance")
        significance = [levels[name] for name in names]
    if isinstance(significance, float) or np.ndim(significance) == 0:
        return np.full(len(names), read_level(significance))
    if len(significance) != len(names):
        raise ValueError(f"significance has {len(significance)} levels for {len(names)} labels.")
    return np.array(list(map(read_level, significance)))


def read_level_pairs(significance: Any, names: tuple[str, ...]) -> Floats:
    """(d, 2): each label's level for false alarms and for misses."""
    keys = set(significance.keys()) if hasattr(significance, "keys") else set()
    if not keys & set(ERROR_KINDS) or keys == set(names):
        return np.repeat(read_levels(significance, names)[:, None], 2, axis=1)
    if keys != set(ERROR_KINDS):
        raise ValueError(f"significance needs just the keys {ERROR_KINDS}, got {sorted(keys)}.")
    return np.column_stack([read_levels(significance[key], names) for key in ERROR_KINDS])


def read_tolerance(value: object, n_labels: int) -> int:
    if (tolerance := read_count(value, "tolerance", 0)) >= n_labels:
        raise ValueError(f"tolerance must be below the {n_labels} labels, got {tolerance}.")
    return tolerance
