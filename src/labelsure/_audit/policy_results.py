"""One side of a comparison: what a policy did with the rows, and which promises it kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd

from labelsure._audit.audit import answered
from labelsure._audit.facts import Facts
from labelsure._audit.findings import as_target
from labelsure._audit.lines import FAILS, LABEL, OPEN, OVERALL, Auditor, Line, judged
from labelsure._certify.policy import Policy, served
from labelsure._data.difficulty import bands_of
from labelsure._data.sample import Sample, with_known_labels
from labelsure._data.splits import one_per_group
from labelsure._estimators.calibrating import require_renewable
from labelsure._estimators.own_answers import refuse_own_answers
from labelsure._estimators.rule import Handling
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.shapes import Data


class Side(NamedTuple):
    """What one policy did with the rows. `lines` are the promised ones of its audit."""

    rows: Sample
    handling: Handling
    lines: list[Line]

    @property
    def named(self) -> dict[str, Line]:
        return {name_of(line): line for line in self.lines}

    @property
    def broken(self) -> list[Line]:
        return [line for line in self.lines if line.status == FAILS]

    @property
    def unshown(self) -> list[Line]:
        """The promises that keep it from passing its audit."""
        return [line for line in self.lines if line.status in (OPEN, FAILS)]


def side(
    role: str,
    policy: Policy,
    X: Data,
    Y: Data,
    strata: Data = None,
    groups: Data = None,
    verified: bool = False,
) -> Side:
    model = served(policy)
    with _naming_the_policy(role):
        rows = with_known_labels(model.screened(model.labelled(X, Y, strata, groups)), "test")
        require_renewable(model, rows)
    evidence, assignment, answer = answered(model, rows)
    proba, seen, edges = model.proba(rows.X, evidence), model.result.seen, model.result.edges
    if reused := seen and seen.calibrated_on(proba, rows):
        raise GuaranteeError(
            f"These rows are {reused} that the {role} policy was fitted on, so they flatter it. "
            "Compare on rows that are new to both."
        )
    if (handling := model.rule.handling(answer)) is None:
        raise ValueError("Regions apply no tags and ask for no review, so audit each by itself.")
    facts = Facts(model.rule, rows, answer)
    of_all_rows = Auditor(model, attrs.evolve(rows, strata=None), assignment, facts.sizes)
    budgets = of_all_rows.measure(facts.workload())[1]
    tested = rows
    if rows.groups and not model.rule.adds_up_groups:
        tested = one_per_group(rows, np.random.default_rng(0))
        evidence, assignment, answer = answered(model, tested)
    if not verified:
        with _naming_the_policy(role):
            refuse_own_answers(model, tested, assignment, answer)
    bands = None if edges is None else bands_of(model.proba(tested.X, evidence), edges)
    auditor = Auditor(model, tested, assignment, model.rule.sizes(answer, True), bands=bands)
    found = auditor.measure(model.rule.promises(answer, tested))[1] + budgets
    lines = [own.line for own in judged(found, model.result.is_stratified) if own.line.status]
    return Side(rows, handling, sorted(lines, key=lambda line: not line.is_main))


@contextmanager
def _naming_the_policy(role: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise type(error)(f"For the {role} policy: {error}") from error


def held_to(side: Side, other: Side) -> Side:
    """On one budget each policy signs its own accuracy, and the higher one counts for both."""
    others, lines = other.named, []
    for line in side.lines:
        if (target := others.get(name_of(line), line).target) > line.target:
            short = FAILS if line.high < target else OPEN
            status = short if line.observed < target else line.status
            lines.append(line._replace(target=target, status=status))
        else:
            lines.append(line)
    return side._replace(lines=lines)


def failures(side: Side, other: Side, role: str, other_role: str) -> Iterator[str]:
    """The requirements that one side fails, and the other keeps."""
    others = other.named
    for line in side.lines:
        if line.status != FAILS or not (kept := others.get(name := name_of(line))):
            continue
        if kept.status != FAILS and not (kept.is_short and kept.status == OPEN):
            yield (
                f"The {role} policy fails the {name} of {as_target(line.target)} with "
                f"{reached(line)}, and the {other_role} one keeps it with {reached(kept)}."
            )


def is_mended(was: Side, now: Side) -> bool:
    """Whether the new policy passes its audit, and does better where the old one fails.

    It could also pass by promising less: a lower accuracy on one budget, or nothing in a stratum.
    """
    new_lines = now.named
    pairs = ((line, new_lines.get(name_of(line))) for line in was.broken)
    # A policy that applies no tag has no precision to observe, and breaks none.
    does_better = any(new and (not new.rows or new.observed > old.observed) for old, new in pairs)
    return does_better and not now.unshown


def breaches(was: Side, now: Side) -> Iterator[str]:
    """Each promise that the old policy breaks, beside what the new one reaches."""
    new_lines = now.named
    for line in was.broken:
        name = name_of(line)
        failure = (
            f"The old policy fails the {name} of {as_target(line.target)} with {reached(line)}"
        )
        if name not in new_lines:
            yield f"{failure}, and the new one does not promise it."
        elif new_lines[name].rows:
            yield f"{failure}, and the new one reaches {reached(new_lines[name])}."
        else:
            yield f"{failure}, and the new one has no {line.counted}."


def side_by_side(was: Side, now: Side) -> pd.DataFrame:
    old, new = was.named, now.named
    rows = (
        (name, as_target(line.target), reached(old.get(name)), reached(new.get(name)))
        for name, line in (old | new).items()
    )
    return pd.DataFrame(rows, columns=["requirement", "target", "old", "new"])


def name_of(line: Line) -> str:
    if line.by in (OVERALL, LABEL):
        return line.measure + f" of {line.value}" * (line.by == LABEL)
    where = f"{line.value} ({line.counted})" if line.is_pool else f"{line.by} {line.value}"
    return f"{line.measure} in {where}"


def reached(line: Line | None) -> str:
    if line is None or not line.rows:
        return "nothing counts"
    counts = f"mean of {line.rows:,}" if line.is_mean else f"{line.kept:,} of {line.rows:,}"
    return f"{line.observed:.1%} ({counts})"
