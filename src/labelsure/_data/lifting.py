"""Raising each stored cell's ancestors to its value, for sparse tables of any size."""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._tables.shapes import Cells, Ints

# The output grows to what the rows so far suggest, with some to spare, and by at most a factor.
_SPARE_ROOM = 1.1
_MOST_GROWTH = 4


@kernel
def lift_rows(
    values: Cells, labels: Ints, starts: Ints, parents: Ints, parent_starts: Ints
) -> tuple[Cells, Ints, Ints]:
    """The three arrays of a CSR table, from its own and those of the table of parents."""
    n_labels = len(parent_starts) - 1
    new_values = np.empty_like(values)
    new_labels = np.empty_like(labels)
    row_ends = np.zeros(len(starts), dtype=np.int64)

    # The work space of one row.
    row_values = np.zeros(n_labels, dtype=values.dtype)
    met = np.empty(n_labels, dtype=labels.dtype)  # The labels that are above 0.
    stack = np.empty(n_labels, dtype=labels.dtype)  # Those that have yet to hand a value on.
    is_due = np.zeros(n_labels, dtype=np.bool_)  # It will hand its value on later in any case.

    for row in range(len(starts) - 1):
        # Unpack the stored cells.
        n_met = 0
        for cell in range(starts[row], starts[row + 1]):
            if values[cell] > 0:
                label = labels[cell]
                row_values[label] = values[cell]
                is_due[label] = True
                met[n_met] = label
                n_met += 1
        n_stored = n_met

        # Hand each value upward, depth first. Children mostly come after their parents, so going
        # backward raises few labels twice.
        for position in range(n_stored - 1, -1, -1):
            child = met[position]
            is_due[child] = False
            value = row_values[child]
            n_stacked = 0
            while True:
                for link in range(parent_starts[child], parent_starts[child + 1]):
                    parent = parents[link]
                    if row_values[parent] < value:
                        if row_values[parent] == 0:
                            met[n_met] = parent
                            n_met += 1
                        row_values[parent] = value
                        if not is_due[parent]:
                            stack[n_stacked] = parent
                            n_stacked += 1
                if n_stacked == 0:
                    break
                n_stacked -= 1
                child = stack[n_stacked]

        # Write the row out in the order of the labels, and clear the work space.
        if n_met > n_stored:
            met[:n_met].sort()
        start = row_ends[row]
        end = start + n_met
        row_ends[row + 1] = end
        if end > len(new_values):
            growth = min(len(starts) / (row + 1), _MOST_GROWTH)
            size = n_labels + int(_SPARE_ROOM * end * growth)
            new_values = _grown(new_values, start, size)
            new_labels = _grown(new_labels, start, size)
        for position in range(n_met):
            label = met[position]
            new_values[start + position] = row_values[label]
            new_labels[start + position] = label
            row_values[label] = 0
    return new_values[: row_ends[-1]], new_labels[: row_ends[-1]], row_ends


@kernel
def _grown(array: Cells, n_kept: int, size: int) -> Cells:
    grown = np.empty(size, dtype=array.dtype)
    grown[:n_kept] = array[:n_kept]
    return grown
