"""How the audit, the monitor and the command line use any fitted model."""

import copy
from collections.abc import Sequence

import attrs
import numpy as np

from labelsure._calibration.strata import Assignment
from labelsure._estimators.base import CalibratedEstimator, require_fitted
from labelsure._estimators.kind import Answer, AnswerKind, Said, Scored
from labelsure._estimators.verdicts.label_errors import kth_errors
from labelsure._inputs.keys import Keys
from labelsure._inputs.rows import Rows
from labelsure._tables.shapes import Cells, Data, Floats, Levels


def kind_of(model: CalibratedEstimator) -> AnswerKind:
    require_fitted(model)
    return model._kind()


def rows_of(model: CalibratedEstimator, X: Data) -> Data:
    """X in a form that can be sliced by row."""
    return model._read_rows(X)


def labelled_rows(
    model: CalibratedEstimator, X: Data, Y: Data, strata: Data = None, groups: Data = None
) -> Rows:
    """New rows, as this model reads them."""
    return model._labelled_rows(X, Y, strata, groups)


def bare_evidence_of(model: CalibratedEstimator, X: Data) -> Said:
    """As `evidence_of`, without the probabilities, for which RAkEL asks its classifiers again."""
    return model._evidence(X)


def evidence_of(model: CalibratedEstimator, X: Data) -> tuple[Said, Cells]:
    """What the model's answers are made from, and the label probabilities behind that."""
    return model._evidence_and_proba(X)


def scores_of(model: CalibratedEstimator, evidence: Said, proba: Cells, rows: Rows) -> Floats:
    """How strange each labelled row is, whatever the calibration."""
    if isinstance(kind := kind_of(model), Scored):
        return kind.scores(evidence, rows)
    return kth_errors(proba, rows.Y, rows.unknown, 0)


def learns(model: CalibratedEstimator) -> bool:
    """Whether `fit` would learn anything from its rows."""
    return bool(model._learners())


def with_more_labels(model: CalibratedEstimator, names: Sequence[str]) -> CalibratedEstimator:
    """A copy that also answers for these labels, which no row that it has seen had a score for."""
    wider = copy.copy(model)
    wider.label_names_ = (*model.label_names_, *names)
    columns = (*model.source_.columns, *names)
    wider.source_ = attrs.evolve(model.source_, label_names=wider.label_names_, columns=columns)
    own = (*model.schema_.columns, *names) if model.schema_.columns else ()
    wider.schema_ = attrs.evolve(model.schema_, labels=wider.label_names_, columns=own)
    wider.n_features_in_ = len(columns)
    if hasattr(model, "feature_names_in_"):
        wider.feature_names_in_ = np.array([*model.feature_names_in_, *names], dtype=object)
    return wider


def strata_of(model: CalibratedEstimator, X: Data, strata: Data, n_rows: int) -> Keys | None:
    return model._read_strata(X, strata, n_rows)


def require_calibrated(model: CalibratedEstimator) -> None:
    model._calibration(kind_of(model))


def has_groups(model: CalibratedEstimator) -> bool:
    seen = model.calibration_.seen if hasattr(model, "calibration_") else None
    return (seen or model.seen_).has_groups


def assignment_of(model: CalibratedEstimator, X: Data, strata: Data, evidence: Said) -> Assignment:
    return model._assign(X, strata, evidence, kind_of(model))


def ask(
    model: CalibratedEstimator,
    X: Data,
    significance: Levels,
    strata: Data,
    kind: AnswerKind | None = None,
) -> Answer:
    """Any model's answer. `kind` is its own, or a copy of that with other options."""
    evidence, kind = model._evidence(X), kind or model._kind()
    return kind.answer(evidence, model._assign(X, strata, evidence, kind), significance)
