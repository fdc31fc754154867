"""Labels in a hierarchy, and making tables of them agree with it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise, repeat
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labelsure._data.labels import Truth, read_label_names, read_truth
from labelsure._data.pairing import Header, loosely, quoted_names
from labelsure._data.tables import as_csr
from labelsure._runtime.stored import stored
from labelsure._tables.cells import as_sparse, in_blocks, zero_unknown
from labelsure._tables.shapes import Bools, Cells, Data, Ints

_MOST_CELLS_TO_DENSIFY = 1 << 20  # Up to here, that is quicker than starting the compiler.
_MOST_NAMES_IN_A_PLACE = 3


class Step(NamedTuple):
    """One round of handing values along the links, from labels whose values are final.

    `targets[k]` gets the largest value among `sources[starts[k] : starts[k + 1]]`.
    """

    sources: Ints
    starts: Ints
    targets: Ints


@stored("ancestry", "names", "edges", "n_given")
@attrs.frozen(eq=False)
class Ancestry:
    """The labels and their links, which have no cycle.

    Attributes
    ----------
    names : tuple of str
        The first `n_given` are those that the user's model scores, and the rest their ancestors.
    edges : (links, 2)
        The column of a child, and that of its parent.
    """

    names: tuple[str, ...]
    edges: Ints
    n_given: int

    @classmethod
    def of(cls, parents: Mapping[str, Sequence[str]], given: Sequence[str]) -> "Ancestry":
        names = pd.Index(given, dtype=object)
        parents_of_name: list[Sequence[str]] = []
        while len(parents_of_name) < len(names):  # Each round adds a generation of ancestors.
            newest = names[len(parents_of_name) :].tolist()
            their_parents = list(map(parents.get, newest, repeat(())))
            parents_of_name += their_parents
            names = names.append(pd.Index(chain(*their_parents), dtype=object)).unique()

        child_columns = np.repeat(np.arange(len(names)), list(map(len, parents_of_name)))
        parent_columns = names.get_indexer(pd.Index(chain(*parents_of_name), dtype=object))
        edges = np.column_stack([child_columns, parent_columns]).astype(np.int32)
        ancestry = cls(tuple(names.tolist()), edges, len(given))
        ancestry._refuse_cycles()
        return ancestry

    def _refuse_cycles(self) -> None:
        """A link lies on a cycle if both its ends are in one strongly connected component."""
        _, component = connected_components(self.parents, connection="strong")
        of_child, of_parent = component[self.edges.T]
        looped = of_child[of_child == of_parent]
        if len(looped):
            cycle = [self.names[label] for label in np.flatnonzero(component == looped[0])]
            raise ValueError(
                f"The hierarchy has a cycle: each of {quoted_names(cycle)} is its own ancestor. "
                "Remove the link that leads back."
            )

    @cached_property
    def parents(self) -> sparse.csr_array:
        """(labels, labels): each row marks the parents of its label."""
        n_labels = len(self.names)
        links = np.ones(len(self.edges), dtype=bool)
        return sparse.csr_array((links, self.edges.T), shape=(n_labels, n_labels))

    @cached_property
    def is_parent(self) -> Bools:
        return np.bincount(self.edges[:, 1], minlength=len(self.names)) > 0

    @cached_property
    def upward(self) -> list[tuple[Ints, Ints, Ints]]:
        """The `Step`s from children to their parents."""
        return list(_steps(self.edges, len(self.names)))

    @cached_property
    def downward(self) -> list[tuple[Ints, Ints, Ints]]:
        """The `Step`s from parents to their children."""
        return list(_steps(self.edges[:, ::-1], len(self.names)))

    @cached_property
    def sources(self) -> sparse.csr_array:
        """(given, added): the given labels from which each added one gets its probability."""
        among_added = self.parents[self.n_given :, self.n_given :]
        reached = self.parents[: self.n_given, self.n_given :]
        generation = reached @ among_added
        while generation.nnz:
            reached = reached + generation
            generation = generation @ among_added
        return sparse.csr_array(reached, dtype=np.float64)

    def place(self, label: int) -> list[str]:
        """The names on the way down to it, through each label's first parent."""
        links = self.parents
        path = [self.names[label]]
        while links.indptr[label] < links.indptr[label + 1]:
            label = int(links.indices[links.indptr[label]])
            path.append(self.names[label])
        return path[::-1]

    def shown(self, label: int) -> str:
        """Its place in words, unless its name is already a path."""
        path = self.place(label)
        if all(child.startswith(parent) for parent, child in pairwise(path)):
            return path[-1]
        if len(path) > _MOST_NAMES_IN_A_PLACE:
            path = ["...", *path[-_MOST_NAMES_IN_A_PLACE:]]
        return " > ".join(path)

    def lifted(self, table: Cells) -> Cells:
        """Each cell raised to the largest below it in the hierarchy."""
        if not sparse.issparse(table):
            return in_blocks(lambda block: _spread(block, self.upward), table)
        if np.prod(table.shape, dtype=float) <= _MOST_CELLS_TO_DENSIFY:
            return as_sparse(_spread(table.toarray(), self.upward))
        from labelsure._data.lifting import lift_rows  # It starts the compiler.

        links = self.parents
        values, labels, row_ends = lift_rows(
            table.data, table.indices, table.indptr, links.indices, links.indptr
        )
        if row_ends[-1] <= np.iinfo(labels.dtype).max:  # Or SciPy would widen the labels to match.
            row_ends = row_ends.astype(labels.dtype)
        return sparse.csr_array((values, labels, row_ends), table.shape)

    def lowered(self, table: Cells) -> Cells:
        """Each cell of a dense table raised to the largest above it in the hierarchy."""
        return _spread(table, self.downward)

    def coherent(self, proba: Cells) -> Cells:
        """With no child above its parent. An added label gets the chance of any of its children.

        That is 1 - prod(1 - p) over its `sources`, as if they were independent.
        """
        if proba.shape[1] == len(self.names):
            return self.lifted(proba)
        with np.errstate(divide="ignore"):  # NumPy hands these functions on to a sparse table.
            added = -np.expm1(np.log1p(-proba.astype(np.float64)) @ self.sources)
        return self.lifted(_side_by_side(proba, added))

    def truth(
        self, Y: Data, n_rows: int, missing: str, is_sparse: bool, columns: Sequence[str] = ()
    ) -> tuple[Cells, Cells]:
        """As `read_truth`, closed upward. Y may lack parents. `columns` are its labels."""
        Y = Truth.of(Y)
        columns = tuple(columns) or self._labels_in(Y)
        labels, unknown = read_truth(Y, columns, n_rows, missing, is_sparse)

        has_column = np.ones(len(self.names), dtype=bool)
        if columns != self.names:
            order = pd.Index(columns).get_indexer(self.names)
            has_column = order >= 0
            self._require_leaves(has_column)
            labels = _take_columns(labels, order)
            if unknown is not None:
                unknown = _take_columns(unknown, order)

        labels = self.lifted(labels)
        if unknown is None:
            return labels, None
        # Where a parent has no column, its children must tell. One true child makes it known.
        inherited = self.lifted(unknown) * ~has_column
        unknown = zero_unknown(unknown + inherited, labels > 0)
        return labels, unknown if unknown.sum() else None

    def _require_leaves(self, has_column: Bools) -> None:
        lacking = np.flatnonzero(~has_column & ~self.is_parent)
        if len(lacking):
            raise ValueError(
                f"Y has no label {quoted_names([self.names[label] for label in lacking])}."
            )

    def _labels_in(self, Y: Truth) -> tuple[str, ...]:
        """The labels of Y's columns: by name, or else the given ones or all, by their number."""
        if not Y.is_table(len(self.names)):
            return self.names
        columns = read_label_names(Y, None)
        if Y.columns:
            positions = map(Header(self.names).find, columns)
            labels = tuple(self.names[label] for label in positions if label is not None)
            if len(labels) == len(columns):
                return labels
        if len(columns) == self.n_given:
            return self.names[: self.n_given]
        return self.names


