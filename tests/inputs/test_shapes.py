"""Whatever shape a library gives its output, the result is that of the clean array."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from labelsure import ConformalClassifier
from samples import problem

_, Y, P = problem(120, 3)
P = np.vstack([P[1:].round(2), [1, 0, 0.5]])
Y = np.vstack([Y[1:], [1, 0, 0]])
NAMES = ["dog", "cat", "fox"]
TAGS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in Y]


class Tensor:
    """As stubborn as PyTorch's."""

    def __init__(self, values, dtype="torch.bfloat16", needs_gradient=True):
        self.values, self.dtype, self.needs_gradient = values, dtype, needs_gradient

    def detach(self):
        return Tensor(self.values, self.dtype, False)

    def float(self):
        return Tensor(self.values, "torch.float32", self.needs_gradient)

    def numpy(self):
        assert not self.needs_gradient
        assert "bfloat16" not in self.dtype
        return self.values


def ranked(names):
    records = [[{"label": n, "score": p} for n, p in zip(names, row, strict=True)] for row in P]
    return [sorted(row, key=lambda record: -record["score"]) for row in records]


def p_values(X, Y, **options):
    model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(X, Y, **options)
    return model.p_value(X, Y).tolist()


PROBABILITIES = {
    "tensor": Tensor(P),
    "batches": np.array_split(P, 7),
    "equal batches": [Tensor(batch) for batch in np.split(P, 3)],
    "batches of one": list(P[:, None]),
    "series of vectors": pd.Series(list(P)),
    "frame of vectors": pd.DataFrame({"scores": P.tolist()}),
    "polars vectors": pl.Series(P.tolist()),
    "arrow vectors": pa.array(P.tolist()),
    "arrow table": pa.table(dict(zip(NAMES, P.T, strict=True))),
    "pairs": np.stack([1 - P, P], axis=2),
    "forest": [np.c_[1 - p, p] for p in P.T],
    "pipeline": ranked(NAMES),
    "numbered pipeline": ranked(["LABEL_0", "LABEL_1", "LABEL_2"]),
    "mappings": [dict(zip(NAMES, row, strict=True)) for row in P],
    "rounded past 1": np.where(P == 1, 1.00001, P),
}
LABELS = {
    "tags": TAGS,
    "sets": list(map(set, TAGS)),
    "series": pd.Series(TAGS),
    "arrow tags": pa.array(TAGS),
    "arrow table": pa.table(dict(zip(NAMES[::-1], Y.T[::-1], strict=True))),
    "numbers": [np.flatnonzero(row).tolist() for row in Y],
    "batches": np.array_split(Y, 7),
    "tensor": Tensor(Y),
    "column of rows": pd.Series(list(Y)),
    "nothing masked": np.ma.masked_array(Y),
}


@pytest.mark.parametrize("X", PROBABILITIES.values(), ids=PROBABILITIES)
def test_probabilities(X):
    assert p_values(X, Y, label_names=NAMES) == p_values(P, Y)


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels(labels):
    assert p_values(P, labels, label_names=NAMES) == p_values(P, Y)


def test_tags_take_their_order_from_the_probabilities_or_else_the_alphabet():
    assert p_values(pd.DataFrame(P, columns=NAMES).add_prefix("p_"), TAGS) == p_values(P, Y)
    assert p_values(ranked(NAMES), TAGS) == p_values(P[:, [1, 0, 2]], TAGS) == p_values(P, Y)


@pytest.mark.parametrize(
    ("X", "labels", "cure"),
    [
        (ranked(NAMES), Y, "in no fixed order.*label_names="),
        (Tensor(6 * P - 3), Y, r"logits.*expit\(X\), or X.sigmoid"),
    ],
)
def test_what_is_ambiguous_is_refused(X, labels, cure):
    with pytest.raises(ValueError, match=cure):
        p_values(X, labels)


def test_a_tag_that_fit_never_saw_is_refused():
    model = ConformalClassifier("precomputed", "euclidean").fit(P, TAGS, label_names=NAMES)
    with pytest.raises(ValueError, match="the tags 'emu'"):
        model.p_value(P[:1], [["emu", "cat"]])
