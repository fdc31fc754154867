"""Recognising calibration rows that the model was trained on, and test rows that calibrated it."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._inputs.keys import Keys
from labelsure._inputs.rows import Rows
from labelsure._runtime.stored import stored
from labelsure._tables.cells import in_blocks
from labelsure._tables.shapes import Ints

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


def row_digests(rows: Rows) -> Ints:
    return _digests(x + y.tobytes() for x, y in zip(_row_bytes(rows.X), rows.Y, strict=True))


def feature_digests(X: Any) -> Ints:
    return _digests(_row_bytes(X))


def score_digests(proba: Any, Y: Any = None) -> Ints:
    """One number per row, whatever the container, and quick at any size."""
    factors = np.random.PCG64(0).random_raw(proba.shape[1]) | np.uint64(1)

    def of_block(p: Any, y: Any) -> Any:
        p = p.astype(np.float32)
        if sparse.issparse(p):
            p.data = p.data.view(np.uint32)
        bits = (p if sparse.issparse(p) else p.view(np.uint32)).astype(np.uint64)
        return bits @ factors + (0 if y is None else y.astype(np.uint64) @ factors)

    return np.asarray(in_blocks(of_block, proba, Y).view(np.int64))


def group_digests(groups: Keys | None) -> Ints:
    return _digests(map(str.encode, groups.names if groups else ()))


@stored("seen", "total", "sample", "sampled", "groups", "learnt", "unlabelled")
@attrs.frozen(eq=False)
class Seen:
    """Digests of some rows: enough to recognise them, or to confirm a guess.

    `sample` has the lowest row digests, which are a random share `sampled` of the rows. It is
    empty if rows often repeat, since then a match proves nothing. Unless fit `learnt` from the
    rows, they may calibrate too.
    """

    total: int
    sample: Ints
    sampled: float
    groups: Ints
    learnt: bool
    unlabelled: "Seen | None" = None  # Of the X alone on which a classifier was trained.

    @classmethod
    def of(cls, digests: Ints, groups: Keys | None, learnt: bool) -> "Seen":
        ranked = np.sort(digests)
        distinct = ranked[np.diff(ranked, prepend=ranked[:1] - 1) != 0]
        sample = distinct[: _SAMPLE * (len(distinct) > (1 - _FEW_REPEATS) * len(digests))].copy()
        sampled = len(sample) / max(len(distinct), 1)
        return cls(int(digests.sum()), sample, sampled, group_digests(groups), learnt)

    def reused(self, digests: Ints, groups: Keys | None) -> str | None:
        """In words, how much of these rows was seen."""
        matches = np.isin(self.sample, digests).sum()
        if digests.sum() == self.total:
            return "the very data"
        many = min(len(self.sample) / 2, 3 * _FEW_REPEATS * self.sampled * len(digests))
        if matches >= max(_FEWEST_MATCHES, many):
            return "many rows of the data"
        shared = np.isin(group_digests(groups), self.groups).sum()
        return f"{shared} of the groups" if shared else None

    def trained_on(self, rows: Rows) -> str | None:
        is_comparable = self.learnt and not sparse.issparse(rows.Y)
        return self.reused(row_digests(rows), rows.groups) if is_comparable else None
