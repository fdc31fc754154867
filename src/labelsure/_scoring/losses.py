"""A loss behind the checks that the core relies on, and its value as a threshold falls.

A loss gives each row a number from 0 to 1, or NaN for a row that does not count. Beside that
plain method it may offer two fast paths: `from_counts`, for a loss that depends only on a row's
numbers of right, wrong and missed labels, and `miss_costs`, for a sum over the missed labels.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._plugins.components import describe, make_component
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.guards import labels_for_plugin
from labelsure._plugins.optional import (
    HasFromCounts,
    HasMissCosts,
    HasSetLabels,
    claims_binary,
    claims_monotone,
    offers,
)
from labelsure._tables.cells import (
    as_sparse,
    densified,
    in_blocks,
    padded_rows,
    row_blocks,
    row_of_cells,
    take_from_each,
    values_at,
    zero_unknown,
)
from labelsure._tables.shapes import Cells, Component, Floats, Ints

# A loss may stray so far by rounding alone.
_NOISE = 1e-9
# The made-up rows on which a loss is tried have about so many cells.
_PROBE_CELLS = 1 << 12
# From nearly empty rows to crowded ones, the share of their labels that is true.
_PROBE_DENSITIES = (0.02, 0.7)
# Monotony is tried on up to so many nested predictions, and on fewer if the labels are very many.
_MOST_PROBE_STEPS = 9
_MOST_PROBE_WORK = 16 * _PROBE_CELLS
# Beyond so many calls times cells, a loss without a fast path would seem to hang.
_MOST_PLAIN_WORK = 1 << 34
_FAST_PATHS = "Give it from_counts or miss_costs, as the built-in losses have."
# Stands for the score of an unknown cell, which sorts last and is never predicted.
_HIDDEN = -1


class Ranked(NamedTuple):
    """Some rows, with their scores in falling order, and the losses of their first k labels."""

    proba: Floats  # (rows, width)
    losses: Floats  # (rows, thresholds) on a grid, and otherwise (rows, width + 1)


class _Probes(NamedTuple):
    """Made-up rows, and their losses under the two extreme predictions."""

    Y: Cells
    predicting_nothing: Floats
    predicting_everything: Floats


@attrs.frozen(eq=False)
class RowLoss:
    """A loss plugin or function, all of whose results are checked."""

    component: Component
    n_labels: int

    @classmethod
    def make(cls, spec: object, label_names: tuple[str, ...]) -> "RowLoss":
        component = make_component("loss", spec)
        if offers(component, HasSetLabels):
            component.set_labels(label_names)
        return cls(component, len(label_names))

    def __str__(self) -> str:
        return describe("loss", self.component)

    @property
    def is_monotone(self) -> bool:
        """Whether it claims that adding labels to a prediction moves it only one way."""
        return claims_monotone(self.component)

    @property
    def is_binary(self) -> bool:
        """Whether it claims to be always 0 or 1."""
        return claims_binary(self.component)

    @property
    def method(self) -> Callable[[Ints, Ints], object]:
        """The plain method, or the loss itself if it is a function."""
        method: Callable[[Ints, Ints], object] = self.component
        return getattr(self.component, "loss", method)

    @property
    def _has_counts(self) -> bool:
        return offers(self.component, HasFromCounts)

    @property
    def _has_miss_costs(self) -> bool:
        return offers(self.component, HasMissCosts)

    # The loss of a given prediction.

    def of(self, predicted: Cells, Y: Cells, unknown: Cells = None) -> Floats:
        """Each row's loss. An unknown cell counts as absent and not predicted."""
        if not sparse.issparse(predicted):
            return np.asarray(in_blocks(self._of_dense, predicted, Y, unknown))
        predicted = zero_unknown(predicted, unknown)
        if self._has_counts:
            return self._by_counts(predicted, Y)
        if self._has_miss_costs:
            return self._by_miss_costs(predicted, Y)
        return self.of(self._dense(predicted), self._dense(Y))

    def of_dense(self, predicted: Cells, Y: Ints) -> Floats:
        """Each row's loss by the plain method, on dense tables."""
        losses = self.method(labels_for_plugin(predicted), labels_for_plugin(Y))
        return self._checked(losses, (len(Y),), "loss")

    def miss_costs(self, Y: Cells) -> Floats:
        """What it costs to miss each stored cell of a sparse Y."""
        loss: HasMissCosts = self.component
        costs = loss.miss_costs(Y.astype(np.int64))
        return self._checked(costs, (Y.nnz,), "miss_costs")

    def _of_dense(self, predicted: Cells, Y: Ints, unknown: Cells) -> Floats:
        return self.of_dense(zero_unknown(predicted, unknown), Y)

    def _by_counts(self, predicted: sparse.csr_array, Y: sparse.csr_array) -> Floats:
        n_hits = predicted.multiply(Y).sum(axis=1)
        return self._from_counts(n_hits, predicted.sum(axis=1), Y.sum(axis=1))

    def _by_miss_costs(self, predicted: sparse.csr_array, Y: sparse.csr_array) -> Floats:
        n_rows = Y.shape[0]
        costs = self.miss_costs(Y)
        rows = row_of_cells(Y)
        is_missed = values_at(predicted, Y) == 0
        lost = np.bincount(rows, costs * is_missed, n_rows)
        at_stake = np.bincount(rows, costs, n_rows)
        return np.where(at_stake > 0, np.minimum(lost, 1), np.nan)

    def _from_counts(self, n_hits: Ints, n_predicted: Ints, n_true: Ints) -> Floats:
        loss: HasFromCounts = self.component
        losses = loss.from_counts(n_hits, n_predicted - n_hits, n_true - n_hits)
        return self._checked(losses, n_hits.shape, "from_counts")

    def _dense(self, table: Cells) -> Cells:
        return densified(table, str(self), _FAST_PATHS)

    def _checked(self, result: object, shape: tuple[int, ...], method: str) -> Floats:
        """What a method returned, as losses from 0 to 1."""

        def refusal(fault: str) -> PluginError:
            return PluginError(f"{self} returned {fault} from {method}.")

        if result is None:
            raise refusal("None")
        losses = np.asarray(result, dtype=np.float64)
        if losses.shape != shape:
            raise refusal(f"shape {losses.shape} instead of {shape}")
        outside = losses[(losses < -_NOISE) | (losses > 1 + _NOISE)]
        if outside.size:
            raise refusal(f"{outside[0]}, outside 0 to 1,")
        if self.is_binary and method != "miss_costs":
            fractions = losses[losses % 1 > 0]
            if fractions.size:
                raise refusal(f"{fractions[0]}, though it claims to be binary,")
        return np.clip(losses, 0, 1)

    # The loss as the threshold falls.

    def ranked(
        self, proba: Cells, Y: Cells, unknown: Cells, grid: Floats | None = None
    ) -> Iterator[Ranked]:
        """The losses of predicting each row's k highest-scoring labels, by blocks of rows.

        k runs from 0 up or, with a falling `grid`, is the number that reach each threshold.
        """
        if not self._has_counts:
            proba = self._dense(proba)
            Y = self._dense(Y)
            unknown = self._dense(unknown)
            self._require_affordable(Y.size, grid)
        losses_per_row = 1 if grid is None else len(grid)
        for rows in row_blocks(proba, losses_per_row):
            block_proba, block_Y, block_unknown = take_from_each(rows, proba, Y, unknown)
            yield self._ranked_block(block_proba, block_Y, block_unknown, grid)

    def _require_affordable(self, n_cells: int, grid: Floats | None) -> None:
        n_calls = self.n_labels
        if grid is not None:
            n_calls = min(n_calls, len(grid))
        if n_calls * n_cells > _MOST_PLAIN_WORK:
            raise ValueError(
                f"{self} would be called {n_calls:,} times on {n_cells:,} cells, and the limit "
                f"for their product is {_MOST_PLAIN_WORK:,}. {_FAST_PATHS}"
            )

    def _ranked_block(self, proba: Cells, Y: Cells, hidden: Cells, grid: Floats | None) -> Ranked:
        n_true = Y.sum(axis=1)[:, np.newaxis]
        if sparse.issparse(proba):
            # Only the stored cells can be predicted. They move to the left, and padding is hidden.
            proba = zero_unknown(proba, hidden)
            Y = padded_rows(proba, values_at(Y, proba))
            hidden = padded_rows(proba) == 0
        scores = padded_rows(proba)
        if hidden is not None:
            scores = np.where(hidden, _HIDDEN, scores)

        order = np.argsort(-scores, axis=1)
        n_known = (scores >= 0).sum(axis=1, keepdims=True)
        scores = np.take_along_axis(scores, order, axis=1)
        every_count = np.minimum(np.arange(scores.shape[1] + 1), n_known)
        n_predicted = every_count if grid is None else _count_reaching(scores, grid)

        if self._has_counts:
            running_hits = np.take_along_axis(Y, order, axis=1).cumsum(axis=1)
            hits_by_count = np.pad(running_hits, ((0, 0), (1, 0)))
            n_hits = np.take_along_axis(hits_by_count, n_predicted, axis=1)
            return Ranked(scores, self._from_counts(n_hits, n_predicted, n_true))

        # The plain method is called once per count or once per threshold, whichever is less.
        ranks = np.argsort(order, axis=1)
        if n_predicted.size < every_count.size:
            return Ranked(scores, self._of_top_labels(ranks, n_predicted, Y))
        losses_by_count = self._of_top_labels(ranks, every_count, Y)
        return Ranked(scores, np.take_along_axis(losses_by_count, n_predicted, axis=1))

    def _of_top_labels(self, ranks: Ints, counts: Ints, Y: Ints) -> Floats:
        """For each column of `counts`, the losses of predicting so many of each row's labels."""
        losses = [self.of_dense(ranks < count[:, np.newaxis], Y) for count in counts.T]
        return np.column_stack(losses)

    # What kind of loss it is. How it is used must not depend on the calibration rows, so this is
    # found on made-up ones.

    @cached_property
    def _probes(self) -> _Probes:
        n_rows = max(2, _PROBE_CELLS // self.n_labels)
        densities = np.linspace(*_PROBE_DENSITIES, n_rows)[:, np.newaxis]
        Y: Cells = np.random.default_rng(0).random((n_rows, self.n_labels)) < densities
        return _Probes(Y, self.of_dense(np.zeros_like(Y), Y), self.of_dense(np.ones_like(Y), Y))

    @cached_property
    def rises(self) -> bool:
        """Whether the loss grows as labels are added, so that predicting nothing is safest."""
        probes = self._probes
        if self.is_monotone:
            return bool(np.nansum(probes.predicting_everything - probes.predicting_nothing) > 0)
        return not np.nansum(probes.predicting_nothing)

    @property
    def falls(self) -> bool:
        """Whether predicting everything costs nothing, and predicting nothing does not."""
        return not self.rises and self.has_safe_answer

    @cached_property
    def has_safe_answer(self) -> bool:
        """Whether the safest extreme, no label or every label, never has a loss."""
        if self.rises:
            return not np.nansum(self._probes.predicting_nothing)
        return not np.nansum(self._probes.predicting_everything)

    def on_one_label(self) -> list[list[float]]:
        """The loss of [predicted][true], if the first label is the only one in play."""
        predicted = np.zeros((4, self.n_labels), dtype=np.int8)
        Y = np.zeros_like(predicted)
        predicted[:, 0] = [0, 0, 1, 1]
        Y[:, 0] = [0, 1, 0, 1]
        table: list[list[float]] = self.of_dense(predicted, Y).reshape(2, 2).tolist()
        return table

    # Checks of what it claims.

    def require_monotone(self, losses: Floats) -> None:
        """Refuse losses that belie `monotone`. Each column predicts more than the one before."""
        direction = 1 if self.rises else -1
        is_left_out = np.isnan(losses)
        if (direction * np.diff(losses) < -_NOISE).any():
            fault = "adding a label can both raise and lower it"
        elif (is_left_out != is_left_out[:, :1]).any():
            fault = "whether a row counts depends on what is predicted"
        else:
            return
        raise PluginError(f"{self} claims to be monotone, but {fault}. Leave out monotone.")

    def verify_monotone(self) -> None:
        """Try `monotone` on made-up rows, so that a false claim is refused before any training."""
        Y = self._probes.Y
        if not self.is_monotone:
            return
        draws = np.random.default_rng(1).random(Y.shape)
        n_steps = int(np.clip(_MOST_PROBE_WORK // Y.size, 2, _MOST_PROBE_STEPS))
        losses = [self.of_dense(draws < share, Y) for share in np.linspace(0, 1, n_steps)]
        self.require_monotone(np.column_stack(losses))

    def verify_fast_paths(self) -> None:
        """Refuse a fast path that disagrees with the plain method on made-up rows."""
        Y = self._probes.Y.astype(np.int8)
        predicted = np.random.default_rng(1).integers(2, size=Y.shape, dtype=np.int8)
        fast_paths = {}
        if self._has_counts:
            fast_paths["from_counts"] = self._by_counts
        if self._has_miss_costs:
            fast_paths["miss_costs"] = self._by_miss_costs
        for method, fast_path in fast_paths.items():
            losses = fast_path(as_sparse(predicted), as_sparse(Y))
            if not np.allclose(losses, self.of_dense(predicted, Y), equal_nan=True):
                raise PluginError(
                    f"{self} returned {method} at odds with loss. Make the two methods agree."
                )


def _count_reaching(scores: Floats, grid: Floats) -> Ints:
    """(rows, thresholds): how many of a row's scores reach each threshold of a falling grid."""
    n_rows = len(scores)
    n_bins = len(grid) + 1  # The last is for scores that reach no threshold.
    first_reached = np.searchsorted(-grid, -scores)
    # Each row has bins of its own, so that one call counts them all.
    bins = first_reached + n_bins * np.arange(n_rows)[:, np.newaxis]
    counts = np.bincount(bins.ravel(), minlength=n_bins * n_rows).reshape(-1, n_bins)
    return counts.cumsum(axis=1)[:, :-1]
