"""A model of top scores meets labels in later rows that its first rows never listed."""

from collections.abc import Sequence

import attrs
import numpy as np

from labelsure._data.pairing import Header, loosely
from labelsure._estimators.base import CalibratedEstimator, calibrated


def take_in_new_labels(
    model: CalibratedEstimator, scored: Sequence[str], true_labels: Sequence[str] = ()
) -> None:
    """Add to the model those of these labels that it lacks, if its rule treats all labels alike."""
    if model.schema_.ancestry or not calibrated(model).rule.table_form().takes_new_labels:
        return
    known = Header(model.label_names_)
    are_all_foreign = bool(scored) and all(known.find(name) is None for name in scored)
    if are_all_foreign:
        return

    # Of two spellings, that of the scores is kept.
    new_names = {}
    for name in (*true_labels, *scored):
        if known.find(name) is None:
            new_names[loosely(name)] = name
    if new_names:
        _add_labels(model, tuple(new_names.values()))


def _add_labels(model: CalibratedEstimator, new_labels: tuple[str, ...]) -> None:
    labels = (*model.label_names_, *new_labels)
    source_columns = (*model.source_.columns, *new_labels)
    schema_columns = model.schema_.columns
    if schema_columns:
        schema_columns += new_labels

    model.source_ = attrs.evolve(model.source_, label_names=labels, columns=source_columns)
    model.schema_ = attrs.evolve(model.schema_, labels=labels, columns=schema_columns)
    model.label_names_ = labels
    model.n_features_in_ = len(source_columns)
    if hasattr(model, "feature_names_in_"):
        model.feature_names_in_ = np.array([*model.feature_names_in_, *new_labels], dtype=object)
