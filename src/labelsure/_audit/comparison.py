"""Two policies on the same rows: should the new one take the old one's place?"""

import datetime
import os
from collections.abc import Iterator

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from labelsure._audit.lines import FAILS, Line
from labelsure._audit.policy_results import (
    Side,
    breaches,
    failures,
    held_to,
    is_mended,
    name_of,
    reached,
    side,
    side_by_side,
)
from labelsure._audit.report import template, written
from labelsure._certify.policy import Policy, served
from labelsure._data.pairing import require_same_order, row_index, shown
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Handling
from labelsure._estimators.table_form import TableForm
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._stats.sampling_error import events_needed, pass_mark
from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Cells, Data, Floats

BETTER, WORSE, UNCLEAR = "better", "worse", "no clear difference"
_HEADLINES = {
    BETTER: "Better: the new policy can take the old one's place.",
    WORSE: "Worse: keep the old policy.",
    UNCLEAR: "No clear difference: these rows give no reason to switch.",
}
# A policy that breaks its promise is never one to keep.
_HEADLINES_IF_OLD_FAILS = {
    BETTER: _HEADLINES[BETTER],
    WORSE: "Worse, but the old policy fails its audit too: certify again on rows like these.",
    UNCLEAR: "No clear difference, but the old policy fails its audit: do not rely on it.",
}
_MENDING_COMES_FIRST = "The new policy has a cost, but mending a broken promise outranks it."
_DOUBT = 0.01  # For the review, and for all labels together.
_FOUND_DROP, _APPLIED_DROP = 0.2, 0.5
_LABELS_NAMED, _LABELS_ON_A_PAGE = 3, 12


