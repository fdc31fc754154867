"""The methods of an estimator that calibrates one score per label-set."""

from typing import Any

import attrs
import numpy as np

from labelsure._calibration.judge import Judge
from labelsure._calibration.scores import Calibration, padded, reach
from labelsure._calibration.smoothing import draws_for
from labelsure._calibration.strata import among
from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.problems import GuaranteeWarning, warn
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.training import Training
from labelsure._inputs.numbers import read_count, read_level
from labelsure._inputs.tables import read_labels
from labelsure._registry.guards import lend
from labelsure._search.ranking import Ranking, best_labelsets
from labelsure._search.regions import Regions
from labelsure._search.scorer import Batch, Scorer
from labelsure._search.searcher import Searcher
from labelsure._search.space import Space
from labelsure._search.table import p_value_table, table_columns


@attrs.define(slots=False, eq=False, repr=False)
class RegionEstimator(CalibratedEstimator):
    label_space_: Any = attrs.field(init=False)

    def predict(self, X: Any, *, as_frame: bool = False) -> Any:
        """The (n, d) forced prediction: each row's lowest-scoring label-set.

        It needs no calibration and carries no guarantee. With `as_frame`, a pandas data frame
        whose columns are the labels.
        """
        labelsets, _, _ = best_labelsets(self._searcher(self._read_batch(X)), 1)
        return self._labelled(labelsets[:, 0].astype(np.int64), X, as_frame)

    def p_value(self, X: Any, Y: Any, *, strata: Any = None) -> Floats:
        """The (n,) p-values of the label-sets in Y, at any number of labels.

        For the true label-set, P(p-value <= significance) <= significance.
        """
        scorer, batch = self._scorer(), self._read_batch(X)
        Y = read_labels(Y, self.label_names_, len(batch))
        p_values = self._judge_of_p_values(strata, batch).p_values(scorer.score(batch, Y))
        return np.where(Space(self.label_space_).contains(Y), p_values, 0.0)

    def p_value_table(self, X: Any, *, strata: Any = None) -> Floats:
        """The p-value of every candidate: (n, size of the label space), in order of code."""
        scorer, batch = self._scorer(), self._read_batch(X)
        judge = self._judge_of_p_values(strata, batch)
        return p_value_table(scorer, Space(self.label_space_), batch, judge, self.n_jobs)

    def candidates(self) -> Ints:
        """The multi-hot label-set of each column of `p_value_table`."""
        self._require_fitted()
        return table_columns(Space(self.label_space_), 1).copy()

    def predict_regions(
        self, X: Any, significance: float = 0.1, *, strata: Any = None, keep_best: bool = False
    ) -> Regions:
        """For each row, the label-sets whose p-value exceeds `significance`.

        A region holds the true label-set with probability at least 1 - significance. It may be
        empty, unless `keep_best` adds the best label-set, and any that tie with it.
        """
        significance = read_level(significance)
        batch = self._read_batch(X)
        searcher, judge = self._searcher(batch), self._judge(strata, batch)
        thresholds = judge.thresholds(
            significance,
            "those regions are the whole label space",
            restricted=not searcher.space.is_powerset,
        )
        if keep_best:
            thresholds = np.fmax(thresholds, reach(best_labelsets(searcher, 1)[1][:, 0]))
        return Regions(significance, searcher, judge, thresholds)

    def predict_best(self, X: Any, k: int = 5, *, strata: Any = None) -> Ranking:
        """Each row's k lowest-scoring label-sets with their p-values, at any number of labels."""
        searcher = self._searcher(self._read_batch(X))
        judge = self._judge_of_p_values(strata, searcher.batch)
        labelsets, scores, proved = best_labelsets(searcher, read_count(k, "k"))
        return Ranking(self.label_names_, labelsets, judge.p_values(scores), proved)

    def credibility(self, X: Any, *, strata: Any = None) -> Floats:
        """The (n,) p-values of the forced predictions. Low means that nothing conforms well.

        Where the budget cuts the search, it is a lower bound.
        """
        return self.predict_best(X, 1, strata=strata).p_values[:, 0]

    def confidence(self, X: Any, *, strata: Any = None) -> Floats:
        """1 minus each row's second-largest p-value. It is 0 where the budget cuts the search."""
        ranking = self.predict_best(X, 2, strata=strata)
        second = ranking.p_values[:, 1:].sum(axis=1)  # 0 in a space of one label-set
        return np.where(ranking.proved, 1 - second, 0.0)

    def _searcher(self, batch: Batch) -> Searcher:
        budget = min(read_count(self.search_budget, "search_budget"), 2**62)
        return Searcher.choose(self._scorer(), Space(self.label_space_), batch, budget, self.n_jobs)

    def _judge(self, strata: Any, batch: Batch) -> Judge:
        return Judge(self._assign(strata, len(batch)), self._draws(batch))

    def _judge_of_p_values(self, strata: Any, batch: Batch) -> Judge:
        """With no level, nothing else would show that a stratum is unseen."""
        judge = self._judge(strata, batch)
        if unseen := {name: 0 for name in judge.assignment.strata if name not in self.calibration_}:
            warn(
                f"The calibration rows number {among(unseen)}, so those p-values say nothing.",
                GuaranteeWarning,
            )
        return judge

    def _draws(self, batch: Any) -> Floats:
        if not self._is_smoothed():
            return np.ones(len(batch))
        return draws_for(self._row_contents(batch), self.rng_)

    def _row_contents(self, batch: Any) -> Floats:
        return np.asarray(batch.proba)

    def _is_smoothed(self) -> bool:
        return bool(self.smoothing)

    def _scorer(self) -> Scorer:
        raise NotImplementedError

    def _fit_label_space(self, training: Training) -> None:
        read_count(self.search_budget, "search_budget")
        self.label_space_ = training.component("label_space", self.label_space)
        self.label_space_.fit(lend(training.Y), training.label_names)
        Space(self.label_space_).verify_names(training.label_names)

    def _summarise(self, batch: Any, Y: Ints, coarse: bool) -> Any:
        scorer, space = self._scorer(), Space(self.label_space_)
        scores, inside = scorer.score(batch, Y), space.contains(Y)
        scorer.verify(batch, Y, scores)
        space.verify_shortcuts(Y)
        return Calibration(np.where(inside, padded(scores, coarse), np.inf), int((~inside).sum()))

    def _no_calibration(self) -> Any:
        return Calibration(np.empty(0))
