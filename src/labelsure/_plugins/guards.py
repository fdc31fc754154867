"""Checks on what passes to and from a component, so that a fault is named where it starts."""

import numpy as np
from numpy.typing import NDArray

from labelsure._plugins.components import describe
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.kinds import Kind
from labelsure._tables.shapes import Floats, Ints


def labels_for_plugin(Y: Ints) -> Ints:
    """Labels as a component receives them: its own copy, in a type whose sums cannot wrap."""
    return Y.astype(np.int64)


def checked_numbers(
    result: object, shape: tuple[int, ...], kind: Kind, component: object, method: str
) -> Floats:
    """What a component's method returned, as float64. It must have this shape, and no NaN."""
    try:
        numbers = np.asarray(result, dtype=np.float64)
    except (TypeError, ValueError):
        fault = f"a {type(result).__name__} that is not an array of numbers"
    else:
        if result is None:
            fault = "None"
        elif numbers.shape != shape:
            fault = f"shape {numbers.shape} instead of {shape}"
        elif np.isnan(numbers).any():
            fault = "NaN"
        else:
            return numbers
    raise PluginError(f"{describe(kind, component)} returned {fault} from {method}.")


def checked_binary(
    result: object, shape: tuple[int, ...], kind: Kind, component: object, method: str
) -> NDArray[np.int8]:
    """What a component's method returned, as int8. It must have this shape, and only 0 and 1."""
    numbers = checked_numbers(result, shape, kind, component, method)
    non_binary = numbers[(numbers != 0) & (numbers != 1)]
    if non_binary.size:
        culprit = describe(kind, component)
        raise PluginError(f"{culprit} returned {non_binary[0]} from {method}, instead of 0 or 1.")
    return numbers.astype(np.int8)
