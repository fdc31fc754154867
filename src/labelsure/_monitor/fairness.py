"""The test that the rows which get labels are a fair sample of all rows.

If only the reviewed rows get labels, their errors are unusual though nothing has changed.

    H0: the model's output on the labelled rows is like that on the labelled reference rows.

Under H0, the ranks of the former among the latter are uniform. Two z-statistics look for a
departure in each summary: a shift of the mean rank, and an emptied lowest tenth. The test for
calibration rows is too lenient to serve here, since a bias that it passes rings a false alarm.
"""

import math

import attrs
import numpy as np

from labelsure._monitor.summaries import Summaries
from labelsure._runtime.stored import stored
from labelsure._stats.stream_ranks import Ranks
from labelsure._tables.cells import in_blocks, padded_rows
from labelsure._tables.shapes import Cells, Floats

# The latest so many rows are each tested, since the way of choosing rows may just have changed.
_SPANS = (8, 32, 128, 512)
# The test runs on every batch, so it takes many standard errors to refuse labels. Fewer are
# enough to doubt the labels that are about to ring the alarm.
_CRITICAL_Z = 5.0
_CRITICAL_Z_AT_ALARM = 3.5
_TAIL = 0.1


@stored("fairness", "ranks", "recent")
@attrs.frozen(eq=False)
class Fairness:
    """`ranks` counts the reference's output, `with_doubt`.

    `recent` has the (rows, summaries) ranks of the latest labelled rows among those.
    """

    ranks: Ranks
    recent: Floats

    @classmethod
    def fresh(cls, ranks: Ranks) -> "Fairness":
        return cls(ranks, np.empty((0, len(ranks.edges))))

    def after(self, output: Summaries, would_ring: bool) -> tuple["Fairness", bool]:
        """The state after the output of more labelled rows, and whether they are a fair sample."""
        values = with_doubt(output).values
        rng = np.random.default_rng([output.numbers[-1], output.n_rows])
        draws = rng.random(values.shape)
        new_ranks = np.empty_like(draws)
        for stratum, rows in output.by_stratum():
            new_ranks[rows] = self.ranks.among(stratum, values[rows], draws[rows])

        ranks = np.vstack([self.recent, new_ranks])
        spans = (*_SPANS, len(ranks))
        largest_z = max(_largest_z(ranks[-span:], self.ranks.n_rows) for span in spans)
        critical_z = _CRITICAL_Z_AT_ALARM if would_ring else _CRITICAL_Z

        recent = ranks[-max(_SPANS) :].copy()
        return Fairness(self.ranks, recent), largest_z < critical_z


def with_doubt(output: Summaries) -> Summaries:
    """With one more summary, by which rows are mostly sent to review: their least sure label."""
    doubts = in_blocks(_largest_variance, output.cells)
    return attrs.evolve(output, values=np.column_stack([output.values, doubts]))


def _largest_variance(block: Cells) -> Floats:
    p = padded_rows(block)
    return np.asarray((p * (1 - p)).max(axis=1))


def _largest_z(ranks: Floats, n_reference: int) -> float:
    """The largest of the two-sample z-statistics, from (rows, summaries) ranks."""
    # A uniform rank has a mean of 1/2 and a variance of 1/12.
    shifts = np.abs(ranks.mean(axis=0) - 0.5) * math.sqrt(12)
    share_in_tail = (ranks < _TAIL).mean(axis=0)
    shortfalls = (_TAIL - share_in_tail) / math.sqrt(_TAIL * (1 - _TAIL))
    standard_error = np.sqrt(1 / len(ranks) + np.divide(1, n_reference))
    return float(np.maximum(shifts, shortfalls).max() / standard_error)
