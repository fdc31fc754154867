"""Verdicts with two promises for each label: one on its misses, and one on its false alarms.

This is label-conditional (Mondrian) conformal prediction. The threshold of "present" is the
conformal quantile of the errors |y - p| of the label's positives, and that of "absent" is the
quantile of its negatives' errors.
"""

from collections.abc import Iterator

import attrs
import numpy as np
from numpy.typing import DTypeLike

from labelsure._calibration.shortage import SHORTAGES_SHOWN, Shortage
from labelsure._conformal.verdicts.rule import Verdicts
from labelsure._data.numbers import read_level_pairs
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Promise
from labelsure._estimators.table_form import WORDS
from labelsure._estimators.thresholds import StratumThresholds
from labelsure._estimators.verdict_thresholds import ABSENT, PRESENT, VERDICT_WORDS
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._runtime.stored import stored
from labelsure._stats.ranks import misses_allowed, rows_needed
from labelsure._stats.ties import tie_ceiling, with_float32_margin
from labelsure._tables.cells import row_blocks, take_from_each
from labelsure._tables.shapes import Bools, Floats, Ints

_CLASS_NAMES = {ABSENT: "negatives", PRESENT: "positives"}
# With more cells than this, errors are rounded up to single precision, which halves their memory.
_MOST_DOUBLES = 1 << 23


@stored("label-errors", "errors", "counts")
@attrs.frozen(eq=False)
class LabelErrors:
    """The errors |y - p| of the known calibration cells.

    `counts` is (d, 2), by label and true value. `errors` has an ascending run for each of its
    entries, one after another.
    """

    errors: Floats
    counts: Ints

    @classmethod
    def of(cls, proba: Floats, Y: Ints, unknown: Bools | None, float32: bool) -> "LabelErrors":
        n_positives = Y.sum(axis=0)
        n_negatives = len(Y) - n_positives
        unknown_by_label = None
        if unknown is not None:
            n_negatives = n_negatives - unknown.sum(axis=0)
            unknown_by_label = unknown.T
        counts = np.column_stack([n_negatives, n_positives])

        dtype = np.float32 if Y.size > _MOST_DOUBLES else np.float64
        errors: Floats = np.empty(counts.sum(), dtype)
        start = 0
        for labels in row_blocks(Y.T):
            block_proba, block_truth, block_unknown = take_from_each(
                labels, proba.T, Y.T, unknown_by_label
            )
            runs = _sorted_runs(block_proba, block_truth, block_unknown, float32)
            errors[start : start + len(runs)] = _rounded_up(runs, dtype)
            start += len(runs)
        return cls(errors, counts)

    @property
    def n_rows(self) -> int:
        return int(self.counts[0].sum())

    @property
    def runs(self) -> list[Floats]:
        """Those of all labels' negatives, and then those of their positives."""
        runs = np.split(self.errors.astype(float), self.counts.cumsum()[:-1])
        return runs[ABSENT::2] + runs[PRESENT::2]

    def without_rows(self) -> "LabelErrors":
        return LabelErrors(np.empty(0), np.zeros_like(self.counts))

    def thresholds(self, levels: Floats) -> Floats:
        """(d, 2): the largest error that conforms. It is infinite where the rows are too few."""
        ranks = misses_allowed(self.counts, levels)
        run_ends = self.counts.cumsum().reshape(self.counts.shape)
        positions = run_ends - ranks
        has_rank = ranks > 0
        quantiles = self.errors[positions[has_rank]].astype(np.float64)
        thresholds = np.full(ranks.shape, np.inf)
        thresholds[has_rank] = tie_ceiling(quantiles)
        return thresholds


