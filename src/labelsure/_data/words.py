"""What the cells of a data frame say: yes and no, nothing, a probability, or words."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

TRUTH_VALUES = dict.fromkeys(["0", "0.0", "false", "no", "f", "n"], 0.0)
TRUTH_VALUES |= dict.fromkeys(["1", "1.0", "true", "yes", "t", "y"], 1.0)
MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "<na>"}
NO_NUMBER = MISSING | {"none"}  # Among words, "none" is a word.

_ZERO_OR_ONE = re.compile(r"(?P<digit>-?0|1)(?:[.,]0+)?(?:e[+-]?0+)?")

# So many cells settle what most columns hold, which saves reading the rest of a large table.
_FIRST_CELLS = 50


def folded(cell: str) -> str:
    """One spelling for all that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", cell).casefold().split())


def plainly(cell: str) -> str:
    """In lower case, with 1.00 and 1E+00 as 1, and likewise for 0."""
    cell = cell.lower()
    number = _ZERO_OR_ONE.fullmatch(cell)
    if number:
        return number["digit"].removeprefix("-")
    return cell


def is_yes_or_no(cells: Iterable[str]) -> bool:
    """Whether every cell says 0 or 1 in some words, or is missing."""
    words = set(map(plainly, cells)) - MISSING
    if words.isdisjoint("ynft"):
        return words <= TRUTH_VALUES.keys()
    # A single letter counts only among its own kind: N beside T could be anything.
    return words <= {"y", "n", "yes", "no"} or words <= {"t", "f", "true", "false"}


def as_texts(column: pd.Series) -> list[str]:
    """The cells as a CSV file would have them. A missing one is empty."""
    texts = column.astype(str)
    if column.dtype.kind == "f":
        texts = texts.str.removesuffix(".0")
    return list(texts.str.strip().where(column.notna(), ""))


def holds_only_0_and_1(column: pd.Series) -> bool:
    """Whether it says only yes and no, in numbers or in words, or nothing."""
    return _column_is_yes_or_no(column.iloc[:_FIRST_CELLS]) and _column_is_yes_or_no(column)


def _column_is_yes_or_no(column: pd.Series) -> bool:
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
    return is_yes_or_no(set(as_texts(column)))


def holds_probabilities(column: pd.Series) -> bool:
    """Whether it looks like numbers from 0 to 1, and not like 0 and 1 alone."""
    if column.dtype.kind != "f" or holds_only_0_and_1(column):
        return False
    return bool(column.iloc[:_FIRST_CELLS].dropna().between(0, 1).all())


def holds_only_words(column: pd.Series) -> bool:
    """Whether it has some text, which is neither a number nor yes or no."""
    if column.dtype.kind in "biuf" or holds_only_0_and_1(column):
        return False
    numbers = pd.to_numeric(as_texts(column), errors="coerce")
    return bool(pd.isna(numbers).all())
