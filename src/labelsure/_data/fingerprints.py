"""Recognising calibration rows that the model was trained on, and test rows that calibrated it.

A model's file must not tell whether any one row or group was among those that it saw. So it keeps
their digests only as `Bits`, and a binomial test shows when many rows come back.
"""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from typing import Protocol

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import bdtrc

from labelsure._data.any_scores import read_for_digests
from labelsure._data.keys import Keys
from labelsure._data.pairing import column_names, probability_columns
from labelsure._data.tables import as_csr
from labelsure._runtime.stored import stored
from labelsure._tables.cells import count_rows, row_blocks, stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Data, Ints

# The chance that a test flags new rows, or new groups. An audit makes each test twice.
_ROWS_BY_CHANCE = 1e-4
_GROUPS_BY_CHANCE = 4e-4
_FEWEST_TWINS = 0.01  # Real data has a few equal rows, even if a sample shows none.
_SAME_COUNT = 1 / np.e  # No Poisson count above 0 is likelier than this.
_HIGHEST_DIGEST = 2**63 - 1
SHARE_SET = 0.4  # Of a table's bits. At a half, a tenth of 1,200 would be missed twice as often.

# Files depend on these, so they are no library's to change.
_COUNT_FACTOR = 0x2545F4914F6CDD1D
_SPLITMIX64_STEPS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)


class LabelledRows(Protocol):
    """What is needed here of a `Sample`."""

    @property
    def X(self) -> Data: ...

    @property
    def Y(self) -> Cells: ...

    @property
    def groups(self) -> Keys | None: ...


def score_digests(proba: Cells, Y: Cells = None) -> Ints:
    """One number per row, whatever the container, and quick at any size.

    It is the sum, modulo 2^64, of each cell's bits in single precision times an odd factor.
    """
    factors = np.random.PCG64(0).random_raw(proba.shape[1]) | np.uint64(1)
    parts = []
    for rows in row_blocks(proba):
        with np.errstate(over="ignore"):
            block = proba[rows].astype(np.float32, copy=False)
        bits = stored_cells(block).view(np.uint32).astype(np.uint64)
        digests = with_cells(block, bits) @ factors
        if Y is not None:
            digests = digests + Y[rows].astype(np.uint64) @ factors
        parts.append(digests)
    return np.concatenate(parts).view(np.int64)


def row_digests(X: Data) -> Ints:
    """For any input. Those of numbers survive a CSV file, and another container or precision."""
    table = _as_table(X)
    if getattr(table, "ndim", 0) == 2 and table.dtype.kind in "biuf":
        return score_digests(table)
    return _sha_digests(_row_bytes(table))


def group_digests(groups: Keys | None) -> Ints:
    names = groups.names if groups else ()
    return _sha_digests(map(str.encode, names))


def nearest_of(positions: Ints, n_rows: int) -> Ints:
    """For each row, the nearest of some rising positions."""
    midpoints = (positions[:-1] + positions[1:]) / 2
    return positions[np.searchsorted(midpoints, np.arange(n_rows))]


def _input_digests(X: Data, Y: Cells, key: str, labels: tuple[str, ...]) -> Ints:
    """In the way that `key` names. Only older files have others than "scores" and "numbers"."""
    if key == "scores":
        columns = probability_columns(column_names(X), labels)
        return score_digests(read_for_digests(X, columns))
    if key == "numbers":
        return row_digests(X)
    if key != "labelled":
        return _sha_digests(_row_bytes(_as_table(X)))
    if sparse.issparse(Y):
        return score_digests(X) + score_digests(Y)
    pairs = zip(_row_bytes(X), Y, strict=True)
    return _sha_digests(row + truth.tobytes() for row, truth in pairs)


def _as_table(X: Data) -> Data:
    if sparse.issparse(X):
        return as_csr(X)
    if hasattr(X, "to_numpy"):
        return X.to_numpy()
    return X


def _sha_digests(items: Iterable[bytes]) -> Ints:
    joined = b"".join(hashlib.sha256(item).digest()[:8] for item in items)
    return np.frombuffer(joined, "<i8")


def _row_bytes(X: Data) -> Iterator[bytes]:
    if sparse.issparse(X):
        X = X.tocsr()
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return (X.indices[span].astype("<i8").tobytes() + X.data[span].tobytes() for span in spans)
    rows = _as_table(X)
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        return (row.tobytes() for row in rows)
    return map(_pickled, rows)


