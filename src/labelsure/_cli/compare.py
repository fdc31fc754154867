"""`labelsure compare`: two policies, each with its own file of the same rows."""

from argparse import Namespace
from copy import copy
from typing import Any

import pandas as pd

from labelsure._audit.comparison import WORSE, Comparison, compared, require_alike
from labelsure._audit.policy_results import side
from labelsure._cli.later import labelled
from labelsure._cli.models import fitted
from labelsure._cli.table_files import table_format, write_table
from labelsure._cli.writing import json_text
from labelsure._data.pairing import shown
from labelsure._runtime.progress import showing
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Ints
from labelsure.datasets._identifiers import comparable, order_by_keys

IS_WORSE = 3


def run(arguments: Namespace) -> int:
    if arguments.output:
        table_format(arguments.output)  # A name that cannot be written is refused before the work.
    first, second = copy(arguments), copy(arguments)
    first.model, first.data = arguments.old, arguments.old_data
    second.model, second.data = arguments.new, arguments.new_data
    held: list[Any] = [fitted(own) for own in (first, second)]
    (old, old_model), (new, new_model) = held
    require_alike(old, new)
    with showing("comparing"):
        was, now = labelled(first, old_model), labelled(second, new_model)
        order = _pairing(arguments, was.ids, now.ids)
        X, Y = take_rows(now.X, order), take_rows(now.Y, order)
        keys = {name: own.iloc[order].reset_index(drop=True) for name, own in now.keys.items()}
        old_side = side("old", old, was.X, was.Y, verified=arguments.verified, **was.keys)
        new_side = side("new", new, X, Y, verified=arguments.verified, **keys)
        found = compared(old_side, new_side, pd.Index(was.ids, name="id"))
    if arguments.html:
        found.to_html(arguments.html)
    if arguments.output:
        _write_changed(found, arguments.output)
    print(_as_json(found) if arguments.json else found)
    return IS_WORSE if found.outcome == WORSE else 0


def _pairing(arguments: Namespace, old: list[str], new: list[str]) -> Ints:
    """For each row of the old file, its place in the new one."""
    if old != new and (odd := sorted(set(comparable(old)) ^ set(comparable(new)))):
        raise ValueError(
            f"{arguments.old_data} and {arguments.new_data} must have the same rows, and only one "
            f"has {shown(odd)}."
        )
    return order_by_keys(old, new)


def _write_changed(found: Comparison, path: str) -> None:
    def as_cell(value: object) -> str:
        return "; ".join(value) if isinstance(value, list) else str(value)

    write_table(found.changed.reset_index().map(as_cell), path)


def _as_json(found: Comparison) -> str:
    tables = {"requirements": found.requirements, "labels": found.labels.reset_index()}
    facts = {name: table.to_dict("records") for name, table in tables.items()}
    summary = {"outcome": found.outcome, "reasons": found.reasons, "changed": len(found.changed)}
    return json_text(summary | facts)
