"""A model whose level moves as labels arrive. `steering.py` has the rule and its bound."""

from contextlib import suppress
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure._certify.policy import estimator_of, model_in_service
from labelsure._data.numbers import read_level
from labelsure._data.pairing import require_same_rows, row_index
from labelsure._data.sample import Sample
from labelsure._estimators.base import require_model
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Answer
from labelsure._monitor.steering import Steering, Totals
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import listening
from labelsure._scoring.search.regions import Regions, index_of
from labelsure._tables.cells import BeyondStoredError, count_rows
from labelsure._tables.shapes import Data

# The loss may pass its bound by this much through rounding alone.
_ROUNDING = 1e-9


@stored("online", "totals_")
@attrs.define(slots=False, eq=False, repr=False)
class OnlineController(BaseEstimator):
    """Moves a model's level as labels arrive, to keep the long-run mean loss at the target.

    On any sequence of rows, `loss_ <= bound_`, and `bound_` tends to `significance`. That is about
    the rows whose labels arrive. Print it to see the level, the loss, its bound and the sizes.

    Parameters
    ----------
    model : labelsure estimator or Policy
        A calibrated one that gives regions, joint verdicts, or labels under a monotone loss.
    significance : float, optional
        The target for the mean loss. A policy has its own, and otherwise it is 0.1 by default.
    rate : float or None, default=None
        How far one row's loss moves the level. None needs no tuning: it takes smaller steps while
        many labels are late, and lowers the level by a factor and not by a fixed amount, so that
        the level seldom reaches 0, where only the safe answer is left.

    Attributes
    ----------
    level_ : float
        The level of the next answer. At 0 or less that is the safe one, and at 1 or more the
        boldest.
    loss_ : float
        The mean loss so far; NaN before any row counts.
    bound_ : float
        What `loss_` cannot exceed.
    mean_size_ : float
        The mean size of the answers whose labels have arrived. A huge region counts as far as a
        short search gets.

    References
    ----------
    Gibbs and Candès, 2021, "Adaptive conformal inference under distribution shift".

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import RiskController
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> online = OnlineController(RiskController("precomputed", random_state=0).fit(P, Y))
    >>> for batch in np.split(np.arange(4000), 80):
    ...     _ = online.update(online.answer(0.9 * P[batch]), Y[batch])
    >>> round(online.loss_, 2)
    0.1
    """

    model: Any
    significance: float | None = None
    rate: float | None = attrs.field(default=None, kw_only=True)

    totals_: Totals = attrs.field(init=False)

    def answer(self, X: Data, *, strata: Data = None) -> Any:
        """The model's own answer at the current level. Keep it until the labels arrive.

        Parameters
        ----------
        X : n rows
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata. All share one level.

        Returns
        -------
        Regions or array of shape (n, d)
        """
        model = self._served()
        level = self.level_
        evidence = model.evidence(X)
        assignment = model.assign(X, strata, evidence)

        answer = None
        if 0 < level < 1:
            # A level too low for the calibration rows gets the safe answer, as it should.
            with listening(quiet=level < self._target), suppress(BeyondStoredError):
                answer = model.at(level).rule.answer(evidence, assignment)
        if answer is None:
            extreme_rule = attrs.evolve(model.rule, extreme="safe" if level < 1 else "bold")
            answer = extreme_rule.answer(evidence, assignment)
        if isinstance(answer, Regions):
            answer = attrs.evolve(answer, index=row_index(X))

        n_answered = self._totals.n_answered + len(evidence)
        self.totals_ = attrs.evolve(self._totals, n_answered=n_answered)
        return answer

    def update(self, answer: Answer, Y: Data) -> Self:
        """Judge an answer that was given, at any later time. A bad batch changes nothing.

        Parameters
        ----------
        answer : Regions or array of shape (n, d)
            What `answer` returned, or some rows of an array. Judge each row once.
        Y : array-like of shape (n, d)
            The labels. A row of NaN is one whose labels have not come, and is skipped.
        """
        model = self._served()
        if isinstance(answer, Regions):
            require_same_rows(index_of(answer), Y=Y)
        else:
            require_same_rows(row_index(answer), Y=Y)
        answer = model.rule.read_answer(answer)
        rows = _read_labels(model, answer, Y)

        [promise] = model.rule.promises(answer, rows)
        is_counted = rows.has_label & ~np.isnan(promise.losses)
        sizes = model.rule.sizes(answer, is_brief=True).counts[rows.has_label]
        self._require_waiting(len(sizes))

        steering = self._steering.after(promise.losses[is_counted], sizes)
        if steering.totals.mean_loss > steering.bound + _ROUNDING:
            raise GuaranteeError(
                f"These labels would take the loss to {steering.totals.mean_loss:.3f}, past its "
                "bound. Check whether some answers were judged twice, were judged with other rows' "
                "labels, or did not come from this controller."
            )
        self.totals_ = steering.totals
        return self

    def _require_waiting(self, n_labelled: int) -> None:
        totals = self._totals
        if totals.n_answered > 0 and n_labelled > totals.n_waiting:
            raise ValueError(
                f"These are the labels of {n_labelled:,} rows, and only "
                f"{max(0, totals.n_waiting):,} answers wait for theirs. Judge "
                "each row once, and save the controller after answer as well as after update."
            )

    def _served(self) -> Calibrated:
        require_model(estimator_of(self.model), "OnlineController")
        model = model_in_service(self.model, self.significance)
        obstacle = model.rule.obstacle_to_control()
        if obstacle:
            raise ValueError(
                f"OnlineController cannot keep its promise for this model: {obstacle}. Use "
                "regions, joint verdicts, or RiskController with a monotone loss, such as recall."
            )
        return model.for_any_scores

    @property
    def _target(self) -> float:
        return read_level(model_in_service(self.model, self.significance).rule.level)

    @property
    def _totals(self) -> Totals:
        return getattr(self, "totals_", Totals())

    @property
    def _steering(self) -> Steering:
        if self.rate is None:
            return Steering(self._totals, self._target, given_rate=None)
        return Steering(self._totals, self._target, read_level(self.rate, "rate"))

    @property
    def level_(self) -> float:
        return self._steering.level

    @property
    def loss_(self) -> float:
        return self._totals.mean_loss

    @property
    def bound_(self) -> float:
        return self._steering.bound

    @property
    def mean_size_(self) -> float:
        return self._totals.mean_size

    def __str__(self) -> str:
        totals = self._totals
        progress = (
            f"Level {self.level_:.4f} after {totals.n_answered:,} rows, "
            f"{totals.n_labelled:,} of them with labels."
        )
        if not totals.n_counted:
            return progress
        unit = self._served().rule.wording().unit
        return (
            f"{progress}\nMean loss {self.loss_:.4f}: the target is {self._target:g}, and the "
            f"bound {self.bound_:.4f}.\nMean size: {self.mean_size_:,.2f} {unit}."
        )

    def __attrs_post_init__(self) -> None:
        # A model that cannot be controlled is refused as early as that can be known.
        if hasattr(self.model, "__sklearn_is_fitted__") and self.__sklearn_is_fitted__():
            self._served()

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.model.__sklearn_is_fitted__())


def _read_labels(model: Calibrated, answer: Answer, Y: Data) -> Sample:
    """The truth for the rows of an answer. Whole rows may lack it."""
    ancestry = model.schema.ancestry
    # A hierarchy knows its own labels.
    label_names = () if ancestry else model.rule.label_names
    rows = Sample.read(
        range(count_rows(answer)),
        Y,
        label_names,
        missing="ignore",
        is_sparse=hasattr(answer, "indptr"),
        ancestry=ancestry,
    )
    if model.estimator.missing_labels == "refuse" and rows.n_unknown(1)[rows.has_label].any():
        raise ValueError(
            'Y has partly known rows. For those, set missing_labels="ignore" on the model.'
        )
    return rows
