"""Choosing the rows that a person labels at random, so that the same rows get the same flags.

Each row has a key: its group, else its identifier, else its scores. It is flagged if a salted hash
of that key is low. Equal keys would share one flag, which is no fair sample, so a row whose key has
occurred before takes the digest of all the rows up to it.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._data.difficulty import QUANTILE_SHARES
from labelsure._data.fingerprints import score_digests
from labelsure._data.keys import Keys, read_keys
from labelsure._estimators.calibrated import Calibrated
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Data

Digests: TypeAlias = NDArray[np.uint64]

# Shorter calls of often equal scores come again as a whole, so their content cannot stand for luck.
_FEWEST_ROWS_TO_TELL_CALLS_APART = 20
# A score that so many rows have would tilt the sample if they all shared one flag.
_COMMON_SHARE = 0.01
_FEWEST_COMMON_ROWS = 3
# Half of a digest's 64 bits make a row's draw, which is uniform below 2**32.
_DRAW_BITS = 32
# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_SPLITMIX_LAST_SHIFT = 31


class RowKeys(NamedTuple):
    digests: Digests
    has_identifiers: bool  # Or else they are made of the scores alone.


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
            return self._flag_groups(group_keys)
        if self.needs_groups:
            raise GuaranteeError(
                "This model has groups, so spot checks must flag whole groups: single rows would "
                "favour the large ones, and void the next calibration. Pass "
                f"{option('groups')}, or give the rows their column of groups."
            )
        return self._flag_rows(model, self._row_keys(model, X, index))

    def _flag_rows(self, model: Calibrated, row_keys: RowKeys) -> Bools:
        keys = _scrambled(row_keys.digests ^ _text_digests([self.salt]))
        n_rows = len(keys)
        self._n_rows += n_rows

        # An ambiguous key may belong to other rows too, so it cannot be the row's own draw.
        is_ambiguous = self._note_repeats(keys)
        if not row_keys.has_identifiers and _has_common_scores(model):
            if self._n_rows < _FEWEST_ROWS_TO_TELL_CALLS_APART:
                # Nothing tells a retry from a new row with the same scores. Fairness comes first.
                return np.random.default_rng().random(n_rows) < self.share
            is_ambiguous[:] = True

        running_digests = np.cumsum(keys) + np.uint64(self._running_digest)
        self._running_digest = int(running_digests[-1])
        digests = np.where(is_ambiguous, _scrambled(running_digests), keys)
        draws = digests >> np.uint64(_DRAW_BITS)
        return np.asarray(draws < self.share * 2**_DRAW_BITS)

    def _flag_groups(self, groups: Keys) -> Bools:
        """A group is flagged by its name, and so as a whole even if it comes in several calls."""
        digests = _text_digests(self.salt + name for name in groups.names)
        draws = digests.astype(np.uint32)
        return np.asarray(draws[groups.index] < self.share * 2**_DRAW_BITS)

    def _row_keys(self, model: Calibrated, X: Data, index: pd.Index | None) -> RowKeys:
        if index is None:
            return RowKeys(_score_keys(model, X), has_identifiers=False)
        identifiers = _as_texts(index)
        if any(index.names) or not all(map(str.isdecimal, identifiers)):
            return RowKeys(_text_digests(identifiers), has_identifiers=True)

        # Unnamed numbers may be mere positions, which every call has again.
        positions = range(self._n_rows, self._n_rows + len(index))
        if identifiers == list(map(str, positions)):
            return RowKeys(_score_keys(model, X), has_identifiers=False)
        digests = _score_keys(model, X) + _text_digests(identifiers)
        return RowKeys(digests, has_identifiers=True)

    def _note_repeats(self, keys: Digests) -> Bools:
        """Which keys have occurred before, in this block or an earlier one."""
        distinct, first_rows = np.unique(keys, return_index=True)
        places = np.searchsorted(self._sorted_keys, distinct)
        places_after = np.searchsorted(self._sorted_keys, distinct, side="right")
        is_new = places == places_after
        self._sorted_keys = np.insert(self._sorted_keys, places[is_new], distinct[is_new])

        is_repeat = np.ones(len(keys), dtype=bool)
        is_repeat[first_rows[is_new]] = False
        return is_repeat


def _has_common_scores(model: Calibrated) -> bool:
    """Whether many calibration rows tied at one of the quantiles that the model keeps."""
    spread = model.result.mix.get("all labels")
    if spread is None:
        return False
    counts_without_ties = (QUANTILE_SHARES * spread.n_rows).astype(int)
    n_tied = spread.counts - counts_without_ties
    fewest_common = max(_COMMON_SHARE * spread.n_rows, _FEWEST_COMMON_ROWS)
    return bool(n_tied.max() >= fewest_common)


def _score_keys(model: Calibrated, X: Data) -> Digests:
    """The scores count as given and in single precision, so a CSV file changes nothing."""
    X = model.read(X)
    scores = model.source.raw_proba(X) if model.schema.is_scores else model.source.proba(X)
    return score_digests(scores).view(np.uint64)


def _as_texts(index: pd.Index) -> list[str]:
    """Spelt alike whether pandas or a file gave them: 7, 7.0 and 007 are one."""
    levels = []
    for level in range(index.nlevels):
        values = index.get_level_values(level).to_numpy(dtype=object)
        values = np.where(pd.isna(values), "", values)
        keys = read_keys(values, len(index), "index")
        assert keys is not None
        names = [name.lstrip("0") or "0" for name in keys.names]
        levels.append([names[code] for code in keys.index.tolist()])
    return list(map("\0".join, zip(*levels, strict=True)))


def _text_digests(texts: Iterable[str]) -> Digests:
    """The first 64 bits of each text's SHA-256."""
    digests = (hashlib.sha256(text.encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _scrambled(digests: Digests) -> Digests:
    """The last step of SplitMix64, after which similar numbers look unrelated."""
    for shift, factor in _SPLITMIX_ROUNDS:
        mixed = digests ^ (digests >> np.uint64(shift))
        digests = mixed * np.uint64(factor)
    return digests ^ (digests >> np.uint64(_SPLITMIX_LAST_SHIFT))
