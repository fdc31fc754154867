"""A job's file: opening it, changing it in turns, and asking what it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from labelsure import Backlog, ModelFileError, load, save
from labelsure._runtime.atomic import locked


def open_job(path: str) -> Backlog:
    job = load(path)
    if not isinstance(job, Backlog):
        raise ValueError(
            f"{path} holds a {type(job).__name__}, and not a job. Make one with labelsure backlog "
            "start."
        )
    return job


@contextmanager
def changing(path: str) -> Iterator[Backlog]:
    """The job, which no other run may change meanwhile. A change is saved even after an error."""
    os.stat(path)  # A mistyped name must leave no lock file behind.
    with locked(path):
        job = open_job(path)
        answers, stage = job.answers_, job.stage_
        try:
            yield job
        finally:
            if job.answers_ is not answers or job.stage_ is not stage:
                save(job, path)


def require_replaceable(path: str) -> None:
    """A new job may replace only one that has no answers."""
    if not os.path.isfile(path) or os.path.getsize(path) == 0:
        return
    try:
        n_tagged = len(open_job(path).answers_.answered_rows)
    except (ModelFileError, ValueError) as error:
        raise ValueError(
            f"{path} exists and opens as no job, so it is not overwritten. Name another file."
        ) from error
    if n_tagged:
        raise ValueError(
            f"{path} holds people's answers for {n_tagged:,} of its rows, so it is not "
            "overwritten. Go on with labelsure backlog next, or name another file."
        )


def count_unrecorded(job: Backlog, answers: pd.Series) -> int:
    """How many of these answers are new to the job, or differ from those that it has."""
    rows, tags = job.stage_.read(answers, job.pile_, job.answers_)
    return len(job.answers_.added(rows, tags).rows) - len(job.answers_.rows)


def open_suggestions(job: Backlog) -> dict[int, set[str]]:
    """The suggested tags of the rows that await an answer, by position. It starts no learning."""
    rows = job.stage_.waiting_rows(job.answers_)
    columns_of_rows = job.stage_.suggestions.tags[rows].tolil().rows
    return {
        row: {job.label_names[j] for j in columns}
        for row, columns in zip(rows.tolist(), columns_of_rows, strict=True)
    }


def progress_of(job: Backlog) -> dict[str, int]:
    return {
        "done": job.next(1).empty,
        "rows": job.pile_.n_rows,
        "tagged": len(job.answers_.answered_rows),
    }
