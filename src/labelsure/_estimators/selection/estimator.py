"""The rows whose predicted label-set can be accepted without review."""

import attrs

from labelsure._estimators.access import ask
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._estimators.selection.kind import Selection, Selections
from labelsure._inputs.numbers import read_level, read_tolerance
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Component, Data, Seed


@stored("selective")
@attrs.define(slots=False, eq=False, repr=False)
class SelectiveClassifier(LabelEstimator):
    """Selects the rows whose `predict` can be accepted without review.

    Among the selected rows, at most a share `significance` has over `tolerance` wrong labels.

    Parameters
    ----------
    estimator : classifier, str or None, default=None
        As in `ConformalClassifier`. With "precomputed", X holds the (n, d) probabilities.
    tolerance : int, default=0
        The wrong labels that a row may have and still count as right.
    confidence : float or None, default=0.9
        The probability, over calibration sets, that the share is kept. Each row is then judged by
        itself. With None, the expected share within each batch is kept instead: the false
        discovery rate. That selects more, but a row's fate then depends on the rest of its batch.
    empty_only : bool, default=False
        Select only rows with no predicted label, and so clear them as having none.
    calibration_size : float, default=0.25
        The share of rows that `fit` holds out to calibrate on. With 0, call `calibrate`.
    random_state : int, Generator or None, default=None
        Seeds the split and an unseeded classifier.
    recalibrator : str or classifier, default=None
        A second classifier, trained on the first one's out-of-fold probabilities. "stacked" is
        built in. With one, `fit` learns from its rows, so they must not calibrate too.
    missing_labels : {"refuse", "ignore"}, default="refuse"
        With "ignore", NaN in Y is an unknown label, and the guarantee is about the known ones.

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
    calibration_size: float = 0.25
    random_state: Seed = None
    recalibrator: Component = attrs.field(default=None, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)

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
        selection: Selection = ask(self, X, significance, strata)
        return selection.selected

    def _kind(self) -> Selections:
        tolerance = read_tolerance(self.tolerance, len(self.label_names_))
        confidence = None if self.confidence is None else read_level(self.confidence, "confidence")
        return Selections(self.label_names_, tolerance, confidence, bool(self.empty_only))
