"""From the stages that a component offers to the arrays that the kernels read.

The walk decides one label at each *level*, and the labels decided so far are a *prefix*. The
kernels work in *costs*, which add up over the levels and are never negative, so that a prefix's
cost bounds that of every label-set which starts with it. A row's score is

    offset + scale * (base + cost) ** power,

where `base` is what all the row's label-sets cost alike.
"""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import attrs
import numpy as np
from numpy.typing import NDArray

from labelsure._plugins.stages import Constraints, Squares, Stages, Table
from labelsure._tables.shapes import Floats, Ints

Words = NDArray[np.int64]  # Label j is bit j.
Distances = NDArray[np.int32]
Function = TypeVar("Function", bound=Callable[..., Any])

# Values of `Plan.chain`.
NO_CHAIN, SQUARES, LOGITS = range(3)

# Values of `keep`, which says what a walk returns. A positive one keeps that many of the cheapest.
COUNT = -2  # Only the number of label-sets.
FIRST = -1  # The first one that it meets.
LIST = 0  # All of them.

# A label-set costs this plus a step per label, so the budget also bounds a region's bytes.
LEAF_STEPS = 16
# Ample for deciding one label on the way to a first label-set.
_STEPS_PER_LEVEL = 4
# Finding the nearest centre of a penalty costs so many steps, and one more per so many centres.
_PENALTY_STEPS = 4
_CENTRES_PER_STEP = 64
# Stands for a component's infinite cost, which an infinite threshold must still admit.
_HUGE = 1e250
# A rule's values are the bits of one signed 64-bit integer.
_MOST_LABELS_IN_A_RULE = 62


class PenaltyPlan(NamedTuple):
    """A `Penalty` by level. Its label-sets are the m *centres*.

    A prefix's Hamming distance to each centre is `centre_sizes[level]`, plus the `changes` of the
    labels that it sets.
    """

    used: bool  # False if the stages have no penalty.
    changes: Distances  # (d, m): -1 if the centre has that label, and 1 if not.
    centre_sizes: Distances  # (d + 1, m): how many labels the centre has before each level.
    weight: float
    count_costs: Floats  # (d + 1,): by the number of labels.
    least_count_costs: Floats  # (d + 1,): for that many labels or more.
    # A penalty adds to the score, so the kernels need the way between costs and scores.
    base: Floats  # (n,)
    scale: float
    power: float
    steps: int  # What finding the nearest centre takes from the budget.


class Plan(NamedTuple):
    """A batch of n rows as the kernels read it. The d labels are indexed by level."""

    order: Ints  # (d,): the column that each level decides.
    label_costs: Floats  # (n, d, 2)

    # The chain gives level k a number z: its intercept, plus gain[j] * effects[j, k] for each
    # level j that is set. The cost is the square of z, or the log loss at the logit z.
    chain: int
    intercept: Floats  # (n, d)
    gain: Floats  # (n, d)
    effects: Floats  # (d, d)

    # A *term* is a table of costs or a forbidden combination. Those whose last level is k are
    # term_starts[k]:term_starts[k + 1]. Term t reads the earlier levels
    # reads[read_starts[t]:read_starts[t + 1]] as the high bits of an index, and k as the lowest.
    term_starts: Ints
    read_starts: Ints
    reads: Ints
    term_keys: Ints  # Where a table starts in `table_costs`, or ~index of what is forbidden.
    table_costs: Floats  # (n, cells)

    min_labels: int
    max_labels: int
    skipped: Words  # The stages' exceptions, sorted.
    penalty: PenaltyPlan


@attrs.frozen(eq=False)
class Planned:
    """A plan, and the way between its costs and scores."""

    plan: Plan
    stages: Stages
    base: Floats  # (n,)
    offset: Floats  # (n,)

    @property
    def steps_for_one(self) -> int:
        """A budget that is sure to reach one label-set, unless there are dead ends."""
        steps_per_level = _STEPS_PER_LEVEL + self.plan.penalty.steps
        return steps_per_level * (len(self.plan.order) + LEAF_STEPS)

    def bounds(self, thresholds: Floats) -> Floats:
        """For the first rows, the cost that matches each score. It is negative if none can pass."""
        rows = slice(len(thresholds))
        with np.errstate(invalid="ignore"):
            bounds = cost_at(self.stages, thresholds - self.offset[rows]) - self.base[rows]
        bounds[np.isnan(bounds)] = -1.0
        bounds[thresholds == np.inf] = np.inf
        return bounds

    def scores(self, sizes: Ints, costs: Floats) -> Floats:
        """The scores of costs that run on from row to row, `sizes` of them in each."""
        rows = slice(len(sizes))
        scores = costs + np.repeat(self.base[rows], sizes)
        scores[costs >= _HUGE] = np.inf
        scores **= self.stages.power
        scores *= self.stages.scale
        scores += np.repeat(self.offset[rows], sizes)
        return scores


