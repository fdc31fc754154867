"""An audit's lines as the cells of a table, for a terminal and for a page alike."""

from collections.abc import Sequence

from labelsure._reports.lines import LABEL, Line


def weakest(lines: Sequence[Line], most: int) -> list[Line]:
    """Furthest and most surely below their target first."""
    return sorted(lines, key=lambda line: line.high + line.observed - 2 * line.target)[:most]


def cells(line: Line, places: dict[str, str]) -> list[str]:
    return [
        places.get(line.value, line.value) if line.by == LABEL else line.value,
        f"{line.rows:,}",
        f"{line.observed:.3f}",
        f"{line.low:.3f} to {line.high:.3f}",
        "" if line.chance is None else f"{line.target:g}",
        f"{line.mean_size:,.{1 + (line.mean_size < 1)}f}"
        + (f" ({line.cut_share:.0%} cut)" if line.cut_share else ""),
    ]
