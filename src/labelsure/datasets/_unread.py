"""The columns of files that nothing reads: dropping the ignored ones, and judging the others."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import attrs
import pandas as pd

from labelsure._data.left_out import all_but
from labelsure._data.pairing import quoted_names
from labelsure._tables.shapes import Ints
from labelsure.datasets._scores import may_be_scores, scored_labels
from labelsure.datasets._table import Table, frame_of


class UnreadColumns(NamedTuple):
    table: Table
    columns: list[int]
    order: Ints | None = None  # For each row of the data, its line. None takes all lines.

    def frame(self, said: Iterable[str] = ()) -> pd.DataFrame:
        """Their cells, without the columns of which the user has `said` what they are."""
        names = set(all_but(self.table.named(self.columns), said))
        columns = [j for j in self.columns if self.table.names[j] in names]
        arrays = [self.table.arrays[j] for j in columns]
        if self.order is not None:
            arrays = [cells[self.order] for cells in arrays]
        return frame_of(self.table.named(columns), arrays)


def without_ignored(table: Table, ignored: Collection[str]) -> Table:
    """As if the file did not have these columns. It adds to the table's notes."""
    dropped = set(table.present(ignored)) - {table.identifier}
    if not dropped:
        return table
    kept = [j for j in range(len(table.names)) if j not in dropped]
    position_of = {column: position for position, column in enumerate(kept)}
    names = quoted_names(table.named(sorted(dropped)))
    return attrs.evolve(
        table,
        frame=frame_of(table.named(kept), [table.arrays[j] for j in kept]),
        identifier=None if table.identifier is None else position_of[table.identifier],
        errors={position_of[j]: error for j, error in table.errors.items() if j in position_of},
        notes=[*table.notes, f"Left out, as chosen: the columns {names} of {table.path}."],
    )


def score_names(table: Table) -> list[str]:
    """The names of the columns that look like scores."""
    if table.matrix:
        return table.matrix.column_names
    return [name for j, name in enumerate(table.names) if may_be_scores(table, j)]


def labels_with_scores(table: Table, columns: Sequence[str], example: str) -> list[str]:
    """The `columns` that have scores in the table, as the true label in `example` has."""
    if not columns:
        return []
    scores = score_names(table)
    namesakes = set(scores).intersection(columns)
    return [
        name
        for name in columns
        if name in namesakes or len(scored_labels(table, [example, name], scores)) == 2
    ]
