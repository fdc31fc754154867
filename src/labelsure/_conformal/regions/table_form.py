"""Regions and rankings as CSV and JSON.

Lines are many and their distinct fields few, so each distinct field is formatted only once.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, islice
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelsure._estimators.table_form import TableForm, quoted
from labelsure._plugins.exceptions import SearchWarning
from labelsure._runtime.options import option
from labelsure._runtime.warning import warn
from labelsure._scoring.search.planning import pack
from labelsure._scoring.search.ranking import Ranking
from labelsure._scoring.search.regions import Page, Regions, pages
from labelsure._tables.shapes import Floats, Ints

Texts = NDArray[np.object_]

# Both bound the memory that writing takes.
_LINES_AT_ONCE = 1 << 16
_LABELSETS_REMEMBERED = 1 << 14
# An empty region has a line too, with no rank, labels or p-value.
_EMPTY_FIELDS = [",", ",", "\r\n"]


@attrs.frozen(eq=False)
class RegionTable(TableForm):
    """A line per label-set. `limit` keeps only the best few of a region."""

    is_ranking: bool = False
    limit: int | None = None

    def header(self, answer: Regions | Ranking) -> list[str]:
        if self.is_ranking:
            return ["proved", "rank", "labels", "p_value"]
        return ["size", "complete", "rank", "labels", "p_value"]

    def text(self, answer: Regions | Ranking, keys: Sequence[str]) -> Iterator[str]:
        names = [name.replace("\\", "\\\\").replace("|", "\\|") for name in self.label_names]
        for page in self._pages(answer):
            yield from _page_text(page, self._line_starts(page, keys), names)

    def _line_starts(self, page: Page, keys: Sequence[str]) -> Texts:
        """For each row, the fields with which all its lines begin."""
        rows = zip(page.rows, page.sizes.tolist(), page.complete.tolist(), strict=True)
        if self.is_ranking:
            starts = [f"{keys[row]},{is_proved:d}," for row, _, is_proved in rows]
        else:
            starts = [f"{keys[row]},{size},{is_complete:d}," for row, size, is_complete in rows]
        return np.array(starts, dtype=object)

    def records(self, answer: Regions | Ranking) -> Iterator[dict[str, object]]:
        @lru_cache(_LABELSETS_REMEMBERED)
        def names_of(labelset: bytes) -> list[str]:
            return list(compress(self.label_names, labelset))

        for page in self._pages(answer):
            labelsets = map(np.ndarray.tobytes, page.labelsets)
            lines = zip(labelsets, page.p_values.tolist(), strict=True)
            sizes = page.sizes.tolist()
            complete = page.complete.tolist()
            for row, n_lines in enumerate(page.counts.tolist()):
                listed = [
                    {"labels": names_of(labelset), "p_value": p_value}
                    for labelset, p_value in islice(lines, n_lines)
                ]
                if self.is_ranking:
                    yield {"proved": complete[row], "labelsets": listed}
                else:
                    yield {"size": sizes[row], "complete": complete[row], "labelsets": listed}

    def _pages(self, answer: Regions | Ranking) -> Iterator[Page]:
        if isinstance(answer, Ranking):
            yield _page_of_ranking(answer)
            return

        is_any_cut = False
        for page in pages(answer, self.limit):
            is_any_cut |= not page.complete.all()
            yield page
        if is_any_cut:
            warn(
                "The search budget cut some regions; the field 'complete' says which. Raise "
                f"{option('search_budget')}.",
                SearchWarning,
            )


def _page_of_ranking(ranking: Ranking) -> Page:
    n_rows, n_best, n_labels = ranking.labelsets.shape
    counts = np.full(n_rows, n_best)
    return Page(
        rows=range(n_rows),
        labelsets=ranking.labelsets.reshape(-1, n_labels),
        p_values=ranking.p_values.ravel(),
        counts=counts,
        sizes=counts,
        complete=ranking.proved,
    )


def _page_text(page: Page, line_starts: Texts, names: Sequence[str]) -> Iterator[str]:
    """The page's lines, in blocks. Each is a start, a rank, a label-set and a p-value."""
    n_lines = np.maximum(page.counts, 1)
    first_line_of_row = n_lines.cumsum() - n_lines
    row_of_line = np.repeat(np.arange(len(n_lines)), n_lines)

    n_written = 0
    for first_line in range(0, len(row_of_line), _LINES_AT_ONCE):
        rows = row_of_line[first_line : first_line + _LINES_AT_ONCE]
        is_empty = page.counts[rows] == 0
        filled = np.flatnonzero(~is_empty)
        ranks = 1 + first_line + filled - first_line_of_row[rows[filled]]
        listed = slice(n_written, n_written + len(filled))
        n_written += len(filled)

        fields = np.empty((len(rows), 1 + len(_EMPTY_FIELDS)), dtype=object)
        fields[:, 0] = line_starts[rows]
        fields[is_empty, 1:] = _EMPTY_FIELDS
        fields[filled, 1] = _formatted(ranks, ranks, "{},".format)
        fields[filled, 2] = _labelset_fields(page.labelsets[listed], names)
        p_values = page.p_values[listed]
        fields[filled, 3] = _formatted(p_values, p_values, "{!r}\r\n".format)
        yield "".join(fields.ravel().tolist())


def _labelset_fields(labelsets: Ints, names: Sequence[str]) -> Texts:
    def field(labelset: list[int]) -> str:
        # Braces keep it text in a spreadsheet, and make the empty label-set visible.
        return quoted("{" + "|".join(compress(names, labelset)) + "}") + ","

    codes = pack(labelsets)
    if codes.shape[1] > 1:  # The labels are too many for one integer.
        _, codes = np.unique(codes, axis=0, return_inverse=True)
    return _formatted(codes.ravel(), labelsets, field)


def _formatted(keys: NDArray[Any], values: Ints | Floats, as_text: Callable[[Any], str]) -> Texts:
    """`as_text` of each value, called once for each distinct key."""
    codes, distinct_keys = pd.factorize(keys)
    examples = np.empty(len(distinct_keys), dtype=np.int64)
    examples[codes] = np.arange(len(codes))
    texts = np.fromiter(map(as_text, values[examples].tolist()), dtype=object)
    return np.asarray(texts[codes])