def _sorted_runs(proba: Floats, Y: Ints, unknown: Bools | None, float32: bool) -> Floats:
    """The runs of `LabelErrors.errors` for some labels, from (labels, n) tables."""
    errors = with_float32_margin(np.abs(Y - proba), float32)
    # The cells that are not in a run become infinite, sort to its end, and are dropped.
    if unknown is not None:
        errors = np.where(unknown, np.inf, errors)
    of_negatives = np.sort(np.where(Y == ABSENT, errors, np.inf))
    of_positives = np.sort(np.where(Y == PRESENT, errors, np.inf))
    padded_runs = np.hstack([of_negatives, of_positives])
    return np.asarray(padded_runs[padded_runs < np.inf])


def _rounded_up(errors: Floats, dtype: DTypeLike) -> Floats:
    rounded = errors.astype(dtype)
    is_lower = rounded < errors
    rounded[is_lower] = np.nextafter(rounded[is_lower], np.inf)
    return rounded


class LabelVerdicts(Verdicts[LabelErrors]):
    @property
    def settings(self) -> dict[str, object]:
        return {"guarantee": "per-label", "tolerance": 0}

    def _levels(self) -> Floats:
        """(d, 2): each label's level for its negatives, and for its positives."""
        return read_level_pairs(self.level, self.label_names)

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> LabelErrors:
        return LabelErrors.of(proba_of(evidence), rows.Y, rows.unknown, float32)

    def thresholds_for(self, calibrator: LabelErrors) -> StratumThresholds:
        levels = self._levels()
        thresholds = calibrator.thresholds(levels)
        short_classes = np.argwhere(thresholds == np.inf)
        shortages = [
            Shortage(
                outcome=f"{self.label_names[label]!r} is never called {WORDS[1 - value]}",
                n_rows=calibrator.counts[label, value],
                n_needed=rows_needed(levels.item(label, value)),
                unit=_CLASS_NAMES[value],
            )
            for label, value in short_classes[:SHORTAGES_SHOWN].tolist()
        ]
        return StratumThresholds(thresholds.T.copy(), shortages, len(short_classes))

    def errors_at(self, calibrator: LabelErrors, thresholds: Floats) -> tuple[float, float]:
        """A verdict is wrong if the true value does not conform, and the other one does."""
        errors = calibrator.errors
        run_lengths = calibrator.counts.ravel()
        of_true_value = np.repeat(thresholds.T.ravel(), run_lengths)
        of_other_value = np.repeat(thresholds[::-1].T.ravel(), run_lengths)
        is_wrong = (errors > of_true_value) & (1 - errors <= of_other_value)
        return int(np.count_nonzero(is_wrong)), len(errors)

    def promises(self, answer: Ints, rows: Sample) -> Iterator[Promise]:
        levels = self._levels()
        for label in range(len(self.label_names)):
            for value in (PRESENT, ABSENT):
                yield self._promise(answer, rows, label, value, levels.item(label, value))

    def _promise(self, answer: Ints, rows: Sample, label: int, value: int, level: float) -> Promise:
        """About the rows in which this label has this true value."""
        is_counted = rows.Y[:, label] == value
        if rows.unknown is not None:
            is_counted &= ~rows.unknown[:, label]
        is_wrong = answer[:, label] == 1 - value
        return Promise(
            losses=np.where(is_counted, is_wrong, np.nan),
            level=level,
            by_rank=True,
            calibration_rows=lambda calibrator: calibrator.counts[label, value],
            about=f"{self.label_names[label]}, {_CLASS_NAMES[value]}",
            counted=_CLASS_NAMES[value],
        )

    def wording(self) -> Wording:
        levels = self._levels()
        of_negatives = share_kept(levels[:, ABSENT])
        of_positives = share_kept(levels[:, PRESENT])
        return attrs.evolve(
            VERDICT_WORDS,
            statement=f"For each label, on average at least {of_positives} of the rows that have "
            f"it are not called absent, and at least {of_negatives} of those that lack it are not "
            "called present.",
            meaning="Those are its positives and its negatives, and coverage is the share of them "
            "that do not get the wrong verdict.",
            tally="",
        )
