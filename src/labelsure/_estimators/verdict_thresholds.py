"""Verdicts from thresholds.

A value v, which is 0 for absent and 1 for present, *conforms* if its error |v - p| is within its
threshold. If just one value conforms, that is the verdict. Otherwise the label is undecided.
"""

from collections.abc import Callable

import attrs
import numpy as np

from labelsure._data.ancestry import Ancestry
from labelsure._estimators.thresholds import compare, with_rows_filled
from labelsure._estimators.wording import Wording
from labelsure._runtime.graph import Graph
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

ABSENT = 0
PRESENT = 1
UNDECIDED = -1
NEITHER = -2  # Undecided because no value conforms, for a user who asks to tell that apart.

# As integers, the floats from 0 to below 2 have so many bits, and keep their order.
_BITS_OF_A_PROBABILITY = 62

VERDICT_WORDS = Wording(
    "",
    task="It calls each possible tag present or absent, or leaves it undecided for a person.",
    unit="undecided labels",
    size_title="tags undecided",
    cost="{n_filled:,} of the {n_rows:,} rows ({filled_share:.1%}) have an undecided tag, which "
    "a person must settle. That is {total_size:,} tags in all, or {mean_size:,.2f} each on "
    "average.",
)


@attrs.frozen(eq=False)
class VerdictThresholds:
    """The methods of a `ThresholdRule` that gives verdicts.

    The thresholds are (strata, 2, d) or (strata, 2, 1): absent's, and then present's. With an
    `ancestry`, verdicts that clash in it are withdrawn, which adds no miss and no false alarm.
    """

    ancestry: Ancestry | None = None
    split_undecided: bool = False

    def decide(
        self, proba: Cells, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Cells:
        if_neither = NEITHER if self.split_undecided else UNDECIDED
        # Indexed by (absent conforms) + 2 * (present conforms).
        outcomes = np.array([if_neither, ABSENT, PRESENT, UNDECIDED])

        def verdict(p: Floats, absent_threshold: Floats, present_threshold: Floats) -> Ints:
            absent_conforms = p <= absent_threshold
            present_conforms = 1 - p <= present_threshold
            return np.asarray(outcomes[absent_conforms + 2 * present_conforms.astype(np.int8)])

        verdicts = compare(verdict, proba, index, thresholds[:, ABSENT], thresholds[:, PRESENT])
        if self.ancestry:
            is_present = verdicts == PRESENT
            is_absent = verdicts == ABSENT
            is_under_absent = is_present & self.ancestry.lowered(is_absent)
            is_over_present = is_absent & self.ancestry.lifted(is_present)
            verdicts[is_under_absent | is_over_present] = UNDECIDED
        return undecided(verdicts, withheld)

    def nodes(self, graph: Graph, proba: str, thresholds: list[str], withheld: str | None) -> str:
        op = graph.op
        outcomes = np.array([UNDECIDED, ABSENT, PRESENT, UNDECIDED], dtype=float)
        absent_conforms = graph.flags("LessOrEqual", proba, thresholds[ABSENT])
        present_conforms = graph.flags("LessOrEqual", op("Sub", 1.0, proba), thresholds[PRESENT])
        outcome = op("Sum", absent_conforms, present_conforms, present_conforms)
        verdicts = op("Gather", outcomes, graph.cast(outcome, np.int64))
        if self.ancestry:
            is_absent = graph.flags("Equal", verdicts, float(ABSENT))
            is_present = graph.flags("Equal", verdicts, float(PRESENT))
            is_under_absent = op("Mul", is_present, graph.spread(is_absent, self.ancestry.downward))
            is_over_present = op("Mul", is_absent, graph.spread(is_present, self.ancestry.upward))
            clashes = op("Less", 0.0, op("Add", is_under_absent, is_over_present))
            verdicts = op("Where", clashes, float(UNDECIDED), verdicts)
        if withheld:
            verdicts = op("Where", op("Unsqueeze", withheld, [1]), float(UNDECIDED), verdicts)
        return verdicts

    def noise(self, thresholds: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        proba_at_thresholds = np.stack([thresholds[:, ABSENT], 1 - thresholds[:, PRESENT]], axis=1)
        return of_proba(proba_at_thresholds)

    def table(self, thresholds: Floats) -> dict[str, Cells]:
        """The same verdicts as bounds on the probability itself."""
        absent_conforms_to = thresholds[:, ABSENT]
        present_conforms_from = _least_proba_within(thresholds[:, PRESENT])
        below_present = np.nextafter(present_conforms_from, -np.inf)
        above_absent = np.nextafter(absent_conforms_to, np.inf)
        columns = {
            "absent_at_most": np.minimum(absent_conforms_to, below_present),
            "present_at_least": np.maximum(present_conforms_from, above_absent),
            "between": np.where(present_conforms_from <= absent_conforms_to, "both", "neither"),
        }
        if self.ancestry:
            columns["then"] = np.array("a present label and its absent ancestors become undecided")
        return columns


def undecided(answer: Cells, withheld: Bools | None) -> Cells:
    """With every label of these rows left to a person."""
    if withheld is None:
        return answer
    return with_rows_filled(answer, withheld, UNDECIDED, "To leave whole rows undecided")


def _least_proba_within(thresholds: Floats) -> Floats:
    """The least p with `1 - p <= threshold` as floats compute it, by bisection on the bits of p."""
    last_outside = np.zeros(thresholds.shape, dtype=np.int64)
    for bit in reversed(range(_BITS_OF_A_PROBABILITY)):
        trial = last_outside + (1 << bit)
        is_within = 1 - trial.view(np.float64) <= thresholds
        last_outside = np.where(is_within, last_outside, trial)
    first_within = (last_outside + 1).view(np.float64)
    return np.where(thresholds >= 1, -np.inf, first_within)
