"""A chain's cost of each of some label-sets, for any rows."""

from functools import cached_property

import numpy as np
from scipy import sparse

from labelsure.typing import Floats, Ints

LARGEST_INTERCEPT = 30
_CACHE_CELLS = 1 << 15
_LABELS_PER_PRODUCT = 4
_FEWEST_ROWS_TO_EXPAND = 24


class CostTable:
    """For a row's a and a label-set's b, log(1 + exp(a + b)) = a + log(exp(-a) + exp(b)).

    So the labels' factors are multiplied up, with one logarithm for as many as cannot overflow.
    """

    def __init__(self, parents: Floats, labelsets: Ints) -> None:
        self.absent = np.ascontiguousarray(1.0 - labelsets.T)
        shifts = np.clip(sparse.csr_array(labelsets) @ parents, -600, 600)
        self.offsets = (labelsets * shifts).sum(axis=1)
        self.set_terms = np.exp(np.ascontiguousarray(shifts.T))
        self.per_logarithm = int(700 / (1 + shifts.max(initial=LARGEST_INTERCEPT)))
        self.per_product = min(_LABELS_PER_PRODUCT, self.per_logarithm)

    def of(self, intercepts: Floats) -> Floats:
        table: Floats = intercepts @ self.absent
        table -= self.offsets
        row_terms = np.exp(-intercepts)
        if len(table) >= _FEWEST_ROWS_TO_EXPAND:
            self._add_expanded(table, row_terms)
            return table
        for line, terms in zip(table, row_terms, strict=True):
            for first in range(0, len(terms), self.per_logarithm):
                labels = slice(first, first + self.per_logarithm)
                line += np.log((self.set_terms[labels] + terms[labels, None]).prod(axis=0))
        return table

    def _add_expanded(self, table: Floats, row_terms: Floats) -> None:
        """A product of a few (u + v), multiplied out, is a product of matrices."""
        left = _expanded(row_terms.T, self.per_product, 1)[:, ::-1].transpose(0, 2, 1).copy()
        height, run = max(8, _CACHE_CELLS // table.shape[1]), self.per_logarithm // self.per_product
        for top in range(0, len(table), height):
            block, right = left[:, top : top + height], self._expanded_sets
            factor = np.empty((block.shape[1], table.shape[1]))
            for first in range(0, len(right), run):
                running = block[first] @ right[first]
                for group in range(first + 1, min(first + run, len(right))):
                    running *= np.matmul(block[group], right[group], out=factor)
                table[top : top + height] += np.log(running, out=running)

    @cached_property
    def _expanded_sets(self) -> Floats:
        return _expanded(self.set_terms, self.per_product, 0)


def _expanded(terms: Floats, size: int, padding: int) -> Floats:
    """From (d, n) terms, (groups, 2**size, n): the product of each subset of each group."""
    terms = np.pad(terms, ((0, -len(terms) % size), (0, 0)), constant_values=padding)
    terms = terms.reshape(-1, size, terms.shape[1])
    products = np.ones((len(terms), 1 << size, terms.shape[2]))
    for bit in range(size):
        np.multiply(
            products[:, : 1 << bit], terms[:, bit, None], out=products[:, 1 << bit : 2 << bit]
        )
    return products
