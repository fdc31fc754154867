"""Checks on levels and counts."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from labelsure._data.pairing import match_columns
from labelsure._runtime.options import option
from labelsure._tables.shapes import Floats

ERROR_KINDS = ("false_alarms", "misses")


def read_level(value: object, argument: str = "significance") -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        name = option(argument) if argument.isidentifier() else argument
        raise ValueError(
            f"{name} must be a number strictly between 0 and 1, got {value!r}. Write 10% as 0.1."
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
        match_columns(list(levels), names, option("significance"))
        significance = [levels[name] for name in names]
    if isinstance(significance, float) or np.ndim(significance) == 0:
        return np.full(len(names), read_level(significance))
    if len(significance) != len(names):
        raise ValueError(
            f"{option('significance')} has {len(significance)} levels for {len(names)} labels."
        )
    return np.array([read_level(level) for level in significance])


def read_level_pairs(significance: Any, names: tuple[str, ...]) -> Floats:
    """(labels, 2): each label's level for false alarms and for misses."""
    keys = set(significance.keys()) if hasattr(significance, "keys") else set()
    # Labels may happen to have the names of the kinds.
    is_by_kind = not keys.isdisjoint(ERROR_KINDS) and keys != set(names)
    if not is_by_kind:
        levels = read_levels(significance, names)
        return np.column_stack([levels, levels])
    if keys != set(ERROR_KINDS):
        raise ValueError(
            f"{option('significance')} needs just the keys {ERROR_KINDS}, got {sorted(keys)}."
        )
    return np.column_stack([read_levels(significance[kind], names) for kind in ERROR_KINDS])


def read_tolerance(value: object, n_labels: int) -> int:
    tolerance = read_count(value, option("tolerance"), 0)
    if tolerance >= n_labels:
        raise ValueError(
            f"{option('tolerance')} must be below the {n_labels} labels, got {tolerance}."
        )
    return tolerance
