"""Present, absent or undecided for each label."""

from typing import Any

import attrs

from labelsure._conformal.verdicts.joint import JointVerdicts
from labelsure._conformal.verdicts.per_label import LabelVerdicts
from labelsure._conformal.verdicts.rule import Verdicts
from labelsure._data.numbers import read_tolerance
from labelsure._data.splits import AUTO
from labelsure._estimators.label_estimator import LabelEstimator
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Parts
from labelsure._tables.shapes import Component, Data, Levels, Seed


@stored("verdicts")
@attrs.define(slots=False, eq=False, repr=False)
class VerdictClassifier(LabelEstimator):
    """A verdict per label: present, absent or undecided. Time is linear in the number of labels.

    Parameters
    ----------
    $estimator
    guarantee : {"joint", "per-label"}, default="joint"
        "joint": with probability 1 - significance, at most `tolerance` of a row's decided labels
        are wrong. "per-label": for each label, the expected share of its positives called absent,
        and of its negatives called present, is at most its level.
    tolerance : int, default=0
        The wrong labels allowed per row, for "joint".
    $calibration_size $random_state $recalibrator $missing_labels $label_space $difficulty_bands
    $cross_strata

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = VerdictClassifier("precomputed", random_state=0).fit(P, Y)
    >>> model.predict_verdicts([[0.99, 0.5, 0.01]], significance=0.1)
    array([[ 1, -1,  0]])
    """

    estimator: Component = None
    guarantee: str = "joint"
    tolerance: int = 0
    calibration_size: float | str = AUTO
    random_state: Seed = None
    recalibrator: Component = attrs.field(default=None, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)
    label_space: Component = attrs.field(default=None, kw_only=True)
    difficulty_bands: int | None = attrs.field(default=None, kw_only=True)
    cross_strata: bool = attrs.field(default=True, kw_only=True)

    def predict_verdicts(
        self,
        X: Data,
        significance: Levels = 0.1,
        *,
        strata: Data = None,
        as_frame: bool = False,
        split_undecided: bool = False,
    ) -> Data:
        """1 for present, 0 for absent and -1 for undecided.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        significance : float, default=0.1
            For "per-label", it may also hold one level per label, in order or by name, or be
            `{"misses": ..., "false_alarms": ...}` with any of these for each.
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.
        as_frame : bool, default=False
            Return a data frame whose columns are the labels.
        split_undecided : bool, default=False
            Give -1 only where both "present" and "absent" are plausible, and -2 where neither is.

        Returns
        -------
        array of shape (n, d)
            Sparse if X holds sparse scores and the guarantee is "joint".
        """
        model = self._at(significance, split_undecided=split_undecided)
        verdicts = model.answer(X, strata)
        return self._labelled(verdicts, X, as_frame)

    def _rule(self) -> Verdicts[Any]:
        self._require_choice("guarantee", "joint", "per-label")
        tolerance = read_tolerance(self.tolerance, len(self.label_names_))
        if self.guarantee == "joint":
            return JointVerdicts(
                self.label_names_,
                tolerance=tolerance,
                is_recalibrated=self.recalibrator is not None,
            )
        if tolerance:
            raise ValueError(f"{option('tolerance', tolerance)} applies only to guarantee='joint'.")
        return LabelVerdicts(self.label_names_, self.schema_.ancestry)

    def _parts(self) -> Parts:
        # A label's negatives include the cells that a sparse table leaves out.
        return attrs.evolve(super()._parts(), needs_every_cell=self.guarantee != "joint")
