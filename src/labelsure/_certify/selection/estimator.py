"""The rows whose predicted label-set can be accepted without review."""

from collections.abc import Sequence
from typing import cast

import attrs
import numpy as np
import pandas as pd

from labelsure._certify.answer_forms import Selection
from labelsure._certify.selection.budgets import Budget, require_kept
from labelsure._certify.selection.rule import BatchSelections, Selections
from labelsure._data.numbers import read_level, read_tolerance
from labelsure._data.splits import AUTO
from labelsure._estimators.base import calibrated
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._estimators.thresholds import likelier_labels
from labelsure._plugins.evidence import Evidence
from labelsure._runtime.stored import stored
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.learning import Learnt
from labelsure._scoring.training import Training
from labelsure._tables.shapes import Bools, Component, Data, Seed

_USUAL_REVIEWS = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]


@stored("selective", "measure_")
@attrs.define(slots=False, eq=False, repr=False)
class SelectiveClassifier(LabelEstimator):
    """Selects the rows whose `predict` can be accepted without review.

    Among the selected rows, at most a share `significance` has over `tolerance` wrong labels.

    Parameters
    ----------
    $estimator
    tolerance : int, default=0
        The wrong labels that a row may have and still count as right.
    confidence : float or None, default=0.9
        The probability, over calibration sets, that the share is kept. Each row is then judged by
        itself. With None, the expected share within each batch is kept instead: the false
        discovery rate. That selects more, but whether a row is selected then depends on the rest of
        its batch.
    empty_only : bool, default=False
        Select only rows with no predicted label, and so clear them as having none.
    $calibration_size $random_state $recalibrator $missing_labels
    measure : str, NonconformityMeasure or function, default=None
        With one, such as "likelihood", `predict` is its best label-set, and so heeds how labels
        depend on each other. It learns from the rows of `fit`, so they must not calibrate too.
    label_space : str or LabelSpace, default=None
        The label-sets among which the measure chooses. None allows all. Without a measure, it
        can only be a hierarchy.

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.

    References
    ----------
    Angelopoulos et al., 2021, "Learn then test"; Jin and Candès, 2023, "Selection by prediction
    with conformal p-values".

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = SelectiveClassifier("precomputed", random_state=0).fit(P, Y)
    >>> model.select([[0.99, 0.02, 0.01], [0.6, 0.4, 0.5]], significance=0.1)
    array([ True, False])
    """

    estimator: Component = None
    tolerance: int = 0
    confidence: float | None = 0.9
    empty_only: bool = False
    calibration_size: float | str = AUTO
    random_state: Seed = None
    recalibrator: Component = attrs.field(default=None, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)
    measure: Component = attrs.field(default=None, kw_only=True)
    label_space: Component = attrs.field(default=None, kw_only=True)

    measure_: Component = attrs.field(init=False)

    def predict(self, X: Data, *, as_frame: bool = False) -> Data:
        """The (n, d) labels: the measure's best label-set, or else those likelier than not.

        The guarantee is about these labels, in the rows that `select` accepts.
        """
        model = calibrated(self)
        evidence = cast(Evidence, model.evidence(X))
        rows = cast(Selections, model.rule).form.scored(evidence)
        return self._labelled(likelier_labels(rows.cells), X, as_frame)

    def select(self, X: Data, significance: float = 0.1, *, strata: Data = None) -> Bools:
        """Which rows to accept. If the calibration rows allow none, a warning says why.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        significance : float, default=0.1
            The highest share of wrong rows among the selected.
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.

        Returns
        -------
        bool array of shape (n,)
        """
        selection: Selection = self._at(significance).answer(X, strata)
        return selection.selected

    def tradeoff(self, review: float | Sequence[float] | None = None) -> pd.DataFrame:
        """For each share of rows that people review, the error that can be promised in the rest.

        With probability `confidence`, the bounds of all budgets hold together. So you may choose a
        line after seeing the table, and give its `review` to `Policy`, which promises that bound.
        A budget counts in whole percents, and is rounded down.

        Parameters
        ----------
        review : float or sequence of float, optional
            The shares to show. By default 0.05, and 0.1 to 0.9.

        Returns
        -------
        pandas.DataFrame
            With the columns `review` and `error_at_most`. With strata, that is the largest bound of
            any stratum. It is NaN where no row would be selected.
        """
        shares = _USUAL_REVIEWS if review is None else np.atleast_1d(review).tolist()
        bounds = [Budget.of(calibrated(self), share).error_bound for share in shares]
        return pd.DataFrame({"review": shares, "error_at_most": bounds})

    def _rule(self) -> Selections:
        tolerance = read_tolerance(self.tolerance, len(self.label_names_))
        confidence = None if self.confidence is None else read_level(self.confidence, "confidence")
        rule = Selections if confidence else BatchSelections
        return rule(self.label_names_, tolerance, confidence, bool(self.empty_only), self._best())

    def _learn(self, training: Training) -> Learnt:
        learnt = super()._learn(training)
        if learnt.measure is not None:
            # A search that is too large is refused before calibration.
            first_row = learnt.probability_source.evidence(training.take(np.arange(1)).inputs)
            BestLabelsets.of(learnt.measure, learnt.label_space).searcher(first_row)
        return learnt


def budget_of(model: Calibrated, review: float) -> tuple[float, float]:
    """For a policy: the share of rows that is left to review, and the level that is kept."""
    if not isinstance(model.estimator, SelectiveClassifier):
        raise ValueError(f"review is for a SelectiveClassifier, and not a {model.name}.")
    budget = Budget.of(model, review)
    require_kept(model, budget, review)
    return budget.share, budget.error_bound
