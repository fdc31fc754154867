"""What people have said of a backlog's rows."""

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Ints


@stored("backlog-answers", "rows", "tags")
@attrs.frozen(eq=False)
class Answers:
    """A log, in which line i gives the tags `tags[i]` to the row at the position `rows[i]`.

    A row's last line is its answer. Nothing is ever deleted.
    """

    rows: Ints
    tags: sparse.csr_array

    @classmethod
    def none(cls, n_labels: int) -> "Answers":
        return cls(np.zeros(0, dtype=np.int64), sparse.csr_array((0, n_labels), dtype=np.int8))

    @property
    def answered_rows(self) -> Ints:
        return np.unique(self.rows)

    def has(self, rows: Ints) -> Bools:
        return np.isin(rows, self.rows)

    def of(self, rows: Ints) -> sparse.csr_array:
        """The answers of rows that all have one."""
        is_last = ~pd.Index(self.rows).duplicated(keep="last")
        last_lines = np.flatnonzero(is_last)
        return self.tags[last_lines[pd.Index(self.rows[is_last]).get_indexer(rows)]]

    def added(self, rows: Ints, tags: sparse.csr_array) -> "Answers":
        """With these answers to distinct rows. One that is there already adds no line."""
        is_news = ~self.has(rows)
        again = np.flatnonzero(~is_news)
        is_news[again] = np.diff((self.of(rows[again]) != tags[again]).indptr) > 0
        news = np.flatnonzero(is_news)
        all_tags = sparse.vstack([self.tags, tags[news]], format="csr", dtype=np.int8)
        return Answers(np.append(self.rows, rows[news]), sparse.csr_array(all_tags))
