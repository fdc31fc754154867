"""Regions as CSV. Lines are many and their parts few, so each distinct part is formatted once."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, islice
from typing import Any

import attrs
import numpy as np
import pandas as pd

from labelsure._estimators.rule import Answer
from labelsure._estimators.table_form import TableForm, quoted
from labelsure._plugins.exceptions import SearchWarning
from labelsure._runtime.warning import warn
from labelsure._scoring.search.planning import pack
from labelsure._scoring.search.regions import Page, pages

_LINES_AT_ONCE = 1 << 16


@attrs.frozen(eq=False)
class RegionTable(TableForm):
    """A line per label-set. `limit` keeps only the best few of a region."""

    is_ranking: bool = False
    limit: int | None = None

    def header(self, answer: Answer) -> list[str]:
        facts = ["proved"] if self.is_ranking else ["size", "complete"]
        return [*facts, "rank", "labels", "p_value"]

    def text(self, answer: Answer, keys: Sequence[str]) -> Iterator[str]:
        for page in self._pages(answer):
            yield from _page_text(page, keys, self.label_names, with_sizes=not self.is_ranking)

    def records(self, answer: Answer) -> Iterator[dict[str, object]]:
        named = lru_cache(1 << 14)(lambda row: list(compress(self.label_names, row)))
        for page in self._pages(answer):
            labelsets = map(np.ndarray.tobytes, page.labelsets)
            lines = zip(labelsets, page.p_values.tolist(), strict=True)
            columns = page.counts.tolist(), page.sizes.tolist(), page.complete.tolist()
            for count, size, whole in zip(*columns, strict=True):
                facts = {"proved": whole} if self.is_ranking else {"size": size, "complete": whole}
                listed = [{"labels": named(y), "p_value": p} for y, p in islice(lines, count)]
                yield {**facts, "labelsets": listed}

    def _pages(self, answer: Answer) -> Iterator[Page]:
        if self.is_ranking:
            n_rows, k, n_labels = answer.labelsets.shape
            labelsets, counts = answer.labelsets.reshape(-1, n_labels), np.full(n_rows, k)
            yield Page(
                range(n_rows), labelsets, answer.p_values.ravel(), counts, counts, answer.proved
            )
            return
        cut = False
        for page in pages(answer, self.limit):
            cut |= not page.complete.all()
            yield page
        if cut:
            cure = "the field 'complete' says which. Raise --search-budget."
            warn(f"The search budget cut some regions; {cure}", SearchWarning)


def _page_text(
    page: Page, keys: Sequence[str], names: Sequence[str], with_sizes: bool
) -> Iterator[str]:
    escaped = [name.replace("\\", "\\\\").replace("|", "\\|") for name in names]

    def braced(labelset: list[int]) -> str:
        """Braces keep it text in a spreadsheet, and make the empty one visible."""
        return quoted("{" + "|".join(compress(escaped, labelset)) + "}") + ","

    facts = zip(page.rows, page.sizes.tolist(), page.complete.tolist(), strict=True)
    layout = "{0},{1},{2:d}," if with_sizes else "{0},{2:d},"
    starts = np.array([layout.format(keys[row], *rest) for row, *rest in facts], dtype=object)
    n_lines = np.maximum(page.counts, 1)  # An empty region has a line too.
    firsts, row_of_line = n_lines.cumsum() - n_lines, np.repeat(np.arange(len(starts)), n_lines)
    done = 0
    for top in range(0, len(row_of_line), _LINES_AT_ONCE):
        rows = row_of_line[top : top + _LINES_AT_ONCE]
        filled = np.flatnonzero(page.counts[rows])
        ranks = top + 1 + filled - firsts[rows[filled]]
        own = slice(done, done := done + len(filled))
        parts = np.empty((len(rows), 4), dtype=object)
        parts[:, 0], parts[page.counts[rows] == 0, 1:] = starts[rows], [",", ",", "\r\n"]
        words = pack(page.labelsets[own])
        if words.shape[1] > 1:
            words = np.unique(words, axis=0, return_inverse=True)[1]
        parts[filled, 1] = _formatted(ranks, ranks, "{},".format)
        parts[filled, 2] = _formatted(words.ravel(), page.labelsets[own], braced)
        parts[filled, 3] = _formatted(page.p_values[own], page.p_values[own], "{!r}\r\n".format)
        yield "".join(parts.ravel().tolist())


def _formatted(identities: Any, values: Any, formatted: Callable[[Any], str]) -> Any:
    codes, distinct = pd.factorize(identities)
    examples = np.empty(len(distinct), dtype=np.int64)
    examples[codes] = np.arange(len(codes))
    return np.fromiter(map(formatted, values[examples].tolist()), dtype=object)[codes]
