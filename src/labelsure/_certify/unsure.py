"""The tags that a person should look at first."""

from scipy import sparse

from labelsure._tables.cells import flagged_cells, stored_cells
from labelsure._tables.shapes import Cells

# A tag is in doubt if it has at least this chance to be true, and as much to be false.
_LEAST_DOUBT = 0.1


def unsure_cells(proba: Cells) -> sparse.csr_array:
    cells = stored_cells(proba)
    is_unsure = (cells >= _LEAST_DOUBT) & (cells <= 1 - _LEAST_DOUBT)
    return flagged_cells(proba, is_unsure)
