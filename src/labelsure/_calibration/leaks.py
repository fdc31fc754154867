"""Signs that the calibration rows are not new to the model."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.problems import GuaranteeWarning, warn

_FEWEST_ROWS_TO_JUDGE = 20
_PLAUSIBLE_SHARE_WRONG = 0.01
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
    return (pickle.dumps(row, protocol=4) for row in rows)


def _row_digests(X: Any, Y: Ints) -> Ints:
    return _digests(x + y.tobytes() for x, y in zip(_row_bytes(X), Y, strict=True))


@attrs.frozen(eq=False)
class Seen:
    """Digests of what fit was given: enough to recognise it, or to confirm a guess.

    `sample` has the lowest row digests, which are a random share `sampled` of the rows. It is
    empty if rows often repeat, since then a match proves nothing.
    """

    total: int
    sample: Ints
    sampled: float
    groups: Ints

    @classmethod
    def of(cls, X: Any, Y: Ints, groups: Sequence[str]) -> "Seen":
        rows = _row_digests(X, Y)
        distinct = np.unique(rows)
        sample = distinct[: _SAMPLE * (len(distinct) > (1 - _FEW_REPEATS) * len(rows))].copy()
        return cls(
            int(rows.sum()), sample, len(sample) / len(distinct), _digests(map(str.encode, groups))
        )

    def warn_of_reuse(self, X: Any, Y: Ints, groups: Sequence[str]) -> bool:
        rows = _row_digests(X, Y)
        matches = np.isin(self.sample, rows).sum()
        if rows.sum() == self.total:
            reused = "the very data that fit trained on"
        elif matches >= max(_FEWEST_MATCHES, 3 * _FEW_REPEATS * self.sampled * len(rows)):
            reused = "many rows of the data that fit trained on"
        elif shared := np.isin(_digests(map(str.encode, groups)), self.groups).sum():
            reused = f"{shared} of the groups that fit trained on"
        else:
            return False
        warn(
            f"calibrate was given {reused}, so the guarantee does not hold. "
            "Calibrate on rows that the model has never seen.",
            GuaranteeWarning,
        )
        return True


def warn_if_too_good(proba: Floats, Y: Ints) -> None:
    wrong = (np.abs(Y - proba) >= 0.5).any(axis=1).sum()
    if len(Y) >= _FEWEST_ROWS_TO_JUDGE and wrong <= _PLAUSIBLE_SHARE_WRONG * len(Y):
        warn(
            f"The calibration errors are implausibly near zero: only {wrong} of {len(Y)} rows have "
            "a wrong label. If the classifier was trained on these rows, the guarantee does not "
            "hold. Calibrate on rows that it has never seen.",
            GuaranteeWarning,
        )
