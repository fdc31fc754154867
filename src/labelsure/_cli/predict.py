"""`labelsure predict`."""

import io
import itertools
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._certify.policy import Policy, served, spot_checker
from labelsure._cli import table_files
from labelsure._cli.later import Queries, batches, group_sizes
from labelsure._cli.models import Held, fitted, significance
from labelsure._cli.table_files import CSV, JSON, JSON_LINES, SVMLIGHT
from labelsure._data.keys import read_keys
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.table_form import TableForm, as_text, own_column
from labelsure._runtime.progress import Status, showing
from labelsure._tables.cells import either
from labelsure._tables.shapes import Bools, Cells, Data

_OPTIONS = dict.fromkeys(["best", "limit", "keep_best", "search_budget"], "regions")
_OPTIONS["split_undecided"] = "verdicts"
_DECIMAL = re.compile(r"(0|[1-9]\d{0,8})\.\d{1,6}")


class Answered(NamedTuple):
    """A block of rows with their answers. `facts` has the columns that follow the identifier."""

    batch: Queries
    table: TableForm
    cells: Cells
    facts: dict[str, Data]


def run(arguments: Namespace) -> None:
    file_format = _output_format(arguments)
    held, model = fitted(arguments)
    is_live = arguments.output is not None or not sys.stdout.isatty()
    with showing("predicting", is_live) as status:
        blocks = _answered_blocks(arguments, held, model, status)
        if file_format in (JSON, JSON_LINES):
            with _opened(arguments.output) as file:
                records = itertools.chain.from_iterable(map(_records, blocks))
                table_files.write_records(records, file, as_array=file_format == JSON)
        elif file_format in (None, CSV, SVMLIGHT):
            with _opened(arguments.output) as file:
                for position, block in enumerate(blocks):
                    _write_text(file, block, file_format, with_header=position == 0)
        else:
            lines = pd.concat(map(_lines, blocks), ignore_index=True)
            table_files.write_table(lines, arguments.output)


def _output_format(arguments: Namespace) -> str | None:
    """None if neither the file's name nor a flag says one."""
    named = None if arguments.output is None else table_files.format_of(arguments.output)
    if not arguments.json:
        return named
    if named not in (None, JSON, JSON_LINES):
        raise ValueError(
            f"--json writes JSON Lines, and the name {arguments.output} says {named}. Leave --json "
            "out, or end the name with .jsonl."
        )
    return JSON_LINES


def _answered_blocks(
    arguments: Namespace, held: Held, model: CalibratedEstimator, status: Status
) -> Iterator[Answered]:
    if arguments.best and (arguments.limit or arguments.keep_best):
        raise ValueError("--limit and --keep-best are for regions, so they do not go with --best.")
    rule = served(held, significance(arguments, model)).rule
    options = {name: value for name in _OPTIONS if (value := getattr(arguments, name))}
    for name in (name for name in options if not hasattr(rule, name)):
        raise ValueError(f"--{name.replace('_', '-')} needs a model that gives {_OPTIONS[name]}.")
    checker = spot_checker(held) if isinstance(held, Policy) and held.spot_check else None
    largest_group = model.calibration_.largest_group
    usual_groups = model.schema_.groups if checker or largest_group is not None else None
    at_once = rule.table_form().needs_whole_file

    # A group's rows may lie in many blocks, so a first pass counts them. A pipe can be read only
    # once, and so is taken as one block.
    sizes: Counter[str] | None = None
    if largest_group is not None and (arguments.groups or usual_groups):
        if os.path.isfile(arguments.data):
            sizes = group_sizes(arguments, model, usual_groups)
        else:
            at_once = True

    n_done = 0
    for batch in batches(arguments, model, at_once, usual_groups=usual_groups):
        if not n_done:  # The file may have brought new labels.
            rule = attrs.evolve(rule, label_names=model.label_names_, **options)
        frozen = calibrated(model)
        evidence = frozen.evidence(batch.X)
        assignment = frozen.assign(batch.X, batch.strata, evidence, batch.groups)
        if sizes and largest_group is not None:
            blank = either(assignment.withheld, _in_larger_groups(batch, sizes, largest_group))
            assignment = attrs.evolve(assignment, withheld=blank)
        table = rule.table_form()
        cells, facts = table.split(rule.answer(evidence, assignment))

        doubts = facts.pop("doubt", None)
        extras = {"doubt": doubts} if isinstance(held, Policy) and doubts is not None else {}
        if checker:
            extras["spot_check"] = checker.flags(
                frozen, batch.X, len(batch.ids), batch.identifiers, batch.groups
            )
        yield Answered(batch, table, cells, extras | facts)
        n_done += len(batch.ids)
        status.text = f"{n_done:,} rows predicted"


