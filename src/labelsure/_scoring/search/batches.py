"""Running a job over batches of rows, in order and in bounded memory."""

import math
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

from labelsure._runtime.progress import report_step
from labelsure._scoring.search.kernels.launch import new_stop_flag

Result = TypeVar("Result")

# A batch's results are held together, and none is given before the batch ends.
MOST_ROWS_PER_BATCH = 1024
# Fewer rows are not worth handing to another thread.
_FEWEST_ROWS_PER_BATCH = 4

# Starting threads takes a fifth of a short search, so the last pool is kept, by its size.
_idle_pools: dict[int, ThreadPoolExecutor] = {}
if hasattr(os, "register_at_fork"):
    # A forked child has none of the pool's threads.
    os.register_at_fork(after_in_child=_idle_pools.clear)


def count_workers(n_jobs: int | None) -> int:
    """How many threads to use.

    joblib's own `effective_n_jobs` counts processes, of which a pool's worker may have none.
    """
    if n_jobs is None:
        _, n_jobs = get_active_backend()
    backend, _ = get_active_backend(prefer="threads")
    return int(backend.effective_n_jobs(n_jobs))


def map_rows(
    job: Callable[..., Sequence[Result]],
    arguments: Callable[[slice], tuple[object, ...]],
    rows: range,
    most_rows: int,
    n_jobs: int | None,
    batches_per_worker: int = 1,
) -> Iterator[Result]:
    """One result per row, from `job(*arguments(batch), stop)`. Batches run a round at a time.

    A job whose results fill its memory may return only the first of them. It is called again for
    the rest. Once `stop[0]` is set, nobody wants its results.
    """
    batches_per_round = 1
    if len(rows) > _FEWEST_ROWS_PER_BATCH:
        n_workers = count_workers(n_jobs)
        if n_workers > 1:
            batches_per_round = batches_per_worker * n_workers
    even_share = math.ceil(len(rows) / batches_per_round)
    batch_size = min(max(even_share, _FEWEST_ROWS_PER_BATCH), most_rows)

    stop = new_stop_flag()
    try:
        for round_rows in _split(rows, batch_size * batches_per_round):
            report_step(
                f"searching rows {round_rows.start + 1:,} to {round_rows.stop:,} "
                f"of a batch of {rows.stop:,}"
            )
            batches = [slice(part.start, part.stop) for part in _split(round_rows, batch_size)]
            tasks = [partial(job, *arguments(batch), stop) for batch in batches]
            for batch, results in zip(batches, run_all(tasks, n_jobs), strict=True):
                yield from results
                rows_left = range(batch.start + len(results), batch.stop)
                if rows_left:
                    # Batches of as many rows as did fit.
                    yield from map_rows(
                        job, arguments, rows_left, len(results), n_jobs, batches_per_worker
                    )
    finally:
        stop[0] = True
        report_step("")


def _split(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def run_all(
    tasks: Sequence[Callable[[], Result]], n_jobs: int | None, **hints: str
) -> list[Result]:
    """Each task's result. They run on threads, unless the user chose another joblib backend."""
    n_workers = len(tasks)
    if n_workers > 1:
        n_workers = min(count_workers(n_jobs), n_workers)
    if n_workers <= 1:
        return [task() for task in tasks]
    backend, _ = get_active_backend(prefer="threads")
    if type(backend) is not ThreadingBackend:
        return list(Parallel(n_jobs, **hints)(delayed(task)() for task in tasks))

    # joblib polls for results every 10 ms, which is longer than many a whole search.
    pool = _idle_pools.pop(n_workers, None) or ThreadPoolExecutor(n_workers)
    try:
        results = list(pool.map(operator.call, tasks))
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    _idle_pools.clear()
    _idle_pools[n_workers] = pool
    return results
