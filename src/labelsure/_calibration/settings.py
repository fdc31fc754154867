"""Whether the settings of a model are still those for which it was calibrated."""

import inspect
from types import FunctionType
from typing import Any

import joblib
import numpy as np

_PICKLE_PROTOCOL = 4


def is_same(ours: Any, theirs: Any) -> bool:
    """Whether two settings are sure to give the same answers. In doubt, they are not the same."""
    if ours is theirs:
        return True
    if np.isscalar(ours) and np.isscalar(theirs):
        return bool(ours == theirs)
    if type(ours) is not type(theirs) or inspect.isclass(ours):
        return False

    if isinstance(ours, dict):
        if ours.keys() != theirs.keys():
            return False
        return all(is_same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if inspect.isfunction(ours):
        return _is_same_function(ours, theirs)
    if hasattr(ours, "loss") or callable(ours):
        # A loss may hold functions, which cannot be hashed.
        return is_same(_contents(ours), _contents(theirs))
    return bool(joblib.hash(ours) == joblib.hash(theirs))


def _contents(loss: object) -> object:
    """The arguments and the state from which a copy would be made."""
    return loss.__reduce_ex__(_PICKLE_PROTOCOL)[1:3]


def _is_same_function(ours: FunctionType, theirs: FunctionType) -> bool:
    """The same code on the same constants. Whatever else a function holds may have changed."""
    if ours.__code__ is not theirs.__code__ or ours.__globals__ is not theirs.__globals__:
        return False
    for our_value, their_value in zip(_bound_values(ours), _bound_values(theirs), strict=True):
        are_constants = np.isscalar(our_value) and np.isscalar(their_value)
        if not are_constants or our_value != their_value:
            return False
    return True


def _bound_values(function: FunctionType) -> list[object]:
    """The values in its closure, and its defaults."""
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__ or ()
    keyword_defaults = function.__kwdefaults__ or {}
    return [*closure, *defaults, *keyword_defaults.values()]
