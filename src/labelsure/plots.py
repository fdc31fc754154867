"""Plots. They need matplotlib, which the `plots` extra installs.

Each draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from labelsure._certify.policy import Policy
from labelsure._certify.selection.estimator import SelectiveClassifier
from labelsure._conformal.regions.estimator import RegionEstimator
from labelsure._conformal.verdicts.estimator import VerdictClassifier
from labelsure._drawing import (
    add_verdict_legend,
    axes_or_new,
    draw_grid,
    draw_size_curves,
    show_percentages,
    start_at_zero_with_headroom,
)
from labelsure._estimators.base import calibrated
from labelsure._monitor.monitor import DriftMonitor
from labelsure._stats.null_distributions import StratumSize, covered_distribution
from labelsure._tables.cells import count_rows, densified, take_rows
from labelsure._tables.shapes import Data, Levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "plot_best_labelsets",
    "plot_drift",
    "plot_error",
    "plot_exploration",
    "plot_forecast",
    "plot_region_sizes",
    "plot_tradeoff",
    "plot_verdicts",
]

LEVELS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)

# The band of `plot_error` holds the middle 95% of a valid model's errors.
_BAND_QUANTILES = (0.025, 0.975)
_STREAM_NAMES = {"output": "from the model's output", "labels": "from the labels"}
# Evidence can grow without bound, so its logarithmic axis ends at this power of the alarm's height.
_EVIDENCE_TOP_POWER = 3
# A smaller review never gets the darkest shade, which would make it look large.
_LEAST_FULL_SHADE = 0.1
# From this share of the darkest shade, white text reads better than black.
_DARK_SHADE = 0.6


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

    # A region misses the truth if the truth's p-value is at most the significance.
    levels = np.linspace(0.005, 0.995, 100)
    errors = np.searchsorted(np.sort(p_values), levels, side="right") / n_rows

    stratum_sizes = _stratum_sizes(model, X, strata, n_rows)
    covered_bounds = []
    for level in levels:
        cumulative = np.cumsum(covered_distribution(stratum_sizes, level))
        covered_bounds.append(cumulative.searchsorted(_BAND_QUANTILES))
    most_errors, fewest_errors = 1 - np.transpose(covered_bounds) / n_rows

    ax = axes_or_new(ax, width=4.8, height=4.8)
    ax.fill_between(
        levels, most_errors, fewest_errors, color="0.85", label="expected, 95% of the time"
    )
    ax.plot([0, 1], [0, 1], "k:", linewidth=1)
    ax.plot(levels, errors, label="observed error")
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
        points = []
        for level in significance:
            regions = model.predict_regions(X, level, strata=strata)
            is_cut = ~regions.complete
            points.append((regions.sizes.mean(), is_cut.mean()))
        curves[name] = points
    return draw_size_curves(curves, significance, ax)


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
    table = model.tradeoff(review).dropna().sort_values("review")
    shares = table["review"]
    errors = table["error_at_most"]

    ax = axes_or_new(ax, width=6.4, height=3.8)
    ax.plot(shares, errors, marker="o")
    for share, error in zip(shares, errors, strict=True):
        ax.annotate(
            f"{error:.1%}", (share, error), xytext=(4, 6), textcoords="offset points", size="small"
        )
    ax.set(xlabel="share of rows reviewed", ylabel="wrong among the other rows, at most")
    start_at_zero_with_headroom(ax)
    ax.set_xlim(0, 1)
    show_percentages(ax.xaxis)
    show_percentages(ax.yaxis)
    return ax


def plot_forecast(
    policy: Policy, rows: Sequence[int] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """The review to expect against the number of labelled rows.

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
    table = policy.forecast(rows).sort_values("rows")
    row_counts = table["rows"]

    ax = axes_or_new(ax, width=6.4, height=3.8)
    ax.plot(row_counts, table["review"], marker="o")
    ax.set(xlabel="labelled rows", ylabel=f"share of {policy.model.unit} reviewed", xscale="log")
    ax.set_title("An estimate, with no guarantee")
    start_at_zero_with_headroom(ax)
    ax.set_xticks(row_counts, [f"{count:,}" for count in row_counts])
    ax.minorticks_off()
    show_percentages(ax.yaxis)
    return ax


