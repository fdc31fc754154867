"""Types for the authors of plugins.

`Floats`, `Ints` and `Bools` are NumPy arrays of float64, integers and booleans. Each protocol whose
name starts with "Has" declares one optional member of a component, and `offers` asks for it.
"""

from labelsure._plugins.optional import (
    HasBinary,
    HasConstraints,
    HasDecisionFunction,
    HasFitKnown,
    HasFromCounts,
    HasHierarchy,
    HasLabelsets,
    HasLogProbability,
    HasMeaning,
    HasMeasure,
    HasMissCosts,
    HasMonotone,
    HasNeedsFeatures,
    HasNeedsRows,
    HasOnnxProba,
    HasScoreScale,
    HasScoreTable,
    HasSetLabels,
    HasSettled,
    HasStages,
    HasTrainingScores,
    OnnxGraph,
    offers,
)
from labelsure._tables.shapes import Bools, Floats, Ints

__all__ = [
    "Bools",
    "Floats",
    "HasBinary",
    "HasConstraints",
    "HasDecisionFunction",
    "HasFitKnown",
    "HasFromCounts",
    "HasHierarchy",
    "HasLabelsets",
    "HasLogProbability",
    "HasMeaning",
    "HasMeasure",
    "HasMissCosts",
    "HasMonotone",
    "HasNeedsFeatures",
    "HasNeedsRows",
    "HasOnnxProba",
    "HasScoreScale",
    "HasScoreTable",
    "HasSetLabels",
    "HasSettled",
    "HasStages",
    "HasTrainingScores",
    "Ints",
    "OnnxGraph",
    "offers",
]
