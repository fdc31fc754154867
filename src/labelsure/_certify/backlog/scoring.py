"""Choosing a backlog's scorer among those of `certify`, and what it says of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._certify.backlog.gains import gains_of
from labelsure._certify.requirements import Accuracy, Requirements
from labelsure._certify.row_scorers import LikeliestTags, ScoredRows
from labelsure._certify.scorers import Scorer
from labelsure._data.embeddings import parted
from labelsure._plugins.evidence import proba_of
from labelsure._scoring.doubts import BestLabelsets, independent_doubts
from labelsure._scoring.learning import Parts
from labelsure._scoring.training import Training
from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Cells, Data, Ints

# A later scorer wins only if it leaves less damage by this share.
_LEAST_GAIN = 0.02


class Judged(NamedTuple):
    """What a scorer says of some rows.

    `likeliest` is None if their tags are to be cut from `proba`, at whatever cuts suit the targets.
    """

    proba: Cells
    likeliest: ScoredRows | None

    @property
    def usual_tags(self) -> sparse.csr_array:
        """The tags before any cuts are chosen."""
        return tags_of(self.proba if self.likeliest is None else self.likeliest.cells)

    @property
    def least_doubtful_first(self) -> Ints:
        """The order of the rows, with their usual tags."""
        if self.likeliest is None:
            doubts = independent_doubts(self.proba, tolerance=0)
        else:
            doubts = self.likeliest.doubts
        return np.argsort(doubts, kind="stable")

    def take(self, rows: Ints) -> "Judged":
        if self.likeliest is None:
            return Judged(self.proba[rows], None)
        cells, doubts = self.likeliest
        return Judged(self.proba[rows], ScoredRows(cells[rows], doubts[rows]))


def best_scorer(
    scorers: Sequence[Scorer], requirements: Requirements, training: Training
) -> Scorer:
    """The simplest, unless a later one is clearly better on rows that it has not seen.

    Most training rows were chosen for their doubt, so they cannot tell the review that a scorer
    would need, as those of `certify` do. But they still tell which scorer leaves less damage.
    """
    best, least_damage = scorers[0], np.inf
    for scorer in scorers:
        damage = _damage_left(held_out(scorer, requirements), requirements, training)
        if damage < (1 - _LEAST_GAIN) * least_damage:
            best, least_damage = scorer, damage
    return best


def _damage_left(judged: Judged, requirements: Requirements, training: Training) -> float:
    """The damage that a review in the order of doubt leaves, on average over its length."""
    damages = gains_of(requirements.each, judged.usual_tags, training).damages.sum(axis=0)
    return float(np.cumsum(damages[judged.least_doubtful_first]).mean())


def held_out(scorer: Scorer, requirements: Requirements) -> Judged:
    """What the scorer said of each training row before it had seen that row."""
    likeliest, proba = scorer.scores
    if proba is None:
        assert scorer.learnt.evidence is not None
        proba = proba_of(scorer.learnt.evidence())
    return Judged(proba, likeliest if _keeps_to_likeliest(scorer, requirements) else None)


def judge(
    scorer: Scorer, requirements: Requirements, parts: Parts, training: Training, X: Data
) -> Judged:
    """What the scorer says of X, once it has learnt from all the training rows."""
    learnt = scorer.fit_to_all(parts, training)
    if not scorer.candidate.has_features:
        X = parted(X).scores
    evidence = learnt.probability_source.evidence(X)
    proba = proba_of(evidence)
    keeps_to_likeliest = _keeps_to_likeliest(scorer, requirements)
    if learnt.measure is None:
        likeliest = LikeliestTags(requirements.tolerance)
        return Judged(proba, likeliest.score(evidence) if keeps_to_likeliest else None)

    best = BestLabelsets.of(learnt.measure, learnt.label_space)
    with_proba = scorer.scores.proba is not None
    labelsets, doubts, by_measure = best.predict(evidence, requirements.tolerance, with_proba)
    if by_measure is not None:
        proba = by_measure
    return Judged(proba, ScoredRows(labelsets, doubts) if keeps_to_likeliest else None)


def _keeps_to_likeliest(scorer: Scorer, requirements: Requirements) -> bool:
    """The likeliest tags serve an accuracy best, and some measures give nothing to cut."""
    return requirements.has(Accuracy) or scorer.scores.proba is None


def tags_of(cells: Cells) -> sparse.csr_array:
    return as_sparse(cells > 0.5).astype(np.int8)
