"""The public readers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labelsure._contracts.codec import LabelCodec
from labelsure.datasets._labels import LabelReader
from labelsure.datasets._load import Dataset, Request
from labelsure.datasets._text import PathLike

# The segments a to g of a seven-segment display, and those that each digit lights.
_SEGMENTS = ["top", "upper-right", "lower-right", "bottom", "lower-left", "upper-left", "middle"]
_LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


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
    return request_for(**locals()).dataset()


def request_for(
    label_separator: str | None, missing_labels: str, unknown_values: Any, **options: Any
) -> Request:
    if missing_labels not in ("refuse", "ignore"):
        raise ValueError(f"missing_labels must be 'refuse' or 'ignore', got {missing_labels!r}.")
    if (unscored := options["unscored"]) not in (None, "zero", "drop"):
        raise ValueError(f"unscored must be 'zero' or 'drop', got {unscored!r}.")
    if unscored == "zero" and not options["probabilities"]:
        raise ValueError('unscored="zero" (--unscored zero) is for probabilities, not features.')
    markers = unknown_values if isinstance(unknown_values, list | tuple) else [unknown_values]
    if markers and missing_labels != "ignore":
        raise ValueError('unknown_values needs missing_labels="ignore" (--missing-labels ignore).')
    for name in "features", "columns", "label_columns", "text_columns":
        options[name] = [options[name]] if isinstance(options[name], str) else options[name]
    if not isinstance(key := options["id_column"], str | None):
        options["id_column"] = ",".join(key) or None
    reader = LabelReader(label_separator, missing_labels == "ignore", list(map(str, markers)))
    return Request(reader=reader, **options)


def load_csv(path: PathLike, labels: PathLike | Sequence[str], **options: Any) -> Dataset:
    """`load_file`, except that a string given as `labels` is always a path."""
    return load_file(path, Path(labels) if isinstance(labels, str) else labels, **options)


def load_arff(
    path: PathLike, labels: PathLike | int | Sequence[str] | None = None, *, encoding: str = "utf-8"
) -> Dataset:
    """`load_file` for an ARFF file of any name. A string given as `labels` is always a path."""
    reader = LabelReader(None, False, ())
    labels = Path(labels) if isinstance(labels, str) else labels
    request = Request(path, labels, False, None, None, None, None, (), reader, encoding, True)
    return request.dataset()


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
