"""Finding the character that parts the cells of a CSV file."""

import csv
from collections.abc import Sequence

import attrs

from labelsure.datasets._sheet import Record, filled_records, first_full_row

# Where two fit a file equally well, the earlier is taken: it is the rarer inside a cell.
SEPARATORS = "\t;,|"


@attrs.frozen
class Split:
    """A file's first lines, as one separator parts them."""

    separator: str
    records: list[Record]
    header: Record

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> "Split":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        records = filled_records(Record(reader.line_num, cells) for cells in reader)
        return cls(separator, records, first_full_row(records))


def best_split(lines: Sequence[str], separators: str, names: Sequence[str] | None) -> Split:
    """By the likeliest of `separators`. `names` are the columns, if the user gave them."""

    def faults(split: Split) -> tuple[int, ...]:
        n_columns = len(split.header.cells)
        fits = n_columns == len(names) if names else n_columns > 1
        return not fits, split.header.line, SEPARATORS.index(split.separator)

    return min((Split.of(lines, separator) for separator in separators), key=faults)
