"""The `likelihood` measure."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import Evidence
from labelsure.stages import Logits, Stages
from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._catalogue import ROWS_FOR_EXPECTATIONS, Catalogue, Weigher, fit_correction
from labelsure_plugins._chain import Chain, CostTable, Inputs
from labelsure_plugins._chain_fit import ChainProblem, Ridges
from labelsure_plugins._labelsets import locate
from labelsure_plugins._ridge import one_blas_thread

_MOST_LABELS = 4096
_MOST_TRAINING_CELLS = 1 << 21
_FOLDS = 4
_ENOUGH_HELD_OUT = 1500
_ENOUGH_CELLS_TO_TUNE = 50_000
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

    Examples
    --------
    >>> P = np.random.default_rng(0).random((50, 2))
    >>> measure = Likelihood().fit(Evidence(P), 1 * (P > P[::-1]))
    >>> scores = measure.score_table(Evidence(P[:1]), np.array([[0, 0], [1, 0], [0, 1], [1, 1]]))
    >>> float(np.exp(-scores).sum().round(6))
    1.0
    """

    order_: Ints = attrs.field(init=False)
    inputs_: dict[str, Any] = attrs.field(init=False)
    chain_: dict[str, Floats] = attrs.field(init=False)
    catalogue_: dict[str, Any] = attrs.field(init=False)
    correction_: Floats = attrs.field(init=False)

    log_probability = True

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        return self.fit_known(evidence, Y, np.ones(Y.shape, dtype=bool))

    def fit_known(self, evidence: Evidence, Y: Ints, known: Bools) -> Self:
        if Y.shape[1] > _MOST_LABELS:
            raise ValueError(
                f"likelihood learns a weight per pair of labels, and takes at most "
                f"{_MOST_LABELS:,} labels, got {Y.shape[1]:,}. Use 'euclidean'."
            )
        # Rare labels seldom branch, so deciding them first keeps the walk narrow.
        self.order_ = np.argsort(Y.sum(axis=0) / np.maximum(known.sum(axis=0), 1), kind="stable")
        rows = np.random.default_rng(0).permutation(len(Y))[: _MOST_TRAINING_CELLS // Y.shape[1]]
        cells = np.ix_(rows, self.order_)
        proba, Y, known = evidence.proba[cells], Y[cells], known[cells]

        def catalogue_of(chain: Chain, seen: Ints) -> Catalogue:
            some = seen[:ROWS_FOR_EXPECTATIONS]
            return Catalogue.of(chain, chain.intercepts(inputs, proba[some], lift[some]), Y[seen])

        with one_blas_thread():
            inputs = Inputs.fit(proba, Y, known)
            problem = ChainProblem.of(inputs, proba, lift := inputs.lift(proba), Y, known)
            splits = _splits(evidence.groups[rows], Y.shape[1])
            ridges, thetas = _cross_validate(problem, splits)
            chain = problem.chain(problem.solve(ridges, thetas[0] if thetas else None, _ITERATIONS))
            # Counts of label-sets need complete rows, and say little if those are a select few.
            is_complete, contests = np.asarray(known.all(axis=1)), []
            for theta, (seen, unseen) in zip(thetas, splits, strict=True):
                seen, unseen = seen[is_complete[seen]], unseen[is_complete[unseen]]
                if is_complete.mean() >= 0.5 and len(seen) and len(unseen):
                    catalogue = catalogue_of(own := problem.chain(theta), seen)
                    intercepts = own.intercepts(inputs, proba[unseen], lift[unseen])
                    contest = Weigher(catalogue, own).contest(intercepts, lift[unseen])
                    contests.append((contest, locate(catalogue.labelsets, Y[unseen])))
            self.correction_ = fit_correction(contests, Y.shape[1])
            catalogue = catalogue_of(
                chain, np.flatnonzero(is_complete) if contests else np.arange(1)
            )
        self.__dict__.pop("_ready", None)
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
        table, others = np.empty((len(evidence), len(labelsets))), position < 0
        costs = CostTable(self.chain_["parents"], labelsets[others]) if others.any() else None
        for top in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            intercepts, weights, total = self._weigh(evidence.proba[rows])
            table[rows] = -weights[:, position]
            if costs:
                table[rows, others] = costs.of(intercepts)
            table[rows] += total[:, None]
        return table

    def stages(self, evidence: Evidence) -> Stages:
        ready, (intercepts, weights, total) = self._ready, self._weigh(evidence.proba)
        stages = Stages(
            chain=Logits(intercepts[:, ready.back], ready.weights),
            order=self.order_,
            offset=total,
            exceptions=ready.exceptions,
        )
        own = type(self).score, type(self).score_table  # A subclass may score them otherwise.
        is_plain = own == (Likelihood.score, Likelihood.score_table)
        return stages.with_exception_scores(total[:, None] - weights) if is_plain else stages

    def _weigh(self, proba: Floats) -> tuple[Floats, Floats, Floats]:
        """The chain's intercepts, the catalogue's log weights, and the log of all weight."""
        inputs, proba = Inputs(**self.inputs_), np.ascontiguousarray(proba[:, self.order_])
        intercepts = Chain(**self.chain_).intercepts(inputs, proba, lift := inputs.lift(proba))
        contest = self._ready.weigher.contest(intercepts, lift)
        weights = contest.log_weights(self.correction_)
        return intercepts, weights, contest.normalised(weights)[1]

    @cached_property
    def _ready(self) -> "_Ready":
        back, catalogue = np.argsort(self.order_), Catalogue(**self.catalogue_)
        fixed = self.chain_["parents"].T[back][:, back].copy(), catalogue.labelsets[:, back].copy()
        for array in fixed:
            array.flags.writeable = False
        return _Ready(Weigher(catalogue, Chain(**self.chain_)), back, *fixed)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_ready"}


class _Ready(NamedTuple):
    """What follows from a fitted measure alone. It is in neither its file nor its pickle."""

    weigher: Weigher
    back: Ints
    weights: Floats
    exceptions: Ints


def _splits(groups: Ints, n_labels: int) -> list[tuple[Ints, Ints]]:
    """A large set needs only its first folds. One group alone cannot be split at all."""
    groups = np.unique(groups, return_inverse=True)[1]
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
    enough = min(_ENOUGH_HELD_OUT, _MOST_TRAINING_CELLS // (8 * n_labels))
    n_folds = min(groups.max() + 1, _FOLDS, -(-_FOLDS * enough // len(groups))) * groups.any()
    return [
        (np.flatnonzero(fold != k), np.flatnonzero(fold == k)[: 2 * _ENOUGH_HELD_OUT])
        for k in range(n_folds)
    ]


def _cross_validate(
    problem: ChainProblem, splits: list[tuple[Ints, Ints]]
) -> tuple[Ridges, list[Floats]]:
    """The ridge penalties under which held-out rows are likeliest, and each fold's fit."""
    n_labels, n_rows = problem.Y.shape
    n_tuning = -(-_FOLDS * _ENOUGH_CELLS_TO_TUNE // (n_rows * n_labels))
    folds = [(problem.take(seen), problem.take(unseen)) for seen, unseen in splits[:n_tuning]]

    def attempt(
        ridges: Ridges, starts: Sequence[Floats | None], iterations: int
    ) -> tuple[float, Ridges, list[Floats]]:
        thetas = [
            own.solve(ridges, s, iterations) for (own, _), s in zip(folds, starts, strict=True)
        ]
        costs = [unseen.loss(theta)[0] for (_, unseen), theta in zip(folds, thetas, strict=True)]
        return sum(costs), ridges, thetas

    cost, ridges, thetas = attempt(Ridges(), [None] * len(folds), _ITERATIONS)
    for name in Ridges._fields if n_rows >= _FEWEST_ROWS_TO_TUNE and folds else ():
        for factor in 5, 1 / 5:
            before = cost
            for _ in range(3):
                changed = ridges._replace(**{name: getattr(ridges, name) * factor})
                trial = attempt(changed, thetas, _ITERATIONS // 2)
                if trial[0] > cost * (1 - _GAIN_ABOVE_NOISE):
                    break
                cost, ridges, thetas = trial
            if cost < before:
                break
    rest = [problem.take(seen).solve(ridges, None, _ITERATIONS) for seen, _ in splits[n_tuning:]]
    return ridges, thetas + rest
