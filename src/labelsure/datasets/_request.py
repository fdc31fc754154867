"""What the user said about a file and its labels."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs

from labelsure._data.left_out import all_but, read_ignored
from labelsure._runtime.options import option
from labelsure.datasets._formats import SUFFIXES
from labelsure.datasets._labels import LabelReader, ParentsOf
from labelsure.datasets._table import PROBABILITIES
from labelsure.datasets._text import PathLike, suffix_of


def is_file(labels: object) -> bool:
    """Whether the argument `labels` may be a path."""
    if not isinstance(labels, str):
        return isinstance(labels, os.PathLike)
    exists = os.path.exists(labels) and not os.path.isdir(labels)
    return exists or suffix_of(labels or ".") in SUFFIXES


def as_list(names: Any) -> Any:
    """One name stands for a list of it."""
    return [names] if isinstance(names, str) else names


def _as_key(columns: str | Sequence[str] | None) -> str | None:
    if columns is None or isinstance(columns, str):
        return columns
    return ",".join(columns) or None


def _as_texts(values: object) -> list[str]:
    if isinstance(values, list | tuple):
        return list(map(str, values))
    return [str(values)]


@attrs.frozen(slots=False)
class Request:
    """The arguments of `load_file`, and what the command line adds to them."""

    data: PathLike
    labels: Any
    probabilities: bool = False
    features: Sequence[str] | None = attrs.field(default=None, converter=as_list)
    columns: Sequence[str] | None = attrs.field(default=None, converter=as_list)
    label_separator: str | None = None
    label_columns: Sequence[str] | None = attrs.field(default=None, converter=as_list)
    id_column: str | None = attrs.field(default=None, converter=_as_key)
    text_columns: Sequence[str] = attrs.field(default=(), converter=as_list)
    ignore_columns: Sequence[str] = attrs.field(default=(), converter=read_ignored)
    missing_labels: str = "refuse"
    unknown_values: Sequence[str] = attrs.field(default=(), converter=_as_texts)
    unscored: str | None = None
    encoding: str = "utf-8"

    is_arff: bool = False  # Whatever the file's name.
    hierarchy: ParentsOf | None = None
    scale: str = PROBABILITIES  # As in `Table`.
    only_teach: bool = False  # As in `LabelledContext`.

    # What a model remembers of its earlier files.
    optional_columns: Sequence[str] = ()  # Those of `text_columns` that the files may lack.
    usual_separator: str | None = None
    usual_tag_columns: Sequence[str] = ()  # Those that `label_columns` named in a file of labels.
    unchosen: Sequence[str] = ()  # The labels that the user left out.
    is_cut: bool = False  # Whether scores are left out.

    def __attrs_post_init__(self) -> None:
        if self.missing_labels not in ("refuse", "ignore"):
            raise ValueError(
                f"missing_labels must be 'refuse' or 'ignore', got {self.missing_labels!r}."
            )
        if self.unscored not in (None, "zero", "drop"):
            raise ValueError(f"unscored must be 'zero' or 'drop', got {self.unscored!r}.")
        if self.unscored == "zero" and not self.probabilities:
            raise ValueError(f"{option('unscored', 'zero')} is for probabilities, not features.")
        if self.unknown_values and self.missing_labels != "ignore":
            raise ValueError(
                f"{option('unknown_values')} needs {option('missing_labels', 'ignore')}."
            )

    @property
    def ignored(self) -> list[str]:
        """The `ignore_columns`, but for those that another argument puts to use."""
        used = [*self.text_columns, *(self.label_columns or ()), *(self.features or ())]
        if self.id_column:
            used += self.id_column.split(",")
        if isinstance(self.labels, str | list | tuple):
            used += map(str, as_list(self.labels))
        return all_but(self.ignore_columns, used)

    @cached_property
    def reader(self) -> LabelReader:
        return LabelReader(
            separator=self.label_separator,
            ignores_missing=self.missing_labels == "ignore",
            unknown_values=self.unknown_values,
            usual_separator=self.usual_separator,
        )
