"""The few numbers per row that the monitor watches. Each depends on its own row alone."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from labelsure._tables.cells import as_sparse, in_blocks, packed, row_of_cells, values_at
from labelsure._tables.shapes import Cells, Floats

_MOST_LABEL_SUMS = 16
_OF_OUTPUT = (
    "the expected number of labels",
    "the model's uncertainty",
    "the highest probability",
    "the weight of unlikely labels",
)
MIX = "the mix of labels"
OF_LABELS = ("the answer's nonconformity score", "the model's surprise at the true labels")


def of_output(proba: Cells) -> Floats:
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


def output_names(label_names: Sequence[str]) -> tuple[list[str], list[float]]:
    """Each summary's name, and its share of the false alarms."""
    sums = [
        label_names[j::_MOST_LABEL_SUMS] for j in range(min(len(label_names), _MOST_LABEL_SUMS))
    ]
    names = [f"the probability of {own[0]!r}" if len(own) == 1 else MIX for own in sums]
    shares = [0.5 / len(_OF_OUTPUT)] * len(_OF_OUTPUT) + [0.5 / len(names)] * len(names)
    return [*_OF_OUTPUT, *names], shares


def of_labels(scores: Floats, proba: Cells, Y: Cells) -> Floats:
    true = as_sparse(Y)
    surprise = -np.log(np.maximum(values_at(proba, true).astype(np.float64), 1e-9))
    return np.column_stack([scores, np.bincount(row_of_cells(true), surprise, len(scores))])
