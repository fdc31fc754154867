"""What the answers did, in plain counts, whatever was promised.

The templates of a `Wording` refer to these fields by name.
"""

import attrs
import numpy as np

from labelsure._audit.sample import AnsweredRows
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Handling
from labelsure._tables.cells import zero_unknown


@attrs.frozen(kw_only=True)
class TagCounts:
    """Counts for answers that apply tags, which regions do not. Unknown cells are left out."""

    n_rows: int
    n_true: int
    n_false: int
    n_applied: int  # Tags applied without a person.
    n_wrong: int  # Those of them that are false.
    n_missed: int  # True tags that are neither applied nor seen by a person.
    n_shown: int  # Tags that go to a person singly, and not with their whole row.
    n_flawed: int  # Rows with an added or a missed tag.
    n_alone: int  # Rows of which no person sees anything.
    n_alone_flawed: int
    n_labelled: int  # Rows of which no person sees anything, and that have a true tag.
    n_labelled_missed: int
    review_share: float  # Of all cells.


@attrs.frozen(kw_only=True)
class AnswerCounts:
    """Counts for answers of any kind. An answer is *empty* if its size is 0, and else *filled*."""

    n_rows: int
    n_counted: int  # The events of all promises together.
    n_kept: float
    n_lost: float
    total_size: int
    mean_size: float
    median_size: float
    n_empty: int
    empty_share: float
    n_filled: int
    filled_share: float
    n_cut: int  # Rows whose size is only a lower bound.
    cut_share: float
    tags: TagCounts | None


def count_answers(answered: AnsweredRows) -> AnswerCounts:
    n_counted = 0
    n_lost = 0.0
    for promise in answered.promises():
        errors, totals = promise.unit_counts
        n_counted += int(totals.sum())
        n_lost += errors.sum()

    tags = None
    if answered.handling is not None:
        tags = count_tags(answered.handling, answered.rows)

    sizes = answered.sizes
    is_filled = sizes.counts != 0
    return AnswerCounts(
        n_rows=answered.rows.n_rows,
        n_counted=n_counted,
        n_kept=n_counted - n_lost,
        n_lost=n_lost,
        total_size=int(sizes.counts.sum()),
        n_empty=int(np.sum(~is_filled & sizes.complete)),
        n_filled=int(is_filled.sum()),
        filled_share=float(is_filled.mean()),
        n_cut=int(np.sum(~sizes.complete)),
        tags=tags,
        **sizes.summary(),
    )


def count_tags(handling: Handling, rows: Sample) -> TagCounts:
    missed_per_row = handling.lost(rows).sum(axis=1)
    added_per_row = handling.added(rows).sum(axis=1)
    true_per_row = rows.Y.sum(axis=1)
    work = handling.work

    is_flawed = missed_per_row + added_per_row > 0
    is_alone = work == 0
    is_labelled = is_alone & (true_per_row > 0)

    n_true = int(true_per_row.sum())
    n_known = rows.n_rows * len(rows.label_names) - int(rows.n_unknown(1).sum())
    return TagCounts(
        n_rows=rows.n_rows,
        n_true=n_true,
        n_false=n_known - n_true,
        n_applied=int(zero_unknown(handling.applied, rows.unknown).sum()),
        n_wrong=int(added_per_row.sum()),
        n_missed=int(missed_per_row.sum()),
        n_shown=int(handling.shown.sum()),
        n_flawed=int(is_flawed.sum()),
        n_alone=int(is_alone.sum()),
        n_alone_flawed=int(np.sum(is_alone & is_flawed)),
        n_labelled=int(is_labelled.sum()),
        n_labelled_missed=int(np.sum(is_labelled & (missed_per_row > 0))),
        review_share=float(work.mean()),
    )
