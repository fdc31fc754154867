"""The mix of easy and hard rows in a sample, which shows when only some were given labels."""

import numpy as np

from labelsure._tables.cells import in_blocks, packed
from labelsure._tables.shapes import Cells, Floats

_MOST_ROWS = 512
_SHARES = (0.1, 0.25, 0.5)
_PLAINLY_FEWER, _STANDARD_ERRORS = 2.5, 4


def mix_of(proba: Cells) -> Floats:
    """(n, 2): for evenly spaced rows, the uncertainty of all their labels and of the least sure."""

    def of_block(block: Cells) -> Floats:
        variances = (p := packed(block)) * (1 - p)
        return np.column_stack([variances.sum(axis=1), variances.max(axis=1)])

    return np.asarray(in_blocks(of_block, proba[:: 1 + proba.shape[0] // _MOST_ROWS]))


def lacking(usual: Floats, mix: Floats) -> str | None:
    """The rows, "easy" or "hard", of which a sample has plainly fewer than usual."""
    for rows, sign in ("easy", 1), ("hard", -1):
        edges = np.quantile(sign * usual, _SHARES, axis=0, method="lower")[:, None]
        edges = edges + 1e-6 * np.abs(edges)  # Rows that tie stay on one side.
        before, now = ((sign * own <= edges).mean(axis=1) for own in (usual, mix))
        both = (len(usual) * before + len(mix) * now) / (len(usual) + len(mix))
        noise = np.sqrt(both * (1 - both) * (1 / len(usual) + 1 / len(mix)))
        if ((_PLAINLY_FEWER * now < before) & (before - now > _STANDARD_ERRORS * noise)).any():
            return rows
    return None
