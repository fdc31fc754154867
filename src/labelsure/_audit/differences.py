"""The paired tests of a comparison: of the review, and of each label.

Both policies answered the same rows, so each test is on their differences in a row or a group
(`_stats/paired.py`).
"""

from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd

from labelsure._audit.policy_results import PolicyResults
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Handling
from labelsure._estimators.table_form import TableForm
from labelsure._stats.paired import critical_z, paired_z_scores
from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Cells, Ints

# One-sided. The test of the review has this alpha. So has each of the two tests of the labels, in
# which it is divided among the labels.
PAIRED_ALPHA = 0.01
# Two sound policies trade a little recall between labels. So a label is lost only if the share of
# it that is found, by being applied or shown to a person, clearly falls by more than this.
_TOLERATED_DROP_IN_FOUND = 0.2
# Review may hide that a model has lost a label, since people then supply it. So the share that is
# applied without a person is tested too. It varies more between sound policies.
_TOLERATED_DROP_IN_APPLIED = 0.5
# The lost labels that are reported, from each of those two tests.
_MOST_LOST_LABELS = 12


@attrs.frozen(eq=False, kw_only=True)
class Differences:
    """How two policies differ on the same `rows`, with the labels in the old policy's order.

    Each table of labels has their `positives`, and the `old` and the `new` share of those. The
    surest loss comes first.
    """

    rows: Sample
    old: Handling
    new: Handling
    # Positive if the new policy needs more review. It is None if both use up one budget, since a
    # gap then comes only from the luck of their calibration rows.
    review_z: float | None
    recalls: pd.DataFrame  # Of every label that some row has.
    less_found: pd.DataFrame
    less_applied: pd.DataFrame  # Without those in `less_found`.

    @property
    def needs_more_review(self) -> bool:
        return self.review_z is not None and self.review_z > critical_z(PAIRED_ALPHA)

    @property
    def needs_less_review(self) -> bool:
        return self.review_z is not None and self.review_z < -critical_z(PAIRED_ALPHA)

    @property
    def has_lost_label(self) -> bool:
        return len(self.less_found) + len(self.less_applied) > 0

    @property
    def reviews_tags(self) -> bool:
        """Whether people see single tags, and not whole rows."""
        return bool(self.old.shown.nnz or self.new.shown.nnz)


class _LabelShares(NamedTuple):
    of_all: pd.DataFrame
    of_fallen: pd.DataFrame


def differences_between(old: PolicyResults, new: PolicyResults, is_one_budget: bool) -> Differences:
    rows = old.rows
    old_handling = old.handling
    new_handling = _aligned_handling(new, rows)
    # Only one of the policies may know the groups, from a column of its own X.
    units = rows.group_numbers if rows.groups else new.rows.group_numbers

    review_z = None
    if not is_one_budget:
        extra_work = new_handling.work - old_handling.work
        review_z = paired_z_scores(extra_work[:, np.newaxis], units).item()

    old_lost = old_handling.lost(rows)
    new_lost = new_handling.lost(rows)
    recalls = _label_shares(rows, units, old_lost, new_lost, _TOLERATED_DROP_IN_FOUND)

    truth = as_sparse(rows.Y)
    old_unapplied = truth > old_handling.applied
    new_unapplied = truth > new_handling.applied
    applied = _label_shares(rows, units, old_unapplied, new_unapplied, _TOLERATED_DROP_IN_APPLIED)
    is_less_found_too = applied.of_fallen.index.isin(recalls.of_fallen.index)

    return Differences(
        rows=rows,
        old=old_handling,
        new=new_handling,
        review_z=review_z,
        recalls=recalls.of_all,
        less_found=recalls.of_fallen,
        less_applied=applied.of_fallen[~is_less_found_too],
    )


def _aligned_handling(results: PolicyResults, rows: Sample) -> Handling:
    """The policy's handling, with its labels in the order of `rows`. The truth must be the same."""
    order = pd.Index(results.rows.label_names).get_indexer(rows.label_names)
    truth = as_sparse(results.rows.Y)[:, order]
    if results.rows.n_rows != rows.n_rows or (truth != as_sparse(rows.Y)).nnz:
        raise ValueError(
            "The rows do not pair, since their truth differs between the two policies. Give each "
            "row an identifier, and each column of the truth its label's name."
        )
    handling = results.handling
    return Handling(handling.applied[:, order], handling.shown[:, order], handling.reviewed)


def _label_shares(
    rows: Sample, units: Ints, old_missed: Cells, new_missed: Cells, tolerated_drop: float
) -> _LabelShares:
    """The share of each label that is not missed, and the labels for which the rows reject

        H0: old share - new share <= tolerated_drop

    `old_missed` and `new_missed` are sparse (rows, labels) tables of the missed true tags.
    """
    truth = as_sparse(rows.Y)
    positives = truth.sum(axis=0)
    columns = {
        "positives": positives,
        "old": 1 - old_missed.sum(axis=0) / np.maximum(positives, 1),
        "new": 1 - new_missed.sum(axis=0) / np.maximum(positives, 1),
    }
    shares = pd.DataFrame(columns, index=pd.Index(rows.label_names, name="label"))

    extra_misses = new_missed.astype(float) - old_missed.astype(float)
    beyond_tolerated_z = paired_z_scores(extra_misses - tolerated_drop * truth, units)
    n_tests = max(int(np.count_nonzero(positives)), 1)
    has_fallen = beyond_tolerated_z > critical_z(PAIRED_ALPHA, n_tests)

    # Sorted by z-score and not by the drop, so that one missed row of a rare label is not first.
    order = np.argsort(-paired_z_scores(extra_misses, units), kind="stable")
    present = order[positives[order] > 0]
    fallen = order[has_fallen[order]][:_MOST_LOST_LABELS]
    return _LabelShares(of_all=shares.iloc[present], of_fallen=shares.iloc[fallen])


def changed_answers(differences: Differences, index: pd.Index | None) -> pd.DataFrame:
    """The table of `Comparison.changed`. `index` names the rows as they were given."""
    rows = differences.rows
    old = differences.old
    new = differences.new
    changed_cells = (old.applied != new.applied) + (old.shown != new.shown)
    has_changed = (changed_cells.sum(axis=1) > 0) | (old.reviewed != new.reviewed)
    changed = np.flatnonzero(has_changed)

    def tags_in(table: Cells) -> list[list[str]]:
        return [list(tags) for tags in TableForm(rows.label_names).named_cells(table[changed])]

    columns: dict[str, object] = {"truth": tags_in(rows.Y)}
    for role, handling in {"old": old, "new": new}.items():
        columns[f"{role}_applied"] = tags_in(handling.applied)
        if differences.reviews_tags:
            columns[f"{role}_review"] = tags_in(handling.shown)
        else:
            columns[f"{role}_review"] = handling.reviewed[changed].tolist()

    positions = rows.positions[changed]
    return pd.DataFrame(columns, index=positions if index is None else index[positions])
