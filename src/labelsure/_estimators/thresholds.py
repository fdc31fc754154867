"""A model's thresholds as a table that says how it is to be used."""

import numpy as np
import pandas as pd

from labelsure._calibration.bands import band_names
from labelsure._calibration.strata import Strata
from labelsure._estimators.kind import AnswerKind, Thresholded
from labelsure._inputs.precision import before_rounding
from labelsure._tables.shapes import Levels
from labelsure._training.training import Source


def threshold_table(
    kind: AnswerKind, calibration: Strata, source: Source, significance: Levels
) -> pd.DataFrame:
    if not isinstance(kind, Thresholded):
        raise ValueError(
            "No table of thresholds gives these answers: they depend on all of a row's "
            "probabilities together. Ship the model file, or use RiskController or "
            "VerdictClassifier."
        )
    columns = kind.table(assignment := calibration.each_once(), significance)
    if source.recalibrator or source.ancestry:
        columns["applies_to"] = np.array("predict_proba, not the raw scores")
    else:
        for name in columns.keys() - {"between"}:
            columns[name] = before_rounding(
                columns[name], source.rounding, name != "absent_at_most"
            )
    if calibration.edges is not None:
        tops = dict(zip(band_names(calibration.edges), [*calibration.edges, np.inf], strict=True))
        columns["entropy_up_to"] = np.c_[
            [tops.get(str(name), np.inf) for name in assignment.strata]
        ]
    if calibration.edges is not None or calibration.n_columns:
        steps = ["a row gets the safest of its lines", *np.ravel(columns.get("then", []))]
        columns["then"] = np.array(", and ".join(steps))
    index = pd.Index(kind.label_names, name="label")
    if assignment.strata != [None]:
        strata = ["all rows" if name is None else name for name in assignment.strata]
        index = pd.MultiIndex.from_product([strata, index], names=["stratum", "label"])
    shape = len(assignment.strata), len(kind.label_names)
    return pd.DataFrame({k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()}, index)
