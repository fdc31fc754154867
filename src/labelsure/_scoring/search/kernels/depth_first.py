"""The depth-first walk, which abandons a prefix once its cost must pass the bound.

It is branch and bound on the binary tree of labels. Level k decides the label `order[k]`, and
tries its cheaper value first. The dearer one waits on a stack.
"""

import numpy as np
from numpy.typing import NDArray

from labelsure._runtime.compiling import kernel
from labelsure._scoring.search.kernels.by_level import (
    COLUMN_BITS,
    N_WORKING_ROWS,
    TOO_MANY,
    WIDEST,
    can_sweep,
    sweep_row,
)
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

# What is forbidden costs infinity and must never pass, so no bound is larger than this.
_LARGEST_BOUND = 1e300
# These take a bound to just below a cost, even one of 0.
_JUST_BELOW_ONE = 1 - 1e-13
_JUST_ABOVE_ZERO = 1e-300
# In place of a label's value: the walk must backtrack.
_NO_VALUE = -1
# The columns of the stack of postponed branches.
_LEVEL, _N_SET, _VALUE = range(3)

# Room for so many label-sets is enough for nearly every row. The others start again with more.
_FIRST_ROOM = 1 << 17
_ROOM_GROWTH = 8
# The output is sized from the first row, generously: for each row, 4 * (that size + 1000).
_OUTPUT_MARGIN = 4
_OUTPUT_EXTRA = 1000

# Each byte's eight bits, as eight bytes.
_UNPACKED = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


@kernel
def _least_remaining(plan: Plan, row: int) -> Floats:
    """(labels + 1,): for each level, a lower bound on the cost of all levels from there on."""
    n_labels = len(plan.order)

    # How far the earlier levels can move each level's z, down and up.
    most_down = np.zeros(n_labels)
    most_up = np.zeros(n_labels)
    if plan.chain != NO_CHAIN:
        for level in range(n_labels):
            gain = plan.gain[row, level]
            effects = plan.effects[level, level + 1 :]
            later_down = most_down[level + 1 :]
            later_up = most_up[level + 1 :]
            for later in range(len(effects)):
                later_down[later] += min(gain * effects[later], 0.0)
                later_up[later] += max(gain * effects[later], 0.0)

    # Each level costs at least what its cheaper value does at the z that suits it best.
    least_remaining = np.zeros(n_labels + 1)
    for level in range(n_labels - 1, -1, -1):
        cost_off = plan.label_costs[row, level, 0]
        cost_on = plan.label_costs[row, level, 1]
        if plan.chain != NO_CHAIN:
            lowest_z = plan.intercept[row, level] + most_down[level]
            highest_z = plan.intercept[row, level] + most_up[level]
            if plan.chain == SQUARES:
                self_effect = plan.gain[row, level] * plan.effects[level, level]
                cost_off += max(lowest_z, -highest_z, 0.0) ** 2
                cost_on += max(lowest_z + self_effect, -highest_z - self_effect, 0.0) ** 2
            else:
                cost_off += log_losses(lowest_z)[0]
                cost_on += log_losses(highest_z)[1]
        least_remaining[level] = least_remaining[level + 1] + min(cost_off, cost_on)
    return least_remaining


