"""Numbers and words as spreadsheets write them."""

import re

TRUTH_VALUES = dict.fromkeys(["0", "0.0", "false", "no", "f", "n"], 0.0)
TRUTH_VALUES |= dict.fromkeys(["1", "1.0", "true", "yes", "t", "y"], 1.0)
MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"}

_SPELLING = str.maketrans({"\u2212": "-", "\u00a0": None, "\u202f": None, " ": None, "'": None})
# Three digits after the only mark: 1,234 is a thousand in one country and about one in the next.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SHAPES = {
    ".": re.compile(r"[+-]?(\d*|\d{1,3}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|\d{1,3}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}


def _tidy(cell: str) -> str:
    return cell.strip().lower().translate(_SPELLING).removesuffix("%")


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves, if it does."""
    text = _tidy(cell)
    fitting = [mark for mark, shape in _SHAPES.items() if shape.fullmatch(text)]
    if len(fitting) == 2 and text.lstrip("+-").startswith("0") and not text.isdigit():
        return "," if "," in text else "." if "." in text else None
    return fitting[0] if len(fitting) == 1 else None


def is_number(cell: str) -> bool:
    text = _tidy(cell)
    return any(map(str.isdigit, text)) and any(shape.fullmatch(text) for shape in _SHAPES.values())


def to_number(cell: str, mark: str | None, doubtful: str) -> float:
    """A missing value is NaN.

    `mark` is the file's decimal mark, if it is known. If not, those in `doubtful` may mark
    thousands instead.
    """
    text = _tidy(cell)
    if text in MISSING:
        return float("nan")
    if text in TRUTH_VALUES:
        return TRUTH_VALUES[text]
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
    number = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    return number / 100 if cell.strip().endswith("%") else number


def is_words(cells: list[str]) -> bool:
    words = {cell.lower() for cell in cells} - MISSING
    return not any(map(is_number, words)) and not words <= TRUTH_VALUES.keys()


def is_binary(cells: list[str]) -> bool:
    return all(cell.lower() in TRUTH_VALUES for cell in cells)
