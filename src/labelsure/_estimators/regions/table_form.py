"""Regions as CSV. Lines are many and their parts few, so each distinct part is formatted once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from labelsure._runtime.spreadsheets import quoted
from labelsure._search.planning import pack
from labelsure._search.results import Page

_LINES_AT_ONCE = 1 << 16


def page_text(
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
        ranks, own = (
            top + 1 + filled - firsts[rows[filled]],
            slice(done, done := done + len(filled)),
        )
        parts = np.empty((len(rows), 4), dtype=object)
        parts[:, 0], parts[page.counts[rows] == 0, 1:] = starts[rows], [",", ",", "\r\n"]
        words = pack(page.labelsets[own])
        codes = (
            words[:, 0]
            if words.shape[1] == 1
            else np.unique(words, axis=0, return_inverse=True)[1].ravel()
        )
        parts[filled, 1] = _formatted(ranks, ranks, "{},".format)
        parts[filled, 2] = _formatted(codes, page.labelsets[own], braced)
        parts[filled, 3] = _formatted(page.p_values[own], page.p_values[own], "{!r}\r\n".format)
        yield "".join(parts.ravel().tolist())


def _formatted(identities: Any, values: Any, formatted: Callable[[Any], str]) -> Any:
    codes, distinct = pd.factorize(identities)
    examples = np.empty(len(distinct), dtype=np.int64)
    examples[codes] = np.arange(len(codes))
    return np.fromiter(map(formatted, values[examples].tolist()), dtype=object)[codes]
