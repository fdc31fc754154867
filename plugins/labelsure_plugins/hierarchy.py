"""The `hierarchy` label space."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from labelsure import LabelCodec
from labelsure.stages import Constraints
from labelsure.typing import Bools, Ints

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
    links_: Ints = attrs.field(init=False)

    needs_rows = False

    def hierarchy(self, label_names: Sequence[str]) -> dict[str, list[str]]:
        if self.separator is not None:
            if self.parents is not None or not self.separator:
                raise ValueError(
                    "Hierarchy takes either parents, or a separator that is not empty."
                )
            return _of_paths(label_names, self.separator)
        if self.parents is not None and not hasattr(self.parents, "items"):
            raise ValueError(
                f"parents must be a dict such as {{'cat': 'animal'}}, got {self.parents!r}. For a "
                "file, use labelsure.datasets.load_hierarchy."
            )
        parents: Any = {} if self.parents is None else dict(self.parents.items())
        is_listed = set(map(type, parents.values())) <= {list}
        if is_listed and set(map(type, chain(parents, *parents.values()))) <= {str}:
            return dict(parents)  # As load_hierarchy gives it, perhaps with many thousand labels.
        return {str(label): _listed(own) for label, own in parents.items()}

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        above = list(map(self.hierarchy(label_names).get, label_names, repeat(())))
        children = np.repeat(np.arange(len(above)), list(map(len, above)))
        parents = pd.Index(label_names, dtype=object).get_indexer(
            pd.Index(chain(*above), dtype=object)
        )
        self.links_ = np.column_stack([children, parents])[parents >= 0]
        self.__dict__.pop("_constraints", None)
        return self

    def contains(self, Y: Ints) -> Bools:
        return np.asarray((Y[:, self.links_[:, 0]] <= Y[:, self.links_[:, 1]]).all(axis=1))

    def constraints(self) -> Constraints:
        return self._constraints

    @cached_property
    def _constraints(self) -> Constraints:
        """Far ancestors are named too while they are few, to spare the search its dead ends."""
        shape = (len(self.codec_.names),) * 2
        needs = sparse.csr_array((np.ones(len(self.links_), dtype=bool), self.links_.T), shape)
        while needs.nnz < (more := needs + needs @ needs).nnz <= _MOST_PAIRS:
            needs = more
        pairs = np.transpose(needs.nonzero()).tolist()
        return Constraints(forbidden=[{child: 1, ancestor: 0} for child, ancestor in pairs])

    def __sklearn_clone__(self) -> Self:
        """`parents` is never changed, and a copy of a large one would take longer than a fit."""
        return type(self)(**self.get_params(deep=False))


def _listed(parents: object) -> list[str]:
    if isinstance(parents, set | frozenset):
        return sorted(map(str, parents))
    if isinstance(parents, list | tuple | np.ndarray):
        return list(map(str, parents))
    return [] if parents is None or parents == "" or parents != parents else [str(parents)]


def _of_paths(names: Sequence[str], separator: str) -> dict[str, list[str]]:
    parents: dict[str, list[str]] = {}
    for name in (waiting := list(names)):
        if name not in parents:
            parents[name] = _listed(name.rpartition(separator)[0])
            waiting += parents[name]
    return parents if any(parents.values()) else {}
