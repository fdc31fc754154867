"""Telling whether the rows that get labels are a fair sample, by the model's output on them."""

import attrs
import numpy as np

from labelsure._runtime.stored import stored
from labelsure._service.ranks import Ranks
from labelsure._service.watch import Summaries
from labelsure._tables.cells import in_blocks, packed
from labelsure._tables.shapes import Floats

_ROWS_KEPT = 512
_SPANS = (8, 32, 128, _ROWS_KEPT)
# In standard errors. Less is enough to doubt the labels that are about to ring the alarm.
_PLAIN, _DOUBTFUL = 5.0, 3.5


@stored("fairness", "ranks", "recent")
@attrs.frozen(eq=False)
class Fairness:
    """`recent` ranks the output on the latest labelled rows among that on the reference's."""

    ranks: Ranks
    recent: Floats

    @classmethod
    def of(cls, ranks: Ranks) -> "Fairness":
        return cls(ranks, np.empty((0, len(ranks.edges))))

    def after(self, output: Summaries, would_ring: bool) -> tuple["Fairness", bool]:
        """The next state, and whether the latest labelled rows are a fair sample."""
        values = with_doubt(output).values[:, : len(self.ranks.edges)]  # Ranks may lack the doubt.
        own = np.random.default_rng([output.numbers[-1], len(values)]).random(values.shape)
        for stratum, rows in output.by_stratum():
            own[rows] = self.ranks.among(stratum, values[rows], own[rows])
        own = np.vstack([self.recent, own])
        n_ranked = sum(counts[0].sum() for counts in self.ranks.counts.values())
        # Over several spans, since the way of choosing rows may just have changed.
        distance = max(_distance(own[-n_rows:], n_ranked) for n_rows in (*_SPANS, len(own)))
        is_fair = distance < (_DOUBTFUL if would_ring else _PLAIN)
        return Fairness(self.ranks, own[-_ROWS_KEPT:].copy()), is_fair


def with_doubt(output: Summaries) -> Summaries:
    """With one more summary, by which rows are mostly sent to review: their least sure label."""
    doubt = in_blocks(lambda block: ((p := packed(block)) * (1 - p)).max(axis=1), output.cells)
    return output._replace(values=np.column_stack([output.values, doubt]))


def _distance(ranks: Floats, n_ranked: int) -> float:
    """In standard errors, how far the ranks have shifted, or their lowest tenth has emptied."""
    shift = np.abs(ranks.mean(axis=0) - 0.5) * np.sqrt(12)
    emptied = (0.1 - (ranks < 0.1).mean(axis=0)) / np.sqrt(0.1 * 0.9)
    return float(np.maximum(shift, emptied).max() / np.sqrt(1 / len(ranks) + 1 / n_ranked))