def plot_exploration(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """The review to expect for each precision and recall, as a shaded grid.

    Parameters
    ----------
    table : pandas.DataFrame
        One from `explore`.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> from labelsure import explore
    >>> P, draws = np.random.default_rng(0).random((2, 1000, 2))
    >>> plot_exploration(explore(P, draws < P, measure=None)).get_xlabel()
    'recall'
    """
    if not isinstance(table, pd.DataFrame) or {"precision", "recall", "review"} - set(table):
        raise TypeError("plot_exploration needs the table that explore gives.")
    grid = table.pivot(index="precision", columns="recall", values="review")
    within_reach = grid.where(grid < 1).to_numpy()
    darkest = np.nanmax(within_reach, initial=_LEAST_FULL_SHADE)

    ax = axes_or_new(ax, width=6.4, height=4.4)
    ax.imshow(within_reach, cmap="Blues", vmin=0, vmax=darkest, origin="lower", aspect="auto")
    ax.set_facecolor("0.85")
    for (line, column), review in np.ndenumerate(grid.to_numpy()):
        if review < 1:
            color = "white" if review > _DARK_SHADE * darkest else "black"
            ax.text(column, line, f"{review:.1%}", ha="center", va="center", color=color)
        elif review == 1:
            ax.text(column, line, "out of\nreach", ha="center", va="center", color="0.3")
    ax.set_xticks(range(len(grid.columns)), [f"{target:.0%}" for target in grid.columns])
    ax.set_yticks(range(len(grid.index)), [f"{target:.0%}" for target in grid.index])
    ax.set(xlabel="recall", ylabel="precision")
    unit = table.attrs.get("unit", "rows or tags")
    ax.set_title(f"Share of {unit} to review: an estimate, with no guarantee")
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
    table = monitor.evidence()
    top = monitor.bar_**_EVIDENCE_TOP_POWER

    ax = axes_or_new(ax, width=6.4, height=3.4)
    for stream, history in table.groupby("stream", sort=False):
        evidence = history["evidence"].clip(upper=top)
        ax.plot(history["row"], evidence, label=_STREAM_NAMES[stream])
    ax.axhline(monitor.bar_, color="crimson", linestyle="--", linewidth=1, label="rings here")

    title = "No alarm"
    if monitor.alarm_ is not None:
        title = f"Alarm at row {monitor.alarm_:,}"
        ax.axvline(monitor.alarm_, color="crimson", linewidth=1)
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
    X = calibrated(model).read_inputs(X)
    # Indexing a range counts a negative row from the end, and refuses one that does not exist.
    position = range(count_rows(X))[row]
    one_row = np.array([position])
    if strata is not None:
        strata = take_rows(strata, one_row)
    best = model.predict_best(take_rows(X, one_row), k, strata=strata)
    p_values = best.p_values[0]

    ax = draw_grid(best.labelsets[0], model, ax, if_blank="are in none of these")
    ax.set_yticks(range(len(p_values)), [f"{p_value:.3f}" for p_value in p_values])
    ax.set_ylabel("p-value")

    title = f"Best label-sets of row {row}"
    if not best.proved[0]:
        title += " (not proved)"
    if significance is not None:
        n_in_region = (p_values > significance).sum()
        if n_in_region < len(p_values):
            ax.axhline(n_in_region - 0.5, color="crimson", linewidth=2)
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
    verdicts = model.predict_verdicts(X, significance, strata=strata)
    cells = densified(verdicts, "A plot", "Pass fewer rows.")

    ax = draw_grid(cells, model, ax, if_blank="are absent in every row")
    ax.set_ylabel("row")
    ax.locator_params(axis="y", integer=True)
    add_verdict_legend(ax)
    return ax


def _stratum_sizes(model: RegionEstimator, X: Data, strata: Data, n_rows: int) -> list[StratumSize]:
    """For each stratum that these rows are in, its numbers of calibration rows and of these."""
    row_strata = calibrated(model).strata_of(X, strata, n_rows)
    assignment = model.calibration_.assign(row_strata, n_rows)
    # Each layer holds every row once, so only one is counted.
    first_layer = assignment.layers()[0]
    return [StratumSize(stratum.calibrator.n_rows, len(stratum.rows)) for stratum in first_layer]


def _require_method(model: object, method: str, plot: str, makers: str) -> None:
    if not hasattr(model, method):
        raise TypeError(
            f"{plot} needs a model with {method}, such as {makers}, and got "
            f"{type(model).__name__}. For any model, audit(...).to_html() draws its costs."
        )
