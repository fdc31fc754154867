"""A backlog's finished table as the truth: what each of its rows is fit for.

The model's own tags are never the truth. Spot checks are a fair sample, and can test. The other
rows that people tagged were chosen by their doubt, so they may only teach.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd

from labelsure._data.column_signs import holds_yes_and_no
from labelsure._data.pairing import column_names, loosely, quoted_names
from labelsure._data.score_columns import fullest_matchings
from labelsure._data.tables import plain
from labelsure._data.words import NO_NUMBER, as_texts, folded
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Data, Ints

PERSON = "person"
MODEL = "model"
_FLAGGED = {"true", "1", "1.0", "yes"}
_NOT_FLAGGED = {"false", "0", "0.0", "no"} | NO_NUMBER


@attrs.frozen(eq=False)
class Roles:
    """For each row, whether a person tagged it, and whether it is a spot check."""

    is_by_person: Bools
    is_spot_check: Bools

    def take(self, rows: Ints) -> "Roles":
        return Roles(self.is_by_person[rows], self.is_spot_check[rows])

    def fair_rows(self) -> Ints:
        """The spot checks, unless they are no fair sample."""
        if not self.is_spot_check.any():
            raise GuaranteeError(
                "The truth is a finished table with no spot checks. The model's own tags are not "
                "the truth, and the rows that people tagged were chosen by their doubt, so none "
                f"can test anything. Give it to certify as {option('train_on')}, beside a random "
                f"sample. A policy with {option('spot_check', 0.05)} flags one in each batch."
            )
        n_unchecked = np.count_nonzero(self.is_spot_check & ~self.is_by_person)
        if n_unchecked:
            raise GuaranteeError(
                f"The model tagged {n_unchecked:,} of the finished table's spot checks, and the "
                "others alone are no fair sample. Have a person tag every spot check, or give the "
                f"table to certify as {option('train_on')}."
            )
        return np.flatnonzero(self.is_spot_check)

    def reviewed_rows(self) -> Ints:
        """Those that a person tagged because of their doubt."""
        return np.flatnonzero(self.is_by_person & ~self.is_spot_check)

    def uses(self, reviews_teach: bool) -> str:
        """How many rows served for what, where the spot checks were the sample."""
        use = "only showed how the model errs" if reviews_teach else "were left out"
        return (
            f"Of the finished table's {len(self.is_by_person):,} rows, the "
            f"{self.is_spot_check.sum():,} spot checks were the fair sample. The "
            f"{len(self.reviewed_rows()):,} others that people tagged {use}, since they were "
            f"chosen by their doubt. The {np.sum(~self.is_by_person):,} that the model tagged "
            "were not used."
        )

    def uses_in_training(self) -> str:
        return (
            f"Of the finished table given to train on, the {self.is_by_person.sum():,} rows that "
            f"people tagged were learnt from, and the {np.sum(~self.is_by_person):,} that the "
            "model tagged were not used."
        )


@attrs.frozen(eq=False)
class FinishedTable:
    """`tags` are in any form that the truth may have. They include the model's own."""

    tags: Data
    roles: Roles

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tags.shape)


class RoleColumns(NamedTuple):
    names: list[str]
    roles: Roles


def as_finished(Y: Data, scored: Sequence[str] = ()) -> FinishedTable | None:
    """None for an ordinary truth. `scored` names the labels, or the columns of their scores."""
    if isinstance(Y, FinishedTable):
        return Y
    if not hasattr(Y, "columns"):
        return None
    frame = plain(Y)
    columns = role_columns(frame, scored)
    if columns is None:
        return None
    labels = [name for name in frame.columns if name not in columns.names]
    return FinishedTable(frame[labels], columns.roles)


def role_columns(frame: Data, scored: Sequence[str]) -> RoleColumns | None:
    """The columns `source` and `spot_check` of a finished table, or None for any other table.

    They count even if they are to be ignored, since the model's tags would then pass for true.
    """
    source = _added_column(frame, "source")
    if source is None:
        return None
    flag = _added_column(frame, "spot_check")
    if flag is not None and fullest_matchings(scored, [flag]):  # It is a label.
        flag = None

    sources = _words(frame[source])
    words = set(pd.unique(sources))
    ours = words & {PERSON, MODEL}
    has_only_ours = words - NO_NUMBER == ours
    if not ours or not (has_only_ours or len(ours) == 2 or flag is not None):
        return None  # The user's own column, which may say "web" or "email".
    _require_words(words, ours, source, "'person' or 'model'")
    is_by_person = sources == PERSON
    if flag is None:
        return RoleColumns([source], Roles(is_by_person, np.zeros_like(is_by_person)))

    flags = _words(frame[flag])
    _require_words(set(pd.unique(flags)), _FLAGGED | _NOT_FLAGGED, flag, "True or False")
    return RoleColumns([source, flag], Roles(is_by_person, np.isin(flags, list(_FLAGGED))))


def refuse_finished(Y: Data) -> None:
    """For whatever would take every row as the truth."""
    if as_finished(Y) is not None:
        raise GuaranteeError(
            "The truth is a finished table, which only certify, explore, calibrate, audit and "
            "compare can take whole. Here, give just the rows of its spot checks, without the "
            "columns 'source' and 'spot_check'."
        )


def refuse_answer_sheet(frame: Data, source: object) -> None:
    """Refuse a truth that has the columns which `predict` writes beside its tags."""
    selected = _added_column(frame, "selected")
    doubt = _added_column(frame, "doubt")
    if selected is None or doubt is None:
        return
    if holds_yes_and_no(_as_series(frame[doubt])):  # It is a label.
        return
    raise GuaranteeError(
        f"{source} has the columns {quoted_names([selected, doubt])}, so these are the model's own "
        "answers, and as the truth they would hide its mistakes. Run the review through "
        "Backlog(scores, policy=policy), or labelsure backlog: its result says who tagged each "
        "row, and may be the truth. If these rows were drawn at random and a person checked every "
        "label, take out all columns but the labels."
    )


def _added_column(frame: Data, name: str) -> str | None:
    """A column of ours has the prefix "row_" as often as it takes to differ from every label."""
    pattern = re.compile(f"(row_)*{name}")
    columns = column_names(frame) or ()
    matches = [column for column in columns if name[:4] in column.lower()]
    matches = [column for column in matches if pattern.fullmatch(loosely(column))]
    if len(set(matches)) < len(matches):
        raise ValueError(f"The truth has the column {matches[0]!r} twice. Keep one.")
    # Among equals, a label such as "Source" stands before our own column.
    return max(reversed(matches), key=len, default=None)


def _as_series(column: Data) -> pd.Series:
    return pd.Series(np.asarray(column, dtype=object))


def _words(column: Data) -> Data:
    """Each cell as a text in one spelling."""
    codes, cells = pd.factorize(np.array(as_texts(_as_series(column)), dtype=object))
    return np.array([folded(cell) for cell in cells], dtype=object)[codes]


def _require_words(words: set[str], allowed: set[str], column: str, cure: str) -> None:
    unknown = sorted(words - allowed)
    if unknown:
        raise ValueError(
            f"The column {column!r} of the finished table holds {quoted_names(unknown)}, so "
            f"nothing says what those rows are fit for. Write {cure} in every row."
        )
