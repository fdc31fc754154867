"""The label spaces `powerset`, `observed` and `constrained`."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Self

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from sklearn.base import BaseEstimator

from labelsure import LabelCodec
from labelsure.stages import Constraints
from labelsure.typing import Bools, Ints
from labelsure_plugins._labelsets import distinct, locate

_MOST_PAIRS = 100_000


@attrs.define(slots=False, eq=False, repr=False)
class Powerset(BaseEstimator):
    """Every label-set, the empty one included, at any number of labels.

    Examples
    --------
    >>> Powerset().fit(np.array([[1, 0]]), ("cat", "dog")).contains(np.array([[0, 0], [1, 1]]))
    array([ True,  True])
    """

    codec_: LabelCodec = attrs.field(init=False)

    needs_rows = False

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        return self

    def contains(self, Y: Ints) -> Bools:
        return np.ones(len(Y), dtype=bool)

    def constraints(self) -> Constraints:
        return Constraints()


@attrs.define(slots=False, eq=False, repr=False)
class Observed(BaseEstimator):
    """Only the label-sets of the training rows.

    It cannot reach a level below the share of new rows whose label-set training never showed.

    Examples
    --------
    >>> import numpy as np
    >>> Observed().fit(np.array([[1, 0]]), ("cat", "dog")).contains(np.array([[1, 0], [1, 1]]))
    array([ True, False])
    """

    codec_: LabelCodec = attrs.field(init=False)
    labelsets_: Ints = attrs.field(init=False)

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        self.labelsets_, _ = distinct(Y)
        return self

    def contains(self, Y: Ints) -> Bools:
        return locate(self.labelsets_, Y) >= 0

    def labelsets(self) -> Ints:
        return self.labelsets_


@attrs.define(slots=False, eq=False, repr=False)
class Constrained(BaseEstimator):
    """The label-sets that keep some rules, given by label name and pruned inside the walk.

    Parameters
    ----------
    min_labels : int, default=0
        The fewest labels in a label-set.
    max_labels : int, optional
        The most, or None.
    implies : Mapping[str, str or sequence of str], optional
        Maps a label to the label, or labels, that it needs: a child to its parents.
    excludes : sequence of sequences of str, optional
        Groups of labels. A label-set holds at most one label of each group.

    Examples
    --------
    >>> space = Constrained(implies={"cat": "animal"}).fit(np.array([[1, 1]]), ("cat", "animal"))
    >>> space.contains(np.array([[1, 0], [0, 1]]))
    array([False,  True])
    """

    min_labels: int = 0
    max_labels: int | None = None
    implies: Mapping[str, str | Sequence[str]] | None = None
    excludes: Sequence[Sequence[str]] | None = None

    codec_: LabelCodec = attrs.field(init=False)
    needs_: Ints = attrs.field(init=False)
    clashes_: Ints = attrs.field(init=False)

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        self._check_bounds()
        # With every consequence spelt out, these rules never lead the walk into a dead end.
        needs, groups = self._needs(), self._groups()
        excludes = groups.T @ groups
        excludes.setdiag(0)
        clashes = needs @ excludes @ needs.T
        self._check_each_label_is_possible(needs, excludes, clashes.diagonal())
        pairs = np.column_stack(needs.nonzero())
        self.needs_ = pairs[pairs[:, 0] != pairs[:, 1]]
        self.clashes_ = np.column_stack(sparse.triu(clashes).nonzero())
        if (n_pairs := len(self.needs_) + len(self.clashes_)) > _MOST_PAIRS:
            raise ValueError(
                f"These rules tie {n_pairs:,} pairs of labels, and the limit is {_MOST_PAIRS:,}. "
                "Drop the largest group from excludes, or use max_labels."
            )
        if len(broken := Y[~self.contains(Y)]):
            raise ValueError(
                f"{len(broken)} training rows break the constraints, such as "
                f"{list(self.codec_.to_names(broken[:1])[0])}: {self._why(broken[0])}. "
                "Correct those rows, or loosen the rule."
            )
        return self

    def contains(self, Y: Ints) -> Bools:
        counts, labels = Y.sum(axis=1), sparse.csr_array(Y)
        allowed = (counts >= self.min_labels) & (counts <= self._most())
        for pairs, others in (self.needs_, 1 - Y), (self.clashes_, Y):
            if len(pairs):
                rules = sparse.csr_array((np.ones(len(pairs)), pairs.T), shape=(Y.shape[1],) * 2)
                allowed &= (labels @ rules).multiply(others).sum(axis=1) == 0
        return np.asarray(allowed)

    def constraints(self) -> Constraints:
        forbidden = [{label: 1, needed: 0} for label, needed in self.needs_.tolist()]
        forbidden += [{label: 1, other: 1} for label, other in self.clashes_.tolist()]
        return Constraints(min_labels=self.min_labels, max_labels=self._most(), forbidden=forbidden)

    def _most(self) -> int:
        n_labels = len(self.codec_.names)
        return n_labels if self.max_labels is None else min(self.max_labels, n_labels)

    def _check_bounds(self) -> None:
        for name, bound in ("min_labels", self.min_labels), ("max_labels", self.max_labels or 0):
            if not isinstance(bound, Integral) or bound < 0:
                raise ValueError(f"{name} must be an integer of at least 0, got {bound!r}.")
        if self.min_labels > self._most():
            raise ValueError(
                f"The constraints contradict each other: min_labels={self.min_labels}, with "
                f"max_labels={self.max_labels} and {len(self.codec_.names)} labels."
            )

    def _needs(self) -> sparse.csr_array:
        """Sparse (d, d): 1 where a label needs another, directly or not. Each needs itself."""
        if not isinstance(implies := self.implies or {}, Mapping):
            raise ValueError(
                f"implies must be a dict such as {{'cat': 'animal'}}, got {implies!r}."
            )
        children = self.codec_.from_names([label] for label in implies)
        parents = self.codec_.from_names([p] if isinstance(p, str) else p for p in implies.values())
        direct = sparse.csr_array(children).T @ sparse.csr_array(parents)
        return sparse.csr_array(np.isfinite(shortest_path(direct)), dtype=np.int64)

    def _groups(self) -> sparse.csr_array:
        for group in self.excludes or ():
            if isinstance(group, str):
                raise ValueError(f"excludes must hold groups, such as [['a', 'b']], got {group!r}.")
        return sparse.csr_array(self.codec_.from_names(self.excludes or ()))

    def _check_each_label_is_possible(
        self, needs: sparse.csr_array, excludes: sparse.csr_array, own_clashes: Ints
    ) -> None:
        for label in np.flatnonzero((own_clashes > 0) | (needs.sum(axis=1) > self._most())):
            named = needs[[label]].toarray()[0]
            reason = f"which is more than max_labels={self.max_labels}"
            if own_clashes[label]:
                named, reason = named * (excludes @ named > 0), "which exclude each other"
            raise ValueError(
                f"The constraints contradict each other: {self.codec_.names[label]!r} implies "
                f"{list(self.codec_.to_names([named])[0])}, {reason}."
            )

    def _why(self, y: Ints) -> str:
        names = self.codec_.names
        for label, needed in self.needs_:
            if y[label] and not y[needed]:
                return f"{names[label]!r} implies {names[needed]!r}"
        for label, other in self.clashes_:
            if y[label] and y[other]:
                return f"{names[label]!r} excludes {names[other]!r}"
        bound = "min_labels" if y.sum() < self.min_labels else "max_labels"
        return f"{bound}={getattr(self, bound)}"
