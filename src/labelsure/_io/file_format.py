"""The format's name and version, and the core's classes that a file can hold."""

import importlib
import pkgutil
from functools import cache
from typing import Any

import labelsure._certify
import labelsure._conformal
import labelsure._monitor
from labelsure._estimators.base import CalibratedEstimator
from labelsure._plugins.codec import LabelCodec
from labelsure._runtime.stored import CLASSES, stored

FORMAT = "labelsure-model"
VERSION = 5

# The containers that JSON lacks, by their name in the file.
COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
# The only attributes of `numpy.random` that a file may name.
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")

stored("codec", "names")(LabelCodec)


class ModelFileError(ValueError):
    """A model cannot be saved, or a file cannot be loaded. The message names the cause."""


@cache
def stored_classes() -> dict[str, Any]:
    """By their name in the file. A class enters when its module is imported."""
    for package in (labelsure._certify, labelsure._conformal, labelsure._monitor):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return CLASSES


def estimators() -> dict[str, Any]:
    """The stored classes that are conformal estimators, by their name in the file."""
    return {
        name: cls for name, cls in stored_classes().items() if issubclass(cls, CalibratedEstimator)
    }
