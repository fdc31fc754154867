"""The estimators that calibrate one score per label-set."""

from typing import cast

import attrs
import numpy as np

from labelsure._conformal.regions.rule import RegionAnswers
from labelsure._data.numbers import read_count
from labelsure._data.pairing import row_index
from labelsure._data.splits import AUTO
from labelsure._estimators.base import CalibratedEstimator, calibrated, require_fitted
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._plugins.components import make_component
from labelsure._plugins.kinds import KINDS
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import USUAL_FOLDS, Parts
from labelsure._scoring.search.ranking import Ranking, best_labelsets
from labelsure._scoring.search.regions import Regions
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import Space
from labelsure._scoring.search.table import p_value_table, table_columns
from labelsure._scoring.search.walk import DEFAULT_BUDGET
from labelsure._scoring.training import Folds, read_cv
from labelsure._tables.shapes import Component, Data, Floats, Ints, Seed

# Regions shrink more with a better measure than with a larger calibration, so most rows train.
_SHARE_TO_CALIBRATE = 0.25


class RegionEstimator(CalibratedEstimator):
    """The methods that `ConformalClassifier` and `RakelClassifier` share."""

    def predict(self, X: Data, *, as_frame: bool = False) -> Data:
        """Each row's best label-set, which the measure finds least strange, as (n, d) of 0 and 1.

        It needs no calibration and carries no guarantee. With `as_frame`, a pandas data frame
        whose columns are the labels.
        """
        rule = self._regions()
        searcher = rule.searcher(calibrated(self).whole_evidence(X, "predict"))
        labelsets, _, _ = best_labelsets(searcher, 1)
        return self._labelled(labelsets[:, 0].astype(np.int64), X, as_frame)

    def p_value(self, X: Data, Y: Data, *, strata: Data = None) -> Floats:
        """The (n,) p-values of the label-sets in Y, at any number of labels.

        For the true label-set, P(p-value <= significance) <= significance.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        Y : array-like of shape (n, d)
            One label-set per row. A partly known one gets the p-value of its best completion.
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.

        Returns
        -------
        float array of shape (n,)
        """
        rule = self._regions()
        model = calibrated(self)
        evidence = model.evidence(X)
        rows = model.read_sample(X, Y)
        assignment = model.assign(X, strata, evidence)
        p_value_function = rule.p_value_function(evidence, assignment)
        scores, is_candidate = rule.least_scores(evidence, rows)
        return np.where(is_candidate, p_value_function.p_values(scores), 0.0)

    def p_value_table(self, X: Data, *, strata: Data = None) -> Floats:
        """The p-value of every candidate: (n, size of the label space), in order of code."""
        rule = self._regions()
        model = calibrated(self)
        evidence = model.evidence(X)
        assignment = model.assign(X, strata, evidence)
        p_value_function = rule.p_value_function(evidence, assignment)
        table = p_value_table(rule.scorer, rule.space, evidence, p_value_function, self.n_jobs)
        if assignment.withheld is not None:
            table[assignment.withheld] = 1
        return table

    def candidates(self) -> Ints:
        """The multi-hot label-set of each column of `p_value_table`."""
        require_fitted(self)
        return table_columns(Space(self.label_space_), 1).copy()

    def predict_regions(
        self, X: Data, significance: float = 0.1, *, strata: Data = None, keep_best: bool = False
    ) -> Regions:
        """For each row, the label-sets whose p-value exceeds `significance`.

        A region holds the true label-set with probability at least 1 - significance. It may be
        empty, unless `keep_best` adds the best label-set, and any that tie with it. A row whose
        scores are unlike any calibration row's, such as all 0, gets the whole label space.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        significance : float, default=0.1
            The share of regions that may miss the truth.
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.
        keep_best : bool, default=False
            Never give an empty region.

        Returns
        -------
        Regions
        """
        self._regions()  # It refuses a model that has none.
        regions: Regions = self._at(significance, keep_best=keep_best).answer(X, strata)
        return attrs.evolve(regions, index=row_index(X))

    def predict_best(self, X: Data, k: int = 5, *, strata: Data = None) -> Ranking:
        """Each row's k lowest-scoring label-sets with their p-values, at any number of labels.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        k : int, default=5
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.

        Returns
        -------
        Ranking
        """
        self._regions()  # It refuses a model that has none.
        ranking: Ranking = calibrated(self).at(best=read_count(k, "k")).answer(X, strata)
        return ranking

    def credibility(self, X: Data, *, strata: Data = None) -> Floats:
        """The (n,) p-values of each row's best label-set. Low means that even that one is strange.

        Where the budget cuts the search, it is a lower bound.
        """
        return self.predict_best(X, 1, strata=strata).p_values[:, 0]

    def confidence(self, X: Data, *, strata: Data = None) -> Floats:
        """1 minus each row's second-largest p-value. It is 0 where the budget cuts the search."""
        ranking = self.predict_best(X, 2, strata=strata)
        runner_up = ranking.p_values[:, 1:].sum(axis=1)  # It is 0 in a space of one label-set.
        return np.where(ranking.proved, 1 - runner_up, 0.0)

    def _usual_share(self, parts: Parts) -> float | str:
        if parts.learns_from_scores:
            return _SHARE_TO_CALIBRATE
        return super()._usual_share(parts)

    def _verify(self) -> None:
        """Only the budget can be checked before the training, since the rule needs its parts."""
        read_count(self.search_budget, "search_budget")

    def _regions(self) -> RegionAnswers:
        return cast(RegionAnswers, calibrated(self).rule)

    def _scored_by(self, scorer: Scorer) -> RegionAnswers:
        return RegionAnswers(
            self.label_names_,
            scorer=scorer,
            space=Space(self.label_space_),
            search_budget=self.search_budget,
            n_jobs=self.n_jobs,
            smoothing=self.rng_ if self.smoothing else None,
            missing_labels=self.missing_labels,
            ancestry=self.schema_.ancestry,
        )


