"""Recognising calibration rows that the model was trained on."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._contracts.arrays import Ints
from labelsure._contracts.exceptions import GuaranteeWarning, warn
from labelsure._contracts.stored import stored
from labelsure._inputs.rows import Rows

_SAMPLE = 256
_FEWEST_MATCHES = 5
_FEW_REPEATS = 0.1


def _digests(items: Iterable[bytes]) -> Ints:
    return np.frombuffer(b"".join(hashlib.sha256(item).digest()[:8] for item in items), "<i8")


def _row_bytes(X: Any) -> Iterator[bytes]:
    if sparse.issparse(X):
        X = X.tocsr()
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return (X.indices[span].astype("<i8").tobytes() + X.data[span].tobytes() for span in spans)
    rows = X.to_numpy() if hasattr(X, "to_numpy") else X
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        return (row.tobytes() for row in rows)
    return map(_pickled, rows)


def _pickled(row: Any) -> bytes:
    try:
        return pickle.dumps(row, protocol=4)
    except Exception:  # Such rows all look alike, and so are never recognised one by one.
        return b""


def _row_digests(rows: Rows) -> Ints:
    return _digests(x + y.tobytes() for x, y in zip(_row_bytes(rows.X), rows.Y, strict=True))


def _group_digests(rows: Rows) -> Ints:
    return _digests(map(str.encode, rows.groups.names if rows.groups else ()))


@stored("seen", "total", "sample", "sampled", "groups", "learnt")
@attrs.frozen(eq=False)
class Seen:
    """Digests of what fit was given: enough to recognise it, or to confirm a guess.

    `sample` has the lowest row digests, which are a random share `sampled` of the rows. It is
    empty if rows often repeat, since then a match proves nothing. Unless fit `learnt` from the
    rows, they may calibrate too.
    """

    total: int
    sample: Ints
    sampled: float
    groups: Ints
    learnt: bool

    @classmethod
    def of(cls, given: Rows, trained: Rows, learnt: bool) -> "Seen":
        rows = _row_digests(given)
        distinct = np.unique(rows)
        sample = distinct[: _SAMPLE * (len(distinct) > (1 - _FEW_REPEATS) * len(rows))].copy()
        sampled = len(sample) / len(distinct)
        return cls(int(rows.sum()), sample, sampled, _group_digests(trained), learnt)

    def warn_of_reuse(self, given: Rows) -> bool:
        rows = _row_digests(given)
        matches = np.isin(self.sample, rows).sum()
        if rows.sum() == self.total:
            reused = "the very data that fit trained on"
        elif matches >= max(_FEWEST_MATCHES, 3 * _FEW_REPEATS * self.sampled * len(rows)):
            reused = "many rows of the data that fit trained on"
        elif shared := np.isin(_group_digests(given), self.groups).sum():
            reused = f"{shared} of the groups that fit trained on"
        else:
            return False
        warn(
            f"calibrate was given {reused}, so the guarantee does not hold. "
            "Calibrate on rows that the model has never seen.",
            GuaranteeWarning,
        )
        return True
