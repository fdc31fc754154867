"""Signs that the calibration rows are not new to the model."""

import hashlib
from collections.abc import Sequence
from typing import Any

import attrs
import joblib
import numpy as np

from labelsure._contracts.arrays import Bools, Ints
from labelsure._contracts.problems import GuaranteeWarning, warn

_FEWEST_ROWS_TO_JUDGE = 20
_PLAUSIBLE_SHARE_WRONG = 0.01


@attrs.frozen(eq=False)
class Seen:
    """Digests of what fit was given: enough to recognise it, not to recover it."""

    data: str
    groups: Ints

    @classmethod
    def of(cls, X: Any, Y: Ints, groups: Sequence[str]) -> "Seen":
        if isinstance(X, np.ndarray):
            X = np.ascontiguousarray(X)
        digests = b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in groups)
        data = joblib.hash((X, np.ascontiguousarray(Y)), hash_name="sha1")
        return cls(data, np.frombuffer(digests, dtype="<i8"))

    def warn_of_reuse(self, X: Any, Y: Ints, groups: Sequence[str]) -> bool:
        given = Seen.of(X, Y, groups)
        if given.data == self.data:
            reused = "the very data that fit trained on"
        elif shared := np.isin(given.groups, self.groups).sum():
            reused = f"{shared} of the groups that fit trained on"
        else:
            return False
        warn(
            f"calibrate was given {reused}, so the guarantee does not hold. "
            "Calibrate on rows that the model has never seen.",
            GuaranteeWarning,
        )
        return True


def warn_if_too_good(wrong_rows: Bools) -> None:
    wrong, n_rows = wrong_rows.sum(), len(wrong_rows)
    if n_rows >= _FEWEST_ROWS_TO_JUDGE and wrong <= _PLAUSIBLE_SHARE_WRONG * n_rows:
        warn(
            f"The calibration errors are implausibly near zero: only {wrong} of {n_rows} rows have "
            "a wrong label. If the classifier was trained on these rows, the guarantee does not "
            "hold. Calibrate on rows that it has never seen.",
            GuaranteeWarning,
        )
