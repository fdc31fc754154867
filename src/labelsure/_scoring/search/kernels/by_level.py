"""The walk for a plain chain on few labels, taken a level at a time.

It visits the same prefixes and finds the label-sets in the same order, but with no branch that
depends on a cost, which is where the depth-first walk spends its time.
"""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.kernels.costs import log_losses
from labelsure._scoring.search.planning import LEAF_STEPS, LOGITS, NO_CHAIN, Plan
from labelsure._tables.shapes import Floats, Ints

WIDEST = 15_000  # Not a power of two, at which the arrays would share their cache lines.
_MOST_LABELS = 24
_BITS = 5


@kernel
def can_sweep(plan: Plan) -> bool:
    d = len(plan.order)
    is_free = plan.min_labels <= 0 and plan.max_labels >= d
    return is_free and d <= _MOST_LABELS and not len(plan.term_keys) and not plan.penalty.used


@kernel
def sweep_row(
    plan: Plan, row: int, bound: float, rest: Floats, budget: int, numbers: Floats, codes: Ints
) -> int:
    """How many label-sets cost at most `bound`, or -1 if the row is too large for this.

    Their costs are then in `numbers[0]`, and their labels in the high half of `codes[0]`. The low
    half has them by level.
    """
    d, size, steps = len(plan.order), 1, 0
    intercept, gain, effects, sums = plan.intercept[row], plan.gain[row], plan.effects, numbers[4]
    numbers[d & 1, 0], codes[d & 1, 0], sums[0] = 0.0, 0, 0.0
    for level in range(d):
        steps += size * (2 + d // 16)
        if size > WIDEST or steps + 2 * size * (d + LEAF_STEPS) > budget:
            return -1
        now = (d - level) & 1
        costs, prefixes, offs, ons = numbers[now], codes[now], numbers[2, :size], numbers[3, :size]
        for i in range(size):  # z, to which each few earlier levels add their share by a table.
            offs[i] = intercept[level]
        for first in range(0, level if plan.chain != NO_CHAIN else 0, _BITS):
            for bit in range(min(_BITS, level - first)):
                effect = gain[first + bit] * effects[first + bit, level]
                for i in range(1 << bit):
                    sums[np.uint64((1 << bit) + i)] = sums[i] + effect
            for i in range(size):
                offs[i] += sums[np.uint64((prefixes[i] >> first) & ((1 << _BITS) - 1))]
        absent, present = plan.label_costs[row, level, 0], plan.label_costs[row, level, 1]
        if plan.chain == LOGITS:
            for i in range(size):
                loss_off, loss_on = log_losses(offs[i])
                offs[i], ons[i] = costs[i] + absent + loss_off, costs[i] + present + loss_on
        else:
            own = 0.0 if plan.chain == NO_CHAIN else gain[level] * effects[level, level]
            for i in range(size):
                z = offs[i]
                offs[i], ons[i] = costs[i] + absent + z**2, costs[i] + present + (z + own) ** 2
        bits, allowance = (1 << level) | (1 << (32 + plan.order[level])), bound - rest[level + 1]
        for i in range(size):  # Apart, so that it is vectorised. The cheaper value comes first.
            off, on = offs[i], ons[i]
            offs[i], ons[i] = min(off, on), max(off, on)
            prefixes[i] |= bits * (on < off)
        costs, children, count = numbers[1 - now], codes[1 - now], np.uint64(0)
        for i in range(size):
            cheaper, dearer, child = offs[i], ons[i], prefixes[i]
            costs[count], children[count] = cheaper, child
            count += np.uint64(cheaper <= allowance)
            costs[count], children[count] = dearer, child ^ bits
            count += np.uint64(dearer <= allowance)
        size = int(np.int64(count))
    return size
