"""The public readers, and the `Dataset` that they give."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from labelsure._data.finished_table import refuse_answer_sheet
from labelsure._data.left_out import refuse_marks_of_checked_rows
from labelsure._data.pairing import quoted_names
from labelsure._plugins.codec import LabelCodec
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Data
from labelsure.datasets._features import features_of
from labelsure.datasets._label_columns import named_columns
from labelsure.datasets._labels import refuse_one_tag, with_ancestors
from labelsure.datasets._load import Labelled, read_labelled
from labelsure.datasets._paired_scores import paired_scores
from labelsure.datasets._request import Request
from labelsure.datasets._table import Matrix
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
    ignore_columns: Sequence[str] = (),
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
        file, or a count: n for the first n attributes, and -n for the last. Of a backlog's
        finished table, only the spot checks are read.
    probabilities : bool, default=False
        X is then one probability per label, matched to the labels by name.
    features : sequence of str, optional
        The columns to use, as features or as probabilities. By default all the rest.
    columns : sequence of str, optional
        The names of all columns, for a file with no header.
    label_separator : str, optional
        The text between the tags in a cell. By default "|", ";" or "," is detected.
    label_columns : sequence of str, optional
        Which columns of a file of labels hold them, or which tags to keep. A true label that has
        no probabilities is refused unless this leaves it out.
    id_column : str or sequence of str, optional
        The identifier, which may have several columns. By default a column of distinct values that
        both files hold, a column called "id", or a first column that looks like one.
    text_columns : sequence of str
        Columns of either file to keep apart, in `texts`: strata or groups.
    ignore_columns : sequence of str
        Columns of either file that have no bearing on the labels or the scores. Without this, one
        that nothing reads is refused if it holds yes and no, the names of labels, or weights.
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
    return load(Request(**locals())).fair_dataset()


class Loaded(NamedTuple):
    """A data set, and what a model that is fitted on it remembers of its files."""

    dataset: Dataset
    rows: Labelled
    unchosen: list[str]  # The labels that the user left out.

    def fair_dataset(self) -> Dataset:
        """Of a finished table just the spot checks, since a `Dataset` has only true labels."""
        data, roles = self.dataset, self.rows.roles
        if roles is None:
            return data
        rows = roles.fair_rows()
        return attrs.evolve(
            data,
            X=take_rows(data.X, rows),
            Y=take_rows(data.Y, rows),
            ids=data.ids and take_rows(data.ids, rows),
            texts={name: take_rows(cells, rows) for name, cells in data.texts.items()},
            notes=[*data.notes, roles.uses(reviews_teach=False)],
        )


def load(request: Request) -> Loaded:
    rows = read_labelled(request)
    table = rows.table
    truth = table if rows.unread_truth is None else rows.unread_truth.table
    refuse_answer_sheet(truth.frame, truth.path)
    columns = rows.rest
    if request.features is not None and table.matrix is None:
        columns = _chosen_columns(rows, request.features)
        if rows.identifier in columns:
            rows = attrs.evolve(rows, identifier=None)

    unchosen = rows.unchosen
    if request.probabilities:
        paired = paired_scores(request, rows, columns)
        X = paired.scores
        labels = paired.labels
        unchosen = unchosen + paired.unchosen
        left_out = rows.leave_out_all_but(
            X.column_names, labels.column_names, X.values, only_teach=request.only_teach
        )
        if X.is_sparse and rows.has_label_columns:
            refuse_marks_of_checked_rows(labels.values, X.values, labels.column_names, truth.path)
    else:
        refuse_one_tag(table, rows.labels)
        labels = with_ancestors(rows.labels, request.hierarchy)
        features = features_of(table, columns, request.features, rows.labels)
        X = features.X
        left_out = rows.leave_out_all_but(table.named(features.accounted_for), labels.column_names)
    if left_out:
        table.notes.append(f"Left out: the columns {quoted_names(left_out)}.")

    stays_sparse = request.probabilities and X.is_sparse and not rows.is_unlabelled.any()
    Y = labels.values if stays_sparse else rows.dense(labels.values)
    dataset = Dataset(
        X=X.values,
        Y=Y,
        label_names=labels.column_names,
        feature_names=X.column_names,
        ids=_ids(rows),
        texts=rows.texts,
        notes=_summary(request, rows, X, labels) + table.notes,
        parents=table.parents,
    )
    return Loaded(dataset, rows, unchosen)


def _chosen_columns(rows: Labelled, names: Sequence[str]) -> list[int]:
    columns = named_columns(rows.table, names)
    taken = set(columns) - {rows.identifier, *rows.id_parts, *rows.rest}
    labels = [name for name in rows.table.named(taken) if name not in rows.texts]
    if labels:
        raise ValueError(f"{quoted_names(labels)} cannot be both a feature and a label.")
    return columns


def _ids(rows: Labelled) -> list[Any] | None:
    if rows.id_parts:
        return list(zip(*map(rows.table.texts, rows.id_parts), strict=True))
    if rows.identifier is None:
        return None
    return rows.table.texts(rows.identifier)


def _summary(request: Request, rows: Labelled, X: Matrix, labels: Matrix) -> list[str]:
    """What was taken for what."""
    if rows.identifier is None:
        identifier = "none"
    elif rows.table.names[rows.identifier]:
        identifier = repr(rows.table.names[rows.identifier])
    else:
        identifier = "the first column"
    kind = "Probabilities" if request.probabilities else "Features"
    return [
        f"Labels ({len(labels.column_names):,}): {quoted_names(labels.column_names)}.",
        f"{kind} ({len(X.column_names):,}): {quoted_names(X.column_names)}.",
        f"Identifier: {identifier}.",
    ]


def load_csv(path: PathLike, labels: PathLike | Sequence[str], **options: Any) -> Dataset:
    """`load_file`, except that a string given as `labels` is always a path."""
    return load_file(path, Path(labels) if isinstance(labels, str) else labels, **options)


def load_arff(
    path: PathLike,
    labels: PathLike | int | Sequence[str] | None = None,
    *,
    ignore_columns: Sequence[str] = (),
    encoding: str = "utf-8",
) -> Dataset:
    """`load_file` for an ARFF file of any name. A string given as `labels` is always a path."""
    labels = Path(labels) if isinstance(labels, str) else labels
    request = Request(path, labels, ignore_columns=ignore_columns, encoding=encoding, is_arff=True)
    return load(request).fair_dataset()


def load_digit_segments() -> Dataset:
    """scikit-learn's 1,797 digit images, labelled with the display segments that each lights.

    Examples
    --------
    >>> load_digit_segments().Y.shape
    (1797, 7)
    """
    from sklearn.datasets import load_digits  # It is slow to import.

    digits = load_digits()
    Y = LabelCodec(list("abcdefg")).from_names(map(list, _LIT))[digits.target]
    return Dataset(digits.data, Y, list(_SEGMENTS), list(digits.feature_names))
