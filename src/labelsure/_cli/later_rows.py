"""From the files named on the command line to the rows that a fitted model takes."""

import itertools
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._cli.embeddings import open_embeddings, with_embeddings
from labelsure._cli.training_rows import hierarchy_of, key_frames, request_of, say
from labelsure._data.embeddings import with_features
from labelsure._data.finished_table import FinishedTable
from labelsure._data.keys import read_keys
from labelsure._data.left_out import all_but
from labelsure._data.pairing import loosely, quoted_names
from labelsure._data.schema import UNCHOSEN, Schema
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.later_files import (
    has_top_scores,
    locate_input,
    read_input,
    read_later_rows,
    refuse_answers,
    scale_in_files,
    suit_to_scores,
)
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Data
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._formats import read_tables
from labelsure.datasets._identifiers import identifier_of, row_identifiers, with_key
from labelsure.datasets._label_columns import tag_columns
from labelsure.datasets._load import Labelled, read_labelled
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._request import Request
from labelsure.datasets._scores import is_graded
from labelsure.datasets._table import Table, id_names
from labelsure.datasets._unread import without_ignored


class LabelledRows(NamedTuple):
    """Rows with their truth."""

    X: Data
    Y: Data
    keys: dict[str, pd.DataFrame]  # The strata, groups and `by` that were asked for.
    notes: list[str]
    ids: list[str]  # Only for `compare`, which pairs two files by them.


class Batch(NamedTuple):
    """A block of rows to answer."""

    ids: list[str]
    X: Data
    strata: pd.DataFrame | None
    groups: list[str] | None
    form: str
    id_parts: dict[str, list[str]]  # The columns of an identifier that has several.
    identifiers: pd.Index | None  # As pandas would index the rows. None if we numbered them.


def labelled(
    arguments: Namespace, model: CalibratedEstimator, may_widen: bool = True
) -> LabelledRows:
    """The rows and their truth, read as the model's first file was unless a flag says otherwise.

    With `may_widen`, a model of top scores takes in the labels that are new to it.
    """
    request = _remembered_request(arguments, model)
    rows = read_labelled(request)
    lacking = [name for name in arguments.strata if name not in rows.texts]
    if lacking:
        raise GuaranteeError(
            "The model keeps its promise within each stratum, and these files have no column "
            f"{quoted_names(lacking)}. Add it, or name the column of the strata with --strata."
        )
    if not rows.is_joined:
        arguments.labels = None
    if arguments.groups not in rows.texts:
        arguments.groups = None

    hierarchy = hierarchy_of(getattr(model, "label_space", None))
    later = read_later_rows(
        model,
        rows,
        hierarchy,
        may_widen=may_widen,
        is_renewal=arguments.command == "calibrate",
        is_monitored=arguments.command == "monitor",
    )
    _remember_choices(model, arguments, rows)
    are_scores = model.schema_.is_scores
    X = with_embeddings(arguments, later.X, rows.table, rows.index, request.id_column, are_scores)
    say(rows.table.notes)

    ids = _ids(rows.table, rows.identifier) if arguments.command == "compare" else []
    keys = key_frames(arguments, rows.texts, rows.index)
    Y = later.Y if rows.roles is None else FinishedTable(later.Y, rows.roles)
    return LabelledRows(X, Y, keys, rows.table.notes, ids)


def _remembered_request(arguments: Namespace, model: CalibratedEstimator) -> Request:
    """It fills in the flags that were left out with what the model remembers."""
    schema = model.schema_
    arguments.missing_labels = model.missing_labels
    arguments.unknown_value = arguments.unknown_value or schema.reading.get("unknown_value")
    arguments.unscored = arguments.unscored or schema.reading.get("unscored")

    # The first file's groups are used wherever a later one has them too.
    optional_columns = [name for name in schema.strata if name in arguments.strata]
    if schema.groups and not arguments.groups:
        arguments.groups = schema.groups
        optional_columns.append(schema.groups)

    request = attrs.evolve(
        request_of(arguments, schema.is_scores),
        ignore_columns=schema.ignoring(arguments.ignore).ignored_in_input,
        optional_columns=optional_columns,
        usual_tag_columns=schema.reading.get("tag_columns", ()),
        usual_separator=schema.reading.get("label_separator"),
        unchosen=schema.reading.get(UNCHOSEN, ()),
        is_cut=has_top_scores(model),
        scale=scale_in_files(model),
    )
    if is_arff(arguments.data) or not os.path.isfile(arguments.data):  # A pipe is read only once.
        return request

    first_block = next(_tables(arguments, schema))
    truth_columns = schema.reading.get("labels")
    if not truth_columns and not schema.is_scores:
        truth_columns = schema.labels
    has_truth = truth_columns and len(first_block.present(truth_columns)) == len(truth_columns)
    if request.labels is None and has_truth:
        request = attrs.evolve(request, labels=truth_columns)
    return attrs.evolve(request, id_column=_id_name(arguments, schema, first_block))


