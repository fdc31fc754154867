"""What a classifier, or the members of an ensemble, say about some rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from labelsure._tables.cells import count_rows, take_rows
from labelsure._tables.shapes import Component, Data, Floats, Ints, Positions, read_only


@attrs.frozen(eq=False, repr=False)
class Evidence:
    """What a classifier says about some rows; `len(evidence)` counts them.

    Parameters
    ----------
    proba : array-like or function
        The (n, d) label probabilities, or a function that computes them on first use.
    X : n rows, optional
        The rows as the user gave them. Needed when `proba` is a function.
    label_names : sequence of str, optional
        One name per label; "0", "1" and so on by default.
    classifier : classifier, optional
        The final fit of the classifier, or None for precomputed probabilities.
    groups : array-like of shape (n,), optional
        In `fit`, the group number of each row; by default each row is its own.

    Examples
    --------
    >>> Evidence([[0.9, 0.2]], label_names=["cat", "dog"])
    <Evidence: 1 rows, 2 labels>
    """

    _proba: ArrayLike | Callable[[], ArrayLike]
    _X: Data = None
    _label_names: Sequence[str] | None = None
    classifier: Component = None
    _groups: Ints | None = attrs.field(default=None, kw_only=True)
    # A scan repeats rows many times over, so X is indexed only if a measure reads it.
    _x_rows: Ints | None = attrs.field(default=None, kw_only=True, alias="_x_rows")

    @cached_property
    def proba(self) -> Floats:
        """The (n, d) probabilities, read-only. In `fit` they are out-of-fold."""
        return read_only(self._proba() if callable(self._proba) else self._proba)

    @cached_property
    def X(self) -> Any:
        """The rows in the container that the user gave."""
        if self._X is None or self._x_rows is None:
            return self._X
        return take_rows(self._X, self._x_rows)

    @cached_property
    def label_names(self) -> tuple[str, ...]:
        """The name of each column of `proba`."""
        if self._label_names is None:
            return tuple(map(str, range(self.proba.shape[1])))
        return tuple(self._label_names)

    @property
    def groups(self) -> Ints:
        """(n,) group numbers. A measure that splits the rows should keep each group together."""
        return np.arange(len(self)) if self._groups is None else self._groups

    def take(self, rows: Positions) -> "Evidence":
        """The evidence for the rows at these positions, which may repeat."""
        if self._x_rows is not None:
            x_rows = self._x_rows[rows]
        else:
            x_rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        groups = None if self._groups is None else self._groups[rows]
        return attrs.evolve(self, proba=proba_of(self)[rows], groups=groups, _x_rows=x_rows)

    def __len__(self) -> int:
        return count_rows(self.X if callable(self._proba) else self._proba)

    def __repr__(self) -> str:
        return f"<Evidence: {len(self)} rows, {len(self.label_names)} labels>"


def proba_of(evidence: Evidence) -> Any:
    """The probabilities as they were given, with no conversion: perhaps sparse, or float32."""
    is_table = isinstance(evidence._proba, np.ndarray | sparse.csr_array)
    return evidence._proba if is_table else evidence.proba


def own_copy(evidence: Any) -> Any:
    """For use later, by when the user may have changed the array."""
    if not isinstance(evidence, Evidence):
        return evidence
    return attrs.evolve(evidence, proba=proba_of(evidence).copy())


@attrs.frozen(eq=False, repr=False)
class Members:
    """What members that each saw a few labels say about some rows; `len` counts the rows.

    Parameters
    ----------
    subsets : sequence of sequences of int
        For each member, its k label columns. Together they cover every label.
    scores : sequence of arrays, or function
        For each member, the (n, 2**k) scores of its label-sets, where bit b of the index is
        `subset[b]`; or a function that computes them on first use.
    p_values : sequence of float array, optional
        The members' own p-values, laid out alike. Only `label_p_values` is given them.

    Examples
    --------
    >>> Members([[0, 1]], [np.zeros((1, 4))]).indices(np.array([[0, 1]]))
    [array([2])]
    """

    subsets: Sequence[Sequence[int]]
    _scores: Sequence[Floats] | Callable[[], Sequence[Floats]]
    p_values: Sequence[Floats] | None = None

    @cached_property
    def scores(self) -> Sequence[Floats]:
        """One read-only (n, 2**k) array per member. In `fit` they are out-of-fold."""
        return list(map(read_only, self._scores() if callable(self._scores) else self._scores))

    @property
    def n_labels(self) -> int:
        """The number of labels, d."""
        return 1 + max(map(max, self.subsets))

    def indices(self, Y: Ints) -> list[Ints]:
        """For each member, the column of its table that each row of Y falls in."""
        return [Y[:, list(subset)] @ (1 << np.arange(len(subset))) for subset in self.subsets]

    def take(self, rows: Positions) -> "Members":
        """What the members say about the rows at these positions, which may repeat."""
        p_values = None if self.p_values is None else [table[rows] for table in self.p_values]
        return Members(self.subsets, [table[rows] for table in self.scores], p_values)

    def __len__(self) -> int:
        return len(self.scores[0])

    def __repr__(self) -> str:
        return f"<Members: {len(self.subsets)} members, {self.n_labels} labels>"
