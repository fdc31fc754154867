"""A backlog's finished table in a file."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from labelsure._data.finished_table import Roles, role_columns
from labelsure._tables.shapes import Ints
from labelsure.datasets._table import Table
from labelsure.datasets._unread import score_names, without_ignored


class TruthFile(NamedTuple):
    """`table` lacks the columns that gave the `roles`, which are None for an ordinary file."""

    table: Table
    roles: Roles | None

    @classmethod
    def of(cls, truth: Table, scores: Table) -> "TruthFile":
        scored: Sequence[str] = ()
        if truth.present(["spot_check"]):  # It may be a label.
            scored = score_names(scores)
        columns = role_columns(truth.frame, scored)
        if columns is None:
            return cls(truth, None)
        table = attrs.evolve(without_ignored(truth, columns.names), notes=truth.notes)
        return cls(table, columns.roles)

    def roles_of(self, lines: Ints | None) -> Roles | None:
        """For the rows of the data, given the line of each. None says that a row has several."""
        if self.roles is None:
            return None
        if lines is None:
            raise ValueError(
                f"{self.table.path} says who tagged each row, so it must have one line for each "
                "row. Give the file as labelsure backlog result wrote it."
            )
        return self.roles.take(lines)
