"""The uniform draws that break ties."""

import numpy as np

from labelsure._contracts.arrays import Floats

_GOLDEN = (5**0.5 - 1) / 2


def draws_for(rows: Floats, rng: np.random.Generator) -> Floats:
    """One fresh draw per row, rotated by an amount that the row's numbers decide.

    A rotated uniform is still uniform. Without the rotation, a model that is loaded anew for each
    request would give every row one and the same draw.
    """
    with np.errstate(over="ignore"):  # Half precision hides the last bits, which vary by batch.
        keys = rows.astype(np.float16).view(np.uint16) @ np.arange(1.0, rows.shape[1] + 1)
    return np.asarray((rng.random(len(rows)) + keys * _GOLDEN % 1) % 1)
