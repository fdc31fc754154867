"""Scores that come with the names of their labels: records, pairs, or plain tags."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._contracts.exceptions import GuaranteeError, LabelsureWarning
from labelsure._inputs.pairing import Header, order_by_name, shown
from labelsure._inputs.tables import as_csr, numbered
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Data

SHAPE = (
    'With estimator="precomputed", X holds one probability per row and label. Write a table, or '
    'a list with an entry for each row, such as [{"cat": 0.9, "dog": 0.2}, {"dog": 0.7}].'
)
_LISTS = list, tuple, set, frozenset, np.ndarray


@attrs.frozen(eq=False)
class Detections:
    """Each row's scores for only some labels. The others count as 0."""

    rows: list[dict[str, Any]]
    columns: list[str]

    def table(self, labels: Sequence[str]) -> sparse.csr_array:
        place = dict(zip(self.columns, map(Header(labels).find, self.columns), strict=True))
        if new := [name for name, j in place.items() if j is None]:
            fault = f"X scores {shown(new)}, and the labels are {shown(labels)}. Rename any that is"
            if len(new) == len(place):
                raise GuaranteeError(f"{fault} spelt otherwise, or fit again with label_names=.")
            warn(f"{fault} spelt otherwise. As it is, they are left out.", LabelsureWarning)
        rows = [{place[n]: p for n, p in row.items() if place[n] is not None} for row in self.rows]
        scores = np.fromiter(chain(*map(dict.values, rows)), dtype=np.float64)
        parts = scores, np.fromiter(chain(*rows), dtype=np.int64), np.cumsum([0, *map(len, rows)])
        return as_csr(sparse.csr_array(parts, shape=(len(rows), len(labels))))


def are_records(cells: list[Data]) -> bool:
    """Judged by the first row that holds anything."""
    first: Data = next((own for own in cells if not isinstance(own, list | tuple | set) or own), {})
    if isinstance(first, _LISTS) and getattr(first, "ndim", None) != 0:
        first = next(iter(first), "")
        is_pair = isinstance(first, list | tuple) and len(first) == 2
        is_numbered = is_pair and type(first) is tuple and list(map(type, first)) == [int, float]
        return is_numbered or isinstance(first[0] if is_pair else first, str | Mapping)
    return isinstance(first, Mapping)


def _scores_in(row: Data) -> dict[str, Any]:
    if isinstance(row, Mapping):  # A zero-shot pipeline gives two lists.
        is_split = {"labels", "scores"} <= set(row)
        row = list(zip(row["labels"], row["scores"], strict=True) if is_split else row.items())
    if not isinstance(row, str) and all(isinstance(tag, str) for tag in row):
        return dict.fromkeys(row, 1.0)
    pairs = [(own["label"], own["score"]) if isinstance(own, Mapping) else own for own in row]
    scores = {str(label): float(score) for label, score in pairs}
    if len(scores) < len(pairs):
        raise ValueError("it scores a label twice, so keep the highest score of each")
    return scores


def from_records(cells: list[Data], index: pd.Index | None, labels: tuple[str, ...]) -> Data:
    """A data frame if every row scores every label, and otherwise `Detections`."""
    if all(isinstance(row, Mapping) and set(row) == {"label", "score"} for row in cells):
        is_one_text = len({str(row["label"]) for row in cells}) == len(cells) == len(labels)
        cells = [cells] if is_one_text and index is None else [[row] for row in cells]
    rows: list[dict[str, Any]] = []
    try:
        for cell in cells:
            rows.append(_scores_in(cell))
    except (KeyError, TypeError, ValueError) as error:
        fault = f"a record has no key {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"Row {len(rows)} of X cannot be read: {fault}. {SHAPE}") from None
    names = list(dict.fromkeys(chain(*rows)))
    if len(names) < len(labels) or any(len(row) < len(names) for row in rows):
        return Detections(rows, sorted(names))
    frame = pd.DataFrame(rows, index)
    if order := order_by_name(names, labels) or order_by_name(names, numbered(len(labels))):
        return frame.iloc[:, order]
    # A pipeline lists labels in order of score, which says nothing about the columns of Y.
    if len({tuple(row) for row in rows}) > 1 and set(names).isdisjoint(labels):
        raise ValueError(
            f"X scores {shown(names)} in no fixed order, and the labels are {shown(labels)}. "
            "Name the columns of Y alike, with label_names=."
        )
    return frame
