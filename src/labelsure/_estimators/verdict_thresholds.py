"""Verdicts from thresholds. A value v conforms if its error |v - p| is within its threshold."""

from collections.abc import Callable

import attrs
import numpy as np
from scipy import sparse

from labelsure._data.ancestry import Ancestry
from labelsure._estimators.thresholds import compare
from labelsure._estimators.wording import Wording
from labelsure._runtime.graph import Graph
from labelsure._tables.cells import densified
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

VERDICT_WORDS = Wording(
    "",
    task="It calls each label present or absent, or leaves it undecided for a person.",
    unit="undecided labels",
    size_title="labels undecided",
    cost="{n_filled:,} of the {n_rows:,} rows ({filled_share:.1%}) have an undecided label, which "
    "a person must settle. That is {total_size:,} labels in all, or {mean_size:,.2f} each on "
    "average.",
)


@attrs.frozen(eq=False)
class VerdictThresholds:
    """The thresholds are (strata, 2, d) or (strata, 2, 1): absent's, and present's."""

    ancestry: Ancestry | None = None  # If verdicts that clash in it are withdrawn.
    split_undecided: bool = False

    def decide(self, proba: Cells, index: Ints, limits: Floats, blank: Bools | None) -> Cells:
        values = np.array([-2 if self.split_undecided else -1, 0, 1, -1])

        def verdict(p: Floats, absent: Floats, present: Floats) -> Ints:
            return np.asarray(values[(p <= absent) + 2 * (1 - p <= present).astype(np.int8)])

        verdicts = compare(verdict, proba, index, limits[:, 0], limits[:, 1])
        if self.ancestry:  # To withdraw a verdict adds neither a miss nor a false alarm.
            present, absent = verdicts == 1, verdicts == 0
            under_absent = present & self.ancestry.lowered(absent)
            verdicts[under_absent | (absent & self.ancestry.lifted(present))] = -1
        return undecided(verdicts, blank)

    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        op = graph.op
        absent = graph.flags("LessOrEqual", proba, limits[0])
        present = graph.flags("LessOrEqual", op("Sub", 1.0, proba), limits[1])
        conforming = graph.cast(op("Sum", absent, present, present), np.int64)
        verdicts = op("Gather", [-1.0, 0.0, 1.0, -1.0], conforming)
        if self.ancestry:
            absent, present = (graph.flags("Equal", verdicts, value) for value in (0.0, 1.0))
            under_absent = op("Mul", present, graph.spread(absent, self.ancestry.downward))
            over_present = op("Mul", absent, graph.spread(present, self.ancestry.upward))
            clashes = op("Less", 0.0, op("Add", under_absent, over_present))
            verdicts = op("Where", clashes, -1.0, verdicts)
        return op("Where", op("Unsqueeze", blank, [1]), -1.0, verdicts) if blank else verdicts

    def noise(self, limits: Floats, of_proba: Callable[[Floats], Floats]) -> Floats:
        return of_proba(np.stack([limits[:, 0], 1 - limits[:, 1]], axis=1))

    def table(self, limits: Floats) -> dict[str, Cells]:
        absent_to, present_limit = limits.swapaxes(0, 1)
        present_from = _least_with_error(present_limit)
        step = np.array("a present label and its absent ancestors become undecided")
        return {
            "absent_at_most": np.minimum(absent_to, np.nextafter(present_from, -np.inf)),
            "present_at_least": np.maximum(present_from, np.nextafter(absent_to, np.inf)),
            "between": np.where(present_from <= absent_to, "both", "neither"),
        } | ({"then": step} if self.ancestry else {})


def undecided(answer: Cells, blank: Bools | None) -> Cells:
    """With every label of these rows left to a person."""
    if blank is None:
        return answer
    if not sparse.issparse(answer):
        return np.where(blank[:, None], -1, answer)
    cure = "Give fewer rows at once."
    whole = densified(answer[blank], "To leave whole rows undecided", cure)
    places = sparse.eye_array(len(blank), dtype=int, format="csc")[:, blank]
    return answer + places @ sparse.csr_array(-1 - whole)


def _least_with_error(limits: Floats) -> Floats:
    """The least p with `1 - p <= limit` as floats compute it, by bisection on p's bits."""
    failing = np.zeros(limits.shape, dtype=np.int64)
    for bit in reversed(range(62)):
        trial = failing + (1 << bit)
        failing = np.where(1 - trial.view(np.float64) <= limits, failing, trial)
    return np.where(limits >= 1, -np.inf, (failing + 1).view(np.float64))
