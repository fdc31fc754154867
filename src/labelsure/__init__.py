"""Conformal prediction for multi-label classification."""

import ast
import importlib
from importlib import resources
from importlib.util import find_spec
from typing import Any

# Names are imported on first use, because scikit-learn and numba take seconds to load.
_STUB = ast.parse(resources.files(__name__).joinpath("__init__.pyi").read_text())
_HOMES = {name.name: line.module for line in _STUB.body for name in line.names}
# `import *` must work without Hypothesis, which the conformance kit needs.
__all__ = sorted(name for name in _HOMES if name != "testing" or find_spec("hypothesis"))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labelsure' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return importlib.import_module(f"{__name__}.{name}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
