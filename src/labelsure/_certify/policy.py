"""One object, and one file, that holds a calibrated model and the level at which it is used."""

import copy
import os
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Self

import attrs
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from labelsure._calibration.settings import is_same
from labelsure._certify.explaining import explain
from labelsure._certify.selection.estimator import budget_of
from labelsure._certify.spot_checks import SpotChecker
from labelsure._data.numbers import read_count
from labelsure._data.pairing import row_index
from labelsure._estimators.base import (
    CalibratedEstimator,
    calibrated,
    note_table_uses,
    require_model,
)
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.calibrating import refuse_policy_answers
from labelsure._estimators.finished_rows import fair_rows_for
from labelsure._estimators.unread_columns import later_tables
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Data, Levels

# A refusal names the first of these that the calibration rows allow.
_LEVELS_TO_SUGGEST = (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)


@stored("terms", "given", "budget", "flags_groups")
@attrs.frozen(eq=False)
class Terms:
    """What a policy settled when it was made, for the `given` significance and review."""

    given: tuple[Levels | None, float | None]
    budget: tuple[float, float] | None  # The share that is reviewed, and the level that it keeps.
    flags_groups: bool  # Whether spot checks must flag whole groups.

    def applied_to(self, estimator: CalibratedEstimator) -> Calibrated:
        """The model with its rule at the level of these terms."""
        model = calibrated(estimator)
        if self.budget is None:
            significance, _ = self.given
            return model.at(significance)
        review, level = self.budget
        return model.at(level, review=review)


