"""A fitted label space behind the checks that the core relies on."""

from functools import cached_property
from typing import cast

import attrs
import numpy as np

from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.components import describe
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.guards import checked_binary, plugin_copy
from labelsure._plugins.stages import Constraints, Stages
from labelsure._scoring.search.kernels.launch import run_walk
from labelsure._scoring.search.planning import COUNT, LIST, make_plan, pack
from labelsure._tables.cells import in_blocks
from labelsure._tables.shapes import Bools, Component, Ints

MOST_LABELS_TO_LIST = 22
_MOST_CELLS = MOST_LABELS_TO_LIST << MOST_LABELS_TO_LIST


def powerset(n_labels: int) -> Ints:
    """Every label-set, in ascending order of code."""
    codes = np.arange(1 << n_labels, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(codes, axis=1, count=n_labels, bitorder="little").view(np.int8)


def by_code(labelsets: Ints) -> Ints:
    return labelsets[np.lexsort(pack(labelsets).view(np.uint64).T)]


@attrs.frozen(eq=False)
class Space:
    component: Component

    def __str__(self) -> str:
        return describe("label_space", self.component)

    def verify_names(self, label_names: tuple[str, ...]) -> None:
        codec = getattr(self.component, "codec_", None)
        if not isinstance(codec, LabelCodec) or codec.names != label_names:
            raise PluginError(f"{self} must set codec_ = LabelCodec(label_names) in fit.")

    @property
    def codec(self) -> LabelCodec:
        return cast(LabelCodec, self.component.codec_)

    @property
    def n_labels(self) -> int:
        return len(self.codec.names)

    def contains(self, Y: Ints) -> Bools:
        def of_block(Y: Ints) -> Bools:
            result = self.component.contains(plugin_copy(Y))
            return checked_binary(result, (len(Y),), "label_space", self.component, "contains") > 0

        return np.asarray(in_blocks(of_block, Y))

    @cached_property
    def constraints(self) -> Constraints | None:
        if not hasattr(self.component, "constraints"):
            return None
        constraints = self.component.constraints()
        if not isinstance(constraints, Constraints) or not all(
            0 <= label < self.n_labels and value in (0, 1)
            for combination in constraints.forbidden
            for label, value in combination.items()
        ):
            raise PluginError(f"{self} returned unusable constraints: {constraints!r}.")
        return constraints

    @property
    def is_powerset(self) -> bool:
        if (rules := self.constraints) is None:
            return self.labelsets is not None and len(self.labelsets) == 1 << self.n_labels
        at_most = self.n_labels if rules.max_labels is None else rules.max_labels
        return not rules.forbidden and rules.min_labels <= 0 and at_most >= self.n_labels

    @property
    def lists_itself(self) -> bool:
        return hasattr(self.component, "labelsets")

    @cached_property
    def labelsets(self) -> Ints | None:
        """Every candidate in ascending order of code, or None if they are too many to hold."""
        d = self.n_labels
        if self.lists_itself:
            listed = self.component.labelsets()
            shape = (len(listed), d)
            listed = by_code(
                checked_binary(listed, shape, "label_space", self.component, "labelsets")
            )
            if len(repeated := listed[1:][(listed[1:] == listed[:-1]).all(axis=1)]):
                raise PluginError(f"{self} returned {repeated[0].tolist()} twice from labelsets.")
            return listed
        if self.constraints is not None and not self.is_powerset:
            return self._walk_constraints(self.constraints)
        if d > MOST_LABELS_TO_LIST:
            return None
        everything = powerset(d)
        if self.constraints is not None:
            return everything
        blocks = np.array_split(everything, 1 + (len(everything) >> 16))
        return everything[np.concatenate([self.contains(block) for block in blocks])]

    def _walk_constraints(self, constraints: Constraints) -> Ints | None:
        plan = make_plan(Stages(), constraints, 1, self.n_labels).plan
        bound, budget, stop = np.zeros(1), 3 * _MOST_CELLS, np.zeros(1, dtype=bool)
        counted = run_walk(plan, bound, COUNT, budget, stop)
        if not counted.complete[0] or counted.sizes[0] * self.n_labels > _MOST_CELLS:
            return None
        return by_code(run_walk(plan, bound, LIST, budget, stop).labelsets)

    def size_in_words(self) -> str:
        if self.labelsets is not None:
            return f"{len(self.labelsets):,}"
        return ("" if self.is_powerset else "up to ") + f"2**{self.n_labels}"

    def verify_shortcuts(self, Y: Ints) -> None:
        """Refuse a fast path that disagrees with `contains`: it would list the wrong label-sets."""
        inside = self.contains(Y)
        shortcuts = {}
        if self.constraints is not None:
            shortcuts["constraints"] = self.constraints.allows(Y)
        if self.lists_itself and self.labelsets is not None:
            listed = {row.tobytes() for row in self.labelsets}
            shortcuts["labelsets"] = np.array(
                [row.tobytes() in listed for row in Y.astype(np.int8)]
            )
        for method, offered in shortcuts.items():
            for row in np.flatnonzero(offered != inside):
                raise PluginError(
                    f"{self} returned {method} at odds with contains, "
                    f"for the label-set {Y[row].tolist()}."
                )
