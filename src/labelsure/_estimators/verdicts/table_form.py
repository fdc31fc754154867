"""Verdicts in words."""

from collections.abc import Iterator, Sequence

import attrs
from scipy import sparse

from labelsure._estimators.table_form import TableForm
from labelsure._runtime.spreadsheets import as_text
from labelsure._tables.shapes import Cells

WORDS = {1: "present", 0: "absent", -1: "undecided", -2: "neither"}


@attrs.frozen(eq=False)
class VerdictTable(TableForm):
    """A sparse answer does not list its absent labels."""

    split_undecided: bool = False

    def header(self, answer: Cells) -> list[str]:
        return ["label", "verdict"] if sparse.issparse(answer) else list(self.label_names)

    def lines(self, answer: Cells) -> Iterator[Sequence[Sequence[object]]]:
        if not sparse.issparse(answer):
            return ([list(map(WORDS.get, row))] for row in answer.tolist())
        rows = self.named_cells(answer)
        return ([[as_text(k), WORDS[v]] for k, v in row.items()] or [["", ""]] for row in rows)

    def records(self, answer: Cells) -> Iterator[dict[str, object]]:
        shown = [1, *[0] * (not sparse.issparse(answer)), -1, *[-2] * self.split_undecided]
        for row in self.named_cells(answer):
            names = row if sparse.issparse(answer) else self.label_names
            yield {WORDS[v]: [name for name in names if row.get(name, 0) == v] for v in shown}