@kernel
def _walk_row(
    plan: Plan,
    row: int,
    bound: float,
    keep: int,
    budget: int,
    stop: Bools,
    skipped_hashes: Bools,
    costs: Floats,
    slots: Ints,
    labelsets: Words,
) -> tuple[int, bool]:
    """How many label-sets cost at most `bound`, and whether the budget let us see them all.

    Unless `keep` is COUNT, `costs[i]` is then the cost of `labelsets[slots[i]]`. The count is
    `TOO_MANY` if those arrays are too short.

    Each turn of the loop has three stages. It visits the prefix: a whole label-set is recorded,
    and otherwise the next label is priced. If that gives no value to try, it backtracks. Then it
    extends the prefix by the value.
    """
    if bound < 0:
        return 0, True
    bound = min(bound, _LARGEST_BOUND)

    # Reading a field of the plan inside the loop would count a reference each time.
    order = plan.order
    label_costs = plan.label_costs[row]
    chain = plan.chain
    gain = plan.gain[row]
    effects = plan.effects
    term_starts = plan.term_starts
    read_starts = plan.read_starts
    reads = plan.reads
    term_keys = plan.term_keys
    table_costs = plan.table_costs[row]
    skipped = plan.skipped
    has_penalty = plan.penalty.used
    penalty_steps = plan.penalty.steps
    penalty_weight = plan.penalty.weight
    changes = plan.penalty.changes
    centre_sizes = plan.penalty.centre_sizes
    count_costs = plan.penalty.count_costs
    least_count_costs = plan.penalty.least_count_costs
    base = plan.penalty.base[row]
    scale = plan.penalty.scale
    power = plan.penalty.power

    n_labels = len(order)
    n_words = labelsets.shape[1]
    leaf_steps = n_labels + LEAF_STEPS
    least_remaining = _least_remaining(plan, row)

    # The prefix: its length, how many labels it sets, its cost, and its values, both by level and
    # as bits by column.
    level = 0
    n_set = 0
    cost = 0.0
    values = np.zeros(n_labels, dtype=np.int64)
    labelset = np.zeros(n_words, dtype=np.int64)

    # These change only where a label is set, so they have a row for each `n_set`, and
    # backtracking need undo nothing.
    z = np.empty((1 if chain == NO_CHAIN else n_labels + 1, n_labels))
    for k in range(n_labels):
        z[0, k] = plan.intercept[row, k]
    summed_changes = np.empty((n_labels + 1, centre_sizes.shape[1]), dtype=np.int32)
    summed_changes[0] = 0
    bound_after_penalty = np.full(n_labels + 1, np.inf)

    postponed = np.empty((n_labels, 3), dtype=np.int64)
    postponed_costs = np.empty(n_labels)
    n_postponed = 0
    n_found = 0
    steps = 0
    while True:
        value = _NO_VALUE
        if level == n_labels:
            # 1a. The prefix is a whole label-set. Record it, if it passes and is no exception.
            if has_penalty:
                steps += penalty_steps
                distance = nearest(summed_changes[n_set], centre_sizes[n_labels])
                penalty = penalty_weight * distance + count_costs[n_set]
                cost = max(cost, shifted(cost, penalty, base, scale, power))
            steps += leaf_steps * (cost <= bound)
            if cost > bound or (
                len(skipped) and skipped_hashes[hash_of(labelset)] and is_listed(skipped, labelset)
            ):
                pass
            elif keep == COUNT:
                n_found += 1
            else:
                if keep <= LIST or n_found < keep:
                    if n_found == len(costs):
                        return TOO_MANY, False
                    slot = n_found
                    slots[n_found] = slot
                    costs[n_found] = cost
                    n_found += 1
                    if n_found == keep:
                        heapify(costs, slots, n_found)
                else:
                    # It replaces the dearest of those kept, which is the root of their heap.
                    slot = slots[0]
                    costs[0] = cost
                    sift_down(costs, slots, 0, n_found)
                for word in range(n_words):
                    labelsets[slot, word] = labelset[word]
                if keep == FIRST:
                    return n_found, False
                if n_found == keep:
                    # From here on only what is cheaper matters, however many tie.
                    bound = costs[0] * _JUST_BELOW_ONE - _JUST_ABOVE_ZERO
        else:
            # 1b. Price the next label, off and on: by itself, by the chain and by the terms.
            steps += 1
            cost_off = cost + label_costs[level, 0]
            cost_on = cost + label_costs[level, 1]
            if chain == SQUARES:
                cost_off += z[n_set, level] ** 2
                cost_on += (z[n_set, level] + gain[level] * effects[level, level]) ** 2
            elif chain == LOGITS:
                loss_off, loss_on = log_losses(z[n_set, level])
                cost_off += loss_off
                cost_on += loss_on
            for term in range(term_starts[level], term_starts[level + 1]):
                steps += 1
                index = 0
                for read in range(read_starts[term], read_starts[term + 1]):
                    index = (index | values[reads[read]]) << 1
                key = term_keys[term]
                if key >= 0:
                    cost_off += table_costs[key + index]
                    cost_on += table_costs[key + index + 1]
                elif ~key == index:
                    cost_off = np.inf
                elif ~key == index + 1:
                    cost_on = np.inf
            if n_set + n_labels - level <= plan.min_labels:
                cost_off = np.inf
            if n_set >= plan.max_labels:
                cost_on = np.inf

            # Take the cheaper value if it can still pass. To spare a branch, the dearer is
            # written to the stack in any case, and counted only if it can pass too.
            allowance = min(bound, bound_after_penalty[n_set]) - least_remaining[level + 1]
            cost = min(cost_off, cost_on)
            dearer_cost = max(cost_off, cost_on)
            if cost <= allowance:
                value = int(cost_on < cost_off)
                postponed[n_postponed, _LEVEL] = level
                postponed[n_postponed, _N_SET] = n_set
                postponed[n_postponed, _VALUE] = 1 - value
                postponed_costs[n_postponed] = dearer_cost
                n_postponed += dearer_cost <= allowance

        # 2. Backtrack to the last postponed branch that can pass. The bound may have fallen.
        while value < 0:
            if n_postponed == 0:
                return n_found, True
            if steps > budget or stop[0]:
                return n_found, False
            n_postponed -= 1
            level = postponed[n_postponed, _LEVEL]
            n_set = postponed[n_postponed, _N_SET]
            cost = postponed_costs[n_postponed]
            if cost <= bound - least_remaining[level + 1]:
                value = postponed[n_postponed, _VALUE]

        # 3. Extend the prefix by the value.
        word = order[level] >> 6
        bit = order[level] & 63
        labelset[word] = (labelset[word] & ~(1 << bit)) | (value << bit)
        values[level] = value
        if value:
            if chain != NO_CHAIN:
                # With unsigned indices this is vectorised, so 16 levels count as one step.
                before = np.uint64(n_set)
                after = np.uint64(n_set + 1)
                source = np.uint64(level)
                factor = gain[level]
                for later in range(np.uint64(level + 1), np.uint64(n_labels)):
                    z[after, later] = z[before, later] + factor * effects[source, later]
                steps += (n_labels - level) >> 4
            if has_penalty:
                # Later labels can bring no centre nearer, so this much penalty is certain.
                steps += penalty_steps
                add_label(summed_changes[n_set], changes[level], summed_changes[n_set + 1])
                distance = nearest(summed_changes[n_set + 1], centre_sizes[level + 1])
                penalty = penalty_weight * distance + least_count_costs[n_set + 1]
                bound_after_penalty[n_set + 1] = shifted(bound, -penalty, base, scale, power)
            n_set += 1
        level += 1


