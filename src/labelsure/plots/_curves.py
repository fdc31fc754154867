"""Plots of a curve: against the level, the share reviewed or the rows seen."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from labelsure._estimators.base import calibrated
from labelsure._estimators.regions.estimator import RegionEstimator
from labelsure._estimators.selection.estimator import SelectiveClassifier
from labelsure._policy.policy import Policy
from labelsure._reports.sampling_error import covered_distribution
from labelsure._service.monitor import DriftMonitor
from labelsure._tables.shapes import Data
from labelsure.plots._axes import axes, literal, require_method

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_STREAMS = {"output": "from the model's output", "labels": "from the labels"}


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
    require_method(model, "p_value", "plot_error", "ConformalClassifier")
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
    ax = axes(ax, 4.8, 4.8)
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
        require_method(model, "predict_regions", "plot_region_sizes", "ConformalClassifier")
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
    require_method(model, "tradeoff", "plot_tradeoff", "SelectiveClassifier")
    table, ax = model.tradeoff(review).dropna().sort_values("review"), axes(ax, 6.4, 3.8)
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
    require_method(policy, "forecast", "plot_forecast", "Policy from certify")
    table, ax = policy.forecast(rows).sort_values("rows"), axes(ax, 6.4, 3.8)
    ax.plot(table["rows"], table["review"], marker="o", label="estimated review")
    ax.axhline(table["floor"][0], color="grey", ls="--", label="floor, until the model is better")
    ax.set(xlabel="labelled rows", ylabel=f"share of {policy.model.unit} reviewed", xscale="log")
    ax.set(ylim=(0, 1.15 * ax.get_ylim()[1]), title="An estimate, with no guarantee")
    ax.set_xticks(table["rows"], [f"{count:,}" for count in table["rows"]])
    ax.minorticks_off()
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.legend(frameon=False, loc="lower left")
    return ax


def draw_sizes(
    curves: Mapping[str, Sequence[tuple[float, float]]],
    levels: Sequence[float],
    ax: "Axes | None",
    unit: str | None = None,
) -> "Axes":
    """`curves` holds the mean size and the share of cut rows at each level. No `unit`: regions."""
    ax = axes(ax, 6.4, 4.2)
    lines, names = [], []
    for name, points in curves.items():
        sizes, cuts = np.transpose(points)
        lines += ax.plot(levels, sizes, marker="o", markersize=4)
        ax.plot(np.array(levels)[cuts > 0], sizes[cuts > 0], "^", color=lines[-1].get_color(), ms=9)
        names.append(literal(name) + (f" (▲ up to {cuts.max():.0%} cut)" if cuts.any() else ""))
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


def plot_drift(monitor: DriftMonitor, *, ax: "Axes | None" = None) -> "Axes":
    """The evidence of a change against the rows seen, with the height at which the alarm rings.

    Parameters
    ----------
    monitor : DriftMonitor
    ax : matplotlib axes, optional
    """
    if not isinstance(monitor, DriftMonitor):
        raise TypeError(f"plot_drift needs a DriftMonitor, and got {type(monitor).__name__}.")
    evidence, ax = monitor.evidence(), axes(ax, 6.4, 3.4)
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
