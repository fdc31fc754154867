"""How the audit, the monitor and the command line use any fitted model."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from sklearn.exceptions import NotFittedError

from labelsure._calibration.strata import Assignment
from labelsure._contracts.evidence import Evidence, proba_of
from labelsure._estimators.kind import AnswerKind
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._inputs.rows import Rows

if TYPE_CHECKING:
    from labelsure._estimators.base import CalibratedEstimator


def require_fitted(model: Any) -> None:
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(model).__name__} is not fitted. Call fit(X, Y) first.")


def kind_of(model: "CalibratedEstimator") -> AnswerKind:
    require_fitted(model)
    return model._kind()


def rows_of(model: "CalibratedEstimator", X: Any) -> Any:
    """X in a form that can be sliced by row."""
    return model._read_rows(X)


def labelled_rows(
    model: "CalibratedEstimator", X: Any, Y: Any, strata: Any = None, groups: Any = None
) -> Rows:
    """New rows, as this model reads them."""
    read = model._read_rows(X)
    require_same_order(row_index(X), Y=Y, strata=strata, groups=groups)
    return model._read_labelled(read, Y, strata, groups)


def bare_evidence_of(model: "CalibratedEstimator", X: Any) -> Any:
    """As `evidence_of`, without the probabilities, for which RAkEL asks its classifiers again."""
    return model._evidence(X)


def evidence_of(model: "CalibratedEstimator", X: Any) -> tuple[Any, Any]:
    """What the model's answers are made from, and the label probabilities behind that."""
    if isinstance(evidence := model._evidence(X), Evidence):
        return evidence, proba_of(evidence)
    return evidence, model.source_.proba(model._read_rows(X))


def with_more_labels(model: "CalibratedEstimator", names: Sequence[str]) -> "CalibratedEstimator":
    """A copy that also answers for these labels, which no row that it has seen had a score for."""
    wider = copy.copy(model)
    wider.label_names_ = (*model.label_names_, *names)
    columns = (*model.source_.columns, *names)
    wider.source_ = attrs.evolve(model.source_, label_names=wider.label_names_, columns=columns)
    wider.n_features_in_ = len(columns)
    if hasattr(model, "feature_names_in_"):
        wider.feature_names_in_ = np.array([*model.feature_names_in_, *names], dtype=object)
    return wider


def has_groups(model: "CalibratedEstimator") -> bool:
    seen = model.calibration_.seen if hasattr(model, "calibration_") else None
    return len((seen or model.seen_).groups) > 0


def assignment_of(
    model: "CalibratedEstimator", X: Any, strata: Any, n_rows: int
) -> Assignment[Any]:
    return model._assign(X, strata, n_rows, kind_of(model))


def ask(
    model: "CalibratedEstimator", X: Any, significance: Any, strata: Any, kind: Any = None
) -> Any:
    """Any model's answer. `kind` is its own, or a copy of that with other options."""
    evidence, kind = model._evidence(X), kind or model._kind()
    return kind.answer(evidence, model._assign(X, strata, len(evidence), kind), significance)
