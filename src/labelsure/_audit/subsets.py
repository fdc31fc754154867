"""The subsets of the test rows in which each promise is measured."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelsure._audit.audit_row import BAND, LABEL, LABEL_COUNT, OVERALL, STRATUM, SUBGROUP
from labelsure._audit.sample import AnsweredRows
from labelsure._audit.small_subsets import NamedRows, with_small_ones_pooled
from labelsure._calibration.result import layers_of, rows_by_index
from labelsure._data.difficulty import bands_of
from labelsure._data.keys import Keys
from labelsure._estimators.rule import Promise
from labelsure._tables.shapes import Bools, Floats, Ints

# The bands of difficulty in a report, unless the model has its own. Each has a fifth of the rows.
BANDS_SHOWN = 5


class Subset(NamedTuple):
    """Some of the test rows.

    `calibrator_index` gives the calibrator of every test row. It is None if the subset is only
    described, and not tested.
    """

    by: str
    name: str
    rows: Ints
    calibrator_index: Ints | None


class Partition(NamedTuple):
    """One way to split the test rows. If it `is_private`, its small parts are not named."""

    by: str
    parts: list[NamedRows]
    calibrator_index: Ints | None
    is_private: bool


def partitions_of(
    answered: AnsweredRows, band_edges: Floats | None = None, subgroups: Keys | None = None
) -> list[Partition]:
    """The splits by stratum, by band of difficulty and by subgroup, where they exist."""
    calibration = answered.model.result
    # The assignment has an index for each way of parting by strata, and the bands' comes last.
    indices = [answered.assignment.index, *answered.assignment.other_layers]
    partitions = []

    is_crossed = not calibration.n_columns
    all_strata = layers_of(answered.rows.strata, is_crossed, None)
    for strata, index in zip(all_strata, indices, strict=False):
        if strata is not None:
            # A stratum with a promise of its own must be judged by itself, however small.
            is_private = not calibration.is_stratified
            partitions.append(Partition(STRATUM, _parts(strata), index, is_private))

    if band_edges is not None:
        bands = bands_of(answered.proba, band_edges)
        band_index = None if calibration.edges is None else indices[-1]
        partitions.append(Partition(BAND, _parts(bands), band_index, is_private=False))

    if subgroups is not None:
        partitions.append(Partition(SUBGROUP, _parts(subgroups), None, is_private=True))
    return partitions


def subsets_for(
    answered: AnsweredRows, promise: Promise, partitions: list[Partition], is_counted: Bools
) -> Iterator[Subset]:
    """Every subset in which the promise is measured. `is_counted` marks the rows that count."""
    whole = _whole_sample(answered, promise)
    yield whole

    reported: list[Ints] = []
    for partition in partitions:
        reported.extend(part.rows for part in partition.parts)
    reported.append(whole.rows)

    for partition in partitions:
        parts = partition.parts
        if partition.is_private:
            parts = with_small_ones_pooled(parts, reported, is_counted, answered.units)
        for part in parts:
            yield Subset(partition.by, part.name, part.rows, partition.calibrator_index)

    if promise.about is None:
        n_true_labels = answered.rows.Y.sum(axis=1)
        for count, rows in enumerate(rows_by_index(n_true_labels)):
            yield Subset(LABEL_COUNT, str(count), rows, None)


def _whole_sample(answered: AnsweredRows, promise: Promise) -> Subset:
    """All the test rows, named after the promise's label if it has one."""
    rows = np.arange(answered.rows.n_rows)
    if promise.about:
        return Subset(LABEL, promise.about, rows, answered.assignment.index)
    return Subset(OVERALL, "all", rows, answered.assignment.index)


def _parts(keys: Keys) -> list[NamedRows]:
    rows_of_keys = rows_by_index(keys.index)
    return [NamedRows(name, rows) for name, rows in zip(keys.names, rows_of_keys, strict=True)]
