"""Plots. They need matplotlib, which the `plots` extra installs.

Each draws on `ax`, or on a new figure, and returns the axes.
"""

from labelsure.plots._curves import (
    plot_drift,
    plot_error,
    plot_forecast,
    plot_region_sizes,
    plot_tradeoff,
)
from labelsure.plots._grids import plot_best_labelsets, plot_verdicts

__all__ = [
    "plot_best_labelsets",
    "plot_drift",
    "plot_error",
    "plot_forecast",
    "plot_region_sizes",
    "plot_tradeoff",
    "plot_verdicts",
]