@stored("policy", "terms_")
@attrs.define(slots=False, eq=False, repr=False)
class Policy(BaseEstimator):
    """A rule that is ready for service, such as `certify` returns.

    It holds a calibrated model and one fixed level, which is the error rate that you allow. So the
    service runs just what was audited.

    It keeps the guarantee of its model. `save`, `audit` and `DriftMonitor` all take it. A policy
    that could only give the safe answer, such as every label, raises `GuaranteeError`.

    Parameters
    ----------
    model : labelsure estimator
        A calibrated one, of any kind. The policy keeps its own copy.
    significance : float, optional
        The level, in any form that the model's answers take. By default 0.1.
    review : float, optional
        For selection, in place of a level: the share of rows that people can review, in whole
        percents. It does not go with groups.
    spot_check : float, default=0
        The share of all rows to flag at random. Their labels are a fair sample for `calibrate`.

    Attributes
    ----------
    significance_ : float
        The level. With `review`, it is the error among the selected rows that can be promised with
        the model's `confidence`, even if the share was chosen from `tradeoff`.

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

    terms_: Terms = attrs.field(init=False)

    @property
    def significance_(self) -> Levels:
        return model_in_service(self).rule.level

    def predict(self, X: Data, *, strata: Data = None, groups: Data = None) -> pd.DataFrame:
        """The answers, as a data frame with the index of X.

        Parameters
        ----------
        X : n rows
        strata : array-like of shape (n,), optional
            Needed if the model has strata, unless X is a data frame with their columns.
        groups : array-like of shape (n,), optional
            A policy from `certify` sends to a person any group that is larger than its promise
            covers. Spot checks flag whole groups, and need them if the model has groups. A data
            frame X may hold them in their column.

        Returns
        -------
        pandas.DataFrame
            A column per label, holding 1 or 0, or for verdicts also -1. Selection adds `selected`,
            and `doubt`, which is highest for the rows to review first. Regions have `size`,
            `complete` and `labelsets`, and sparse scores get lists of names. With `spot_check`,
            a column of that name flags random rows, by the identifiers in the index of X if it has
            any, so that a second call flags the same. A row with a missing score gets the safe
            answer, such as a review, and if there is one, a column `failed` marks it. If a label
            has the name of such a column, that column gets the prefix `row_`.
        """
        model = model_in_service(self)
        evidence = model.evidence(X)
        answer = model.rule.answer(evidence, model.assign(X, strata, evidence, groups))
        index = row_index(X)

        extra_columns: dict[str, Callable[[int], Data]] = {}
        if self.spot_check:
            checker = spot_checker(self)
            groups = model.groups_of(X, groups)
            extra_columns["spot_check"] = partial(
                checker.flags, model, X, index=index, groups=groups
            )
        is_failed = model.failed_rows(X, evidence)
        if is_failed is not None:
            extra_columns["failed"] = lambda _: is_failed
        return model.rule.table_form().frame(answer, index, **extra_columns)

    def calibrate(
        self,
        X: Data,
        Y: Data,
        *,
        strata: Data = None,
        groups: Data = None,
        ignore_columns: Sequence[str] = (),
        fair_sample: bool = False,
        verified: bool = False,
    ) -> Self:
        """Renew the calibration on a random sample of new rows, such as the spot checks.

        The arguments and refusals are those of the model's `calibrate`. It also refuses rows on
        which it could only give the safe answer. After a refusal, the policy is as it was.

        To renew it at another level, call `set_params` just before. Only the new rows need to
        allow that level.
        """
        renewed = copy.copy(self.model)
        fair = fair_rows_for(calibrated(self.model), X, Y, strata=strata, groups=groups)
        strata, groups = fair.beside.values()
        X, Y = later_tables(renewed.schema_, fair.X, fair.Y, ignore_columns, [strata, groups])
        renewed.schema_ = renewed.schema_.ignoring(ignore_columns)
        renewed.calibrate(
            X, Y, strata=strata, groups=groups, fair_sample=fair_sample, verified=verified
        )
        if not verified:
            refuse_policy_answers(self._last_served(), X, Y, strata, groups)
        note_table_uses(renewed, fair.uses())
        self.terms_ = _settle_terms(self, renewed)
        self.model = renewed
        return self

    def _last_served(self) -> Calibrated:
        """The model at the level of its latest answers, whatever `set_params` has changed since."""
        if hasattr(self, "terms_"):
            return self.terms_.applied_to(self.model)
        return model_in_service(self)

    def explain(self, X: Data, *, strata: Data = None, groups: Data = None) -> pd.DataFrame:
        """For a policy from `certify`, why each row gets the answer that `predict` gives it.

        Parameters
        ----------
        X, strata, groups
            As in `predict`.

        Returns
        -------
        pandas.DataFrame
            With the index of X, and these columns:

            - `selected`: whether the row needs no person, and `reason`: why, in a sentence.
            - `doubt`, and `threshold`: the most doubt that skips review. The threshold is NaN
              where tags are decided one by one.
            - `tags`: a list of the row's tags. `unsure` lists those that the policy leaves to a
              person one by one or, if it has no such band, those with a chance of 10% to 90%.
            - `given` and `adjusted`: a dict of each label's score, as your model gave it and as
              the policy used it. Of sparse scores, it has only those that are stored.
            - `cut` and `lower_cut`: dicts too. A label is a tag if its adjusted score is above
              the cut, and is dropped below the lower cut. A tag brings its ancestors in a
              hierarchy. The cuts are NaN where a measure picks the tags together.

        Examples
        --------
        >>> import numpy as np
        >>> from labelsure import certify
        >>> rng = np.random.default_rng(0)
        >>> P = rng.beta(0.1, 0.2, (4000, 2))
        >>> Y = rng.random(P.shape) < P
        >>> policy = certify(P, Y, label_names=["cat", "dog"], precision=0.95, recall=0.95)
        >>> policy.explain([[0.99, 0.4]]).loc[0, ["reason", "unsure"]].tolist()
        ['Its doubt is above the threshold.', ['dog']]
        """
        return explain(model_in_service(self), X, strata, groups)

    def forecast(self, rows: int | Sequence[int] | None = None) -> pd.DataFrame:
        """For a policy from `certify`, the review to expect with that many labelled rows.

        It is an estimate, with no guarantee. It takes the scores to stay as good as they are.

        Parameters
        ----------
        rows : int or sequence of int, optional
            All the labelled rows that `certify` would get. By default 1, 2, 4 and 10 times as
            many as it had.

        Returns
        -------
        pandas.DataFrame
            With the columns `rows` and `review`, a share of the rows or of all tags.
        """
        model = model_in_service(self)
        row_counts = []
        if rows is not None:
            row_counts = [read_count(count, "rows") for count in np.atleast_1d(rows).tolist()]
        return model.rule.forecast(model.result, row_counts)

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
        GuaranteeError
            If float32 cannot tell apart the scores on the two sides of a threshold.
        """
        from labelsure._io.onnx_export import write_onnx

        write_onnx(model_in_service(self), self.spot_check, path)

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        model = model_in_service(self)
        lines = [model.promise, *model.rule.summary(model.result), model.result.table_uses]
        return "\n".join(filter(None, lines))

    def __attrs_post_init__(self) -> None:
        # `clone` passes an unfitted model, and requires that its arguments are kept as they are.
        if hasattr(self.model, "__sklearn_is_fitted__") and not self.model.__sklearn_is_fitted__():
            return
        self.terms_ = _settle_terms(self, self.model)
        self.significance = copy.deepcopy(self.significance)
        try:
            self.model = copy.deepcopy(self.model)
        except TypeError:  # A frozen classifier may hold a live session, which no fit changes.
            self.model = copy.copy(self.model)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.model.__sklearn_is_fitted__())


