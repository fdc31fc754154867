"""Multi-label data sets."""

from labelsure.datasets._arff import load_arff
from labelsure.datasets._csv import load_csv
from labelsure.datasets._digits import load_digit_segments
from labelsure.datasets._record import Dataset

__all__ = ["Dataset", "load_arff", "load_csv", "load_digit_segments"]
