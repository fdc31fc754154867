"""Recognising calibration rows that the model was trained on, and test rows that calibrated it."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import bdtrc

from labelsure._data.keys import Keys
from labelsure._data.pairing import column_names, probability_columns
from labelsure._data.probabilities import read_probabilities
from labelsure._data.sample import Sample
from labelsure._data.tables import as_csr
from labelsure._runtime.stored import stored
from labelsure._tables.cells import count_rows, row_blocks, stored_cells, with_cells
from labelsure._tables.shapes import Bools, Cells, Data, Ints

# The chance that a test flags new rows. An audit makes each test twice.
_ROWS_BY_CHANCE, _GROUPS_BY_CHANCE = 1e-4, 4e-4
_FEWEST_TWINS = 0.01
_SAME_COUNT = 1 / np.e  # No Poisson count above 0 is likelier than this.
_HIGHEST = 2**63 - 1
SHARE_SET = 0.4  # At a half, a tenth of 1,200 would be missed twice as often.


def _digests(items: Iterable[bytes]) -> Ints:
    return np.frombuffer(b"".join(hashlib.sha256(item).digest()[:8] for item in items), "<i8")


def _row_bytes(X: Data) -> Iterator[bytes]:
    if sparse.issparse(X):
        X = X.tocsr()
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return (X.indices[span].astype("<i8").tobytes() + X.data[span].tobytes() for span in spans)
    rows = X.to_numpy() if hasattr(X, "to_numpy") else X
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        return (row.tobytes() for row in rows)
    return map(_pickled, rows)


def _pickled(row: object) -> bytes:
    try:
        return pickle.dumps(row, protocol=4)
    except Exception:  # Such rows all look alike, and so are never recognised one by one.
        return b""


def score_digests(proba: Cells, Y: Cells = None) -> Ints:
    """One number per row, whatever the container, and quick at any size."""
    factors = np.random.PCG64(0).random_raw(proba.shape[1]) | np.uint64(1)

    def of_block(rows: slice) -> Cells:
        with np.errstate(over="ignore"):
            block = proba[rows].astype(np.float32, copy=False)
        digests = with_cells(block, stored_cells(block).view(np.uint32).astype(np.uint64)) @ factors
        return digests if Y is None else digests + Y[rows].astype(np.uint64) @ factors

    return np.concatenate(list(map(of_block, row_blocks(proba)))).view(np.int64)


def _input_digests(X: Data, Y: Cells, key: str, labels: tuple[str, ...]) -> Ints:
    """Those of "scores" and "numbers" survive a CSV file, and another container or precision."""
    if key == "scores":
        return score_digests(read_probabilities(X, probability_columns(column_names(X), labels)))
    if key == "labelled":
        if sparse.issparse(Y):
            return score_digests(X) + score_digests(Y)
        return _digests(x + y.tobytes() for x, y in zip(_row_bytes(X), Y, strict=True))
    table = as_csr(X) if sparse.issparse(X) else X.to_numpy() if hasattr(X, "to_numpy") else X
    is_table = getattr(table, "ndim", 0) == 2 and table.dtype.kind in "biuf"
    return score_digests(table) if key == "numbers" and is_table else _digests(_row_bytes(table))


def group_digests(groups: Keys | None) -> Ints:
    return _digests(map(str.encode, groups.names if groups else ()))


def nearest_of(positions: Ints, n_rows: int) -> Ints:
    """For each row, the nearest of some rising positions."""
    return positions[np.searchsorted((positions[:-1] + positions[1:]) / 2, np.arange(n_rows))]


def _counted(distinct: Ints, counts: Ints) -> Ints:
    """A row is known together with how often it occurs, since a common one recurs by nature."""
    return distinct + (counts - 1) * 0x2545F4914F6CDD1D


def _are_many(hits: Bools, share: float, chance: float) -> bool:
    return bool(hits.any() and bdtrc(hits.sum() - 1, len(hits), share) < chance)


def _places(digests: Ints, size: int) -> Ints:
    """By the last step of SplitMix64. Files depend on it, so it is no library's to change."""
    mixed = digests.astype(np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed % np.uint64(size)).astype(np.int64)


def _share(bits: Cells) -> float:
    return np.count_nonzero(bits) / len(bits)


@stored("bits", "packed")
@attrs.frozen(eq=False)
class Bits:
    """Remembers a set without telling who is in it.

    A digest of a patient's number is undone by trying all numbers. Here a member finds its bit set,
    and so do two in five of everyone else. Only a count over many can show members.
    """

    packed: NDArray[np.uint8]

    @classmethod
    def of(cls, members: Ints) -> "Bits":
        """Sizes are powers of two, and the padding is taken from the table of half the size. So
        of two tables with the same members, the coarser tells nothing that the finer does not."""
        bits: Bools = np.zeros(8 << len(members).bit_length(), dtype=bool)
        bits[_places(members, len(bits))] = True
        while len(members) and _share(half := np.logical_or(*bits.reshape(2, -1))) < SHARE_SET:
            bits = half
        low, high = bits.reshape(2, -1)
        spare = np.flatnonzero(low ^ high)
        spare = spare[: int(np.ceil(SHARE_SET * len(bits))) - np.count_nonzero(bits)]
        low[spare] = high[spare] = True
        return cls(np.packbits(np.resize(bits, max(len(bits), 8))))

    @classmethod
    def padded(cls, size: int, secret: int) -> "Bits":
        """A table with room for members to come. Who knows the `secret` can undo the padding."""
        return cls(np.packbits(np.random.default_rng(secret).random(size) < SHARE_SET))

    def including(self, members: Ints) -> "Bits":
        bits = np.unpackbits(self.packed)
        bits[_places(members, len(bits))] = 1
        return Bits(np.packbits(bits))

    def may_hold(self, digests: Ints) -> Bools:
        bits = np.unpackbits(self.packed).view(bool)
        return bits[_places(digests, len(bits))]

    @property
    def share_set(self) -> float:
        return _share(np.unpackbits(self.packed))


