"""Giving a warning, and collecting those that some work gives."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

_PACKAGE_FOLDER = str(Path(__file__).parents[1])


class _Listener(NamedTuple):
    heard: list[Warning]
    is_quiet: bool


# The innermost comes first. Unlike `warnings.catch_warnings`, this leaves other threads alone.
_listeners: ContextVar[tuple[_Listener, ...]] = ContextVar("listeners", default=())


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, since Python shows a warning only once per line."""
    for listener in _listeners.get():
        listener.heard.append(category(message))
        if listener.is_quiet:
            return

    frame = inspect.currentframe()
    stacklevel = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, category, stacklevel=stacklevel)


@contextmanager
def listening(*, quiet: bool = False) -> Iterator[list[Warning]]:
    """List the warnings that `warn` gives within this block.

    With `quiet`, they reach neither the user nor any listener further out.
    """
    listener = _Listener(heard=[], is_quiet=quiet)
    token = _listeners.set((listener, *_listeners.get()))
    try:
        yield listener.heard
    finally:
        _listeners.reset(token)
