"""Naming an option in a message as its reader would write it: as an argument, or as a flag."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_NO_VALUE = object()
_as_flags: ContextVar[bool] = ContextVar("as_flags", default=False)
# The flags that are not simply named after their argument.
_FLAGS = {"id_column": "id", "ignore_columns": "ignore", "unknown_values": "unknown-value"}


def option(name: str, value: object = _NO_VALUE) -> str:
    """Such as `review=0.2` in Python, and `--review 0.2` at the command line."""
    if _as_flags.get():
        return _as_flag(name, value)
    if value is _NO_VALUE:
        return name
    return f"{name}={value!r}"


def function(name: str) -> str:
    """Such as `explore` in Python, and `labelsure explore` at the command line."""
    return f"labelsure {name}" if _as_flags.get() else name


def _as_flag(name: str, value: object) -> str:
    flag = "--" + _FLAGS.get(name, name.replace("_", "-"))
    if value is _NO_VALUE or value is True:
        return flag

    # A mapping repeats the flag for each of its items.
    if isinstance(value, Mapping):
        arguments = [f"{key}={item}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        arguments = [",".join(map(str, value))]
    elif value is None:
        arguments = ["none"]
    else:
        arguments = [str(value)]
    return " ".join(f"{flag} {shlex.quote(argument)}" for argument in arguments)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this, messages name options as flags."""
    token = _as_flags.set(True)
    try:
        yield
    finally:
        _as_flags.reset(token)
