"""Finding the row that a line of a sheet is about, though a program may have respelt its `id`."""

from collections import defaultdict
from decimal import Decimal, InvalidOperation

from labelsure import Backlog
from labelsure._cli.backlog.sheet_form import GUARD, identifier_texts
from labelsure._data.pairing import quoted_names
from labelsure._data.words import folded
from labelsure._estimators.table_form import guarded


class RowFinder:
    """Only the rows that the job has asked for can stand on a sheet."""

    def __init__(self, job: Backlog) -> None:
        rows = job.stage_.asked_rows(job.answers_)
        texts = identifier_texts(job.pile_.index[rows])
        self.row_of_identifier: dict[str, int] = dict(zip(texts, rows.tolist(), strict=True))
        self._lookalikes: dict[str | Decimal, list[str]] = defaultdict(list)
        for text in texts:
            self._lookalikes[_as_a_spreadsheet_sees(text)].append(text)

    def identifier(self, cell: str, all_cells: set[str], is_text_cell: bool) -> str:
        """The identifier that `cell` stands for. An error's text goes on after the quoted cell.

        `all_cells` are those of its column. `is_text_cell` says that its file marks it as text.
        """
        is_exact = cell in self.row_of_identifier
        if not is_exact and cell.startswith(GUARD) and cell[1:] in self.row_of_identifier:
            return cell[1:]
        # A program may turn 007 into 7, but never 7 into 007.
        if is_exact and (is_text_cell or cell.startswith(GUARD) or _has_leading_zero(cell)):
            return cell

        candidates = self._lookalikes.get(_as_a_spreadsheet_sees(cell), [])
        if is_exact and len(candidates) > 1:
            # One that stands unchanged on another line cannot be this one too.
            other_cells = all_cells - {cell}
            candidates = [text for text in candidates if other_cells.isdisjoint(_spellings(text))]
        if not candidates:
            raise ValueError("is not a row that this job has asked for. Restore its identifier")
        if len(candidates) > 1:
            raise ValueError(
                f"could be any of the rows {quoted_names(candidates)}, since spreadsheets rewrite "
                f"such identifiers. Type the right one after an apostrophe: {GUARD}{candidates[0]}"
            )
        return candidates[0]


def _spellings(identifier: str) -> tuple[str, str]:
    return identifier, guarded(identifier)


def _has_leading_zero(cell: str) -> bool:
    return cell.startswith("0") and cell[1:2].isdecimal()


def _as_a_spreadsheet_sees(text: str) -> str | Decimal:
    """One value for 007, 7 and 7.0, for 1e5 and 100000, and for a date and its midnight."""
    plain = folded(text).removesuffix(" 00:00:00")
    if "_" in plain:  # Python alone takes 1_0 for 10.
        return plain
    try:
        number = Decimal(plain)
    except InvalidOperation:
        return plain
    return number if number.is_finite() else plain
