"""A row's *doubt*: how likely its predicted labels are to be wrong, on any increasing scale.

Rows go to a person in order of doubt. The guarantee holds for any doubt that depends on its own
row alone. A better doubt only needs less review.
"""

from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import logsumexp

from labelsure._plugins.evidence import Evidence
from labelsure._runtime.graph import Graph
from labelsure._scoring.search.ranking import search_best
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.searcher import Searcher
from labelsure._scoring.search.space import Space
from labelsure._tables.cells import padded_rows, row_blocks
from labelsure._tables.shapes import Bools, Cells, Component, Floats, Ints

# A row's search must be cut alike in calibration and in service, so these can never change.
_BUDGET = 10**6
_BEST_FEW = 12
# An infinite lead counts as this, so that the doubt stays a finite number.
_LOWEST_DOUBT = np.finfo(float).min / 2


def independent_doubts(proba: Cells, tolerance: int) -> Floats:
    """Minus the log probability of at most `tolerance` wrong labels, were they independent.

    Each label is predicted at its likelier value, and is wrong with the odds o_j. Then

        P(at most t wrong) = (1 + e_1 + ... + e_t) / prod_j (1 + o_j),

    where e_k sums the products of the odds over all sets of k labels. `proba` is (rows, labels),
    and the result is (rows,). All sums are running sums, so that the zeros which a sparse row
    leaves out change no bit of the result.
    """
    proba = padded_rows(proba)
    odds = np.minimum(proba, 1 - proba)
    odds /= 1 - odds

    # In round k, earlier_errors[:, j] is e_(k - 1) of the labels before j.
    tolerated_odds = np.zeros(len(proba))
    earlier_errors: Floats | float = 1.0
    for _ in range(tolerance):
        with np.errstate(over="ignore", invalid="ignore"):
            running_sums = np.cumsum(odds * earlier_errors, axis=1)
            tolerated_odds += running_sums[:, -1]
        earlier_errors = np.pad(running_sums[:, :-1], ((0, 0), (1, 0)))

    # In place, since the table may be large.
    log_terms = np.log1p(odds, out=odds)
    log_denominator = log_terms.cumsum(axis=1, out=log_terms)[:, -1]
    doubts = log_denominator - np.log1p(tolerated_odds)
    return np.asarray(np.fmax(doubts, 0))


def independent_nodes(graph: Graph, proba: str, tolerance: int) -> str:
    """Add `independent_doubts` to an ONNX graph, and return the name of its result."""
    op = graph.op
    absence = op("Sub", 1.0, proba)
    wrong = op("Min", proba, absence)
    right = op("Max", proba, absence)
    # ONNX has no log1p, so what rounding took from 1 - wrong is added back.
    rounding_error = op("Sub", wrong, op("Sub", 1.0, right))
    doubts = graph.row_sums(op("Sub", rounding_error, op("Log", right)))
    if tolerance == 0:
        return doubts

    odds = op("Div", wrong, right)
    terms = odds
    odds_by_count = [graph.row_sums(terms)]
    for _ in range(1, tolerance):
        earlier_errors = op("CumSum", terms, 1, exclusive=1)
        terms = op("Mul", odds, earlier_errors)
        odds_by_count.append(graph.row_sums(terms))
    tolerated_odds = op("Sum", *odds_by_count)
    doubts = op("Sub", doubts, graph.log1p(tolerated_odds))
    return op("Where", op("Greater", doubts, 0.0), doubts, 0.0)


class Judged(NamedTuple):
    """Each row's best label-set, and its doubt."""

    labelsets: Ints  # (rows, labels)
    doubts: Floats  # (rows,), infinite where the search could not prove its result.
    proba: Floats | None  # (rows, labels): each label's probability by the measure.


@attrs.frozen(eq=False)
class BestLabelsets:
    """Prediction through a measure: a row gets its lowest-scoring label-set in the space."""

    scorer: Scorer
    space: Space

    @classmethod
    def of(cls, measure: Component, label_space: Component) -> "BestLabelsets":
        return cls(Scorer(measure), Space(label_space))

    def searcher(self, evidence: Evidence) -> Searcher:
        return Searcher.choose(self.scorer, self.space, evidence, _BUDGET, n_jobs=None)

    def predict(self, evidence: Evidence, tolerance: int, with_proba: bool = False) -> Judged:
        """The best label-sets, each with the doubt that it has at most `tolerance` wrong labels.

        `proba` is None unless it is asked for and the measure's scores are log probabilities.
        """
        is_probability = self.scorer.is_log_probability
        with_proba = with_proba and is_probability
        if tolerance or with_proba:
            n_best = _BEST_FEW
        elif is_probability:
            n_best = 1
        else:
            n_best = 2  # The doubt compares the best with the runner-up.

        n_rows = len(evidence)
        labelsets = np.empty(evidence.proba.shape, dtype=np.int8)
        doubts = np.empty(n_rows)
        proba = np.empty(labelsets.shape) if with_proba else None
        for rows in row_blocks(labelsets):
            block = evidence
            if rows.stop - rows.start < n_rows:
                block = evidence.take(rows)
            best = search_best(self.searcher(block), n_best)
            labelsets[rows] = best.labelsets[:, 0]

            # If the truth is a near label-set, the prediction counts as right.
            n_differences = (best.labelsets != best.labelsets[:, :1]).sum(axis=2)
            is_near = n_differences <= tolerance
            if is_probability:
                block_doubts = _doubts_by_probability(best.scores, is_near)
            else:
                block_doubts = _doubts_by_margin(best.scores, is_near)
            is_known = best.proved & ~np.isnan(block_doubts)
            doubts[rows] = np.where(is_known, block_doubts, np.inf)

            if proba is not None:
                proba[rows] = _label_probabilities(best.labelsets, best.scores, block.proba)
        return Judged(labelsets, doubts, proba)


def _doubts_by_probability(scores: Floats, is_near: Bools) -> Floats:
    """Minus the log of the near label-sets' total probability. Both inputs are (rows, k)."""
    log_probabilities = np.where(is_near, -scores, -np.inf)
    doubts: Floats = -logsumexp(log_probabilities, axis=1)
    return doubts


def _doubts_by_margin(scores: Floats, is_near: Bools) -> Floats:
    """Minus the best label-set's lead over the first that is not near, or else over the last."""
    rival_scores = np.where(is_near, scores[:, -1:], scores).min(axis=1)
    with np.errstate(invalid="ignore"):
        doubts: Floats = np.maximum(scores[:, 0] - rival_scores, _LOWEST_DOUBT)
    return doubts


def _label_probabilities(labelsets: Ints, scores: Floats, given_proba: Floats) -> Floats:
    """Each label's probability, from (rows, k, labels) label-sets and their scores.

    The probability of the label-sets that were not listed is shared out by `given_proba`.
    """
    chances = np.exp(-scores)
    unlisted_chance = np.maximum(1 - chances.sum(axis=1, keepdims=True), 0)
    from_listed: Floats = np.einsum("nk,nkd->nd", chances, labelsets)
    proba: Floats = from_listed + unlisted_chance * given_proba
    return proba
