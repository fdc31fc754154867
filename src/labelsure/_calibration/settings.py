"""Whether the settings of a model are still those for which it was calibrated."""

import inspect
from typing import Any

import joblib
import numpy as np


def is_same(ours: Any, theirs: Any) -> bool:
    """A function is the same only as itself, since nothing shows all that it depends on."""
    if ours is theirs:
        return True
    if np.isscalar(ours) and np.isscalar(theirs):
        return bool(ours == theirs)
    if type(ours) is not type(theirs) or inspect.isfunction(ours) or inspect.isclass(ours):
        return False
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(is_same(ours[k], theirs[k]) for k in ours)
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if hasattr(ours, "loss") or callable(ours):  # By what a copy would be made from.
        return is_same(ours.__reduce_ex__(4)[1:3], theirs.__reduce_ex__(4)[1:3])
    return bool(joblib.hash(ours) == joblib.hash(theirs))
