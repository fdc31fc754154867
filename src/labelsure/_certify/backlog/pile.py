"""The rows of a backlog: their identifiers, their scores, and what people are shown of them."""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from labelsure._certify.backlog.answers import Answers
from labelsure._data.ancestry import Ancestry
from labelsure._data.embeddings import parted, require_width, with_features
from labelsure._data.failed_rows import failed_rows, with_failed_rows_zeroed
from labelsure._data.joining import joined, scores_in_order
from labelsure._data.pairing import affixes, column_names, require_same_rows, row_index
from labelsure._data.sample import Sample
from labelsure._data.score_shapes import SHAPE, Detections, as_probability_table
from labelsure._data.tables import as_table, numbered, require_rows
from labelsure._estimators.finished_rows import GivenRows
from labelsure._estimators.reading import read_first
from labelsure._estimators.taught_rows import errors_naming_train_on
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Parts
from labelsure._scoring.training import Training
from labelsure._tables.cells import as_sparse, count_rows, stored_cells
from labelsure._tables.shapes import Cells, Data, Ints

# What a column's name may have beside its label's, as in "p_cat" or "cat score".
_SCORE_WORD = re.compile(
    r"[\W_]*(p|prob|proba|probability|score|scores|logit|conf|confidence|pred)[\W_]*", re.IGNORECASE
)


@stored("backlog-examples", "scores", "features", "tags")
@attrs.frozen(eq=False)
class Examples:
    """Rows with their true tags, such as those of `train_on`."""

    scores: Cells
    features: Cells | None
    tags: sparse.csr_array


@stored(
    "backlog-pile", "labels", "ancestry", "identifiers", "identifier_names", "shown", "scores",
    "features",
)  # fmt: skip
@attrs.frozen(eq=False)
class Pile:
    """`identifiers` has an array for each level of the index, and `shown` one for each column.

    `scores` and `features` are None where nothing more is learnt.
    """

    labels: tuple[str, ...]
    ancestry: Ancestry | None
    identifiers: list[NDArray[Any]]
    identifier_names: list[Any]
    shown: dict[str, NDArray[Any]]
    scores: Cells | None = None
    features: Cells | None = None

    @classmethod
    def of_rows(
        cls,
        labels: tuple[str, ...],
        ancestry: Ancestry | None,
        index: pd.Index | None,
        n_rows: int,
        show: Data,
    ) -> "Pile":
        shown = _shown_columns(show, index, n_rows)
        if index is None:
            index = pd.RangeIndex(n_rows)
        _require_one_identifier_each(index)
        levels = [index.get_level_values(level).to_numpy() for level in range(index.nlevels)]
        return cls(labels, ancestry, levels, list(index.names), shown)

    @classmethod
    def of_scores(
        cls, X: Data, label_names: Sequence[str] | None, parts: Parts, show: Data
    ) -> "Pile":
        """X comes through the door of `certify`, beside a truth with no tag."""
        index = row_index(X)
        table = as_probability_table(parted(X).scores, tuple(label_names or ()))
        names = tuple(_labels_scored_in(table) if label_names is None else label_names)
        n_rows = len(table.rows) if isinstance(table, Detections) else count_rows(table)
        if index is not None:
            _require_one_identifier_each(index)
        no_tags = sparse.csr_array((n_rows, len(names)), dtype=np.int8)
        rows = _through_the_door(X, no_tags, names, parts)
        pile = cls.of_rows(rows.label_names, rows.ancestry, index, n_rows, show)
        return attrs.evolve(
            pile, scores=scores_in_order(rows).copy(), features=deepcopy(rows.features)
        )

    @property
    def n_rows(self) -> int:
        return len(self.identifiers[0])

    @cached_property
    def index(self) -> pd.Index:
        if len(self.identifiers) == 1:
            return pd.Index(self.identifiers[0], name=self.identifier_names[0])
        return pd.MultiIndex.from_arrays(self.identifiers, names=self.identifier_names)

    @cached_property
    def failed_rows(self) -> Ints:
        """Those on which the model failed."""
        is_failed = failed_rows(self.inputs, is_scores=True)
        return np.flatnonzero([] if is_failed is None else is_failed)

    @property
    def inputs(self) -> Data:
        """All rows, as a scorer takes them."""
        return with_features(self.scores, self.features)

    def first_probabilities(self) -> Cells:
        """Before anything is learnt: the scores if they can be probabilities, and otherwise 0."""
        scores = with_failed_rows_zeroed(self.scores)
        cells = stored_cells(scores)
        if (cells < 0).any() or (cells > 1).any():
            return sparse.csr_array((self.n_rows, len(self.labels)))
        return self.ancestry.coherent(scores) if self.ancestry else scores

    def training(
        self, rows: Ints, answers: Answers, examples: Examples | None, seed: int
    ) -> Training:
        """These rows, which all have an answer, and then the examples."""
        assert self.scores is not None
        features = None if self.features is None else self.features[rows]
        sample = self._sample(Examples(self.scores[rows], features, answers.of(rows)))
        if examples is not None:
            sample = joined(sample, self._sample(examples))
        return Training.of(sample, seed)

    def _sample(self, rows: Examples) -> Sample:
        Y = rows.tags if sparse.issparse(self.scores) else rows.tags.toarray()
        return Sample(rows.scores, Y, self.labels, ancestry=self.ancestry, features=rows.features)

    def examples(self, train_on: object, parts: Parts) -> Examples:
        """The rows of `train_on`. They may stand in the pile too, since they test nothing."""
        if not isinstance(train_on, tuple | list) or len(train_on) != 2:
            raise ValueError("train_on must be a pair (X, Y) of scores and true labels.")
        X, Y = train_on
        names = self.labels
        if self.ancestry and getattr(Y, "shape", ())[1:] != (len(names),):  # Y lacks the parents.
            names = names[: self.ancestry.n_given]
        with errors_naming_train_on():
            given = GivenRows.of(X, Y, names).by_people()
            rows = _through_the_door(given.X, given.Y, names, parts).scored(is_scores=True)
            if self.features is not None:
                require_width(rows.features, rows.X, self.features.shape[1])
            elif rows.features is not None:
                raise ValueError("Its rows have features, and the backlog's have none.")
        return Examples(
            scores_in_order(rows).copy(), deepcopy(rows.features), as_sparse(rows.Y).copy()
        )

    def without_scores(self) -> "Pile":
        return attrs.evolve(self, scores=None, features=None)


