"""A rule's thresholds, as a table that also says how they are to be used."""

import numpy as np
import pandas as pd

from labelsure._calibration.result import CalibrationResult
from labelsure._data.probabilities import before_rounding
from labelsure._estimators.rule import AnyRule
from labelsure._scoring.score_scale import LearntScale
from labelsure._scoring.source import EvidenceSource, ProbabilitySource


def threshold_table(
    rule: AnyRule, calibration: CalibrationResult, source: EvidenceSource
) -> pd.DataFrame:
    """A line for each label, or for each stratum and label."""
    assignment = calibration.each_once()
    strata = assignment.strata
    columns = rule.table(assignment)
    assert isinstance(source, ProbabilitySource)  # The rules of RAkEL have just refused.

    if source.recalibrator or source.ancestry or isinstance(source.scale, LearntScale):
        columns["applies_to"] = np.array("predict_proba, not the raw scores")
    else:
        # The model rounds new scores as the calibration scores were rounded, and its user does not.
        for name in columns.keys() - {"between", "then"}:  # Those two hold words.
            is_floor = name != "absent_at_most"
            columns[name] = before_rounding(columns[name], source.rounding, is_floor)

    if calibration.edges is not None:
        top_of_band = dict(zip(calibration.bands, [*calibration.edges, np.inf], strict=True))
        tops = [top_of_band.get(str(name), np.inf) for name in strata]
        columns["entropy_up_to"] = np.array(tops)[:, np.newaxis]
    if calibration.edges is not None or calibration.n_columns:
        steps = ["a row gets the safest of its lines", *np.ravel(columns.get("then", []))]
        columns["then"] = np.array(", and ".join(steps))

    index = pd.Index(rule.label_names, name="label")
    if strata != [None]:
        titles = ["all rows" if name is None else name for name in strata]
        index = pd.MultiIndex.from_product([titles, index], names=["stratum", "label"])
    shape = len(strata), len(rule.label_names)
    cells = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    return pd.DataFrame(cells, index)