@stored("seen", "rows", "twins", "groups", "learnt", "key", "labels", "highest")
@attrs.frozen(eq=False)
class RowFingerprints:
    """Some rows and their groups: enough to recognise many of them, and too little to confirm one.

    `twins` bounds the share of new rows that equal a row which occurs once here. `key` and `labels`
    say how training rows are digested, and those with a digest above `highest` are not known.
    Unless fit `learnt` from the rows, they may calibrate too.
    """

    rows: Bits
    twins: float
    groups: Bits | None
    learnt: bool
    key: str = "numbers"
    labels: tuple[str, ...] = ()
    highest: int = _HIGHEST

    @classmethod
    def of(cls, digests: Ints, groups: Keys | None, learnt: bool) -> "RowFingerprints":
        distinct, counts = np.unique(digests, return_counts=True)
        # Good and Turing's estimate, from the number of pairs plus two standard errors.
        twins = 2 * (np.sqrt(np.sum(counts == 2)) + 1) ** 2 / max(len(digests), 1)
        known = Bits.of(group_digests(groups if len(digests) else None)) if groups else None
        return cls(Bits.of(_counted(distinct, counts)), max(twins, _FEWEST_TWINS), known, learnt)

    @classmethod
    def of_training(
        cls, rows: Sample, label_names: tuple[str, ...], is_scores: bool, learnt: bool
    ) -> "RowFingerprints":
        """Rows are known by their input alone, so that corrected labels do not hide them."""
        if not learnt:
            return cls.of(np.empty(0, dtype=np.int64), rows.groups, learnt)
        key, labels = ("scores", label_names) if is_scores else ("numbers", ())
        seen = cls.of(_input_digests(rows.X, None, key, labels), rows.groups, learnt)
        return attrs.evolve(seen, key=key, labels=labels)

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    def reused(self, digests: Ints, groups: Keys | None) -> str | None:
        """In words, how much of these rows was seen, if chance does not explain it."""
        if (hits := self._row_hits(digests)) is not None:
            return "the very data" if hits.all() else "many rows of the data"
        if (hits := self._group_hits(groups)) is not None and self.groups:
            n_old = len(hits) - np.sum(~hits) / (1 - self.groups.share_set)
            return f"about {n_old:,.0f} of the groups"
        return None

    def calibrated_on(self, proba: Cells, rows: Sample) -> str | None:
        """As `reused`, for a table of calibration rows. Only older files digested their labels."""
        labels = rows.Y if self.key == "labelled" else None
        return self.reused(score_digests(proba, labels), rows.groups)

    def trained_on(self, rows: Sample) -> str | None:
        if not self.learnt:
            return None
        return self.reused(_input_digests(rows.X, rows.Y, self.key, self.labels), rows.groups)

    def suspects(self, X: Data, Y: Cells, groups: Keys | None) -> Bools:
        """None of these rows, unless many trained the model. Then those, and a random share of the
        others. Groups stay whole, and a row that is common goes with a neighbour that is not."""
        suspects = np.zeros(count_rows(X), dtype=bool)
        if not self.learnt:
            return suspects
        if (hits := self._group_hits(groups)) is not None and groups:
            suspects = hits[groups.index]
        if Y is None and self.key == "labelled":
            return suspects
        digests = _input_digests(X, Y, self.key, self.labels)
        if self._row_hits(digests[~suspects]) is None:
            return suspects
        _, firsts, counts = np.unique(digests, return_index=True, return_counts=True)
        if not len(single := np.sort(firsts[counts == 1])) or self.highest < _HIGHEST:
            return np.ones_like(suspects)
        hits = self.rows.may_hold(digests[nearest_of(single, len(digests))])
        if groups:
            hits = hits[np.unique(groups.index, return_index=True)[1]][groups.index]
        return suspects | hits

    def _row_hits(self, digests: Ints) -> Bools | None:
        """Which distinct rows find their bit set, if too many do."""
        distinct, counts = np.unique(digests[digests <= self.highest], return_counts=True)
        hits, share = self.rows.may_hold(_counted(distinct, counts)), self.rows.share_set
        n_single = min(_SAME_COUNT * np.sum(counts == 1), self.twins * counts.sum())
        by_nature = (n_single + _SAME_COUNT * np.sum(counts > 1)) / max(len(hits), 1)
        return hits if _are_many(hits, share + (1 - share) * by_nature, _ROWS_BY_CHANCE) else None

    def _group_hits(self, groups: Keys | None) -> Bools | None:
        if self.groups is None:
            return None
        hits = self.groups.may_hold(group_digests(groups))
        return hits if _are_many(hits, self.groups.share_set, _GROUPS_BY_CHANCE) else None
