"""Labels in a hierarchy, and making tables of them agree with it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise, repeat

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labelsure._data.labels import Truth, read_label_names, read_partial_labels
from labelsure._data.pairing import Header, loosely, shown
from labelsure._data.tables import as_csr
from labelsure._runtime.stored import stored
from labelsure._tables.cells import as_sparse, in_blocks, without
from labelsure._tables.shapes import Bools, Cells, Data, Ints

_MOST_CELLS_TO_DENSIFY = 1 << 20


@stored("ancestry", "names", "edges", "n_given")
@attrs.frozen(eq=False)
class Ancestry:
    """`edges` is (m, 2): a child's column and its parent's. The first `n_given` labels are those
    that the user's model scores, and the rest are their ancestors.
    """

    names: tuple[str, ...]
    edges: Ints
    n_given: int

    @classmethod
    def of(cls, parents: Mapping[str, Sequence[str]], given: Sequence[str]) -> "Ancestry":
        names, above = pd.Index(given, dtype=object), list[Sequence[str]]()
        while len(above) < len(names):  # Each round adds a generation of ancestors.
            above += (more := list(map(parents.get, names[len(above) :].tolist(), repeat(()))))
            names = names.append(pd.Index(chain(*more), dtype=object)).unique()
        children = np.repeat(np.arange(len(names)), list(map(len, above)))
        edges = np.column_stack(
            [children, names.get_indexer(pd.Index(chain(*above), dtype=object))]
        )
        ancestry = cls(tuple(names.tolist()), edges.astype(np.int32), len(given))
        _, part = connected_components(ancestry.parents, connection="strong")
        if len(looped := ancestry.edges[np.equal(*part[ancestry.edges.T])]):
            cycle = [names[j] for j in np.flatnonzero(part == part[looped[0, 0]])]
            raise ValueError(
                f"The hierarchy has a cycle: each of {shown(cycle)} is its own ancestor. Remove "
                "the link that leads back."
            )
        return ancestry

    @cached_property
    def parents(self) -> sparse.csr_array:
        links = np.ones(len(self.edges), dtype=bool)
        return sparse.csr_array((links, self.edges.T), shape=(len(self.names),) * 2)

    @cached_property
    def is_parent(self) -> Bools:
        return np.bincount(self.edges[:, 1], minlength=len(self.names)) > 0

    @cached_property
    def upward(self) -> list[tuple[Ints, Ints, Ints]]:
        return _steps(self.edges, len(self.names))

    @cached_property
    def downward(self) -> list[tuple[Ints, Ints, Ints]]:
        return _steps(self.edges[:, ::-1], len(self.names))

    @cached_property
    def sources(self) -> sparse.csr_array:
        """(given, added): the given labels from which each added one gets its probability."""
        reached = step = self.parents[: self.n_given, self.n_given :]
        while (step := step @ self.parents[self.n_given :, self.n_given :]).nnz:
            reached = reached + step
        return sparse.csr_array(reached, dtype=np.float64)

    def place(self, label: int) -> list[str]:
        """The names on the way down to it, through each label's first parent."""
        way, links = [label], self.parents
        while len(above := links.indices[links.indptr[way[0]] : links.indptr[way[0] + 1]]):
            way.insert(0, int(above[0]))
        return [self.names[j] for j in way]

    def shown(self, label: int) -> str:
        """Its place in words, unless its name is already a path."""
        way = self.place(label)
        is_path = all(child.startswith(parent) for parent, child in pairwise(way))
        return way[-1] if is_path else " > ".join(way if len(way) < 4 else ["...", *way[-3:]])

    def lifted(self, table: Cells) -> Cells:
        """Each cell raised to the largest below it in the hierarchy."""
        if not sparse.issparse(table):
            return in_blocks(lambda block: _spread(block, self.upward), table)
        if np.prod(table.shape, dtype=float) <= _MOST_CELLS_TO_DENSIFY:
            return as_sparse(_spread(table.toarray(), self.upward))
        from labelsure._data.lifting import lift_rows  # It starts the compiler.

        arrays = table.data, table.indices, table.indptr, self.parents.indices, self.parents.indptr
        values, labels, ends = lift_rows(*arrays)
        ends = ends.astype(labels.dtype) if ends[-1] <= np.iinfo(labels.dtype).max else ends
        return sparse.csr_array((values, labels, ends), table.shape)

    def lowered(self, table: Cells) -> Cells:
        """Each cell of a dense table raised to the largest above it in the hierarchy."""
        return _spread(table, self.downward)

    def coherent(self, proba: Cells) -> Cells:
        """With no child above its parent. An added label gets the chance of any of its children."""
        if proba.shape[1] == len(self.names):
            return self.lifted(proba)
        with np.errstate(divide="ignore"):  # NumPy hands these functions on to a sparse table.
            added = -np.expm1(np.log1p(-proba.astype(np.float64)) @ self.sources)
        return self.lifted(_beside(proba, added))

    def truth(
        self, Y: Data, n_rows: int, missing: str, is_sparse: bool, own: Sequence[str] = ()
    ) -> tuple[Cells, Cells]:
        """As `read_partial_labels`, closed upward. Y, with the labels `own`, may lack parents."""
        Y = Truth.of(Y)
        own = tuple(own) or self._labels_in(Y)
        labels, unknown = read_partial_labels(Y, own, n_rows, missing, is_sparse)
        has_column = np.ones(len(self.names), dtype=bool)
        if own != self.names:
            order = pd.Index(own).get_indexer(self.names)
            if (lacking := ~(has_column := order >= 0) & ~self.is_parent).any():
                raise ValueError(f"Y has no label {shown(np.array(self.names)[lacking].tolist())}.")
            labels, unknown = (t if t is None else _columns(t, order) for t in (labels, unknown))
        labels = self.lifted(labels)
        if unknown is not None:  # Where a parent has no column, its children must tell.
            inherited = self.lifted(unknown) * ~has_column
            unknown = without(unknown + inherited, labels > 0)
        return labels, unknown if unknown is not None and unknown.sum() else None

    def _labels_in(self, Y: Truth) -> tuple[str, ...]:
        if not Y.is_table(len(self.names)):
            return self.names
        own = read_label_names(Y, None)
        found = list(map(Header(self.names).find, own)) if Y.columns else [None]
        if None not in found:
            return tuple(self.names[j or 0] for j in found)
        return self.names[: self.n_given] if len(own) == self.n_given else self.names


