"""Importing the optional libraries."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module, or say which of labelsure's extras installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which comes with labelsure's {extra!r} extra: "
            f'run pip install ".[{extra}]" in the labelsure folder.'
        ) from error
