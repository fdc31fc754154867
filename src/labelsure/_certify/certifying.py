"""From the rows of one stratum to its certificate: the test, and then what its result costs."""

import attrs
import numpy as np

from labelsure._certify.answer_forms import AnswerForm, counts_in_answer
from labelsure._certify.budget import ReviewShare, spend_budget
from labelsure._certify.certificate import Certificate, TagCounts
from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.guarantee import count_along, select_step
from labelsure._certify.plan import Plan, SelectedSteps
from labelsure._certify.requirements import Precision, Recall
from labelsure._data.sample import Sample
from labelsure._data.splits import shuffled_groups
from labelsure._estimators.thresholds import with_rows_filled
from labelsure._plugins.evidence import Evidence, failed_in, proba_of
from labelsure._tables.shapes import Floats, Ints


def certify_stratum(
    plan: Plan, form: AnswerForm, evidence: Evidence, sample: Sample
) -> Certificate:
    """Test the plan on these rows, none of which trained it. `guarantee.py` has the proof."""
    is_failed = failed_in(evidence)
    if is_failed is not None:
        # Their true tags are always shown. A recall that leant on that would break once the model
        # stopped failing, so they count as review alone.
        sample = attrs.evolve(sample, Y=with_rows_filled(sample.Y, is_failed, 0, ""))
    decisions_by_path = form.decisions_along(plan.paths, evidence)
    unit_of_row = shuffled_groups(sample.group_numbers, proba_of(evidence))
    counts_by_path = [
        count_along(plan, path, decisions, sample, unit_of_row)
        for path, decisions in zip(plan.paths, decisions_by_path, strict=True)
    ]
    rehearsal = _Rehearsal(plan, form, evidence, sample, decisions_by_path[0], unit_of_row)

    error_bound = 0.0
    if plan.requirements.is_budget:
        step, error_bound = spend_budget(plan, counts_by_path[0], rehearsal.review_at)
        selected = [step]
    else:
        pairs = zip(plan.paths, counts_by_path, strict=True)
        selected = [select_step(path, counted, plan.alpha) for path, counted in pairs]

    # The rule is now settled. The rest describes it, and promises nothing.
    answer = rehearsal.answer(selected)
    review = rehearsal.review(answer)
    return Certificate(
        thresholds=rehearsal.thresholds(selected),
        selected=tuple(selected),
        statistics=tuple(counted.statistics for counted in counts_by_path),
        n_rows=sample.n_rows,
        reviewed=review.seen,
        most_reviewed=0.0 if rehearsal.keeps_to_no_review(selected, answer) else review.with_room,
        tag_counts=_tag_counts(answer, sample),
        error_bound=error_bound,
        doubts=rehearsal.doubt_steps(),
    )


@attrs.frozen(eq=False)
class _Rehearsal:
    """What the rule would do with the rows that certify, at any steps.

    An *answer* here is `DecisionScores` whose score is 1 for what goes to a person, and else 0.
    """

    plan: Plan
    form: AnswerForm
    evidence: Evidence
    sample: Sample
    first_path_decisions: DecisionScores
    unit_of_row: Ints

    def thresholds(self, selected: SelectedSteps) -> Floats:
        return self.plan.thresholds(selected, self.sample.label_names, self.sample.ancestry)

    def answer(self, selected: SelectedSteps) -> DecisionScores:
        tags, scores = self.first_path_decisions
        if self.plan.is_idle(selected):
            return DecisionScores(tags, np.ones(self.sample.n_rows))
        thresholds = self.thresholds(selected)
        if self.plan.ranks_rows:
            # The doubts are known already, and with a measure they took a search.
            return DecisionScores(tags, 1.0 * (scores > thresholds.item()))
        one_stratum = np.zeros(self.sample.n_rows, dtype=np.int64)
        answer = self.form.decide(self.evidence, one_stratum, thresholds[np.newaxis], None)
        return self.form.as_decisions(answer)

    def review(self, answer: DecisionScores) -> ReviewShare:
        work_by_row = answer.scores if answer.is_by_row else answer.scores.mean(axis=1)
        work_by_unit = np.bincount(self.unit_of_row, work_by_row).astype(np.float64)
        return ReviewShare.of(work_by_unit, np.bincount(self.unit_of_row))

    def review_at(self, step: int) -> ReviewShare:
        return self.review(self.answer([step]))

    def keeps_to_no_review(self, selected: SelectedSteps, answer: DecisionScores) -> bool:
        """Whether `review=0` is met. Its promise makes an exception of rows past the tag limit."""
        if self.plan.requirements.review != 0 or self.plan.is_idle(selected):
            return False
        is_within_limit = np.isfinite(self.first_path_decisions.of_rows())
        if self.plan.tag_limit is None:
            is_within_limit[:] = True
        return not answer.of_rows()[is_within_limit].any()

    def doubt_steps(self) -> Floats:
        """For rows by doubt, the step that decides one random labelled row of each unit."""
        if not self.plan.ranks_rows:
            return np.zeros(0)
        labelled_rows = np.random.default_rng(0).permutation(np.flatnonzero(self.sample.has_label))
        _, first_of_unit = np.unique(self.unit_of_row[labelled_rows], return_index=True)
        doubts = self.first_path_decisions.scores[labelled_rows[first_of_unit]]
        return np.sort(np.searchsorted(self.plan.paths[0].steps, doubts)).astype(np.float64)


def _tag_counts(answer: DecisionScores, sample: Sample) -> TagCounts:
    wrong, applied = counts_in_answer(Precision(0), answer, sample)
    lost, true = counts_in_answer(Recall(0), answer, sample)
    return TagCounts(int(wrong.sum()), int(applied.sum()), int(lost.sum()), int(true.sum()))
