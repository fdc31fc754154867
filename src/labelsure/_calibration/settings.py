"""Whether the settings of a model are still those for which it was calibrated."""

import inspect
from types import FunctionType
from typing import Any

import joblib
import numpy as np


def is_same(ours: Any, theirs: Any) -> bool:
    if ours is theirs:
        return True
    if (is_alike := type(ours) is type(theirs)) and isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(is_same(ours[k], theirs[k]) for k in ours)
    if is_alike and isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if np.isscalar(ours) and np.isscalar(theirs):
        return bool(ours == theirs)
    if not is_alike or inspect.isclass(ours):
        return False
    if inspect.isfunction(ours):
        return _is_same_function(ours, theirs)
    if hasattr(ours, "loss") or callable(ours):  # By what a copy would be made from.
        return is_same(ours.__reduce_ex__(4)[1:3], theirs.__reduce_ex__(4)[1:3])
    return bool(joblib.hash(ours) == joblib.hash(theirs))


def _is_same_function(ours: FunctionType, theirs: FunctionType) -> bool:
    """The same code on the same constants. Whatever else a function holds may have changed."""
    if ours.__code__ is not theirs.__code__ or ours.__globals__ is not theirs.__globals__:
        return False
    pairs = zip(_held(ours), _held(theirs), strict=True)
    return all(np.isscalar(a) and np.isscalar(b) and a == b for a, b in pairs)


def _held(function: FunctionType) -> list[object]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