@attrs.frozen(eq=False, repr=False)
class Comparison:
    """What `compare` found. It prints as a few sentences, and a notebook shows its page.

    Attributes
    ----------
    outcome : {"better", "worse", "no clear difference"}
    reasons : tuple of str
        Why, in counts.
    requirements : pandas.DataFrame
        For each requirement, its target and what each policy reached.
    labels : pandas.DataFrame
        For each label that some row has: its `positives`, and the share of those that the `old`
        and the `new` policy apply or show to a person. The largest loss comes first.
    changed : pandas.DataFrame
        The rows whose answer changed, with their index: the `truth` and, for each policy, the tags
        that it applies and the tags, or the whole row, that it shows to a person.
    """

    outcome: str
    reasons: tuple[str, ...]
    requirements: pd.DataFrame
    labels: pd.DataFrame
    changed: pd.DataFrame
    _facts: tuple[str, ...]
    _headline: str

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Write the comparison as one self-contained page, if given a path, and return its text."""
        return written(self._page, path)

    def _page(self, is_whole: bool) -> str:
        heading = {"date": datetime.date.today().isoformat(), "headline": self._headline}
        return template("comparison.html").render(heading, is_whole=is_whole, found=self)

    def _repr_html_(self) -> str:
        return self._page(False)

    def __repr__(self) -> str:
        table = self.requirements[:_LABELS_ON_A_PAGE].to_string(index=False)
        return "\n".join([self._headline, *self.reasons, *self._facts, "", table])


def compare(
    old: Policy,
    X_old: Data,
    new: Policy,
    X_new: Data,
    Y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    verified: bool = False,
) -> Comparison:
    """Say whether a new policy is better or worse than the old one, on rows that neither has seen.

    A broken promise comes first. If the old policy fails a requirement and the new one fails none,
    the new one is never worse. It is better, whatever it costs, if its requirements are shown to
    hold and it does better where the old one fails.

    Otherwise it is worse if it fails a requirement that the old one keeps, clearly needs more
    review, or has clearly lost a label: it finds over 20 points less of it, or applies over 50
    points less without a person. It is better if none of that is so, its requirements are shown to
    hold, and it clearly needs less review or reaches a clearly higher accuracy on the same budget.
    Tests are paired by row, or by group, and allow for the number of labels.

    Parameters
    ----------
    old, new : Policy
        With the same requirements and labels.
    X_old, X_new : n rows
        Each one's own scores for the same rows, in the same order.
    Y : array-like of shape (n, d)
        The true labels.
    groups, strata : array-like of shape (n,), optional
        Needed if a policy has them.
    verified : bool, default=False
        States that a person checked every label, though they show far fewer errors than expected.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from labelsure import certify
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (8000, 3))
    >>> Y, noisy = rng.random(P.shape) < P, 0.5 * P + 0.5 * rng.random(P.shape)
    >>> old, new = (certify(X[:4000], Y[:4000], accuracy=0.8, measure=None) for X in (noisy, P))
    >>> compare(old, noisy[4000:], new, P[4000:], Y[4000:]).outcome
    'better'
    """
    require_alike(old, new)
    require_same_order(row_index(X_old), X_new=X_new)
    was = side("old", old, X_old, Y, strata, groups, verified)
    now = side("new", new, X_new, Y, strata, groups, verified)
    return compared(was, now, row_index(X_old))


def compared(was: Side, now: Side, index: pd.Index | None) -> Comparison:
    # Each audit is about the policy's own promise, so these come before the targets are levelled.
    old_breaches = list(breaches(was, now))[:_LABELS_ON_A_PAGE]
    only_old_fails = bool(was.broken) and not now.broken
    mends, unshown_by_audit = is_mended(was, now), now.unshown
    was, now = held_to(was, now), held_to(now, was)
    rows, units = was.rows, (was if was.rows.groups else now).rows.group_numbers
    order = pd.Index(now.rows.label_names).get_indexer(rows.label_names)
    if rows.n_rows != now.rows.n_rows or (as_sparse(rows.Y) != as_sparse(now.rows.Y)[:, order]).nnz:
        raise ValueError(
            "The rows do not pair, since their truth differs between the two policies. Give each "
            "row an identifier, and each column of the truth its label's name."
        )
    applied, seen, reviewed = now.handling
    handlings = was.handling, Handling(applied[:, order], seen[:, order], reviewed)
    by_unit = sparse.csr_array((np.ones(rows.n_rows), (units, np.arange(rows.n_rows))))

    true = as_sparse(rows.Y)
    labels, lost = _by_label(rows, by_unit, [own.lost(rows) for own in handlings], _FOUND_DROP)
    # Review may hide that the new model has lost a label, since people then supply it.
    _, left = _by_label(rows, by_unit, [true > own.applied for own in handlings], _APPLIED_DROP)
    left = left[~left.index.isin(lost.index)]

    more = _standard_score(by_unit @ np.c_[handlings[1].work - handlings[0].work]).item()
    work, is_clear = _work(*handlings), bool(abs(more) > -ndtri(_DOUBT))
    losses = [
        *failures(now, was, "new", "old"),
        *(f"It has lost much of {own} found." for own in _recalls(lost)),
        *(f"It has lost much of {own} applied without a person." for own in _recalls(left)),
        *[f"It needs more review: {work}."] * (is_clear and more > 0),
    ]
    savings = [f"It needs less review: {work}."] if is_clear and more < 0 else []
    gains = [*(old_breaches or failures(was, now, "old", "new")), *savings]
    if mends:
        outcome, reasons = BETTER, gains
        if losses:
            reasons += [_MENDING_COMES_FIRST, *losses]
    elif only_old_fails:
        outcome, reasons = UNCLEAR, gains + losses
        if unshown_by_audit:
            reasons += _open_questions(unshown_by_audit, None, work, rows.n_rows)
    elif losses:
        outcome, reasons = WORSE, losses + old_breaches
    elif gains and not now.unshown:
        outcome, reasons = BETTER, gains
    else:
        questions = _open_questions(now.unshown, None if gains else more, work, rows.n_rows)
        outcome, reasons = UNCLEAR, [*gains, *questions]
    headlines = _HEADLINES_IF_OLD_FAILS if old_breaches else _HEADLINES

    changed = _changed(rows, *handlings, index)
    facts = [f"Review: {work}."] * (work not in " ".join(reasons))
    if LABEL_MEASURES[1] not in now.named:  # With no precision, nothing else shows wrong tags.
        before, after = (int(own.added(rows).sum()) for own in handlings)
        facts.append(f"The new policy applies {after:,} wrong tags, and the old one {before:,}.")
    moved = {"lost": labels.query("new < old"), "gained": labels.query("new > old")[::-1]}
    for verb, own in moved.items():
        if len(own):
            facts.append(f"Recall {verb} most: {'; '.join(_recalls(own[:_LABELS_NAMED]))}.")
    facts.append(f"The answer changed for {len(changed):,} of the {rows.n_rows:,} rows.")
    return Comparison(
        outcome,
        tuple(reasons),
        side_by_side(was, now),
        labels,
        changed,
        tuple(facts),
        headlines[outcome],
    )


def require_alike(old: Policy, new: Policy) -> None:
    if not (isinstance(old, Policy) and isinstance(new, Policy)):
        raise ValueError("Only policies can be compared, such as certify gives.")
    was, now = served(old), served(new)
    if odd := sorted(set(was.label_names) ^ set(now.label_names)):
        raise ValueError(
            f"Only one of the policies has the labels {shown(odd)}. Give both the same."
        )
    if was.rule.required != now.rule.required:
        raise ValueError(
            "The policies have different requirements, so certify both for the same ones. The old: "
            f"{was.promise} The new: {now.promise}"
        )


def _by_label(
    rows: Sample, by_unit: sparse.csr_array, missed: list[Cells], drop: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each label's recall under each policy, and the labels where it clearly fell by `drop`."""
    true, (before, now) = as_sparse(rows.Y), (1.0 * own for own in missed)
    positives = true.sum(axis=0)
    old, new = (1 - own.sum(axis=0) / np.maximum(positives, 1) for own in (before, now))
    columns = {"positives": positives, "old": old, "new": new}
    labels = pd.DataFrame(columns, pd.Index(rows.label_names, name="label"))
    least = -ndtri(_DOUBT / max(int((positives > 0).sum()), 1))
    has_fallen = _standard_score(by_unit @ (now - before - drop * true)) > least
    # By the evidence, so that one row of a rare label does not lead.
    order = np.argsort(_standard_score(by_unit @ (before - now)), kind="stable")
    fallen = order[has_fallen[order]][:_LABELS_ON_A_PAGE]
    return labels.iloc[order].query("positives > 0"), labels.iloc[fallen]