def _pickled(row: object) -> bytes:
    try:
        return pickle.dumps(row, protocol=4)
    except Exception:  # Such rows all look alike, and so are never recognised one by one.
        return b""


def _with_counts(distinct: Ints, counts: Ints) -> Ints:
    """A row is known together with how often it occurs, since a common one recurs by nature."""
    return distinct + (counts - 1) * _COUNT_FACTOR


def _are_too_many(hits: Bools, usual_share: float, alpha: float) -> bool:
    """The one-sided binomial test of the null that each is a hit with at most the usual chance."""
    if not hits.any():
        return False
    p_value = bdtrc(hits.sum() - 1, len(hits), usual_share)
    return bool(p_value < alpha)


def _places(digests: Ints, size: int) -> Ints:
    """The bit of each digest in a table of this size, by the last step of SplitMix64."""
    mixed = digests.astype(np.uint64)
    for shift, factor in _SPLITMIX64_STEPS:
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed % np.uint64(size)).astype(np.int64)


def _share_set(bits: Cells) -> float:
    return np.count_nonzero(bits) / len(bits)


@stored("bits", "packed")
@attrs.frozen(eq=False)
class Bits:
    """Remembers a set without telling who is in it: a Bloom filter with one hash, kept crowded.

    A digest of a patient's number can be undone by trying all numbers. Here each digest is hashed
    to one bit. That bit is 1 for every member, but also for 40% of all others. So it proves nothing
    of one item, and only a batch in which far more than 40% land on a 1 shows that it has members.
    """

    packed: NDArray[np.uint8]

    @classmethod
    def of(cls, members: Ints) -> "Bits":
        """Of two tables with the same members, the coarser tells nothing that the finer does not.

        That is because sizes are powers of two, and the padding comes from the table of half the
        size.
        """
        bits: Bools = np.zeros(8 << len(members).bit_length(), dtype=bool)
        bits[_places(members, len(bits))] = True

        # Fold the table in half for as long as that leaves too few bits set.
        while len(members):
            folded = np.logical_or(*bits.reshape(2, -1))
            if _share_set(folded) >= SHARE_SET:
                break
            bits = folded

        # Pad it up to the share, with bits that the next fold would set anyway.
        low, high = bits.reshape(2, -1)
        n_lacking = int(np.ceil(SHARE_SET * len(bits))) - np.count_nonzero(bits)
        padding = np.flatnonzero(low ^ high)[:n_lacking]
        low[padding] = True
        high[padding] = True

        whole_bytes = np.resize(bits, max(len(bits), 8))
        return cls(np.packbits(whole_bytes))

    @classmethod
    def padded(cls, size: int, secret: int) -> "Bits":
        """A table with room for members to come. Who knows the `secret` can undo the padding."""
        bits = np.random.default_rng(secret).random(size) < SHARE_SET
        return cls(np.packbits(bits))

    def including(self, members: Ints) -> "Bits":
        bits = np.unpackbits(self.packed)
        bits[_places(members, len(bits))] = 1
        return Bits(np.packbits(bits))

    def may_hold(self, digests: Ints) -> Bools:
        bits = np.unpackbits(self.packed).view(bool)
        return bits[_places(digests, len(bits))]

    @property
    def share_set(self) -> float:
        return _share_set(np.unpackbits(self.packed))


