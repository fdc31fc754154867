"""Choosing a chain's ridge penalties by cross-validation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelsure.typing import Floats, Ints
from labelsure_plugins._chain_fit import ChainProblem, Ridges

ITERATIONS = 40
# A fit that starts from the one for a neighbouring penalty needs fewer.
_WARM_ITERATIONS = 20

_N_FOLDS = 4
# Folds are held out only until they have so many rows or cells, to save time on large sets.
_ENOUGH_HELD_OUT_ROWS = 1500
_ENOUGH_HELD_OUT_CELLS = 1 << 18
_MOST_HELD_OUT_ROWS_PER_FOLD = 3000
# Tuning fits each fold many times, so it takes only the folds that make up so many cells.
_ENOUGH_CELLS_TO_TUNE = 50_000
# With fewer rows, tuning would follow noise, and the default penalties are kept.
_FEWEST_ROWS_TO_TUNE = 100
_FEWEST_ROWS_PER_LABEL_TO_TUNE = 3

# A penalty is multiplied or divided by this, up to so many times.
_RIDGE_STEP = 5
_MOST_STEPS = 3
# A step is kept if it lowers the held-out loss by this share.
_GAIN_ABOVE_NOISE = 0.01


class Split(NamedTuple):
    """The indexes of one fold's rows."""

    training: Ints
    held_out: Ints


class Tuning(NamedTuple):
    ridges: Ridges
    thetas: list[Floats]  # for each split, the fit to its training rows


class _Fold(NamedTuple):
    training: ChainProblem
    held_out: ChainProblem


class _Trial(NamedTuple):
    ridges: Ridges
    thetas: list[Floats]  # for each fold
    held_out_loss: float


def split_by_group(groups: Ints, n_labels: int) -> list[Split]:
    """Folds that keep each group whole. A large set needs few, and a single group has none."""
    distinct_groups, group_of_row = np.unique(groups, return_inverse=True)
    n_groups = len(distinct_groups)
    if n_groups == 1:
        return []
    fold_of_group = np.random.default_rng(0).permutation(n_groups) % _N_FOLDS
    fold_of_row = fold_of_group[group_of_row]

    enough_rows = min(_ENOUGH_HELD_OUT_ROWS, _ENOUGH_HELD_OUT_CELLS // n_labels)
    n_needed = math.ceil(_N_FOLDS * enough_rows / len(groups))

    splits = []
    for fold in range(min(n_groups, _N_FOLDS, n_needed)):
        training = np.flatnonzero(fold_of_row != fold)
        held_out = np.flatnonzero(fold_of_row == fold)
        splits.append(Split(training, held_out[:_MOST_HELD_OUT_ROWS_PER_FOLD]))
    return splits


def tune_ridges(problem: ChainProblem, splits: list[Split]) -> Tuning:
    """The ridge penalties under which held-out rows are likeliest, searched one at a time."""
    n_labels, n_rows = problem.Y.shape
    n_tuning_folds = math.ceil(_N_FOLDS * _ENOUGH_CELLS_TO_TUNE / (n_rows * n_labels))
    folds = [
        _Fold(problem.take(split.training), problem.take(split.held_out))
        for split in splits[:n_tuning_folds]
    ]

    best = _try_ridges(folds, Ridges(), [None] * len(folds), ITERATIONS)
    n_needed = max(_FEWEST_ROWS_TO_TUNE, _FEWEST_ROWS_PER_LABEL_TO_TUNE * n_labels)
    if folds and n_rows >= n_needed:
        for penalty in Ridges._fields:
            best = _tune_penalty(folds, best, penalty)

    thetas = list(best.thetas)
    for split in splits[n_tuning_folds:]:
        training = problem.take(split.training)
        thetas.append(training.solve(best.ridges, None, ITERATIONS))
    return Tuning(best.ridges, thetas)


def _tune_penalty(folds: list[_Fold], start: _Trial, penalty: str) -> _Trial:
    """Strengthen one field of `Ridges` if that helps, and otherwise try weakening it."""
    stronger = _step_while_better(folds, start, penalty, _RIDGE_STEP)
    if stronger.held_out_loss < start.held_out_loss:
        return stronger
    return _step_while_better(folds, stronger, penalty, 1 / _RIDGE_STEP)


def _step_while_better(folds: list[_Fold], best: _Trial, penalty: str, factor: float) -> _Trial:
    for _ in range(_MOST_STEPS):
        value = getattr(best.ridges, penalty) * factor
        ridges = best.ridges._replace(**{penalty: value})
        trial = _try_ridges(folds, ridges, best.thetas, _WARM_ITERATIONS)
        if trial.held_out_loss > best.held_out_loss * (1 - _GAIN_ABOVE_NOISE):
            break
        best = trial
    return best


def _try_ridges(
    folds: list[_Fold], ridges: Ridges, starts: Sequence[Floats | None], iterations: int
) -> _Trial:
    thetas = []
    losses = []
    for fold, start in zip(folds, starts, strict=True):
        theta = fold.training.solve(ridges, start, iterations)
        loss, _ = fold.held_out.loss(theta)
        thetas.append(theta)
        losses.append(loss)
    return _Trial(ridges, thetas, held_out_loss=sum(losses))
