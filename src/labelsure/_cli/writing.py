"""What several commands write: JSON, digests and figures."""

import hashlib
import io
import json
import os
from typing import Any

from labelsure._runtime.extras import import_extra


def json_text(value: object) -> str:
    """JSON has no infinity and no NaN, so they are written as null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def digest(path: str) -> str:
    if not os.path.isfile(path):
        return "none, since it is not a regular file"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def blank_figure(path: str | None) -> Any:
    """A wrong format, or a missing library, is refused before the long work."""
    if path is None:
        return None
    figures = import_extra("matplotlib.figure", "plots")
    figures.Figure().savefig(io.BytesIO(), format=os.path.splitext(path)[1][1:] or None)
    return figures.Figure(layout="constrained")
