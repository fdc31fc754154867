"""What the members of an ensemble say about some rows."""

from collections.abc import Callable, Sequence
from functools import cached_property

import attrs
import numpy as np

from labelsure._tables.shapes import Floats, Ints, Positions, read_only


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
