"""Multi-label data sets."""

from labelsure.datasets._files import Dataset, load_arff, load_csv, load_digit_segments, load_file
from labelsure.datasets._hierarchies import load_hierarchy

__all__ = ["Dataset", "load_arff", "load_csv", "load_digit_segments", "load_file", "load_hierarchy"]
