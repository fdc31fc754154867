"""An audit's figures as the cells of tables, for a terminal and for a page alike."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from labelsure._reports.account import Account
from labelsure._reports.findings import as_target, name_of, weakest
from labelsure._reports.lines import BAND, COUNT, LABEL, Line

_THRESHOLDS_SHOWN = 200
_IN_ORDER = (BAND, COUNT)  # These say most in their own order.


class Row(NamedTuple):
    name: str
    rows: str
    figure: str
    range: str
    target: str
    size: str
    line: Line


def rows_for(account: Account, lines: Sequence[Line], most: int) -> list[Row]:
    """Those that fare worst."""
    chosen, rows = weakest(lines)[:most], []
    if lines and lines[0].by in _IN_ORDER:
        chosen = sorted(chosen, key=lines.index)
    for line in chosen:
        name = account.places.get(line.value, line.value) if line.by == LABEL else line.value
        figures = f"{line.observed:.1%}", f"{line.low:.1%} to {line.high:.1%}"
        size = account.words.size_format.format(line.mean_size) + " or more" * (line.cut_share > 0)
        rows.append(
            Row(
                account.named(name_of(line)) if line.by == COUNT else name,
                f"{line.rows:,}",
                *(figures if line.is_telling else ("too few to tell", "")),
                "" if line.chance is None else as_target(line.target),
                size,
                line,
            )
        )
    return rows


def threshold_rows(table: "pd.DataFrame") -> tuple[list[str], list[list[str]], list[str]]:
    """The header, the first rows, and notes, which include the columns that never change."""
    notes = []
    if "applies_to" in table:
        notes.append(f"These thresholds apply to {table['applies_to'].iloc[0]}.")
    if "then" in table:
        notes.append(f"After the comparison, {table['then'].iloc[0]}.")
    table = table.drop(columns=["applies_to", "then"], errors="ignore").reset_index()
    alike = table.assign(label="every label").drop_duplicates()
    table = alike if len(alike) == len(table) // table["label"].nunique() else table
    if len(table) > _THRESHOLDS_SHOWN:
        notes.append(
            f"These are {_THRESHOLDS_SHOWN} of {len(table):,}. The model's thresholds() has all, "
            "as does audit --json."
        )
    words = {float("inf"): "infinity", float("-inf"): "minus infinity"}
    cells = table[:_THRESHOLDS_SHOWN].to_numpy().tolist()
    header = [name.replace("_", " ") for name in table.columns]
    return header, [[words.get(cell) or str(cell) for cell in row] for row in cells], notes
