"""What the answers did, in plain counts, whatever was promised."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from labelsure._audit.findings import NAMED, USELESS, Finding
from labelsure._audit.lines import FEWEST_TO_TELL, LABEL, UNREVIEWED, Line
from labelsure._data.sample import Sample
from labelsure._estimators.rule import PRECISION, Answer, Handling, Promise, Ratio, Rule, Sizes
from labelsure._tables.cells import without
from labelsure._tables.shapes import Ints

_NEARLY_ALL = 0.95
_FEWEST_TO_ALERT = 5
_CUT = " The search stopped early in {n_cut:,} rows, so the true sizes are larger."
_NO_USE = "A promise that is kept in this way saves no work."


@attrs.frozen(eq=False, slots=False)
class Facts:
    rule: Rule
    rows: Sample
    answer: Answer

    @cached_property
    def sizes(self) -> Sizes:
        return self.rule.sizes(self.answer)

    @cached_property
    def handling(self) -> Handling | None:
        return self.rule.handling(self.answer)

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """What the templates of any wording may use."""
        rows, sizes, n_lost, n_counted = self.rows, self.sizes, 0.0, 0
        for errors, totals in (own.events for own in self.rule.promises(self.answer, rows)):
            n_lost, n_counted = n_lost + errors.sum(), n_counted + int(totals.sum())
        numbers: dict[str, Any] = sizes.summary() | {
            "n_rows": rows.n_rows,
            "n_counted": n_counted,
            "n_kept": n_counted - n_lost,
            "n_lost": n_lost,
            "total_size": int(sizes.counts.sum()),
            "n_empty": int(((sizes.counts == 0) & sizes.complete).sum()),
            "n_filled": int(np.count_nonzero(sizes.counts)),
            "filled_share": float((sizes.counts != 0).mean()),
            "n_cut": int((~sizes.complete).sum()),
        }
        if not (own := self.handling):
            return numbers
        lost, added, n_true = own.lost(rows), own.added(rows), int(rows.Y.sum())
        is_flawed, is_alone = (lost + added).sum(axis=1) > 0, own.work == 0
        is_labelled = is_alone & (rows.Y.sum(axis=1) > 0)
        n_given = int(without(own.applied, rows.unknown).sum())
        return numbers | {
            "n_true": n_true,
            "n_false": rows.n_rows * len(rows.label_names) - int(rows.n_unknown(1).sum()) - n_true,
            "n_given": n_given,
            "n_missed": (n_missed := int(lost.sum())),
            "n_added": (n_added := int(added.sum())),
            "found": _of_those(n_true - n_missed, n_true),
            "right": _of_those(n_given - n_added, n_given),
            "n_flawed": int(is_flawed.sum()),
            "n_alone": int(is_alone.sum()),
            "n_alone_flawed": int((is_alone & is_flawed).sum()),
            "n_labelled": int(is_labelled.sum()),
            "n_labelled_missed": int((is_labelled & (lost.sum(axis=1) > 0)).sum()),
        }

    @property
    def tally(self) -> str:
        return self.rule.wording().tally.format(**self.numbers)

    @property
    def cost(self) -> str:
        cost = self.rule.wording().cost + _CUT * bool(self.numbers["n_cut"])
        return cost.format(**self.numbers)

    def workload(self) -> list[Promise]:
        """A budget, as a promise on average about all rows, or all their cells."""
        budget, own = self.rule.wording().budget, self.handling
        if not budget or budget >= 1 or not own:
            return []
        width = 1 if self.rule.wording().unit == "reviews" else len(self.rows.label_names)
        ratio = Ratio(UNREVIEWED, np.full(self.rows.n_rows, 1.0 * width))
        work, counted = (own.work * width).round(), "rows" if width == 1 else "possible tags"
        return [Promise(work, budget, is_binary=True, ratio=ratio, counted=counted)]

    def uselessness(self, is_idle: bool) -> Iterator[Finding]:
        """A few rows may all be hard by chance, so only an idle rule is judged on those."""
        own, numbers = self.handling, self.numbers
        if own and (is_idle or self.rows.n_rows * (1 - _NEARLY_ALL) >= 2):
            if own.work.mean() >= _NEARLY_ALL:
                what = f"leaves {own.work.mean():.0%} of all decisions to a person"
            elif numbers["n_added"] >= _NEARLY_ALL * numbers["n_false"] > 0:
                what = (
                    f"gives nearly every label, with {numbers['n_added']:,} of the "
                    f"{numbers['n_false']:,} that are false"
                )
            else:
                what = "gives no label at all" * is_idle
        else:
            what = "rules out no answer" * is_idle
        if what:
            cure = "Ask for a lower target, calibrate on more rows, or use a better model."
            yield Finding(f"The model {what}. {_NO_USE}", USELESS, cure)

    def alerts(self, lines: Sequence[Line]) -> Iterator[str]:
        """What no promise covers, and may yet change the decision."""
        names, own = self.rows.label_names, self.handling
        if not own:
            found = [line for line in lines if line.by == LABEL]
            names, true = tuple(line.value for line in found), np.array([n.rows for n in found])
            missed = true - np.array([line.kept for line in found])
        else:
            yield from self._wrong_tags(lines)
            lost, numbers = own.lost(self.rows), self.numbers
            missed, true = lost.sum(axis=0), self.rows.Y.sum(axis=0)
            n_missed, n_labelled = numbers["n_labelled_missed"], numbers["n_labelled"]
            if 2 * n_missed > n_labelled >= _FEWEST_TO_ALERT and own.work.any():
                is_alone = own.work == 0
                tables = lost[is_alone], self.rows.Y[is_alone]
                listed = _mostly_missed(names, tables[0].sum(axis=0), tables[1].sum(axis=0), 1)
                yield (
                    f"Of the {n_labelled:,} rows that no person sees and that truly have a label, "
                    f"{n_missed:,} ({n_missed / n_labelled:.0%}) had one missed."
                ) + f" Among them, these labels are mostly missed: {listed}." * bool(listed)
        if listed := _mostly_missed(names, missed, true, FEWEST_TO_TELL):
            yield f"These labels are mostly missed: {listed}."

    def _wrong_tags(self, lines: Sequence[Line]) -> Iterator[str]:
        """Any recall can be kept by applying more tags, unless a precision is promised too."""
        if any(line.status and line.measure == PRECISION for line in lines):
            return
        n_wrong, n_applied = self.numbers["n_added"], self.numbers["n_given"]
        if n_applied >= FEWEST_TO_TELL and 2 * n_wrong > n_applied:
            yield (
                f"Most of the tags that are applied without a person are wrong: {n_wrong:,} of "
                f"{n_applied:,} ({n_wrong / n_applied:.0%}). Nothing is promised about that. If "
                "wrong tags do harm, require a precision too."
            )


def _of_those(part: int, whole: int) -> str:
    return f"{part:,} of those ({part / whole:.1%})" if whole else "so none"


def _mostly_missed(names: Sequence[str], missed: Ints, true: Ints, fewest: int) -> str:
    found = np.flatnonzero((2 * missed > true) & (true >= fewest)).tolist()
    found.sort(key=lambda j: -missed[j])
    named = [f"{names[j]!r} ({missed[j]:,} of {true[j]:,})" for j in found[:NAMED]]
    return ", ".join(named) + f", and {len(found) - NAMED:,} more" * (len(found) > NAMED)