def cost_at(stages: Stages, above_offset: Floats) -> Floats:
    """The cost, with its base, whose score is so far above the offset. The sign is kept."""
    with np.errstate(over="ignore"):
        size = np.abs(above_offset / stages.scale) ** (1 / stages.power)
    return np.asarray(np.copysign(size, above_offset))


def pack(labelsets: Ints) -> Words:
    """Label-sets as 64-bit words, in which label j is bit j."""
    as_bytes = np.packbits(labelsets.astype(bool), axis=1, bitorder="little")
    n_missing = -as_bytes.shape[1] % 8
    padded = np.pad(as_bytes, ((0, 0), (0, n_missing)))
    return np.ascontiguousarray(padded).view("<i8")


class _Remembered(NamedTuple):
    other_arguments: tuple[object, ...]
    result: object


def once_per_array(function: Function) -> Function:
    """Do the work on a part of stages that is the same for every row only once.

    The result is kept while the first argument lives, if that is an array that cannot change.
    The other arguments are compared by identity too, and the result must not refer to the first.
    """
    memory: dict[int, _Remembered] = {}

    @wraps(function)
    def remembering(array: object, *others: object) -> object:
        if not isinstance(array, np.ndarray) or array.flags.writeable or array.base is not None:
            return function(array, *others)
        last = memory.get(id(array))
        if last is None:
            weakref.finalize(array, memory.pop, id(array), None)
        elif all(old is new for old, new in zip(last.other_arguments, others, strict=True)):
            return last.result
        result = function(array, *others)
        memory[id(array)] = _Remembered(others, result)
        return result

    return cast(Function, remembering)


@once_per_array
def sorted_words(labelsets: Ints) -> Words:
    words = pack(labelsets)
    return words[np.lexsort(words.T)]


def make_plan(stages: Stages, constraints: Constraints, n_rows: int, n_labels: int) -> Planned:
    """The plan for a batch. The stages must have passed `Scorer.stages`."""
    order = np.arange(n_labels) if stages.order is None else np.array(stages.order, dtype=np.int64)
    level_of = np.argsort(order)
    label_costs = np.zeros((n_rows, n_labels, 2))
    if stages.label_costs is not None:
        label_costs += stages.label_costs[:, order]

    # This also moves a part of the tables' costs into `label_costs`.
    tables = list(_eliminate(stages.tables, level_of, label_costs))
    terms = _make_terms(tables, constraints, level_of)
    table_costs = np.concatenate(
        [np.empty((n_rows, 0)), *(table.costs for table in tables)], axis=1
    )

    # What a label costs at its cheaper value is paid by every label-set.
    least_label_costs = np.minimum(label_costs[..., 0], label_costs[..., 1])
    base = least_label_costs.sum(axis=1)

    chain = _chain_by_level(stages, order, n_rows)
    skipped = np.empty((0, 1), dtype=np.int64)
    if stages.exceptions is not None:
        skipped = sorted_words(stages.exceptions)
    max_labels = n_labels if constraints.max_labels is None else constraints.max_labels
    plan = Plan(
        order=order,
        label_costs=_excess(label_costs, least_label_costs[..., np.newaxis]),
        chain=chain.kind,
        intercept=chain.intercept,
        gain=chain.gain,
        effects=chain.effects,
        term_starts=np.searchsorted([term.levels[-1] for term in terms], np.arange(n_labels + 1)),
        read_starts=np.cumsum([0] + [len(term.levels) - 1 for term in terms]),
        reads=_levels_read_by(terms),
        term_keys=np.array([term.key for term in terms], dtype=np.int64),
        table_costs=np.ascontiguousarray(table_costs),
        min_labels=int(constraints.min_labels),
        max_labels=int(max_labels),
        skipped=skipped,
        penalty=_penalty_by_level(stages, order, base),
    )
    return Planned(plan, stages, base, stages.offset + np.zeros(n_rows))


def _excess(costs: Floats, least: Floats) -> Floats:
    """`costs - least`, with `_HUGE` wherever the cost is infinite."""
    with np.errstate(invalid="ignore"):
        return np.fmin(costs - least, _HUGE)


class _LevelTable(NamedTuple):
    levels: tuple[int, ...]  # Ascending. The first is the highest bit of an index into `costs`.
    costs: Floats  # (n, 2 ** len(levels))


