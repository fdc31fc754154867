"""The `text` classifier."""

import unicodedata
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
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
# A word may end in + or #, as C++ and C# do.
_TOKEN = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+[+#]*"

# The model has a weight for each term and label, so its size is bounded by these.
_MOST_WEIGHTS = 1 << 24
_MOST_TERMS = 1 << 17
# From so many rows on, a term that is in only one of them is dropped.
_ROWS_TO_DROP_RARE_TERMS = 1000

# Gradient descent takes about so many steps per label, within these numbers of passes.
_STEPS = 200_000
_FEWEST_EPOCHS = 5
_MOST_EPOCHS = 200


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

    # For each column, the `terms` and the `scales` of `_FittedColumn`.
    terms_: list[list[str] | None] = attrs.field(init=False)
    scales_: list[Floats] = attrs.field(init=False)
    weights_: Reals = attrs.field(init=False)
    intercepts_: Floats = attrs.field(init=False)

    def fit(self, X: Data, Y: Ints, sample_weight: Floats | None = None) -> Self:
        columns = _columns(X)
        Y = np.asarray(Y)
        features = self._fit_features(columns, n_labels=Y.shape[1])
        self._fit_regressions(features, Y, sample_weight)
        return self

    def predict_proba(self, X: Data) -> Floats:
        columns = _columns(X)
        if len(columns) != len(self.terms_):
            raise ValueError(f"X has {len(columns)} columns, and fit had {len(self.terms_)}.")

        blocks = []
        for column, terms, scales in zip(columns, self.terms_, self.scales_, strict=True):
            if terms is None:
                blocks.append(_standardised(column, scales))
            else:
                counts = _term_counter(vocabulary=terms).transform(map(_normal_text, column))
                blocks.append(_tf_idf(counts, scales))
        features = sparse.hstack(blocks, format="csr").astype(np.float32)
        return np.asarray(expit(features @ self.weights_ + self.intercepts_))

    def _fit_features(self, columns: list[NDArray[Any]], n_labels: int) -> sparse.csr_matrix:
        n_text_columns = sum(column.dtype == object for column in columns)
        n_number_columns = len(columns) - n_text_columns
        most_terms = min(_MOST_TERMS, _MOST_WEIGHTS // n_labels)
        terms_per_column = max(1, most_terms // max(1, n_text_columns))

        fitted_columns = []
        for column in columns:
            if column.dtype == object:
                fitted_columns.append(_fit_texts(column, terms_per_column))
            else:
                fitted_columns.append(_fit_numbers(column, n_number_columns))

        self.terms_ = [column.terms for column in fitted_columns]
        self.scales_ = [column.scales for column in fitted_columns]
        return sparse.hstack([column.features for column in fitted_columns], format="csr")

    def _fit_regressions(
        self, features: sparse.csr_matrix, Y: Ints, sample_weight: Floats | None
    ) -> None:
        # A label that never varies keeps these: no weights, and its smoothed frequency.
        n_rows, n_labels = Y.shape
        frequencies = (Y.sum(axis=0) + 0.5) / (n_rows + 1)
        self.weights_ = np.zeros((features.shape[1], n_labels), dtype=np.float32)
        self.intercepts_ = logit(frequencies)

        # liblinear is three times slower here, and its threads share one random generator.
        n_epochs = int(np.clip(_STEPS // n_rows, _FEWEST_EPOCHS, _MOST_EPOCHS))
        regression = SGDClassifier(
            "log_loss", alpha=1 / (self.C * n_rows), max_iter=n_epochs, tol=None, random_state=0
        )
        varies = Y.min(axis=0) != Y.max(axis=0)
        for label in np.flatnonzero(varies):
            regression.fit(features, Y[:, label], sample_weight=sample_weight)
            self.weights_[:, label] = regression.coef_[0]
            self.intercepts_[label] = regression.intercept_[0]


class _FittedColumn(NamedTuple):
    terms: list[str] | None  # None for a column of numbers
    scales: Floats  # each term's inverse document frequency, or the numbers' centre and spread
    features: sparse.csr_matrix  # of the training rows


def _fit_texts(column: NDArray[Any], most_terms: int) -> _FittedColumn:
    texts = [_normal_text(cell) for cell in column]
    n_rows = len(texts)
    fewest_rows_per_term = 2 if n_rows >= _ROWS_TO_DROP_RARE_TERMS else 1
    counter = _term_counter(max_features=most_terms, min_df=fewest_rows_per_term)
    try:
        counts = counter.fit_transform(texts)
    except ValueError:
        # The column has no word. A vocabulary cannot be empty, so it gets a term that never occurs.
        counter = _term_counter(vocabulary=[""])
        counts = counter.transform(texts)

    rows_per_term = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = 1 + np.log((1 + n_rows) / (1 + rows_per_term))
    terms = counter.get_feature_names_out().tolist()
    return _FittedColumn(terms, idf, _tf_idf(counts, idf))


def _fit_numbers(column: Floats, n_number_columns: int) -> _FittedColumn:
    known = column[np.isfinite(column)]
    if len(known) == 0:
        known = np.zeros(1)
    # Together a row's numbers have a length of about 1/2, where each of its texts has 1.
    deviation = known.std() or 1
    spread = deviation * 2 * np.sqrt(n_number_columns)
    scales = np.array([known.mean(), spread])
    return _FittedColumn(None, scales, _standardised(column, scales))


def _columns(X: Data) -> list[NDArray[Any]]:
    """The columns of X: as floats where they hold numbers, and otherwise as objects."""
    if sparse.issparse(X):
        X = X.toarray()
    if not hasattr(X, "iloc"):
        X = np.asarray(X, dtype=object)

    columns = []
    for _, column in pd.DataFrame(X).infer_objects().items():
        holds_numbers = column.dtype.kind in "biuf"
        dtype = float if holds_numbers else object
        columns.append(column.to_numpy(dtype, na_value=np.nan))
    return columns


def _normal_text(cell: object) -> str:
    """A cell's text, without differences of case or of Unicode form. A missing cell is empty."""
    if pd.isna(cell):
        return ""
    return unicodedata.normalize("NFKC", str(cell)).casefold()


def _term_counter(**options: object) -> CountVectorizer:
    """A counter of words and of pairs of words."""
    return CountVectorizer(ngram_range=(1, 2), token_pattern=_TOKEN, lowercase=False, **options)


def _tf_idf(counts: sparse.csr_matrix, idf: Floats) -> sparse.csr_matrix:
    """(1 + log(count)) * idf, with each row scaled to the length 1."""
    weighted = counts.astype(np.float64)
    weighted.data = (1 + np.log(weighted.data)) * idf[weighted.indices]
    return normalize(weighted, copy=False)


def _standardised(column: Floats, scales: Floats) -> sparse.csr_matrix:
    """(n, 1): the numbers, centred and scaled. A missing one counts as the mean."""
    centre, spread = scales
    values = (column.astype(np.float64) - centre) / spread
    values = np.where(np.isfinite(values), values, 0)
    return sparse.csr_matrix(values[:, None])
