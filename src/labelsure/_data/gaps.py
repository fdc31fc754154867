"""Scores that lack what the calibration scores had: cut to the top few, only 0 and 1, or all 0.

There are two guards. A batch that is plainly of such a kind is refused, since the fault then lies
in the user's pipeline. A few rows cannot show that, so each row is also judged by itself, and one
that is unlike every calibration row is withheld for a person. A row that is exchangeable with n
calibration rows is the only one of its kind with a chance of at most 1 / (n + 1).
"""

from collections.abc import Iterator

import attrs
import numpy as np
from scipy import sparse

from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import as_table
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._tables.cells import (
    count_rows,
    either,
    in_blocks,
    padded_rows,
    row_blocks,
    stored_cells,
)
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

# A batch of only 0 and 1 is refused from this size, if chance gives it as rarely as this.
_FEWEST_HARD_ROWS = 20
_HARD_BY_CHANCE = 1e-6

# A batch has too many unlike rows to be honest, if chance gives so many as rarely as this.
_UNLIKE_BY_CHANCE = 1e-6

# More distinct scores than these are no mere grades.
MOST_GRADES = 20

# What a batch needs to show a cut.
_FEWEST_ROWS_OF_ONE_LENGTH = 10
_FEWEST_MISSING_SCORES = 20
_USUAL_DECIMALS = 4
_FLOAT32_NOISE = 1e-7
_COARSEST_ROUNDING = 0.015  # Rounding to two decimals leaves scores of 0.01, and a cut does not.

# Calibration rows count as single precision holds them, since later rows may come in it.
_SINGLE_ZERO = 2.0**-150  # Doubles up to this become 0,
_SINGLE_ONE = 1 - 2.0**-25  # and from this they become 1.

# Up to this width, a list is quicker than NumPy's calls for one row.
_WIDEST_AS_LIST = 64
_CELLS_IN_CACHE = 1 << 16

# The roundings that one row can show, from the coarsest: to decimals, and then to half precision.
# An exported graph gets single precision, in which nearly any score seems to have seven decimals.
_DECIMAL_SCALES = tuple(10.0**decimals for decimals in range(1, 7))
_HALF_UNDERFLOW = 2.0**-25
_ROUNDS_TO_ZERO = (*(0.5 / scale for scale in _DECIMAL_SCALES), _HALF_UNDERFLOW)
# Veltkamp's splitting by this factor rounds a double to the 11 bits of half precision.
_HALF_SPLITTER = 2.0 ** (53 - 11) + 1


