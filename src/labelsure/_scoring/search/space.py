"""A fitted label space behind the checks that the core relies on.

The label-sets of a space are its *candidates*. A label-set's *code* is the number in which label j
is bit j.
"""

from functools import cached_property
from typing import cast

import attrs
import numpy as np

from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.components import describe
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.guards import checked_binary, labels_for_plugin
from labelsure._plugins.optional import HasConstraints, HasLabelsets, offers
from labelsure._plugins.stages import Constraints, Stages
from labelsure._scoring.search.kernels.launch import new_stop_flag, run_walk
from labelsure._scoring.search.planning import COUNT, LIST, make_plan, pack
from labelsure._tables.cells import in_blocks
from labelsure._tables.shapes import Bools, Component, Ints

# All label-sets of so many labels take 92 MB. No longer list is held.
MOST_LABELS_TO_LIST = 22
_MOST_CELLS = MOST_LABELS_TO_LIST << MOST_LABELS_TO_LIST
# A label-set takes a step per cell and some more, so this budget covers the longest list.
_LISTING_BUDGET = 3 * _MOST_CELLS
_LABELSETS_PER_CALL = 1 << 16


def powerset(n_labels: int) -> Ints:
    """Every label-set, in ascending order of code."""
    codes = np.arange(1 << n_labels, dtype="<u4")
    code_bytes = codes.view(np.uint8).reshape(-1, codes.itemsize)
    return np.unpackbits(code_bytes, axis=1, count=n_labels, bitorder="little").view(np.int8)


def _sorted_by_code(labelsets: Ints) -> Ints:
    words = pack(labelsets).view(np.uint64)
    return labelsets[np.lexsort(words.T)]


@attrs.frozen(eq=False)
class Space:
    """Says which label-sets are candidates: by `contains` and, if offered, by rules or a list."""

    component: Component

    def __str__(self) -> str:
        return describe("label_space", self.component)

    @property
    def codec(self) -> LabelCodec:
        return cast(LabelCodec, self.component.codec_)

    @property
    def n_labels(self) -> int:
        return len(self.codec.names)

    def contains(self, Y: Ints) -> Bools:
        """Whether each label-set is a candidate."""
        return np.asarray(in_blocks(self._contains_block, Y))

    def _contains_block(self, Y: Ints) -> Bools:
        result = self.component.contains(labels_for_plugin(Y))
        return checked_binary(result, (len(Y),), "label_space", self.component, "contains") > 0

    @cached_property
    def constraints(self) -> Constraints | None:
        """The rules that describe the space, or None if it offers none."""
        if not offers(self.component, HasConstraints):
            return None
        constraints = self.component.constraints()
        if not _are_usable(constraints, self.n_labels):
            raise PluginError(f"{self} returned unusable constraints: {constraints!r}.")
        return constraints

    @property
    def is_powerset(self) -> bool:
        """Whether every label-set is a candidate. Without rules, they must be listed to tell."""
        if self.constraints is not None:
            return self.is_unconstrained
        return self.labelsets is not None and len(self.labelsets) == 1 << self.n_labels

    @property
    def is_unconstrained(self) -> bool:
        """Whether it has rules, and they allow everything. This lists nothing, so it is quick."""
        rules = self.constraints
        if rules is None or rules.forbidden or rules.min_labels > 0:
            return False
        return rules.max_labels is None or rules.max_labels >= self.n_labels

    @property
    def lists_itself(self) -> bool:
        return offers(self.component, HasLabelsets)

    @cached_property
    def labelsets(self) -> Ints | None:
        """Every candidate in ascending order of code, or None if they are too many to hold."""
        if offers(self.component, HasLabelsets):
            return self._checked_list(self.component.labelsets())
        if self.constraints is not None and not self.is_unconstrained:
            return self._allowed_by(self.constraints)
        if self.n_labels > MOST_LABELS_TO_LIST:
            return None
        everything = powerset(self.n_labels)
        if self.is_unconstrained:
            return everything
        blocks = np.array_split(everything, 1 + len(everything) // _LABELSETS_PER_CALL)
        is_candidate = np.concatenate([self.contains(block) for block in blocks])
        return everything[is_candidate]

    def _checked_list(self, listed: Ints) -> Ints:
        shape = (len(listed), self.n_labels)
        listed = checked_binary(listed, shape, "label_space", self.component, "labelsets")
        listed = _sorted_by_code(listed)
        equals_previous = (listed[1:] == listed[:-1]).all(axis=1)
        if equals_previous.any():
            repeated = listed[equals_previous.argmax()]
            raise PluginError(f"{self} returned {repeated.tolist()} twice from labelsets.")
        return listed

    def _allowed_by(self, constraints: Constraints) -> Ints | None:
        """By a walk in which nothing has a cost, so that only the rules prune."""
        plan = make_plan(Stages(), constraints, 1, self.n_labels).plan
        bound = np.zeros(1)
        stop = new_stop_flag()
        counted = run_walk(plan, bound, COUNT, _LISTING_BUDGET, stop)
        if not counted.complete[0] or counted.sizes[0] * self.n_labels > _MOST_CELLS:
            return None
        listed = run_walk(plan, bound, LIST, _LISTING_BUDGET, stop)
        return _sorted_by_code(listed.labelsets)

    def size_in_words(self) -> str:
        if self.labelsets is not None:
            return f"{len(self.labelsets):,}"
        if self.is_powerset:
            return f"2**{self.n_labels}"
        return f"up to 2**{self.n_labels}"

    def verify_names(self, label_names: tuple[str, ...]) -> None:
        codec = getattr(self.component, "codec_", None)
        if not isinstance(codec, LabelCodec) or codec.names != label_names:
            raise PluginError(f"{self} must set codec_ = LabelCodec(label_names) in fit.")

    def verify_shortcuts(self, Y: Ints) -> None:
        """Refuse a fast path that disagrees with `contains`: it would list the wrong label-sets."""
        is_candidate = self.contains(Y)
        answers = {}
        if self.constraints is not None:
            answers["constraints"] = self.constraints.allows(Y)
        if self.lists_itself and self.labelsets is not None:
            listed = {labelset.tobytes() for labelset in self.labelsets}
            is_listed = [labelset.tobytes() in listed for labelset in Y.astype(np.int8)]
            answers["labelsets"] = np.array(is_listed)

        for method, answer in answers.items():
            differs = answer != is_candidate
            if differs.any():
                raise PluginError(
                    f"{self} returned {method} at odds with contains, "
                    f"for the label-set {Y[differs.argmax()].tolist()}."
                )


def _are_usable(constraints: object, n_labels: int) -> bool:
    if not isinstance(constraints, Constraints):
        return False
    for combination in constraints.forbidden:
        for label, value in combination.items():
            if not 0 <= label < n_labels or value not in (0, 1):
                return False
    return True
