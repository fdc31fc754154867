"""What a model remembers of its first table, and matching later data frames to it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._data.ancestry import Ancestry
from labelsure._data.embeddings import parted
from labelsure._data.features import feature_array, feature_frame, find_sources, type_of
from labelsure._data.keys import key_names
from labelsure._data.left_out import all_but, read_ignored, refuse_answers, scores_named_in
from labelsure._data.pairing import (
    Header,
    column_names,
    order_by_name,
    probability_columns,
    quoted_names,
    row_index,
)
from labelsure._data.score_columns import find_score_columns
from labelsure._data.tables import numbered
from labelsure._data.words import as_texts, holds_only_words
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Data, Floats

# What the model was fitted on.
FRAME = "frame"  # The user's data frame.
FILE = "file"  # A data frame that was made from a file.
ARRAY = "array"
OTHER = "other"  # Such as a list of texts.

UNCHOSEN = "unchosen"  # In `Schema.reading`, the labels that the user left out.


class Unread(NamedTuple):
    columns: pd.DataFrame
    scores: Floats | None  # Those beside them, in the order of the labels.


@stored(
    "schema", "labels", "is_scores", "form", "width", "columns", "types", "identifier", "strata",
    "groups", "reading", "ancestry", "ignored", "feature_columns",
)  # fmt: skip
@attrs.frozen(eq=False)
class Schema:
    """The labels and the columns that a model was fitted on."""

    labels: tuple[str, ...]
    is_scores: bool  # Whether X holds the user's own scores, and not features.
    form: str
    width: int | None  # The number of columns, if X was a table.
    columns: tuple[str, ...] = ()  # Empty if they had no names. Scores are in the labels' order.
    types: tuple[str, ...] = ()  # Of features. Files of format version 1 lack them.
    identifier: str | None = None  # With commas between its columns, if it has several.
    strata: tuple[str, ...] = ()
    groups: str | None = None
    reading: dict[str, Any] = attrs.Factory(dict)  # How the first file's truth was read.
    ancestry: Ancestry | None = None  # It adds parents to `labels`.
    ignored: tuple[str, ...] = ()  # The columns that the user passed to `ignore_columns`.
    feature_columns: tuple[str, ...] = ()  # Of any features beside the scores, if they had names.

    @classmethod
    def of(cls, X: Data, labels: tuple[str, ...], is_scores: bool) -> "Schema":
        names = column_names(X)
        if not names:
            if len(getattr(X, "shape", ())) == 2:
                return cls(labels, is_scores, ARRAY, width=X.shape[1])
            return cls(labels, is_scores, OTHER, width=None)

        if is_scores:
            columns = probability_columns(names, labels)
            types: tuple[str, ...] = ()
        else:
            columns = names
            types = tuple(type_of(column) for _, column in _as_pandas(X).items())
        return cls(labels, is_scores, FRAME, len(names), columns, types, _index_name(X))

    def with_keys(self, strata: Data, groups: Data) -> "Schema":
        """With the names of the columns that held the strata and the groups, if they had any."""
        group_column = next(iter(key_names(groups)), None)
        return attrs.evolve(self, strata=key_names(strata), groups=group_column)

    def ignoring(self, columns: str | Iterable[str] | None) -> "Schema":
        """With these columns ignored too."""
        return attrs.evolve(self, ignored=read_ignored([*self.ignored, *read_ignored(columns)]))

    @property
    def key_columns(self) -> list[str]:
        """Those of the strata and the groups."""
        if self.groups is None:
            return list(self.strata)
        return [*self.strata, self.groups]

    @property
    def truth_columns(self) -> list[str]:
        """Those that hold true labels, if the truth stands beside the model's input."""
        columns = [*self.reading.get("labels", ()), *self.reading.get(UNCHOSEN, ())]
        if not self.is_scores:
            columns += self.labels
        return columns

    @property
    def ignored_in_input(self) -> list[str]:
        """The ignored columns, but for those that the model needs."""
        return all_but(self.ignored, [*self.columns, *self.key_columns])

    def strata_in(self, X: Data) -> dict[str, NDArray[np.object_]] | None:
        """The columns of a data frame that hold its strata, or None if it lacks any of them."""
        if not self.strata:
            return None
        X = parted(X).scores
        header = Header(column_names(X) or ())
        strata = {}
        for name in self.strata:
            position = header.find(name)
            if position is None:
                return None
            strata[name] = np.asarray(X[X.columns[position]], dtype=object)
        return strata

    def read(self, X: Data) -> Data:
        """X as the model takes it. A data frame's columns are matched to the model's by name."""
        given = column_names(X)
        if not given or not (self.is_scores or self.columns):
            return X

        if self.is_scores:
            if self._has_just_the_scores(given):
                return X
        elif self.form == FRAME:
            # A pipeline may do without some columns, and says so itself if it cannot.
            if given == self.columns or set(given) < set(self.columns):
                return X
            column_of_name = dict(zip(given, X.columns, strict=True))
            if len(column_of_name) == len(given) and column_of_name.keys() >= set(self.columns):
                return X[[column_of_name[name] for name in self.columns]]

        frame = _with_vectors_spread(as_named_frame(X), self.columns)
        names = self.locate(frame)
        self.refuse_answers(frame, names)
        return self.arrange(frame, names)

    def unread_in(self, X: Data) -> Unread:
        """The columns of a later data frame that `read` leaves out."""
        given = column_names(X) or ()
        has_no_others = len(given) <= max(len(self.columns), 1)
        if has_no_others or not (self.is_scores or self.columns):
            return Unread(pd.DataFrame(), None)

        frame = _with_vectors_spread(as_named_frame(X), self.columns)
        with listening(quiet=True):  # `read` has the same warnings.
            names = self.locate(frame)
        sources = source_columns(list(frame.columns), names, "X")
        scores = feature_array(frame, names, "X") if self.is_scores else None
        return Unread(frame.drop(columns=sources), scores)

    def refuse_answers(self, frame: pd.DataFrame, names: list[str], source: str = "X") -> None:
        """Refuse the scores that `locate` named, if they are the confidence in a yes or a no."""
        if not self.is_scores:
            return
        said = [*names, *self.ignored, *self.key_columns, *self.truth_columns]
        unread = frame[all_but(frame.columns, said)]
        if not unread.empty:
            scores = frame[names].apply(pd.to_numeric, errors="coerce").to_numpy(dtype=np.float64)
            refuse_answers(unread, scores_named_in(unread.columns, self.labels, scores), source)

    def _has_just_the_scores(self, given: tuple[str, ...]) -> bool:
        wanted = self.columns or self.labels
        if len(given) != len(wanted):
            return False
        if set(given) != set(wanted):
            return not self.columns and wanted == numbered(len(wanted))
        if self.form == FRAME or wanted == self.labels:
            return True
        # The model itself never saw the file's names, so they must show each column's label.
        return order_by_name(wanted, self.labels) == list(range(len(wanted)))

    def locate(self, frame: pd.DataFrame, source: str = "X", has_names: bool = True) -> list[str]:
        """The names under which a later table has the model's input.

        `source` names the table in messages. Without `has_names`, its columns are only numbered.
        """
        given = list(frame.columns)
        if self.is_scores and has_names and self._knows_scores_by_name(given):
            names = find_score_columns(frame, self.columns, self.labels, source)
        elif self.columns and (has_names or list(self.columns) == given):
            names = list(self.columns)
        elif self.width is None:
            names = _the_text_column(frame)
        else:
            names = self._by_position(given, source, has_names)

        find_sources(given, names, source)  # It refuses a table that lacks some.
        return names

    def _knows_scores_by_name(self, given: list[str]) -> bool:
        if self.columns or self.labels != numbered(len(self.labels)):
            return True
        return set(self.labels) <= set(given)

    def _by_position(self, given: list[str], source: str, has_names: bool) -> list[str]:
        """All columns but the labels, where either the model's or the table's have no names."""
        names = given
        if has_names:
            names = [name for name in given if name not in self.labels]

        if self.columns:
            lacks = f"{source} has no"
            outcome = f"the model reads them as {quoted_names(self.columns)}"
        else:
            lacks = "The model was fitted without"
            outcome = f"it takes these in order: {quoted_names(names)}"
        if len(names) != self.width:
            raise ValueError(
                f"{lacks} column names, so {source} must have just the model's {self.width} "
                f"columns, in order. Beside any labels, it has {len(names)}."
            )
        warn(f"{lacks} column names, so {outcome}.", LabelsureWarning)
        return names

    def arrange(self, frame: pd.DataFrame, names: list[str], source: str = "X") -> Data:
        """The model's input, from the columns that `locate` named."""
        if self.is_scores:
            scores = feature_array(frame, names, source)
            columns = self.columns if self.form == FRAME else None
            return pd.DataFrame(scores, frame.index, columns, copy=False)
        if self.form == OTHER:
            return as_texts(frame[names[0]])
        if self.form == ARRAY:
            return feature_array(frame, names, source)
        # The model's pipeline may pick columns by name, and encode words itself.
        return feature_frame(frame, self.types_of(frame, names), source)

    def types_of(self, frame: pd.DataFrame, names: list[str]) -> dict[str, str]:
        """The type of each feature that `locate` named."""
        if self.form == OTHER:
            return dict.fromkeys(names, "words")
        if self.form == ARRAY:
            return dict.fromkeys(names, "number")
        if self.types:
            return dict(zip(names, self.types, strict=True))

        types = dict.fromkeys(names, "number")
        header = Header(list(frame.columns))
        for name in names:
            position = header.find(name)
            if position is not None and holds_only_words(frame.iloc[:, position]):
                types[name] = "words"
        return types


