"""The labels of a table: columns of 0 and 1 or one column of tags, and their ancestors."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress
from typing import Any, TypeAlias

import attrs
import numpy as np

from labelsure._data.ancestry import Ancestry
from labelsure._data.pairing import Header, loosely, shown, stems
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Bools, Ints
from labelsure.datasets._cells import MISSING, TRUTH_VALUES, folded, is_number, plainly
from labelsure.datasets._table import Matrix, Table
from labelsure.datasets._tags import TAG_COLUMN, holds_tags, read_tags, read_true_tags

_USUAL_MARKERS = (-1.0, -100.0)
_UNKNOWN = 'For labels that are unknown, pass missing_labels="ignore" (--missing-labels ignore)'
_SHARES = (
    "If it is the share of raters who gave the label, cut all the shares: for example, write 1 "
    "for 0.5 or more, and 0 for the rest"
)
_TICKS = {"x", "\u2713", "\u2714"}
_REJECTED = re.compile(r"reject(ed)?|declined|denied|incorrect|wrong", re.IGNORECASE)
_VERDICT = re.compile(r"(is_)?(accept(ed)?|approved|confirmed|correct|answer)")
_ONLY_TRUE_TAGS = (
    "Empty the tag in the rows that do not have it, and remove rows that nobody judged"
)
# The method `hierarchy` of a label space.
ParentsOf: TypeAlias = Callable[[Sequence[str]], Mapping[str, Sequence[str]]]


@attrs.frozen
class LabelReader:
    separator: str | None
    ignores_missing: bool
    unknown_values: Sequence[str]
    usual_separator: str | None = None  # Used only if the labels turn out to be tags.

    def read(self, table: Table, columns: Sequence[int]) -> Matrix:
        """Tags come as a sparse matrix, and columns as a dense one."""
        if len(columns) == 1 and (self.separator or holds_tags(table, columns[0])):
            table, _ = self.without_nulls(table, columns[0])
            tags = read_true_tags(table, columns[0], self.separator or self.usual_separator)
            refuse_rejected(table, columns, tags.values.sum(axis=1) > 0, tags)
            return tags
        if self.separator:
            raise ValueError("label_separator (--label-separator) needs one column of labels.")
        if all(map(table.is_plainly_binary, columns)) and not self.unknown_values:
            plain = [np.concatenate(table.columns[j], dtype=np.int8) for j in columns]
            return Matrix(np.array(plain).T, table.named(columns))
        words = {folded(value) for value in self.unknown_values}
        for j in columns:
            for tick in (c for c in set(table.sample(j)) if folded(c) in _TICKS - words):
                fault = "is not a label. Write 1 where a row has the label, and 0 where it has not"
                raise table.fault(table.texts(j).index(tick), j, fault)
        values, good, cure = self._checked(table.numbers(columns, True, words))
        if len(columns) == 1 and np.nanmax(values, initial=0) > 1:
            cure = "If it is the number of a tag, pass label_separator= (--label-separator)"
        table.require(columns, good, f"is not a label, which is 0 or 1. {cure}")
        return Matrix(values, table.named(columns))

    def without_nulls(self, table: Table, column: int) -> tuple[Table, Bools]:
        """With an empty cell of tags in each row that nobody labelled, and which rows those are."""
        codes, cells = table.coded(column)
        marks = {"null", "?", *map(folded, self.unknown_values)}
        marks |= {"", "none", "nan"} if "[]" in cells else set()  # As pandas writes null to CSV.
        is_null = np.array([cell.lower() in marks for cell in cells])[codes]
        if (is_null := is_null | table.nulls.get(table.names[column], False)).any():
            emptied = [np.where(is_null, "", table.cells(column))]
            columns = [emptied if j == column else c for j, c in enumerate(table.columns)]
            table = attrs.evolve(table, columns=columns)
        return table, is_null

    def unlabelled(self, table: Table, column: int, rows: Ints, order: Ints) -> Bools:
        """Which rows nobody labelled. `rows` has each line's row, and `order` those in use."""
        lines = np.flatnonzero(self.without_nulls(table, column)[1])
        if not self.ignores_missing and len(used := lines[np.isin(rows[lines], order)]):
            raise GuaranteeError(
                f"{table.place(used[0])}, column {table.names[column]!r} is null, as for a row "
                f"that nobody has labelled yet ({len(used):,} in all). Reading that as no label "
                f"would hide its misses. {_UNKNOWN}. For a row that has no label, write []."
            )
        return np.bincount(rows[lines], minlength=len(rows) + 1) > 0

    def of_matrix(self, table: Table, labels: Matrix) -> Matrix:
        if labels.is_sparse and np.isin(labels.values.data, [0, 1]).all():
            return labels
        given = labels.values.toarray() if labels.is_sparse else labels.values
        values, good, cure = self._checked(given.astype(np.float64))
        for row, column in np.argwhere(~good)[:1].tolist():
            if np.isnan(given[row, column]):
                raise ValueError(
                    f"{table.path}: the label {labels.shown_names[column]!r} is missing in "
                    f"{np.isnan(given[:, column]).sum()} rows, first in row {row + 1}. {cure}."
                )
            raise ValueError(
                f"{table.place(row)}, column {labels.shown_names[column]!r}: {given[row, column]} "
                f"is not a label, which is 0 or 1. {cure}."
            )
        return Matrix(values, labels.names)

    def _checked(self, values: Any) -> tuple[Any, Any, str]:
        good = (values == 0) | (values == 1)
        if good.all():
            return values.astype(np.int8), good, ""
        shares = _SHARES if ((values > 0) & (values < 1)).any() else ""
        if not self.ignores_missing:
            return values, good, shares or _UNKNOWN
        markers = [float(value) for value in self.unknown_values if is_number(value)]
        # With no 0 anywhere, -1 may well mean absent.
        usual = _USUAL_MARKERS if (values == 0).any() else ()
        values[np.isin(values, markers if self.unknown_values else usual)] = np.nan
        cure = "If it marks a label as unknown, say so with unknown_values= (--unknown-value)"
        return values, good | np.isnan(values), shares or cure