def respellings(parents: Mapping[str, Sequence[str]], labels: Sequence[str] = ()) -> dict[str, str]:
    """The parents that are only another spelling of a name, such as LUNG of lung, or 1.0 of 1."""

    def key(name: str) -> str:
        return loosely(re.sub(r"(?<=\d)\.0$|\.$", "", name))

    if not (strays := set().union(*parents.values()).difference(parents, labels)):
        return {}
    are_numbers, keys = all(map(str.isdigit, parents)), {name: key(name) for name in strays}
    ordered = dict.fromkeys(name for name in chain(*parents.values()) if name in strays)
    spellings = [
        *labels,
        *parents,
        *(keys[n] if are_numbers and n[-2:] == ".0" else n for n in ordered),
    ]
    first = {key(name): name for name in reversed(spellings)}
    found = {name: own for name in ordered if (own := first.get(keys[name], name)) != name}
    # A group may be named after one of its members.
    return {name: own for name, own in found.items() if name not in parents.get(own, ())}


def _steps(edges: Ints, n_labels: int) -> list[tuple[Ints, Ints, Ints]]:
    """In turn: labels whose values are final, where each run of them starts, and its target."""
    steps: list[tuple[Ints, Ints, Ints]] = []
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    while len(edges):
        is_ready = np.bincount(edges[:, 1], minlength=n_labels)[edges[:, 0]] == 0
        targets, starts = np.unique(edges[is_ready, 1], return_index=True)
        steps.append((edges[is_ready, 0], starts, targets))
        edges = edges[~is_ready]
    return steps


def _spread(table: Cells, steps: list[tuple[Ints, Ints, Ints]]) -> Cells:
    table = table.copy()
    for sources, starts, targets in steps:
        largest = np.maximum.reduceat(table[:, sources], starts, axis=1)
        table[:, targets] = np.maximum(table[:, targets], largest)
    return table


def _beside(left: Cells, right: Cells) -> Cells:
    if not sparse.issparse(left):
        return np.hstack([left, right])
    return as_csr(sparse.hstack([left, sparse.csr_array(right)], format="csr"))


def _columns(table: Cells, order: Ints) -> Cells:
    """The position -1 gives a column of zeros."""
    shape = (table.shape[0], 1)
    zeros = (sparse.csr_array if sparse.issparse(table) else np.zeros)(shape, dtype=table.dtype)
    chosen = _beside(table, zeros)[:, order]
    return as_csr(chosen) if sparse.issparse(chosen) else chosen
