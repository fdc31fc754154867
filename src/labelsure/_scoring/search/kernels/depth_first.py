"""The depth-first walk that abandons a prefix once its cost passes the bound.

Level k of the walk decides label `order[k]`.
"""

import numpy as np
from numpy.typing import NDArray

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.kernels.by_level import WIDEST, can_sweep, sweep_row
from labelsure._scoring.search.kernels.costs import add_label, log_losses, nearest, shifted
from labelsure._scoring.search.kernels.ordering import (
    hash_of,
    hashes_in_use,
    heapify,
    is_listed,
    sift_down,
    sort_by_cost,
)
from labelsure._scoring.search.planning import (
    COUNT,
    FIRST,
    LEAF_STEPS,
    LIST,
    LOGITS,
    NO_CHAIN,
    SQUARES,
    Plan,
    Words,
)
from labelsure._tables.shapes import Bools, Floats, Ints

# Each byte's eight bits, as eight bytes.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


@kernel
def _least_remaining(plan: Plan, row: int) -> Floats:
    """For each level, a lower bound on the cost of all levels from there on."""
    d = len(plan.order)
    rest = np.zeros(d + 1)
    low, high = np.zeros(d), np.zeros(d)
    if plan.chain != NO_CHAIN:
        for j in range(d):
            gain, effects = plan.gain[row, j], plan.effects[j, j + 1 :]
            lows, highs = low[j + 1 :], high[j + 1 :]
            for k in range(len(effects)):
                lows[k] += min(gain * effects[k], 0.0)
                highs[k] += max(gain * effects[k], 0.0)
    for k in range(d - 1, -1, -1):
        off, on = plan.label_costs[row, k, 0], plan.label_costs[row, k, 1]
        if plan.chain != NO_CHAIN:
            least, most = plan.intercept[row, k] + low[k], plan.intercept[row, k] + high[k]
            if plan.chain == SQUARES:
                own = plan.gain[row, k] * plan.effects[k, k]
                off += max(least, -most, 0.0) ** 2
                on += max(least + own, -most - own, 0.0) ** 2
            else:
                off += log_losses(least)[0]
                on += log_losses(most)[1]
        rest[k] = rest[k + 1] + min(off, on)
    return rest


