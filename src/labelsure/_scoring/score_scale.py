"""How precomputed scores become probabilities: as they are, or by a scale that was learnt.

A scale also gives the guards the view of the scores that each needs. Those were written for
probabilities, and none may judge the labels through a curve that was fitted to such labels.
"""

import math
from typing import TypeAlias

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from labelsure._data.any_scores import LARGEST_SCORE, LOWEST_STRAY_COSINE, as_singles, read_scores
from labelsure._data.pairing import column_names
from labelsure._data.probabilities import DIGITS, ROUNDING, precision_of, read_probabilities
from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import as_table
from labelsure._runtime.graph import Graph
from labelsure._runtime.stored import stored
from labelsure._scoring.score_curve import Curve
from labelsure._scoring.score_range import ScoreRange
from labelsure._tables.cells import in_blocks, stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Data, Floats

_HALF = "float16"
_SINGLE = "float32"
_LARGEST_HALF = float(np.finfo(np.float16).max)
_COARSEST_STEP = 1 / 256  # Multiples of it are grades, and show no precision.
_WIDEST_LOGITS = 30.0  # A wider range is taken to be a multiple of logits.


@stored("probabilities", "may_be_cosines")
@attrs.frozen
class Probabilities:
    """Scores from 0 to 1, taken as they are.

    If they `may_be_cosines`, a later one may be slightly negative, and counts as 0.
    """

    may_be_cosines: bool = False

    def proba(self, X: Data, columns: tuple[str, ...], precision: str | None) -> Cells:
        return read_probabilities(self._without_strays(X), columns, precision)

    def _without_strays(self, X: Data) -> Data:
        if not self.may_be_cosines:
            return X
        table = as_table(X, "X", SHAPE)
        cells = stored_cells(table)
        is_stray = (cells < 0) & (cells >= LOWEST_STRAY_COSINE)
        if not is_stray.any():
            return X
        raised = with_cells(table, np.where(is_stray, 0, cells))
        return pd.DataFrame(raised, columns=column_names(X)) if column_names(X) else raised

    face_values = proba

    def precision_of(self, X: Data) -> str | None:
        return precision_of(X)

    def shares(self, X: Data) -> Data:
        """The scores for the guards on gaps, to which a negative cosine is no missing score."""
        if not self.may_be_cosines:
            return X
        return abs(as_table(X, "X", SHAPE))

    def shares_nodes(self, graph: Graph, scores: str) -> str:
        return graph.op("Abs", scores) if self.may_be_cosines else scores

    def checked_nodes(self, graph: Graph, scores: str) -> str:
        """The scores, in a run that fails where `proba` would refuse them."""
        op = graph.op
        lowest = LOWEST_STRAY_COSINE if self.may_be_cosines else -ROUNDING
        is_outside = op("Or", op("Less", scores, lowest), op("Greater", scores, 1 + ROUNDING))
        return graph.fail_if(is_outside, scores, "probabilities must be from 0 to 1")

    def covering(self, X: Data) -> "Probabilities":
        return self

    def refuse_other_scale(self, X: Data) -> None:
        """`proba` refuses any score that is no probability."""

    def unlike_rows(self, X: Data) -> Bools | None:
        return None