def source_columns(given: list[str], names: list[str], source: str) -> list[str]:
    """The columns among those `given` that the input which `Schema.locate` named is made from."""
    sources = find_sources(given, names, source)
    return [given[position] for position in (*sources.plain.values(), *sources.levels)]


def _index_name(X: Data) -> str | None:
    """The names of the levels of a data frame's index, if each has one."""
    index = row_index(X)
    if index is None or None in index.names:
        return None
    return ",".join(map(str, index.names))


def _as_pandas(frame: Data) -> pd.DataFrame:
    """Also from another library's data frame, such as that of Polars."""
    if isinstance(frame, pd.DataFrame):
        return frame
    return pd.DataFrame({name: np.asarray(frame[name]) for name in frame.columns})


def as_named_frame(X: Data) -> pd.DataFrame:
    """As a pandas frame whose columns have distinct texts for names."""
    frame = _as_pandas(X)
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    repeated = frame.columns[frame.columns.duplicated()].tolist()
    if repeated:
        raise ValueError(f"X has the repeated columns {repeated}. Keep one of each.")
    return frame


def _with_vectors_spread(frame: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """A column with a vector or a mapping in each cell becomes name.key, as it does in a file."""
    for name in {column.rpartition(".")[0] for column in wanted}.intersection(frame.columns):
        cells = frame[name].dropna()
        if len(cells) and isinstance(cells.iloc[0], list | np.ndarray | dict):
            rows = np.flatnonzero(frame[name].notna())
            parts = pd.DataFrame(cells.tolist(), rows).reindex(range(len(frame)))
            parts = parts.add_prefix(f"{name}.").set_axis(frame.index)
            frame = pd.concat([frame.drop(columns=name), parts], axis=1)
    return frame


def _the_text_column(frame: pd.DataFrame) -> list[str]:
    names = [name for name in frame.columns if holds_only_words(frame[name])]
    if len(names) != 1:
        raise ValueError("The model was not fitted on a table, so it must be used from Python.")
    return names
