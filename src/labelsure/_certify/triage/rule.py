"""The rules that meet a brief: those of selection and of verdicts, with limits from one test."""

import math
from bisect import bisect_left
from typing import NamedTuple, Self, cast

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._calibration.result import Assignment, CalibrationResult, Summary
from labelsure._calibration.shortage import Shortage
from labelsure._certify.selection.rule import (
    AMONG_ACCEPTED,
    MOST_DOUBT,
    SELECTION_WORDS,
    Selection,
    Selections,
)
from labelsure._certify.triage import advice
from labelsure._certify.triage.path import ROWS, sweep_of
from labelsure._certify.triage.plan import Brief, Certificate, Plan
from labelsure._certify.triage.requirements import (
    ACCURACY,
    PRECISION,
    RECALL,
    Requirement,
    Sweep,
)
from labelsure._conformal.verdicts.rule import Verdicts
from labelsure._data.ancestry import Ancestry
from labelsure._data.sample import Sample
from labelsure._data.splits import shuffled_groups
from labelsure._estimators.rule import Answer, Handling, Promise, Ratio, Sizes, losses_by_label
from labelsure._estimators.table_form import SelectionTable, TableForm
from labelsure._estimators.thresholds import StratumThresholds, ThresholdRule, compare
from labelsure._estimators.verdict_thresholds import VERDICT_WORDS, undecided
from labelsure._estimators.wording import Wording, percents, sureness, tag_tally
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._runtime.graph import Graph
from labelsure._scoring.doubts import BestLabelsets
from labelsure._stats.curves import Curve, rows_for_confidence
from labelsure._tables.cells import as_sparse, either, in_blocks, packed
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

_SHOWN, _FEWEST_TO_SIGN = 8, 10
_MEANINGS = {
    PRECISION: "Precision is the share of the tags applied without a person that are true.",
    RECALL: "Recall is the share of the true tags that are applied or shown to a person.",
    ACCURACY: "Accuracy is the share of the rows that skip review that are right in that sense.",
}
_DECIDED = np.array([0.5])  # The one step of a sweep whose figures are 1 for a review, and else 0.


class Judgement(NamedTuple):
    """The `cells` and `doubts` of plain selection, and each label's probability, if it has any."""

    cells: Cells
    doubts: Floats
    proba: Cells


def judge(brief: Brief, best: BestLabelsets | None, evidence: Evidence) -> Judgement:
    tolerance, proba = max(own.tolerance for own in brief.requirements), proba_of(evidence)
    if brief.ways[0][0] != ROWS:
        return Judgement(None, np.zeros(0), proba)
    if best is None:
        return Judgement(*Selections((), tolerance).judged(evidence), proba)
    only_accuracy = {own.name for own in brief.requirements} == {ACCURACY}
    return Judgement(*best.judged(evidence, tolerance, with_proba=not only_accuracy))


def weighed(
    proba: Cells, cuts: Floats, target: float, ancestry: Ancestry | None
) -> tuple[Cells, Floats]:
    """The tags, and the expected cost of their errors.

    A wrong tag costs 1, and any tag earns the errors that the precision allows. A miss costs what
    makes the two equal at the cut.
    """
    tags = compare(np.greater, proba, np.zeros(proba.shape[0], dtype=int), cuts[None])
    misses = target / cuts - 1

    def of_block(block: Cells) -> Floats:
        own = packed(block, misses[block.indices]) if sparse.issparse(block) else misses
        return np.asarray(np.minimum(target - packed(block), own * packed(block)).sum(axis=1))

    return ancestry.lifted(tags) if ancestry else tags, in_blocks(of_block, proba)


