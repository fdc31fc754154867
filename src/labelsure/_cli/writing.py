"""What several commands write: JSON, digests and figures."""

import hashlib
import io
import json
import os
from typing import Any

from labelsure._cli.outputs import extension_of
from labelsure._runtime.extras import import_extra


def json_text(value: object) -> str:
    """JSON has no infinity and no NaN, so they are written as null."""
    lenient_text = json.dumps(value)
    finite_value = json.loads(lenient_text, parse_constant=lambda _: None)
    return json.dumps(finite_value)


def digest(path: str) -> str:
    """The SHA-256 of a file. A pipe cannot be read a second time, so it has none."""
    if not os.path.isfile(path):
        return "none, since it is not a regular file"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def blank_figure(path: str | None) -> Any:
    """A matplotlib figure to save at `path`, or None if there is no path."""
    if path is None:
        return None
    figures = import_extra("matplotlib.figure", "plots")
    # A trial, so that a format which matplotlib lacks is refused before the long work.
    figures.Figure().savefig(io.BytesIO(), format=extension_of(path) or None)
    return figures.Figure(layout="constrained")