def refuse_one_tag(table: Table, labels: Matrix) -> None:
    Y = labels.values
    if labels.is_sparse and Y.shape[1] == 1 and Y.nnz == len(table) > 1:
        raise ValueError(
            f"{table.path}: every row has the one tag {labels.shown_names[0]!r}, so there is "
            f"nothing to predict. Another column may say whether it is true. {_ONLY_TRUE_TAGS}."
        )


def refuse_rejected(table: Table, columns: Collection[int], is_tagged: Bools, tags: Matrix) -> None:
    """A line may only propose its tags, while another column accepts or rejects them."""
    for j in sorted(set(range(len(table.names))).difference(columns)):
        name = table.names[j]
        if _VERDICT.fullmatch(loosely(name)) and table.is_binary(j):
            words = {cell for cell in table.distinct(j) if TRUTH_VALUES.get(plainly(cell)) == 0}
        else:
            is_choice = not table.is_numeric(j) and len(set(table.sample(j, 50))) <= 6
            words = set(filter(_REJECTED.fullmatch, table.distinct(j) if is_choice else ()))
        if words and (rejected := min(words.intersection(table.cells(j)[is_tagged]), default="")):
            refuse_one_tag(table, tags)
            raise GuaranteeError(
                f"{table.path}: the column {name!r} says {rejected!r} in some rows, whose tags "
                f"would count as true. {_ONLY_TRUE_TAGS}. If that column is about something else, "
                "give the tags in a file without it."
            )


def named_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    """A name may also stand for the columns of a vector."""
    if len(wanted) == 1 and table.header.find(wanted[0]) is None:
        parts = [j for j, name in enumerate(table.names) if name.startswith(f"{wanted[0]}.")]
        return parts or table.find(wanted)
    return table.find(wanted)


def is_label(table: Table, column: int) -> bool:
    """Bad cells aside, which are then refused by their line."""
    if table.is_binary(column):
        return True
    cells = [cell for cell in map(plainly, table.sample(column)) if cell not in MISSING]
    fitting = sum(c in TRUTH_VALUES and c not in "ynft" for c in cells)
    fitting += len(cells) * (set(cells) <= _TICKS)
    fitting += sum(bool(re.fullmatch(r"-1(00)?([.,]0+)?(e\+0[02])?", c)) for c in cells)
    return 2 * fitting >= len(cells)


def tag_columns(table: Table, columns: Collection[int]) -> list[int]:
    """Those that are called something like "tags", and are no column of 0 and 1."""
    named = [j for j in columns if TAG_COLUMN.fullmatch(loosely(table.names[j]))]
    plural = [j for j in named if table.names[j].lower().endswith("s")]
    return [j for j in (plural if len(plural) == 1 else named) if not table.is_binary(j)]


