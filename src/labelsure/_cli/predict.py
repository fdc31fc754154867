"""`labelsure predict`."""

import io
import json
import re
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import IO

import attrs
from scipy import sparse

from labelsure._cli.later import Queries, batches
from labelsure._cli.models import fitted, significance
from labelsure._estimators.base import calibrated
from labelsure._estimators.table_form import TableForm, as_text, own_column
from labelsure._policy.policy import Policy, served, spot_checks
from labelsure._runtime.atomic import replacing
from labelsure._runtime.progress import showing
from labelsure._tables.shapes import Cells, Data

_OPTIONS = dict.fromkeys(["best", "limit", "keep_best", "search_budget"], "regions")
_OPTIONS["split_undecided"] = "verdicts"
_DECIMAL = re.compile(r"(0|[1-9]\d{0,8})\.\d{1,6}")


def run(arguments: Namespace) -> None:
    held, model = fitted(arguments)
    if arguments.best and (arguments.limit or arguments.keep_best):
        raise ValueError("--limit and --keep-best are for regions, so they do not go with --best.")
    rule = served(held, significance(arguments, model)).rule
    options = {name: value for name in _OPTIONS if (value := getattr(arguments, name))}
    for name in (name for name in options if not hasattr(rule, name)):
        raise ValueError(f"--{name.replace('_', '-')} needs a model that gives {_OPTIONS[name]}.")
    groups = model.schema_.groups if isinstance(held, Policy) and held.spot_check else None
    live, done = arguments.output is not None or not sys.stdout.isatty(), 0
    at_once = rule.table_form().needs_whole_file
    with _opened(arguments.output) as file, showing("predicting", live) as status:
        for batch in batches(arguments, model, at_once, usual_groups=groups):
            if not done:  # The file may have brought new labels.
                rule = attrs.evolve(rule, label_names=model.label_names_, **options)
            answer = attrs.evolve(calibrated(model), rule=rule).answer(batch.X, batch.strata)
            cells, facts = (table := rule.table_form()).split(answer)
            doubts = facts.pop("doubt", None)
            extras = {"doubt": doubts} if isinstance(held, Policy) and doubts is not None else {}
            if isinstance(held, Policy) and held.spot_check:
                extras["spot_check"] = spot_checks(held, len(batch.ids), batch.groups)
            if arguments.json:
                _write_json(file, table, cells, batch, extras | facts)
            else:  # The header waits for the first answer, so an early error leaves no output.
                _write_text(file, table, cells, batch, extras | facts, not done)
            status.text = f"{(done := done + len(batch.ids)):,} rows predicted"


def _opened(path: str | None) -> AbstractContextManager[IO[str]]:
    if path is not None:
        return replacing(path, "w", encoding="utf-8", newline="")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="", write_through=False)
    return nullcontext(sys.stdout)


def _write_json(
    file: IO[str], table: TableForm, cells: Cells, batch: Queries, facts: dict[str, Data]
) -> None:
    rows = zip(*batch.id_parts.values(), strict=True)
    ids = [dict(zip(batch.id_parts, row, strict=True)) for row in rows] or batch.ids
    columns = (values.tolist() for values in facts.values())
    for record, *values in zip(table.records(cells), ids, *columns, strict=True):
        first = dict(zip(["id", *facts], values, strict=True))
        file.write(json.dumps(first | record, ensure_ascii=False, allow_nan=False) + "\n")


def _as_part(cell: str) -> str:
    """A start time such as 3.0 is a number, and is joined as one."""
    return cell if _DECIMAL.fullmatch(cell) else as_text(cell)


def _write_text(
    file: IO[str], table: TableForm, cells: Cells, batch: Queries, facts: Data, is_first: bool
) -> None:
    """`facts` has the columns that follow the identifier."""
    is_plain = batch.form == "svmlight" and sparse.issparse(cells) and not facts
    if is_plain and all(map(str.isdecimal, table.label_names)):
        for row in table.named_cells(cells):
            # A reader skips a blank line, so an empty row says that label 0 is absent.
            pairs = sorted((int(label), value) for label, value in row.items()) or [(0, 0)]
            file.write("".join(f" {label}:{value}" for label, value in pairs) + "\n")
        return
    if is_first:
        own = table.header(cells)
        header = [*(own_column(name, own) for name in facts), *own]
        taken = set(map(str.casefold, header))  # A label may be called id.
        header = [*(own_column(key, taken) for key in batch.id_parts or ["id"]), *header]
        file.write(",".join(map(as_text, header)) + "\r\n")
    parts = [map(_as_part, part) for part in batch.id_parts.values()] or [map(as_text, batch.ids)]
    keys = list(map(",".join, zip(*parts, strict=True)))
    for values in facts.values():
        keys = [f"{key},{value}" for key, value in zip(keys, (1 * values).tolist(), strict=True)]
    file.writelines(table.text(cells, keys))
