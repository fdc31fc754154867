"""A loss behind the checks that the core relies on, and its value as a threshold falls."""

from collections.abc import Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._plugins.components import describe, make_component
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.guards import plugin_copy
from labelsure._tables.cells import (
    as_sparse,
    cut,
    densified,
    in_blocks,
    packed,
    row_blocks,
    row_of_cells,
    values_at,
    without,
)
from labelsure._tables.shapes import Cells, Component, Floats, Ints

_NOISE = 1e-9
_PROBE_CELLS = 1 << 12
_MOST_PLAIN_WORK = 1 << 34
_FAST_PATHS = "Give it from_counts or miss_costs, as the built-in losses have."


class Ranked(NamedTuple):
    """Some rows, with their scores in falling order, and the losses of their first k labels."""

    proba: Floats  # (n, w)
    losses: Floats  # (n, m)


@attrs.frozen(eq=False)
class RowLoss:
    component: Component
    n_labels: int

    @classmethod
    def make(cls, spec: object, label_names: tuple[str, ...]) -> "RowLoss":
        component = make_component("loss", spec)
        if hasattr(component, "set_labels"):
            component.set_labels(label_names)
        return cls(component, len(label_names))

    def __str__(self) -> str:
        return describe("loss", self.component)

    @property
    def is_monotone(self) -> bool:
        return bool(getattr(self.component, "monotone", False))

    @property
    def is_binary(self) -> bool:
        return bool(getattr(self.component, "binary", False))

    def of(self, predicted: Cells, Y: Cells, unknown: Cells = None) -> Floats:
        """Each row's loss. An unknown cell counts as absent and not predicted."""
        if not sparse.issparse(predicted):
            return np.asarray(
                in_blocks(lambda p, y, u: self.plain(without(p, u), y), predicted, Y, unknown)
            )
        predicted = without(predicted, unknown)
        if hasattr(self.component, "from_counts"):
            return self._counted(
                predicted.multiply(Y).sum(axis=1), predicted.sum(axis=1), Y.sum(axis=1)
            )
        if hasattr(self.component, "miss_costs"):
            costs, rows = self.miss_costs(Y), row_of_cells(Y)
            lost = np.bincount(rows, costs * (values_at(predicted, Y) == 0), Y.shape[0])
            return np.where(np.bincount(rows, costs, Y.shape[0]) > 0, np.minimum(lost, 1), np.nan)
        return self.of(*(densified(table, str(self), _FAST_PATHS) for table in (predicted, Y)))

    @property
    def method(self) -> Any:
        return getattr(self.component, "loss", self.component)

    def plain(self, predicted: Cells, Y: Ints) -> Floats:
        return self._checked(self.method(plugin_copy(predicted), plugin_copy(Y)), (len(Y),), "loss")

    def miss_costs(self, Y: Cells) -> Floats:
        """What it costs to miss each stored cell of a sparse Y."""
        costs = self.component.miss_costs(Y.astype(np.int64))
        return self._checked(costs, (Y.nnz,), "miss_costs")

    def _counted(self, hits: Ints, predicted: Ints, true: Ints) -> Floats:
        losses = self.component.from_counts(hits, predicted - hits, true - hits)
        return self._checked(losses, hits.shape, "from_counts")

    def _checked(self, result: object, shape: tuple[int, ...], method: str) -> Floats:
        losses = np.asarray(result, dtype=np.float64)
        if result is None or losses.shape != shape:
            fault = "None" if result is None else f"shape {losses.shape} instead of {shape}"
        elif (outside := losses[(losses < -_NOISE) | (losses > 1 + _NOISE)]).size:
            fault = f"{outside[0]}, outside 0 to 1,"
        elif self.is_binary and method != "miss_costs" and (odd := losses[losses % 1 > 0]).size:
            fault = f"{odd[0]}, though it claims to be binary,"
        else:
            return np.clip(losses, 0, 1)
        raise PluginError(f"{self} returned {fault} from {method}.")

    def ranked(
        self, proba: Cells, Y: Cells, unknown: Cells, grid: Floats | None = None
    ) -> Iterator[Ranked]:
        """By blocks of rows: at each threshold of a falling `grid`, or else at every k from 0."""
        is_counted = hasattr(self.component, "from_counts")
        if not is_counted:
            proba, Y, unknown = (densified(t, str(self), _FAST_PATHS) for t in (proba, Y, unknown))
            calls = self.n_labels if grid is None else min(self.n_labels, len(grid))
            if calls * Y.size > _MOST_PLAIN_WORK:
                raise ValueError(
                    f"{self} would be called {calls:,} times on {Y.size:,} cells, and the limit "
                    f"for their product is {_MOST_PLAIN_WORK:,}. {_FAST_PATHS}"
                )
        for rows in row_blocks(proba, 1 if grid is None else len(grid)):
            p, y, hidden = cut(rows, proba, Y, unknown)
            n_true = y.sum(axis=1)[:, None]
            if sparse.issparse(p):
                p = without(p, hidden)
                y, hidden = packed(p, values_at(y, p)), packed(p) == 0
            p = packed(p) if hidden is None else np.where(hidden, -1, packed(p))
            order = np.argsort(-p, axis=1)
            p, n_known = np.take_along_axis(p, order, 1), (p >= 0).sum(axis=1, keepdims=True)
            every = np.minimum(np.arange(p.shape[1] + 1), n_known)
            k = every if grid is None else _at_least(p, grid)
            if is_counted:
                hits = np.pad(np.take_along_axis(y, order, 1).cumsum(axis=1), ((0, 0), (1, 0)))
                yield Ranked(p, self._counted(np.take_along_axis(hits, k, 1), k, n_true))
                continue
            ranks, asked = np.argsort(order, axis=1), min(every, k, key=np.size)
            losses = np.column_stack([self.plain(ranks < top[:, None], y) for top in asked.T])
            yield Ranked(p, np.take_along_axis(losses, k, 1) if asked is every else losses)

    @cached_property
    def _probes(self) -> tuple[Cells, Floats, Floats]:
        """Made-up rows, since how a loss is used must not depend on the calibration rows."""
        rng, n_rows = np.random.default_rng(0), max(2, _PROBE_CELLS // self.n_labels)
        Y: Cells = rng.random((n_rows, self.n_labels)) < np.linspace(0.02, 0.7, n_rows)[:, None]
        return Y, self.plain(np.zeros_like(Y), Y), self.plain(np.ones_like(Y), Y)

    @cached_property
    def rises(self) -> bool:
        """Whether predicting nothing is the safe answer, and not predicting everything."""
        _, nothing, everything = self._probes
        if self.is_monotone:
            return bool(np.nansum(everything - nothing) > 0)
        return not np.nansum(nothing)

    @property
    def falls(self) -> bool:
        """Whether predicting everything costs nothing, and predicting nothing does not."""
        return not self.rises and self.has_safe_answer

    @cached_property
    def has_safe_answer(self) -> bool:
        return not np.nansum(self._probes[1 if self.rises else 2])

    def require_monotone(self, losses: Floats) -> None:
        """`losses` has a column for each label that is added to a row's prediction."""
        changes, is_left_out = np.diff(losses) * (1 if self.rises else -1), np.isnan(losses)
        if (changes < -_NOISE).any():
            fault = "adding a label can both raise and lower it"
        elif (is_left_out != is_left_out[:, :1]).any():
            fault = "whether a row counts depends on what is predicted"
        else:
            return
        raise PluginError(f"{self} claims to be monotone, but {fault}. Leave out monotone.")

    def verify_claim(self) -> None:
        """On made-up rows, so that a false one is refused before any training."""
        Y = self._probes[0]
        draws = np.random.default_rng(1).random(Y.shape)
        shares = np.linspace(0, 1, int(np.clip(16 * _PROBE_CELLS // Y.size, 2, 9)))
        if self.is_monotone:
            self.require_monotone(np.column_stack([self.plain(draws < s, Y) for s in shares]))

    def verify_fast_paths(self) -> None:
        Y = self._probes[0].astype(np.int8)
        predicted = np.random.default_rng(1).integers(2, size=Y.shape, dtype=np.int8)
        for method in "from_counts", "miss_costs":
            if hasattr(self.component, method):
                offered = SimpleNamespace(**{method: getattr(self.component, method)})
                fast = RowLoss(offered, self.n_labels).of(as_sparse(predicted), as_sparse(Y))
                if not np.allclose(fast, self.plain(predicted, Y), equal_nan=True):
                    raise PluginError(
                        f"{self} returned {method} at odds with loss. Make the two methods agree."
                    )

    def on_one_label(self) -> list[list[float]]:
        """The loss of [predicted][true], if the first label is the only one in play."""
        predicted, Y = np.zeros((2, 4, self.n_labels), dtype=np.int8)
        predicted[:, 0], Y[:, 0] = [0, 0, 1, 1], [0, 1, 0, 1]
        table: list[list[float]] = self.plain(predicted, Y).reshape(2, 2).tolist()
        return table


def _at_least(proba: Floats, grid: Floats) -> Ints:
    """(n, len(grid)): how many of a row's scores reach each threshold."""
    first, width = np.searchsorted(-grid, -proba), len(grid) + 1
    cells = (first + width * np.arange(len(proba))[:, None]).ravel()
    return (
        np.bincount(cells, minlength=width * len(proba)).reshape(-1, width).cumsum(axis=1)[:, :-1]
    )
