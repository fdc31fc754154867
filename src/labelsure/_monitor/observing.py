"""The streams that the monitor watches: a few summaries per row, each of that row alone."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from labelsure._data import fingerprints
from labelsure._data.keys import read_keys
from labelsure._data.pairing import require_same_order, row_index
from labelsure._estimators.calibrated import Calibrated
from labelsure._monitor.watch import Summaries
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.cells import as_sparse, in_blocks, packed, row_of_cells, values_at
from labelsure._tables.shapes import Cells, Data, Floats

OUTPUT, LABELS = "output", "labels"
_FEWEST_REFERENCE_ROWS = 20
_MOST_LABEL_SUMS = 16
_OF_OUTPUT = (
    "the expected number of labels",
    "the model's uncertainty",
    "the highest probability",
    "the weight of unlikely labels",
)
MIX = "the mix of labels"
_OF_LABELS = ("the answer's nonconformity score", "the model's surprise at the true labels")


def streams_of(
    model: Calibrated, X: Data, Y: Data, strata: Data, groups: Data
) -> dict[str, Summaries]:
    """The output and, if some rows have them, the labels. Rows are numbered from 0."""
    proba = model.proba(X, evidence := model.evidence(X))
    require_same_order(row_index(X), groups=groups)
    every = np.arange(n_rows := len(evidence))
    strata, groups = model.strata_of(X, strata, n_rows), read_keys(groups, n_rows, "groups")
    if model.calibration:  # Strata are taken just where the answers take them.
        model.calibration.assign(strata, n_rows)
        # Where strata overlap, a new mix of one column's changes the rows within the others'.
        strata = None if model.calibration.n_columns else strata
    group_of = fingerprints.group_digests(groups)[groups.index] if groups else every
    streams = {OUTPUT: Summaries(_of_output(proba), proba, strata, every, group_of)}
    if Y is not None and (rows := model.labelled(X, Y, None, groups).labelled()).n_rows:
        own = proba[known := rows.positions]
        scores = model.rule.scores(evidence.take(known), rows)
        values = _of_labels(scores, own, rows.Y)
        streams[LABELS] = Summaries(
            values, rows.Y, strata and strata.take(known), known, group_of[known]
        )
    return streams


def reference_of(
    model: Calibrated, X: Data, Y: Data, groups: Data, streams: dict[str, Summaries]
) -> dict[str, Summaries]:
    """Without the rows that trained the model, on which it does better than on new ones."""
    keys = read_keys(groups, len(streams[OUTPUT].numbers), "groups")
    truth = None if Y is None else model.labelled(X, Y).Y
    trained = model.seen.suspects(model.read(X), truth, keys)
    kept = {name: own.take(np.flatnonzero(~trained[own.numbers])) for name, own in streams.items()}
    n_left = min(len(np.unique(own.groups)) for own in kept.values())
    if (n_left := n_left if Y is None or LABELS in kept else 0) < _FEWEST_REFERENCE_ROWS:
        need = f"The monitor needs {_FEWEST_REFERENCE_ROWS} reference rows or groups, got {n_left}."
        if not trained.any():
            raise ValueError(need)
        raise GuaranteeError(
            f"{need} The {trained.sum():,} rows that may have trained the model do not count, "
            "since it does better on those than on new rows. Give only held-out rows."
        )
    return kept


def _of_output(proba: Cells) -> Floats:
    """Four of the whole row, and a sum for each few labels, which shows a change in their mix."""
    n_labels = proba.shape[1]
    labels = np.arange(n_labels)
    mix = sparse.csr_array((np.ones(n_labels), (labels, labels % _MOST_LABEL_SUMS)))

    def of_block(block: Cells) -> Floats:
        p, sums = np.ascontiguousarray(packed(block)), block @ mix
        odds = p.max(axis=1) / (1 + 1e-12 - p.max(axis=1))  # These tell 0.99999 from 1.
        whole = p.sum(axis=1), (p * (1 - p)).sum(axis=1), odds, np.sqrt(np.sqrt(p)).sum(axis=1)
        return np.column_stack([*whole, sums.toarray() if sparse.issparse(sums) else sums])

    return np.asarray(in_blocks(of_block, proba))


def names_of(stream: str, label_names: Sequence[str]) -> tuple[list[str], list[float]]:
    """Each summary's name, and its share of the stream's false alarms."""
    if stream == LABELS:
        return list(_OF_LABELS), [0.5, 0.5]
    sums = [
        label_names[j::_MOST_LABEL_SUMS] for j in range(min(len(label_names), _MOST_LABEL_SUMS))
    ]
    names = [f"the probability of {own[0]!r}" if len(own) == 1 else MIX for own in sums]
    shares = [0.5 / len(_OF_OUTPUT)] * len(_OF_OUTPUT) + [0.5 / len(names)] * len(names)
    return [*_OF_OUTPUT, *names], shares


def _of_labels(scores: Floats, proba: Cells, Y: Cells) -> Floats:
    true = as_sparse(Y)
    surprise = -np.log(np.maximum(values_at(proba, true).astype(np.float64), 1e-9))
    return np.column_stack([scores, np.bincount(row_of_cells(true), surprise, len(scores))])
