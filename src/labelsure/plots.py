"""Plots. They need matplotlib, which the `plots` extra installs.

Each draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from labelsure._certify.policy import Policy
from labelsure._certify.selection.estimator import SelectiveClassifier
from labelsure._conformal.regions.estimator import RegionEstimator
from labelsure._conformal.verdicts.estimator import VerdictClassifier
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._monitor.monitor import DriftMonitor
from labelsure._runtime.extras import import_extra
from labelsure._stats.sampling_error import covered_distribution
from labelsure._tables.cells import count_rows, densified, take_rows
from labelsure._tables.shapes import Data, Ints, Levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "plot_best_labelsets",
    "plot_drift",
    "plot_error",
    "plot_forecast",
    "plot_region_sizes",
    "plot_tradeoff",
    "plot_verdicts",
]

LEVELS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_STREAMS = {"output": "from the model's output", "labels": "from the labels"}
_LONGEST_NAME = 28
_MOST_COLUMNS = 40
_MOST_RULED_ROWS = 50
_COLOURS = {"undecided": "#f0b429", "absent": "#ececec", "present": "#1f5fa8"}


def plot_error(
    model: RegionEstimator, X: Data, Y: Data, *, strata: Data = None, ax: "Axes | None" = None
) -> "Axes":
    """Error against significance, over the band where a valid model falls 95% of the time.

    Parameters
    ----------
    model : ConformalClassifier or RakelClassifier
    X : n rows
    Y : array-like of shape (n, d)
        The true labels.
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> from labelsure import ConformalClassifier
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, Y)
    >>> plot_error(model, P, Y).get_ylabel()
    'error'
    """
    _require_method(model, "p_value", "plot_error", "ConformalClassifier")
    p_values = model.p_value(X, Y, strata=strata)
    n_rows = len(p_values)
    assignment = model.calibration_.assign(
        calibrated(model).strata_of(X, strata, n_rows), n_rows
    ).layers()[0]
    parts = [(calibrator.n_rows, len(rows)) for _, rows, calibrator in assignment]
    levels = np.linspace(0.005, 0.995, 100)
    covered = [
        np.cumsum(covered_distribution(parts, level)).searchsorted([0.025, 0.975])
        for level in levels
    ]
    ax = _axes(ax, 4.8, 4.8)
    band = 1 - np.transpose(covered) / len(p_values)
    ax.fill_between(levels, *band, color="0.85", label="expected, 95% of the time")
    ax.plot([0, 1], [0, 1], "k:", linewidth=1)
    ax.plot(
        levels,
        np.searchsorted(np.sort(p_values), levels, "right") / len(p_values),
        label="observed error",
    )
    ax.set(xlabel="significance", ylabel="error", xlim=(0, 1), ylim=(0, 1))
    ax.legend(loc="lower right")
    return ax


def plot_region_sizes(
    models: Mapping[str, RegionEstimator],
    X: Data,
    significance: Sequence[float] = LEVELS,
    *,
    strata: Data = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Mean region size against significance, with a line for each named model.

    A point with cut rows is a lower bound, drawn as a triangle.

    Parameters
    ----------
    models : mapping from name to model
    X : n rows
    significance : sequence of float
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.
    ax : matplotlib axes, optional
    """
    if not hasattr(models, "items"):
        raise TypeError(f"models must be {{name: model}}, got {type(models).__name__}.")
    curves = {}
    for name, model in models.items():
        _require_method(model, "predict_regions", "plot_region_sizes", "ConformalClassifier")
        regions = [model.predict_regions(X, level, strata=strata) for level in significance]
        curves[name] = [(region.sizes.mean(), (~region.complete).mean()) for region in regions]
    return draw_sizes(curves, significance, ax)


