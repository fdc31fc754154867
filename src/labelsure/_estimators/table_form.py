"""How a kind of answer is written as CSV and JSON."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._runtime.spreadsheets import as_text
from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Cells, Data


@attrs.frozen(eq=False)
class TableForm:
    """For an (n, d) table of 0 and 1, unless a subclass says otherwise."""

    label_names: tuple[str, ...]
    takes_new_labels: bool = False  # It treats labels alike, even those that it has never met.
    needs_whole_file: bool = False  # A row's answer depends on the rest of its batch.

    def header(self, answer: Cells) -> list[str]:
        return ["label"] if sparse.issparse(answer) else list(self.label_names)

    def lines(self, answer: Cells) -> Iterator[Sequence[Sequence[object]]]:
        """For each row, its lines of CSV cells: if it is sparse, one per label."""
        if not sparse.issparse(answer):
            return ([row] for row in answer.tolist())
        return ([[as_text(name)] for name in row or [""]] for row in self.named_cells(answer))

    def text(self, answer: Cells, keys: Sequence[str]) -> Iterator[str]:
        """The lines as CSV, each after its row's key."""
        for key, lines in zip(keys, self.lines(answer), strict=True):
            yield "".join(f"{key},{','.join(map(str, line))}\r\n" for line in lines)

    def records(self, answer: Cells) -> Iterator[dict[str, object]]:
        """For each row, its JSON object."""
        return ({"labels": list(row)} for row in self.named_cells(answer))

    def frame(self, answer: Cells) -> pd.DataFrame:
        """A line per row: under each label its value or, if that would be huge, as in JSON."""
        if isinstance(answer, np.ndarray):
            return pd.DataFrame(answer, columns=list(self.label_names))
        return pd.DataFrame(list(self.records(answer)))

    def named_cells(self, answer: Cells) -> Iterator[dict[str, int]]:
        """For each row, its values other than 0."""
        cells = as_sparse(answer)
        names, values = [self.label_names[j] for j in cells.indices.tolist()], cells.data.tolist()
        for start, end in pairwise(cells.indptr.tolist()):
            yield dict(zip(names[start:end], values[start:end], strict=True))


def own_column(name: str, label_names: Collection[str]) -> str:
    """The name of a column that we add, which gives way to a label's."""
    return own_column(f"row_{name}", label_names) if name in label_names else name


def beside(frame: pd.DataFrame, **columns: Data) -> pd.DataFrame:
    named = {own_column(name, frame.columns): values for name, values in columns.items()}
    return pd.concat([frame, pd.DataFrame(named)], axis=1)