def respellings(parents: Mapping[str, Sequence[str]], labels: Sequence[str] = ()) -> dict[str, str]:
    """The parents that are only another spelling of a name, such as LUNG of lung, or 1.0 of 1."""
    roots = set().union(*parents.values()).difference(parents, labels)
    if not roots:
        return {}
    roots_in_order = dict.fromkeys(name for name in chain(*parents.values()) if name in roots)

    # The first spelling is the one meant. Among whole numbers, it is never that of a float.
    spellings = [*labels, *parents]
    are_numbers = all(map(str.isdigit, parents))
    for name in roots_in_order:
        is_float = are_numbers and name.endswith(".0")
        spellings.append(_spelling_key(name) if is_float else name)
    first_spelling = {_spelling_key(name): name for name in reversed(spellings)}

    meant_by = {}
    for name in roots_in_order:
        meant = first_spelling.get(_spelling_key(name), name)
        is_named_after_member = name in parents.get(meant, ())
        if meant != name and not is_named_after_member:
            meant_by[name] = meant
    return meant_by


def _spelling_key(name: str) -> str:
    """Without a final dot, or the ".0" of a float."""
    return loosely(re.sub(r"(?<=\d)\.0$|\.$", "", name))


def _steps(edges: Ints, n_labels: int) -> list[Step]:
    """For (links, 2) of a source and its target. A link is used once its source is final."""
    steps = []
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    while len(edges):
        sources, targets = edges.T
        is_waiting = np.bincount(targets, minlength=n_labels) > 0
        is_ready = ~is_waiting[sources]
        distinct_targets, starts = np.unique(targets[is_ready], return_index=True)
        steps.append(Step(sources[is_ready], starts, distinct_targets))
        edges = edges[~is_ready]
    return steps


def _spread(table: Cells, steps: list[tuple[Ints, Ints, Ints]]) -> Cells:
    table = table.copy()
    for sources, starts, targets in steps:
        largest = np.maximum.reduceat(table[:, sources], starts, axis=1)
        table[:, targets] = np.maximum(table[:, targets], largest)
    return table


def _side_by_side(left: Cells, right: Cells) -> Cells:
    if not sparse.issparse(left):
        return np.hstack([left, right])
    return as_csr(sparse.hstack([left, sparse.csr_array(right)], format="csr"))


def _take_columns(table: Cells, order: Ints) -> Cells:
    """The position -1 gives a column of zeros."""
    shape = table.shape[0], 1
    if not sparse.issparse(table):
        return _side_by_side(table, np.zeros(shape, dtype=table.dtype))[:, order]
    padded = _side_by_side(table, sparse.csr_array(shape, dtype=table.dtype))
    return as_csr(padded[:, order])