@stored("seen", "rows", "twins", "groups", "learnt", "key", "labels", "highest")
@attrs.frozen(eq=False)
class RowFingerprints:
    """Some rows and their groups: enough to recognise many of them, and too little to confirm one.

    Attributes
    ----------
    twins : float
        A bound on the share of new rows that equal a row which occurs once here.
    learnt : bool
        Whether fit learnt from the rows. If not, they may calibrate too.
    key, labels
        How training rows are digested.
    highest : int
        Rows with a higher digest are not known.
    """

    rows: Bits
    twins: float
    groups: Bits | None
    learnt: bool
    key: str = "numbers"
    labels: tuple[str, ...] = ()
    highest: int = _HIGHEST_DIGEST

    @classmethod
    def of(cls, digests: Ints, groups: Keys | None, learnt: bool) -> "RowFingerprints":
        distinct, counts = np.unique(digests, return_counts=True)
        row_bits = Bits.of(_with_counts(distinct, counts))

        # Good and Turing's estimate, from the number of pairs plus two standard errors.
        most_pairs = (np.sqrt(np.sum(counts == 2)) + 1) ** 2
        twins = 2 * most_pairs / max(len(digests), 1)

        group_bits = None
        if groups:
            # With no rows to know, the table only records that there were groups.
            group_bits = Bits.of(group_digests(groups if len(digests) else None))
        return cls(row_bits, max(twins, _FEWEST_TWINS), group_bits, learnt)

    @classmethod
    def of_training(
        cls, rows: LabelledRows, label_names: tuple[str, ...], is_scores: bool, learnt: bool
    ) -> "RowFingerprints":
        """Rows are known by their input alone, so that corrected labels do not hide them."""
        if not learnt:
            return cls.of(np.empty(0, dtype=np.int64), rows.groups, learnt)
        if not is_scores:
            return cls.of(row_digests(rows.X), rows.groups, learnt)
        digests = _input_digests(rows.X, None, "scores", label_names)
        seen = cls.of(digests, rows.groups, learnt)
        return attrs.evolve(seen, key="scores", labels=label_names)

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    def reused(self, digests: Ints, groups: Keys | None) -> str | None:
        """In words, how much of these rows was seen, if chance does not explain it."""
        row_hits = self._row_hits(digests)
        if row_hits is not None:
            return "the very data" if row_hits.all() else "many rows of the data"

        group_hits = self._group_hits(groups)
        if group_hits is None or self.groups is None:
            return None
        # Only a new group can find its bit clear, and a known share of the new ones do.
        n_new = np.sum(~group_hits) / (1 - self.groups.share_set)
        return f"about {len(group_hits) - n_new:,.0f} of the groups"

    def calibrated_on(self, proba: Cells, rows: LabelledRows) -> str | None:
        """As `reused`, for a table of calibration rows. Only older files digested their labels."""
        labels = rows.Y if self.key == "labelled" else None
        return self.reused(score_digests(proba, labels), rows.groups)

    def trained_on(self, rows: LabelledRows) -> str | None:
        """As `reused`, for a table of training rows."""
        if not self.learnt:
            return None
        digests = _input_digests(rows.X, rows.Y, self.key, self.labels)
        return self.reused(digests, rows.groups)

    def suspects(self, X: Data, Y: Cells, groups: Keys | None) -> Bools:
        """The rows that may have trained the model, with each group whole.

        There are none unless many did. Then they are those, and a random share of the others.
        """
        suspects = np.zeros(count_rows(X), dtype=bool)
        if not self.learnt:
            return suspects
        group_hits = self._group_hits(groups)
        if group_hits is not None and groups:
            suspects = group_hits[groups.index]

        if Y is None and self.key == "labelled":
            return suspects
        digests = _input_digests(X, Y, self.key, self.labels)
        if self._row_hits(digests[~suspects]) is None:
            return suspects
        return suspects | self._suspect_rows(digests, groups)

    def _suspect_rows(self, digests: Ints, groups: Keys | None) -> Bools:
        """A common row cannot be recognised, so it goes with its nearest neighbour that can."""
        _, first_rows, counts = np.unique(digests, return_index=True, return_counts=True)
        single_rows = np.sort(first_rows[counts == 1])
        if len(single_rows) == 0 or self.highest < _HIGHEST_DIGEST:
            return np.ones(len(digests), dtype=bool)

        hits = self.rows.may_hold(digests[nearest_of(single_rows, len(digests))])
        if groups is None:
            return hits
        first_row_of_group = np.unique(groups.index, return_index=True)[1]
        return hits[first_row_of_group][groups.index]

    def _row_hits(self, digests: Ints) -> Bools | None:
        """Which distinct rows find their bit set, if too many do."""
        distinct, counts = np.unique(digests[digests <= self.highest], return_counts=True)
        hits = self.rows.may_hold(_with_counts(distinct, counts))

        # A new row finds its bit set by chance, or since it occurs as often as an equal old row.
        n_single_twins = min(_SAME_COUNT * np.sum(counts == 1), self.twins * counts.sum())
        n_common_twins = _SAME_COUNT * np.sum(counts > 1)
        by_nature = (n_single_twins + n_common_twins) / max(len(hits), 1)
        by_chance = self.rows.share_set
        usual_share = by_chance + (1 - by_chance) * by_nature
        return hits if _are_too_many(hits, usual_share, _ROWS_BY_CHANCE) else None

    def _group_hits(self, groups: Keys | None) -> Bools | None:
        """Which groups find their bit set, if too many do."""
        if self.groups is None:
            return None
        hits = self.groups.may_hold(group_digests(groups))
        return hits if _are_too_many(hits, self.groups.share_set, _GROUPS_BY_CHANCE) else None
