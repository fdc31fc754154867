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

# Each pair of labels that the rules tie becomes a rule that the search must check.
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
    # (pairs, 2): the columns of a label and of one that it needs, directly or not.
    needs_: Ints = attrs.field(init=False)
    # (pairs, 2): the columns of two labels that cannot both be present, directly or not.
    clashes_: Ints = attrs.field(init=False)

    def fit(self, Y: Ints, label_names: tuple[str, ...]) -> Self:
        self.codec_ = LabelCodec(label_names)
        self._check_bounds()

        # With every consequence spelt out, the rules never lead the search into a dead end.
        # Two labels clash if one needs a label that excludes a label that the other needs.
        needs = self._needs_matrix()
        excludes = self._excludes_matrix()
        clashes = needs @ excludes @ needs.T
        self._check_each_label_is_possible(needs, excludes, clashes)

        needed_pairs = np.column_stack(needs.nonzero())
        is_two_labels = needed_pairs[:, 0] != needed_pairs[:, 1]
        self.needs_ = needed_pairs[is_two_labels]
        self.clashes_ = np.column_stack(sparse.triu(clashes).nonzero())

        self._check_number_of_pairs()
        self._check_training_rows(Y)
        return self

    def contains(self, Y: Ints) -> Bools:
        sizes = Y.sum(axis=1)
        is_allowed = (sizes >= self.min_labels) & (sizes <= self._largest_size())

        present = sparse.csr_array(Y)
        if len(self.needs_):
            is_allowed &= _count_pairs(self.needs_, present, 1 - Y) == 0
        if len(self.clashes_):
            is_allowed &= _count_pairs(self.clashes_, present, Y) == 0
        return np.asarray(is_allowed)

    def constraints(self) -> Constraints:
        unmet_needs = [{label: 1, needed: 0} for label, needed in self.needs_.tolist()]
        clashes = [{label: 1, other: 1} for label, other in self.clashes_.tolist()]
        return Constraints(
            min_labels=self.min_labels,
            max_labels=self._largest_size(),
            forbidden=unmet_needs + clashes,
        )

    def _largest_size(self) -> int:
        n_labels = len(self.codec_.names)
        if self.max_labels is None:
            return n_labels
        return min(self.max_labels, n_labels)

    def _needs_matrix(self) -> sparse.csr_array:
        """(d, d): 1 where a label needs another, directly or not. Each needs itself."""
        implies = self.implies or {}
        if not isinstance(implies, Mapping):
            raise ValueError(
                f"implies must be a dict such as {{'cat': 'animal'}}, got {implies!r}."
            )

        # These two have a row for each rule.
        children = self.codec_.from_names([label] for label in implies)
        parents = self.codec_.from_names(_as_group(needed) for needed in implies.values())
        needs_directly = sparse.csr_array(children).T @ sparse.csr_array(parents)
        is_reachable = np.isfinite(shortest_path(needs_directly))
        return sparse.csr_array(is_reachable, dtype=np.int64)

    def _excludes_matrix(self) -> sparse.csr_array:
        """(d, d): positive where two different labels are in one group of `excludes`."""
        groups = self.excludes or ()
        for group in groups:
            if isinstance(group, str):
                raise ValueError(f"excludes must hold groups, such as [['a', 'b']], got {group!r}.")

        membership = sparse.csr_array(self.codec_.from_names(groups))
        excludes = membership.T @ membership
        excludes.setdiag(0)
        return excludes

    def _check_bounds(self) -> None:
        bounds = {"min_labels": self.min_labels, "max_labels": self.max_labels or 0}
        for name, bound in bounds.items():
            if not isinstance(bound, Integral) or bound < 0:
                raise ValueError(f"{name} must be an integer of at least 0, got {bound!r}.")
        if self.min_labels > self._largest_size():
            raise ValueError(
                f"The constraints contradict each other: min_labels={self.min_labels}, with "
                f"max_labels={self.max_labels} and {len(self.codec_.names)} labels."
            )

    def _check_each_label_is_possible(
        self, needs: sparse.csr_array, excludes: sparse.csr_array, clashes: sparse.csr_array
    ) -> None:
        clashes_with_itself = clashes.diagonal() > 0
        needs_too_many = needs.sum(axis=1) > self._largest_size()
        impossible = np.flatnonzero(clashes_with_itself | needs_too_many)
        if len(impossible) == 0:
            return

        label = impossible[0]
        needed = needs[[label]].toarray()[0]
        if clashes_with_itself[label]:
            is_excluded = excludes @ needed > 0
            at_fault = needed * is_excluded
            reason = "which exclude each other"
        else:
            at_fault = needed
            reason = f"which is more than max_labels={self.max_labels}"
        raise ValueError(
            f"The constraints contradict each other: {self.codec_.names[label]!r} implies "
            f"{self._names_in(at_fault)}, {reason}."
        )

    def _check_number_of_pairs(self) -> None:
        n_pairs = len(self.needs_) + len(self.clashes_)
        if n_pairs > _MOST_PAIRS:
            raise ValueError(
                f"These rules tie {n_pairs:,} pairs of labels, and the limit is {_MOST_PAIRS:,}. "
                "Drop the largest group from excludes, or use max_labels."
            )

    def _check_training_rows(self, Y: Ints) -> None:
        breaking = Y[~self.contains(Y)]
        if len(breaking):
            example = breaking[0]
            raise ValueError(
                f"{len(breaking)} training rows break the constraints, such as "
                f"{self._names_in(example)}: {self._broken_rule(example)}. "
                "Correct those rows, or loosen the rule."
            )

    def _names_in(self, labelset: Ints) -> list[str]:
        return list(self.codec_.to_names([labelset])[0])

    def _broken_rule(self, labelset: Ints) -> str:
        """In words, the first rule that this label-set breaks."""
        names = self.codec_.names
        for label, needed in self.needs_:
            if labelset[label] and not labelset[needed]:
                return f"{names[label]!r} implies {names[needed]!r}"
        for label, other in self.clashes_:
            if labelset[label] and labelset[other]:
                return f"{names[label]!r} excludes {names[other]!r}"
        if labelset.sum() < self.min_labels:
            return f"min_labels={self.min_labels}"
        return f"max_labels={self.max_labels}"


def _as_group(labels: str | Sequence[str]) -> Sequence[str]:
    if isinstance(labels, str):
        return [labels]
    return labels


def _count_pairs(pairs: Ints, left: sparse.csr_array, right: Ints) -> Ints:
    """For each row, how many pairs (j, k) have a 1 in both left[row, j] and right[row, k]."""
    n_labels = right.shape[1]
    ones = np.ones(len(pairs))
    is_pair = sparse.csr_array((ones, pairs.T), shape=(n_labels, n_labels))
    return np.asarray((left @ is_pair).multiply(right).sum(axis=1))
