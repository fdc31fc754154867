"""Raising each stored cell's ancestors to its value, for sparse tables of any size."""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._tables.shapes import Cells, Ints


@kernel
def lift_rows(
    values: Cells, labels: Ints, starts: Ints, parents: Ints, parent_starts: Ints
) -> tuple[Cells, Ints, Ints]:
    """The three arrays of a CSR table, from its own and those of the table of parents."""
    n_labels = len(parent_starts) - 1
    row_values = np.zeros(n_labels, dtype=values.dtype)
    met, waiting = np.empty(n_labels, dtype=labels.dtype), np.empty(n_labels, dtype=labels.dtype)
    new_values, new_labels = np.empty_like(values), np.empty_like(labels)
    is_due = np.zeros(n_labels, dtype=np.bool_)  # It will hand its value on later in any case.
    ends = np.zeros(len(starts), dtype=np.int64)
    for row in range(len(starts) - 1):
        n_met = 0
        for cell in range(starts[row], starts[row + 1]):
            if values[cell] > 0:
                row_values[labels[cell]], met[n_met] = values[cell], labels[cell]
                is_due[labels[cell]], n_met = True, n_met + 1
        n_stored = n_met
        for i in range(n_stored - 1, -1, -1):  # Children mostly come after their parents.
            child, n_waiting = met[i], 0
            is_due[child], value = False, row_values[child]
            while True:
                for link in range(parent_starts[child], parent_starts[child + 1]):
                    parent = parents[link]
                    if row_values[parent] < value:
                        if row_values[parent] == 0:
                            met[n_met], n_met = parent, n_met + 1
                        row_values[parent] = value
                        if not is_due[parent]:
                            waiting[n_waiting], n_waiting = parent, n_waiting + 1
                if not n_waiting:
                    break
                child, n_waiting = waiting[n_waiting - 1], n_waiting - 1
        if n_met > n_stored:
            met[:n_met].sort()
        top = ends[row]
        ends[row + 1] = top + n_met
        if top + n_met > len(new_values):  # Room for the rest, at the rate so far.
            room = n_labels + int(1.1 * (top + n_met) * min(len(starts) / (row + 1), 4))
            new_values, new_labels = _grown(new_values, top, room), _grown(new_labels, top, room)
        for i in range(n_met):
            new_values[top + i], new_labels[top + i] = row_values[met[i]], met[i]
            row_values[met[i]] = 0
    return new_values[: ends[-1]], new_labels[: ends[-1]], ends


@kernel
def _grown(array: Cells, n_kept: int, size: int) -> Cells:
    grown = np.empty(size, dtype=array.dtype)
    grown[:n_kept] = array[:n_kept]
    return grown
