"""Giving a warning, and hearing those that some work gives. They are told apart by their class."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])
_listeners: ContextVar[tuple[tuple[list[Warning], bool], ...]] = ContextVar("heard", default=())


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, since Python shows a warning only once per line."""
    for notes, is_quiet in _listeners.get():
        notes.append(category(message))
        if is_quiet:
            return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def listening(*, quiet: bool = False) -> Iterator[list[Warning]]:
    """List our warnings, and with `quiet` keep them from the user. Other threads are left alone."""
    notes: list[Warning] = []
    token = _listeners.set(((notes, quiet), *_listeners.get()))
    try:
        yield notes
    finally:
        _listeners.reset(token)
