"""Running a job over batches of rows, in order and in bounded memory."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

from labelsure._runtime.progress import report

T = TypeVar("T")

_FEWEST_ROWS = 4
# Starting threads takes a fifth of a short search, so the last pool is kept, until a fork.
_idle: dict[int, ThreadPoolExecutor] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def count_workers(n_jobs: int | None) -> int:
    """joblib's `effective_n_jobs` counts processes, of which a pool's worker may have none."""
    wanted = get_active_backend()[1] if n_jobs is None else n_jobs
    return int(get_active_backend(prefer="threads")[0].effective_n_jobs(wanted))


def map_rows(
    job: Callable[..., Sequence[T]],
    arguments: Callable[[slice], tuple[Any, ...]],
    rows: range,
    most_rows: int,
    n_jobs: int | None,
    batches_per_worker: int = 1,
) -> Iterator[T]:
    """One result per row, from `job(*arguments(batch), stop)`.

    A job whose results fill its memory may return only the first of them. It is called again for
    the rest. Once `stop[0]` is set, nobody wants its results.
    """
    workers = count_workers(n_jobs) if len(rows) > _FEWEST_ROWS else 1
    per_round = 1 if workers == 1 else batches_per_worker * workers
    size = min(max(-(-len(rows) // per_round), _FEWEST_ROWS), most_rows)
    stop = np.zeros(1, dtype=bool)
    start = rows.start
    try:
        while start < rows.stop:
            end = min(start + size * per_round, rows.stop)
            report(f"searching rows {start + 1:,} to {end:,} of a batch of {rows.stop:,}")
            batches = [slice(first, min(first + size, end)) for first in range(start, end, size)]
            results = run_all([partial(job, *arguments(batch), stop) for batch in batches], n_jobs)
            for batch, result in zip(batches, results, strict=True):
                yield from result
                if left := range(batch.start + len(result), batch.stop):
                    yield from map_rows(
                        job, arguments, left, len(result), n_jobs, batches_per_worker
                    )
            start = end
    finally:
        stop[0] = True
        report("")


def run_all(tasks: Sequence[Callable[[], T]], n_jobs: int | None, **hints: str) -> list[T]:
    """On threads, unless the user has chosen another joblib backend."""
    workers = min(count_workers(n_jobs), len(tasks)) if len(tasks) > 1 else 1
    if workers <= 1:
        return [task() for task in tasks]
    if type(get_active_backend(prefer="threads")[0]) is not ThreadingBackend:
        return list(Parallel(n_jobs, **hints)(delayed(task)() for task in tasks))
    # joblib polls for results every 10 ms, which is longer than many a whole search.
    pool = _idle.pop(workers, None) or ThreadPoolExecutor(workers)
    try:
        results = list(pool.map(operator.call, tasks))
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    _idle.clear()
    _idle[workers] = pool
    return results