@stored("gaps", "fewest", "usual", "has_blank", "has_hard", "fewest_if_rounded", "graded_share")
@attrs.frozen
class Gaps:
    """What the calibration rows lacked. The defaults let any scores through.

    A row is *blank* if all its scores are 0, *hard* if they are 0 and 1 with some 1, and otherwise
    *graded*.

    Attributes
    ----------
    fewest, usual : int
        The least and the median number of scores above 0, in the rows that were not blank.
    has_blank, has_hard : bool
        Whether some row was blank, and whether some row was hard.
    fewest_if_rounded : tuple of int
        What `fewest` would have been after each rounding of `_ROUNDS_TO_ZERO`.
    graded_share : float or None
        The share of the rows that were graded. An older file does not have it.
    """

    fewest: int = 0
    usual: int = 0
    has_blank: bool = True
    has_hard: bool = True
    fewest_if_rounded: tuple[int, ...] = (0,) * len(_ROUNDS_TO_ZERO)
    graded_share: float | None = None

    @classmethod
    def of(cls, scores: Data) -> "Gaps":
        table = _as_table(scores)
        counts = _count_scores(table, _SINGLE_ZERO)
        is_blank = counts == 0
        if is_blank.all():
            return cls(has_hard=False, graded_share=0.0)

        is_hard = _hard_rows(table, counts)
        return cls(
            fewest=int(counts[~is_blank].min()),
            usual=int(np.median(counts[~is_blank])),
            has_blank=bool(is_blank.any()),
            has_hard=bool(is_hard.any()),
            fewest_if_rounded=_fewest_if_rounded(table),
            graded_share=float(np.mean(~is_blank & ~is_hard)),
        )

    def of_blank_rows_alone(self) -> "Gaps":
        """It lets cut and hard scores through."""
        return Gaps(has_blank=self.has_blank, graded_share=0.0)

    def refuse_cut_batch(self, scores: Data, was_sparse: bool = True) -> None:
        """Zeros that rounding explains are let through, and so are a few in a dense table."""
        table = _as_table(scores)
        if self._is_one_usual_row(table):
            return
        is_newly_sparse = not was_sparse and sparse.issparse(table)
        if not is_newly_sparse and np.count_nonzero(stored_cells(table[:1]) > 0) >= self.usual:
            return  # One whole row is enough to show that the batch was not cut.

        counts = _count_scores(table)
        counts = counts[counts > 0]
        if len(counts) == 0:
            return
        usual = int(np.median(counts))
        is_short = is_newly_sparse and usual < self.fewest
        is_halved = 2 * usual <= self.usual
        if is_short or (is_halved and self._looks_cut(table, counts)):
            raise GuaranteeError(
                f"These scores are cut: a row has about {usual:,} above 0, and a calibration row "
                f"had about {self.usual:,}. The others would count as 0, which voids the promise. "
                "Give all the scores, or fit on scores that are cut in the same way."
            )

    def _looks_cut(self, table: Cells, counts: Ints) -> bool:
        """Whether the batch is cut at one rank, or at a score that no rounding would take to 0."""
        cells = stored_cells(table)
        kept = np.unique(cells[cells > 0]).astype(np.float64)
        is_graded = len(kept) > MOST_GRADES and len(counts) >= _FEWEST_ROWS_OF_ONE_LENGTH
        has_one_length = np.ptp(counts) == 0
        if is_graded and has_one_length and (counts[0] > 1 or self.fewest > 1):
            return True

        is_rounded = np.abs(kept - kept.round(_USUAL_DECIMALS)).max() < _FLOAT32_NOISE
        lacks_small_scores = is_graded and kept[0] > _COARSEST_ROUNDING
        if is_rounded and not lacks_small_scores:
            return False
        n_missing = (self.fewest - counts).sum()
        return bool(n_missing >= _FEWEST_MISSING_SCORES)

    def unlike_rows(self, scores: Data, precision: str | None) -> Bools | None:
        """The rows that are blank, hard or cut as no calibration row was, or None for no row.

        `precision` is that of the calibration scores.
        """
        if self.has_blank and self.has_hard and self.fewest <= 1:
            return None
        table = _as_table(scores)
        if precision == "float32" and table.dtype == np.float64:
            table = table.astype(np.float32)  # As the model takes them, and as its graph does.
        if self._is_one_usual_row(table) or _is_plainly_whole(table):
            return None

        counts = _count_scores(table)
        is_unlike = self._cut_rows(table, counts)
        if not self.has_blank:
            is_unlike = either(is_unlike, counts == 0)
        if not self.has_hard:
            is_unlike = either(is_unlike, _hard_rows(table, counts))
        if is_unlike is None or not is_unlike.any():
            return None
        return is_unlike

    def _is_one_usual_row(self, table: Cells) -> bool:
        """A quick test for a single row, as a service sends it."""
        if type(table) is not np.ndarray or len(table) != 1 or table.size > _WIDEST_AS_LIST:
            return False
        scores = [score for score in table.tolist()[0] if score > 0]
        return len(scores) >= max(self.fewest, 1) and min(scores) < _SINGLE_ONE

    def _cut_rows(self, table: Cells, counts: Ints) -> Bools | None:
        """The rows with fewer scores than any calibration row has when it is rounded alike."""
        is_cut: Bools = (counts > 0) & (counts < self.fewest)
        if not is_cut.any():
            return None
        short_rows = np.flatnonzero(is_cut)
        fewest = in_blocks(self._fewest_for, table[short_rows])
        is_cut[short_rows] = counts[short_rows] < fewest
        return is_cut

    def _fewest_for(self, block: Cells) -> Ints:
        """For each row, the fewest scores that the coarsest rounding which it shows can explain."""
        scores = padded_rows(block).clip(0, 1).astype(np.float32).astype(np.float64)
        fewest = np.full(len(scores), self.fewest)
        for rounded, allowed in zip(_roundings(scores), self.fewest_if_rounded, strict=True):
            is_unchanged = (rounded == scores).all(axis=1)
            fewest[is_unchanged] = np.minimum(fewest[is_unchanged], allowed)
        return fewest

    def unlike_rows_nodes(self, graph: Graph, scores: str) -> str | None:
        """`unlike_rows` as nodes of a graph, in which `scores` are singles cast to doubles."""
        op = graph.op
        scores = op("Clip", scores, 0.0, 1.0)
        counts = graph.row_sums(graph.flags("Greater", scores, 0.0))
        is_scored = op("Greater", counts, 0.0)

        signs = []
        if not self.has_blank:
            signs.append(op("Not", is_scored))
        if not self.has_hard:
            n_ones = graph.row_sums(graph.flags("GreaterOrEqual", scores, 1.0))
            signs.append(op("And", is_scored, op("Equal", n_ones, counts)))
        if self.fewest > 1:
            is_short = op("Less", counts, self._fewest_for_nodes(graph, scores))
            signs.append(op("And", is_scored, is_short))

        if not signs:
            return None
        is_unlike = signs[0]
        for sign in signs[1:]:
            is_unlike = op("Or", is_unlike, sign)
        return is_unlike

    def _fewest_for_nodes(self, graph: Graph, scores: str) -> str:
        op = graph.op
        roundings = _rounding_nodes(graph, scores)
        limits = []
        for rounded, allowed in zip(roundings, self.fewest_if_rounded, strict=True):
            changes = graph.row_sums(op("Abs", op("Sub", rounded, scores)))
            is_unchanged = op("Equal", changes, 0.0)
            limits.append(op("Where", is_unchanged, float(allowed), float(self.fewest)))
        return op("Min", *limits)


