"""The p-value of every candidate for every row."""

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

_MOST_ENTRIES = 1 << 28
_MOST_ENTRIES_PER_TASK = 1 << 24
_FEWEST_LABELS_TO_DOUBLE = 5


def table_columns(space: Space, n_rows: int) -> Ints:
    if (candidates := space.labelsets) is None or n_rows * len(candidates) > _MOST_ENTRIES:
        raise ValueError(
            f"A table of {n_rows:,} rows by {space.size_in_words()} label-sets is too large: the "
            f"limits are {_MOST_ENTRIES:,} entries (2 GiB) and 2**22 label-sets. Use "
            "predict_regions(X) or p_value(X, Y), which work at any size, or pass fewer rows."
        )
    return candidates


def p_value_table(
    scorer: Scorer, space: Space, batch: Batch, p_value_function: PValueFunction, n_jobs: int | None
) -> Floats:
    if p_value_function.assignment.others:
        layers = p_value_function.assignment.layers()
        each = (PValueFunction(own, p_value_function.draws) for own in layers)
        return reduce(np.maximum, (p_value_table(scorer, space, batch, f, n_jobs) for f in each))
    candidates = table_columns(space, len(batch))
    p_value_function.warn_for_any_level()
    table = np.empty((len(batch), len(candidates)))
    n_labels = space.n_labels
    # A bucket index costs more than it saves for a handful of label-sets.
    doubles = space.is_powerset and n_labels >= _FEWEST_LABELS_TO_DOUBLE
    doubles = doubles and is_worth_compiling(table.size)
    doubles = doubles and _can_double(scorer.stages(batch.take(slice(1)), n_labels))

    def fill(rows: Ints, calibration: Calibration) -> None:
        part, draws = batch.take(rows), p_value_function.draws[rows]
        stages = scorer.stages(part, n_labels) if doubles else None
        if stages is None or not _can_double(stages):
            table[rows] = calibration.p_values(scorer.table(part, candidates), draws[:, None])
            return
        from labelsure._scoring.search.kernels.p_values import fill_table  # It starts the compiler.

        planned = make_plan(_in_column_order(stages), Constraints(), len(part), n_labels)
        steps = calibration.steps
        steps = steps._replace(edges=cost_at(stages, steps.edges - stages.offset))
        fill_table(planned.plan, planned.base, steps, draws, rows, table)

    most_rows = (_MOST_ENTRIES_PER_TASK if doubles else BLOCK_CELLS) // max(1, len(candidates))
    height = max(1, min(most_rows, -(-len(batch) // count_workers(n_jobs))))
    tasks = [
        partial(fill, rows[top : top + height], calibration)
        for _, rows, calibration in p_value_function.assignment
        for top in range(0, len(rows), height)
    ]
    run_all(tasks, n_jobs, require="sharedmem")
    return table


def _in_column_order(stages: Stages) -> Stages:
    """The same costs, rotated to be triangular in the order that makes an index a code."""
    chain = stages.chain
    if isinstance(chain, Squares):
        rotation, upper = np.linalg.qr(chain.weights[:, ::-1])
        chain = Squares(chain.intercept @ rotation[:, ::-1], upper[::-1, ::-1], chain.gain)
    return attrs.evolve(stages, chain=chain, order=None)


def _can_double(stages: Stages | None) -> bool:
    if stages is None or not stages.exact or stages.tables or stages.exceptions is not None:
        return False
    if stages.penalty is not None:
        return False
    costs = stages.label_costs
    in_range = costs is None or bool(np.all((costs >= 0) & (costs < np.inf)))
    return in_range and np.ndim(stages.offset) == 0 and not isinstance(stages.chain, Logits)