@stored("learnt-scale", "curve", "range", "zero_is_absent")
@attrs.frozen
class LearntScale:
    """Scores of any kind in which higher means likelier.

    If `zero_is_absent`, a score of 0 is one that was left out, and has the probability 0.
    """

    curve: Curve
    range: ScoreRange
    zero_is_absent: bool

    def proba(self, X: Data, columns: tuple[str, ...], precision: str | None) -> Cells:
        scores = _in_precision(read_scores(X, columns), precision)
        if sparse.issparse(scores):
            proba = with_cells(scores, self._proba_of_cells(scores.data))
        else:
            proba = in_blocks(self._proba_of_cells, scores)
        return read_probabilities(proba, columns)

    def _proba_of_cells(self, scores: Floats) -> Floats:
        return self._with_absent_zeroed(self.curve.proba(scores), scores)

    def _with_absent_zeroed(self, values: Floats, scores: Floats) -> Floats:
        if not self.zero_is_absent:
            return values
        # Where scores were never negative, one that is must not outrank 0.
        is_absent = scores == 0 if self.range.low < 0 else scores <= 0
        return np.where(is_absent, 0.0, values)

    def proba_nodes(self, graph: Graph, scores: str) -> str:
        proba = self.curve.nodes(graph, scores)
        if not self.zero_is_absent:
            return proba
        is_absent = graph.op("Equal" if self.range.low < 0 else "LessOrEqual", scores, 0.0)
        return graph.op("Where", is_absent, 0.0, proba)

    def face_values(self, X: Data, columns: tuple[str, ...], precision: str | None) -> Cells:
        """The probabilities that the scores seem to state, with no regard to any label.

        The curve would hide labels that were made from the scores: it is a step where they are cut.
        """
        table = _in_precision(read_scores(X, columns), precision)
        scores = stored_cells(table)
        low, high = self.range.low, self.range.high
        if _are_yes_and_no(table):
            values = 1.0 * (scores == scores.max())
        elif low < -1:
            values = expit(scores * min(1, _WIDEST_LOGITS / (high - low)))
        else:
            values = np.clip((scores - low) / (high - low), 0, 1)
        values = self._with_absent_zeroed(values, scores)
        return read_probabilities(with_cells(table, values), columns)

    def precision_of(self, X: Data) -> str:
        """Half precision if the scores came in it. Any others count in single precision."""
        scores = stored_cells(as_singles(as_table(X, "X", SHAPE)))
        scores = scores[~np.isnan(scores)]
        are_halves = np.array_equal(scores, _as_halves(scores))
        if are_halves and (scores % _COARSEST_STEP).any():
            return _HALF
        return _SINGLE

    def shares(self, X: Data) -> Cells:
        """The scores for the guards on gaps: from 0 to 1, with their zeros and their decimals."""
        table = as_singles(as_table(X, "X", SHAPE))
        exact = np.minimum(np.abs(stored_cells(table)) / self._unit, 1)
        # Single precision blurs the decimals of a score, and this brings them back.
        rounded = np.round(exact * 10.0**DIGITS) / 10.0**DIGITS
        return with_cells(table, np.where(rounded > 0, rounded, exact).astype(np.float32))

    def shares_nodes(self, graph: Graph, scores: str) -> str:
        op = graph.op
        exact = op("Min", op("Div", op("Abs", scores), self._unit), 1.0)
        rounded = op("Div", op("Round", op("Mul", exact, 10.0**DIGITS)), 10.0**DIGITS)
        shares = op("Where", op("Greater", rounded, 0.0), rounded, exact)
        # A runtime may drop a cast to singles and back, so an operator stands between the two.
        return graph.cast(op("Abs", graph.cast(shares, np.float32)), float)

    def checked_nodes(self, graph: Graph, scores: str) -> str:
        """The scores, in a run that fails where `proba` would refuse them."""
        is_infinite = graph.op("Greater", graph.op("Abs", scores), LARGEST_SCORE)
        return graph.fail_if(is_infinite, scores, "scores must be finite")

    @property
    def _unit(self) -> float:
        """The least power of ten that holds the range, and at least 1."""
        largest = max(-self.range.low, self.range.high, 1)
        return float(10 ** math.ceil(math.log10(largest)))

    def covering(self, X: Data) -> "LearntScale":
        """The scale for these calibration rows, which must not be on another."""
        self.refuse_other_scale(X)
        return attrs.evolve(self, range=self.range.covering(_singles_of(X)))

    def refuse_other_scale(self, X: Data) -> None:
        self.range.refuse_other_scale(_singles_of(X))

    def unlike_rows(self, X: Data) -> Bools | None:
        """The rows that seem on another scale than every calibration row, or None for no row."""
        return self.range.unlike_rows(_singles_of(X))


Scale: TypeAlias = Probabilities | LearntScale


def _singles_of(X: Data) -> Cells:
    return as_singles(read_scores(X))


def _in_precision(scores: Cells, precision: str | None) -> Cells:
    singles = as_singles(scores)
    if precision != _HALF:
        return singles
    return with_cells(singles, _as_halves(stored_cells(singles)))


def _as_halves(scores: Floats) -> Floats:
    return scores.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16).astype(np.float64)


def _are_yes_and_no(table: Cells) -> bool:
    """Whether the scores take just two values, of which one may be a sparse table's 0."""
    scores = stored_cells(table)
    if scores.size == 0:
        return False
    lowest, highest = scores.min(), scores.max()
    if lowest == highest:
        return bool(sparse.issparse(table))
    return bool(((scores == lowest) | (scores == highest)).all())