def is_beyond_chance(is_unlike: Bools, n_calibration: int) -> bool:
    """Whether a batch has more unlike rows than rows like the calibration rows would give.

    Among m new and n calibration rows that are exchangeable, the k most extreme are all new with a
    chance of at most (m / (m + n)) ** k.
    """
    new_share = len(is_unlike) / (len(is_unlike) + n_calibration)
    return bool(new_share ** int(is_unlike.sum()) < _UNLIKE_BY_CHANCE)


def is_beyond_chance_nodes(graph: Graph, is_unlike: str, n_calibration: int) -> str:
    """`is_beyond_chance` as nodes of a graph."""
    op = graph.op
    n_new = graph.cast(op("Size", is_unlike), np.float64)
    new_share = op("Div", n_new, op("Add", n_new, float(n_calibration)))
    n_unlike = op("ReduceSum", graph.cast(is_unlike, np.float64))
    return op("Less", op("Pow", new_share, n_unlike), _UNLIKE_BY_CHANCE)


def refuse_hard_batch(scores: Data, graded_share: float) -> None:
    """Refuse rows of only 0 and 1, if so many would not come by chance at this share of graded."""
    n_rows = count_rows(scores)
    if n_rows < _FEWEST_HARD_ROWS or (1 - graded_share) ** n_rows > _HARD_BY_CHANCE:
        return
    table = _as_table(scores)
    has_one = False
    # The first rows nearly always settle it, which saves reading the rest.
    for rows in slice(_FEWEST_HARD_ROWS), *row_blocks(table):
        cells = stored_cells(table[rows])
        if ((cells > 0) & (cells < 1)).any():
            return
        has_one = has_one or bool((cells >= 1).any())
    if has_one:
        raise GuaranteeError(
            "These scores hold only 0 and 1, and the model was calibrated on graded ones. They "
            "may be the true labels, or rounded. Give the probabilities instead."
        )