class Triage(ThresholdRule):
    """It promises its brief about plain counts over all rows, whatever their groups."""

    plan: Plan
    ancestry: Ancestry | None
    adds_up_groups = has_own_level = True
    is_nested = False

    def sweeps(self, evidence: Evidence) -> list[Sweep]:
        proba = proba_of(evidence)
        sweeps = [sweep_of(path.way, proba, -path.steps[-1]) for path in self.plan.paths]
        # A precision has the first path. To the others, a further review can only be a gain.
        return [sweeps[0].withholding(self.plan.beyond_tag_limit(proba)), *sweeps[1:]]

    def decided(self, answer: Answer) -> Sweep:
        """The tags that are applied, and 1 for each row or cell that goes to a person."""
        if isinstance(answer, Selection):
            return Sweep(as_sparse(answer.cells > 0.5), 1.0 - answer.selected)
        return Sweep(as_sparse(answer > 0), 1.0 * (answer < 0))

    def decided_at(self, limits: Floats, evidence: Evidence, sweeps: list[Sweep]) -> Sweep:
        return self.decided(self.decide(evidence, np.zeros(len(evidence), int), limits[None], None))

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        """For a budget, the accuracy that it signs."""
        if not (brief := self.plan.brief).is_budget:
            return brief.requirements
        return (attrs.evolve(brief.requirements[0], target=round(1 - cast(float, self.level), 9)),)

    @property
    def required(self) -> object:
        return self.plan.brief

    def for_sample(self, evidence: Evidence, rows: Sample) -> Self:
        n_strata = len(rows.strata.names) if rows.strata else 1
        plan = self.plan.for_strata(n_strata).covering(rows.largest_group)
        return attrs.evolve(self, plan=plan)  # type: ignore[call-arg]

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> Summary:
        plan, sweeps, groups = self.plan, self.sweeps(evidence), rows.group_numbers
        units = shuffled_groups(groups, proba_of(evidence))
        outlooks, curves, sizes = [], [], np.bincount(units)
        for path, sweep in zip(plan.paths, sweeps, strict=True):
            tallies = path.tallies(sweep, rows, units)
            outlook = path.outlook(tallies, sweep, rows, np.ones((1, len(sizes))))
            ceilings = path.ceilings_for(tallies, rows, plan.largest_group)
            outlooks.append(attrs.evolve(outlook, ceilings=ceilings))
            curves.append(path.curves(tallies, outlooks[-1]))

        def result(ends: list[int]) -> tuple[Floats, Sweep, float, float]:
            limits = plan.limits(ends, self.label_names, self.ancestry)
            if plan.is_idle(ends):
                return limits, Sweep(sweeps[0].tags, np.ones(rows.n_rows)), 1.0, 1.0
            own = (decided := self.decided_at(limits, evidence, sweeps)).figures
            reviewed = np.bincount(units, own if own.ndim == 1 else own.mean(axis=1))
            return limits, decided, *_review_shares(reviewed, sizes)

        signed, steps = 0.0, plan.paths[0].steps
        if plan.brief.is_budget:
            budget, last = plan.brief.review or 0, len(steps) - 1
            within = bisect_left(range(last), True, key=lambda i: result([i])[3] <= budget)
            if not result([within])[2]:  # No row here is beyond it, but a new one could be.
                within = last
            accepted = curves[0][0].totals  # With too few, it spends less, so as to sign something.
            ends = [max(within, int(np.argmax(accepted >= min(_FEWEST_TO_SIGN, accepted[-1]))))]
            # Its rows choose the step, so every step gets a share of the confidence.
            signed = _least_level(curves[0][0], ends[0], plan.brief.error_rate / len(steps))
            ends = ends if signed < 1 else [-1]
        else:
            pairs = zip(plan.paths, curves, strict=True)
            ends = [path.tested(own, plan.brief.error_rate) for path, own in pairs]
        limits, decided, share, most = result(ends)
        if plan.brief.review == 0 and plan.tag_limit and not plan.is_idle(ends):
            # Its promise makes an exception of the rows with too many tags.
            is_usual = np.isfinite(sweeps[0].of_rows)
            most *= bool(decided.of_rows[is_usual].any())
        both = Requirement(PRECISION, 0), Requirement(RECALL, 0)
        counts = [own.tally(decided, rows, _DECIDED, 0 * units).at(0) for own in both]
        expected, doubts = np.array(counts)[..., 0], np.zeros(0)
        if plan.paths[0].way == ROWS:
            shuffled = np.random.default_rng(0).permutation(np.flatnonzero(rows.has_label))
            one_each = shuffled[np.unique(units[shuffled], return_index=True)[1]]
            doubts = np.sort(np.searchsorted(steps, sweeps[0].figures[one_each])).astype(float)
        found = limits, tuple(ends), tuple(outlooks), rows.n_rows, share, most, expected
        return Certificate(*found, signed * (signed < 1), doubts)

    def approved(self, calibration: CalibrationResult, is_renewal: bool) -> CalibrationResult:
        # Advice counts the rows of this call, and a renewal is given none to train on.
        plan = attrs.evolve(self.plan, n_training=0) if is_renewal else self.plan
        advice.require_result(plan, calibration)
        outlines = {name: result.in_outline() for name, result in calibration.calibrators.items()}
        return attrs.evolve(calibration, calibrators=outlines, largest_group=plan.largest_group)

    def summary(self, calibration: CalibrationResult) -> list[str]:
        return advice.summary(self.plan, calibration)

    def forecast(self, calibration: CalibrationResult, rows: list[int]) -> pd.DataFrame:
        return advice.forecast(self.plan, calibration, rows)

    def thresholds_for(self, calibrator: Summary) -> StratumThresholds:
        least = min(own.level for own in self.plan.brief.requirements)
        needed = rows_for_confidence(min(least, 0.5), self.plan.brief.error_rate)
        why = "the rows that certify cannot show the requirements"
        if self.plan.is_idle(calibrator.ends):
            outcome = "everything goes to a person"
        elif min(calibrator.ends) < 0:
            outcome, why = "no tag is applied without a person", "no threshold is precise enough"
        else:
            return StratumThresholds(calibrator.limits)
        shortage = Shortage(outcome, calibrator.n_rows, needed, otherwise=why, may_use_all=False)
        return StratumThresholds(calibrator.limits, [shortage])

    def runs(self, calibrator: Summary) -> list[Floats]:
        """The steps crowd where the figures do."""
        steps = np.concatenate([path.steps for path in self.plan.paths])
        return [steps if self.plan.paths[0].way == ROWS else np.append(abs(steps), 1 - abs(steps))]

    def table_form(self) -> TableForm:
        return attrs.evolve(super().table_form(), takes_new_labels=False)

    def obstacle_to_export(self) -> str | None:
        return self.plan.obstacle

    def promises(self, answer: Answer, rows: Sample) -> list[Promise]:
        decided, handling = self.decided(answer), self.handling(answer)
        assert handling

        def promise(own: Requirement) -> Promise:
            errors, totals = own.tally(decided, rows, _DECIDED, np.arange(rows.n_rows)).at(0)
            may_count = own.name != PRECISION  # A path with no end applies no tag.
            return Promise(
                errors,
                own.level,
                calibration_rows=lambda found: found.n_rows * (may_count or min(found.ends) >= 0),
                about=own.label,
                confidence=self.plan.brief.confidence,
                is_binary=True,
                sizes_of_all=True,
                by_label=(lambda: by_label(own, errors, totals)) if own == shown else None,
                ratio=Ratio(own.name, totals),
                counted=attrs.evolve(own, label=None).counted,
            )

        def by_label(own: Requirement, errors: Floats, totals: Floats) -> tuple[str, Cells]:
            if own.name == ACCURACY:
                losses = np.where(totals, errors, np.nan)
                return AMONG_ACCEPTED, losses_by_label(rows, losses)
            return f"own {own.name}", handling.label_losses(own.name, rows)

        of_all = [own for own in self.requirements if own.label is None]
        shown = min(of_all, key=lambda own: own.name != RECALL, default=None)
        return list(map(promise, self.requirements))

    def verdicts(self, answer: Answer) -> Cells:
        """1, 0, or -1 for what a person decides."""
        if not isinstance(answer, Selection):
            return answer
        return undecided(answer.labels, ~answer.selected)

    def wording(self) -> Wording:
        brief, parts = self.plan.brief, [own.statement for own in self.requirements]
        largest_group, tag_limit = self.plan.largest_group, self.plan.tag_limit
        if len(parts) > _SHOWN:
            parts[_SHOWN:] = [f"{len(parts) - _SHOWN:,} more labels keep their recall"]
        listed = ", ".join(parts[:-1]) + ", and " * (len(parts) > 1) + parts[-1]
        where = f" in each of the {brief.n_strata:,} strata," * (brief.n_strata > 1)
        if largest_group is not None:
            where += f" for groups of at most {largest_group:,} rows,"
        statement = f"{sureness(brief.confidence)},{where} {listed}."
        if brief.review == 0 and tag_limit:
            statement += f" Only rows with more than {tag_limit.most_tags:,} tags go to a person."
        elif brief.review is not None:
            statement += (
                f" On average, at most {percents(brief.review)} of all {brief.unit} go to a person."
            )
        words = SELECTION_WORDS if brief.unit == "rows" else VERDICT_WORDS
        names = dict.fromkeys(own.name for own in self.requirements)
        tally = tag_tally("applied or shown to a person") + (
            " Of the {n_alone:,} rows that no person sees, {n_alone_flawed:,} had a wrong or "
            "missing label."
        ) * (ACCURACY in names)
        return attrs.evolve(
            words,
            statement=statement,
            measure=" and ".join(names),
            meaning=" ".join(_MEANINGS[name] for name in names),
            budget=brief.review,
            label_cure="certify(label_recall=...) keeps the recall of single labels",
            tally=tally,
        )


