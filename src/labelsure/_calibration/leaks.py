"""Recognising calibration rows that the model was trained on, and test rows that calibrated it."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator

import attrs
import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from labelsure._inputs.keys import Keys
from labelsure._inputs.pairing import column_names
from labelsure._inputs.probabilities import probability_columns, read_probabilities
from labelsure._inputs.rows import Rows
from labelsure._runtime.stored import stored
from labelsure._tables.cells import in_blocks
from labelsure._tables.shapes import Bools, Cells, Data, Ints

_SAMPLE = 256
FEWEST_MATCHES = 5
_FEW_REPEATS = 0.1
_BY_CHANCE = 1e-5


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


def row_digests(rows: Rows) -> Ints:
    if sparse.issparse(rows.Y):
        return score_digests(rows.X) + score_digests(rows.Y)
    return _digests(x + y.tobytes() for x, y in zip(_row_bytes(rows.X), rows.Y, strict=True))


def feature_digests(X: Data) -> Ints:
    return _digests(_row_bytes(X))


def score_digests(proba: Cells, Y: Cells = None) -> Ints:
    """One number per row, whatever the container, and quick at any size."""
    factors = np.random.PCG64(0).random_raw(proba.shape[1]) | np.uint64(1)

    def of_block(p: Cells, y: Cells) -> Cells:
        p = p.astype(np.float32)
        if sparse.issparse(p):
            p.data = p.data.view(np.uint32)
        bits = (p if sparse.issparse(p) else p.view(np.uint32)).astype(np.uint64)
        return bits @ factors + (0 if y is None else y.astype(np.uint64) @ factors)

    return np.asarray(in_blocks(of_block, proba, Y).view(np.int64))


def input_digests(X: Data, label_names: tuple[str, ...], is_scores: bool) -> Ints:
    """Of a model's input. Those of scores survive a CSV file and another order of columns."""
    if not is_scores:
        return feature_digests(X)
    return score_digests(read_probabilities(X, probability_columns(column_names(X), label_names)))


def shared_rows(known: Ints, batch: Ints) -> Bools:
    """Which rows of the batch are among the known ones: none, if chance explains the matches.

    Where different rows happen to be equal, such a pair falls on two sides only so often. A row
    whose digest is common could be either, and goes with its nearest distinctive neighbour.
    """
    index = np.unique(np.concatenate([batch, known]), return_inverse=True)[1]
    own = index[: len(batch)]
    in_all = np.bincount(index)
    in_batch = np.bincount(own, minlength=len(in_all))
    n_split, n_pairs = np.sum((in_all == 2) & (in_batch == 1)), np.sum(in_all == 2)
    chance = 2 * len(batch) * len(known) / len(index) ** 2
    if n_split < FEWEST_MATCHES or bdtrc(n_split - 1, n_pairs, chance) > _BY_CHANCE:
        return np.zeros(len(batch), dtype=bool)
    distinctive = np.flatnonzero((in_batch[own] == 1) & (in_all[own] <= 2))
    nearest = np.searchsorted((distinctive[:-1] + distinctive[1:]) / 2, np.arange(len(batch)))
    return np.asarray(in_all[own[distinctive[nearest]]] == 2)


def group_digests(groups: Keys | None) -> Ints:
    return _digests(map(str.encode, groups.names if groups else ()))


@stored("seen", "total", "sample", "sampled", "groups", "learnt", "unlabelled", "trained")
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
    unlabelled: "Seen | None" = None  # In files of format 2: of the X that trained a classifier.
    trained: Ints | None = None  # The sorted `input_digests` of every row that fit learnt from.

    @classmethod
    def of(cls, digests: Ints, groups: Keys | None, learnt: bool) -> "Seen":
        ranked = np.sort(digests)
        distinct = ranked[np.diff(ranked, prepend=ranked[:1] - 1) != 0]
        sample = distinct[: _SAMPLE * (len(distinct) > (1 - _FEW_REPEATS) * len(digests))].copy()
        sampled = len(sample) / max(len(distinct), 1)
        return cls(int(digests.sum()), sample, sampled, group_digests(groups), learnt)

    @classmethod
    def of_training(
        cls, rows: Rows, label_names: tuple[str, ...], is_scores: bool, learnt: bool
    ) -> "Seen":
        if not learnt:
            return cls.of(np.empty(0, dtype=np.int64), rows.groups, learnt)
        trained = np.sort(input_digests(rows.X, label_names, is_scores))
        return attrs.evolve(cls.of(row_digests(rows), rows.groups, learnt), trained=trained)

    @property
    def has_groups(self) -> bool:
        return len(self.groups) > 0

    def reused(self, digests: Ints, groups: Keys | None) -> str | None:
        """In words, how much of these rows was seen."""
        matches = np.isin(self.sample, digests).sum()
        if digests.sum() == self.total:
            return "the very data"
        many = min(len(self.sample) / 2, 3 * _FEW_REPEATS * self.sampled * len(digests))
        if matches >= max(FEWEST_MATCHES, many):
            return "many rows of the data"
        shared = np.isin(group_digests(groups), self.groups).sum()
        return f"{shared} of the groups" if shared else None

    def trained_on(self, rows: Rows) -> str | None:
        return self.reused(row_digests(rows), rows.groups) if self.learnt else None