def _through_the_door(X: Data, Y: Data, names: tuple[str, ...], parts: Parts) -> Sample:
    rows, _ = read_first(
        X, Y, names, parts, strata=None, groups=None, weights=None, missing="refuse", ignored=()
    )
    return rows


def _labels_scored_in(table: Data) -> Sequence[str]:
    if isinstance(table, Detections):
        return table.columns
    columns = column_names(table)
    if not columns:
        return numbered(as_table(table, "X", SHAPE).shape[1])
    for prefix, _, suffix in affixes(columns[0]):
        is_shared = all(name.startswith(prefix) and name.endswith(suffix) for name in columns)
        if is_shared and _SCORE_WORD.fullmatch(prefix + suffix):
            return [name.removeprefix(prefix).removesuffix(suffix) for name in columns]
    return columns


def _require_one_identifier_each(index: pd.Index) -> None:
    if not index.is_unique:
        [example] = index[index.duplicated()][:1].tolist()
        raise ValueError(
            f"The identifier {example!r} repeats, so an answer could be for either row. Give each "
            "row its own identifier."
        )
    if index.to_frame().isna().any(axis=None):
        raise ValueError("A row has no identifier, so no answer could name it. Give it one.")


def _shown_columns(show: Data, index: pd.Index | None, n_rows: int) -> dict[str, NDArray[Any]]:
    """As text, which every file and sheet can hold."""
    if show is None:
        return {}
    frame = pd.DataFrame(show)
    taken = [name for name in ("tags", "unsure") if name in frame.columns]
    if taken:
        raise ValueError(
            f"A job has its own column {taken[0]!r}, so it cannot show yours. Rename it."
        )
    require_rows(n_rows, len(frame), "show")
    require_same_rows(index, show=show)
    texts = frame.astype(str).astype(object).where(frame.notna(), "")
    return {str(name): column.to_numpy(dtype=object) for name, column in texts.items()}
