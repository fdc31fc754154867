"""The test of a backlog, and why its promise holds.

**Setting.** The model's tags for the M rows that nobody has tagged are frozen, and so is their
ranking, most doubtful first. *Step k* means that people tag the first k of them. It is *bad* if the
table would then miss a requirement. Every row's truth is fixed, so which steps are bad is fixed
too, and since a review can only help (`gains.py`), they are the steps up to some k*.

**Test.** People tag rows in one random order. For each step and requirement, the null hypothesis is
that the step misses it: that the rows' credits, less the damage beyond the step, add up to less
than 0. Each is tested by betting, at the whole of alpha = 1 - confidence. A step is *safe* once it
and all later steps have been rejected for every requirement.

**Claim.** The job ends on a bad step with a chance of at most alpha, whenever it stops.

**Proof.** Fix k*, and one requirement that it misses. If a step up to k* is safe, then that one
true hypothesis was rejected, which ever happens with a chance of at most alpha. So neither steps
nor requirements share alpha: this is a fixed sequence of intersection-union tests. The sampled rows
keep their people's tags too, which can only help.

**Scope.** The bets need a bound on one row's loss. That is known for an accuracy, a precision and a
single label. But no sample can bound the true tags that the model misses in one row, so a recall
counts them up to `most_lost_tags`, which the promise states.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog.answers import Answers
from labelsure._certify.backlog.gains import Gains, as_truth, counts_of, credits_of, gains_of
from labelsure._certify.requirements import Recall, Requirement, Requirements
from labelsure._runtime.stored import stored
from labelsure._stats.finite_population import FinitePopulationTest, Standing, draws_to_reject
from labelsure._tables.shapes import Floats, Ints

# So many steps find the best one to a quarter of a percent of the rows.
_N_STEPS = 400
# Steps are tested in blocks of so many gains, to bound the memory.
_CELLS_PER_BLOCK = 1 << 20


class Progress(NamedTuple):
    """How far the test has come, with `n_drawn` rows of the random order."""

    n_drawn: int
    safe_step: int
    # For each step, the further draws after which it will likely be safe.
    draws_needed: Floats


@stored(
    "backlog-test", "requirements", "label_names", "ranking", "order", "stakes", "n_planned",
    "most_lost_tags",
)  # fmt: skip
@attrs.frozen(eq=False)
class FrozenTest:
    """All of it is fixed before the first draw.

    Attributes
    ----------
    ranking : (M,)
        The positions of the rows, most doubtful first.
    order : (M,)
        Their ranks, in the order in which they are drawn.
    stakes : (requirements,)
    """

    requirements: Requirements
    label_names: tuple[str, ...]
    ranking: Ints
    order: Ints
    stakes: Floats
    n_planned: int
    most_lost_tags: int

    @property
    def steps(self) -> Ints:
        return steps_among(len(self.ranking))

    @property
    def drawn_rows(self) -> Ints:
        return self.ranking[self.order]

    def progress(self, tags: sparse.csr_array, answers: Answers) -> Progress:
        """`tags` are the frozen ones of all rows. Some draw must have an answer, and some none."""
        # A skipped row is no random loss, so the test goes no further than the first one.
        n_drawn = int(np.argmin(answers.has(self.drawn_rows)))
        n_unseen = len(self.ranking) - n_drawn
        alpha = 1 - self.requirements.confidence

        is_rejected = np.ones(len(self.steps), dtype=bool)
        draws_needed = np.zeros(len(self.steps))
        for standing in self._standings(tags, answers, n_drawn):
            is_rejected &= standing.is_rejected
            draws_needed = np.maximum(draws_needed, draws_to_reject(standing, n_unseen, alpha))

        # At the last step people tag every row, which needs no test.
        is_rejected[-1] = True
        draws_needed[-1] = 0
        is_safe = np.logical_and.accumulate(is_rejected[::-1])[::-1]
        draws_needed = np.maximum.accumulate(draws_needed[::-1])[::-1]
        return Progress(n_drawn, int(self.steps[np.argmax(is_safe)]), draws_needed)

    def _standings(
        self, tags: sparse.csr_array, answers: Answers, n_drawn: int
    ) -> Iterator[Standing]:
        each = self.requirements.each
        ranks = self.order[:n_drawn]
        drawn = _worst_gains(each, tags, answers, self.ranking[ranks], self.label_names)

        # The rows that people tagged before the freeze are in the table too, with known credits.
        earlier_rows = np.setdiff1d(answers.rows, self.ranking)
        earlier_credits = credits_of(each, as_truth(answers.of(earlier_rows), self.label_names))
        ranked_tags = tags[self.ranking]

        for line, required in enumerate(each):
            test = FinitePopulationTest(
                n_rows=len(self.ranking),
                needed=-earlier_credits[line].sum(),
                alpha=1 - self.requirements.confidence,
                stake=self.stakes[line],
                n_planned=self.n_planned,
            )
            credits, damages = drawn.credits[line], drawn.damages[line]
            bounds = worst_losses(
                required, ranked_tags, self.label_names, self.steps, self.most_lost_tags
            )
            yield self._standing(test, ranks, credits, damages, bounds)

            # A row beyond the scope was drawn. A further test with a wider one can only be safer.
            if isinstance(required, Recall) and damages.max() > self.most_lost_tags:
                wider_bounds = bounds * damages.max() / self.most_lost_tags
                yield self._standing(test, ranks, credits, damages, wider_bounds)

    def _standing(
        self,
        test: FinitePopulationTest,
        ranks: Ints,
        credits: Floats,
        damages: Floats,
        bounds: Floats,
    ) -> Standing:
        """Of one requirement at every step, from the ranks and gains of the rows drawn."""
        n_blocks = min(1 + len(self.steps) * len(ranks) // _CELLS_PER_BLOCK, len(self.steps))
        blocks = []
        for block in np.array_split(np.arange(len(self.steps)), n_blocks):
            is_left_to_model = ranks >= self.steps[block, np.newaxis]
            gains = credits - damages * is_left_to_model
            blocks.append(test.standing(gains, bounds[block]))
        return Standing(*map(np.concatenate, zip(*blocks, strict=True)))


def steps_among(n_rows: int) -> Ints:
    """The numbers of doubtful rows at which people may stop, from none to all."""
    return np.unique(np.linspace(0, n_rows, _N_STEPS + 1).round().astype(np.int64))


def worst_losses(
    required: Requirement,
    ranked_tags: sparse.csr_array,
    label_names: tuple[str, ...],
    steps: Ints,
    most_lost_tags: int,
) -> Floats:
    """For each step, the most that the gain of a row beyond it can lie below 0.

    Errors are at most the total, so that is (1 - level) times the largest total.
    """
    if isinstance(required, Recall):
        largest_total = 1 if required.is_at_most_one_in_a_row else most_lost_tags
        totals = np.full(ranked_tags.shape[0], largest_total)
    else:
        # These totals do not depend on the truth, so any will do.
        totals = counts_of(required, ranked_tags, as_truth(ranked_tags, label_names)).totals
    largest_from_rank = np.maximum.accumulate(np.append(totals, 0)[::-1])[::-1]
    return np.asarray((1 - required.level) * largest_from_rank[steps])


def _worst_gains(
    each: Sequence[Requirement],
    tags: sparse.csr_array,
    answers: Answers,
    rows: Ints,
    label_names: tuple[str, ...],
) -> Gains:
    """The gains of these rows. One whose answer was changed counts as the worst of its answers.

    People look again at the rows where they differ from the model, and seldom at the others. So
    taking back an error in the sample would flatter the rows outside it.
    """
    place_of_row = np.full(tags.shape[0], -1)
    place_of_row[rows] = np.arange(len(rows))
    lines = np.flatnonzero(place_of_row[answers.rows] >= 0)
    places = place_of_row[answers.rows[lines]]
    by_line = gains_of(each, tags[answers.rows[lines]], as_truth(answers.tags[lines], label_names))

    by_person = np.full((len(rows), len(each)), np.inf)
    by_model = by_person.copy()
    np.minimum.at(by_person, places, by_line.credits.T)
    np.minimum.at(by_model, places, (by_line.credits - by_line.damages).T)
    return Gains(by_person.T, (by_person - by_model).T)
