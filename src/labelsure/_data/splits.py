"""Random splits of the rows. They never look at Y: stratifying would break exchangeability.

`groups` numbers the group of each row from 0; a group stays on one side of every split.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from labelsure._data.sample import Sample
from labelsure._data.seeds import content_seed
from labelsure._tables.shapes import Data, Ints

AUTO, OUT_OF_FOLD = "auto", "out-of-fold"


def hold_out(groups: Ints, share: object, seed: int, X: Data) -> tuple[Ints, Ints]:
    """The training rows and the calibration rows, by a draw that is new for each X."""
    if not isinstance(share, Real) or not 0 <= float(share) < 1:
        raise ValueError(
            f'calibration_size must be a share from 0 to below 1, "{AUTO}" or '
            f'"{OUT_OF_FOLD}", got {share!r}.'
        )
    n_groups = int(groups.max()) + 1
    n_held = math.ceil(round(float(share) * n_groups, 9))
    if n_held >= n_groups:
        unit = "n_samples" if n_groups == len(groups) else "n_groups"
        raise ValueError(
            f"calibration_size={share} leaves nothing to train on with {unit}={n_groups}. "
            "Lower it, or give more data."
        )
    if not n_held:
        return np.arange(len(groups)), np.arange(0)
    rng = np.random.default_rng([seed, content_seed(X), 2])
    held = rng.permutation(n_groups)[groups] < n_held
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(groups: Ints, n_folds: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """The rows to train on and the rows to predict, for each fold."""
    fold = rng.permutation(int(groups.max()) + 1)[groups] % n_folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def shuffled_groups(groups: Ints, X: Data) -> NDArray[np.int64]:
    """The groups numbered anew in a random order, which is the order in which a test bets."""
    rng = np.random.default_rng(content_seed(X))
    return rng.permutation(int(groups.max()) + 1)[groups]


def one_per_group(rows: Sample, rng: np.random.Generator) -> Sample:
    """A random row of each group. Rows of one group are not exchangeable with a new group's."""
    if rows.groups is None:
        return rows
    rng = np.random.default_rng([int(rng.integers(2**63)), content_seed(rows.X)])
    shuffled = rng.permutation(rows.n_rows)
    firsts = np.unique(rows.groups.index[shuffled], return_index=True)[1]
    return rows.take(np.sort(shuffled[firsts]))