@attrs.frozen(eq=False)
class RowTriage(Triage, Selections):
    plan: Plan = attrs.field(kw_only=True)
    ancestry: Ancestry | None = attrs.field(kw_only=True)

    def judged(self, evidence: Evidence, blank: Bools | None = None) -> tuple[Cells, Floats]:
        brief, cuts = self.plan.brief, self.plan.cuts
        if cuts is None:
            cells, doubts, _ = judge(brief, self.best, evidence)
        else:
            proba = judge(brief, self.best, evidence).proba if self.best else proba_of(evidence)
            cells, doubts = weighed(proba, cuts, brief.precision, self.ancestry)
        blank = either(blank, self.plan.beyond_tag_limit(cells))
        return cells, doubts if blank is None else np.where(blank, np.inf, doubts)

    def judged_nodes(self, graph: Graph, proba: str) -> tuple[str, str]:
        tags, doubts = self._tags_and_doubts(graph, proba)
        if self.plan.tag_limit:
            is_beyond = self.plan.tag_limit.exceeded_nodes(graph, tags)
            doubts = graph.op("Where", is_beyond, np.inf, doubts)
        return tags, doubts

    def _tags_and_doubts(self, graph: Graph, proba: str) -> tuple[str, str]:
        if (cuts := self.plan.cuts) is None:
            return Selections.judged_nodes(self, graph, proba)
        op, target = graph.op, self.plan.brief.precision
        tags = graph.cast(op("Greater", proba, cuts), float)
        tags = graph.spread(tags, self.ancestry.upward) if self.ancestry else tags
        costs = op("Min", op("Sub", target, proba), op("Mul", proba, target / cuts - 1))
        return tags, graph.row_sums(costs)

    def sweeps(self, evidence: Evidence) -> list[Sweep]:
        cells, doubts = self.judged(evidence)
        return [Sweep(as_sparse(cells > 0.5), doubts)]

    def decided_at(self, limits: Floats, evidence: Evidence, sweeps: list[Sweep]) -> Sweep:
        return Sweep(sweeps[0].tags, 1.0 * (sweeps[0].figures > limits.item()))


