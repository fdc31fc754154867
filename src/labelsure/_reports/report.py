"""The result of an audit, as text, HTML and a data frame."""

import html
from typing import TYPE_CHECKING, NamedTuple

import attrs

from labelsure._contracts.extras import import_extra

if TYPE_CHECKING:
    import pandas as pd

_LINES_SHOWN = 12
_KINDS = ("overall", "stratum", "number of labels", "label")


class Line(NamedTuple):
    by: str
    value: str
    rows: int
    observed: float
    low: float
    high: float
    target: float
    mean_size: float
    median_size: float
    cut_share: float
    chance: float | None


@attrs.frozen(repr=False, kw_only=True)
class Audit:
    """How a model did on test rows. Made by `audit`; it prints as a table.

    Attributes:
        measure: What the guarantee is about: "coverage", "recall" or "precision".
        unit: What a size counts: label-sets, undecided labels or predicted labels.
        lines: One record per subset of the rows, with the columns of `to_frame`.
        findings: A sentence for each shortfall that chance cannot explain. On exchangeable rows,
            there is one in at most 1% of audits.
        n_rows: The number of rows checked.
        mean_size: The mean size of an answer; a lower bound if `cut_share` is not 0.
        median_size: The median.
        empty_share: The share of answers of size 0.
        cut_share: The share of rows that the search budget cut.
    """

    measure: str
    unit: str
    lines: tuple[Line, ...]
    findings: tuple[str, ...]
    n_rows: int
    mean_size: float
    median_size: float
    empty_share: float
    cut_share: float

    def to_frame(self) -> "pd.DataFrame":
        """One line per subset of the rows.

        `by` and `value` name the subset. `low` and `high` are a 95% interval around `observed`.
        `chance`, for the lines that are tested, is the probability of doing this badly by chance.
        """
        frame = import_extra("pandas", "frames").DataFrame(self.lines, columns=Line._fields)
        return frame.astype({"chance": float})

    def _heading(self) -> list[str]:
        fine = f"{self.measure.capitalize()} is no lower than chance can explain."
        sizes = (
            f"{self.unit.capitalize()} per row: mean {self.mean_size:,.1f}, median "
            f"{self.median_size:,g}; none in {self.empty_share:.1%} of rows"
        )
        cut = f"; {self.cut_share:.1%} of rows cut" if self.unit == "label-sets" else ""
        findings = list(self.findings[:_LINES_SHOWN])
        if len(self.findings) > _LINES_SHOWN:
            findings.append(f"{len(self.findings) - _LINES_SHOWN} more findings are not shown.")
        nothing = [] if self.lines else [f"No row has a {self.measure}."]
        return [
            f"Audit of {self.n_rows:,} rows.",
            *(findings or nothing or [fine]),
            f"{sizes}{cut}.",
        ]

    def _table(self) -> tuple[list[list[str]], list[str]]:
        """The cells, header first, and the notes below them."""
        table = [["by", "value", "rows", self.measure, "95% interval", "target", "mean size"]]
        notes = []
        for kind in _KINDS:
            lines = [line for line in self.lines if line.by == kind]
            if len(lines) > _LINES_SHOWN:
                notes.append(
                    f"By {kind}, the {_LINES_SHOWN} worst of {len(lines)}; to_frame() has all."
                )
                worst = sorted(lines, key=lambda line: line.high - line.target)[:_LINES_SHOWN]
                lines = [line for line in lines if line in worst]
            table += map(_cells, lines)
        if any(line.chance is None for line in self.lines):
            notes.append("Nothing is guaranteed for the lines without a target.")
        return table, notes

    def __repr__(self) -> str:
        table, notes = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "  ".join(
            f"{{:{side}{width}}}" for side, width in zip("<<>>>>>", widths, strict=True)
        )
        rows = [layout.format(*row) for row in table]
        return "\n".join([*self._heading(), "", *rows, *notes])

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        (header, *body), notes = self._table()
        rows = "".join(f"<tr>{tagged('td', row)}</tr>" for row in body)
        # Without these classes, a notebook would typeset a name that holds dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("p", self._heading())}'
            f"<table><tr>{tagged('th', header)}</tr>{rows}</table>{tagged('p', notes)}</div>"
        )


def _cells(line: Line) -> list[str]:
    return [
        line.by,
        line.value,
        f"{line.rows:,}",
        f"{line.observed:.3f}",
        f"{line.low:.3f} to {line.high:.3f}",
        "" if line.chance is None else f"{line.target:g}",
        f"{line.mean_size:,.1f}" + (f" ({line.cut_share:.0%} cut)" if line.cut_share else ""),
    ]
