"""The `likelihood` measure."""

from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import Evidence
from labelsure.stages import Logits, Stages
from labelsure.typing import Floats, Ints
from labelsure_plugins._blas import one_blas_thread
from labelsure_plugins._catalogue import Catalogue, Contest, fit_correction
from labelsure_plugins._chain import Chain, ChainProblem, Inputs, Ridges
from labelsure_plugins._labelsets import locate

_MOST_LABELS = 4096
_MOST_TRAINING_CELLS = 1 << 21
_FOLDS = 4
_ENOUGH_HELD_OUT = 1500
_FEWEST_ROWS_TO_TUNE = 100
_GAIN_ABOVE_NOISE = 0.01
_ITERATIONS = 40
_ROWS_AT_ONCE = 512


@attrs.define(slots=False, eq=False, repr=False)
class Likelihood(BaseEstimator):
    """Minus the log of a learnt probability of the whole label-set. It has no settings.

    A logistic chain gives every label-set a probability. Those that training shows, or should
    have shown, are then reweighted by how their counts compare with what the chain expects.
    The ridge penalties and the reweighting are chosen on folds of the training rows.
    """

    order_: Ints = attrs.field(init=False)
    inputs_: dict[str, Any] = attrs.field(init=False)
    chain_: dict[str, Any] = attrs.field(init=False)
    catalogue_: dict[str, Any] = attrs.field(init=False)
    correction_: Floats = attrs.field(init=False)

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        if Y.shape[1] > _MOST_LABELS:
            raise ValueError(
                f"likelihood learns a weight per pair of labels, and takes at most "
                f"{_MOST_LABELS:,} labels, got {Y.shape[1]:,}. Use 'euclidean'."
            )
        # Rare labels seldom branch, so deciding them first keeps the walk narrow.
        self.order_ = np.argsort(Y.sum(axis=0), kind="stable")
        rows = np.random.default_rng(0).permutation(len(Y))[: _MOST_TRAINING_CELLS // Y.shape[1]]
        proba, Y = evidence.proba[rows][:, self.order_], Y[rows][:, self.order_]
        with one_blas_thread():
            inputs = Inputs.fit(proba, Y)
            ridges, self.correction_ = _cross_validate(inputs, proba, Y, evidence.groups[rows])
            chain = ChainProblem(inputs, proba, Y).solve(ridges, _ITERATIONS)
            catalogue = Catalogue.of(chain, chain.intercepts(inputs, proba), Y)
        self.inputs_, self.chain_ = inputs._asdict(), chain._asdict()
        self.catalogue_ = catalogue._asdict()
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        Y, scores = Y[:, self.order_], np.empty(len(Y))
        position = locate(self.catalogue_["labelsets"], Y)
        for top in range(0, len(Y), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            intercepts, weights, total = self._weigh(evidence.proba[rows])
            listed = -weights[np.arange(len(weights)), position[rows]]
            others = Chain(**self.chain_).cost(intercepts, Y[rows])
            scores[rows] = total + np.where(position[rows] >= 0, listed, others)
        return scores

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        labelsets = labelsets[:, self.order_]
        position = locate(self.catalogue_["labelsets"], labelsets)
        table = np.empty((len(evidence), len(labelsets)))
        for top in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            intercepts, weights, total = self._weigh(evidence.proba[rows])
            table[rows] = -weights[:, position]
            if (others := position < 0).any():
                table[rows, others] = Chain(**self.chain_).cost_table(intercepts, labelsets[others])
            table[rows] += total[:, None]
        return table

    def stages(self, evidence: Evidence) -> Stages:
        intercepts, _, total = self._weigh(evidence.proba)
        back = np.argsort(self.order_)
        return Stages(
            chain=Logits(intercepts[:, back], self.chain_["parents"].T[back][:, back]),
            order=self.order_,
            offset=total,
            exceptions=self.catalogue_["labelsets"][:, back],
        )

    def _weigh(self, proba: Floats) -> tuple[Floats, Floats, Floats]:
        """The chain's intercepts, the catalogue's log weights, and the log of all weight."""
        inputs, chain = Inputs(**self.inputs_), Chain(**self.chain_)
        proba = np.ascontiguousarray(proba[:, self.order_])
        intercepts = chain.intercepts(inputs, proba)
        contest = Contest.of(Catalogue(**self.catalogue_), chain, intercepts, inputs.lift(proba))
        return intercepts, *contest.log_weights(self.correction_)


def _cross_validate(inputs: Inputs, proba: Floats, Y: Ints, groups: Ints) -> tuple[Ridges, Floats]:
    """The ridge penalties and the correction under which held-out rows are likeliest."""
    groups = np.unique(groups, return_inverse=True)[1]
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
    # A large set needs only its first folds. One group alone cannot be split at all.
    enough = min(_ENOUGH_HELD_OUT, _MOST_TRAINING_CELLS // (8 * Y.shape[1]))
    n_folds = min(groups.max() + 1, _FOLDS, -(-_FOLDS * enough // len(Y))) if groups.any() else 0
    splits = [
        (fold != k, np.flatnonzero(fold == k)[: 2 * _ENOUGH_HELD_OUT]) for k in range(n_folds)
    ]
    problems = [ChainProblem(inputs, proba[seen], Y[seen]) for seen, _ in splits]

    def attempt(ridges: Ridges, iterations: int) -> tuple[float, Ridges, list[Chain]]:
        chains = [problem.solve(ridges, iterations) for problem in problems]
        costs = [
            chain.cost(chain.intercepts(inputs, proba[unseen]), Y[unseen]).sum()
            for chain, (_, unseen) in zip(chains, splits, strict=True)
        ]
        return float(sum(costs)), ridges, chains

    cost, ridges, chains = attempt(Ridges(), _ITERATIONS)
    for name in Ridges._fields if len(Y) >= _FEWEST_ROWS_TO_TUNE else ():
        for factor in 5, 1 / 5:
            before = cost
            for _ in range(3):
                changed = ridges._replace(**{name: getattr(ridges, name) * factor})
                trial = attempt(changed, _ITERATIONS // 2)
                if trial[0] > cost * (1 - _GAIN_ABOVE_NOISE):
                    break
                cost, ridges, chains = trial
            if cost < before:
                break

    contests = []
    for chain, (seen, unseen) in zip(chains, splits, strict=True):
        intercepts = chain.intercepts(inputs, proba)
        catalogue = Catalogue.of(chain, intercepts[seen], Y[seen])
        contest = Contest.of(catalogue, chain, intercepts[unseen], inputs.lift(proba[unseen]))
        contests.append((contest, Y[unseen]))
    return ridges, fit_correction(contests, Y.shape[1])
