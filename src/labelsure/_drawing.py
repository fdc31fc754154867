"""The matplotlib parts that the functions of `labelsure.plots` share. Sizes are in inches."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from labelsure._estimators.base import CalibratedEstimator
from labelsure._runtime.extras import import_extra
from labelsure._tables.shapes import Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# The values of a grid's cells are -1, 0 and 1, and these are their colours in that order.
_UNDECIDED = -1
_PRESENT = 1
_COLOURS = {"undecided": "#f0b429", "absent": "#ececec", "present": "#1f5fa8"}

# Past these, names crowd the plot, columns are illegible, and lines between rows hide the cells.
_LONGEST_NAME = 28
_MOST_COLUMNS = 40
_MOST_RULED_ROWS = 50

# A grid's figure grows with its cells and with the slanted names under them, up to so many rows.
_CELL_SIZE = 0.24
_HEIGHT_PER_CHARACTER = 0.06
_MOST_FULL_SIZE_ROWS = 25
_MARGIN_WIDTH = 1.2
_MARGIN_HEIGHT = 1.3
_LEAST_WIDTH = 4.5

# An axis runs to this multiple of its automatic top, which leaves room for annotations.
_HEADROOM = 1.15
# A logarithmic axis that spans less than this ratio has too few powers of ten to read it by.
_NARROW_LOG_RANGE = 100


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The user's axes, or else those of a new figure of this size."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plots")
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    return ax


def plain_text(name: object) -> str:
    """A user's name as plain text of a legible length. Dollar signs would start a formula."""
    text = str(name)
    if len(text) > _LONGEST_NAME:
        half = _LONGEST_NAME // 2
        start = text[:half]
        end = text[-(half - 1) :]
        text = f"{start}…{end}"
    return text.replace("$", r"\$")


def show_percentages(axis: "Axis") -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def start_at_zero_with_headroom(ax: "Axes") -> None:
    _, top = ax.get_ylim()
    ax.set_ylim(0, _HEADROOM * top)


def show_counts_on_log_scale(ax: "Axes") -> None:
    """Make the y axis logarithmic, with plain numbers. A narrow one also names 2, 5, 20, 50..."""
    ax.set_yscale("log")
    bottom, top = ax.get_ylim()
    is_narrow = top < _NARROW_LOG_RANGE * bottom

    def major_label(count: float, position: float) -> str:
        return f"{count:,.10g}"

    def minor_label(count: float, position: float) -> str:
        leading_digit = f"{count:e}"[0]
        if is_narrow and leading_digit in ("2", "5"):
            return major_label(count, position)
        return ""

    ax.yaxis.set_major_formatter(major_label)
    ax.yaxis.set_minor_formatter(minor_label)


def draw_grid(cells: Ints, model: CalibratedEstimator, ax: "Axes | None", if_blank: str) -> "Axes":
    """Draw (rows, labels) cells of 1, 0 and -1, with a column for each label or for the busiest.

    `if_blank` ends the note "12 more labels ...", if those left out are 0 in every row.
    """
    shown = _choose_columns(cells, if_blank)
    columns = shown.columns
    ancestry = model.schema_.ancestry
    if ancestry:
        columns = sorted(columns, key=ancestry.place)
        names = [plain_text(ancestry.shown(column)) for column in columns]
    else:
        names = [plain_text(model.label_names_[column]) for column in columns]

    n_rows = len(cells)
    n_columns = len(columns)
    names_height = _HEIGHT_PER_CHARACTER * max(map(len, names))
    height = _MARGIN_HEIGHT + names_height + _CELL_SIZE * min(n_rows, _MOST_FULL_SIZE_ROWS)
    width = max(_LEAST_WIDTH, _MARGIN_WIDTH + _CELL_SIZE * n_columns)
    ax = axes_or_new(ax, width, height)

    colors = import_extra("matplotlib.colors", "plots")
    palette = colors.ListedColormap(list(_COLOURS.values()))
    ax.imshow(
        cells[:, columns],
        palette,
        vmin=_UNDECIDED,
        vmax=_PRESENT,
        aspect="auto",
        interpolation="nearest",
    )
    ax.set_xticks(range(n_columns), names, rotation=60, ha="right", rotation_mode="anchor")
    ax.set_xlabel(shown.note)
    _separate_cells(ax, n_rows, n_columns)
    return ax


def add_verdict_legend(ax: "Axes") -> None:
    """Explain a grid's three colours, above it."""
    patches = import_extra("matplotlib.patches", "plots")
    verdicts = ("present", "undecided", "absent")
    handles = [patches.Patch(color=_COLOURS[verdict], label=verdict) for verdict in verdicts]
    ax.legend(handles=handles, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)


class _ShownColumns(NamedTuple):
    columns: list[int]
    note: str  # about the labels that are left out


def _choose_columns(cells: Ints, if_blank: str) -> _ShownColumns:
    n_labels = cells.shape[1]
    if n_labels <= _MOST_COLUMNS:
        return _ShownColumns(list(range(n_labels)), note="")

    # Labels rank by how often they are present. How often they are undecided breaks ties.
    n_present = (cells == _PRESENT).sum(axis=0)
    share_undecided = (cells == _UNDECIDED).mean(axis=0)
    activity = n_present + share_undecided
    n_active = int(np.count_nonzero(activity))
    n_shown = min(max(n_active, 1), _MOST_COLUMNS)
    busiest = np.argsort(-activity, kind="stable")[:n_shown]

    ending = if_blank if n_active <= n_shown else "are not shown"
    note = f"{n_labels - n_shown} more labels {ending}"
    return _ShownColumns(sorted(busiest.tolist()), note)


def _separate_cells(ax: "Axes", n_rows: int, n_columns: int) -> None:
    """Draw white lines between the cells, in place of the frame and the tick marks."""
    ax.set_xticks(np.arange(n_columns - 1) + 0.5, minor=True)
    if n_rows <= _MOST_RULED_ROWS:
        ax.set_yticks(np.arange(n_rows - 1) + 0.5, minor=True)
    ax.grid(which="minor", color="white", linewidth=1.5)
    ax.tick_params(which="both", length=0, labelsize="small")
    ax.spines[:].set_visible(False)


def draw_size_curves(
    curves: Mapping[str, Sequence[tuple[float, float]]],
    levels: Sequence[float],
    ax: "Axes | None",
    unit: str | None = None,
) -> "Axes":
    """Draw sizes against significance, from each curve's (mean size, share cut) at each level.

    `unit` names the y axis. Without it the sizes are those of regions, on a logarithmic scale.
    """
    ax = axes_or_new(ax, width=6.4, height=4.2)
    lines = []
    captions = []
    for name, points in curves.items():
        sizes, shares_cut = np.transpose(points)
        is_cut = shares_cut > 0
        (line,) = ax.plot(levels, sizes, marker="o", markersize=4)
        ax.plot(np.array(levels)[is_cut], sizes[is_cut], "^", color=line.get_color(), markersize=9)

        caption = plain_text(name)
        if is_cut.any():
            caption += f" (▲ up to {shares_cut.max():.0%} cut)"
        lines.append(line)
        captions.append(caption)

    # An older matplotlib drops a caption that starts with an underscore, unless it is set later.
    legend = ax.legend(lines, [""] * len(lines))
    for text, caption in zip(legend.texts, captions, strict=True):
        text.set_text(caption)

    ax.set_xlabel("significance")
    if unit:
        ax.set_ylabel(unit)
    else:
        ax.set_ylabel("label-sets per region")
        show_counts_on_log_scale(ax)
    return ax
