"""Numbers and words as spreadsheets write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable

TRUTH_VALUES = dict.fromkeys(["0", "0.0", "false", "no", "f", "n"], 0.0)
TRUTH_VALUES |= dict.fromkeys(["1", "1.0", "true", "yes", "t", "y"], 1.0)
MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "<na>"}
NO_NUMBER = MISSING | {"none"}  # Among words, "none" is a word.

_ZERO_OR_ONE = re.compile(r"(?:-?(0)|(1))(?:[.,]0+)?(?:e[+-]?0+)?")
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
# Three digits after the only mark: 1,234 is a thousand in one country and about one in the next.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SHAPES = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_SPELLING = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " "})


def folded(cell: str) -> str:
    """One spelling for all that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", cell).casefold().split())


def _tidy(cell: str) -> str:
    text = cell.lower().translate(_SPELLING).strip().removesuffix("%").rstrip()
    return re.sub("[ '\u2019]", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves, if it does."""
    fitting = [mark for mark, shape in _SHAPES.items() if shape.fullmatch(_tidy(cell))]
    return fitting[0] if len(fitting) == 1 and is_number(cell) else None


def is_number(cell: str) -> bool:
    text = _tidy(cell)
    has_digits = re.match(r"[+-]?[.,]?\d", text)
    return bool(has_digits) and any(shape.fullmatch(text) for shape in _SHAPES.values())


def to_number(cell: str, mark: str | None, doubtful: str) -> float:
    """A missing value is NaN.

    `mark` is the file's decimal mark, if it is known. If not, those in `doubtful` may mark
    thousands instead.
    """
    text = _tidy(cell)
    if text in NO_NUMBER:
        return float("nan")
    if text in ("inf", "-inf"):
        return float(text)
    if not is_number(cell):
        raise ValueError("is not a number")
    if mark is None and _AMBIGUOUS.fullmatch(text) and text[-4] in doubtful:
        raise ValueError(
            f"is ambiguous: {text[-4]!r} may mark decimals or thousands. Save the file without "
            "thousands marks, and with more or fewer decimals than three"
        )
    mark = mark or decimal_mark(cell) or "."
    if not _SHAPES[mark].fullmatch(text):
        raise ValueError(f"does not use the decimal mark {mark!r}, as the rest of the file does")
    text = text.replace("," if mark == "." else ".", "").replace(",", ".")
    return float(text) / 100 if cell.strip().endswith("%") else float(text)


def plainly(cell: str) -> str:
    """In lower case, with 1.00 and 1E+00 as 1, and likewise for 0."""
    number = _ZERO_OR_ONE.fullmatch(cell := cell.lower())
    return number[1] or number[2] if number else cell


def is_yes_or_no(cells: Iterable[str]) -> bool:
    """A single letter counts only beside its opposite: N and T could be anything."""
    words = set(map(plainly, cells)) - MISSING
    if words.isdisjoint("ynft"):
        return words <= TRUTH_VALUES.keys()
    return words <= {"y", "n", "yes", "no"} or words <= {"t", "f", "true", "false"}


def is_words(cells: Collection[str]) -> bool:
    has_a_word = any(cell.lower() not in NO_NUMBER for cell in cells)
    return has_a_word and not any(map(is_number, cells)) and not is_yes_or_no(cells)


def is_free_text(cells: Collection[str]) -> bool:
    """Sentences, and not the names of categories, which are short or repeat."""
    filled = [cell for cell in cells if cell]
    # Chinese, Japanese and Thai put no spaces between words of about two characters.
    words = re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|\S*[^\W\d_]\S*", " ".join(filled))
    length, distinct = len(words) / max(1, len(filled)), len(set(filled))
    if distinct > len(filled) / 2:
        return distinct > 1 and length >= (1.5 if distinct > 20 else 3)
    return distinct > 1 and length >= (2 if distinct > 100 else 6)
