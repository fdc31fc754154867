"""Two samples as one, for learning from both."""

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.keys import Keys
from labelsure._data.pairing import column_names, probability_columns
from labelsure._data.sample import AnySample, Sample
from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import aligned, as_table
from labelsure._tables.cells import as_sparse, densified
from labelsure._tables.shapes import Cells, Data, Floats


def joined(first: AnySample, other: Sample, is_scores: bool = True) -> AnySample:
    """The rows of `first` and then those of `other`, which must have the same labels and features.

    The result is only for training, and so has no identifiers. The rows of `other` are in a stratum
    of their own, and the two share no group. `is_scores` says whether X holds scores, and not
    a classifier's input.
    """
    if is_scores:
        X = _joined_scores(first, other)
    else:
        X = _joined_inputs(first.X, other.X)

    unknown = None
    if first.unknown is not None or other.unknown is not None:
        unknown = _stacked(_unknown_cells(first), _unknown_cells(other))
    weights = None
    if first.weights is not None or other.weights is not None:
        weights = np.concatenate([_weights(first), _weights(other)])

    features = None
    if first.features is not None:
        features = _stacked(first.features, other.features)

    return attrs.evolve(
        first,
        X=X,
        Y=_stacked(first.Y, other.Y),
        strata=_joined_strata(first, other),
        groups=_joined_groups(first, other),
        unknown=unknown,
        weights=weights,
        x_rows=None,
        identifiers=None,
        features=features,
    )


def scores_in_order(rows: Sample) -> Cells:
    """The scores as they were given, with their columns in the order of the labels."""
    table = as_table(rows.X, "X", SHAPE)
    return aligned(table, column_names(rows.X), _score_columns(rows), "X")


def _score_columns(rows: Sample) -> tuple[str, ...]:
    # A hierarchy may add ancestors, which have no scores.
    n_scored = rows.ancestry.n_given if rows.ancestry else None
    return probability_columns(column_names(rows.X), rows.label_names[:n_scored])


def _joined_scores(first: Sample, other: Sample) -> Data:
    """Under the names that `first` has for its columns, since the model remembers those."""
    first_scores = scores_in_order(first)
    scores = _stacked(first_scores, scores_in_order(other))
    if first_scores.dtype == np.float32:
        # Thresholds are laid out in the precision of the scores that they will meet.
        scores = scores.astype(np.float32, copy=False)
    if not column_names(first.X):
        return scores
    return pd.DataFrame(scores, columns=list(_score_columns(first)), copy=False)


def _joined_inputs(first: Data, other: Data) -> Data:
    if isinstance(first, pd.DataFrame):
        other = pd.DataFrame(other, columns=first.columns)
        return pd.concat([first, other], ignore_index=True)
    if isinstance(first, pd.Series):
        return pd.Series([*first, *other], name=first.name)
    if hasattr(first, "shape"):
        return _stacked(first, other)
    return [*first, *other]


def _stacked(first: Cells, other: Cells) -> Cells:
    """One table below the other. It is sparse if the first is."""
    if sparse.issparse(first):
        other = other if sparse.issparse(other) else as_sparse(np.asarray(other))
        return sparse.csr_array(sparse.vstack([first, other]))
    return np.concatenate([first, densified(other, "Training beside dense rows")])


def _unknown_cells(rows: Sample) -> Cells:
    if rows.unknown is not None:
        return rows.unknown
    if sparse.issparse(rows.Y):
        return sparse.csr_array(rows.Y.shape, dtype=bool)
    return np.zeros(rows.Y.shape, dtype=bool)


def _weights(rows: Sample) -> Floats:
    if rows.weights is None:
        return np.ones(rows.n_rows)
    return rows.weights


def _joined_strata(first: Sample, other: Sample) -> Keys | None:
    if first.strata is None:
        return None
    later_numbers = np.full(other.n_rows, len(first.strata.names))
    numbers = np.concatenate([first.strata.index, later_numbers])
    return Keys((*first.strata.names, "other rows"), numbers)


def _joined_groups(first: Sample, other: Sample) -> Keys | None:
    if first.groups is None or other.groups is None:
        return None
    later_numbers = len(first.groups.names) + other.groups.index
    numbers = np.concatenate([first.groups.index, later_numbers])
    return Keys(first.groups.names + other.groups.names, numbers)