def _standard_score(gaps: Cells) -> Floats:
    """For each column of (units, k) paired differences. Without groups, it is McNemar's."""
    return np.asarray(gaps.sum(axis=0) / np.sqrt(np.maximum((gaps * gaps).sum(axis=0), 1e-300)))


def _work(was: Handling, now: Handling) -> str:
    is_tags = was.shown.nnz or now.shown.nnz
    before, after = (int(own.shown.nnz if is_tags else own.reviewed.sum()) for own in (was, now))
    what = "tags in" if is_tags else "of"
    return (
        f"the new policy sends {after:,} {what} the {len(now.reviewed):,} rows to a person, and "
        f"the old one {before:,}"
    )


def _recalls(labels: pd.DataFrame) -> Iterator[str]:
    for name, n, before, after in labels.itertuples():
        yield f"{name!r}, from {round(n * before):,} to {round(n * after):,} of {n:,}"


def _open_questions(
    unshown: list[Line], more: float | None, work: str, n_rows: int
) -> Iterator[str]:
    """`more` is the standard score of the review, unless a gain is already clear."""
    growth = [1.5]
    if more is not None:
        yield f"The review is about the same: {work}."
        growth.append(((0.84 - ndtri(_DOUBT)) / more) ** 2 if more else np.inf)
    for line in unshown[:_LABELS_NAMED]:
        state = "fails" if line.status == FAILS else "is not shown to hold"
        yield f"The new policy's {name_of(line)} {state}: it is {reached(line)}."
        level = 1 - line.target
        growth.append(events_needed(level, pass_mark(level, None)) / max(line.rows, 1))
    if any(line.status == FAILS for line in unshown):
        yield "More rows would not mend that, so certify again on rows like these."
    elif (needed := max(growth) * n_rows) < np.inf:
        yield f"About {float(f'{needed:.2g}'):,.0f} rows would settle it."
    else:
        yield "There is no gap in review, so no number of rows would settle it."


def _changed(rows: Sample, was: Handling, now: Handling, index: pd.Index | None) -> pd.DataFrame:
    cells = (was.applied != now.applied) + (was.shown != now.shown)
    own = np.flatnonzero((cells.sum(axis=1) > 0) | (was.reviewed != now.reviewed))

    def named(table: Cells) -> list[list[str]]:
        return list(map(list, TableForm(rows.label_names).named_cells(table[own])))

    columns = {"truth": named(rows.Y)}
    is_tags = was.shown.nnz or now.shown.nnz
    for role, (applied, seen, reviewed) in ("old", was), ("new", now):
        columns[f"{role}_applied"] = named(applied)
        columns[f"{role}_review"] = named(seen) if is_tags else reviewed[own].tolist()
    return pd.DataFrame(
        columns, rows.positions[own] if index is None else index[rows.positions[own]]
    )
