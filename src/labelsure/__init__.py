"""Conformal prediction for multi-label classification."""

import ast
import importlib
from importlib import resources
from importlib.util import find_spec
from typing import Any


def _read_public_names() -> dict[str, str]:
    """The module that each public name comes from, as `__init__.pyi` lists them."""
    stub = resources.files(__name__).joinpath("__init__.pyi").read_text()
    module_of = {}
    for statement in ast.parse(stub).body:
        for alias in statement.names:
            module_of[alias.name] = statement.module
    return module_of


# Names are imported on first use, because scikit-learn and numba take seconds to load.
_MODULE_OF = _read_public_names()

__all__ = sorted(_MODULE_OF)
# `import *` must work without Hypothesis, which the conformance kit needs.
if find_spec("hypothesis") is None:
    __all__.remove("testing")


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'labelsure' has no attribute {name!r}")
    is_submodule = _MODULE_OF[name] == __name__
    if is_submodule:
        return importlib.import_module(f"{__name__}.{name}")
    module = importlib.import_module(_MODULE_OF[name])
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
