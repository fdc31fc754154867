"""The warnings and errors that labelsure raises, beyond Python's and scikit-learn's."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])
_collected: ContextVar[list["LabelsureWarning"] | None] = ContextVar("warnings", default=None)


class LabelsureWarning(UserWarning):
    """The base of every labelsure warning."""


class GuaranteeWarning(LabelsureWarning):
    """The guarantee may not hold, or holds only because the answer says nothing."""


class SearchWarning(LabelsureWarning):
    """The search budget ran out before an answer was proved."""


class PluginWarning(LabelsureWarning):
    """A plugin, or one of its components, was left out."""


class PluginError(ValueError, TypeError):
    """A component broke its protocol: it lacks a method, or returned something unusable."""


def warn(message: str, category: type[LabelsureWarning]) -> None:
    """Warn at the user's line, since Python shows a warning only once per line."""
    if (notes := _collected.get()) is not None:
        notes.append(category(message))
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[LabelsureWarning]]:
    """Keep ours in a list instead. Unlike `catch_warnings`, this leaves other threads alone."""
    notes: list[LabelsureWarning] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
