"""The work to expect, from a truth that is drawn from the scorer's probabilities.

A forecast only plans: which tags to apply, how long to learn, and how much to bet. A wrong one
costs work, and cannot break the promise.
"""

from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.backlog.gains import as_truth, gains_of
from labelsure._certify.backlog.sampling import steps_among, worst_losses
from labelsure._certify.requirements import Requirements
from labelsure._data.sample import Sample
from labelsure._stats.finite_population import Standing, draws_to_reject, largest_bets, stake_for
from labelsure._tables.cells import flagged_cells, stored_cells
from labelsure._tables.shapes import Cells, Floats, Ints

# Pressures are taken at a step this much bolder than the best, where every limit is felt.
_BOLDER = 0.8


class Forecast(NamedTuple):
    """People will draw `n_draws` rows and tag the `n_doubtful` most doubtful, `n_rows` in all."""

    n_rows: float
    n_doubtful: int
    n_draws: int
    # For each requirement: the bet that suits it, and its damage as a share of what it can bear.
    stakes: Floats
    pressures: Floats


def imagined_truth(proba: Cells, label_names: tuple[str, ...], rng: np.random.Generator) -> Sample:
    cells = stored_cells(proba)
    is_true = rng.random(cells.shape, dtype=np.float32) < cells
    return as_truth(flagged_cells(proba, is_true.astype(np.int8)), label_names)


@attrs.frozen(eq=False)
class Forecaster:
    """For `n_open` rows that nobody has tagged, of which `truth` imagines a random sample.

    `earlier_credits` and `damage_ratios` have an entry for each requirement.
    """

    requirements: Requirements
    truth: Sample
    n_open: int
    earlier_credits: Floats
    damage_ratios: Floats
    most_lost_tags: int

    def forecast(self, tags: sparse.csr_array, ranking: Ints) -> Forecast:
        """If the sample's rows get these tags, and are reviewed in this order."""
        each = self.requirements.each
        alpha = 1 - self.requirements.confidence
        steps = steps_among(len(ranking))
        gains = gains_of(each, tags, self.truth)
        credits = gains.credits[:, ranking]
        damages = gains.damages[:, ranking] * self.damage_ratios[:, np.newaxis]

        # These are (requirements, steps), of the gain `credit - damage if beyond the step`.
        mean_credits = credits.mean(axis=1, keepdims=True)
        mean_damages = _mean_beyond(damages, steps)
        mean_squares = _mean_beyond(damages * (damages - 2 * credits), steps)
        mean_squares += np.square(credits).mean(axis=1, keepdims=True)
        variances = np.maximum(mean_squares - np.square(mean_credits - mean_damages), 0)
        allowances = mean_credits + self.earlier_credits[:, np.newaxis] / self.n_open

        ranked_tags = tags[ranking]
        names = self.truth.label_names
        draws = np.zeros(len(steps))
        for line, required in enumerate(each):
            bounds = worst_losses(required, ranked_tags, names, steps, self.most_lost_tags)
            before_any_draw = Standing(
                is_rejected=bounds == 0,
                log_wealth=np.zeros(len(steps)),
                margins=allowances[line] - mean_damages[line],
                variances=variances[line],
                bets=largest_bets(bounds),
            )
            draws = np.maximum(draws, draws_to_reject(before_any_draw, self.n_open, alpha))

        n_doubtful = steps * self.n_open / len(ranking)
        n_rows = rows_to_tag(n_doubtful, draws, self.n_open)
        best = int(np.argmin(n_rows))
        n_draws = max(round(draws[best]), 1)

        # Where a test is close, the damage is near its allowance, which gives this much variance.
        targets = np.array([required.target for required in each])
        least_variances = targets * np.maximum(allowances[:, 0], 1 / self.n_open)
        stakes = [
            stake_for(n_draws, self.n_open, variance, alpha)
            for variance in np.maximum(variances[:, best], least_variances)
        ]
        bolder = int(_BOLDER * best)
        margins_needed = np.array(stakes) * variances[:, bolder]
        burdens = mean_damages[:, bolder] + margins_needed
        pressures = burdens / np.maximum(allowances[:, 0], 1 / self.n_open)
        return Forecast(n_rows[best], int(n_doubtful[best]), n_draws, np.array(stakes), pressures)


def rows_to_tag(n_doubtful: Floats, n_draws: Floats, n_open: int) -> Floats:
    """So many doubtful rows and so many random draws. Some of the draws are doubtful rows too."""
    return np.asarray(n_doubtful + n_draws * (1 - n_doubtful / n_open))


def _mean_beyond(values: Floats, steps: Ints) -> Floats:
    """For each line and step, the sum of the values from that rank on, over the number of all."""
    sums_before = np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))
    return np.asarray((sums_before[:, -1:] - sums_before[:, steps]) / values.shape[1])
