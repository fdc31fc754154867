"""Multi-label data sets."""

from labelsure.datasets._digits import load_digit_segments
from labelsure.datasets._record import Dataset

__all__ = ["Dataset", "load_digit_segments"]
