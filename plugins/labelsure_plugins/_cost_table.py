"""A chain's cost of each of m label-sets for each of n rows, with few logarithms.

A label's logit is a + b, where the intercept a depends only on the row, and the shift b only on
the label-set. With y for whether the label is present, its cost is

    log(1 + exp(a + b)) - y (a + b)  =  (1 - y) a  -  y b  +  log(exp(-a) + exp(b)).

Summed over the d labels, the first part is a product of matrices and the next is fixed for the
label-set. In the last, exp(-a) is the row's term and exp(b) the label-set's. Their sums are
multiplied up, with one logarithm for as many labels as cannot overflow.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from labelsure.typing import Floats, Ints
from labelsure_plugins._chain import LARGEST_INTERCEPT

# In double precision, exp overflows just above this.
_LARGEST_EXPONENT = 700
# Shifts are kept within this, so that a single label's factor never overflows.
_LARGEST_SHIFT = 600
# A group of g labels multiplies out to 2^g terms, so larger groups cost more than they save.
_LABELS_PER_GROUP = 4
# With fewer rows, multiplying out takes longer than going row by row.
_FEWEST_ROWS_TO_EXPAND = 24
# Rows are taken in blocks that fit the processor's cache.
_CELLS_PER_BLOCK = 1 << 15
_FEWEST_ROWS_PER_BLOCK = 8


class CostTable:
    """What can be worked out about (m, d) label-sets before the rows are known."""

    def __init__(self, parents: Floats, labelsets: Ints) -> None:
        shifts = sparse.csr_array(labelsets) @ parents
        shifts = np.clip(shifts, -_LARGEST_SHIFT, _LARGEST_SHIFT)

        self.absent = np.ascontiguousarray(1.0 - labelsets.T)  # (d, m)
        self.offsets = (labelsets * shifts).sum(axis=1)  # (m,)
        self.set_terms = np.exp(np.ascontiguousarray(shifts.T))  # (d, m)

        largest_log_factor = 1 + shifts.max(initial=LARGEST_INTERCEPT)
        self.labels_per_logarithm = int(_LARGEST_EXPONENT / largest_log_factor)
        self.labels_per_group = min(_LABELS_PER_GROUP, self.labels_per_logarithm)

    def of(self, intercepts: Floats) -> Floats:
        """The (n, m) costs, for rows with these (n, d) intercepts."""
        costs: Floats = intercepts @ self.absent
        costs -= self.offsets

        row_terms = np.exp(-intercepts)
        if len(costs) >= _FEWEST_ROWS_TO_EXPAND:
            self._add_logarithms_by_blocks(costs, row_terms)
        else:
            self._add_logarithms_by_rows(costs, row_terms)
        return costs

    def _add_logarithms_by_rows(self, costs: Floats, row_terms: Floats) -> None:
        for row_costs, terms in zip(costs, row_terms, strict=True):
            for start in range(0, len(terms), self.labels_per_logarithm):
                labels = slice(start, start + self.labels_per_logarithm)
                factors = self.set_terms[labels] + terms[labels, None]
                row_costs += np.log(factors.prod(axis=0))

    def _add_logarithms_by_blocks(self, costs: Floats, row_terms: Floats) -> None:
        """Multiplied out, a group's product of (row term + set term) is a product of matrices.

        It is the sum, over each subset of the group, of the subset's set terms times the other
        labels' row terms. Padding adds factors of (1 + 0).
        """
        set_products = self._set_products  # (groups, subsets, m)
        row_products = _subset_products(row_terms.T, self.labels_per_group, padding=1)
        # Reversing the order of the subsets puts each one in the place of its complement.
        row_products = row_products[:, ::-1].transpose(0, 2, 1).copy()  # (groups, n, subsets)

        n_rows, n_labelsets = costs.shape
        n_groups = len(set_products)
        groups_per_logarithm = self.labels_per_logarithm // self.labels_per_group
        rows_per_block = max(_FEWEST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // n_labelsets)

        for top in range(0, n_rows, rows_per_block):
            rows = slice(top, top + rows_per_block)
            block = row_products[:, rows]
            buffer = np.empty((block.shape[1], n_labelsets))
            for start in range(0, n_groups, groups_per_logarithm):
                stop = min(start + groups_per_logarithm, n_groups)
                product = block[start] @ set_products[start]
                for group in range(start + 1, stop):
                    product *= np.matmul(block[group], set_products[group], out=buffer)
                costs[rows] += np.log(product, out=product)

    @cached_property
    def _set_products(self) -> Floats:
        return _subset_products(self.set_terms, self.labels_per_group, padding=0)


def _subset_products(terms: Floats, group_size: int, padding: int) -> Floats:
    """From (d, n) terms, (groups, 2**group_size, n): the product of each subset of each group.

    The bits of a subset's index say which labels it has. `padding` fills up the last group.
    """
    n_labels, n_columns = terms.shape
    n_missing = -n_labels % group_size
    padded = np.pad(terms, ((0, n_missing), (0, 0)), constant_values=padding)
    groups = padded.reshape(-1, group_size, n_columns)

    products = np.ones((len(groups), 2**group_size, n_columns))
    for label in range(group_size):
        n_done = 2**label
        without_label = products[:, :n_done]
        with_label = products[:, n_done : 2 * n_done]
        np.multiply(without_label, groups[:, label, None], out=with_label)
    return products
