"""Plots with a column per label."""

from typing import TYPE_CHECKING

import numpy as np

from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.regions.estimator import RegionEstimator
from labelsure._estimators.verdicts.estimator import VerdictClassifier
from labelsure._runtime.extras import import_extra
from labelsure._tables.cells import count_rows, densified, take_rows
from labelsure._tables.shapes import Data, Ints, Levels
from labelsure.plots._axes import axes, literal, require_method

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 40
_MOST_RULED_ROWS = 50
_COLOURS = {"undecided": "#f0b429", "absent": "#ececec", "present": "#1f5fa8"}


def plot_best_labelsets(
    model: RegionEstimator,
    X: Data,
    row: int = 0,
    k: int = 10,
    significance: float | None = None,
    *,
    strata: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One row's k best label-sets as a grid, with their p-values.

    With `significance`, a line marks where the region ends.

    Parameters
    ----------
    model : ConformalClassifier or RakelClassifier
    X : n rows
    row : int, default=0
    k : int, default=10
    significance : float, optional
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.
    ax : matplotlib axes, optional
    """
    require_method(model, "predict_best", "plot_best_labelsets", "ConformalClassifier")
    rows = np.array([range(count_rows(X := calibrated(model).read(X)))[row]])
    best = model.predict_best(
        take_rows(X, rows), k, strata=None if strata is None else take_rows(strata, rows)
    )
    p_values = best.p_values[0]
    ax = _grid(best.labelsets[0], model, ax, "are in none of these")
    ax.set_yticks(range(len(p_values)), [f"{p_value:.3f}" for p_value in p_values])
    ax.set_ylabel("p-value")
    title = f"Best label-sets of row {row}" + ("" if best.proved[0] else " (not proved)")
    if significance is not None:
        if (inside := (p_values > significance).sum()) < len(p_values):
            ax.axhline(inside - 0.5, color="crimson", linewidth=2)
            title += f"\nabove the line: the region at {significance:g}"
        else:
            title += f"\nall are in the region at {significance:g}"
    ax.set_title(title)
    return ax


def plot_verdicts(
    model: VerdictClassifier,
    X: Data,
    significance: Levels = 0.1,
    *,
    strata: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The verdicts for a batch of rows, as a grid.

    Parameters
    ----------
    model : VerdictClassifier
    X : n rows
    significance : float, default=0.1
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.
    ax : matplotlib axes, optional
    """
    require_method(model, "predict_verdicts", "plot_verdicts", "VerdictClassifier")
    verdicts = densified(
        model.predict_verdicts(X, significance, strata=strata), "A plot", "Pass fewer rows."
    )
    ax = _grid(verdicts, model, ax, "are absent in every row")
    ax.set_ylabel("row")
    ax.locator_params(axis="y", integer=True)
    patch = import_extra("matplotlib.patches", "plots").Patch
    handles = [
        patch(color=_COLOURS[name], label=name) for name in ("present", "undecided", "absent")
    ]
    ax.legend(handles=handles, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    return ax


def _grid(cells: Ints, model: CalibratedEstimator, ax: "Axes | None", all_blank: str) -> "Axes":
    """Past a legible number of labels, only the busiest get a column."""
    names, ancestry = model.label_names_, model.schema_.ancestry
    columns, note = np.arange(len(names)), ""
    if len(names) > _MOST_COLUMNS:
        activity = (cells == 1).sum(axis=0) + (cells == -1).mean(axis=0)
        shown = np.clip(np.count_nonzero(activity), 1, _MOST_COLUMNS)
        columns = np.sort(np.argsort(-activity, kind="stable")[:shown])
        blank = np.count_nonzero(activity) <= shown
        note = f"{len(names) - shown} more labels {all_blank if blank else 'are not shown'}"
    if ancestry:
        columns = np.array(sorted(columns.tolist(), key=ancestry.place))
    labels = [literal(ancestry.shown(j) if ancestry else names[j]) for j in columns.tolist()]
    longest = max(map(len, labels))
    height = 1.3 + 0.06 * longest + 0.24 * min(len(cells), 25)
    ax = axes(ax, max(4.5, 1.2 + 0.24 * len(columns)), height)
    palette = import_extra("matplotlib.colors", "plots").ListedColormap(list(_COLOURS.values()))
    ax.imshow(cells[:, columns], palette, vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    ax.set_xticks(range(len(columns)), labels, rotation=60, ha="right", rotation_mode="anchor")
    ax.set_xticks(np.arange(len(columns) - 1) + 0.5, minor=True)
    if len(cells) <= _MOST_RULED_ROWS:
        ax.set_yticks(np.arange(len(cells) - 1) + 0.5, minor=True)
    ax.grid(which="minor", color="white", linewidth=1.5)
    ax.tick_params(which="both", length=0, labelsize="small")
    ax.spines[:].set_visible(False)
    ax.set_xlabel(note)
    return ax
