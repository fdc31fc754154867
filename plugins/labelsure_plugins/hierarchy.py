"""The `hierarchy` label space."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from labelsure import LabelCodec
from labelsure.stages import Constraints
from labelsure.typing import Bools, Ints

# Past so many pairs, rules about far ancestors cost the search more than they save it.
_MOST_PAIRS = 20_000


@attrs.define(slots=False, eq=False, repr=False)
class Hierarchy(BaseEstimator):
    """The label-sets in which every label comes with its ancestors, in a tree or a graph.

    The truth may name only its most specific labels. A parent that has no column of its own
    becomes a label of the answers.

    Parameters
    ----------
    parents : Mapping[str, str or sequence of str], optional
        Maps each label to its parent, or its parents. A top label may map to None.
    separator : str, optional
        For labels whose names are paths, such as "/" in "animal/cat".

    Examples
    --------
    >>> Hierarchy(separator="/").hierarchy(["animal/cat", "tree"])
    {'animal/cat': ['animal'], 'tree': [], 'animal': []}
    >>> space = Hierarchy({"cat": "animal"}).fit(np.array([[1, 1]]), ("cat", "animal"))
    >>> space.contains(np.array([[1, 0], [0, 1]]))
    array([False,  True])
    """

    parents: Mapping[str, str | Sequence[str] | None] | None = None
    separator: str | None = None

    codec_: LabelCodec = attrs.field(init=False)
    # (links, 2): the columns of a child and of one of its parents.
    links_: Ints = attrs.field(init=False)

    needs_rows = False

    def hierarchy(self, label_names: Sequence[str]) -> dict[str, list[str]]:
        if self.separator is None:
            return _read_parents(self.parents)
        if self.parents is not None or not self.separator:
            raise ValueError("Hierarchy takes either parents, or a separator that is not empty.")
        return _parents_from_paths(label_names, self.separator)

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        parents_by_name = self.hierarchy(label_names)
        parent_lists = [parents_by_name.get(name, ()) for name in label_names]

        n_parents = list(map(len, parent_lists))
        child_columns = np.repeat(np.arange(len(label_names)), n_parents)
        parent_names = pd.Index(chain.from_iterable(parent_lists), dtype=object)
        parent_columns = pd.Index(label_names, dtype=object).get_indexer(parent_names)

        links = np.column_stack([child_columns, parent_columns])
        parent_has_column = parent_columns >= 0
        self.links_ = links[parent_has_column]
        self.__dict__.pop("_constraints", None)
        return self

    def contains(self, Y: Ints) -> Bools:
        children, parents = self.links_.T
        keeps_link = Y[:, children] <= Y[:, parents]
        return np.asarray(keeps_link.all(axis=1))

    def constraints(self) -> Constraints:
        return self._constraints

    @cached_property
    def _constraints(self) -> Constraints:
        n_labels = len(self.codec_.names)
        is_linked = np.ones(len(self.links_), dtype=bool)
        needs = sparse.csr_array((is_linked, self.links_.T), shape=(n_labels, n_labels))
        pairs = np.transpose(_with_far_ancestors(needs).nonzero())
        forbidden = [{child: 1, ancestor: 0} for child, ancestor in pairs.tolist()]
        return Constraints(forbidden=forbidden)

    def __sklearn_clone__(self) -> Self:
        """`parents` is never changed, and a copy of a large one would take longer than a fit."""
        return type(self)(**self.get_params(deep=False))


def _with_far_ancestors(needs: sparse.csr_array) -> sparse.csr_array:
    """Link labels to their parents' ancestors too, while the links are few.

    That allows the same label-sets, and lets the search see a dead end sooner.
    """
    while True:
        extended = needs + needs @ needs
        if extended.nnz == needs.nnz or extended.nnz > _MOST_PAIRS:
            return needs
        needs = extended


def _read_parents(given: Any) -> dict[str, list[str]]:
    """The user's `parents`, with a list of names for each label."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise ValueError(
            f"parents must be a dict such as {{'cat': 'animal'}}, got {given!r}. For a "
            "file, use labelsure.datasets.load_hierarchy."
        )
    parents = dict(given.items())
    if _holds_only_lists_of_names(parents):
        # This is what load_hierarchy gives, perhaps for many thousand labels.
        return parents
    return {str(label): _as_names(value) for label, value in parents.items()}


def _holds_only_lists_of_names(parents: dict[Any, Any]) -> bool:
    value_types = set(map(type, parents.values()))
    if not value_types <= {list}:
        return False
    names = chain(parents, *parents.values())
    return set(map(type, names)) <= {str}


def _as_names(parents: object) -> list[str]:
    """One label's parents, which may be given as a collection, as one name, or as nothing."""
    if isinstance(parents, set | frozenset):
        return sorted(map(str, parents))
    if isinstance(parents, list | tuple | np.ndarray):
        return list(map(str, parents))
    # Only NaN, which is how pandas gives an empty cell, differs from itself.
    if parents is None or parents == "" or parents != parents:
        return []
    return [str(parents)]


def _parents_from_paths(names: Sequence[str], separator: str) -> dict[str, list[str]]:
    """The parent of each name and of each of its ancestors. It is empty if no name is a path."""
    parents: dict[str, list[str]] = {}
    waiting = deque(names)
    while waiting:
        name = waiting.popleft()
        if name not in parents:
            parent, _, _ = name.rpartition(separator)
            parents[name] = _as_names(parent)
            waiting.extend(parents[name])
    if not any(parents.values()):
        return {}
    return parents