def plot_tradeoff(
    model: SelectiveClassifier, review: Sequence[float] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """The error that can be promised among the accepted rows, against the share reviewed.

    Parameters
    ----------
    model : SelectiveClassifier
    review : sequence of float, optional
        As in its `tradeoff`.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> import numpy as np
    >>> P = np.random.default_rng(0).random((400, 2))
    >>> model = SelectiveClassifier("precomputed", random_state=0).fit(P, P > P[::-1])
    >>> plot_tradeoff(model).get_xlabel()
    'share of rows reviewed'
    """
    _require_method(model, "tradeoff", "plot_tradeoff", "SelectiveClassifier")
    table, ax = model.tradeoff(review).dropna().sort_values("review"), _axes(ax, 6.4, 3.8)
    ax.plot(table["review"], table["error_at_most"], marker="o")
    for share, error in table.to_numpy().tolist():
        ax.annotate(
            f"{error:.1%}", (share, error), (4, 6), textcoords="offset points", size="small"
        )
    ax.set(xlabel="share of rows reviewed", ylabel="wrong among the other rows, at most")
    ax.set(xlim=(0, 1), ylim=(0, 1.15 * ax.get_ylim()[1]))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return ax


def plot_forecast(
    policy: Policy, rows: Sequence[int] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """The review to expect against the number of labelled rows, and its floor.

    Parameters
    ----------
    policy : Policy
        One from `certify`.
    rows : sequence of int, optional
        As in its `forecast`.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> from labelsure import certify
    >>> P, draws = np.random.default_rng(0).random((2, 1000, 2))
    >>> plot_forecast(certify(P, draws < P, accuracy=0.7, measure=None)).get_xlabel()
    'labelled rows'
    """
    _require_method(policy, "forecast", "plot_forecast", "Policy from certify")
    table, ax = policy.forecast(rows).sort_values("rows"), _axes(ax, 6.4, 3.8)
    ax.plot(table["rows"], table["review"], marker="o", label="estimated review")
    ax.axhline(table["floor"][0], color="grey", ls="--", label="floor, until the model is better")
    ax.set(xlabel="labelled rows", ylabel=f"share of {policy.model.unit} reviewed", xscale="log")
    ax.set(ylim=(0, 1.15 * ax.get_ylim()[1]), title="An estimate, with no guarantee")
    ax.set_xticks(table["rows"], [f"{count:,}" for count in table["rows"]])
    ax.minorticks_off()
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.legend(frameon=False, loc="lower left")
    return ax


def plot_drift(monitor: DriftMonitor, *, ax: "Axes | None" = None) -> "Axes":
    """The evidence of a change against the rows seen, with the height at which the alarm rings.

    Parameters
    ----------
    monitor : DriftMonitor
    ax : matplotlib axes, optional
    """
    if not isinstance(monitor, DriftMonitor):
        raise TypeError(f"plot_drift needs a DriftMonitor, and got {type(monitor).__name__}.")
    evidence, ax = monitor.evidence(), _axes(ax, 6.4, 3.4)
    top = monitor.bar_**3
    for stream, own in evidence.groupby("stream", sort=False):
        ax.plot(own["row"], own["evidence"].clip(upper=top), label=_STREAMS[stream])
    ax.axhline(monitor.bar_, color="crimson", linestyle="--", linewidth=1, label="rings here")
    if monitor.alarm_ is not None:
        ax.axvline(monitor.alarm_, color="crimson", linewidth=1)
    title = "No alarm" if monitor.alarm_ is None else f"Alarm at row {monitor.alarm_:,}"
    ax.set(xlabel="new rows seen", ylabel="evidence of a change", yscale="log", title=title)
    ax.set_ylim(top=top)
    ax.legend(loc="upper left")
    return ax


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
    _require_method(model, "predict_best", "plot_best_labelsets", "ConformalClassifier")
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
    _require_method(model, "predict_verdicts", "plot_verdicts", "VerdictClassifier")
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


def draw_sizes(
    curves: Mapping[str, Sequence[tuple[float, float]]],
    levels: Sequence[float],
    ax: "Axes | None",
    unit: str | None = None,
) -> "Axes":
    """`curves` holds the mean size and the share of cut rows at each level. No `unit`: regions."""
    ax = _axes(ax, 6.4, 4.2)
    lines, names = [], []
    for name, points in curves.items():
        sizes, cuts = np.transpose(points)
        lines += ax.plot(levels, sizes, marker="o", markersize=4)
        ax.plot(np.array(levels)[cuts > 0], sizes[cuts > 0], "^", color=lines[-1].get_color(), ms=9)
        names.append(_literal(name) + (f" (▲ up to {cuts.max():.0%} cut)" if cuts.any() else ""))
    for text, name in zip(ax.legend(lines, [""] * len(lines)).texts, names, strict=True):
        text.set_text(name)  # An older matplotlib drops a label that starts with an underscore.
    ax.set(xlabel="significance", ylabel=unit or "label-sets per region")
    if unit:
        return ax
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(lambda size, _: f"{size:,.10g}")
    low, high = ax.get_ylim()
    marked = "25" if high < 100 * low else ""
    ax.yaxis.set_minor_formatter(lambda size, _: f"{size:,.10g}" * (f"{size:e}"[0] in marked))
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
    labels = [_literal(ancestry.shown(j) if ancestry else names[j]) for j in columns.tolist()]
    longest = max(map(len, labels))
    height = 1.3 + 0.06 * longest + 0.24 * min(len(cells), 25)
    ax = _axes(ax, max(4.5, 1.2 + 0.24 * len(columns)), height)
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


def _axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plots")
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return ax


def _literal(name: object) -> str:
    """A user's name as plain text of a legible length: dollar signs would start a formula."""
    text = str(name)
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[1 - _LONGEST_NAME // 2 :]}"
    return text.replace("$", r"\$")


def _require_method(model: object, method: str, plot: str, makers: str) -> None:
    if not hasattr(model, method):
        raise TypeError(
            f"{plot} needs a model with {method}, such as {makers}, and got "
            f"{type(model).__name__}. For any model, audit(...).to_html() draws its costs."
        )
