"""From the files of `backlog start` to the rows of a `Backlog`. They have no labels yet."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure import Policy
from labelsure._cli.backlog.sheet_form import ID
from labelsure._cli.embeddings import with_embeddings
from labelsure._cli.later_rows import batches
from labelsure._cli.models import fitted
from labelsure._cli.training_rows import say, taught_rows
from labelsure._data.embeddings import parted, with_features
from labelsure._data.left_out import all_but
from labelsure._data.pairing import quoted_names
from labelsure._runtime.options import option
from labelsure._tables.shapes import Data, Ints
from labelsure.datasets._arff import is_arff, read_arff
from labelsure.datasets._formats import read_table
from labelsure.datasets._identifiers import (
    identifier_of,
    join_columns,
    order_by_keys,
    refuse_disagreement,
    row_identifiers,
    with_key,
)
from labelsure.datasets._label_columns import named_columns
from labelsure.datasets._long import long_columns, widened
from labelsure.datasets._scores import matrix_probabilities, may_be_scores, read_probabilities
from labelsure.datasets._table import ANY_SCALE, NEW_SCALE, Matrix, Table
from labelsure.datasets._unread import without_ignored


class StartingRows(NamedTuple):
    X: Data
    keywords: dict[str, Any]  # The further arguments of `Backlog` that the files give.


class _Rows(NamedTuple):
    """The file of scores, with a row per identifier."""

    table: Table
    index: pd.Index
    shown: pd.DataFrame
    other_columns: list[int]  # Those that neither identify a row nor are shown.


def rows_of_scores(arguments: Namespace) -> StartingRows:
    table, index, shown, other_columns = _open_rows(arguments, arguments.id)
    scores = _scores_in(table, other_columns, arguments.features)
    X = _indexed(scores.values, index, scores.column_names)
    X = with_embeddings(arguments, X, table, index, arguments.id, are_scores=True)
    say(table.notes)

    keywords = {
        "show": shown,
        "label_names": scores.column_names if scores.is_sparse else None,
        "train_on": taught_rows(arguments, scores.column_names),
        # `Backlog` refuses these two, and says why.
        "strata": arguments.strata or None,
        "groups": arguments.groups,
    }
    return StartingRows(X, keywords)


def rows_for_policy(arguments: Namespace) -> StartingRows:
    """They are read as `predict` reads them."""
    for flag in ("train_on", "train_embeddings", "features"):
        if getattr(arguments, flag):
            raise ValueError(f"A policy has its own scorer, so leave {option(flag)} out.")
    policy, model = fitted(arguments)
    if not isinstance(policy, Policy):
        raise ValueError(f"{arguments.model} is not a policy. Make one with labelsure certify.")

    [batch] = batches(arguments, model, at_once=True, usual_groups=model.schema_.groups)
    id_name = arguments.id
    if id_name is None and batch.identifiers is not None and all(batch.identifiers.names):
        id_name = ",".join(map(str, batch.identifiers.names))
    table, index, shown, _ = _open_rows(arguments, id_name)
    say(table.notes)

    inputs, features = parted(batch.X)
    columns = model.schema_.labels if model.schema_.is_scores else None
    X = _indexed(inputs, index, columns)
    if isinstance(features, pd.DataFrame):
        features = features.set_axis(index)
    strata = None if batch.strata is None else batch.strata.set_axis(index)
    keywords = {"policy": policy, "show": shown, "strata": strata, "groups": batch.groups}
    return StartingRows(with_features(X, features), keywords)


def _open_rows(arguments: Namespace, id_name: str | None) -> _Rows:
    wanted = arguments.show or []
    if arguments.show_from and not wanted:
        raise ValueError("--show-from needs --show, to name the columns that people should see.")
    own_shown = [] if arguments.show_from else wanted
    kept_apart = [*own_shown, *arguments.strata, *filter(None, [arguments.groups])]
    table = _table_of_scores(arguments, id_name, kept_apart)

    id_parts = _parts_of_key(table, id_name)
    identifier = identifier_of(table, id_name, table.present(wanted))
    index = row_identifiers(table, identifier, id_parts)
    if identifier is None:
        index = pd.RangeIndex(1, len(table) + 1)  # As `predict` numbers them.

    source = table
    lines: Ints = np.arange(len(table))
    if arguments.show_from:
        source = read_table(arguments.show_from, arguments.encoding, None, "features", id_name)
        source = with_key(source, id_name)
        lines, key = _paired_lines(table, source, id_name)
        if identifier is None and key is not None:
            index = row_identifiers(source, key, [])[lines]
    elif len(table.present(wanted)) < len(wanted):
        raise ValueError(
            f"{table.path} has no column {quoted_names(all_but(wanted, table.names))} to show. If "
            "another file has it, name that file with --show-from."
        )
    if isinstance(index, pd.RangeIndex):
        table.notes.append("The rows have no identifier, so they are numbered from 1.")

    columns = source.find(wanted) if wanted else []
    shown = pd.DataFrame({source.names[j]: source.cells(j)[lines] for j in columns}, index)
    taken = {identifier, *id_parts, *table.present(kept_apart)}
    other_columns = [j for j, name in enumerate(table.names) if name and j not in taken]
    return _Rows(table, index, shown, other_columns)


def _parts_of_key(table: Table, id_name: str | None) -> list[int]:
    """The columns that `with_key` joined."""
    parts = [name.strip() for name in (id_name or ID).split(",")]
    columns = table.present(parts)
    return columns if len(columns) == len(parts) > 1 else []


def _table_of_scores(arguments: Namespace, id_name: str | None, kept_apart: list[str]) -> Table:
    path = arguments.data
    if is_arff(path):
        table = read_arff(path, (), arguments.encoding, True).table
    else:
        table = read_table(path, arguments.encoding, arguments.columns, "probabilities", id_name)
    table.scale = NEW_SCALE
    id_parts = table.named(table.key_parts(id_name))
    used = [*kept_apart, *id_parts, id_name or ""]
    table = with_key(without_ignored(table, all_but(arguments.ignore or (), used)), id_name)

    taken = table.present([*kept_apart, *id_parts])
    long = long_columns(table, id_name, taken)
    if long is None:
        return table
    return widened(table, long, taken, is_labelled=False)


def _paired_lines(scores: Table, source: Table, id_name: str | None) -> tuple[Ints, int | None]:
    """For each row of the scores its line in `source`, and the column that identifies those."""
    keys = join_columns(scores, source, id_name)
    if keys.data is not None and keys.truth is not None:
        lines = order_by_keys(scores.texts(keys.data), source.texts(keys.truth))
        if len(source) > len(lines):
            n_unscored = len(source) - len(lines)
            scores.notes.append(f"Left out: {n_unscored:,} rows of {source.path} with no scores.")
        return lines, keys.truth

    if len(source) != len(scores) or scores.form == "long":
        raise ValueError(
            f"{source.path} has {len(source):,} rows and {scores.path} has {len(scores):,}, and "
            "they share no identifier. Give both one, and name it with --id."
        )
    lines = np.arange(len(scores))
    refuse_disagreement(scores, source, lines, ())
    scores.notes.append(f"The rows of {source.path} are paired with the scores line by line.")
    return lines, keys.truth


def _scores_in(table: Table, columns: list[int], chosen: list[str] | None) -> Matrix:
    """With no truth to name the labels, each column of numbers is a label's."""
    if table.matrix:
        if chosen:
            raise ValueError(f"{table.path} keeps its scores apart, so leave --features out.")
        return Matrix(matrix_probabilities(table, table.matrix.values), table.matrix.names)

    if chosen:
        scored = named_columns(table, chosen)
    else:
        scored = [j for j in columns if table.is_binary(j) or may_be_scores(table, j)]
    if not scored:
        raise ValueError(f"{table.path} has no column of scores. Give it one for each label.")
    left_out = [j for j in columns if j not in scored]
    if left_out:
        table.notes.append(f"Left out: the columns {quoted_names(table.named(left_out))}.")

    if not chosen:
        _refuse_other_numbers(table, scored)
    return Matrix(read_probabilities(table, scored), table.named(scored))


