"""The result of an audit, as text, a page and a data frame."""

import os

import pandas as pd

from labelsure._reports import page
from labelsure._reports.account import USUAL_TITLE
from labelsure._reports.lines import LABEL, SUBSETS, Line
from labelsure._reports.result import Result
from labelsure._reports.tables import rows_for
from labelsure._runtime.atomic import replacing, require_writable

_LINES_SHOWN = 12


class Audit(Result):
    """How a model did on test rows. Made by `audit`; it prints as a table.

    A notebook shows the page of `to_html`.

    Attributes
    ----------
    outcome : {"passed", "failed", "inconclusive"}
        It fails if the rows show that a promise is broken. It is inconclusive if they cannot tell:
        they are too few, are not new to the model, or are in strata that it has never seen.
    passed : bool
        Whether `outcome` is "passed".
    promise : str
        What the model guarantees, in plain words.
    findings : tuple of str
        A sentence for each such fault, and for each shortfall that chance cannot explain. A model
        that keeps its promise shows a shortfall in at most 1% of audits.
    cautions : tuple of str
        The labels and subgroups that fare worse than the level, which promised them nothing.
    warnings : tuple of str
        What the model warned of while it answered.
    measure : str
        What the guarantee is about, such as "coverage" or "recall".
    unit : str
        What a size counts: label-sets, undecided labels, predicted labels or reviews.
    lines : tuple
        One record per subset of the rows, with the columns of `to_frame`.
    n_rows : int
        The number of rows checked.
    mean_size, median_size : float
        Of an answer. They are lower bounds if `cut_share` is not 0.
    empty_share : float
        The share of answers of size 0.
    cut_share : float
        The share of rows that the search budget cut.
    """

    def to_frame(self) -> "pd.DataFrame":
        """One line per subset of the rows.

        `by` and `value` name the subset. `low` and `high` are a 95% interval around `observed`.
        `chance`, for the lines that are tested, is the probability of doing this badly by chance.
        Under risk control, a label's line has that label's own recall or precision. Under
        selection, it is about the accepted rows that have the label, and its `mean_size` is the
        share of all the rows with that label that are reviewed.
        """
        return pd.DataFrame(self.lines, columns=Line._fields).astype({"chance": float})

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Write the full report as one self-contained page, and return its text.

        Parameters
        ----------
        path : path-like, optional
            The file to write.
        """
        if path is not None:
            require_writable(path)
        text = page.render(self, is_whole=True)
        if path is not None:
            with replacing(path, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
        return text

    def _repr_html_(self) -> str:
        return page.render(self, is_whole=False)

    def __repr__(self) -> str:
        account, survey = self._account, self._survey
        sentences = [
            f"{account.title}, {survey.date}" if account.title != USUAL_TITLE else "",
            account.headline(self.outcome),
            " ".join(account.results),
            *self._first_findings,
            f"Promise: {self.promise}",
            f"Cost: {account.cost}",
            *(f"Caution: {caution}" for caution in self.cautions),
            *(f"Warning: {own}" for own in self.warnings if own not in self.findings),
            f"Next: {' '.join(self._steps)}",
        ]
        return "\n".join([*filter(None, sentences), "", *self._table()])

    def _table(self) -> list[str]:
        account, notes = self._account, []
        titles = account.row_name, self.measure, "likely range", "target", account.words.size_title
        table = [("by", "", *titles)]
        for by in SUBSETS:
            lines = [line for line in self.lines if line.by == by]
            table += [(by, *row[:-1]) for row in rows_for(self, lines, _LINES_SHOWN)]
            if len(lines) > _LINES_SHOWN:
                notes.append(f"By {by}, these are the {_LINES_SHOWN} weakest of {len(lines):,}.")
        if account.label_measure != self.measure and any(line.by == LABEL for line in self.lines):
            notes.append(f"Each label's figure is its {account.label_measure}.")
        if any(line.chance is None for line in self.lines):
            notes.append("Nothing is promised for the lines without a target.")
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "  ".join(
            f"{{:{side}{width}}}" for side, width in zip("<<>>>>>", widths, strict=True)
        )
        return [*(layout.format(*row) for row in table), *notes]