@kernel
def _walk_row(
    plan: Plan,
    row: int,
    bound: float,
    keep: int,
    budget: int,
    stop: Bools,
    maybe_skipped: Bools,
    costs: Floats,
    slots: Ints,
    found_sets: Words,
) -> tuple[int, bool]:
    """How many label-sets cost at most `bound`, and whether the budget let us see them all.

    Unless `keep` is COUNT, `costs[i]` is then the cost of `found_sets[slots[i]]`. The count is
    -1 if those arrays are too short.
    """
    order, chain, effects, skipped = plan.order, plan.chain, plan.effects, plan.skipped
    term_starts, read_starts, reads = plan.term_starts, plan.read_starts, plan.reads
    term_keys, table_costs = plan.term_keys, plan.table_costs[row]
    label_costs, gain = plan.label_costs[row], plan.gain[row]
    d, n_words = len(order), found_sets.shape[1]
    if bound < 0:
        return 0, True
    rest = _least_remaining(plan, row)
    # z changes only where a label is set, so row c holds it for a prefix with c labels.
    z = np.empty((1 if chain == NO_CHAIN else d + 1, d))
    for k in range(d):
        z[0, k] = plan.intercept[row, k]
    y, labelset = np.zeros(d, dtype=np.int64), np.zeros(n_words, dtype=np.int64)
    postponed, postponed_costs = np.empty((d, 3), dtype=np.int64), np.empty(d)
    n_postponed = level = ones = found = steps = 0
    leaf_steps = d + LEAF_STEPS
    cost = 0.0
    # A penalty is charged where a label is set, so it too has a row per number of labels.
    penalized, penalty_steps, weight = plan.penalty.used, plan.penalty.steps, plan.penalty.weight
    changes, held = plan.penalty.changes, plan.penalty.held
    count_costs, least_count_costs = plan.penalty.count_costs, plan.penalty.least_count_costs
    scale, power = plan.penalty.scale, plan.penalty.power
    changed, caps = np.empty((d + 1, held.shape[1]), dtype=np.int32), np.full(d + 1, np.inf)
    changed[0], base = 0, plan.penalty.base[row]
    bound = min(bound, 1e300)  # What is forbidden costs infinity, and must never pass.
    while True:
        value = -1
        if level == d:
            if penalized:
                steps += penalty_steps
                penalty = weight * nearest(changed[ones], held[d]) + count_costs[ones]
                cost = max(cost, shifted(cost, penalty, base, scale, power))
            steps += leaf_steps * (cost <= bound)
            if cost > bound or (
                len(skipped) and maybe_skipped[hash_of(labelset)] and is_listed(skipped, labelset)
            ):
                pass
            elif keep == COUNT:
                found += 1
            else:
                if keep <= LIST or found < keep:
                    if found == len(costs):
                        return -1, False
                    slot = slots[found] = found
                    costs[found] = cost
                    found += 1
                    if found == keep:
                        heapify(costs, slots, found)
                else:
                    slot, costs[0] = slots[0], cost
                    sift_down(costs, slots, 0, found)
                for word in range(n_words):
                    found_sets[slot, word] = labelset[word]
                if keep == FIRST:
                    return found, False
                if found == keep:  # Only what is cheaper matters now, however many tie.
                    bound = costs[0] * (1 - 1e-13) - 1e-300
        else:
            steps += 1
            off, on = cost + label_costs[level, 0], cost + label_costs[level, 1]
            if chain == SQUARES:
                off += z[ones, level] ** 2
                on += (z[ones, level] + gain[level] * effects[level, level]) ** 2
            elif chain == LOGITS:
                loss_off, loss_on = log_losses(z[ones, level])
                off, on = off + loss_off, on + loss_on
            for term in range(term_starts[level], term_starts[level + 1]):
                steps += 1
                index = 0
                for read in range(read_starts[term], read_starts[term + 1]):
                    index = (index | y[reads[read]]) << 1
                key = term_keys[term]
                if key >= 0:
                    off, on = off + table_costs[key + index], on + table_costs[key + index + 1]
                elif ~key == index:
                    off = np.inf
                elif ~key == index + 1:
                    on = np.inf
            if ones + d - level <= plan.min_labels:
                off = np.inf
            if ones >= plan.max_labels:
                on = np.inf
            allowance = min(bound, caps[ones]) - rest[level + 1]
            cost, dearer = min(off, on), max(off, on)
            if cost <= allowance:
                value = int(on < off)
                postponed[n_postponed, 0] = level
                postponed[n_postponed, 1] = ones
                postponed[n_postponed, 2] = 1 - value
                postponed_costs[n_postponed] = dearer
                n_postponed += dearer <= allowance
        while value < 0:
            if n_postponed == 0:
                return found, True
            if steps > budget or stop[0]:
                return found, False
            n_postponed -= 1
            level, ones = postponed[n_postponed, 0], postponed[n_postponed, 1]
            cost = postponed_costs[n_postponed]
            if cost <= bound - rest[level + 1]:
                value = postponed[n_postponed, 2]
        word, bit = order[level] >> 6, order[level] & 63
        labelset[word] = (labelset[word] & ~(1 << bit)) | (value << bit)
        y[level] = value
        if value:
            if chain != NO_CHAIN:
                # Unsigned indices spare the check for negative ones, which lets this vectorise.
                before, after, source = np.uint64(ones), np.uint64(ones + 1), np.uint64(level)
                factor = gain[level]
                for later in range(np.uint64(level + 1), np.uint64(d)):
                    z[after, later] = z[before, later] + factor * effects[source, later]
                steps += (d - level) >> 4
            if penalized:
                steps += penalty_steps
                add_label(changed[ones], changes[level], changed[ones + 1])
                penalty = weight * nearest(changed[ones + 1], held[level + 1])
                penalty += least_count_costs[ones + 1]
                caps[ones + 1] = shifted(bound, -penalty, base, scale, power)
            ones += 1
        level += 1


