"""Steering the level, so that the long-run loss meets its target on any sequence.

With the target e, T rows counted, and at most D rows ever waiting for labels at once,

    mean loss <= e + (c e / rate + (1 - e) D) / T

The level follows the credit, which is the running sum of e - loss. Once that falls to -c e / rate,
the answers are safe, and only the D waiting rows can lower it further. With a given rate, the level
moves in equal steps and c is 1. By default it falls by factors, and c is 3.9.
"""

import copy
import math
from contextlib import suppress
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import BaseEstimator

from labelsure._certify.policy import model_in, served
from labelsure._data.numbers import read_level
from labelsure._data.pairing import require_same_order, row_index
from labelsure._data.sample import Sample
from labelsure._estimators.base import require_model
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Answer
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import listening
from labelsure._scoring.search.regions import Regions, index_of
from labelsure._tables.cells import BeyondStoredError, count_rows
from labelsure._tables.shapes import Data

_RATE_PER_LEVEL = 0.07
_LEAST_FACTOR = 0.02
_MOST_FACTOR = 5


@stored(
    "online-state", "n_answered", "n_labelled", "n_counted", "lost", "sizes", "delay",
    "most_waiting", "forfeited",
)  # fmt: skip
@attrs.frozen
class Totals:
    """`delay` is the usual number of rows from an answer to its labels.

    Losses below the target earn credit, of which `forfeited` was past the cap.
    """

    n_answered: int = 0
    n_labelled: int = 0
    n_counted: int = 0
    lost: float = 0.0
    sizes: int = 0
    delay: int = 1
    most_waiting: int = 0
    forfeited: float = 0.0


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
        How far one row's loss moves the level. None needs no tuning: it slows as labels lag, and
        lowers the level by factors, so that the safe answer is seldom needed.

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
        model, level, totals = self._served(), self.level_, self._totals
        evidence = model.evidence(X)
        assignment, answer = model.assign(X, strata, evidence), None
        if 0 < level < 1:
            # A level too low for the calibration rows gets the safe answer, as it should.
            with listening(quiet=level < self._target), suppress(BeyondStoredError):
                answer = model.at(level).rule.answer(evidence, assignment)
        if answer is None:
            rule = attrs.evolve(model.rule, extreme="safe" if level < 1 else "bold")
            answer = rule.answer(evidence, assignment)
        if isinstance(answer, Regions):
            answer = attrs.evolve(answer, index=row_index(X))
        self.totals_ = attrs.evolve(totals, n_answered=totals.n_answered + len(evidence))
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
        rule, totals = (model := self._served()).rule, self._totals
        require_same_order(
            index_of(answer) if isinstance(answer, Regions) else row_index(answer), Y=Y
        )
        answer, names = rule.read_answer(answer), rule.label_names
        is_sparse, n_rows = hasattr(answer, "indptr"), count_rows(answer)
        ancestry = model.schema.ancestry
        options: Any = {"missing": "ignore", "is_sparse": is_sparse, "ancestry": ancestry}
        rows = Sample.read(range(n_rows), Y, () if ancestry else names, **options)
        has_label = rows.has_label
        if model.estimator.missing_labels == "refuse" and rows.n_unknown(1)[has_label].any():
            raise ValueError(
                'Y has partly known rows. For those, set missing_labels="ignore" on the model.'
            )
        [promise] = rule.promises(answer, rows)
        losses = promise.losses[has_label & ~np.isnan(promise.losses)]
        sizes = rule.sizes(answer, is_brief=True).counts
        waiting = max(totals.n_answered - totals.n_labelled, n_new := int(has_label.sum()))
        if 0 < totals.n_answered < totals.n_labelled + n_new:
            raise ValueError(
                f"These are the labels of {n_new:,} rows, and only "
                f"{max(0, totals.n_answered - totals.n_labelled):,} answers wait for theirs. Judge "
                "each row once, and save the controller after answer as well as after update."
            )
        after = copy.copy(self)
        after.totals_ = attrs.evolve(
            totals,
            n_labelled=totals.n_labelled + n_new,
            n_counted=totals.n_counted + len(losses),
            lost=totals.lost + float(losses.sum()),
            sizes=totals.sizes + int(sizes[has_label].sum()),
            # Later, rows that will never get labels would look like a growing delay.
            delay=max(totals.delay, n_new if totals.n_labelled else waiting),
            most_waiting=max(totals.most_waiting, waiting),
            forfeited=totals.forfeited + max(0.0, self._credit - self._most_credit),
        )
        if after.loss_ > after.bound_ + 1e-9:
            raise GuaranteeError(
                f"These labels would take the loss to {after.loss_:.3f}, past its bound. Check "
                "whether some answers were judged twice, were judged with other rows' labels, or "
                "did not come from this controller."
            )
        self.totals_ = after.totals_
        return self

    def _served(self) -> Calibrated:
        require_model(model_in(self.model), "OnlineController")
        if obstacle := (model := served(self.model, self.significance)).rule.obstacle_to_control():
            raise ValueError(
                f"OnlineController cannot keep its promise for this model: {obstacle}. Use "
                "regions, joint verdicts, or RiskController with a monotone loss, such as recall."
            )
        return model.for_any_scores

    @property
    def _target(self) -> float:
        return read_level(served(self.model, self.significance).rule.level)

    @property
    def _totals(self) -> Totals:
        return getattr(self, "totals_", Totals())

    @property
    def _rate(self) -> float:
        if self.rate is not None:
            return read_level(self.rate, "rate")
        return min(_RATE_PER_LEVEL * self._target, 1 / self._totals.delay)

    @property
    def _credit(self) -> float:
        """How much less than its target has been lost."""
        totals = self._totals
        return self._target * totals.n_counted - totals.lost - totals.forfeited

    @property
    def _most_credit(self) -> float:
        """An easy spell must not pay for a long run of bad answers.

        To forfeit credit only lowers the level, so the bound holds as it would without.
        """
        if self.rate is not None:
            return (1 - self._target) / self._rate + self._target
        return (min(1 / self._target, _MOST_FACTOR) - 1) / _RATE_PER_LEVEL

    @property
    def level_(self) -> float:
        change = self._rate * min(self._credit, self._most_credit) / self._target
        if self.rate is None and change < 0:
            # A shift multiplies the rate of errors, and answers grow fast near a level of 0.
            change = math.expm1(change) / (1 - _LEAST_FACTOR)
        return self._target * (1 + change)

    @property
    def loss_(self) -> float:
        return self._totals.lost / (self._totals.n_counted or np.nan)

    @property
    def bound_(self) -> float:
        """At a certain excess loss the level is 0, and only rows already waiting can add to it."""
        to_zero = -math.log(_LEAST_FACTOR) if self.rate is None else 1
        excess = (
            to_zero * self._target / self._rate + (1 - self._target) * self._totals.most_waiting
        )
        return min(1.0, self._target + excess / (self._totals.n_counted or 1e-9))

    @property
    def mean_size_(self) -> float:
        return self._totals.sizes / (self._totals.n_labelled or np.nan)

    def __str__(self) -> str:
        totals = self._totals
        text = f"Level {self.level_:.4f} after {totals.n_answered:,} rows, "
        text += f"{totals.n_labelled:,} of them with labels."
        if not totals.n_counted:
            return text
        unit = self._served().rule.wording().unit
        return (
            f"{text}\nMean loss {self.loss_:.4f}: the target is {self._target:g}, and the "
            f"bound {self.bound_:.4f}.\nMean size: {self.mean_size_:,.2f} {unit}."
        )

    def __attrs_post_init__(self) -> None:
        if getattr(self.model, "__sklearn_is_fitted__", bool)():
            self._served()

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.model.__sklearn_is_fitted__())
