"""Verdicts with one promise for the whole row: at most `tolerance` of them are wrong.

A row's nonconformity score is its largest error |y - p| once `tolerance` errors are forgiven. The
threshold is the conformal quantile of those scores, and serves both values of every label. If a
row's score is within it, the true value conforms for all but `tolerance` of the labels.
"""

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.p_values import Calibration
from labelsure._calibration.result import Assignment
from labelsure._calibration.shortage import Shortage
from labelsure._conformal.verdicts.rule import Verdicts
from labelsure._data.labels import read_answers
from labelsure._data.numbers import read_level
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Promise, kth_errors
from labelsure._estimators.table_form import WORDS, TableForm
from labelsure._estimators.thresholds import StratumThresholds, warn_of_unscored_labels
from labelsure._estimators.verdict_thresholds import VERDICT_WORDS
from labelsure._estimators.wording import Wording, share_kept
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._plugins.kinds import RECALIBRATOR
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._stats.ranks import rows_needed
from labelsure._tables.cells import zero_unknown
from labelsure._tables.shapes import Cells, Data, Floats, Ints

# No score counts as less. So the likelier value always conforms, and a looser level or tolerance
# never leaves more undecided.
_LEAST_SCORE = 0.5
_FEWEST_LABELS_TO_ADVISE = 8  # With fewer, a fair model often leaves most undecided too.
_FEWEST_ROWS_TO_ADVISE = 20  # A few hard rows say nothing about the model.


@attrs.frozen(eq=False)
class JointVerdicts(Verdicts[Calibration]):
    tolerance: int = attrs.field(kw_only=True)
    is_recalibrated: bool = attrs.field(kw_only=True)

    @property
    def settings(self) -> dict[str, object]:
        return {"guarantee": "joint", "tolerance": self.tolerance}

    def scores(self, evidence: Evidence, rows: Sample) -> Floats:
        return kth_errors(proba_of(evidence), rows.Y, rows.unknown, self.tolerance)

    def calibrate(self, evidence: Evidence, rows: Sample, float32: bool) -> Calibration:
        scores = np.maximum(self.scores(evidence, rows), _LEAST_SCORE)
        return Calibration.of(scores, float32)

    def thresholds_for(self, calibrator: Calibration) -> StratumThresholds:
        level = read_level(self.level)
        if self.extreme == "safe":
            return _for_both_values(np.inf)
        if self.extreme == "bold":
            return _for_both_values(_LEAST_SCORE)
        if calibrator.lowest_level > level:
            outcome = f"at {option('significance', level)}, the labels are all undecided"
            shortage = Shortage(outcome, calibrator.n_rows, rows_needed(level))
            return _for_both_values(np.inf, shortage)
        return _for_both_values(calibrator.threshold(level))

    def errors_at(self, calibrator: Calibration, thresholds: Floats) -> tuple[float, float]:
        n_missed = int(np.count_nonzero(calibrator.scores > thresholds.max()))
        return n_missed, calibrator.n_rows

    def answer(self, evidence: Evidence, assignment: Assignment) -> Cells:
        proba = proba_of(evidence)
        by_stratum = self.thresholds_by_stratum(assignment)
        is_sparse = sparse.issparse(proba)
        if is_sparse and not self.extreme:
            self._check_stored_scores_suffice(proba, by_stratum, assignment)

        index, thresholds = assignment.safest(self.safest, by_stratum)
        verdicts = self.decide(evidence, index, thresholds, assignment.withheld)
        if not is_sparse and not self.is_recalibrated:
            _advise_recalibrator(verdicts, by_stratum)
        return verdicts

    def _check_stored_scores_suffice(
        self, proba: sparse.csr_array, by_stratum: Floats, assignment: Assignment
    ) -> None:
        """Where a label has no score, "present" has an error of 1, and must not conform."""
        if by_stratum.max() < 1:
            return
        calibration = assignment.calibrators[int(by_stratum[:, 0].argmax())]
        least_level = calibration.p_values(np.ones(1))[0]
        warn_of_unscored_labels(
            proba,
            f"At {option('significance', read_level(self.level))}, even labels with no score are "
            "undecided: these calibration rows and their stored scores allow no level below "
            f"{least_level:.3g}. Raise {option('significance')} or {option('tolerance')}, or keep "
            "more scores per row.",
        )

    def obstacle_to_control(self) -> None:
        return None

    def read_answer(self, answer: Data) -> Cells:
        return read_answers(answer, self.label_names, tuple(WORDS))

    def table_form(self) -> TableForm:
        return attrs.evolve(super().table_form(), takes_new_labels=True)

    def promises(self, answer: Cells, rows: Sample) -> list[Promise]:
        is_broken = _count_wrong_verdicts(answer, rows) > self.tolerance
        return [Promise(is_broken.astype(np.float64), read_level(self.level), by_rank=True)]

    def wording(self) -> Wording:
        if self.tolerance:
            allowed = f"at most {self.tolerance} wrong"
            failure = (
                f"more wrong verdicts than {self.tolerance}. Counting any wrong verdict, "
                "{n_flawed:,} had one."
            )
        else:
            allowed = "no wrong verdict"
            failure = "a wrong verdict."
        return attrs.evolve(
            VERDICT_WORDS,
            statement=f"On average, at least {share_kept(self.level)} of rows have {allowed} among "
            "the tags that are called present or absent. Undecided tags go to a person.",
            tally="Of {n_rows:,} rows, {n_lost:,.0f} had " + failure,
        )


def _for_both_values(threshold: float, *shortages: Shortage) -> StratumThresholds:
    return StratumThresholds(np.full((2, 1), threshold), shortages)


def _count_wrong_verdicts(verdicts: Cells, rows: Sample) -> Ints:
    """(n,), from the cells that are not absent, so that a sparse table stays sparse."""
    is_present = zero_unknown(verdicts > 0, rows.unknown)
    is_undecided = verdicts < 0
    n_hits = (is_present * rows.Y).sum(axis=1)
    n_true_undecided = (is_undecided * rows.Y).sum(axis=1)

    n_false_alarms = is_present.sum(axis=1) - n_hits
    n_misses = rows.Y.sum(axis=1) - n_hits - n_true_undecided
    return np.asarray(n_false_alarms + n_misses)


def _advise_recalibrator(verdicts: Ints, thresholds: Floats) -> None:
    """Warn if most labels are undecided, and the model's probabilities may be the cause."""
    n_rows, n_labels = verdicts.shape
    if n_rows < _FEWEST_ROWS_TO_ADVISE or n_labels < _FEWEST_LABELS_TO_ADVISE:
        return
    if thresholds.max() == np.inf:  # Too few calibration rows are the cause.
        return
    if np.count_nonzero(verdicts < 0) > verdicts.size / 2:
        warn(
            "Most labels are undecided. If 0.5 is not this model's boundary between absent "
            f"and present, {option('recalibrator', RECALIBRATOR)} may decide far more.",
            LabelsureWarning,
        )
