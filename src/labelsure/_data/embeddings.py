"""Features that come beside precomputed scores, as `Evidence(scores, features=...)`.

The two are parted at the door, so that the scores meet every check that they would meet alone.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.pairing import column_names, match_columns, require_same_rows, row_index
from labelsure._data.tables import as_table, cells_of_column, plain, require_rows
from labelsure._plugins.evidence import Evidence, Given, arguments_for_plugins, as_given
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.cells import count_rows, row_of_cells, stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Data

_SHAPE = "Features are a table of numbers, such as embeddings, with a row for each row of scores."


def parted(X: Data) -> Given:
    """The scores and the features of an `Evidence`. Any other X has no features."""
    if isinstance(X, Evidence):
        return as_given(X)
    return Given(X, None)


def with_features(scores: Data, features: Data) -> Data:
    """What `parted` undoes."""
    if features is None:
        return scores
    return Evidence(scores, features=features)


def read_evidence(X: Data, is_scores: bool) -> Given:
    """As `parted`, for an X that the user gave. Nothing in it may go unread."""
    if not isinstance(X, Evidence):
        return Given(X, None)
    if not is_scores:
        raise ValueError(
            'Evidence takes the place of precomputed scores, so it needs estimator="precomputed". '
            "A classifier takes its features as X."
        )
    unread = arguments_for_plugins(X)
    if unread:
        raise ValueError(
            f"This Evidence has {' and '.join(unread)}, which only plugins read. Write it as "
            "Evidence(scores, features=...), and pass any groups or label_names beside it."
        )
    return as_given(X)


def read_features(features: Data, scores: Data, columns: tuple[str, ...] = ()) -> Cells:
    """As a table, which may be sparse or float32. Named columns take the order of `columns`."""
    features = plain(features)
    if isinstance(features, pd.Series | pd.DataFrame):
        features = _with_vectors_spread(features)
    require_same_rows(row_index(scores), features=features)
    table = as_table(features, "features", _SHAPE)

    given_columns = column_names(features)
    if columns and given_columns and given_columns != columns and len(columns) == table.shape[1]:
        table = table[:, match_columns(given_columns, columns, "features")]
    return table


def _with_vectors_spread(features: pd.Series | pd.DataFrame) -> Data:
    """One column with a vector in each cell becomes a table. An empty cell gives a row of NaN."""
    vectors = cells_of_column(features)
    if vectors is None:
        return features
    widths = {len(vector) for vector in vectors if np.ndim(vector)}
    if len(widths) > 1:
        raise ValueError(f"The rows of features differ in length. {_SHAPE}")
    blank = np.full(widths.pop(), np.nan)
    rows = [vector if np.ndim(vector) else blank for vector in vectors]
    return pd.DataFrame(np.array(rows), features.index)


def require_width(features: Cells | None, scores: Data, width: int) -> None:
    """Refuse later rows that lack the features which a model has learnt from."""
    if features is None:
        raise GuaranteeError(
            f"This model learns from {width:,} features beside the scores, and these rows have "
            "none. Give Evidence(scores, features=...) in place of the scores, or --embeddings "
            "FILE at the command line."
        )
    require_rows(count_rows(scores), features.shape[0], "features")
    if features.shape[1] != width:
        raise GuaranteeError(
            f"This model learns from {width:,} features, and these rows have "
            f"{features.shape[1]:,}. Make them in the same way for all rows."
        )


def rows_without_features(features: Cells | None) -> Bools | None:
    """Which rows have NaN or an infinity among their features, or None for no row."""
    if features is None:
        return None
    cells = stored_cells(features)
    # These two find any such cell, and make no table of flags.
    if np.isfinite(cells.min(initial=0)) and np.isfinite(cells.max(initial=0)):
        return None
    if not sparse.issparse(features):
        return np.asarray(~np.isfinite(cells).all(axis=1))
    is_lacking = np.zeros(features.shape[0], dtype=bool)
    is_lacking[row_of_cells(features)[~np.isfinite(cells)]] = True
    return is_lacking


def with_gaps_zeroed(features: Cells) -> Cells:
    """So that no plugin meets NaN. Such a row goes to a person, whatever a plugin makes of it."""
    if rows_without_features(features) is None:
        return features
    cells = np.nan_to_num(stored_cells(features), nan=0, posinf=0, neginf=0)
    return with_cells(features, cells)
