"""Cutting labelled rows down to those of a finished table that are fit for a use.

It comes before every other check, so that nothing ever reads the model's own tags.
"""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np
import pandas as pd

from labelsure._data.embeddings import parted, read_evidence, with_features
from labelsure._data.finished_table import Roles, as_finished
from labelsure._data.keys import read_keys
from labelsure._data.pairing import column_names, only_counts_rows, require_same_rows, row_index
from labelsure._data.tables import plain, read_rows, require_rows
from labelsure._estimators.calibrated import Calibrated
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Data, Ints


@attrs.frozen(eq=False)
class GivenRows:
    """The user's tables, not yet checked.

    Attributes
    ----------
    beside : the arguments with an entry for each row, such as `groups`, by name
    roles : those of the whole finished table, or None for an ordinary truth, which is never cut
    """

    X: Data
    Y: Data
    beside: dict[str, Data]
    roles: Roles | None = None

    @classmethod
    def of(cls, X: Data, Y: Data, labels: Sequence[str] | None, **beside: Data) -> "GivenRows":
        score_columns = column_names(parted(X).scores) or ()
        table = as_finished(Y, [*(() if labels is None else labels), *score_columns])
        if table is None:
            return cls(X, Y, beside)
        require_same_rows(row_index(X), Y=table.tags, **beside)
        return cls(X, table.tags, beside, table.roles)

    def fair(self) -> "GivenRows":
        """The rows that may test."""
        if self.roles is None:
            return self
        spot_checks = self._take(self.roles.fair_rows())
        _require_whole_groups(self.roles, self.beside.get("groups"))
        return spot_checks

    def reviewed(self) -> "GivenRows | None":
        """The rows that `fair` leaves out, and that may still teach."""
        if self.roles is None or not len(self.roles.reviewed_rows()):
            return None
        return self._take(self.roles.reviewed_rows())

    def by_people(self) -> "GivenRows":
        """All the rows that may teach."""
        if self.roles is None:
            return self
        if not self.roles.is_by_person.any():
            raise GuaranteeError(
                "The model tagged every row of this finished table, so it can teach nothing. Give "
                "rows that people tagged."
            )
        return self._take(np.flatnonzero(self.roles.is_by_person))

    def uses(self, reviews_teach: bool = False) -> str:
        """For a finished table, a few sentences on how many rows served for what."""
        if self.roles is None:
            return ""
        return self.roles.uses(reviews_teach)

    def _take(self, rows: Ints) -> "GivenRows":
        assert self.roles is not None
        n_rows = len(self.roles.is_by_person)
        scores, _ = read_rows(plain(parted(self.X).scores))
        require_rows(read_rows(scores)[1], n_rows, "Y")

        # Tables that were paired by position must not seem to disagree once rows are missing.
        indexes = [row_index(table) for table in (self.X, self.Y, *self.beside.values())]
        identifiers = [
            index
            for index in indexes
            if index is not None and len(index) == n_rows and not only_counts_rows(index)
        ]
        index = identifiers[0][rows] if identifiers else pd.Index(rows)

        cut = _Cut(rows, n_rows, index)
        beside = {name: cut.of(table, name) for name, table in self.beside.items()}
        return GivenRows(cut.of(self.X, "X"), cut.of(self.Y, "Y"), beside, self.roles)


def fair_rows_for(model: Calibrated, X: Data, Y: Data, **beside: Data) -> GivenRows:
    """The later rows that may calibrate or test the model. X may hold the groups in a column."""
    given = GivenRows.of(X, Y, model.label_names, **beside)
    fair = given.fair()
    if given.roles is not None and beside["groups"] is None:
        _require_whole_groups(given.roles, model.groups_of(parted(X).scores, None))
    return fair


@attrs.frozen(eq=False)
class _Cut:
    """Takes the same `rows` of every argument, and gives them one `index`."""

    rows: Ints
    n_rows: int
    index: pd.Index

    def of(self, table: Data, argument: str) -> Data:
        if table is None:
            return None
        scores, features = read_evidence(table, is_scores=True)
        if scores is not table:
            return with_features(self.of(scores, argument), self.of(features, "features"))
        if isinstance(table, Mapping):
            return {name: self.of(column, argument) for name, column in table.items()}
        if self._is_list_of_columns(table):
            return [self.of(column, argument) for column in table]

        table = plain(table)
        if isinstance(table, str) or not hasattr(table, "__len__"):
            raise ValueError(f"{option(argument)} must have an entry for each row.")
        n_given = table.shape[0] if hasattr(table, "shape") else len(table)
        require_rows(self.n_rows, n_given, argument)
        taken = take_rows(table, self.rows)
        if row_index(taken) is None:
            return taken
        return taken.set_axis(self.index)

    def _is_list_of_columns(self, table: Data) -> bool:
        if not isinstance(table, list | tuple) or not 0 < len(table) < self.n_rows:
            return False
        return all(np.shape(column) == (self.n_rows,) for column in table)


def _require_whole_groups(roles: Roles, groups: Data) -> None:
    keys = read_keys(groups, len(roles.is_spot_check), "groups")
    if keys is None:
        return
    split_groups = np.intersect1d(keys.index[roles.is_spot_check], keys.index[~roles.is_spot_check])
    if len(split_groups):
        raise GuaranteeError(
            f"Only some rows of the group {keys.names[split_groups[0]]!r} are spot checks. Single "
            "rows favour the large groups, so they are no fair sample of groups. Give "
            f"{option('groups')} to the backlog too, so that it flags whole groups. This table "
            f"can still be {option('train_on')}."
        )
