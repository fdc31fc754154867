"""The names under which the core's own types are stored. They and their fields are the format."""

from typing import Any

from labelsure._calibration.leaks import Seen
from labelsure._calibration.risks import PrecisionCurve, RecallCurve
from labelsure._calibration.scores import Calibration
from labelsure._contracts.codec import LabelCodec
from labelsure._estimators.classifier import Columnwise
from labelsure._estimators.conformal import ConformalClassifier
from labelsure._estimators.ensemble import Ensemble, Member
from labelsure._estimators.rakel import RakelClassifier
from labelsure._estimators.risk import RiskController
from labelsure._estimators.training import Source
from labelsure._estimators.verdict import VerdictClassifier

FORMAT = "labelsure-model"
VERSION = 1

ESTIMATORS: dict[str, Any] = {
    "conformal": ConformalClassifier,
    "rakel": RakelClassifier,
    "risk": RiskController,
    "verdict": VerdictClassifier,
}
RECORDS: dict[str, Any] = {
    "calibration": Calibration,
    "codec": LabelCodec,
    "columnwise": Columnwise,
    "ensemble": Ensemble,
    "member": Member,
    "precision-curve": PrecisionCurve,
    "recall-curve": RecallCurve,
    "seen": Seen,
    "source": Source,
}
COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class ModelFileError(ValueError):
    """A model cannot be saved, or a file cannot be loaded. The message names the cause."""
