"""A file of embeddings, and pairing its rows with those of a file of scores."""

from functools import cached_property
from typing import Self

import attrs
import numpy as np
import pandas as pd

from labelsure._data.pairing import quoted_names
from labelsure._tables.shapes import Cells, Data, Ints
from labelsure.datasets._formats import read_table
from labelsure.datasets._identifiers import (
    JoinColumns,
    comparable,
    join_columns,
    refuse_disagreement,
    with_key,
)
from labelsure.datasets._numpy_files import map_numpy
from labelsure.datasets._table import Table
from labelsure.datasets._text import PathLike, suffix_of


@attrs.frozen(eq=False, slots=False)
class EmbeddingsFile:
    """Rows are joined by identifier if both files have one, and else paired line by line."""

    table: Table
    values: Cells
    names: list[str] | None
    keys: JoinColumns
    id_name: str | None

    @classmethod
    def open(cls, path: PathLike, encoding: str, scores: Table, id_name: str | None) -> Self:
        """`scores` is the file of scores, or its first block."""
        if suffix_of(path) == ".npy":
            table = map_numpy(path)
        else:
            table = read_table(path, encoding, None, "features", id_name)
        id_parts = table.key_parts(id_name) if table.names else []
        if id_parts:
            table = with_key(table, id_name)
        keys = join_columns(_keyed(scores, id_name), table, id_name)

        if table.matrix:
            return cls(table, table.matrix.values, table.matrix.names, keys, id_name)
        taken = {keys.truth, *id_parts}
        columns = [j for j, name in enumerate(table.names) if name and j not in taken]
        if not columns:
            raise ValueError(f"{path} has no column of numbers beside its identifier.")
        return cls(table, table.numbers(columns), table.named(columns), keys, id_name)

    @property
    def is_joined(self) -> bool:
        return None not in self.keys

    @property
    def note(self) -> str:
        way = "joined by their identifier" if self.is_joined else "paired line by line"
        return f"The {self.values.shape[1]:,} features in {self.table.path} are {way}."

    def rows_for(self, scores: Table, index: pd.Index, n_before: int = 0) -> Data:
        """The features of a block of scores, which follows `n_before` other rows."""
        if self.is_joined:
            rows = self._rows_by_identifier(_keyed(scores, self.id_name))
        else:
            rows = self._rows_by_line(scores, n_before)
        features = self.values[rows]
        if not isinstance(features, np.ndarray):  # They are sparse.
            return features
        return pd.DataFrame(features, index, self.names, copy=False)

    def require_all_used(self, n_rows: int) -> None:
        """Files that are paired line by line must end together."""
        if not self.is_joined and n_rows != len(self.table):
            raise ValueError(
                f"{self.table.path} has {len(self.table):,} rows of embeddings, which is not the "
                "number of rows of scores. Give both the same rows in the same order, or give "
                "both an identifier."
            )

    def _rows_by_line(self, scores: Table, n_before: int) -> Ints:
        if scores.form == "long":
            raise ValueError(
                f"{scores.path} has several lines for each row, so {self.table.path} needs a "
                "column with the same identifiers."
            )
        n_rows = n_before + len(scores)
        if n_rows > len(self.table):
            self.require_all_used(n_rows)
        rows = np.arange(n_before, n_rows)
        if self.keys.truth is not None:
            features = set(range(len(self.table.names))) - {self.keys.truth}
            refuse_disagreement(scores, self.table, rows, features)
        return rows

    def _rows_by_identifier(self, scores: Table) -> Ints:
        assert self.keys.data is not None
        identifiers = scores.texts(self.keys.data)
        rows = self._identifiers.get_indexer(pd.Index(identifiers, dtype=object))
        if (rows < 0).any() and self._respelt_identifiers.is_unique:
            rows = self._respelt_identifiers.get_indexer(pd.Index(comparable(identifiers)))
        lacking = [identifiers[row] for row in np.flatnonzero(rows < 0)]
        if lacking:
            raise ValueError(
                f"{self.table.path} has no embedding for {quoted_names(lacking)}. Add a line for "
                "each. One with empty cells sends its row to a person."
            )
        return np.asarray(rows)

    @cached_property
    def _identifiers(self) -> pd.Index:
        assert self.keys.truth is not None
        identifiers = pd.Index(self.table.texts(self.keys.truth), dtype=object)
        if not identifiers.is_unique:
            repeated = identifiers[identifiers.duplicated()][0]
            raise ValueError(
                f"The identifier {repeated!r} repeats in {self.table.path}. Keep one line for each."
            )
        return identifiers

    @cached_property
    def _respelt_identifiers(self) -> pd.Index:
        return pd.Index(comparable(self._identifiers.tolist()), dtype=object)


def _keyed(scores: Table, id_name: str | None) -> Table:
    """With one column for an identifier that has several, unless it has that already."""
    if id_name in scores.names:
        return scores
    return with_key(scores, id_name)