def _in_larger_groups(batch: Queries, sizes: Counter[str], largest_group: int) -> Bools | None:
    groups = read_keys(batch.groups, len(batch.ids), "groups")
    assert groups is not None
    is_larger = np.array([sizes[name] > largest_group for name in groups.names])
    return is_larger[groups.index] if is_larger.any() else None


def _opened(path: str | None) -> AbstractContextManager[IO[str]]:
    if path is not None:
        return table_files.text_file(path)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="", write_through=False)
    return nullcontext(sys.stdout)


def _records(block: Answered) -> Iterator[dict[str, Any]]:
    batch, table, cells, facts = block
    rows = zip(*batch.id_parts.values(), strict=True)
    ids = [dict(zip(batch.id_parts, row, strict=True)) for row in rows] or batch.ids
    columns = (values.tolist() for values in facts.values())
    for record, *values in zip(table.records(cells), ids, *columns, strict=True):
        yield dict(zip(["id", *facts], values, strict=True)) | record


def _header(block: Answered) -> list[str]:
    answer_names = block.table.header(block.cells)
    names = [*(own_column(name, answer_names) for name in block.facts), *answer_names]
    taken = set(map(str.casefold, names))  # A label may be called id.
    return [*(own_column(key, taken) for key in block.batch.id_parts or ["id"]), *names]


def _lines(block: Answered) -> pd.DataFrame:
    """The lines that CSV would have, with their exact text."""
    batch, table, cells, facts = block
    answers = table.line_frame(cells, len(batch.ids))
    ids = [np.array(part, dtype=object) for part in batch.id_parts.values() or [batch.ids]]
    leading = [*ids, *(1 * values for values in facts.values())]
    lines = pd.DataFrame(dict(enumerate(leading))).iloc[answers.index]
    lines = pd.concat([part.reset_index(drop=True) for part in (lines, answers)], axis=1)
    return lines.set_axis(_header(block), axis=1)


def _as_part(cell: str) -> str:
    """A start time such as 3.0 is a number, and is joined as one."""
    return cell if _DECIMAL.fullmatch(cell) else as_text(cell)


def _write_text(file: IO[str], block: Answered, file_format: str | None, with_header: bool) -> None:
    """The header waits for the first answer, so an early error leaves no output."""
    batch, table, cells, facts = block
    is_plain = batch.form == SVMLIGHT and sparse.issparse(cells) and not facts
    if file_format != CSV and is_plain and all(map(str.isdecimal, table.label_names)):
        for row in table.named_cells(cells):
            # A reader skips a blank line, so an empty row says that label 0 is absent.
            pairs = sorted((int(label), value) for label, value in row.items()) or [(0, 0)]
            file.write("".join(f" {label}:{value}" for label, value in pairs) + "\n")
        return
    if file_format == SVMLIGHT:
        raise ValueError(
            "svmlight cannot hold these answers: it is only for the numbered labels of an svmlight "
            "file of scores, with no further columns. End the output's name with .csv."
        )
    if with_header:
        file.write(",".join(map(as_text, _header(block))) + "\r\n")
    parts = [map(_as_part, part) for part in batch.id_parts.values()] or [map(as_text, batch.ids)]
    keys = list(map(",".join, zip(*parts, strict=True)))
    for values in facts.values():
        keys = [f"{key},{value}" for key, value in zip(keys, (1 * values).tolist(), strict=True)]
    file.writelines(table.text(cells, keys))
