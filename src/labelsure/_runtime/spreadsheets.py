"""Cells of a CSV file that a spreadsheet shows as they were written."""

import re

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
# What a spreadsheet would run as a formula, or rewrite as a number, date or truth value.
_NOT_KEPT_AS_TEXT = re.compile(
    r"""\s*[=+\-@'\uff1d\uff0b\uff0d\uff20].* | [\t\r].*
    | (?!(0|[1-9]\d{0,10})$) [\d.,$(] [\d\s.,:/%()+\-e]* ([ap]m)?
    | (\d+[\s/-]?)? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* [\s/-]?\d+
    | \d+[\s/-]? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* | true | false""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def as_text(cell: str) -> str:
    """A user's own text, ready to write."""
    return quoted(f"'{cell}" if _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell)
