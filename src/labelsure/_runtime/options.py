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
    if not _as_flags.get():
        return name if value is _NO_VALUE else f"{name}={value!r}"

    flag = "--" + _FLAGS.get(name, name.replace("_", "-"))
    if value is _NO_VALUE or value is True:
        return flag
    if isinstance(value, Mapping):
        return " ".join(f"{flag} {shlex.quote(f'{key}={item}')}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"{flag} {shlex.quote(','.join(map(str, value)))}"
    if value is None:
        return f"{flag} none"
    return f"{flag} {shlex.quote(str(value))}"


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this, messages name options as flags."""
    token = _as_flags.set(True)
    try:
        yield
    finally:
        _as_flags.reset(token)
