"""Choosing the rows that a person labels at random, so that the same rows get the same flags.

Each row has a key: its group, else its identifier, else its scores. It is flagged if a salted hash
of that key is low. Equal keys would share one flag, which is no fair sample, so a row whose key has
occurred before takes the digest of all the rows up to it.
"""

import hashlib
from collections.abc import Iterable
from typing import TypeAlias

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._data.difficulty import QUANTILE_SHARES
from labelsure._data.fingerprints import score_digests
from labelsure._data.keys import Keys, read_keys
from labelsure._estimators.calibrated import Calibrated
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Bools, Data

Digests: TypeAlias = NDArray[np.uint64]

# Shorter calls of often equal scores come again as a whole, so their content cannot stand for luck.
_FEWEST_ROWS_TO_TELL_CALLS_APART = 20
# A score that so many rows have would tilt the sample if they all shared one flag.
_COMMON_SHARE = 0.01
_FEWEST_COMMON_ROWS = 3


@attrs.define(eq=False)
class SpotChecker:
    """It flags the rows of one call or file, which may come in several blocks."""

    share: float
    salt: str
    needs_groups: bool
    _n_rows: int = attrs.field(default=0, init=False)
    _running_digest: int = attrs.field(default=0, init=False)
    _sorted_keys: Digests = attrs.field(factory=lambda: np.empty(0, np.uint64), init=False)

    def flags(
        self, model: Calibrated, X: Data, n_rows: int, index: pd.Index | None, groups: Data
    ) -> Bools:
        """For the next block of rows. `index` holds their identifiers, if they have any."""
        group_keys = read_keys(groups, n_rows, "groups")
        if group_keys is not None:
            return self._of_groups(group_keys)
        if self.needs_groups:
            raise GuaranteeError(
                "This model has groups, so spot checks must flag whole groups: single rows would "
                "favour the large ones, and void the next calibration. Pass groups= (--groups), or "
                "give the rows their column of groups."
            )
        keys, are_identified = self._row_keys(model, X, index)
        keys = _scrambled(keys ^ _text_digests([self.salt]))
        is_ambiguous = self._note_repeats(keys)
        self._n_rows += n_rows
        if not are_identified and _has_common_scores(model):
            if self._n_rows < _FEWEST_ROWS_TO_TELL_CALLS_APART:
                # Nothing tells a retry from a new row with the same scores. Fairness comes first.
                return np.random.default_rng().random(n_rows) < self.share
            is_ambiguous[:] = True

        running_digests = np.cumsum(keys) + np.uint64(self._running_digest)
        self._running_digest = int(running_digests[-1])
        draws = np.where(is_ambiguous, _scrambled(running_digests), keys)
        return np.asarray((draws >> np.uint64(32)) < self.share * 2**32)

    def _of_groups(self, groups: Keys) -> Bools:
        """A group is flagged by its name, and so as a whole even if it comes in several calls."""
        digests = _text_digests(self.salt + name for name in groups.names)
        draws = digests.astype(np.uint32)
        return np.asarray(draws[groups.index] < self.share * 2**32)

    def _row_keys(self, model: Calibrated, X: Data, index: pd.Index | None) -> tuple[Digests, bool]:
        """Each row's key, and whether an identifier is part of it."""
        if index is None:
            return _score_keys(model, X), False
        identifiers = _as_texts(index)
        if any(index.names) or not all(map(str.isdecimal, identifiers)):
            return _text_digests(identifiers), True
        # Unnamed numbers may be mere positions, which every call has again.
        positions = range(self._n_rows, self._n_rows + len(index))
        if identifiers == list(map(str, positions)):
            return _score_keys(model, X), False
        return _score_keys(model, X) + _text_digests(identifiers), True

    def _note_repeats(self, keys: Digests) -> Bools:
        """Which keys have occurred before, in this block or an earlier one."""
        distinct, first_rows = np.unique(keys, return_index=True)
        places = np.searchsorted(self._sorted_keys, distinct)
        is_new = places == np.searchsorted(self._sorted_keys, distinct, side="right")
        self._sorted_keys = np.insert(self._sorted_keys, places[is_new], distinct[is_new])
        is_repeat = np.ones(len(keys), dtype=bool)
        is_repeat[first_rows[is_new]] = False
        return is_repeat


def _has_common_scores(model: Calibrated) -> bool:
    """Whether many calibration rows tied at one of the quantiles that the model keeps."""
    spread = model.result.mix.get("all labels")
    if spread is None:
        return False
    n_tied = spread.counts - (QUANTILE_SHARES * spread.n_rows).astype(int)
    return bool(n_tied.max() >= max(_COMMON_SHARE * spread.n_rows, _FEWEST_COMMON_ROWS))


def _score_keys(model: Calibrated, X: Data) -> Digests:
    """The scores count as given and in single precision, so a CSV file changes nothing."""
    scores_of = model.source.raw_proba if model.schema.is_scores else model.source.proba
    return score_digests(scores_of(model.read(X))).view(np.uint64)


def _as_texts(index: pd.Index) -> list[str]:
    """Spelt alike whether pandas or a file gave them: 7, 7.0 and 007 are one."""
    levels = []
    for level in range(index.nlevels):
        values = index.get_level_values(level).to_numpy(dtype=object)
        keys = read_keys(np.where(pd.isna(values), "", values), len(index), "index")
        assert keys is not None
        names = [name.lstrip("0") or "0" for name in keys.names]
        levels.append([names[code] for code in keys.index.tolist()])
    return list(map("\0".join, zip(*levels, strict=True)))


def _text_digests(texts: Iterable[str]) -> Digests:
    digests = (hashlib.sha256(text.encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _scrambled(digests: Digests) -> Digests:
    """The last step of SplitMix64, after which similar numbers look unrelated."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        digests = (digests ^ (digests >> np.uint64(shift))) * np.uint64(factor)
    return digests ^ (digests >> np.uint64(31))