@stored("regions", "measure_")
@attrs.define(slots=False, eq=False, repr=False)
class ConformalClassifier(RegionEstimator):
    """Regions of label-sets that hold the truth with probability at least 1 - significance.

    The guarantee is on average over calibration and test rows, and needs them to be exchangeable
    and new to the classifier.

    Parameters
    ----------
    estimator : classifier, str, optional
        A classifier, pipeline, `FrozenEstimator` or plugin name; None for a forest, or TF-IDF if X
        holds text; or "precomputed", so that X holds the probabilities.
    measure : str, NonconformityMeasure or function, optional
        A plugin name, an object, or a function of `(evidence, Y)`. None is the recommended measure,
        which may improve between releases.
    label_space : str or LabelSpace
        A plugin name or an object.
    $calibration_size
    cv : int, splitter or None, default=5
        The measure learns from out-of-fold probabilities over this many folds, or those of a
        splitter; None for in-sample ones. A frozen or precomputed classifier needs none.
    smoothing : bool, default=False
        Break ties at random, which makes coverage exact and answers unrepeatable.
    n_jobs : int, optional
        Threads for the folds and the search. It never changes a result.
    random_state : int, Generator, optional
        Seeds the splits, the smoothing, and every component that has no seed of its own.
    search_budget : int
        The steps that the pruned search may take per row.
    missing_labels : {"refuse", "ignore"}, default="refuse"
        With "ignore", NaN in Y is an unknown label. A region then holds a label-set that agrees
        with the known ones.
    $difficulty_bands $cross_strata

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.
    measure_ : NonconformityMeasure
        The fitted measure.
    label_space_ : LabelSpace
        The fitted label space.

    References
    ----------
    Katsios and Papadopoulos, 2024, "Multi-label conformal prediction with a Mahalanobis distance
    nonconformity measure".

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = ConformalClassifier("precomputed", random_state=0).fit(P, Y, label_names=[*"abc"])
    >>> model.predict_regions([[0.99, 0.55, 0.01]], significance=0.1).names(0)
    [('a', 'b'), ('a',)]
    """

    estimator: Component = None
    measure: Component = None
    label_space: Component = KINDS["label_space"].default
    calibration_size: float | str = AUTO
    cv: Folds = USUAL_FOLDS
    smoothing: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    search_budget: int = DEFAULT_BUDGET
    missing_labels: str = attrs.field(default="refuse", kw_only=True)
    difficulty_bands: int | None = attrs.field(default=None, kw_only=True)
    cross_strata: bool = attrs.field(default=True, kw_only=True)

    measure_: Component = attrs.field(init=False)

    classifier_ = LabelEstimator.classifier_

    def _parts(self) -> Parts:
        cv = read_cv(self.cv)
        measure = make_component("measure", self.measure)
        return Parts(self.estimator, None, measure, self.label_space, cv, self.n_jobs)

    def _rule(self) -> RegionAnswers:
        return self._scored_by(Scorer(self.measure_))
