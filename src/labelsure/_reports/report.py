"""The result of an audit, as text, a page and a data frame."""

import os

import pandas as pd

from labelsure._reports import page
from labelsure._reports.lines import LABEL, SUBSETS, Line
from labelsure._reports.result import Result
from labelsure._reports.tables import cells, weakest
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
        Under risk control, a label's line has that label's own recall or precision.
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
        text = page.document(self)
        if path is not None:
            with replacing(path, "w", encoding="utf-8", errors="replace") as file:
                file.write(text)
        return text

    def _repr_html_(self) -> str:
        return page.body(self)

    def __repr__(self) -> str:
        table = [["by", "value", "rows", self.measure, "95% interval", "target", "mean size"]]
        notes = []
        for by in SUBSETS:
            lines = [line for line in self.lines if line.by == by]
            if len(lines) > _LINES_SHOWN:
                notes.append(
                    f"By {by}, the {_LINES_SHOWN} worst of {len(lines)}; to_frame() has all."
                )
                lines = weakest(lines, _LINES_SHOWN)
            table += [[by, *cells(line, self._survey.places)] for line in lines]
        if self._label_measure != self.measure and any(line.by == LABEL for line in self.lines):
            notes.append(f"A label's line has its {self._label_measure}.")
        if any(line.chance is None for line in self.lines):
            notes.append("Nothing is guaranteed for the lines without a target.")
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "  ".join(
            f"{{:{side}{width}}}" for side, width in zip("<<>>>>>", widths, strict=True)
        )
        result = self.outcome if self.passed else self.outcome.upper()
        heading = [
            f"Audit of {self._survey.counts}: {result}.",
            f"Promise: {self.promise}",
            *self._verdict(),
            *(f"Caution: {caution}" for caution in self.cautions),
            *(f"Warning: {warning}" for warning in self.warnings),
            f"{self._cost}.",
        ]
        return "\n".join([*heading, "", *(layout.format(*row) for row in table), *notes])
