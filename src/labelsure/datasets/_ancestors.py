"""A file's truth, with the ancestors that a hierarchy adds to it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import TypeAlias

import numpy as np
from scipy import sparse

from labelsure._inputs.ancestry import Ancestry
from labelsure._inputs.pairing import Header, stems
from labelsure.datasets._table import Matrix

# The method `hierarchy` of a label space.
ParentsOf: TypeAlias = Callable[[Sequence[str]], Mapping[str, Sequence[str]]]


def ancestors(names: Sequence[str], hierarchy: ParentsOf | None) -> set[str]:
    if not hierarchy:
        return set()
    ancestry = Ancestry.of(hierarchy(names), names)
    return set(compress(ancestry.names, ancestry.is_parent))


def closed(labels: Matrix, given: Sequence[str], hierarchy: ParentsOf) -> Matrix:
    """Closed upward, with the columns `given` and then their ancestors, as a model has them."""
    ancestry, Y = Ancestry.of(hierarchy(given), given), labels.values
    Y, unknown = ancestry.truth(Y, Y.shape[0], "ignore", sparse.issparse(Y), labels.shown_names)
    return Matrix(Y if unknown is None else np.where(unknown, np.nan, Y), list(ancestry.names))


def with_ancestors(labels: Matrix, hierarchy: ParentsOf | None) -> Matrix:
    """Its labels are spelt as in the hierarchy, or "Cat" and "true_cat" would have no parent."""
    if not hierarchy:
        return labels
    known = list(hierarchy(labels.shown_names))
    find = Header(known).find
    own = max(stems(labels.shown_names), key=lambda way: sum(find(n) is not None for n in way))
    spelt = [name if (j := find(name)) is None else known[j] for name in own]
    own = spelt if len(set(spelt)) == len(own) else own
    return closed(Matrix(labels.values, own), own, hierarchy)
