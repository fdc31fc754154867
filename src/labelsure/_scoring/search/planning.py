"""From the stages that a component offers to the arrays that the kernels read."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import attrs
import numpy as np
from numpy.typing import NDArray

from labelsure._plugins.stages import Constraints, Squares, Stages, Table
from labelsure._tables.shapes import Floats, Ints

Words = NDArray[np.int64]  # Label j is bit j.
Distances = NDArray[np.int32]

NO_CHAIN, SQUARES, LOGITS = range(3)
# A label-set costs this plus a step per label, so the budget also bounds a region's bytes.
LEAF_STEPS = 16
# Values of `keep`. A positive one keeps that many of the cheapest label-sets.
COUNT, FIRST, LIST = -2, -1, 0
F = TypeVar("F", bound=Callable[..., Any])
# Stands for a component's infinite cost, which an infinite threshold must still admit.
_HUGE = 1e250
_MOST_LABELS_IN_A_RULE = 62


class PenaltyPlan(NamedTuple):
    """A `Penalty` by level, and the way between costs and scores. Without one, `used` is False.

    A prefix's distance to each centre is `held[level]` plus the `changes` of the labels it sets.
    """

    used: bool
    changes: Distances  # (d, m): -1 if the centre has that label, and 1 if not
    held: Distances  # (d + 1, m): how many labels the centre has before each level
    weight: float
    count_costs: Floats  # (d + 1,)
    least_count_costs: Floats  # (d + 1,): for that many labels or more
    base: Floats  # (n,)
    scale: float
    power: float
    steps: int  # what finding the nearest centre takes from the budget


class Plan(NamedTuple):
    """A batch of rows as the kernels read it. Labels are indexed by level; no cost is negative."""

    order: Ints
    label_costs: Floats  # (n, d, 2)
    chain: int
    intercept: Floats  # (n, d)
    gain: Floats  # (n, d)
    effects: Floats  # (d, d): what setting level j adds to z at level k
    # The terms of level k are term_starts[k]:term_starts[k + 1]. Each reads some earlier levels,
    # as the bits above the lowest of an index. The lowest bit is level k itself.
    term_starts: Ints
    read_starts: Ints
    reads: Ints
    term_keys: Ints  # where a term's costs start in table_costs, or ~index of what it forbids
    table_costs: Floats  # (n, cells)
    min_labels: int
    max_labels: int
    skipped: Words  # label-sets to leave out, sorted
    penalty: PenaltyPlan


def once_per_array(function: F) -> F:
    """Do the work on a part of stages that is the same for every row only once.

    The result is kept while the first argument lives, if that is an array that cannot change.
    The other arguments are compared by identity too, and the result must not refer to the first.
    """
    results: dict[int, tuple[tuple[Any, ...], Any]] = {}

    @wraps(function)
    def remembered(array: Any, *others: Any) -> Any:
        if not isinstance(array, np.ndarray) or array.flags.writeable or array.base is not None:
            return function(array, *others)
        if (held := results.get(id(array))) is None:
            weakref.finalize(array, results.pop, id(array), None)
        if held is None or any(a is not b for a, b in zip(held[0], others, strict=True)):
            held = results[id(array)] = others, function(array, *others)
        return held[1]

    return cast(F, remembered)


@attrs.frozen(eq=False)
class Planned:
    """A plan, and the way between its costs and scores. `base` is the cost that it leaves out."""

    plan: Plan
    stages: Stages
    base: Floats
    offset: Floats

    @property
    def steps_for_one(self) -> int:
        """A budget that is sure to reach one label-set, unless there are dead ends."""
        return (4 + self.plan.penalty.steps) * (len(self.plan.order) + LEAF_STEPS)

    def bounds(self, thresholds: Floats) -> Floats:
        """The cost that matches each score; negative where nothing can pass."""
        with np.errstate(invalid="ignore"):
            bounds = (
                cost_at(self.stages, thresholds - self.offset[: len(thresholds)])
                - self.base[: len(thresholds)]
            )
        return np.where(thresholds == np.inf, np.inf, np.where(np.isnan(bounds), -1.0, bounds))

    def scores(self, sizes: Ints, costs: Floats) -> Floats:
        """The scores of costs that run on from row to row, `sizes` of them in each."""
        scores = costs + np.repeat(self.base[: len(sizes)], sizes)
        scores[costs >= _HUGE] = np.inf
        scores **= self.stages.power
        scores *= self.stages.scale
        scores += np.repeat(self.offset[: len(sizes)], sizes)
        return scores


def cost_at(stages: Stages, above_offset: Floats) -> Floats:
    with np.errstate(over="ignore"):
        size = np.abs(above_offset / stages.scale) ** (1 / stages.power)
    return np.asarray(np.copysign(size, above_offset))


def pack(labelsets: Ints) -> Words:
    """Label-sets as 64-bit words, in which label j is bit j."""
    packed = np.packbits(labelsets.astype(bool), axis=1, bitorder="little")
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view("<i8")


@once_per_array
def sorted_words(labelsets: Ints) -> Words:
    words = pack(labelsets)
    return words[np.lexsort(words.T)]


@once_per_array
def _effects(weights: Floats, order: Any) -> Floats:
    ordered = weights if order is None else weights[np.ix_(order, order)]
    return np.array(ordered.T, dtype=np.float64, order="C")


def _above(costs: Floats, least: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.fmin(costs - least, _HUGE)


def _eliminate(
    tables: Sequence[Table], level_of: Ints, label_costs: Floats
) -> Iterator[tuple[list[int], Floats]]:
    """Each table's levels and its costs, once as much as possible is charged at earlier levels.

    This is mini-bucket elimination. From the last level up, a label's own costs are shared among
    the tables that end there; each passes on its minimum over that label, and keeps the excess.
    What is left over the first labels goes into `label_costs`. The total never changes.
    """
    n_rows, n_labels, _ = label_costs.shape
    buckets: list[dict[tuple[int, ...], Floats]] = [{} for _ in range(n_labels)]

    def add(levels: tuple[int, ...], costs: Floats) -> None:
        if len(levels) == 1:
            label_costs[:, levels[0]] += costs
        else:
            buckets[levels[-1]][levels] = buckets[levels[-1]].get(levels, 0) + costs

    for table in tables:
        k = len(table.labels)
        levels = level_of[list(table.labels)][::-1]  # The first axis is the highest bit.
        costs = np.broadcast_to(table.costs, (n_rows, 1 << k)).reshape((n_rows,) + (2,) * k)
        add(tuple(sorted(levels.tolist())), costs.transpose(0, *(np.argsort(levels) + 1)))
    for level in reversed(range(n_labels)):
        if bucket := buckets[level]:
            share = label_costs[:, level] / len(bucket)
            label_costs[:, level] = 0
            for key, costs in bucket.items():
                costs = costs + share.reshape((n_rows,) + (1,) * (len(key) - 1) + (2,))
                least = np.minimum(costs[..., 0], costs[..., 1])
                add(key[:-1], least)
                yield list(key), _above(costs, least[..., None]).reshape(n_rows, -1)


def _penalty_plan(stages: Stages, order: Ints, base: Floats) -> PenaltyPlan:
    centres, weight = np.empty((len(order), 0), dtype=np.int32), 0.0
    count_costs = np.zeros(len(order) + 1)
    if (penalty := stages.penalty) is not None:
        count_costs += penalty.count_costs
        if weight := float(penalty.weight):
            centres = np.ascontiguousarray(penalty.labelsets.T[order], dtype=np.int32)
    held = np.zeros((len(order) + 1, centres.shape[1]), dtype=np.int32)
    np.cumsum(centres, axis=0, out=held[1:])
    least = np.minimum.accumulate(count_costs[::-1])[::-1].copy()
    steps = 0 if penalty is None else 4 + centres.shape[1] // 64
    mapping = base, float(stages.scale), float(stages.power)
    return PenaltyPlan(
        penalty is not None, 1 - 2 * centres, held, weight, count_costs, least, *mapping, steps
    )


def make_plan(stages: Stages, constraints: Constraints, n_rows: int, n_labels: int) -> Planned:
    order = np.arange(n_labels) if stages.order is None else np.array(stages.order, dtype=np.int64)
    level_of = np.argsort(order)
    label_costs = np.zeros((n_rows, n_labels, 2))
    if stages.label_costs is not None:
        label_costs += stages.label_costs[:, order]

    terms: list[tuple[list[int], int]] = []
    table_costs, n_cells = [np.empty((n_rows, 0))], 0
    for levels, costs in _eliminate(stages.tables, level_of, label_costs):
        terms.append((levels, n_cells))
        table_costs.append(costs)
        n_cells += costs.shape[1]
    for combination in constraints.forbidden:
        if not 0 < len(combination) <= _MOST_LABELS_IN_A_RULE:
            raise ValueError(
                f"A forbidden combination takes 1 to {_MOST_LABELS_IN_A_RULE} labels, "
                f"got {len(combination)}."
            )
        values = sorted((int(level_of[label]), int(value)) for label, value in combination.items())
        index = sum(value << bit for bit, (_, value) in enumerate(reversed(values)))
        terms.append(([level for level, _ in values], ~index))
    terms.sort(key=lambda term: term[0][-1])

    least_label_costs = np.minimum(label_costs[..., 0], label_costs[..., 1])
    intercept, gain = np.zeros((n_rows, n_labels)), np.ones((n_rows, n_labels))
    kind, effects = NO_CHAIN, np.zeros((1, 1))
    if (chain := stages.chain) is not None:
        kind = SQUARES if isinstance(chain, Squares) else LOGITS
        intercept += chain.intercept[:, order]
        effects = _effects(chain.weights, stages.order)
        if isinstance(chain, Squares):
            gain *= np.broadcast_to(chain.gain, gain.shape)[:, order]
    skipped = np.empty((0, 1), dtype=np.int64)
    if stages.exceptions is not None:
        skipped = sorted_words(stages.exceptions)
    base = least_label_costs.sum(axis=1)
    plan = Plan(
        order=order,
        label_costs=_above(label_costs, least_label_costs[..., None]),
        chain=kind,
        intercept=intercept,
        gain=gain,
        effects=effects,
        term_starts=np.searchsorted([levels[-1] for levels, _ in terms], np.arange(n_labels + 1)),
        read_starts=np.cumsum([0] + [len(levels) - 1 for levels, _ in terms]),
        reads=np.array([level for levels, _ in terms for level in levels[:-1]], dtype=np.int64),
        term_keys=np.array([key for _, key in terms], dtype=np.int64),
        table_costs=np.ascontiguousarray(np.concatenate(table_costs, axis=1)),
        min_labels=int(constraints.min_labels),
        max_labels=n_labels if constraints.max_labels is None else int(constraints.max_labels),
        skipped=skipped,
        penalty=_penalty_plan(stages, order, base),
    )
    return Planned(plan, stages, base, stages.offset + np.zeros(n_rows))
