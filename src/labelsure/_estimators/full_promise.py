"""A model's guarantee in words, with every condition that weakens it."""

from labelsure._estimators.access import has_groups, kind_of
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.wording import wording_of
from labelsure._tables.shapes import Levels

GROUPED = " Each group counts once, however many rows it has."
_APPROXIMATE = (
    " This promise is approximate: the same rows trained and calibrated the model, out of fold, "
    "and there is no proof for that."
)


def full_promise(model: CalibratedEstimator, significance: Levels) -> str:
    return (
        wording_of(kind_of(model), significance).statement
        + GROUPED * has_groups(model)
        + _APPROXIMATE * model.calibration_.is_approximate
        + " Only tested labels count." * (model.missing_labels == "ignore")
        + f" {model.calibration_.flaw}".rstrip()
    )