def _refuse_other_numbers(table: Table, columns: list[int]) -> None:
    """A count, a year or a true label beside the scores would become a tag."""
    values = np.nan_to_num(read_probabilities(attrs.evolve(table, scale=ANY_SCALE), columns))
    has_fractions = (values % 1 != 0).any(axis=0)
    is_whole = ~has_fractions & values.any(axis=0)
    if has_fractions.any() and is_whole.any():
        names = table.named(compress(columns, is_whole))
        raise ValueError(
            f"{table.path} has only whole numbers in {quoted_names(names)}, unlike in its other "
            f"scores. If these are no scores, pass {option('ignore_columns', names)}. If they "
            "are, name all columns of scores with --features."
        )


def _indexed(X: Data, index: pd.Index, columns: Sequence[str] | None) -> pd.DataFrame | pd.Series:
    """Only a pandas object can tell `Backlog` the identifiers. `columns` name the labels."""
    if isinstance(X, pd.DataFrame):
        return X.set_axis(index)
    if not sparse.issparse(X):
        return pd.DataFrame(X, index, columns, copy=False)
    if columns is None:
        return pd.DataFrame(X.toarray(), index)

    # Top scores stay top scores as a dictionary for each row.
    rows = sparse.lil_array(X)
    listed = [
        {columns[j]: score for j, score in zip(labels, scores, strict=True)}
        for labels, scores in zip(rows.rows, rows.data, strict=True)
    ]
    return pd.Series(listed, index, dtype=object)
