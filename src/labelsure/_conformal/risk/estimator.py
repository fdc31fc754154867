"""One label-set per row, with a loss under control.

`RiskController` is a face over two methods. A promise with a confidence is tested in
`_certify/risk/`. A promise on average is conformal risk control, in `in_expectation.py`.
"""

from typing import Any

import attrs

from labelsure._conformal.risk.label_risks import LabelRisks
from labelsure._conformal.risk.row_risk import RowRisk
from labelsure._conformal.risk.rule import ControlledLabels
from labelsure._data.numbers import read_level
from labelsure._data.splits import AUTO
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._plugins.kinds import KINDS
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Component, Data, Levels, Seed


@stored("risk")
@attrs.define(slots=False, eq=False, repr=False)
class RiskController(LabelEstimator):
    """The labels whose probability reaches a threshold, chosen to keep a mean loss within a level.

    Parameters
    ----------
    $estimator
    risk : str, Loss or function, default="recall"
        The loss. Built in: "recall", "precision", "f1", "detection", "weighted-recall" and
        "false-positives". For a share such as recall, the loss is 1 minus it.
    confidence : float, optional
        The probability, over calibration sets, that the level is kept. Without it, a monotone loss
        is kept on average, and any other with a confidence of 0.9.
    $calibration_size $random_state
    guarantee : {"expected", "pac"} or None, default=None
        "expected" keeps the level on average over calibration sets, and needs a monotone loss.
        "pac" keeps it with the `confidence`. None follows from the loss and `confidence`.
    per_label : bool, default=False
        Control each label's own recall or precision, with a threshold for each.
    $recalibrator $missing_labels $label_space $difficulty_bands $cross_strata

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.

    References
    ----------
    Angelopoulos et al., 2024, "Conformal risk control"; Bates et al., 2021, "Distribution-free,
    risk-controlling prediction sets"; Angelopoulos et al., 2021, "Learn then test".

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = RiskController("precomputed", "recall", random_state=0).fit(P, Y)
    >>> model.predict_labels([[0.9, 0.4, 0.01]], significance=0.02)
    array([[1, 1, 0]])
    """

    estimator: Component = None
    risk: Component = KINDS["loss"].default
    confidence: float | None = None
    calibration_size: float | str = AUTO
    random_state: Seed = None
    guarantee: str | None = attrs.field(default=None, kw_only=True)
    per_label: bool = attrs.field(default=False, kw_only=True)
    recalibrator: Component = attrs.field(default=None, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)
    label_space: Component = attrs.field(default=None, kw_only=True)
    difficulty_bands: int | None = attrs.field(default=None, kw_only=True)
    cross_strata: bool = attrs.field(default=True, kw_only=True)

    def predict(self, X: Data, *, strata: Data = None, as_frame: bool = False) -> Data:
        """`predict_labels` at its usual level of 0.1."""
        return self.predict_labels(X, strata=strata, as_frame=as_frame)

    def predict_labels(
        self, X: Data, significance: Levels = 0.1, *, strata: Data = None, as_frame: bool = False
    ) -> Data:
        """The labels that reach the threshold.

        If no threshold keeps the level, a warning says so, and the answer is the safe one: every
        label for a loss such as recall, and none for precision. A loss with no safe answer, such as
        F1, raises `GuaranteeError` instead. A row whose scores are unlike any calibration row's,
        such as all 0, is treated in the same way, but with no warning.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        significance : float, default=0.1
            The highest mean loss. With `per_label`, it may hold one per label, in order or by name.
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.
        as_frame : bool, default=False
            Return a data frame whose columns are the labels.

        Returns
        -------
        array of shape (n, d)
            0 and 1. Sparse if X holds sparse scores.
        """
        labels = self._at(significance).answer(X, strata)
        return self._labelled(labels, X, as_frame)

    def _forced(self, X: Data) -> Data:
        return super().predict(X)

    def _rule(self) -> ControlledLabels[Any]:
        self._require_choice("guarantee", None, "expected", "pac")
        confidence = None
        if self.confidence is not None:
            confidence = read_level(self.confidence, "confidence")

        if self.per_label:
            ancestry = self.schema_.ancestry
            return LabelRisks(self.label_names_, self.risk, self.guarantee, confidence, ancestry)
        # No child is likelier than its parent, so one threshold keeps to a hierarchy by itself.
        return RowRisk(self.label_names_, self.risk, self.guarantee, confidence)
