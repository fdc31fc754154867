"""`labelsure compare`: two policies, each with its own file of the same rows."""

from argparse import Namespace
from copy import copy
from os.path import basename, isfile
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure import Comparison, Policy, compare
from labelsure._audit.comparison import with_files
from labelsure._cli.later_rows import labelled
from labelsure._cli.models import fitted
from labelsure._cli.table_files import table_format, write_table
from labelsure._cli.writing import digest, json_text
from labelsure._data.embeddings import parted, with_features
from labelsure._data.finished_table import FinishedTable, Roles
from labelsure._data.pairing import quoted_names, row_index
from labelsure._estimators.table_form import TableForm
from labelsure._runtime.progress import showing
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Data, Ints
from labelsure.datasets._identifiers import comparable, order_by_keys

IS_WORSE = 3


class Side(NamedTuple):
    """One policy, and the rows of its file."""

    policy: Policy
    path: str
    ids: list[str]
    X: Data
    Y: Data
    keys: dict[str, pd.DataFrame]  # The strata and the groups.
    features: Data = None
    roles: Roles | None = None  # If Y is a finished table.


def run(arguments: Namespace) -> int:
    if arguments.output:
        table_format(arguments.output)  # A name that cannot be written is refused before the work.
    with showing("comparing"):
        old = _read_side(arguments, arguments.old, arguments.old_data, arguments.embeddings)
        new = _read_side(arguments, arguments.new, arguments.new_data, arguments.new_embeddings)
        comparison = _compare_sides(old, new, arguments)

    if arguments.html:
        with_files(comparison, _file_digests(arguments)).to_html(arguments.html)
    if arguments.output:
        write_table(comparison.changed.reset_index().map(_as_cell), arguments.output)
    if arguments.json:
        print(json_text(_summary(comparison)))
    else:
        print(comparison)
    return IS_WORSE if comparison.outcome == "worse" else 0


def _file_digests(arguments: Namespace) -> dict[str, str]:
    paths = {
        "old policy": arguments.old,
        "old policy's data": arguments.old_data,
        "new policy": arguments.new,
        "new policy's data": arguments.new_data,
        "labels": arguments.labels,
    }
    return {
        f"SHA-256 of the {role}, {basename(path)}": digest(path)
        for role, path in paths.items()
        if path and isfile(path)  # `--labels` may name columns.
    }


def _read_side(
    arguments: Namespace, policy_path: str, data_path: str, embeddings_path: str | None
) -> Side:
    arguments = copy(arguments)
    arguments.model = policy_path
    arguments.data = data_path
    arguments.embeddings = embeddings_path
    policy, model = fitted(arguments)
    if not isinstance(policy, Policy):
        raise ValueError(
            f"Only policies can be compared, such as certify gives. {policy_path} is not one."
        )
    rows = labelled(arguments, model)

    # The two policies may have their labels in different orders, so the truth needs its names.
    Y, roles = rows.Y, None
    if isinstance(Y, FinishedTable):
        Y, roles = Y.tags, Y.roles
    if isinstance(Y, np.ndarray):
        Y = pd.DataFrame(Y, columns=list(model.label_names_))
    X, features = parted(rows.X)
    return Side(policy, data_path, rows.ids, X, Y, rows.keys, features, roles)


def _compare_sides(old: Side, new: Side, arguments: Namespace) -> Comparison:
    index = pd.Index(old.ids, name="id")
    new = _in_order(new, _pairing(old, new), index)
    old = _in_order(old, np.arange(len(index)), index)

    keys = new.keys | old.keys
    for name in old.keys.keys() & new.keys.keys():
        if not np.array_equal(old.keys[name], new.keys[name]):
            # `compare` takes one set for both. Without it, each policy looks in its own columns.
            old = _with_key_columns(old, name)
            new = _with_key_columns(new, name)
            del keys[name]

    truth = _shared_truth(old, new)
    roles = old.roles or new.roles
    if roles:
        truth = FinishedTable(truth, roles)
    if new.features is None and new.policy.model.schema_.is_scores:
        new = new._replace(features=old.features)
    old_X = with_features(old.X, old.features)
    new_X = with_features(new.X, new.features)
    comparison = compare(
        old.policy,
        old_X,
        new.policy,
        new_X,
        truth,
        verified=arguments.verified,
        title=arguments.title,
        row_name=arguments.row_name,
        old_name=arguments.old_name or f"{basename(arguments.old)} on {basename(old.path)}",
        new_name=arguments.new_name or f"{basename(arguments.new)} on {basename(new.path)}",
        **keys,
    )
    if row_index(old_X) is None:  # The rows had no index, so these are positions.
        comparison.changed.index = index[comparison.changed.index]
    return comparison


