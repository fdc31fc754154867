"""Matching the columns of a data frame by name."""

from collections.abc import Sequence
from typing import Any


def column_names(data: Any) -> tuple[str, ...] | None:
    """None for an array, and for a frame whose columns are only numbered in order."""
    columns = list(getattr(data, "columns", ()))
    if columns == list(range(len(columns))):
        return None
    return tuple(map(str, columns))


def match_columns(given: Sequence[str], expected: Sequence[str], argument: str) -> list[int]:
    """The position in `given` of each expected name."""
    position = {name: j for j, name in enumerate(given)}
    known = set(expected)
    faults = {
        "unknown": [name for name in given if name not in known],
        "missing": [name for name in expected if name not in position],
        "repeated": [name for j, name in enumerate(given) if position[name] != j],
    }
    if found := [f"{fault} {names[:10]}" for fault, names in faults.items() if names]:
        raise ValueError(
            f"The columns of {argument} do not match the model's: {'; '.join(found)}. "
            "Give it the same columns as in fit, in any order."
        )
    return [position[name] for name in expected]


def in_order(X: Any, names: Sequence[str]) -> Any:
    """A frame with just these columns, put in this order. Anything else is left as it is."""
    given = column_names(X)
    if not given or given == tuple(names) or sorted(given) != sorted(set(names)):
        return X
    return X[[X.columns[j] for j in match_columns(given, names, "X")]]


def affixed_columns(given: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    """Each way to give every label a column: its name, with a shared prefix or suffix or none."""
    loose = {name.casefold(): name for name in given}
    exact, first = set(given), labels[0].casefold()
    affixes = [("", "")] + [name.partition(first)[::2] for name in loose if first in name]
    ways = []
    for before, after in dict.fromkeys(affixes):
        wanted = [before + label + after for label in labels]
        way = [name if name in exact else loose.get(name.casefold(), "") for name in wanted]
        if all(way) and len(set(way)) == len(way):
            ways.append(way)
    return ways


def in_label_order(given: Sequence[str], labels: Sequence[str]) -> Sequence[str]:
    """One column per label, in the labels' order if their names show it, and else as given."""
    return next(iter(affixed_columns(given, labels)), given)
