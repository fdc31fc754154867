"""The `likelihood` measure.

`_chain` gives every label-set a probability, `_catalogue` lists those that training says more
about, and `_correction` reweights them. All three take the labels in the chain's order.
Where there are features, `_neighbours` first improves the probabilities that they start from.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure import Evidence
from labelsure.stages import Logits, Stages
from labelsure.typing import Bools, Floats, Ints
from labelsure_plugins._catalogue import Catalogue
from labelsure_plugins._chain import Chain, Inputs
from labelsure_plugins._chain_fit import ChainProblem
from labelsure_plugins._chain_tuning import ITERATIONS, Split, Tuning, split_by_group, tune_ridges
from labelsure_plugins._correction import CatalogueScorer, HeldOutRows, fit_correction
from labelsure_plugins._cost_table import CostTable
from labelsure_plugins._features import count_features
from labelsure_plugins._labelsets import locate
from labelsure_plugins._neighbours import Neighbours, learn_blend
from labelsure_plugins._ridge import one_blas_thread

# The chain has a weight for each pair of labels, which is 128 MiB at this size.
_MOST_LABELS = 4096
# Training takes a sample of so many cells, to bound its time.
_MOST_TRAINING_CELLS = 1 << 21
# The counts that the chain expects are estimated from so many rows.
_ROWS_FOR_EXPECTATIONS = 1000
# Counts of label-sets need rows with every label known, and mislead if those are a select few.
_LEAST_COMPLETE_SHARE = 0.5
# Scoring holds a table of rows by listed label-sets, so it takes the rows in blocks.
_ROWS_PER_BLOCK = 512


@attrs.define(slots=False, eq=False, repr=False)
class Likelihood(BaseEstimator):
    """Minus the log of a learnt probability of the whole label-set. It has no settings.

    A logistic chain gives every label-set a probability. Those that training shows, or should
    have shown, are then reweighted by how their counts compare with what the chain expects.
    The ridge penalties and the reweighting are chosen on folds of the training rows.

    If `fit` gets features, each probability is first blended with the labels of the training rows
    that are near in those features. It keeps means of several rows for that, and never a row.

    Examples
    --------
    >>> P = np.random.default_rng(0).random((50, 2))
    >>> measure = Likelihood().fit(Evidence(P), 1 * (P > P[::-1]))
    >>> scores = measure.score_table(Evidence(P[:1]), np.array([[0, 0], [1, 0], [0, 1], [1, 1]]))
    >>> float(np.exp(-scores).sum().round(6))
    1.0
    """

    # The labels' columns, in the chain's order.
    order_: Ints = attrs.field(init=False)
    # `Inputs`, `Chain` and `Catalogue`, as plain dicts that a file can hold.
    inputs_: dict[str, Any] = attrs.field(init=False)
    chain_: dict[str, Floats] = attrs.field(init=False)
    catalogue_: dict[str, Any] = attrs.field(init=False)
    # The theta of `_correction`.
    correction_: Floats = attrs.field(init=False)
    # `Neighbours` as a plain dict, or None if it learnt nothing from features.
    neighbours_: dict[str, Any] | None = attrs.field(init=False)

    log_probability = True

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        return self.fit_known(evidence, Y, np.ones(Y.shape, dtype=bool))

    def fit_known(self, evidence: Evidence, Y: Ints, known: Bools) -> Self:
        n_rows, n_labels = Y.shape
        if n_labels > _MOST_LABELS:
            raise ValueError(
                f"likelihood learns a weight per pair of labels, and takes at most "
                f"{_MOST_LABELS:,} labels, got {n_labels:,}. Use 'euclidean'."
            )

        # Rare labels seldom branch, so deciding them first keeps the pruned search narrow.
        frequencies = Y.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        self.order_ = np.argsort(frequencies, kind="stable")

        shuffled = np.random.default_rng(0).permutation(n_rows)
        rows = shuffled[: _MOST_TRAINING_CELLS // n_labels]
        cells = np.ix_(rows, self.order_)
        splits = split_by_group(evidence.groups[rows], n_labels)

        with one_blas_thread():
            proba = self._learn_neighbours(evidence, Y, known, rows)
            training = _Training(proba[:, self.order_].copy(), Y[cells], known[cells])
            tuning = tune_ridges(training.problem, splits)
            chain = training.fit_chain(tuning)
            folds = training.held_out_folds(splits, tuning.thetas)
            self.correction_ = fit_correction(folds, n_labels)
            if folds:
                catalogue_rows = np.flatnonzero(training.is_complete)
            else:
                # The correction is 0 and changes nothing, so the smallest catalogue will do.
                catalogue_rows = np.arange(1)
            catalogue = training.catalogue(chain, catalogue_rows)

        self.inputs_ = training.inputs._asdict()
        self.chain_ = chain.to_saved()
        self.catalogue_ = catalogue._asdict()
        self.__dict__.pop("_prepared", None)
        return self

    def _learn_neighbours(self, evidence: Evidence, Y: Ints, known: Bools, rows: Ints) -> Floats:
        """Learn from any features, and return the probabilities that the chain gets for `rows`."""
        self.neighbours_ = None
        if count_features(evidence) == 0:
            return evidence.proba[rows]
        blend = learn_blend(evidence.take(rows), Y[rows], known[rows], evidence.groups[rows])
        if blend.neighbours is not None:
            self.neighbours_ = blend.neighbours._asdict()
        return blend.proba

    def _proba(self, evidence: Evidence) -> Floats:
        """The probabilities that the chain gets for new rows."""
        # Files of earlier formats lack the attribute.
        neighbours = getattr(self, "neighbours_", None)
        if neighbours is None:
            return evidence.proba
        return Neighbours(**neighbours).blended(evidence)

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        proba = self._proba(evidence)
        Y = Y[:, self.order_]
        positions = locate(self.catalogue_["labelsets"], Y)
        chain = Chain.from_saved(self.chain_)

        scores = np.empty(len(Y))
        for top in range(0, len(Y), _ROWS_PER_BLOCK):
            rows = slice(top, top + _ROWS_PER_BLOCK)
            block = self._distributions(proba[rows])
            block_positions = positions[rows]
            each_row = np.arange(len(block_positions))
            costs_if_listed = -block.log_weights[each_row, block_positions]
            costs_if_unlisted = chain.cost(block.intercepts, Y[rows])
            costs = np.where(block_positions >= 0, costs_if_listed, costs_if_unlisted)
            scores[rows] = block.log_total + costs
        return scores

    def score_table(self, evidence: Evidence, labelsets: Ints) -> Floats:
        labelsets = labelsets[:, self.order_]
        positions = locate(self.catalogue_["labelsets"], labelsets)
        is_unlisted = positions < 0
        unlisted_costs = None
        if is_unlisted.any():
            unlisted_costs = CostTable(self.chain_["parents"], labelsets[is_unlisted])

        proba = self._proba(evidence)
        table = np.empty((len(evidence), len(labelsets)))
        for top in range(0, len(table), _ROWS_PER_BLOCK):
            rows = slice(top, top + _ROWS_PER_BLOCK)
            block = self._distributions(proba[rows])
            table[rows] = -block.log_weights[:, positions]
            if unlisted_costs is not None:
                table[rows, is_unlisted] = unlisted_costs.of(block.intercepts)
            table[rows] += block.log_total[:, None]
        return table

    def stages(self, evidence: Evidence) -> Stages:
        prepared = self._prepared
        distributions = self._distributions(self._proba(evidence))
        intercepts = distributions.intercepts[:, prepared.place_in_chain]
        stages = Stages(
            chain=Logits(intercepts, prepared.parent_weights),
            order=self.order_,
            offset=distributions.log_total,
            exceptions=prepared.listed_labelsets,
        )
        if self._overrides_scoring():
            # The search must then ask the subclass for the scores of the listed label-sets.
            return stages
        listed_scores = distributions.log_total[:, None] - distributions.log_weights
        return stages.with_exception_scores(listed_scores)

    def _overrides_scoring(self) -> bool:
        cls = type(self)
        return cls.score is not Likelihood.score or cls.score_table is not Likelihood.score_table

    def _distributions(self, proba: Floats) -> "_Distributions":
        proba = np.ascontiguousarray(proba[:, self.order_])
        inputs = Inputs(**self.inputs_)
        lift = inputs.lift(proba)
        intercepts = Chain.from_saved(self.chain_).intercepts(inputs, proba, lift)

        features = self._prepared.scorer.features(intercepts, lift)
        log_weights = features.log_weights(self.correction_)
        log_total = features.normalise(log_weights).log_total
        return _Distributions(intercepts, log_weights, log_total)

    @cached_property
    def _prepared(self) -> "_Prepared":
        chain = Chain.from_saved(self.chain_)
        catalogue = Catalogue(**self.catalogue_)
        place_in_chain = np.argsort(self.order_)

        # Every call of `stages` hands out these two arrays, so nobody may change them.
        parent_weights = chain.parents.T[place_in_chain][:, place_in_chain].copy()
        parent_weights.flags.writeable = False
        listed_labelsets = catalogue.labelsets[:, place_in_chain].copy()
        listed_labelsets.flags.writeable = False

        scorer = CatalogueScorer(catalogue, chain)
        return _Prepared(scorer, place_in_chain, parent_weights, listed_labelsets)

    def __getstate__(self) -> dict[str, object]:
        state = dict(super().__getstate__())
        state.pop("_prepared", None)
        return state


class _Distributions(NamedTuple):
    """For each of n rows, a distribution over all label-sets.

    A label-set's probability is its weight divided by the total. The weight of one that is not in
    the catalogue is the chain's probability.
    """

    intercepts: Floats  # (n, d): the chain's
    log_weights: Floats  # (n, m): of the label-sets in the catalogue
    log_total: Floats  # (n,)


class _Prepared(NamedTuple):
    """What follows from a fitted measure alone. It is in neither its file nor its pickle."""

    scorer: CatalogueScorer
    place_in_chain: Ints  # (d,): the inverse of `order_`
    parent_weights: Floats  # (d, d), with the labels in the user's order
    listed_labelsets: Ints  # (m, d), with the labels in the user's order


class _Training:
    """The training rows, with the labels in the chain's order, and the steps of learning."""

    def __init__(self, proba: Floats, Y: Ints, known: Bools) -> None:
        self.proba = proba
        self.Y = Y
        self.is_complete = np.asarray(known.all(axis=1))
        self.inputs = Inputs.fit(proba, Y, known)
        self.lift = self.inputs.lift(proba)
        self.problem = ChainProblem.of(self.inputs, proba, self.lift, Y, known)

    def fit_chain(self, tuning: Tuning) -> Chain:
        """The chain for all rows. Its search starts from a fold's fit, if there is one."""
        start = tuning.thetas[0] if tuning.thetas else None
        theta = self.problem.solve(tuning.ridges, start, ITERATIONS)
        return self.problem.chain(theta)

    def catalogue(self, chain: Chain, rows: Ints) -> Catalogue:
        sample_intercepts = self._intercepts(chain, rows[:_ROWS_FOR_EXPECTATIONS])
        return Catalogue.of(chain, sample_intercepts, self.Y[rows])

    def held_out_folds(self, splits: list[Split], thetas: list[Floats]) -> list[HeldOutRows]:
        """Each fold's complete held-out rows, under a chain and catalogue from its other rows."""
        if self.is_complete.mean() < _LEAST_COMPLETE_SHARE:
            return []

        folds = []
        for split, theta in zip(splits, thetas, strict=True):
            training = split.training[self.is_complete[split.training]]
            held_out = split.held_out[self.is_complete[split.held_out]]
            if len(training) == 0 or len(held_out) == 0:
                continue
            chain = self.problem.chain(theta)
            catalogue = self.catalogue(chain, training)
            intercepts = self._intercepts(chain, held_out)
            features = CatalogueScorer(catalogue, chain).features(intercepts, self.lift[held_out])
            true_positions = locate(catalogue.labelsets, self.Y[held_out])
            folds.append(HeldOutRows(features.in_single_precision(), true_positions))
        return folds

    def _intercepts(self, chain: Chain, rows: Ints) -> Floats:
        return chain.intercepts(self.inputs, self.proba[rows], self.lift[rows])