@kernel
def _take_swept(
    plan: Plan,
    n_swept: int,
    swept_costs: Floats,
    swept_codes: Ints,
    skipped_hashes: Bools,
    costs: Floats,
    slots: Ints,
    labelsets: Words,
) -> int:
    """Lay out a sweep's label-sets as `_walk_row` does, and count those that are not skipped."""
    for i in range(n_swept):
        costs[i] = swept_costs[i]
        slots[i] = i
        labelsets[i, 0] = swept_codes[i] >> COLUMN_BITS
    if not len(plan.skipped):
        return n_swept
    n_found = 0
    for i in range(n_swept):
        labelset = labelsets[i]
        if not (skipped_hashes[hash_of(labelset)] and is_listed(plan.skipped, labelset)):
            costs[n_found] = costs[i]
            slots[n_found] = i
            n_found += 1
    return n_found


@kernel
def _write_sorted(
    costs: Floats, slots: Ints, labelsets: Words, out_costs: Floats, out_sets: NDArray[np.uint64]
) -> None:
    """Write one row's label-sets, cheapest first, with each bit unpacked into a byte."""
    sorted_costs, sorted_slots = sort_by_cost(costs, slots)
    for i in range(len(costs)):
        out_costs[i] = sorted_costs[i]
    for byte in range(out_sets.shape[1]):
        words = labelsets[:, byte >> 3]
        shift = 8 * (byte & 7)
        out = out_sets[:, byte]
        for i in range(len(costs)):
            word = words[np.uint64(sorted_slots[i])]
            out[i] = _UNPACKED[np.uint8(word >> shift)]