def _remember_choices(model: CalibratedEstimator, arguments: Namespace, rows: Labelled) -> None:
    """A model that is calibrated again is saved with them."""
    reading = dict(model.schema_.reading)
    if arguments.unscored:
        reading["unscored"] = arguments.unscored
    if rows.tag_columns:
        reading["tag_columns"] = rows.tag_columns
    if rows.unchosen:
        reading[UNCHOSEN] = sorted({*reading.get(UNCHOSEN, ()), *rows.unchosen})
    model.schema_ = attrs.evolve(model.schema_.ignoring(arguments.ignore), reading=reading)


class _KeyColumns(NamedTuple):
    strata: list[int]
    groups: list[int]  # One column, or none.


class _Columns(NamedTuple):
    identifier: int | None
    id_parts: list[int]  # The columns of an identifier that has several.
    keys: _KeyColumns
    input_names: list[str]


def batches(
    arguments: Namespace,
    model: CalibratedEstimator,
    at_once: bool = False,
    may_widen: bool = True,
    usual_groups: str | None = None,
) -> Iterator[Batch]:
    """`usual_groups` names the column of groups, if no flag does and the file has it."""
    blocks = _blocks(arguments, model, usual_groups)
    first = Table.joined(list(blocks)) if at_once else next(blocks)
    first = suit_to_scores(model, first, may_widen)
    schema = model.schema_
    columns = _settle_columns(arguments, schema, first, usual_groups)

    embeddings = None
    if model.source_.n_features is not None or not schema.is_scores:  # Else they are of no use.
        id_name = _id_name(arguments, schema, first)
        embeddings = open_embeddings(arguments, first, id_name, schema.is_scores)

    n_done = 0
    for block in itertools.chain([first], blocks):
        index = row_identifiers(block, columns.identifier, columns.id_parts)
        strata = _strata_in(block, columns.keys, index, arguments.strata)
        groups = _groups_in(block, columns.keys)
        X = read_input(schema, block, columns.input_names, index)
        if embeddings:
            X = with_features(X, embeddings.rows_for(block, index, n_done))
        yield Batch(
            ids=_ids(block, columns.identifier, n_done),
            X=X,
            strata=strata,
            groups=groups,
            form=block.form,
            id_parts={block.names[j]: block.texts(j) for j in columns.id_parts},
            identifiers=None if columns.identifier is None else index,
        )
        n_done += len(block)
    if embeddings:
        embeddings.require_all_used(n_done)


def _settle_columns(
    arguments: Namespace, schema: Schema, first: Table, usual_groups: str | None
) -> _Columns:
    """The first block settles what each column is."""
    keys = _key_columns(arguments, first, usual_groups)
    id_name = _id_name(arguments, schema, first)
    id_parts = first.key_parts(id_name)
    # In a short file, the words of a feature may happen to be distinct.
    known = _columns_known_to(schema, first)
    identifier = id_parts[0] if id_parts else identifier_of(first, id_name, known)

    taken = {identifier, *id_parts, *keys.strata, *keys.groups}
    rest = [j for j, name in enumerate(first.names) if name and j not in taken]
    input_names = locate_input(schema, first, rest)
    refuse_answers(schema, first, rest, input_names)
    if identifier is None and arguments.command == "predict":
        _warn_of_numbering(first, rest, {*known, *first.present(input_names)})
    return _Columns(identifier, id_parts, keys, input_names)


def _strata_in(
    block: Table, keys: _KeyColumns, index: pd.Index, names: list[str]
) -> pd.DataFrame | None:
    if not keys.strata:
        return None
    cells = _filled_cells(block, keys.strata, "is not a stratum")
    return pd.DataFrame(cells, index, names)


def _groups_in(block: Table, keys: _KeyColumns) -> list[str] | None:
    if not keys.groups:
        return None
    cells = _filled_cells(block, keys.groups, "is not a group")
    return list(cells[:, 0])


