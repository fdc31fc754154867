"""What no promise covers, and may yet change the reader's decision.

An *alert* stands in the report's top box, and a *caution* in its section on who fares worst.
Neither affects the outcome.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from labelsure._audit.audit_row import (
    BAND,
    FEWEST_TO_TELL,
    LABEL,
    LABEL_COUNT,
    POOLED,
    SUBGROUP,
    AuditRow,
)
from labelsure._audit.counts import TagCounts
from labelsure._audit.subsets import BANDS_SHOWN
from labelsure._audit.verdict import PASSED, AuditResult
from labelsure._audit.wording.figures import (
    MOST_NAMED,
    band_name,
    figures_of,
    observation_of,
    plain_measure,
    rows_with_tags,
    weakest_first,
)
from labelsure._audit.wording.findings import Finding
from labelsure._data.sample import Sample
from labelsure._estimators.rule import PRECISION, AnyRule, Handling
from labelsure._tables.shapes import Ints

# A caution needs this gap, since on very many rows even a gap too small to matter is clear.
NOTABLE_GAP = 0.03
# Among fewer rows than this, "most" means little.
_FEWEST_TO_ALERT = 5
# How the caution for each kind of subset begins. The cautions come in this order.
_OPENINGS = {
    LABEL: "The promise is not made for each label, and some fare worse.",
    SUBGROUP: "The promise is not made for each subgroup, and some fare worse.",
    BAND: (
        "The promise is not made separately for easy and for hard rows, and some fare worse. "
        "Difficulty 1 is where the model is surest."
    ),
    LABEL_COUNT: (
        "The promise is not made separately for rows with few and with many tags, and some fare "
        "worse."
    ),
}


def alerts_of(result: AuditResult) -> Iterator[str]:
    rows = result.sample.every_row.rows
    handling = result.sample.every_row.handling
    tags = result.every_row_counts.tags
    if handling is None or tags is None:
        label_lines = [line for line in result.lines if line.by == LABEL]
        names = tuple(line.value for line in label_lines)
        n_true = np.array([line.rows for line in label_lines])
        n_missed = n_true - np.array([line.kept for line in label_lines])
    else:
        yield from _wrong_tags(tags, result.lines)
        yield from _misses_without_review(tags, handling, rows)
        names = rows.label_names
        n_true = rows.Y.sum(axis=0)
        n_missed = handling.lost(rows).sum(axis=0)

    listed = _mostly_missed(names, n_missed, n_true, fewest=FEWEST_TO_TELL)
    if listed:
        yield f"These labels are mostly missed: {listed}."
    if result.grade == PASSED:
        yield from _shown_only_together(result.lines)


def _wrong_tags(tags: TagCounts, lines: Sequence[AuditRow]) -> Iterator[str]:
    """An alert if most applied tags are wrong, which a promise of recall alone allows."""
    if any(line.status and line.measure == PRECISION for line in lines):
        return
    if tags.n_applied >= FEWEST_TO_TELL and 2 * tags.n_wrong > tags.n_applied:
        yield (
            f"Most of the tags that are applied without a person are wrong: {tags.n_wrong:,} of "
            f"{tags.n_applied:,} ({tags.n_wrong / tags.n_applied:.0%}). Nothing is promised about "
            "that. If wrong tags do harm, require a precision too."
        )


def _misses_without_review(tags: TagCounts, handling: Handling, rows: Sample) -> Iterator[str]:
    """An alert if most of the rows that skip review and have a true tag lose one.

    Where most rows have no tag, a model can do that and still keep a promise of accuracy.
    """
    n_labelled = tags.n_labelled
    n_missed = tags.n_labelled_missed
    is_mostly_missed = n_labelled >= _FEWEST_TO_ALERT and 2 * n_missed > n_labelled
    if not is_mostly_missed or not handling.work.any():
        return

    alert = (
        f"Of the {n_labelled:,} rows that no person sees and that truly have a tag, "
        f"{n_missed:,} ({n_missed / n_labelled:.0%}) had one missed."
    )
    is_alone = handling.work == 0
    missed_by_label = handling.lost(rows)[is_alone].sum(axis=0)
    true_by_label = rows.Y[is_alone].sum(axis=0)
    listed = _mostly_missed(rows.label_names, missed_by_label, true_by_label, fewest=1)
    if listed:
        alert += f" Among them, these labels are mostly missed: {listed}."
    yield alert


def _mostly_missed(names: Sequence[str], n_missed: Ints, n_true: Ints, fewest: int) -> str:
    """The labels that are missed more often than not, as a list in words, or "" if there are none.

    A label with fewer than `fewest` true tags is left out.
    """
    labels = np.flatnonzero((2 * n_missed > n_true) & (n_true >= fewest)).tolist()
    labels.sort(key=lambda label: -n_missed[label])

    entries = []
    for label in labels[:MOST_NAMED]:
        entries.append(f"{names[label]!r} ({n_missed[label]:,} of {n_true[label]:,} missed)")
    if len(labels) > MOST_NAMED:
        entries.append(f"and {len(labels) - MOST_NAMED:,} more")
    return ", ".join(entries)


def _shown_only_together(lines: Sequence[AuditRow]) -> Iterator[str]:
    members = [line for line in lines if line.status == POOLED and line.rows and not line.is_pool]
    if not members:
        return
    alert = (
        f"{len(members):,} of the promised figures have too few rows to be judged alone. "
        "They were tested together, so any one of them may still fall short."
    )
    worst = min(members, key=lambda line: line.high)
    if worst.is_short:
        alert += f" {observation_of(worst)}"
    yield alert


def cautions_of(rule: AnyRule, lines: Sequence[AuditRow]) -> Iterator[Finding]:
    """One caution for each kind of subset in which some clearly fall below the overall target."""
    weak_lines: dict[str, dict[str, list[AuditRow]]] = defaultdict(dict)
    for line in lines:
        if _is_weak(line):
            measure = plain_measure(line)
            weak_lines[line.by].setdefault(measure, []).append(line)

    for by, opening in _OPENINGS.items():
        if not weak_lines[by]:
            continue
        sentences = [opening]
        for measure, lines_of_measure in weak_lines[by].items():
            subject = _as_subject(measure, article="the")
            figures = _list_figures(lines_of_measure)
            sentences.append(f"{subject[0].upper()}{subject[1:]} is {figures}.")
        yield Finding(" ".join(sentences), PASSED, _cure(by, rule))


def worst_of(lines: Sequence[AuditRow], by: str) -> str:
    """A sentence on the subset of the kind `by` whose figure is lowest, measured from its target.

    It is "" if no subset has an error, or if fewer than two have enough rows to be compared.
    """
    candidates = [line for line in lines if line.by == by and line.is_telling]
    # Among equal figures, the one with the lowest range is the most surely bad.
    worst = min(candidates, key=lambda line: (line.observed - line.target, line.high), default=None)
    if worst is None or not worst.has_errors or len({line.value for line in candidates}) < 2:
        return ""

    figures = figures_of(worst)
    if not worst.is_short:
        standing = f"That still reaches {figures.target}."
    elif worst.is_surely_short:
        standing = f"That is clearly below {figures.target}."
    else:
        standing = f"That is below {figures.target}, by what may be chance."
    opening = "The"
    if any(line.by == by and not line.is_telling for line in lines):
        opening = "Of those with enough rows to tell, the"
    subject = _as_subject(figures.measure, article="its")
    return (
        f"{opening} {by} that fares worst is {worst.value!r}: {subject} is "
        f"{figures.rate} ({figures.counts}). {standing}"
    )


def _as_subject(measure: str, article: str) -> str:
    """Such as "its recall". A label's measure "among the rows that have it" is turned around."""
    name, _, rows = measure.partition(" among ")
    if not rows:
        return f"{article} {name}"
    return f"among {rows.replace('have it', 'have the label')}, the {name}"


