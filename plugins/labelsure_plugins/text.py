"""The `text` classifier."""

import unicodedata
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

from labelsure.typing import Floats, Ints
from labelsure_plugins._shapes import Data, Reals

# Chinese, Japanese and Thai put no spaces between words, so there each character is one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_TOKEN = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+[+#]*"
_MOST_WEIGHTS = 1 << 24
_STEPS = 200_000
_MOST_TERMS = 1 << 17
_ROWS_TO_DROP_RARE_TERMS = 1000


@attrs.define(slots=False, eq=False, repr=False)
class Text(BaseEstimator):
    """TF-IDF of words and word pairs, and a logistic regression per label. It stays sparse.

    X is a list of texts, or a table. Each column of text gets its own vocabulary, and columns of
    numbers are standardised. The commonest terms are kept: 131,072 at most, and fewer past 128
    labels.

    Parameters
    ----------
    C : float, default=30.0
        The inverse of the ridge penalty.

    Examples
    --------
    >>> tagger = Text().fit(["oil prices rose", "a poor wheat harvest"], np.eye(2, dtype=int))
    >>> tagger.predict_proba(["oil rose"]) > 0.5
    array([[ True, False]])
    """

    C: float = 30.0

    terms_: list[list[str] | None] = attrs.field(init=False)
    scales_: list[Floats] = attrs.field(init=False)
    weights_: Reals = attrs.field(init=False)
    intercepts_: Floats = attrs.field(init=False)

    def fit(self, X: Data, Y: Ints, sample_weight: Floats | None = None) -> Self:
        columns, Y = _columns(X), np.asarray(Y)
        n_texts = sum(column.dtype == object for column in columns)
        most = max(1, min(_MOST_TERMS, _MOST_WEIGHTS // Y.shape[1]) // max(1, n_texts))
        self.terms_, self.scales_, blocks = [], [], []
        for column in columns:
            if column.dtype != object:
                known = column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1)
                spread = (known.std() or 1) * 2 * np.sqrt(len(columns) - n_texts)
                self.terms_.append(None)
                self.scales_.append(np.array([known.mean(), spread]))
                blocks.append(_standardised(column, self.scales_[-1]))
                continue
            counter = _counter(max_features=most, min_df=1 + (len(Y) >= _ROWS_TO_DROP_RARE_TERMS))
            try:
                counts = counter.fit_transform(texts := list(map(_folded, column)))
            except ValueError:  # The column has no word.
                counts = (counter := _counter(vocabulary=[""])).transform(texts)
            rows_with = np.bincount(counts.indices, minlength=counts.shape[1])
            self.terms_.append(counter.get_feature_names_out().tolist())
            self.scales_.append(1 + np.log((1 + len(Y)) / (1 + rows_with)))
            blocks.append(_tf_idf(counts, self.scales_[-1]))
        features = sparse.hstack(blocks, format="csr")

        self.weights_ = np.zeros((features.shape[1], Y.shape[1]), dtype=np.float32)
        self.intercepts_ = logit((Y.sum(axis=0) + 0.5) / (len(Y) + 1))
        # Not liblinear: it is three times slower here, and its threads share one generator.
        epochs = int(np.clip(_STEPS // len(Y), 5, 200))
        model = SGDClassifier(
            "log_loss", alpha=1 / (self.C * len(Y)), max_iter=epochs, tol=None, random_state=0
        )
        for label in np.flatnonzero(Y.min(axis=0) != Y.max(axis=0)):
            model.fit(features, Y[:, label], sample_weight=sample_weight)
            self.weights_[:, label], self.intercepts_[label] = model.coef_[0], model.intercept_[0]
        return self

    def predict_proba(self, X: Data) -> Floats:
        columns = _columns(X)
        if len(columns) != len(self.terms_):
            raise ValueError(f"X has {len(columns)} columns, and fit had {len(self.terms_)}.")
        blocks = [
            _standardised(column, scale)
            if terms is None
            else _tf_idf(_counter(vocabulary=terms).transform(map(_folded, column)), scale)
            for column, terms, scale in zip(columns, self.terms_, self.scales_, strict=True)
        ]
        features = sparse.hstack(blocks, format="csr").astype(np.float32)
        return np.asarray(expit(features @ self.weights_ + self.intercepts_))


def _columns(X: Data) -> list[Any]:
    """Each as floats, or else as objects."""
    if not hasattr(X, "iloc"):
        X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=object)
    columns = (column for _, column in pd.DataFrame(X).infer_objects().items())
    return [
        column.to_numpy(float if column.dtype.kind in "biuf" else object, na_value=np.nan)
        for column in columns
    ]


def _folded(cell: object) -> str:
    return "" if pd.isna(cell) else unicodedata.normalize("NFKC", str(cell)).casefold()


def _counter(**options: object) -> CountVectorizer:
    return CountVectorizer(ngram_range=(1, 2), token_pattern=_TOKEN, lowercase=False, **options)


def _tf_idf(counts: sparse.csr_matrix, idf: Floats) -> sparse.csr_matrix:
    weighted = counts.astype(np.float64)
    weighted.data = (1 + np.log(weighted.data)) * idf[weighted.indices]
    return normalize(weighted, copy=False)


def _standardised(column: Floats, scale: Floats) -> sparse.csr_matrix:
    values = (column.astype(np.float64) - scale[0]) / scale[1]
    return sparse.csr_matrix(np.where(np.isfinite(values), values, 0)[:, None])
