"""Conformal prediction for multi-label classification."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labelsure import datasets, metrics, plots, stages, testing, typing
    from labelsure._contracts.codec import LabelCodec
    from labelsure._contracts.evidence import Evidence
    from labelsure._contracts.hooks import hookimpl
    from labelsure._contracts.members import Members
    from labelsure._contracts.problems import (
        GuaranteeWarning,
        LabelsureWarning,
        PluginError,
        PluginWarning,
        SearchWarning,
    )
    from labelsure._contracts.protocols import (
        Aggregator,
        BaseClassifier,
        JointAggregator,
        LabelSpace,
        NonconformityMeasure,
        VotingAggregator,
    )
    from labelsure._estimators.conformal import ConformalClassifier
    from labelsure._estimators.rakel import RakelClassifier
    from labelsure._estimators.risk import RiskController
    from labelsure._estimators.verdict import VerdictClassifier
    from labelsure._registry.components import make_component
    from labelsure._registry.plugins import PluginList, list_plugins, register, unregister
    from labelsure._reports.audit import audit
    from labelsure._reports.report import Audit
    from labelsure._search.ranking import Ranking
    from labelsure._search.regions import Regions
    from labelsure._search.summary import RegionSummary
    from labelsure._storage.archive import load, save
    from labelsure._storage.schema import ModelFileError

__all__ = [
    "Aggregator",
    "Audit",
    "BaseClassifier",
    "ConformalClassifier",
    "Evidence",
    "GuaranteeWarning",
    "JointAggregator",
    "LabelCodec",
    "LabelSpace",
    "LabelsureWarning",
    "Members",
    "ModelFileError",
    "NonconformityMeasure",
    "PluginError",
    "PluginList",
    "PluginWarning",
    "RakelClassifier",
    "Ranking",
    "RegionSummary",
    "Regions",
    "RiskController",
    "SearchWarning",
    "VerdictClassifier",
    "VotingAggregator",
    "audit",
    "datasets",
    "hookimpl",
    "list_plugins",
    "load",
    "make_component",
    "metrics",
    "plots",
    "register",
    "save",
    "stages",
    "testing",
    "typing",
    "unregister",
]

# Names are imported on first use, because scikit-learn and numba take seconds to load.
_HOMES = {
    "_contracts.codec": ["LabelCodec"],
    "_contracts.evidence": ["Evidence"],
    "_contracts.hooks": ["hookimpl"],
    "_contracts.members": ["Members"],
    "_contracts.problems": [
        "GuaranteeWarning",
        "LabelsureWarning",
        "PluginError",
        "PluginWarning",
        "SearchWarning",
    ],
    "_contracts.protocols": [
        "Aggregator",
        "BaseClassifier",
        "JointAggregator",
        "LabelSpace",
        "NonconformityMeasure",
        "VotingAggregator",
    ],
    "_estimators.conformal": ["ConformalClassifier"],
    "_estimators.rakel": ["RakelClassifier"],
    "_estimators.risk": ["RiskController"],
    "_estimators.verdict": ["VerdictClassifier"],
    "_registry.components": ["make_component"],
    "_registry.plugins": ["PluginList", "list_plugins", "register", "unregister"],
    "_reports.audit": ["audit"],
    "_reports.report": ["Audit"],
    "_search.ranking": ["Ranking"],
    "_search.regions": ["Regions"],
    "_search.summary": ["RegionSummary"],
    "_storage.archive": ["load", "save"],
    "_storage.schema": ["ModelFileError"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"labelsure.{home}"), name)
        if name in __all__:
            return importlib.import_module(f"labelsure.{name}")
        raise AttributeError(f"module 'labelsure' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
