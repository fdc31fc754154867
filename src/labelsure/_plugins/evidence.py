"""What a classifier, or the members of an ensemble, say about some rows."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from labelsure._plugins.codec import combination_index
from labelsure._tables.cells import count_rows, take_rows
from labelsure._tables.shapes import Bools, Component, Data, Floats, Ints, Positions, read_only


@attrs.frozen(eq=False)
class UnfittedClassifier:
    """Stands in `Evidence` for a classifier that is trained only if a measure reads it."""

    train: Callable[[], Component]

    @cached_property
    def fitted(self) -> Component:
        return self.train()


@attrs.frozen(eq=False, repr=False)
class Evidence:
    """What a classifier says about some rows; `len(evidence)` counts them.

    Give `Evidence(scores, features=embeddings)` in place of precomputed scores, and labelsure
    learns from both.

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
    features : array-like of shape (n, k), optional
        Numbers that describe each row, such as its embedding or a second model's scores.

    Examples
    --------
    >>> Evidence([[0.9, 0.2]], label_names=["cat", "dog"])
    <Evidence: 1 rows, 2 labels>
    >>> Evidence([[0.9, 0.2]], features=[[3, 1, 4]]).features
    array([[3., 1., 4.]])
    """

    _proba: ArrayLike | Callable[[], ArrayLike]
    _X: Data = None
    _label_names: Sequence[str] | None = None
    _classifier: Component = None
    _groups: Ints | None = attrs.field(default=None, kw_only=True)
    _features: Data = attrs.field(default=None, kw_only=True)
    # The rows of `_X` and `_features` that this evidence is about. The search repeats rows many
    # times over, so they are indexed only if a measure reads them.
    _x_rows: Ints | None = attrs.field(default=None, kw_only=True, alias="_x_rows")
    # The rows that the model failed on, whose probabilities only stand in. None is no row.
    _failed: Bools | None = attrs.field(default=None, kw_only=True, alias="_failed")

    @cached_property
    def proba(self) -> Floats:
        """The (n, d) probabilities, read-only. In `fit` they are out-of-fold."""
        if callable(self._proba):
            return read_only(self._proba())
        return read_only(self._proba)

    @cached_property
    def X(self) -> Any:
        """The rows in the container that the user gave."""
        return self._rows_of(self._X)

    @property
    def classifier(self) -> Component:
        """The fitted classifier, or None for precomputed probabilities."""
        if isinstance(self._classifier, UnfittedClassifier):
            return self._classifier.fitted
        return self._classifier

    @cached_property
    def features(self) -> Floats | None:
        """The (n, k) features, such as embeddings, read-only. None if the user gave none."""
        given = self._rows_of(self._features)
        if given is None:
            return None
        if sparse.issparse(given):
            given = given.toarray()

        features = read_only(given)
        if features.ndim != 2 or len(features) != len(self):
            raise ValueError(
                f"features must be a table with one row for each of the {len(self)} rows of "
                f"scores, got shape {features.shape}."
            )
        return features

    @cached_property
    def label_names(self) -> tuple[str, ...]:
        """The name of each column of `proba`."""
        if self._label_names is not None:
            return tuple(self._label_names)
        n_labels = self.proba.shape[1]
        return tuple(str(column) for column in range(n_labels))

    @property
    def groups(self) -> Ints:
        """(n,) group numbers. A measure that splits the rows should keep each group together."""
        if self._groups is None:
            return np.arange(len(self))
        return self._groups

    def take(self, rows: Positions) -> "Evidence":
        """The evidence for the rows at these positions, which may repeat."""
        if self._x_rows is not None:
            x_rows = self._x_rows[rows]
        elif isinstance(rows, slice):
            x_rows = np.arange(*rows.indices(len(self)))
        else:
            x_rows = rows

        groups = None
        if self._groups is not None:
            groups = self._groups[rows]
        failed = None
        if self._failed is not None:
            failed = self._failed[rows]

        # A data frame stays one, so that its rows and columns keep their names.
        is_frame = hasattr(self._proba, "iloc")
        scores = self._proba if is_frame else proba_of(self)
        proba = take_rows(scores, rows)
        return attrs.evolve(self, proba=proba, groups=groups, _x_rows=x_rows, _failed=failed)

    def _rows_of(self, table: Data) -> Data:
        if table is None or self._x_rows is None:
            return table
        return take_rows(table, self._x_rows)

    def __len__(self) -> int:
        # Counting the rows must not set off the computation of their probabilities.
        if callable(self._proba):
            return count_rows(self.X)
        return count_rows(self._proba)

    def __repr__(self) -> str:
        return f"<Evidence: {len(self)} rows, {len(self.label_names)} labels>"


def proba_of(evidence: Evidence) -> Any:
    """The probabilities as they were given, with no conversion: perhaps sparse, or float32."""
    if isinstance(evidence._proba, np.ndarray | sparse.csr_array):
        return evidence._proba
    return evidence.proba


def with_failed(evidence: Evidence, is_failed: Bools) -> Evidence:
    """With these rows marked as ones that the model failed on."""
    return attrs.evolve(evidence, _failed=is_failed)


def failed_in(evidence: object) -> Bools | None:
    """The rows that the model failed on, or None for no row. Each must get the safe answer."""
    if not isinstance(evidence, Evidence):
        return None
    return evidence._failed


class Given(NamedTuple):
    """The parts of an `Evidence` in the user's own containers, with any index and names."""

    scores: Data
    features: Data  # None if there are none


def as_given(evidence: Evidence) -> Given:
    """The scores and features of these rows, with no conversion and no check."""
    scores = evidence._proba
    if callable(scores):
        scores = evidence.proba
    return Given(scores, evidence._rows_of(evidence._features))


def arguments_for_plugins(evidence: Evidence) -> list[str]:
    """The names of the arguments that it was given, beside its scores and features."""
    arguments = {
        "X": evidence._X,
        "label_names": evidence._label_names,
        "classifier": evidence._classifier,
        "groups": evidence._groups,
    }
    return [name for name, value in arguments.items() if value is not None]


def has_features(evidence: Evidence) -> bool:
    """Whether there are features. Unlike reading `evidence.features`, this copies nothing."""
    return evidence._features is not None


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
        if callable(self._scores):
            tables = self._scores()
        else:
            tables = self._scores
        return [read_only(table) for table in tables]

    @property
    def n_labels(self) -> int:
        """The number of labels, d."""
        last_column = max(max(subset) for subset in self.subsets)
        return last_column + 1

    def indices(self, Y: Ints) -> list[Ints]:
        """For each member, the column of its table that each row of Y falls in."""
        return [combination_index(Y, subset) for subset in self.subsets]

    def take(self, rows: Positions) -> "Members":
        """What the members say about the rows at these positions, which may repeat."""
        scores = [table[rows] for table in self.scores]
        p_values = None
        if self.p_values is not None:
            p_values = [table[rows] for table in self.p_values]
        return Members(self.subsets, scores, p_values)

    def __len__(self) -> int:
        return len(self.scores[0])

    def __repr__(self) -> str:
        return f"<Members: {len(self.subsets)} members, {self.n_labels} labels>"


# What a source says about some rows: a classifier, or the members of RAkEL.
AnyEvidence: TypeAlias = Evidence | Members


def detached_copy(evidence: AnyEvidence) -> AnyEvidence:
    """Evidence that may be kept: it stays the same if the user changes the array afterwards."""
    if not isinstance(evidence, Evidence):
        return evidence  # The scores of `Members` are computed here, and never the user's.
    features = copy.deepcopy(evidence._features)
    return attrs.evolve(evidence, proba=proba_of(evidence).copy(), features=features)
