"""The review to expect over a grid of targets, so that a user need ask `certify` only once."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import attrs
import pandas as pd

from labelsure._certify.choosing import Chooser
from labelsure._certify.estimator import TriageClassifier
from labelsure._certify.requirements import Precision, Recall, Requirement
from labelsure._estimators.taught_rows import TrainOn
from labelsure._runtime.options import option
from labelsure._runtime.progress import progress, report_step
from labelsure._tables.shapes import Data

_TARGETS = (0.7, 0.8, 0.9, 0.95, 0.99)


class _Trained(Exception):
    """It ends a fit before the rows that certify are looked at."""

    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser


class _Explorer(TriageClassifier):
    def _adopt_choice(self, chooser: Chooser) -> Any:
        raise _Trained(chooser)


def explore(
    X: Data,
    Y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    label_names: Sequence[str] | None = None,
    train_on: TrainOn | None = None,
    ignore_columns: Sequence[str] = (),
    **parameters: Any,
) -> pd.DataFrame:
    """The review that `certify` would need, for a grid of precisions and recalls.

    It reads only the labels of the rows that `certify` trains on, given the same scores and
    options. So you can pick targets from its table without weakening the guarantee of a later
    `certify`. Its own figures are estimates, with no guarantee.

    Parameters
    ----------
    X, Y, groups, strata, label_names, train_on, ignore_columns
        As in `certify`.
    **parameters
        Any parameter of `TriageClassifier` but `precision`, `recall` and `review`. Requirements,
        such as `label_recall`, hold in every line of the table.

    Returns
    -------
    pandas.DataFrame
        With the columns `precision`, `recall` and `review`. The last is a share of the rows, or of
        all tags. It is 1 where `certify` would more likely refuse than not.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 2))
    >>> Y = rng.random(P.shape) < P
    >>> table = explore(P, Y).set_index(["precision", "recall"])
    >>> bool(table.loc[(0.8, 0.8), "review"] < table.loc[(0.95, 0.95), "review"] < 1)
    True
    """
    for name in "precision", "recall", "review":
        if name in parameters:
            raise ValueError(f"explore shows a grid of targets, so leave {option(name)} out.")

    # The targets shape nothing until the scorers are trained, so any will do here.
    explorer = _Explorer(precision=_TARGETS[0], recall=_TARGETS[0], **parameters)
    with progress():
        try:
            explorer.fit(
                X,
                Y,
                label_names=label_names,
                strata=strata,
                groups=groups,
                train_on=train_on,
                ignore_columns=ignore_columns,
            )
        except _Trained as trained:
            return _review_table(trained.chooser)
    raise AssertionError("A fit always chooses a scorer.")


def _review_table(chooser: Chooser) -> pd.DataFrame:
    requirements = chooser.planner.requirements
    others: tuple[Requirement, ...] = requirements.each[2:]
    lines = []
    for precision, recall in product(_TARGETS, repeat=2):
        report_step(f"trying a precision of {precision} with a recall of {recall}")
        each = (Precision(precision), Recall(recall), *others)
        outlook = chooser.outlook(attrs.evolve(requirements, each=each), multiple=1)
        lines.append((precision, recall, min(outlook.review_with_chance(0.5), 1.0)))
    table = pd.DataFrame(lines, columns=["precision", "recall", "review"])

    # A rule for higher targets meets lower ones too, so a higher figure there is only noise.
    grid = table.pivot(index="precision", columns="recall", values="review")
    grid = grid.iloc[::-1, ::-1].cummin(axis=0).cummin(axis=1).iloc[::-1, ::-1]
    table["review"] = grid.to_numpy().ravel()
    table.attrs["unit"] = requirements.review_unit
    return table