@attrs.frozen(eq=False)
class TagTriage(Triage, Verdicts):
    plan: Plan = attrs.field(kw_only=True)

    def decide(self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None) -> Cells:
        verdicts = super().decide(evidence, index, limits, blank)
        is_beyond = self.plan.beyond_tag_limit(proba_of(evidence))
        if is_beyond is None:
            return verdicts
        rows, labels = (verdicts > 0).nonzero()
        verdicts[rows[is_beyond[rows]], labels[is_beyond[rows]]] = -1
        return verdicts

    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        verdicts = super().nodes(graph, proba, limits, blank)
        if not self.plan.tag_limit:
            return verdicts
        is_beyond = graph.op("Unsqueeze", self.plan.tag_limit.exceeded_nodes(graph, proba), [1])
        is_withheld = graph.op("And", is_beyond, graph.op("Greater", verdicts, 0.0))
        return graph.op("Where", is_withheld, -1.0, verdicts)

    def table(self, assignment: Assignment) -> dict[str, Cells]:
        table, limit = super().table(assignment), self.plan.tag_limit
        if limit is None:
            return table
        crowded = (
            f"present labels become undecided in a row with over {limit.most_tags} scores above "
            f"{limit.cut!r}"
        )
        steps = [*np.ravel(table.get("then", [])), crowded]
        return table | {"then": np.array(", and ".join(steps))}