def _is_weak(line: AuditRow) -> bool:
    """Whether nothing is promised for the line, and it is clearly and notably below the target."""
    if line.chance is not None or not line.is_telling:
        return False
    if line.by == LABEL_COUNT and line.value == "0" and line.measure == PRECISION:
        return False  # Every tag on a row with no true label is wrong.
    return line.is_surely_short and line.observed < line.target - NOTABLE_GAP


def _list_figures(lines: Sequence[AuditRow]) -> str:
    entries = []
    named_lines = weakest_first(lines)[:MOST_NAMED]
    for line in sorted(named_lines, key=lambda line: line.observed):
        if line.by == LABEL_COUNT:
            name = rows_with_tags(line.value)
        elif line.by == BAND:
            name = repr(band_name(line.value))
        else:
            name = repr(line.value)
        entries.append(f"{line.observed:.0%} for {name}")
    if len(lines) > MOST_NAMED:
        entries.append(f"and too low for {len(lines) - MOST_NAMED:,} more")
    return ", ".join(entries)


def _cure(by: str, rule: AnyRule) -> str:
    if by == LABEL:
        return f"{rule.wording().label_cure}."
    if by == SUBGROUP:
        return "Calibrating with the subgroups as strata protects each."
    if by == LABEL_COUNT:
        return (
            "Only a stricter target helps rows with many tags, since nobody knows their number "
            "in advance."
        )
    if rule.has_fixed_level:  # A certified policy takes no bands.
        return ""
    if rule.is_nested:
        return f"difficulty_bands={BANDS_SHOWN} protects each band."
    return f"difficulty_bands={BANDS_SHOWN}, on verdicts or recall, protects each band."
