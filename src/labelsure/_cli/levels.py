"""The error rates that `--significance`, `--false-alarms` and `--levels` ask for."""

from argparse import Namespace

import numpy as np
import pandas as pd

from labelsure._data.numbers import ERROR_KINDS
from labelsure._data.pairing import Header
from labelsure._estimators.base import CalibratedEstimator
from labelsure._tables.shapes import Floats, Ints, Levels
from labelsure.datasets._formats import read_table
from labelsure.datasets._table import Table

_FALSE_ALARMS, _MISSES = ERROR_KINDS
_DEFAULT_SIGNIFICANCE = 0.1
_LEVEL_COLUMNS = (*ERROR_KINDS, "significance", "level")
_MOST_NAMES_SHOWN = 8


def asked_level(arguments: Namespace, model: CalibratedEstimator) -> Levels | None:
    """The `significance` of the model's methods, or None if no flag gives one."""
    if not (arguments.significance or arguments.false_alarms or arguments.levels):
        return None
    significance = arguments.significance or _DEFAULT_SIGNIFICANCE
    levels: dict[str, Levels] = {_MISSES: significance, _FALSE_ALARMS: arguments.false_alarms}
    if arguments.levels:
        table = read_table(arguments.levels, arguments.encoding)
        levels |= _levels_per_label(table, model.label_names_, significance, arguments.false_alarms)

    has_false_alarms = levels[_FALSE_ALARMS] is not None
    takes_false_alarms = getattr(model, "guarantee", None) == "per-label"
    takes_label_levels = takes_false_alarms or getattr(model, "per_label", False)
    if has_false_alarms and not takes_false_alarms:
        raise ValueError(
            "A level for false alarms needs a model fitted with --kind verdicts --guarantee "
            "per-label."
        )
    if arguments.levels and not takes_label_levels:
        raise ValueError("--levels needs a model fitted with --guarantee per-label or --per-label.")

    if has_false_alarms:
        return levels
    return levels[_MISSES]


def _levels_per_label(
    table: Table, labels: tuple[str, ...], significance: float, false_alarms: float | None
) -> dict[str, Floats | float]:
    """By the kind of error. A label that the table leaves out keeps the level of the flags."""
    defaults = {_MISSES: significance, _FALSE_ALARMS: false_alarms or significance}
    columns = _level_columns(table)
    label_of_line = _label_of_each_line(table, labels)

    levels: dict[str, Floats | float] = {}
    for name, column in columns.items():
        values = table.numbers([column])
        is_level = (values > 0) & (values < 1)
        table.require([column], is_level, "is not a level above 0 and below 1")

        error_kind = _FALSE_ALARMS if name == _FALSE_ALARMS else _MISSES
        per_label = np.full(len(labels), defaults[error_kind])
        per_label[label_of_line] = values[:, 0]
        levels[error_kind] = per_label

    # A table that names misses asks for the two kinds of error to be kept apart.
    if _MISSES in columns:
        levels.setdefault(_FALSE_ALARMS, defaults[_FALSE_ALARMS])
    return levels


def _level_columns(table: Table) -> dict[str, int]:
    """The position of its one column of levels, or of one for each kind of error."""
    columns = {}
    for name in _LEVEL_COLUMNS:
        position = table.header.find(name)
        if position is not None:
            columns[name] = position
    if len(columns) != 1 and columns.keys() != set(ERROR_KINDS):
        raise ValueError(
            f"{table.path} needs the columns label and significance, or label, {_MISSES} and "
            f"{_FALSE_ALARMS}. It has {table.names[:_MOST_NAMES_SHOWN]}."
        )
    return columns


def _label_of_each_line(table: Table, labels: tuple[str, ...]) -> Ints:
    [column] = table.find(["label"])
    header = Header(labels)
    positions = pd.Series([header.find(name) for name in table.texts(column)])
    table.require([column], np.c_[positions.notna()], "is not a label of the model")
    table.require([column], np.c_[~positions.duplicated()], "is given twice")
    return np.asarray(positions, dtype=np.int64)
