"""Numerical steps that the logistic models share."""

import numpy as np
from scipy.special import logit

from labelsure.typing import Floats
from labelsure_plugins._shapes import Reals

# However coarse the probabilities are, clipping moves none by more than half of this.
_WIDEST_MARGIN = 0.02
# A column that hardly varies is divided by this, and not by its standard deviation.
_SMALLEST_SCALE = 1e-3


def choose_clip(proba: Floats, floor: float) -> float:
    """How far from 0 and 1 to keep probabilities, so that their logits are finite.

    A forest's 0 means "under one vote", so it is put at half of the smallest value seen. The
    result is at least `floor`.
    """
    margins = np.minimum(proba, 1 - proba)
    smallest_margin = margins.min(initial=_WIDEST_MARGIN, where=margins > 0)
    return max(float(smallest_margin) / 2, floor)


def clipped_logit(proba: Floats, clip: float) -> Floats:
    """log(p / (1 - p)), with p kept between `clip` and 1 - `clip`."""
    clipped = np.clip(proba, clip, 1 - clip)
    return np.asarray(logit(clipped))


def column_scales(table: Floats) -> Floats:
    """The standard deviation of each column, kept far enough from 0 to divide by."""
    return np.asarray(np.maximum(table.std(axis=0), _SMALLEST_SCALE))


def rowwise_product(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, in which a row's result does not depend on the other rows.

    BLAS rounds differently in batches of different sizes, which would reorder tied label-sets.
    """
    rows = np.ascontiguousarray(rows)
    return np.asarray(np.einsum("nj,jk->nk", rows, matrix))


def softplus(z: Reals) -> Reals:
    """log(1 + exp(z)), without overflow."""
    remainder = np.log1p(np.exp(-np.abs(z)))
    return np.asarray(np.maximum(z, 0) + remainder)
