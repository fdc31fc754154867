"""Risk control of each label's own recall or precision, with a threshold for each."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from labelsure._calibration.shortage import SHORTAGES_SHOWN, Shortage
from labelsure._certify.risk.per_label import LabelPrecisions, LabelRecalls
from labelsure._conformal.risk.in_expectation import label_thresholds_in_expectation
from labelsure._conformal.risk.rule import ControlledLabels
from labelsure._data.numbers import read_levels
from labelsure._data.sample import Sample
from labelsure._estimators.rule import PRECISION, RECALL, Handling, Promise
from labelsure._estimators.thresholds import StratumThresholds, warn_of_unscored_labels
from labelsure._estimators.wording import Wording, confidence_phrase, share_kept
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._tables.shapes import Bools, Cells, Floats, Ints

LabelCurves = LabelRecalls | LabelPrecisions

# A loss is recognised by its value on a single label, as [predicted][true]. NaN does not count.
_LOSS_ON_ONE_LABEL: dict[str, list[list[float]]] = {
    RECALL: [[np.nan, 1], [np.nan, 0]],
    PRECISION: [[np.nan, np.nan], [1, 0]],
}


class LabelRisks(ControlledLabels[LabelCurves]):
    @cached_property
    def measure(self) -> str:
        """Which of recall and precision the loss is."""
        for measure, losses in _LOSS_ON_ONE_LABEL.items():
            if np.array_equal(self.loss.on_one_label(), losses, equal_nan=True):
                return measure
        raise ValueError(
            f"per_label=True controls each label's own {RECALL} or {PRECISION}. {self.loss} is "
            "neither on a single label. Use one of those two, or per_label=False."
        )

    @property
    def is_nested(self) -> bool:  # type: ignore[override]
        return self.measure == RECALL

    @property
    def safe_value(self) -> int:
        return 1 if self.measure == RECALL else 0

    @property
    def settings(self) -> dict[str, object]:
        return {"risk": self.risk, "per_label": True}

    def verify(self) -> None:
        self.confidence  # noqa: B018 (It refuses a loss or a guarantee that cannot be given.)

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> LabelCurves:
        if self.measure == RECALL:
            return LabelRecalls.of(proba_of(evidence), rows.Y, float32)
        return LabelPrecisions.of(proba_of(evidence), rows.Y, rows.unknown)

    def thresholds_for(self, calibrator: LabelCurves) -> StratumThresholds:
        levels = read_levels(self.level, self.label_names)
        least_proba = self._least_proba(calibrator, levels)

        short_labels = np.flatnonzero(np.isnan(least_proba))
        least_proba[short_labels] = calibrator.safe_threshold
        n_positives = calibrator.counts
        shortages = [
            self._shortage(label, n_positives[label], levels[label])
            for label in short_labels[:SHORTAGES_SHOWN]
        ]
        return StratumThresholds(-least_proba[np.newaxis], shortages, len(short_labels))

    def _least_proba(self, calibrator: LabelCurves, levels: Floats) -> Floats:
        """(d,), with NaN where the calibration rows cannot show the level."""
        if self.confidence is None:
            assert isinstance(calibrator, LabelRecalls)
            return label_thresholds_in_expectation(calibrator, levels)
        alpha = 1 - self.confidence
        if isinstance(calibrator, LabelRecalls):
            return calibrator.thresholds_with_confidence(levels, alpha)
        return calibrator.thresholds_with_confidence(levels, alpha, self.ancestry)

    def _shortage(self, label: int, n_positives: int, level: float) -> Shortage:
        how_often = "always" if self.measure == RECALL else "never"
        cause = f"its {n_positives:,} calibration positives cannot show the promised {self.measure}"
        return Shortage(
            outcome=f"{self.label_names[label]!r} is {how_often} predicted",
            n_rows=n_positives,
            n_needed=self._rows_needed(level),
            unit="positives",
            otherwise=cause,
        )

    def decide(
        self, evidence: Evidence, index: Ints, thresholds: Floats, withheld: Bools | None
    ) -> Cells:
        proba = proba_of(evidence)
        if sparse.issparse(proba) and thresholds.max() >= 0:
            n_labels = (thresholds >= 0).any(axis=0).sum()
            warn_of_unscored_labels(
                proba,
                f"To keep their recall, {n_labels:,} labels must be predicted even where they have "
                "no score. With sparse scores, use per_label=False.",
            )
        return super().decide(evidence, index, thresholds, withheld)

    def promises(self, answer: Cells, rows: Sample) -> Iterator[Promise]:
        """One for each label that has a row which counts. They are made as they are read."""
        levels = read_levels(self.level, self.label_names)
        cells = Handling.of(answer).label_losses(self.measure, rows).tocsc()

        def promise(label: int) -> Promise:
            column = slice(cells.indptr[label], cells.indptr[label + 1])
            losses = np.full(rows.n_rows, np.nan)
            losses[cells.indices[column]] = cells.data[column] - 1
            return Promise(
                losses,
                levels.item(label),
                by_rank=self.confidence is None,
                calibration_rows=lambda calibrator: calibrator.counts[label],
                about=self.label_names[label],
                confidence=self.confidence,
                is_binary=True,
            )

        counted_labels = np.flatnonzero(np.diff(cells.indptr))
        return map(promise, counted_labels.tolist())

    def wording(self) -> Wording:
        share = share_kept(read_levels(self.level, self.label_names))
        meaning = "have it get it" if self.measure == RECALL else "get it have it"
        statement = (
            f"{confidence_phrase(self.confidence)}, for each label taken alone, at least {share} "
            f"of the rows that {meaning}: its {self.measure}."
        )
        return Wording(statement, self.measure, meaning="", tally="")
