"""The public readers, and the `Dataset` that they give."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from labelsure._data.pairing import shown
from labelsure._plugins.codec import LabelCodec
from labelsure._tables.shapes import Data
from labelsure.datasets._features import features_of
from labelsure.datasets._labels import named_columns, refuse_one_tag, with_ancestors
from labelsure.datasets._load import Labelled, Request
from labelsure.datasets._scores import paired_scores
from labelsure.datasets._text import PathLike

# The segments a to g of a seven-segment display, and those that each digit lights.
_SEGMENTS = ["top", "upper-right", "lower-right", "bottom", "lower-left", "upper-left", "middle"]
_LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


@attrs.frozen(eq=False, repr=False)
class Dataset:
    """Features and labels, with their names.

    Attributes
    ----------
    X : n rows
        (n, features): a float array; a sparse matrix if the file is sparse; or a data frame if a
        feature is free text.
    Y : array-like of shape (n, d)
        (n, d) of 0 and 1, and NaN where unknown. It is sparse beside sparse probabilities.
    label_names : sequence of str
        One per column of Y.
    feature_names : list of str
        One per column of X.
    ids : list or None
        Each row's identifier, if the data has one: a string, or a tuple for several columns.
    texts : dict[str, list of str]
        The columns that were asked for as `text_columns`.
    notes : list of str
        What was taken for what, how rows were paired, and what was left out.
    parents : dict[str, list of str] or None
        Each label's parents, if the file has a hierarchy: that of Clus, or nested Mulan XML.
    """

    X: Data
    Y: Data
    label_names: list[str]
    feature_names: list[str]
    ids: list[Any] | None = None
    texts: dict[str, list[str]] = attrs.Factory(dict)
    notes: list[str] = attrs.Factory(list)
    parents: dict[str, list[str]] | None = None

    def __repr__(self) -> str:
        n_rows, n_labels = self.Y.shape
        sizes = f"Dataset(rows={n_rows}, features={len(self.feature_names)}, labels={n_labels})"
        return "\n  ".join([sizes, *self.notes])


def load_file(
    data: PathLike,
    labels: PathLike | int | Sequence[str] | None = None,
    *,
    probabilities: bool = False,
    features: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    label_separator: str | None = None,
    label_columns: Sequence[str] | None = None,
    id_column: str | Sequence[str] | None = None,
    text_columns: Sequence[str] = (),
    missing_labels: str = "refuse",
    unknown_values: Sequence[object] = (),
    unscored: str | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Read features or probabilities, and labels, from any supported file.

    Parameters
    ----------
    data : path-like
        CSV, Excel, Parquet, Feather, JSON Lines, NumPy, ARFF, svmlight or fastText.
    labels : path-like, int or sequence of str, optional
        The names of its label columns, the name of one column of tags, or a file of labels. None is
        for a file that says by itself which the labels are. For ARFF, it may also be a Mulan XML
        file, or a count: n for the first n attributes, and -n for the last.
    probabilities : bool, default=False
        X is then one probability per label, matched to the labels by name.
    features : sequence of str, optional
        The columns to use, as features or as probabilities. By default all the rest.
    columns : sequence of str, optional
        The names of all columns, for a file with no header.
    label_separator : str, optional
        What parts the tags in a cell, where that is not plain to see.
    label_columns : sequence of str, optional
        Which columns of a file of labels hold them.
    id_column : str or sequence of str, optional
        The identifier, which may have several columns. By default a column of distinct values that
        both files hold, a column called "id", or a first column that looks like one.
    text_columns : sequence of str
        Columns of either file to keep apart, in `texts`: strata or groups.
    missing_labels : str, default="refuse"
        With "ignore", a label that is unknown is NaN in Y.
    unknown_values : sequence
        What marks it, beside an empty cell. By default -1 and -100.
    unscored : str, optional
        What to do with rows of a file of labels that have no score. "zero" keeps them, with 0 for
        every label, as is right for a detector that lists only the scores above a cut. "drop"
        leaves them out. So does None, but it raises `GuaranteeError` if the scores look cut, or
        if the labels of those rows differ from the others' beyond chance.
    encoding : str, default="utf-8"
        Of both files.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> _ = Path("rows.csv").write_text("size,tags\\n1.5,cat|dog\\n2.5,dog\\n")
    >>> data = load_file("rows.csv", "tags")
    >>> data.label_names, data.Y.tolist()
    (['cat', 'dog'], [[1, 1], [0, 1]])
    """
    request = Request(**locals())
    return as_dataset(request, request.labelled())


