"""The rows whose predicted label-set can be accepted without review."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from labelsure._calibration.scores import with_float32_margin
from labelsure._calibration.strata import Assignment
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._estimators.access import ask
from labelsure._estimators.kind import AnswerKind, Promise, percent
from labelsure._estimators.label_estimator import LabelEstimator, likelier_labels
from labelsure._estimators.selection.errors import SelectionErrors, doubts
from labelsure._inputs.numbers import read_level, read_tolerance
from labelsure._inputs.rows import Rows
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._tables.cells import in_blocks, packed, without
from labelsure._tables.shapes import Bools, Floats, Ints

_STRATA_SHOWN = 5


@stored("selective")
@attrs.define(slots=False, eq=False, repr=False)
class SelectiveClassifier(LabelEstimator):
    """Selects the rows whose `predict` can be accepted without review.

    Among the selected rows, at most a share `significance` has over `tolerance` wrong labels.

    Parameters
    ----------
    estimator : classifier, str or None, default=None
        As in `ConformalClassifier`. With "precomputed", X holds the (n, d) probabilities.
    tolerance : int, default=0
        The wrong labels that a row may have and still count as right.
    confidence : float or None, default=0.9
        The probability, over calibration sets, that the share is kept. Each row is then judged by
        itself. With None, the expected share within each batch is kept instead: the false
        discovery rate. That selects more, but a row's fate then depends on the rest of its batch.
    empty_only : bool, default=False
        Select only rows with no predicted label, and so clear them as having none.
    calibration_size : float, default=0.25
        The share of rows that `fit` holds out to calibrate on. With 0, call `calibrate`.
    random_state : int, Generator or None, default=None
        Seeds the split and an unseeded classifier.
    recalibrator : str or classifier, default=None
        A second classifier, trained on the first one's out-of-fold probabilities. "stacked" is
        built in. With one, `fit` learns from its rows, so they must not calibrate too.
    missing_labels : {"refuse", "ignore"}, default="refuse"
        With "ignore", NaN in Y is an unknown label, and the guarantee is about the known ones.

    Attributes
    ----------
    label_names_ : tuple of str
        The name of each label.

    References
    ----------
    Angelopoulos et al., 2021, "Learn then test"; Jin and Candès, 2023, "Selection by prediction
    with conformal p-values".

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = SelectiveClassifier("precomputed", random_state=0).fit(P, Y)
    >>> model.select([[0.99, 0.02, 0.01], [0.6, 0.4, 0.5]], significance=0.1)
    array([ True, False])
    """

    estimator: Any = None
    tolerance: int = 0
    confidence: float | None = 0.9
    empty_only: bool = False
    calibration_size: float = 0.25
    random_state: Any = None
    recalibrator: Any = attrs.field(default=None, kw_only=True)
    missing_labels: str = attrs.field(default="refuse", kw_only=True)

    def select(self, X: Any, significance: float = 0.1, *, strata: Any = None) -> Bools:
        """Which rows to accept. If the calibration rows allow none, a warning says why.

        Parameters
        ----------
        X : n rows
            As in `fit`.
        significance : float, default=0.1
            The highest share of wrong rows among the selected.
        strata : array-like of shape (n,), optional
            Needed if the model was calibrated within strata.

        Returns
        -------
        bool array of shape (n,)
        """
        selection: Selection = ask(self, X, significance, strata)
        return selection.selected

    def _kind(self) -> "Selections":
        tolerance = read_tolerance(self.tolerance, len(self.label_names_))
        confidence = None if self.confidence is None else read_level(self.confidence, "confidence")
        return Selections(self.label_names_, tolerance, confidence, bool(self.empty_only))


class Selection(NamedTuple):
    selected: Bools
    proba: Any

    @property
    def labels(self) -> Any:
        return likelier_labels(self.proba)


@attrs.frozen(eq=False)
class Selections(AnswerKind):
    tolerance: int
    confidence: float | None
    empty_only: bool

    measure = "accuracy"
    unit = "reviews"
    meaning = "Accuracy is the share of the accepted rows that keep within that."
    treats_labels_alike = True

    @property
    def settings(self) -> dict[str, Any]:
        return {"tolerance": self.tolerance, "empty_only": self.empty_only}

    @property
    def depends_on_batch(self) -> bool:  # type: ignore[override]
        return self.confidence is None

    def _doubts(self, proba: Any) -> Floats:
        is_barred = self.empty_only and (packed(proba) > 0.5).any(axis=1)
        return np.where(is_barred, np.inf, doubts(proba, self.tolerance))

    def _is_wrong(self, proba: Any, rows: Rows) -> Bools:
        def of_block(p: Any, y: Any, unknown: Any) -> Any:
            return (without(p > 0.5, unknown) != y).sum(axis=1) > self.tolerance

        return np.asarray(in_blocks(of_block, proba, rows.Y, rows.unknown))

    def calibrate(self, evidence: Evidence, rows: Rows, float32: bool) -> SelectionErrors:
        own = in_blocks(self._doubts, proba := proba_of(evidence))
        return SelectionErrors.of(-with_float32_margin(-own, float32), self._is_wrong(proba, rows))

    def answer(self, evidence: Evidence, assignment: Assignment[Any], significance: Any) -> Any:
        level, own = read_level(significance), in_blocks(self._doubts, proba_of(evidence))
        selected, reasons = np.zeros(len(own), dtype=bool), []
        for stratum, rows, errors in assignment:
            if self.confidence is None:
                selected[rows] = errors.select_from_batch(own[rows], level)
                if selected[rows].any():
                    continue
            elif (threshold := errors.threshold(level, self.confidence)) is not None:
                selected[rows] = own[rows] <= threshold
                continue
            if reason := errors.obstacle(level, self.confidence):
                where = "" if stratum is None else f" in stratum {stratum!r}"
                reasons.append(f"No row can be selected{where} at significance={level}: {reason}.")
        if reasons:
            more = len(reasons) - _STRATA_SHOWN
            ending = f" Nor can one in {more} more strata." if more > 0 else ""
            warn(" ".join(reasons[:_STRATA_SHOWN]) + ending, GuaranteeWarning)
        return Selection(selected, proba_of(evidence))

    def promises(self, answer: Selection, rows: Rows, significance: float) -> list[Promise]:
        losses = np.where(answer.selected, self._is_wrong(answer.proba, rows), np.nan)
        share = float(answer.selected.mean())
        return [
            Promise(losses, significance, False, lambda errors: share * errors.n_rows, None, True)
        ]

    def by_label(self, answer: Selection, rows: Rows, losses: Floats) -> tuple[str, Any]:
        cells = super().by_label(answer, rows, np.nan_to_num(losses))[1]
        return "share of rows that are reviewed or right", cells

    def statement(self, significance: float) -> str:
        sureness = (
            f"With {percent(self.confidence)} confidence"
            if self.confidence
            else "On average over batches"
        )
        errors = "label" if self.empty_only else "wrong label"
        errors = (
            f"more than {self.tolerance} {errors}" + "s" * (self.tolerance > 1)
            if self.tolerance
            else f"any {errors}"
        )
        rows = "cleared as having no label" if self.empty_only else "accepted without review"
        return (
            f"{sureness}, at most {percent(significance)} of the rows that are {rows} have "
            f"{errors}. The other rows go to a person."
        )

    def obstacle_to_control(self) -> str:
        return "the share of errors among selected rows is not monotone in the level"

    def sizes(self, answer: Selection) -> tuple[Ints, Bools]:
        return 1 - answer.selected, np.ones(len(answer.selected), dtype=bool)

    def describe_sizes(self, sizes: Ints, complete: Bools) -> str:
        return f"{1 - sizes.mean():.1%} of rows are accepted, and {sizes.mean():.1%} need a review"

    def header(self, answer: Selection) -> list[str]:
        return ["selected", *super().header(answer.proba)]

    def lines(self, answer: Selection) -> Iterator[list[list[Any]]]:
        for selected, lines in zip(
            answer.selected.tolist(), super().lines(answer.labels), strict=True
        ):
            yield [[int(selected), *line] for line in lines]

    def records(self, answer: Selection) -> Iterator[dict[str, Any]]:
        for selected, record in zip(
            answer.selected.tolist(), super().records(answer.labels), strict=True
        ):
            yield {"selected": selected} | record