class ThresholdTriage(TagTriage):
    """Whole rows, where thresholds alone meet the brief. Its answers are those of selection."""

    def decide(
        self, evidence: Evidence, index: Ints, limits: Floats, blank: Bools | None
    ) -> Selection:
        verdicts = super().decide(evidence, index, limits, blank)
        is_open = np.asarray((verdicts < 0).sum(axis=1)) > 0
        doubts = Selections(()).judged(evidence, is_open)[1]
        return Selection(~is_open, np.minimum(doubts, MOST_DOUBT), 1 * (verdicts > 0))

    def nodes(self, graph: Graph, proba: str, limits: list[str], blank: str | None) -> str:
        verdicts = super().nodes(graph, proba, limits, blank)
        is_open = graph.op("Less", graph.op("ReduceMin", verdicts, [1], keepdims=0), 0.0)
        Selections(()).nodes(graph, proba, [graph.op("Identity", [MOST_DOUBT])], is_open)
        return graph.flags("Greater", verdicts, 0.0)

    def handling(self, answer: Selection) -> Handling:
        return Selections(()).handling(answer)

    def sizes(self, answer: Selection, is_brief: bool = False) -> Sizes:
        return Sizes.exactly(1 - answer.selected)

    def table_form(self) -> TableForm:
        return SelectionTable(self.label_names)


def _review_shares(reviewed: Cells, sizes: Ints) -> tuple[float, float]:
    """The share seen, and that with room for a new unit and for the luck of a few large groups."""
    share, largest = reviewed.sum() / sizes.sum(), sizes.max()
    noise = math.sqrt(np.square(reviewed - share * sizes).sum()) / sizes.sum() * (largest > 1)
    room = reviewed.max() * (1 - share) / (sizes.sum() + largest)
    return float(share), float(share + room + noise)


def _least_level(curve: Curve, step: int, error_rate: float) -> float:
    """The lowest error, in tenths of a percent, that the test shows at this step."""

    def passes(thousandths: int) -> bool:
        level = thousandths / 1000
        bet = curve.p_value(step, level, error_rate) if curve.units else 0
        return bool(max(curve.least_p_values(level)[step], bet) <= error_rate)

    return bisect_left(range(1000), True, 1, key=passes) / 1000
