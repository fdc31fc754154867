"""Numbers and words as spreadsheets write them."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._data.words import NO_NUMBER, TRUTH_VALUES, folded, is_yes_or_no
from labelsure._tables.shapes import Floats

_STARTS_AS_A_NUMBER = re.compile(r"[+-]?[.,]?\d")
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
# Three digits after the only mark: 1,234 is a thousand in one country and about one in the next.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
# What a number looks like under each decimal mark. The other mark may then part thousands.
_NUMBER_WITH_MARK = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_THOUSANDS_MARK = {".": ",", ",": "."}
# The typographer's minus sign, and spaces that do not break.
_TO_ASCII = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " "})
# Chinese, Japanese and Thai put no spaces between words of about two characters.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|\S*[^\W\d_]\S*")


class CellError(ValueError):
    """A cell that is no number. `fault` goes on with a sentence that starts with the cell."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row = row
        self.fault = fault


@attrs.define
class Notation:
    """How a file writes its numbers.

    `mark` is its decimal mark, once a cell has proved it. Until then, the marks in `doubtful` may
    part thousands instead.
    """

    mark: str | None = None
    doubtful: str = ","

    def learn_from(self, cells: Iterable[object]) -> None:
        """Take the decimal mark from the first text that proves one, unless it is known."""
        if self.mark is not None:
            return
        for cell in cells:
            if isinstance(cell, str) and ("." in cell or "," in cell):
                self.mark = decimal_mark(cell)
                if self.mark is not None:
                    return

    def numbers(
        self, cells: NDArray[Any], words: bool = False, missing: Collection[str] = ()
    ) -> NDArray[Any]:
        """A column as numbers. Cells that are numbers already stay as they are.

        With `words`, yes and no are numbers too. A text that says one of `missing` is NaN.
        """
        if cells.dtype != object:
            return cells
        if not words and self._reads_as_python_does(cells):
            with suppress(ValueError):  # The slower way below names the cell at fault.
                return np.where(cells == "", "nan", cells).astype(np.float64)

        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        values: Floats = np.empty(len(distinct))
        for code, cell in enumerate(distinct):
            try:
                values[code] = self._value(cell, words, missing)
            except ValueError as error:
                first_row = int(np.argmax(codes == code))
                raise CellError(first_row, str(error)) from None
        return np.asarray(values[codes])

    def _reads_as_python_does(self, cells: NDArray[Any]) -> bool:
        """Whether all cells are texts, with no character that `float` would take otherwise."""
        if pd.api.types.infer_dtype(cells, skipna=False) != "string":
            return False
        point_is_decimal = self.mark == "." or (self.mark is None and "." not in self.doubtful)
        other_character = r"[^-+0-9eE.]" if point_is_decimal else r"[^-0-9]"
        return not re.search(other_character, "".join(cells))

    def _value(self, cell: str | float, words: bool, missing: Collection[str]) -> float:
        if not isinstance(cell, str):
            return cell
        word = folded(cell)
        if not word or word in missing:
            return np.nan
        if words and word in TRUTH_VALUES:
            return TRUTH_VALUES[word]
        return self._parse(cell)

    def _parse(self, cell: str) -> float:
        text = _tidy(cell)
        if text in NO_NUMBER:
            return np.nan
        if text in ("inf", "-inf"):
            return float(text)
        if not is_number(cell):
            raise ValueError("is not a number")

        ambiguous = _AMBIGUOUS.fullmatch(text)
        if self.mark is None and ambiguous and ambiguous["mark"] in self.doubtful:
            raise ValueError(
                f"is ambiguous: {ambiguous['mark']!r} may mark decimals or thousands. Save the "
                "file without thousands marks, and with more or fewer decimals than three"
            )
        mark = self.mark or decimal_mark(cell) or "."
        if not _NUMBER_WITH_MARK[mark].fullmatch(text):
            raise ValueError(
                f"does not use the decimal mark {mark!r}, as the rest of the file does"
            )

        digits = text.replace(_THOUSANDS_MARK[mark], "")
        value = float(digits.replace(",", "."))
        if cell.strip().endswith("%"):
            return value / 100
        return value


def _tidy(cell: str) -> str:
    """In lower case, without a percent sign, and without spaces or apostrophes among digits."""
    text = cell.lower().translate(_TO_ASCII).strip()
    text = text.removesuffix("%").rstrip()
    if _SPACED_THOUSANDS.fullmatch(text):
        return re.sub("[ '\u2019]", "", text)
    return text


def _possible_marks(cell: str) -> list[str]:
    """The decimal marks under which this cell is a number."""
    text = _tidy(cell)
    if not _STARTS_AS_A_NUMBER.match(text):
        return []
    return [mark for mark, number in _NUMBER_WITH_MARK.items() if number.fullmatch(text)]


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves, if it does."""
    marks = _possible_marks(cell)
    if len(marks) == 1:
        return marks[0]
    return None


def is_number(cell: str) -> bool:
    return bool(_possible_marks(cell))


def is_words(cells: Collection[str]) -> bool:
    """Whether there are words in it, other than yes and no, and no number."""
    if all(cell.lower() in NO_NUMBER for cell in cells):
        return False
    return not any(map(is_number, cells)) and not is_yes_or_no(cells)


def is_free_text(cells: Collection[str]) -> bool:
    """Whether these are sentences, and not the names of categories, which are short or repeat."""
    filled = [cell for cell in cells if cell]
    n_distinct = len(set(filled))
    if n_distinct < 2:
        return False
    n_words = len(_WORD.findall(" ".join(filled)))
    return n_words / len(filled) >= _fewest_words_of_free_text(n_distinct, len(filled))


def _fewest_words_of_free_text(n_distinct: int, n_cells: int) -> float:
    """Per cell, on average. The more the cells vary, the less their length has to show."""
    seldom_repeat = n_distinct > n_cells / 2
    if seldom_repeat and n_distinct > 20:
        return 1.5
    if seldom_repeat:
        return 3
    if n_distinct > 100:
        return 2
    return 6
