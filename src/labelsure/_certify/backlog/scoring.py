"""Choosing a backlog's scorer among those of `certify`, and what it says of rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog.gains import gains_of
from labelsure._certify.candidates import Candidate, ScorerWishes
from labelsure._certify.requirements import Accuracy, Requirements
from labelsure._certify.row_scorers import LikeliestTags, ScoredRows
from labelsure._certify.scorers import Scorer, train_scorers
from labelsure._data.embeddings import parted
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.kinds import RECALIBRATOR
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


@attrs.frozen(eq=False)
class Choice:
    """A scorer, and the simplest of those that it was chosen from."""

    scorer: Scorer
    simplest: Scorer
    requirements: Requirements

    @cached_property
    def held_out(self) -> Judged:
        """What it said of each training row before it had seen that row."""
        likeliest, proba = self.scorer.scores
        if proba is None:
            assert self._stand_in.learnt.evidence is not None
            proba = proba_of(self._stand_in.learnt.evidence())
        return Judged(proba, likeliest if self._keeps_to_likeliest else None)

    def judge(self, parts: Parts, training: Training, X: Data) -> Judged:
        """What it says of X, once it has learnt from all the training rows."""
        tolerance = self.requirements.tolerance
        learnt = self.scorer.fit_to_all(parts, training)
        evidence = _evidence_of(self.scorer, X)
        if learnt.measure is None and self._keeps_to_likeliest:
            return Judged(proba_of(evidence), LikeliestTags(tolerance).score(evidence))
        if learnt.measure is None:
            return Judged(proba_of(evidence), None)

        best = BestLabelsets.of(learnt.measure, learnt.label_space)
        with_proba = self.scorer.scores.proba is not None
        labelsets, doubts, proba = best.predict(evidence, tolerance, with_proba)
        if proba is None:
            proba = proba_of(_evidence_of(self._stand_in, X))
        return Judged(proba, ScoredRows(labelsets, doubts) if self._keeps_to_likeliest else None)

    @property
    def _keeps_to_likeliest(self) -> bool:
        """The likeliest tags serve an accuracy best, and some measures give nothing to cut."""
        return self.requirements.has(Accuracy) or self.scorer.scores.proba is None

    @property
    def _stand_in(self) -> Scorer:
        """A scorer with recalibrated probabilities, for a measure that gives none."""
        return self.simplest if self.scorer.candidate.recalibrator is None else self.scorer


def choose(
    requirements: Requirements, parts: Parts, candidates: Sequence[Candidate], training: Training
) -> Choice:
    """The simplest scorer, unless a later one is clearly better on rows that it has not seen.

    Most training rows were chosen for their doubt, so they cannot tell the review that a scorer
    would need, as those of `certify` do. But they still tell which scorer leaves less damage.
    """
    scorers = train_scorers(requirements, parts, candidates, training)
    choices = [Choice(scorer, scorers[0], requirements) for scorer in scorers]
    best, least_damage = choices[0], np.inf
    for choice in choices:
        damage = _damage_left(choice.held_out, requirements, training)
        if damage < (1 - _LEAST_GAIN) * least_damage:
            best, least_damage = choice, damage
    return best


def candidates_for(
    wishes: ScorerWishes, requirements: Requirements, training: Training
) -> list[Candidate]:
    """Those of `certify`, but without the bare scores where the usual recalibrator is among them.

    A forecast needs true probabilities, and that recalibrator leaves alone any that already are.
    """
    candidates = wishes.candidates(requirements, training)
    if wishes.recalibrators or Candidate(RECALIBRATOR, None) not in candidates:
        return candidates
    return [candidate for candidate in candidates if candidate != Candidate(None, None)]


def _damage_left(judged: Judged, requirements: Requirements, training: Training) -> float:
    """The damage that a review in the order of doubt leaves, on average over its length."""
    damages = gains_of(requirements.each, judged.usual_tags, training).damages.sum(axis=0)
    return float(np.cumsum(damages[judged.least_doubtful_first]).mean())


def _evidence_of(scorer: Scorer, X: Data) -> Evidence:
    if not scorer.candidate.has_features:
        X = parted(X).scores
    return scorer.learnt.probability_source.evidence(X)


def tags_of(cells: Cells) -> sparse.csr_array:
    return as_sparse(cells > 0.5).astype(np.int8)
