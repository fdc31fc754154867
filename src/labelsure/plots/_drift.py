"""The monitor's evidence over time."""

from typing import TYPE_CHECKING

from labelsure._service.monitor import DriftMonitor
from labelsure.plots._axes import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {"output": "from the model's output", "labels": "from the labels"}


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
        ax.plot(own["row"], own["evidence"].clip(upper=top), label=_NAMES[stream])
    ax.axhline(monitor.bar_, color="crimson", linestyle="--", linewidth=1, label="rings here")
    if monitor.alarm_ is not None:
        ax.axvline(monitor.alarm_, color="crimson", linewidth=1)
    title = "No alarm" if monitor.alarm_ is None else f"Alarm at row {monitor.alarm_:,}"
    ax.set(xlabel="new rows seen", ylabel="evidence of a change", yscale="log", title=title)
    ax.set_ylim(top=top)
    ax.legend(loc="upper left")
    return ax