def _settle_terms(policy: Policy, estimator: CalibratedEstimator) -> Terms:
    """Check the policy's parameters against a calibrated estimator."""
    require_model(estimator, "Policy")
    if not isinstance(policy.spot_check, Real) or not 0 <= float(policy.spot_check) <= 1:
        raise ValueError(
            f"{option('spot_check')} must be a share from 0 to 1, got {policy.spot_check!r}."
        )
    if policy.review is not None and policy.significance is not None:
        raise ValueError(
            f"A policy takes {option('significance')} or {option('review')}, not both: each sets "
            "the other."
        )

    model = calibrated(estimator)
    if policy.review is None:
        _require_useful(model, policy.significance)
        budget = None
    else:
        budget = budget_of(model, policy.review)
    given = (copy.deepcopy(policy.significance), policy.review)
    return Terms(given, budget, flags_groups=model.has_groups)


def _require_useful(model: Calibrated, level: Levels | None) -> None:
    with listening(quiet=True) as shortages:
        if _is_useful(model, level):
            return

    sentences = [
        "At this level the policy could only give the safe answer, such as every label or a review "
        "of every row, which saves no work."
    ]
    if shortages:
        sentences.append(str(shortages[0]))
    with listening(quiet=True):
        useful_level = _next_useful_level(model, model.at(level).rule.level)
    if useful_level is not None:
        sentences.append(f"These calibration rows allow {option('significance', useful_level)}.")
    sentences.append(
        "For a stricter level, label more rows, or use a model with finer or better scores."
    )
    raise GuaranteeError(" ".join(sentences))


def _is_useful(model: Calibrated, level: Levels | None) -> bool:
    """Whether, in some stratum, a row's scores can earn it more than the safe answer."""
    every_stratum = model.result.each_once()
    return not model.at(level).rule.is_idle(every_stratum)


def _next_useful_level(model: Calibrated, useless_level: Levels) -> float | None:
    for level in _LEVELS_TO_SUGGEST:
        is_stricter = isinstance(useless_level, float) and level <= useless_level
        if not is_stricter and _is_useful(model, level):
            return level
    return None


def model_in_service(
    model: CalibratedEstimator | Policy, asked: Levels | None = None
) -> Calibrated:
    """The model with its rule at a policy's own level, or else at the one asked for."""
    if not isinstance(model, Policy):
        return calibrated(model).at(asked)

    policy = model
    # `set_params` may have changed the level since the terms were settled.
    given = (policy.significance, policy.review)
    if not hasattr(policy, "terms_") or not is_same(policy.terms_.given, given):
        policy.terms_ = _settle_terms(policy, policy.model)
    in_service = policy.terms_.applied_to(policy.model)

    if asked is not None and not is_same(asked, in_service.rule.level):
        raise ValueError(
            f"This policy has its own level, {in_service.rule.level}, so "
            f"{option('significance', asked)} cannot apply. Leave it out, or make another policy."
        )
    return in_service


def estimator_of(model: CalibratedEstimator | Policy) -> CalibratedEstimator:
    """A policy's estimator, or the estimator itself."""
    if isinstance(model, Policy):
        return model.model
    return model


def spot_checker(policy: Policy) -> SpotChecker:
    """For the rows of one call or file."""
    salt = f"{policy.model.seed_} {policy.model.calibration_.n_given} "
    return SpotChecker(policy.spot_check, salt, policy.terms_.flags_groups)
