"""What the recalibrators learn from: a sample of the rows, and the context of each."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from labelsure.typing import Floats, Ints
from labelsure_plugins._numerics import column_scales

# With more columns than this, the context is their first principal components.
MOST_CONTEXT_COLUMNS = 200
_N_COMPONENTS = 100
# Training takes a sample of so many cells, to bound its time, but never fewer rows than this.
_MOST_TRAINING_CELLS = 1 << 21
_FEWEST_SAMPLED_ROWS = 500
# Single precision cannot tell a probability that is closer to 1 than this from 1.
SMALLEST_CLIP = 1e-7


def training_rows(Y: Ints) -> Ints:
    """A sample of the rows, in a random order that is the same at every call."""
    n_rows = max(_MOST_TRAINING_CELLS // Y.shape[1], _FEWEST_SAMPLED_ROWS)
    shuffled = np.random.default_rng(0).permutation(len(Y))
    return shuffled[:n_rows]


def context_projection(logits: Floats, centre: Floats) -> Floats:
    """The matrix that standardises centred logits, and reduces them if they are many."""
    scales = column_scales(logits)
    if logits.shape[1] <= MOST_CONTEXT_COLUMNS:
        return np.diag(1 / scales)
    standardised = (logits - centre) / scales
    _, _, axes = randomized_svd(standardised, _N_COMPONENTS, random_state=0)
    return np.asarray(axes.T / scales[:, None])
