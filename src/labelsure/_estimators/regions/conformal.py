"""Inductive conformal prediction over whole label-sets."""

import attrs

from labelsure._calibration.splits import AUTO
from labelsure._estimators.regions.estimator import RegionEstimator
from labelsure._estimators.regions.rule import RegionAnswers
from labelsure._registry.components import make_component
from labelsure._registry.kinds import KINDS
from labelsure._runtime.stored import stored
from labelsure._search.scorer import Scorer
from labelsure._search.walk import DEFAULT_BUDGET
from labelsure._tables.shapes import Component, Seed
from labelsure._training.learning import USUAL_FOLDS, Parts
from labelsure._training.training import (
    Folds,
    read_cv,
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
    calibration_size : "auto", float or "out-of-fold", default="auto"
        The share of rows that `fit` holds out to calibrate on. "auto" takes every row if nothing
        learns, and else a share that suits what does. With 0, call `calibrate`.
        With "out-of-fold", every row trains and calibrates, and the guarantee is approximate.
    cv : int, splitter or None, default=5
        The measure learns from out-of-fold probabilities over this many folds, or those of a
        splitter; None for in-sample ones. A frozen or precomputed classifier needs none.
    smoothing : bool, default=False
        Break ties at random, which makes coverage exact and answers unrepeatable.
    n_jobs : int, optional
        Threads for the folds and the search. It never changes a result.
    random_state : int, Generator, optional
        Seeds the splits, the smoothing and every unseeded component.
    search_budget : int
        The steps that the pruned search may take per row.
    missing_labels : {"refuse", "ignore"}, default="refuse"
        With "ignore", NaN in Y is an unknown label. A region then holds a label-set that agrees
        with the known ones.
    difficulty_bands : int, optional
        Keep the level within each of so many bands of rows, from the easiest to the hardest. Their
        edges are learnt from the rows of `fit`, so those must not calibrate too.
    cross_strata : bool, default=True
        With False, keep the level within each value of each column of `strata`, and not within
        each combination of them.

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

    @property
    def classifier_(self) -> Component:
        """The fitted classifier, or None for precomputed probabilities."""
        return self.source_.classifier

    def _parts(self) -> Parts:
        cv, measure = read_cv(self.cv), make_component("measure", self.measure)
        return Parts(self.estimator, None, measure, self.label_space, cv, self.n_jobs)

    def _rule(self) -> RegionAnswers:
        return self._scored_by(Scorer(self.measure_))
