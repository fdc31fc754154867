"""Random splits of the rows. They never look at Y: stratifying would break exchangeability.

`groups` numbers the group of each row from 0; a group stays on one side of every split.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from labelsure._data.sample import Sample
from labelsure._data.seeds import content_seed
from labelsure._runtime.options import option
from labelsure._tables.shapes import Data, Ints

AUTO = "auto"
OUT_OF_FOLD = "out-of-fold"
_HOLD_OUT_STREAM = 2  # Keeps the split apart from the seed's other uses.
_SHARE_DECIMALS = 9  # So that 0.07 of 100 is 7, and not the 7.000000000000001 that rounds up to 8.


def hold_out(groups: Ints, share: object, seed: int, X: Data) -> tuple[Ints, Ints]:
    """The training rows and the calibration rows, by a draw that is new for each X."""
    if not isinstance(share, Real) or not 0 <= float(share) < 1:
        raise ValueError(
            f'{option("calibration_size")} must be a share from 0 to below 1, "{AUTO}" or '
            f'"{OUT_OF_FOLD}", got {share!r}.'
        )
    n_groups = _count(groups)
    n_held = math.ceil(round(float(share) * n_groups, _SHARE_DECIMALS))
    if n_held >= n_groups:
        unit = "n_samples" if n_groups == len(groups) else "n_groups"
        raise ValueError(
            f"{option('calibration_size', float(share))} leaves nothing to train on with "
            f"{unit}={n_groups}. Lower it, or give more data."
        )
    if n_held == 0:
        return np.arange(len(groups)), np.arange(0)

    rng = np.random.default_rng([seed, content_seed(X), _HOLD_OUT_STREAM])
    is_held = rng.permutation(n_groups)[groups] < n_held
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def folds(groups: Ints, n_folds: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """The rows to train on and the rows to predict, for each fold."""
    fold_of_row = rng.permutation(_count(groups))[groups] % n_folds
    splits: list[tuple[Ints, Ints]] = []
    for fold in np.unique(fold_of_row):
        is_unseen = fold_of_row == fold
        splits.append((np.flatnonzero(~is_unseen), np.flatnonzero(is_unseen)))
    return splits


def shuffled_groups(groups: Ints, X: Data) -> NDArray[np.int64]:
    """The groups numbered anew in a random order, which is the order in which a test bets."""
    rng = np.random.default_rng(content_seed(X))
    return rng.permutation(_count(groups))[groups]


def one_per_group(rows: Sample, rng: np.random.Generator) -> Sample:
    """A random row of each group. Rows of one group are not exchangeable with a new group's."""
    if rows.groups is None:
        return rows
    rng = np.random.default_rng([int(rng.integers(2**63)), content_seed(rows.X)])
    shuffled = rng.permutation(rows.n_rows)
    _, first_of_group = np.unique(rows.groups.index[shuffled], return_index=True)
    return rows.take(np.sort(shuffled[first_of_group]))


def _count(groups: Ints) -> int:
    return int(groups.max()) + 1