def label_file_columns(
    table: Table, columns: list[int], scores: Table | None, graded: Collection[int]
) -> list[int]:
    """Which columns of a file of labels hold them. The rest describe the rows.

    Those in `graded` have scores or hold shares, so they are labels whatever their cells say.
    """
    if scores:  # The names of the probabilities show which columns matter.
        names = scores.matrix.shown_names if scores.matrix else scores.names
        scored = set(columns).intersection(map(table.header.find, names))
        tags = tag_columns(table, columns)
        if not tags and not any(map(table.is_binary, columns)):
            tags = [j for j in columns if not set(names).isdisjoint(table.sample(j))]
        if len(tags) == 1 and not any(map(table.is_binary, scored)):
            return tags
        columns = [j for j in columns if j not in tags] or columns
    tags = tag_columns(table, columns)
    binary = [j for j in columns if is_label(table, j) or j in graded]
    ones = tags and binary and Matrix(table.numbers(binary, True) == 1, table.named(binary))
    if ones and not repeats_a_label(table, tags[0], ones):
        raise ValueError(
            f"{table.path}: the labels could be the tags in {table.names[tags[0]]!r}, or the "
            f"columns {shown(table.named(binary))}. Choose with label_columns= "
            "(--label-columns)."
        )
    chosen = binary or tags or columns
    if not chosen or not all(table.names[j] for j in chosen):
        raise ValueError(f"{table.path} needs a named column for each label.")
    if not binary and len(chosen) > 1:
        raise ValueError(
            f"{table.path} has no column of 0 and 1. If one of "
            f"{shown(table.named(chosen))} holds tags, name it with label_columns= "
            "(--label-columns)."
        )
    if binary and not scores and (left := sorted(set(columns) - set(binary))):
        others = shown(table.named(left))
        warn(f"{table.path}: left out {others}, since a label holds 0 or 1.", LabelsureWarning)
    return chosen


def repeats_a_label(table: Table, column: int, labels: Matrix) -> bool:
    """Whether this column is a copy of a label, or the tags from which one was made."""
    names = [f"_{loosely(name)}_" for name in labels.shown_names]
    title, sample = f"_{loosely(table.names[column])}_", table.sample(column)
    if table.is_binary(column):
        values = table.numbers([column], True)[:, 0] == 1
        return any(_is_label(labels, j, values) for j, name in enumerate(names) if name in title)
    if table.is_numeric(column) or sum(map(len, sample)) > 200 * len(sample):
        return False
    is_numbers = all(is_number(cell) and "," not in cell for cell in filter(None, sample))
    for separator in () if is_numbers else "|;, ":
        if separator == "|" or any(separator in cell for cell in sample):
            if separator == " " and len(set(" ".join(sample).split())) > 2 * len(names) + 5:
                continue  # In a sentence, the name of a label is fair evidence.
            try:
                tags = read_tags(table, column, separator)
            except ValueError:
                continue
            position = {f"_{loosely(tag)}_": k for k, tag in enumerate(tags.shown_names)}
            for j, name in enumerate(names):
                stems = name, name[name.index("_", 1) :]  # Also without a prefix, as in has_cat.
                for k in (position[stem] for stem in stems if stem in position):
                    if _is_label(labels, j, tags.values[:, [k]].toarray()[:, 0] == 1):
                        return True
    return False


def _is_label(labels: Matrix, column: int, values: Any) -> bool:
    label = labels.values[:, [column]]
    label = (label.toarray() if labels.is_sparse else label)[:, 0] == 1
    return bool(np.array_equal(label, values))


def ancestors(names: Sequence[str], hierarchy: ParentsOf | None) -> set[str]:
    if not hierarchy:
        return set()
    ancestry = Ancestry.of(hierarchy(names), names)
    return set(compress(ancestry.names, ancestry.is_parent))


def closed(labels: Matrix, given: Sequence[str], hierarchy: ParentsOf) -> Matrix:
    """Closed upward, with the columns `given` and then their ancestors, as a model has them."""
    ancestry, Y = Ancestry.of(hierarchy(given), given), labels.values
    Y, unknown = ancestry.truth(Y, Y.shape[0], "ignore", labels.is_sparse, labels.shown_names)
    return Matrix(Y if unknown is None else np.where(unknown, np.nan, Y), list(ancestry.names))


def with_ancestors(labels: Matrix, hierarchy: ParentsOf | None) -> Matrix:
    """Its labels are spelt as in the hierarchy, or "Cat" and "true_cat" would have no parent."""
    if not hierarchy:
        return labels
    known = list(hierarchy(labels.shown_names))
    find = Header(known).find
    own = max(stems(labels.shown_names), key=lambda way: sum(find(n) is not None for n in way))
    spelt = [name if (j := find(name)) is None else known[j] for name in own]
    own = spelt if len(set(spelt)) == len(own) else own
    return closed(Matrix(labels.values, own), own, hierarchy)