def group_sizes(
    arguments: Namespace, model: CalibratedEstimator, usual_groups: str | None
) -> Counter[str]:
    """The number of rows of each group in the whole file. It is empty if the file has no groups."""
    sizes: Counter[str] = Counter()
    for block in _blocks(arguments, model, usual_groups):
        columns = _key_columns(arguments, block, usual_groups).groups
        if not columns:
            break
        groups = read_keys(block.texts(columns[0]), len(block), "groups")
        assert groups is not None
        sizes.update(dict(zip(groups.names, np.bincount(groups.index).tolist(), strict=True)))
    return sizes


def _tables(arguments: Namespace, schema: Schema) -> Iterator[Table]:
    role = "probabilities" if schema.is_scores else "features"
    id_name = arguments.id or schema.identifier
    return read_tables(arguments.data, arguments.encoding, arguments.columns, role, id_name)


def _blocks(
    arguments: Namespace, model: CalibratedEstimator, usual_groups: str | None
) -> Iterator[Table]:
    """With a row per identifier. A file in the long form is one block."""
    schema = model.schema_
    if is_arff(arguments.data):
        named = arguments.id or arguments.strata or arguments.groups or usual_groups
        as_columns = bool(schema.is_scores or schema.types or named)
        table = read_arff(arguments.data, (), arguments.encoding, as_columns).table
        return iter([_on_scale_of(model, table)])

    used = [*(arguments.strata or ()), arguments.groups or "", *(arguments.id or "").split(",")]
    ignored = all_but(schema.ignoring(arguments.ignore).ignored_in_input, used)
    tables = (without_ignored(block, ignored) for block in _tables(arguments, schema))
    later_blocks = (_on_scale_of(model, table) for table in tables)
    first = next(later_blocks)
    blocks = itertools.chain([first], later_blocks)
    if not schema.is_scores or len(model.label_names_) == 1:
        return blocks

    id_name = _id_name(arguments, schema, first)
    keys = _key_columns(arguments, first, usual_groups)
    taken = [*keys.strata, *keys.groups, *first.key_parts(id_name)]
    long = long_columns(with_key(first, id_name), id_name, taken)
    if long is None:
        return blocks
    table = widened(with_key(Table.joined(list(blocks)), id_name), long, taken, is_labelled=False)
    if first.key_parts(id_name):  # The answers carry the parts, and not the column that joins them.
        table = attrs.evolve(table, frame=table.frame.iloc[:, :-1])
    return iter([table])


def _on_scale_of(model: CalibratedEstimator, table: Table) -> Table:
    table.scale = scale_in_files(model)
    return table


def _id_name(arguments: Namespace, schema: Schema, table: Table) -> str | None:
    return arguments.id or _if_present(table, schema.identifier)


def _if_present(table: Table, name: str | None) -> str | None:
    """A column that the first file had is used wherever a later one has it too."""
    parts = id_names(table.names, name)
    return name if name and len(table.present(parts)) == len(parts) else None


def _key_columns(arguments: Namespace, table: Table, usual_groups: str | None) -> _KeyColumns:
    strata = arguments.strata or []
    lacking = [name for name in strata if not _if_present(table, name)]
    if lacking:
        raise ValueError(
            f"{table.path} has no column {quoted_names(lacking)}. Add each row's stratum, since "
            f"the answer depends on it. Its columns are {quoted_names(table.names)}."
        )
    groups = arguments.groups or _if_present(table, usual_groups)
    return _KeyColumns(
        strata=table.find(strata) if strata else [],
        groups=table.find([groups]) if groups else [],
    )


def _columns_known_to(schema: Schema, table: Table) -> list[int]:
    """Those that are named like one of the model's labels, columns or categories."""
    known = {loosely(name.partition("=")[0]) for name in (*schema.columns, *schema.labels)}
    return [j for j, name in enumerate(table.names) if loosely(name) in known]


def _warn_of_numbering(table: Table, rest: list[int], used: set[int]) -> None:
    taken = used.union(tag_columns(table, rest))
    spare = [table.names[j] for j in rest if j not in taken and not is_graded(table, j)]
    if spare:
        cure = f"If one of {quoted_names(spare)} identifies them, pass --id."
        warn(f"Rows are numbered from 1. {cure}", LabelsureWarning)


def _filled_cells(table: Table, columns: list[int], fault: str) -> NDArray[np.object_]:
    """(rows, columns) of texts. An empty one is refused with this fault."""
    cells = np.column_stack([table.cells(column) for column in columns])
    table.require(columns, cells != "", fault)
    return cells


def _ids(table: Table, identifier: int | None, n_before: int = 0) -> list[str]:
    """Rows with no identifier are numbered from 1."""
    if identifier is None:
        return list(map(str, range(n_before + 1, n_before + len(table) + 1)))
    return table.texts(identifier)
