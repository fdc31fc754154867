"""Telling whether the rows that get labels are a fair sample, by the model's output on them."""

import attrs
import numpy as np

from labelsure._runtime.stored import stored
from labelsure._service.ranks import Ranks
from labelsure._service.watch import Summaries
from labelsure._tables.shapes import Floats

_ROWS_KEPT = 512
_SPANS = (8, 32, 128, _ROWS_KEPT)
# In standard errors. Less is enough to doubt the labels that are about to ring the alarm.
_PLAIN, _DOUBTFUL = 5.0, 3.5


@stored("fairness", "reference", "recent")
@attrs.frozen(eq=False)
class Fairness:
    """`recent` has the ranks of the latest labelled rows' output, less a half.

    They are ranked among all rows or, if only some reference rows had labels, among those.
    """

    reference: Ranks | None = None
    recent: Floats | None = None

    def after(self, output: Summaries, ranks: Ranks, would_ring: bool) -> tuple["Fairness", bool]:
        """The next state, and whether the latest labelled rows are a fair sample."""
        ranks, own = self.reference or ranks, np.empty(output.values.shape)
        for stratum, rows in output.by_stratum():
            own[rows] = ranks.mid_ranks(stratum, output.values[rows]) - 0.5
        own = own if self.recent is None else np.vstack([self.recent, own])
        n_ranked = sum(counts[0].sum() for counts in ranks.counts.values())
        # Mann and Whitney's test, over several spans, since the choice may just have changed.
        spans = (own[-n_rows:] for n_rows in (*_SPANS, len(own)))
        distance = max(
            np.abs(span.mean(axis=0)).max() / np.sqrt((1 / len(span) + 1 / n_ranked) / 12)
            for span in spans
        )
        is_fair = bool(distance < (_DOUBTFUL if would_ring else _PLAIN))
        return Fairness(self.reference, own[-_ROWS_KEPT:].copy()), is_fair