def _roundings(scores: Floats) -> Iterator[Floats]:
    """The scores after each rounding of `_ROUNDS_TO_ZERO`, as single precision holds them."""
    for scale in _DECIMAL_SCALES:
        rounded = np.round(scores * scale) / scale
        yield rounded.astype(np.float32).astype(np.float64)
    spread = scores * _HALF_SPLITTER
    yield spread - (spread - scores)


def _rounding_nodes(graph: Graph, scores: str) -> Iterator[str]:
    op = graph.op
    for scale in _DECIMAL_SCALES:
        rounded = op("Div", op("Round", op("Mul", scores, scale)), scale)
        # A runtime may drop a cast to singles and back, so an operator stands between the two.
        yield graph.cast(op("Abs", graph.cast(rounded, np.float32)), float)
    spread = op("Mul", scores, _HALF_SPLITTER)
    yield op("Sub", spread, op("Sub", spread, scores))


def _fewest_if_rounded(table: Cells) -> tuple[int, ...]:
    """After each rounding, the fewest scores above 0 in a row that keeps any."""
    fewest = np.full(len(_ROUNDS_TO_ZERO), table.shape[1])
    for rows in row_blocks(table):
        block = padded_rows(table[rows])
        for position, largest_lost in enumerate(_ROUNDS_TO_ZERO):
            if fewest[position] > 1:
                counts = _count_true(block > largest_lost)
                fewest[position] = counts.min(initial=fewest[position], where=counts > 0)
    # A coarser rounding never keeps more scores. It seems to only where it leaves rows blank.
    fewest = np.minimum.accumulate(fewest[::-1])[::-1]
    # In single precision one high score in 17 has six decimals by chance, so that takes two.
    finest = len(_DECIMAL_SCALES) - 1
    fewest[finest] = max(fewest[finest], 2)
    return tuple(fewest.tolist())


def _as_table(scores: Data) -> Cells:
    if (type(scores) is np.ndarray and scores.ndim == 2) or sparse.issparse(scores):
        return scores
    return as_table(scores, "X", SHAPE)


def _is_scored(table: Cells, zero: float = 0.0) -> Cells:
    # NumPy compares half precision slowly, and the same bits as an integer have the same sign.
    if table.dtype == np.float16:
        return table.view(np.int16) > 0
    return table > zero


def _is_plainly_whole(table: Cells) -> bool:
    """A quick test for the usual table, with no 0 at all and no row of ones."""
    if not isinstance(table, np.ndarray):
        return False
    step = 1 + _CELLS_IN_CACHE // table.shape[1]
    for start in range(0, len(table), step):
        block = table[start : start + step]
        if np.count_nonzero(_is_scored(block)) < block.size:
            return False
        if np.count_nonzero(block[:, 0] >= _SINGLE_ONE):
            return False
    return True


def _count_scores(table: Cells, zero: float = 0.0) -> Ints:
    """For each row, how many of its scores are above `zero`."""
    if sparse.issparse(table):
        return np.asarray(in_blocks(lambda block: (block > zero).sum(axis=1), table))
    return _count_true(_is_scored(table, zero))


def _count_true(flags: Bools) -> Ints:
    """For each row. NumPy's own sum is slow for short rows."""
    if flags.shape[1] <= np.iinfo(np.uint8).max:
        return np.asarray(np.einsum("ij->i", flags.view(np.uint8)), dtype=np.int64)
    return np.asarray(flags.sum(axis=1))


def _hard_rows(table: Cells, counts: Ints) -> Bools:
    """The rows whose `counts` scores above 0 are all 1."""
    ones = np.flatnonzero(stored_cells(table) >= _SINGLE_ONE)
    if sparse.issparse(table):
        row_of_one = np.searchsorted(table.indptr, ones, "right") - 1
    else:
        row_of_one = ones // table.shape[1]
    rows, n_ones = np.unique(row_of_one, return_counts=True)
    is_hard = np.zeros(len(counts), dtype=bool)
    is_hard[rows] = n_ones == counts[rows]
    return is_hard
