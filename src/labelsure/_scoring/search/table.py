"""The p-value of every candidate for every row.

In general every candidate is scored. A plain sum of squares on all label-sets has a faster way,
*doubling*: the costs of the label-sets with a label follow from those without it.
"""

import math
from functools import partial, reduce

import attrs
import numpy as np

from labelsure._calibration.p_values import Calibration, PValueFunction
from labelsure._plugins.stages import Constraints, Logits, Squares, Stages
from labelsure._scoring.search.batches import count_workers, run_all
from labelsure._scoring.search.kernels.launch import is_worth_compiling
from labelsure._scoring.search.planning import cost_at, make_plan
from labelsure._scoring.search.scorer import BLOCK_CELLS, Batch, Scorer
from labelsure._scoring.search.space import Space
from labelsure._tables.shapes import Floats, Ints

_MOST_ENTRIES = 1 << 28  # 2 GiB.
# Doubling writes straight into the table, so its tasks may be larger than a block of scores.
_MOST_ENTRIES_PER_DOUBLING = 1 << 24
# For a handful of label-sets, the kernel's index costs more than it saves.
_FEWEST_LABELS_TO_DOUBLE = 5


def table_columns(space: Space, n_rows: int) -> Ints:
    """The candidates in the order of the table's columns. Too large a table is refused."""
    candidates = space.labelsets
    if candidates is None or n_rows * len(candidates) > _MOST_ENTRIES:
        raise ValueError(
            f"A table of {n_rows:,} rows by {space.size_in_words()} label-sets is too large: the "
            f"limits are {_MOST_ENTRIES:,} entries (2 GiB) and 2**22 label-sets. Use "
            "predict_regions(X) or p_value(X, Y), which work at any size, or pass fewer rows."
        )
    return candidates


def p_value_table(
    scorer: Scorer, space: Space, batch: Batch, p_value_function: PValueFunction, n_jobs: int | None
) -> Floats:
    """The (rows, candidates) p-values."""
    assignment = p_value_function.assignment
    if not assignment.other_layers:
        return _table_of_layer(scorer, space, batch, p_value_function, n_jobs)
    # A row in several strata has the largest of its p-values in them.
    functions = (PValueFunction(layer, p_value_function.draws) for layer in assignment.layers())
    tables = (_table_of_layer(scorer, space, batch, function, n_jobs) for function in functions)
    return reduce(np.maximum, tables)


def _table_of_layer(
    scorer: Scorer, space: Space, batch: Batch, p_value_function: PValueFunction, n_jobs: int | None
) -> Floats:
    """The p-values when each row is in one stratum."""
    candidates = table_columns(space, len(batch))
    p_value_function.warn_for_any_level()
    table = np.empty((len(batch), len(candidates)))
    doubles = _is_worth_doubling(scorer, space, batch, table.size)

    def fill(rows: Ints, calibration: Calibration) -> None:
        block = batch.take(rows)
        draws = p_value_function.draws[rows]
        stages = scorer.stages(block, space.n_labels) if doubles else None
        if stages is not None and _can_double(stages):
            _fill_by_doubling(table, rows, stages, space.n_labels, calibration, draws)
        else:
            scores = scorer.table(block, candidates)
            table[rows] = calibration.p_values(scores, draws[:, np.newaxis])

    most_entries = _MOST_ENTRIES_PER_DOUBLING if doubles else BLOCK_CELLS
    most_rows = most_entries // max(1, len(candidates))
    rows_per_worker = math.ceil(len(batch) / count_workers(n_jobs))
    height = max(1, min(most_rows, rows_per_worker))
    tasks = []
    for _, rows, calibration in p_value_function.assignment:
        for top in range(0, len(rows), height):
            tasks.append(partial(fill, rows[top : top + height], calibration))
    run_all(tasks, n_jobs, require="sharedmem")
    return table


def _is_worth_doubling(scorer: Scorer, space: Space, batch: Batch, n_entries: int) -> bool:
    if not space.is_powerset or space.n_labels < _FEWEST_LABELS_TO_DOUBLE:
        return False
    if not is_worth_compiling(n_entries):
        return False
    stages = scorer.stages(batch.take(slice(1)), space.n_labels)
    return stages is not None and _can_double(stages)


def _can_double(stages: Stages) -> bool:
    """Whether the score is a sum of squares and of finite label costs that are not negative."""
    if stages.tables or stages.exceptions is not None or stages.penalty is not None:
        return False
    if not stages.exact or isinstance(stages.chain, Logits) or np.ndim(stages.offset) > 0:
        return False
    costs = stages.label_costs
    return costs is None or bool(np.all((costs >= 0) & (costs < np.inf)))


def _fill_by_doubling(
    table: Floats,
    rows: Ints,
    stages: Stages,
    n_labels: int,
    calibration: Calibration,
    draws: Floats,
) -> None:
    from labelsure._scoring.search.kernels.p_values import fill_table  # It starts the compiler.

    planned = make_plan(_in_column_order(stages), Constraints(), len(rows), n_labels)
    # The kernel works in costs, so the few edges are converted, and not the many scores.
    steps = calibration.steps
    steps = steps._replace(edges=cost_at(stages, steps.edges - stages.offset))
    fill_table(planned.plan, planned.base, steps, draws, rows, table)


def _in_column_order(stages: Stages) -> Stages:
    """The same costs, with the labels decided in the order of the columns.

    A label-set's place in the kernel's output is then its code. A rotation leaves a sum of squares
    unchanged, and the QR decomposition finds the one that is triangular in this order.
    """
    chain = stages.chain
    if isinstance(chain, Squares):
        rotation, upper = np.linalg.qr(chain.weights[:, ::-1])
        intercept = chain.intercept @ rotation[:, ::-1]
        chain = Squares(intercept, upper[::-1, ::-1], chain.gain)
    return attrs.evolve(stages, chain=chain, order=None)