@kernel
def walk(
    plan: Plan,
    bounds: Floats,
    keep: int,
    budget: int,
    stop: Bools,
    most_held: int,
    most_per_row: int,
    sizes: Ints,
    complete: Bools,
) -> tuple[int, Floats, NDArray[np.uint64]]:
    """Walk the rows in turn, filling `sizes` and `complete`, until the output is full.

    Returns how many rows were done, and their costs and label-sets, cheapest first in each row.
    A label-set has a byte per label, padded to whole words. The output holds about `most_held`
    label-sets, or one whole row, and a row is cut at `most_per_row`.
    """
    n_labels = len(plan.order)
    n_words = (n_labels + 63) >> 6
    n_bytes = (n_labels + 7) >> 3
    skipped_hashes = hashes_in_use(plan.skipped)

    # Working space for one row.
    room = min(_FIRST_ROOM, most_per_row)
    costs = np.empty(room)
    slots = np.empty(room, dtype=np.int64)
    labelsets = np.empty((room, n_words), dtype=np.int64)
    may_sweep = keep in (COUNT, LIST) and can_sweep(plan) and most_per_row >= 2 * WIDEST
    sweep_width = 2 * WIDEST if may_sweep else 0
    numbers = np.empty((N_WORKING_ROWS, sweep_width))
    codes = np.empty((2, sweep_width), dtype=np.int64)

    held_costs = np.empty(0)
    held_sets = np.empty((0, n_bytes), dtype=np.uint64)
    # A plain 0 is a type of its own, for which numba would compile each callee once more.
    row = int(np.int64(0))
    n_held = int(np.int64(0))
    while row < len(bounds) and n_held < most_held:
        # 1. Sweep the row if that is possible, and otherwise walk it depth first.
        n_found = TOO_MANY
        complete[row] = True
        if may_sweep and bounds[row] >= 0:
            bound = min(bounds[row], _LARGEST_BOUND)
            least_remaining = _least_remaining(plan, row)
            n_found = sweep_row(plan, row, bound, least_remaining, budget, numbers, codes)
        if n_found != TOO_MANY:
            n_found = _take_swept(
                plan, n_found, numbers[0], codes[0], skipped_hashes, costs, slots, labelsets
            )
        else:
            n_found, complete[row] = _walk_row(
                plan, row, bounds[row], keep, budget, stop, skipped_hashes, costs, slots, labelsets
            )

        # 2. If it did not fit, start it again with more room. At the limit, it is cut.
        if n_found == TOO_MANY:
            if room < most_per_row:
                room = min(_ROOM_GROWTH * room, most_per_row)
                costs = np.empty(room)
                slots = np.empty(room, dtype=np.int64)
                labelsets = np.empty((room, n_words), dtype=np.int64)
                continue
            n_found = room

        # 3. Add it to the output, which is allocated once, at the first row that has anything.
        if keep != COUNT and n_found:
            end = n_held + n_found
            if end > len(held_costs):
                if n_held:
                    break
                expected = _OUTPUT_MARGIN * (n_found + _OUTPUT_EXTRA) * (len(bounds) - row)
                capacity = max(n_found, min(most_held, expected))
                held_costs = np.empty(capacity)
                held_sets = np.empty((capacity, n_bytes), dtype=np.uint64)
            out_costs = held_costs[n_held:end]
            out_sets = held_sets[n_held:end]
            _write_sorted(costs[:n_found], slots[:n_found], labelsets, out_costs, out_sets)
            n_held = end
        sizes[row] = n_found
        row += 1
    return row, held_costs[:n_held], held_sets[:n_held]
