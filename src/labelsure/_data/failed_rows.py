"""The rows that the user's model failed on, which lack some or all of their scores.

Readers write NaN for whatever stands in place of a score. Such a row then travels with scores of
0, so that all arithmetic works, and with a mark that sends it to a person whatever those give.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._data.embeddings import parted, rows_without_features
from labelsure._data.pairing import column_names, quoted_names
from labelsure._data.score_columns import LONG_FORM
from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import as_table
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.cells import either, row_of_cells, stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Data


def failed_rows(X: Data, is_scores: bool) -> Bools | None:
    """Which rows of a model's input cannot be scored, or None for no row.

    This alone decides it. Features beside scores must be whole too. Those of a classifier go to it
    as they are, since some take NaN.
    """
    if not is_scores:
        return None
    scores, features = parted(X)
    return either(_rows_with_nan(as_table(scores, "X", SHAPE)), rows_without_features(features))


def _rows_with_nan(table: Cells) -> Bools | None:
    cells = stored_cells(table)
    # The least value is NaN if any is, and finding it makes no table of flags.
    if not np.isnan(cells.min(initial=0)):
        return None
    if not sparse.issparse(table):
        return np.asarray(np.isnan(cells).any(axis=1))
    has_nan = np.zeros(table.shape[0], dtype=bool)
    has_nan[row_of_cells(table)[np.isnan(cells)]] = True
    return has_nan


def with_failed_rows_zeroed(scores: Cells) -> Cells:
    """With 0 for every score of a row that lacks any."""
    is_failed = _rows_with_nan(scores)
    if is_failed is None:
        return scores
    if sparse.issparse(scores):
        in_failed_row = is_failed[row_of_cells(scores)]
    else:
        in_failed_row = is_failed[:, np.newaxis]
    return with_cells(scores, np.where(in_failed_row, 0, stored_cells(scores)))


def refuse_failed_batch(X: Data, is_failed: Bools | None, labels: Sequence[str]) -> None:
    """Refuse rows that all failed, since the fault then lies in the user's pipeline.

    One row by itself cannot show that, and goes to a person.
    """
    if is_failed is None or len(is_failed) == 1 or not is_failed.all():
        return
    X, features = parted(X)
    lacks_features = rows_without_features(features)
    if lacks_features is not None and lacks_features.all():
        raise ValueError(
            "Every row has NaN or an infinity among its features. Check the step that wrote them, "
            "and leave out any column that is empty."
        )
    table = as_table(X, "X", SHAPE)
    empty_columns = []
    if not sparse.issparse(table):
        names = pd.Index(column_names(X) or labels)
        empty_columns = names[np.isnan(table).all(axis=0)].tolist()

    if 0 < len(empty_columns) < table.shape[1]:
        raise ValueError(
            f"No row has a score for {quoted_names(empty_columns)}: every cell there is empty or "
            "no number. Give that label's probabilities too."
        )
    raise ValueError(
        "Every row lacks some or all of its scores: they are empty or no numbers. Check the step "
        "that wrote them. Where a missing score means a low one, write 0, or "
        f"{LONG_FORM}."
    )


def warn_of_failed_rows(X: Data, is_failed: Bools | None, role: str) -> None:
    """For labelled rows, in which an empty cell may have been meant as a low score."""
    if is_failed is None:
        return
    scores, features = parted(X)
    cure = "Where a missing score means a low one, write 0."
    if rows_without_features(features) is None:
        missing = "Scores"
    elif failed_rows(scores, is_scores=True) is None:
        missing = "Features"
        cure = "Check the step that wrote them."
    else:
        missing = "Scores or features"
    warn(
        f"{missing} are missing for {is_failed.sum():,} of {len(is_failed):,} {role} rows. Such a "
        f"row goes to a person, or gets the safe answer, so it counts as no error. {cure}",
        LabelsureWarning,
    )


def require_scored(is_failed: Bools | None, answer: str) -> None:
    """For an `answer` that cannot leave a row to a person."""
    if is_failed is not None:
        raise ValueError(
            f"Row {int(is_failed.argmax())} of X has a missing score or feature, and {answer} "
            "cannot leave a row to a person. Leave such rows out and have a person label them, or "
            "use a policy from certify, which sends them to review."
        )
