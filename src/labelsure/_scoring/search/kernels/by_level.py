"""The *sweep*: the walk for a plain chain on few labels, taken a level at a time.

It visits the same prefixes and finds the label-sets in the same order, but with no branch that
depends on a cost, which is where the depth-first walk spends its time.
"""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.kernels.costs import log_losses
from labelsure._scoring.search.planning import LEAF_STEPS, LOGITS, NO_CHAIN, Plan
from labelsure._tables.shapes import Floats, Ints

# The most prefixes at one level. Not a power of two, at which the arrays would share cache lines.
WIDEST = 15_000
# In place of a number of label-sets: they do not fit.
TOO_MANY = -1
# A prefix's code has its labels by level in the low bits, and by column from this bit up.
COLUMN_BITS = 32
# With more labels, few rows stay narrow enough.
_MOST_LABELS = 24
# The effects of so many earlier levels are looked up at once, in a table of all their sums.
_LEVELS_PER_TABLE = 5

# The rows of the working array `numbers`. Rows 0 and 1 take turns to hold the prefixes' costs.
_OFF_ROW = 2
_ON_ROW = 3
_SUMS_ROW = 4
N_WORKING_ROWS = 5


@kernel
def can_sweep(plan: Plan) -> bool:
    """Whether the labels are few, and there is no table, rule or penalty."""
    n_labels = len(plan.order)
    if n_labels > _MOST_LABELS or len(plan.term_keys) or plan.penalty.used:
        return False
    return plan.min_labels <= 0 and plan.max_labels >= n_labels


@kernel
def sweep_row(
    plan: Plan,
    row: int,
    bound: float,
    least_remaining: Floats,
    budget: int,
    numbers: Floats,
    codes: Ints,
) -> int:
    """How many label-sets cost at most `bound`, or `TOO_MANY` if the row is too large for this.

    `numbers` and the two rows of `codes` are working space, 2 * WIDEST wide. At the end, the
    label-sets' costs are in `numbers[0]` and their codes in `codes[0]`.
    """
    n_labels = len(plan.order)
    intercept = plan.intercept[row]
    gain = plan.gain[row]
    effects = plan.effects
    sums = numbers[_SUMS_ROW]
    sums[0] = 0.0

    # Start from the empty prefix, in the row that makes the last level end in row 0.
    numbers[n_labels & 1, 0] = 0.0
    codes[n_labels & 1, 0] = 0
    n_prefixes = 1
    steps = 0
    for level in range(n_labels):
        # The sweep cannot be cut midway, so it gives up if the depth-first walk might be cut.
        steps += n_prefixes * (2 + n_labels // 16)
        leaf_steps = 2 * n_prefixes * (n_labels + LEAF_STEPS)
        if n_prefixes > WIDEST or steps + leaf_steps > budget:
            return TOO_MANY
        current = (n_labels - level) & 1
        costs = numbers[current]
        prefixes = codes[current]
        costs_off = numbers[_OFF_ROW, :n_prefixes]
        costs_on = numbers[_ON_ROW, :n_prefixes]

        # 1. Each prefix's z. It is kept in `costs_off` until the next stage replaces it.
        for i in range(n_prefixes):
            costs_off[i] = intercept[level]
        n_earlier = 0 if plan.chain == NO_CHAIN else level
        for first in range(0, n_earlier, _LEVELS_PER_TABLE):
            for bit in range(min(_LEVELS_PER_TABLE, level - first)):
                effect = gain[first + bit] * effects[first + bit, level]
                for i in range(1 << bit):
                    sums[np.uint64((1 << bit) + i)] = sums[i] + effect
            for i in range(n_prefixes):
                entry = (prefixes[i] >> first) & ((1 << _LEVELS_PER_TABLE) - 1)
                costs_off[i] += sums[np.uint64(entry)]

        # 2. Its cost with this label off, and on.
        label_off = plan.label_costs[row, level, 0]
        label_on = plan.label_costs[row, level, 1]
        if plan.chain == LOGITS:
            for i in range(n_prefixes):
                loss_off, loss_on = log_losses(costs_off[i])
                cost = costs[i]
                costs_off[i] = cost + label_off + loss_off
                costs_on[i] = cost + label_on + loss_on
        else:
            self_effect = 0.0 if plan.chain == NO_CHAIN else gain[level] * effects[level, level]
            for i in range(n_prefixes):
                z = costs_off[i]
                cost = costs[i]
                costs_off[i] = cost + label_off + z**2
                costs_on[i] = cost + label_on + (z + self_effect) ** 2

        # 3. The cheaper value comes first, as in the depth-first walk. This loop is apart from
        # the next so that it is vectorised.
        label_bits = (1 << level) | (1 << (COLUMN_BITS + plan.order[level]))
        cheaper_costs = costs_off
        dearer_costs = costs_on
        for i in range(n_prefixes):
            cost_off = costs_off[i]
            cost_on = costs_on[i]
            cheaper_costs[i] = min(cost_off, cost_on)
            dearer_costs[i] = max(cost_off, cost_on)
            prefixes[i] |= label_bits * (cost_on < cost_off)

        # 4. Keep the children that can still pass. To spare a branch, each is written, and the
        # next overwrites it unless it is counted.
        allowance = bound - least_remaining[level + 1]
        child_costs = numbers[1 - current]
        children = codes[1 - current]
        n_children = np.uint64(0)
        for i in range(n_prefixes):
            cheaper = cheaper_costs[i]
            dearer = dearer_costs[i]
            cheaper_child = prefixes[i]
            child_costs[n_children] = cheaper
            children[n_children] = cheaper_child
            n_children += np.uint64(cheaper <= allowance)
            child_costs[n_children] = dearer
            children[n_children] = cheaper_child ^ label_bits
            n_children += np.uint64(dearer <= allowance)
        n_prefixes = int(np.int64(n_children))
    return n_prefixes
