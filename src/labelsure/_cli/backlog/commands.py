"""The steps of `labelsure backlog`: `start`, `next`, `record`, `status` and `result`."""

import json
import os
from argparse import Namespace

import numpy as np
import pandas as pd

from labelsure import Backlog, LabelsureWarning, save
from labelsure._cli.backlog import job_files
from labelsure._cli.backlog.sheet_form import ID, SEPARATOR, TAGS, require_fit_for_sheets
from labelsure._cli.backlog.sheet_reading import Line, ReturnedSheets, read_sheets
from labelsure._cli.backlog.sheet_writing import sheet_format, sheet_table, write_sheet
from labelsure._cli.backlog.starting_rows import rows_for_policy, rows_of_scores
from labelsure._cli.models import certify_parameters
from labelsure._cli.table_files import table_format, write_table
from labelsure._cli.training_rows import read_hierarchy, say
from labelsure._data.pairing import quoted_names
from labelsure._estimators.table_form import unused_name
from labelsure._runtime.atomic import locked, require_writable
from labelsure._runtime.progress import showing
from labelsure._runtime.warning import warn

_MOST_PLACES_SHOWN = 5


def run_start(arguments: Namespace) -> None:
    job_files.require_replaceable(arguments.output)
    read_hierarchy(arguments)
    parameters = certify_parameters(arguments)
    del parameters["max_loss"]
    with showing(f"reading {arguments.data}"):
        read_rows = rows_for_policy if arguments.model else rows_of_scores
        X, keywords = read_rows(arguments)
        job = Backlog(X, **keywords, **parameters)
    require_fit_for_sheets(job)
    say([f"Labels ({len(job.label_names):,}): {quoted_names(job.label_names)}."])

    with locked(arguments.output):
        # Answers may have come in while the files were read.
        job_files.require_replaceable(arguments.output)
        save(job, arguments.output)
    _report(arguments, job, f"Saved {arguments.output}.", labels=job.label_names)


def run_next(arguments: Namespace) -> None:
    path = arguments.output
    sheet_format(path)
    with job_files.changing(arguments.job) as job:
        rows = job.next(arguments.rows)
    if rows.empty:
        _report(arguments, job, "No row is left to tag, so no sheet was written.", written=0)
        return

    require_fit_for_sheets(job)
    table = sheet_table(rows)
    if os.path.isfile(path) and os.path.getsize(path) > 0:
        _keep_edits(table, _edits_in_old_sheet(arguments, job), path)
    write_sheet(table, job.label_names, path)
    news = f"Wrote {path}, with {_counted(len(table), 'row')} to tag."
    _report(arguments, job, news, written=len(table))


def _edits_in_old_sheet(arguments: Namespace, job: Backlog) -> list[Line]:
    """Its unchecked lines whose tags were edited. A file that may hold more work is refused."""
    path = arguments.output
    try:
        old_sheet = read_sheets([path], arguments.encoding, job)
    except ValueError as error:
        raise ValueError(
            f"{path} may hold people's work, so it is not overwritten. Name another file. It "
            f"cannot be read as a sheet of this job: {error}"
        ) from error
    n_unrecorded = job_files.count_unrecorded(job, old_sheet.answers)
    if n_unrecorded:
        raise ValueError(
            f"{path} holds answers that are not recorded, on {_counted(n_unrecorded, 'line')}, so "
            "it is not overwritten. Run labelsure backlog record first, or name another file."
        )
    return old_sheet.edited


def _keep_edits(table: pd.DataFrame, edited: list[Line], path: str) -> None:
    """Copy the edits to the new sheet, where they are still unchecked."""
    for line in edited:
        is_its_row = table[ID] == line.identifier
        if not is_its_row.any():
            raise ValueError(
                f"{line.place} has edited tags that the new sheet has no line for, so {path} is "
                "not overwritten. Mark that line and record it, or name another file."
            )
        table.loc[is_its_row, TAGS] = line.tags
    if edited:
        say([f"The tags that were edited on {_counted(len(edited), 'unchecked line')} are kept."])


def run_record(arguments: Namespace) -> None:
    require_writable(arguments.job)
    failure = None
    with job_files.changing(arguments.job) as job:
        sheets = _read_or_refuse_all(arguments, job)
        n_new = job_files.count_unrecorded(job, sheets.answers)
        try:
            job.record(sheets.answers)
        except Exception as error:
            if job_files.count_unrecorded(job, sheets.answers):
                raise
            failure = error
    if failure:
        raise ValueError(
            f"The answers are saved in {arguments.job}, but learning from them failed: "
            f"{failure!r}. labelsure backlog next will try again."
        ) from failure

    _warn_of_edits(sheets.edited)
    n_known = sheets.n_checked - n_new
    news = f"Recorded {_counted(n_new, 'line')}, and left {sheets.n_unchecked:,} with no mark."
    if n_known:
        news += f" The job already had the answer of {_counted(n_known, 'checked line')}."
    counts = {"recorded": n_new, "known": n_known, "left": sheets.n_unchecked}
    _report(arguments, job, news, **counts, edited=[line.place for line in sheets.edited])


def _read_or_refuse_all(arguments: Namespace, job: Backlog) -> ReturnedSheets:
    try:
        return read_sheets(arguments.sheets, arguments.encoding, job)
    except ValueError as error:
        raise ValueError(f"{error} Nothing was recorded.") from error


def _warn_of_edits(edited: list[Line]) -> None:
    if not edited:
        return
    places = "; ".join(line.place for line in edited[:_MOST_PLACES_SHOWN])
    if len(edited) > _MOST_PLACES_SHOWN:
        places += f"; and {len(edited) - _MOST_PLACES_SHOWN:,} more"
    warn(
        f"Tags were edited on lines with no mark in 'checked', which do not count: {places}. If "
        "they are finished, mark them and record the sheet again.",
        LabelsureWarning,
    )


def run_status(arguments: Namespace) -> None:
    job = job_files.open_job(arguments.job)
    news = ""
    if arguments.html:
        job.to_html(arguments.html, title=arguments.title, row_name=arguments.row_name)
        news = f"Wrote {arguments.html}."
    _report(arguments, job, news)


def run_result(arguments: Namespace) -> None:
    table_format(arguments.output)
    job = job_files.open_job(arguments.job)
    write_table(_result_table(job), arguments.output)
    _report(arguments, job, f"Wrote {arguments.output}.")


def _result_table(job: Backlog) -> pd.DataFrame:
    """With the identifier as its first columns, and true and false as 1 and 0."""
    result = job.result()
    table = result.astype(dict.fromkeys(result.select_dtypes(bool), np.int64))
    if isinstance(table.dtypes.iloc[0], pd.SparseDtype):
        table = _with_tags_listed(table, job.label_names)
    taken = {name.casefold() for name in table.columns}
    id_names = [unused_name(str(name or ID), taken) for name in table.index.names]
    return table.reset_index(names=id_names)


def _with_tags_listed(table: pd.DataFrame, labels: tuple[str, ...]) -> pd.DataFrame:
    """For a table that is too large to have a column for each label."""
    columns_of_rows = table[list(labels)].sparse.to_coo().tolil().rows
    listed = table.drop(columns=list(labels))
    cells = [SEPARATOR.join(labels[j] for j in columns) for columns in columns_of_rows]
    listed.insert(0, TAGS, cells)
    return listed


def _report(arguments: Namespace, job: Backlog, news: str, **facts: object) -> None:
    """Print what the step did, and how far the job has come."""
    if arguments.json:
        print(json.dumps({**facts, **job_files.progress_of(job), "status": str(job)}))
    else:
        print(f"{news}\n{job}".lstrip())


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