@kernel
def _take_swept(
    plan: Plan,
    size: int,
    swept_costs: Floats,
    codes: Ints,
    maybe_skipped: Bools,
    costs: Floats,
    slots: Ints,
    found_sets: Words,
) -> int:
    """Lay them out as `_walk_row` does, without the label-sets that are to be skipped."""
    for i in range(size):
        costs[i], slots[i], found_sets[i, 0] = swept_costs[i], i, codes[i] >> 32
    if not len(plan.skipped):
        return size
    found = 0
    for i in range(size):
        labelset = found_sets[i]
        if not (maybe_skipped[hash_of(labelset)] and is_listed(plan.skipped, labelset)):
            costs[found], slots[found] = costs[i], i
            found += 1
    return found


@kernel
def walk(
    plan: Plan,
    bounds: Floats,
    keep: int,
    budget: int,
    stop: Bools,
    enough: int,
    most: int,
    sizes: Ints,
    complete: Bools,
) -> tuple[int, Floats, NDArray[np.uint64]]:
    """Walk the rows in turn, filling `sizes` and `complete`, until `enough` label-sets are held.

    Returns how many rows were done, and their costs and label-sets, cheapest first in each row.
    A label-set has a byte per label, padded to whole words. A row is cut at `most` label-sets.
    """
    d = len(plan.order)
    n_words = (d + 63) >> 6
    maybe_skipped = hashes_in_use(plan.skipped)
    room = min(1 << 17, most)  # Enough for nearly every row. The others start again.
    costs, slots = np.empty(room), np.empty(room, dtype=np.int64)
    found_sets = np.empty((room, n_words), dtype=np.int64)
    sweeps = keep in (COUNT, LIST) and can_sweep(plan) and most >= 2 * WIDEST
    width = 2 * WIDEST * sweeps
    numbers, codes = np.empty((5, width)), np.empty((2, width), dtype=np.int64)
    n_bytes = (d + 7) >> 3
    held_costs, held_sets = np.empty(0), np.empty((0, n_bytes), dtype=np.uint64)
    # A plain 0 is a type of its own, for which numba would compile each callee once more.
    row = held = int(np.int64(0))
    while row < len(bounds) and held < enough:
        found, complete[row] = -1, True
        if sweeps and bounds[row] >= 0:
            bound, rest = min(bounds[row], 1e300), _least_remaining(plan, row)
            found = sweep_row(plan, row, bound, rest, budget, numbers, codes)
        if found >= 0:
            found = _take_swept(
                plan, found, numbers[0], codes[0], maybe_skipped, costs, slots, found_sets
            )
        else:
            found, complete[row] = _walk_row(
                plan, row, bounds[row], keep, budget, stop, maybe_skipped, costs, slots, found_sets
            )
        if found < 0 and room >= most:
            found = room
        elif found < 0:
            room = min(8 * room, most)
            costs, slots = np.empty(room), np.empty(room, dtype=np.int64)
            found_sets = np.empty((room, n_words), dtype=np.int64)
            continue
        if keep != COUNT and found:
            if held + found > len(held_costs):
                if held:
                    break
                capacity = max(found, min(enough, 4 * (found + 1000) * (len(bounds) - row)))
                held_costs = np.empty(capacity)
                held_sets = np.empty((capacity, n_bytes), dtype=np.uint64)
            sorted_costs, sorted_slots = sort_by_cost(costs[:found], slots[:found])
            for i in range(found):
                held_costs[held + i] = sorted_costs[i]
            for j in range(n_bytes):
                words, out = found_sets[:, j >> 3], held_sets[held : held + found, j]
                for i in range(found):
                    out[i] = _SPREAD[np.uint8(words[np.uint64(sorted_slots[i])] >> (8 * (j & 7)))]
            held += found
        sizes[row] = found
        row += 1
    return row, held_costs[:held], held_sets[:held]
