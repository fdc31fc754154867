"""The uniform draws that break ties."""

from typing import Any

import numpy as np

from labelsure._tables.shapes import Floats

_GOLDEN = (5**0.5 - 1) / 2


def draws_for(evidence: Any, rng: np.random.Generator | None) -> Floats:
    """One fresh draw per row, rotated by an amount that the row's numbers decide; or all 1.

    A rotated uniform is still uniform. Without the rotation, a model that is loaded anew for each
    request would give every row one and the same draw.
    """
    if rng is None:
        return np.ones(len(evidence))
    rows = evidence.proba if hasattr(evidence, "proba") else np.hstack(evidence.scores)
    with np.errstate(over="ignore"):  # Half precision hides the last bits, which vary by batch.
        keys = rows.astype(np.float16).view(np.uint16) @ np.arange(1.0, rows.shape[1] + 1)
    return np.asarray((rng.random(len(rows)) + keys * _GOLDEN % 1) % 1)
