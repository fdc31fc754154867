"""An author's own rows, as a case to check a component on."""

import numpy as np
from scipy import sparse

from labelsure._data.labels import read_label_names, read_truth
from labelsure._data.pairing import column_names, probability_columns
from labelsure._data.probabilities import read_probabilities
from labelsure._plugins.evidence import Evidence, as_given
from labelsure._tables.shapes import Data
from labelsure.testing._running import QUERY_ROWS
from labelsure.testing._strategies import Case, LabelNames


def read_given_rows(evidence: Evidence | None, Y: Data, label_names: LabelNames) -> Case | None:
    """The rows as a case, or None if none are given. Its X is the features, or else the scores."""
    if evidence is None and Y is None:
        return None
    if not isinstance(evidence, Evidence) or Y is None:
        raise ValueError(
            "To check on your own rows, give both evidence=Evidence(scores, features=...) and "
            "their labels, Y."
        )
    if len(evidence) <= QUERY_ROWS:
        raise ValueError(f"The check needs more than {QUERY_ROWS} rows, got {len(evidence)}.")

    scores = as_given(evidence).scores
    scored_labels = column_names(scores) or evidence.label_names
    names = read_label_names(Y, label_names, scored_labels)
    labels, _ = read_truth(Y, names, len(evidence), "refuse")
    proba = read_probabilities(scores, probability_columns(scored_labels, names))
    if sparse.issparse(proba):
        proba = proba.toarray()
    proba = np.asarray(proba, dtype=np.float64)

    features = evidence.features
    X = proba if features is None else features
    return Case(X, proba, labels.astype(np.int64), names, features)
