"""One object, and one file, that holds a calibrated model and the level at which it is used."""

import copy
import os
from numbers import Real
from typing import Self, cast

import attrs
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from labelsure._calibration.mix import lacking
from labelsure._calibration.settings import is_same
from labelsure._contracts.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._estimators.access import ask, has_groups, kind_of, require_calibrated
from labelsure._estimators.base import CalibratedEstimator, require_model
from labelsure._estimators.kind import Thresholded
from labelsure._estimators.selection.estimator import with_budget
from labelsure._estimators.table_form import beside, table_form_of
from labelsure._inputs.numbers import read_level
from labelsure._inputs.pairing import row_index
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Bools, Data, Floats, Levels


class _Unset(float):
    """A default that can be told from the same number given on purpose."""


USUAL_LEVEL = _Unset(0.1)


@stored("policy")
@attrs.define(slots=False, eq=False, repr=False)
class Policy(BaseEstimator):
    """A calibrated model with its level, so that the service runs at the level that was audited.

    It keeps the guarantee of its model. `save`, `audit` and `DriftMonitor` all take it.

    Parameters
    ----------
    model : labelsure estimator
        A calibrated one, of any kind. It is never changed.
    significance : float, optional
        The level, in any form that the model's answers take. By default 0.1.
    review : float, optional
        For selection, in place of a level: the share of rows that people can review.
    spot_check : float, default=0
        The share of all rows to flag at random. Their labels are a fair sample for `calibrate`.

    Attributes
    ----------
    significance_ : float
        The level. With `review`, it is the error among the selected rows that can be promised with
        the model's `confidence`, if the share was chosen without looking at the calibration rows.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import SelectiveClassifier
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 2))
    >>> Y = rng.random(P.shape) < P
    >>> model = SelectiveClassifier("precomputed", random_state=0)
    >>> policy = Policy(model.fit(P, Y, label_names=["cat", "dog"]), review=0.3)
    >>> policy.predict([[0.99, 0.02], [0.6, 0.4]]).round(2)
       cat  dog  selected  doubt
    0    1    0      True   0.03
    1    1    0     False   1.02
    """

    model: CalibratedEstimator
    significance: Levels | None = None
    review: float | None = attrs.field(default=None, kw_only=True)
    spot_check: float = attrs.field(default=0, kw_only=True)

    @property
    def significance_(self) -> Levels:
        return served(self)[1]

    def predict(self, X: Data, *, strata: Data = None) -> pd.DataFrame:
        """The answers, as a data frame with the index of X.

        Parameters
        ----------
        X : n rows
        strata : array-like of shape (n,), optional
            Needed if the model has strata, unless X is a data frame with their columns.

        Returns
        -------
        pandas.DataFrame
            A column per label, holding 1 or 0, or for verdicts also -1. Selection adds `selected`,
            and `doubt`, which is highest for the rows to review first. Regions have `size`,
            `complete` and `labelsets`, and sparse scores get lists of names. With `spot_check`,
            a column of that name is drawn afresh at every call.
        """
        model, level = served(self)
        frame = table_form_of(kind_of(model)).frame(ask(model, X, level, strata))
        if self.spot_check:
            frame = beside(frame, spot_check=spot_checks(self, len(frame)))
        return frame if row_index(X) is None else frame.set_axis(row_index(X))

    def calibrate(self, X: Data, Y: Data, *, strata: Data = None, groups: Data = None) -> Self:
        """Renew the calibration on a random sample of new rows, such as the spot checks.

        The arguments are those of the model's `calibrate`. If the rows are plainly no fair sample,
        a `GuaranteeWarning` says so, and no audit passes until fair ones have replaced them.
        """
        usual = self.model.calibration_.mix
        model = copy.copy(self.model).calibrate(X, Y, strata=strata, groups=groups)
        if self.model.calibration_.is_stratified and not model.calibration_.is_stratified:
            warn(
                "This policy kept its level within each stratum, and these rows have no strata, so "
                "it now holds only over all rows together. Pass strata= to keep it within each.",
                GuaranteeWarning,
            )
        if usual is None:
            warn(
                "This model is from an older file, so these rows cannot be compared with its own. "
                "The guarantee needs a random sample of all rows, such as spot checks give.",
                LabelsureWarning,
            )
        elif rows := lacking(usual, cast(Floats, model.calibration_.mix)):
            warn(str(UnfairSample("calibration", rows)), GuaranteeWarning)
            model.calibration_ = attrs.evolve(model.calibration_, mix=usual, lacks=rows)
        self.model = attrs.evolve(self, model=model).model  # A budget may be refused.
        return self

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph that gives the same answers without labelsure. It needs `onnx`.

        Parameters
        ----------
        path : path-like
            The file to write. The graph takes the classifier's own `probabilities` in float32, and
            any `strata` as text. It gives `labels` and, for selection, `selected` and `doubt`, but
            no spot checks. Its metadata names the columns, the level and the promise.

        Raises
        ------
        ValueError
            For regions, a measure, `confidence=None`, or a recalibrator without `onnx_proba`.
        """
        from labelsure._export.model import write_onnx

        require_calibrated(self.model)
        if rows := self.model.calibration_.lacks:
            warn(str(UnfairSample("calibration", rows)), GuaranteeWarning)
        write_onnx(*served(self), self.spot_check, path)

    def __attrs_post_init__(self) -> None:
        if getattr(self.model, "__sklearn_is_fitted__", lambda: True)():
            model, level = served(self)
            require_calibrated(model)
            if isinstance(kind_of(model), Thresholded):  # It refuses a level of the wrong form.
                with listening(quiet=True):
                    model.thresholds(level)
            else:
                read_level(level)
            calibration = model.calibration_
            if self.review and has_groups(model) and calibration.n_used != calibration.n_given:
                warn(
                    f"The review budget of {self.review:.0%} counts each group once. If large "
                    "groups have harder rows, a far larger share of all rows goes to review. An "
                    "audit with groups shows that share: lower the budget if it is too large.",
                    LabelsureWarning,
                )

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.model.__sklearn_is_fitted__())


@attrs.frozen
class UnfairSample:
    role: str
    lacks: str

    def __str__(self) -> str:
        return (
            f"The {self.role} rows are no fair sample: they have far fewer {self.lacks} rows than "
            "usual, as when only the rows that were reviewed get labels. Use the rows flagged by "
            "spot checks (spot_check=), which are drawn at random. If these were, the data has "
            "changed: calibrate the model itself on new rows, and make a new policy."
        )


def served(
    model: CalibratedEstimator | Policy, asked: Levels = USUAL_LEVEL
) -> tuple[CalibratedEstimator, Levels]:
    """The model to ask, and its level: a policy's own, or else the one asked for."""
    if not isinstance(policy := model, Policy):
        return model, 0.1 if asked is USUAL_LEVEL else asked
    require_model(policy.model, "Policy")
    if not isinstance(policy.spot_check, Real) or not 0 <= float(policy.spot_check) <= 1:
        raise ValueError(f"spot_check must be a share from 0 to 1, got {policy.spot_check!r}.")
    own, level = policy.model, 0.1 if policy.significance is None else policy.significance
    if policy.review is not None:
        if policy.significance is not None:
            raise ValueError(
                "A policy takes significance or review, not both: each sets the other."
            )
        own, level = with_budget(own, policy.review)
    if asked is not USUAL_LEVEL and not is_same(asked, level):
        raise ValueError(
            f"This policy has its own level, {level}, so significance={asked} cannot apply. Leave "
            "it out, or make another policy."
        )
    return own, level


def model_in(held: CalibratedEstimator | Policy) -> CalibratedEstimator:
    return held.model if isinstance(held, Policy) else held


def spot_checks(policy: Policy, n_rows: int) -> Bools:
    """Never seeded: a policy that is loaded for each request would flag the same places."""
    return np.random.default_rng().random(n_rows) < policy.spot_check
