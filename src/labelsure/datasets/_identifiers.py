"""Finding the column that identifies a row, and joining two files by it."""

import re
from collections import Counter

from labelsure.datasets._cells import is_binary, is_words
from labelsure.datasets._names import Header, shown
from labelsure.datasets._sheet import Record, Sheet, texts


def identifier_of(sheet: Sheet, rows: list[Record], name: str | None) -> int | None:
    if name is not None:
        return sheet.column(name)
    if (column := Header(sheet.names).find("id")) is not None:
        return column
    first = texts(rows, 0)
    if not sheet.names[0]:
        return 0 if any(first) else None
    looks_like_one = is_words(first) or re.search(r"[_ ]id$", sheet.names[0], re.IGNORECASE)
    return 0 if looks_like_one and len(set(first)) == len(first) else None


def shared_key(
    data: Sheet, rows: list[Record], truth: Sheet, truth_rows: list[Record], name: str | None
) -> tuple[int, int] | None:
    """A column of each file that hold the same distinct values; in `data`, `name` if it is given.

    Numbers may coincide, as two row counts do, so their columns must also share a name.
    """
    candidates = range(len(data.names)) if name is None else [data.column(name)]
    for key, key_name in enumerate(truth.names):
        cells = texts(truth_rows, key)
        if not key_name or len(values := set(cells)) < len(cells) or is_binary(cells):
            continue
        for column in candidates:
            if (
                rows[0].cells[column].strip() in values
                and set(texts(rows, column)) == values
                and (name or is_words(cells) or data.names[column].lower() == key_name.lower())
            ):
                return column, key
    return None


def joined_order(ids: list[str], keys: list[str]) -> list[int]:
    """The position in `keys` of each of `ids`."""
    if ids == keys:
        return list(range(len(ids)))
    for side in keys, ids:
        if repeated := [key for key, count in Counter(side).items() if count > 1]:
            raise ValueError(f"The files cannot be joined: the identifier {repeated[0]!r} repeats.")
    if unmatched := sorted(set(keys) ^ set(ids)):
        raise ValueError(f"These identifiers are in only one of the two files: {shown(unmatched)}.")
    position = {key: row for row, key in enumerate(keys)}
    return [position[key] for key in ids]