def _pairing(old: Side, new: Side) -> Ints:
    """For each row of the old file, its position in the new one."""
    if old.ids != new.ids:
        unpaired = set(comparable(old.ids)) ^ set(comparable(new.ids))
        if unpaired:
            raise ValueError(
                f"{old.path} and {new.path} must have the same rows, and only one has "
                f"{quoted_names(sorted(unpaired))}."
            )
    return order_by_keys(old.ids, new.ids)


def _in_order(side: Side, order: Ints, index: pd.Index) -> Side:
    """With its rows in this order, and its data frames under this index."""

    def reordered(table: Data) -> Data:
        table = take_rows(table, order)
        if isinstance(table, pd.DataFrame):
            return table.set_axis(index)
        return table

    keys = {name: reordered(columns) for name, columns in side.keys.items()}
    features = None if side.features is None else reordered(side.features)
    side = side._replace(roles=side.roles and side.roles.take(order))
    return side._replace(X=reordered(side.X), Y=reordered(side.Y), keys=keys, features=features)


def _with_key_columns(side: Side, name: str) -> Side:
    """With its strata, or its groups, among the columns of X."""
    X = side.X
    key_columns = side.keys[name]
    column_names = side.policy.model.schema_.columns
    if isinstance(X, np.ndarray) and column_names:
        X = pd.DataFrame(X, key_columns.index, list(column_names))
    if not isinstance(X, pd.DataFrame):
        raise ValueError(
            f"The two policies have different {name} for these rows. To compare them, give each "
            "file a column for every score."
        )
    columns = {column: values.to_numpy() for column, values in key_columns.items()}
    return side._replace(X=X.assign(**columns))


def _shared_truth(old: Side, new: Side) -> Data:
    """The truth of the old file. Each file may hold its own, and then they must agree."""
    old_labels = old.policy.model.label_names_
    new_labels = new.policy.model.label_names_
    if set(old_labels) != set(new_labels):
        return old.Y  # `compare` refuses these policies.

    true_cells = _true_cells(old, old_labels)
    if (true_cells != _true_cells(new, old_labels)).nnz:
        raise ValueError(
            "The rows do not pair, since their truth differs between the two policies. Give each "
            "row an identifier, and each column of the truth its label's name."
        )
    if sparse.issparse(old.Y) and old_labels != new_labels:  # Its columns have no names.
        return [list(tags) for tags in TableForm(old_labels).named_cells(true_cells)]
    return old.Y


def _true_cells(side: Side, labels: tuple[str, ...]) -> sparse.csr_array:
    """With its columns in the order of `labels`."""
    if isinstance(side.Y, pd.DataFrame):
        columns = side.Y.columns
        is_true = side.Y.eq(1).to_numpy(dtype=bool, na_value=False)
    else:
        columns = pd.Index(side.policy.model.label_names_)
        is_true = side.Y == 1
    return sparse.csr_array(is_true)[:, columns.get_indexer(labels)]


def _as_cell(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(value)
    return str(value)


def _summary(comparison: Comparison) -> dict[str, object]:
    return {
        "outcome": comparison.outcome,
        "reasons": comparison.reasons,
        "changed": len(comparison.changed),
        "requirements": comparison.requirements.to_dict("records"),
        "labels": comparison.labels.reset_index().to_dict("records"),
    }
