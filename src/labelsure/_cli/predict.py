"""`labelsure predict`."""

import io
import json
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
                _write_json(file, table, cells, batch.ids, extras | facts)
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
    file: IO[str], table: TableForm, cells: Cells, ids: list[str], facts: dict[str, Data]
) -> None:
    columns = (values.tolist() for values in facts.values())
    for record, *values in zip(table.records(cells), ids, *columns, strict=True):
        first = dict(zip(["id", *facts], values, strict=True))
        file.write(json.dumps(first | record, ensure_ascii=False, allow_nan=False) + "\n")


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
        key, header = "id", [*(own_column(name, own) for name in facts), *own]
        while key in map(str.casefold, header):  # A label may be called id.
            key = f"row_{key}"
        file.write(",".join([key, *map(as_text, header)]) + "\r\n")
    keys = list(map(as_text, batch.ids))
    for values in facts.values():
        keys = [f"{key},{value}" for key, value in zip(keys, (1 * values).tolist(), strict=True)]
    file.writelines(table.text(cells, keys))