def as_dataset(request: Request, found: Labelled) -> Dataset:
    table, rest, features = found.table, found.rest, request.features
    if features is not None and table.matrix is None:
        rest = named_columns(table, features)
        taken = table.named(set(rest) - {found.identifier, *found.id_parts, *found.rest})
        if unkept := [name for name in taken if name not in found.texts]:
            raise ValueError(f"{shown(unkept)} cannot be both a feature and a label.")
        found.identifier = None if found.identifier in rest else found.identifier
    if request.probabilities:
        all_wanted = not found.is_joined and not found.labels.is_sparse
        is_chosen = bool(features or request.label_columns or not found.is_joined)
        X, labels = paired_scores(
            table, rest, found.labels, all_wanted, is_chosen, request.hierarchy
        )
        used = set(X.shown_names)
        left = [name for name in table.named(found.rest) if name not in used]
    else:
        refuse_one_tag(table, found.labels)
        labels = with_ancestors(found.labels, request.hierarchy)
        X, settled = features_of(table, rest, features, found.labels)
        left = table.named(j for j in found.rest if j not in settled)
    table.notes += [f"Left out: the columns {shown(left)}."] if left else []
    stays_sparse = request.probabilities and X.is_sparse and not found.unlabelled.any()
    Y = labels.values if stays_sparse else found.dense(labels.values)
    key = None if found.identifier is None else table.names[found.identifier]
    ids: Any = None if found.identifier is None else table.texts(found.identifier)
    if found.id_parts:
        ids = list(zip(*map(table.texts, found.id_parts), strict=True))
    kind = "Probabilities" if request.probabilities else "Features"
    tags, names = labels.shown_names, X.shown_names
    notes = [
        f"Labels ({Y.shape[1]:,}): {shown(tags)}.",
        f"{kind} ({len(names):,}): {shown(names)}.",
        f"Identifier: {'none' if key is None else repr(key) if key else 'the first column'}.",
        *table.notes,
    ]
    return Dataset(X.values, Y, tags, names, ids, found.texts, notes, table.parents)


def load_csv(path: PathLike, labels: PathLike | Sequence[str], **options: Any) -> Dataset:
    """`load_file`, except that a string given as `labels` is always a path."""
    return load_file(path, Path(labels) if isinstance(labels, str) else labels, **options)


def load_arff(
    path: PathLike, labels: PathLike | int | Sequence[str] | None = None, *, encoding: str = "utf-8"
) -> Dataset:
    """`load_file` for an ARFF file of any name. A string given as `labels` is always a path."""
    labels = Path(labels) if isinstance(labels, str) else labels
    request = Request(path, labels, encoding=encoding, is_arff=True)
    return as_dataset(request, request.labelled())


def load_digit_segments() -> Dataset:
    """scikit-learn's 1,797 digit images, labelled with the display segments that each lights.

    Examples
    --------
    >>> load_digit_segments().Y.shape
    (1797, 7)
    """
    from sklearn.datasets import load_digits  # Slow, and every model imports this package.

    digits = load_digits()
    Y = LabelCodec(list("abcdefg")).from_names(map(list, _LIT))[digits.target]
    return Dataset(digits.data, Y, list(_SEGMENTS), list(digits.feature_names))
