"""Learning the scale of precomputed scores, from the training rows alone."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._data.any_scores import as_singles, may_be_cosines, outside_unit, read_scores
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._scoring.score_curve import Curve
from labelsure._scoring.score_range import ScoreRange
from labelsure._scoring.score_scale import LearntScale, Probabilities, Scale
from labelsure._scoring.training import Training
from labelsure._tables.cells import stored_cells, values_at
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

# Scores that never pass this would apply no tag if they were taken as probabilities.
_LIKELY = 0.5
_MOST_CELLS = 1 << 21  # Evenly spaced rows with so many are plenty for four parameters.
# Among signed scores, so large a share of exact zeros suggests that they stand for no score.
_LEAST_SHARE_ABSENT = 0.25
# Scores run the wrong way if their correlation with the truth is below this, and beyond chance.
_WRONG_WAY_CORRELATION = -0.05
_WRONG_WAY_STANDARD_ERRORS = 4


class _Cells(NamedTuple):
    """The training cells that have a score and a known truth, each as a flat array."""

    scores: Floats
    is_true: Bools
    labels: Ints


def learn_scale(training: Training, columns: tuple[str, ...]) -> Scale:
    """Probabilities stay as they are. Any other scores get a curve, and their range is kept."""
    scores = read_scores(training.X, columns)
    all_cells = stored_cells(scores)
    cells = _known_cells(scores, training)
    if not cells.scores.any():
        return Probabilities()

    if not outside_unit(all_cells).any() and (all_cells > _LIKELY).any():
        scale = Probabilities(may_be_cosines(cells.scores))
        if scale.may_be_cosines:
            _refuse_wrong_way(cells, 0, 1)
        return scale

    score_range = ScoreRange.of(as_singles(scores))
    low, high = score_range.low, score_range.high
    zero_is_absent = sparse.issparse(scores) or _is_zero_absent(cells, low)
    if zero_is_absent:
        has_score = cells.scores != 0
        cells = _Cells(*(values[has_score] for values in cells))
    _refuse_wrong_way(cells, low, high)
    curve = Curve.fit(cells.scores[cells.is_true], cells.scores[~cells.is_true], low, high)
    return LearntScale(curve, score_range, zero_is_absent)


def refuse_two_scales(X: Data, other_X: Data) -> None:
    """Refuse more training rows whose scores are plainly on another scale than X."""
    scores = as_singles(read_scores(X))
    other_scores = as_singles(read_scores(other_X))
    if not any(outside_unit(stored_cells(table)).any() for table in (scores, other_scores)):
        return
    score_range = ScoreRange.of(scores).covering(scores)
    score_range.refuse_other_scale(other_scores)


def _known_cells(scores: Cells, training: Training) -> _Cells:
    rows = slice(None, None, 1 + stored_cells(scores).size // _MOST_CELLS)
    scores = as_singles(scores[rows])
    n_rows, n_labels = scores.shape

    def beside_scores(table: Cells) -> Bools:
        # A hierarchy's added ancestors come last, and have no scores.
        if sparse.issparse(scores):
            return np.asarray(values_at(table[rows], scores) > 0)
        return np.asarray(table[rows, :n_labels].ravel() > 0)

    labels = scores.indices if sparse.issparse(scores) else np.tile(np.arange(n_labels), n_rows)
    values = stored_cells(scores).ravel()
    is_known = ~np.isnan(values)
    if training.unknown is not None:
        is_known &= ~beside_scores(training.unknown)
    return _Cells(values[is_known], beside_scores(training.Y)[is_known], labels[is_known])


def _is_zero_absent(cells: _Cells, low: float) -> bool:
    """For a dense table, which may have been made from the top few scores of each row."""
    is_zero = cells.scores == 0
    is_negative = cells.scores < 0
    if low >= 0 or not is_negative.any():
        return low == 0 and bool(is_zero.any())
    if is_zero.mean() < _LEAST_SHARE_ABSENT:
        return False
    # A 0 that is a score outranks the negative ones.
    return bool(cells.is_true[is_zero].mean() < cells.is_true[is_negative].mean())


def _refuse_wrong_way(cells: _Cells, low: float, high: float) -> None:
    """Each label is compared with itself, since a common one may have low scores throughout."""
    scores = _less_mean_of_label(cells.scores.clip(low, high), cells.labels)
    truth = _less_mean_of_label(cells.is_true.astype(np.float64), cells.labels)
    spread = np.linalg.norm(scores) * np.linalg.norm(truth)
    if spread == 0:
        return
    correlation = scores @ truth / spread
    # The cells of one row may move together, so the rows must show a standard error too.
    n_rows = np.bincount(cells.labels).max()
    by_chance = _WRONG_WAY_STANDARD_ERRORS / np.sqrt(len(scores))
    by_chance = max(by_chance, 1 / np.sqrt(n_rows))
    if correlation < min(_WRONG_WAY_CORRELATION, -by_chance):
        raise GuaranteeError(
            "The scores run the wrong way: they are lower where a label is true, as distances and "
            "ranks are. A higher score must mean a likelier label, so give each with its sign "
            "turned, or give similarities."
        )


def _less_mean_of_label(values: Floats, labels: Ints) -> Floats:
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return np.asarray(values - means[labels])