def _eliminate(
    tables: Sequence[Table], level_of: Ints, label_costs: Floats
) -> Iterator[_LevelTable]:
    """The tables, once as much of their cost as possible is charged at earlier levels.

    The sooner a cost is charged, the sooner it prunes. This is mini-bucket elimination (Dechter
    and Rish, 2003). From the last level up, a label's own costs are shared among the tables that
    end there. Each passes on its minimum over that label to a table without it, and keeps the
    excess. A table of one label goes into `label_costs`, in place. The total never changes.
    """
    n_rows, n_labels, _ = label_costs.shape
    # For each level, the (n, 2, ..., 2) costs that end there, by their levels.
    buckets: list[dict[tuple[int, ...], Floats]] = [{} for _ in range(n_labels)]

    def add(levels: tuple[int, ...], costs: Floats) -> None:
        if len(levels) == 1:
            label_costs[:, levels[0]] += costs
        else:
            bucket = buckets[levels[-1]]
            bucket[levels] = bucket.get(levels, 0) + costs

    for table in tables:
        size = len(table.labels)
        costs = np.broadcast_to(table.costs, (n_rows, 1 << size)).reshape((n_rows,) + (2,) * size)
        # The first of these axes is the highest bit, which is the table's last label.
        level_of_axis = level_of[list(table.labels)][::-1]
        costs_by_level = costs.transpose(0, *(np.argsort(level_of_axis) + 1))
        add(tuple(sorted(level_of_axis.tolist())), costs_by_level)

    for level in reversed(range(n_labels)):
        if not buckets[level]:
            continue
        share = label_costs[:, level] / len(buckets[level])
        label_costs[:, level] = 0
        for levels, costs in buckets[level].items():
            earlier_axes = (1,) * (len(levels) - 1)
            with_share = costs + share.reshape(n_rows, *earlier_axes, 2)
            least = np.minimum(with_share[..., 0], with_share[..., 1])
            add(levels[:-1], least)
            excess = _excess(with_share, least[..., np.newaxis])
            yield _LevelTable(levels, excess.reshape(n_rows, -1))


class _Term(NamedTuple):
    levels: tuple[int, ...]  # Ascending.
    key: int  # As in `Plan.term_keys`.


def _make_terms(
    tables: Sequence[_LevelTable], constraints: Constraints, level_of: Ints
) -> list[_Term]:
    """The tables and forbidden combinations, in the order of their last levels."""
    terms = []
    n_cells = 0
    for table in tables:
        terms.append(_Term(table.levels, n_cells))
        n_cells += table.costs.shape[1]
    terms += [_forbidding(combination, level_of) for combination in constraints.forbidden]
    return sorted(terms, key=lambda term: term.levels[-1])


def _forbidding(combination: Mapping[int, int], level_of: Ints) -> _Term:
    if not 0 < len(combination) <= _MOST_LABELS_IN_A_RULE:
        raise ValueError(
            f"A forbidden combination takes 1 to {_MOST_LABELS_IN_A_RULE} labels, "
            f"got {len(combination)}."
        )
    value_at = {int(level_of[label]): int(value) for label, value in combination.items()}
    levels = tuple(sorted(value_at))
    index = 0
    for level in levels:
        index = 2 * index + value_at[level]
    return _Term(levels, ~index)


def _levels_read_by(terms: Sequence[_Term]) -> Ints:
    reads: list[int] = []
    for term in terms:
        reads.extend(term.levels[:-1])
    return np.array(reads, dtype=np.int64)


class _Chain(NamedTuple):
    kind: int
    intercept: Floats
    gain: Floats
    effects: Floats


def _chain_by_level(stages: Stages, order: Ints, n_rows: int) -> _Chain:
    intercept = np.zeros((n_rows, len(order)))
    gain = np.ones((n_rows, len(order)))
    chain = stages.chain
    if chain is None:
        return _Chain(NO_CHAIN, intercept, gain, effects=np.zeros((1, 1)))
    intercept += chain.intercept[:, order]
    effects = _effects_by_level(chain.weights, stages.order)
    if not isinstance(chain, Squares):
        return _Chain(LOGITS, intercept, gain, effects)
    gain *= np.broadcast_to(chain.gain, gain.shape)[:, order]
    return _Chain(SQUARES, intercept, gain, effects)


@once_per_array
def _effects_by_level(weights: Floats, order: Sequence[int] | Ints | None) -> Floats:
    if order is not None:
        columns = np.asarray(order)
        weights = weights[np.ix_(columns, columns)]
    return np.array(weights.T, dtype=np.float64, order="C")


def _penalty_by_level(stages: Stages, order: Ints, base: Floats) -> PenaltyPlan:
    n_labels = len(order)
    penalty = stages.penalty
    centres = np.empty((n_labels, 0), dtype=np.int32)
    count_costs = np.zeros(n_labels + 1)
    weight = 0.0
    steps = 0
    if penalty is not None:
        count_costs += penalty.count_costs
        weight = float(penalty.weight)
        if weight:
            centres = np.ascontiguousarray(penalty.labelsets.T[order], dtype=np.int32)
        steps = _PENALTY_STEPS + centres.shape[1] // _CENTRES_PER_STEP

    centre_sizes = np.zeros((n_labels + 1, centres.shape[1]), dtype=np.int32)
    np.cumsum(centres, axis=0, out=centre_sizes[1:])
    return PenaltyPlan(
        used=penalty is not None,
        changes=1 - 2 * centres,
        centre_sizes=centre_sizes,
        weight=weight,
        count_costs=count_costs,
        least_count_costs=np.minimum.accumulate(count_costs[::-1])[::-1].copy(),
        base=base,
        scale=float(stages.scale),
        power=float(stages.power),
        steps=steps,
    )
