"""The rules for label spaces."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np

from labelsure._data.ancestry import Ancestry
from labelsure._estimators.reading import ancestry_of
from labelsure._plugins.codec import LabelCodec
from labelsure._plugins.components import FunctionMeasure
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.guards import checked_binary
from labelsure._plugins.optional import HasHierarchy, offers
from labelsure._runtime.warning import listening
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import Space
from labelsure._tables.shapes import Component, Floats, Ints
from labelsure.testing._rules import Subject
from labelsure.testing._running import (
    MOST_LABELS_TO_LIST,
    run_on_all_cases,
    run_on_cases,
    trial_labelsets,
)
from labelsure.testing._scorers import verify_selection
from labelsure.testing._strategies import Case

# A hierarchy depends only on the labels' names, so a few cases are enough.
_HIERARCHY_CASES = 3
_HIERARCHY_TRIALS = 200
# Of the label-sets that a space lists, so many are compared with `contains`.
_LISTED_TRIALS = 1000


def check_space(component: Component, label_names: Sequence[str] | None, Y: Ints | None) -> None:
    """Check every rule. The space is fitted to Y, or without it to each case's own labels."""
    if offers(component, HasHierarchy):
        subject = _subject(component, Y)
        run_on_cases(partial(_check_hierarchy, subject), label_names, _HIERARCHY_CASES)

        # The other rules are checked as the core would fit it: with the ancestors as labels.
        ancestry = None
        if label_names is not None:
            with listening(quiet=True):
                ancestry = ancestry_of(component, tuple(label_names), None)
        if ancestry:
            label_names = ancestry.names
            if Y is not None:
                Y = ancestry.truth(Y, len(Y), "refuse", False)[0]

    subject = _subject(component, Y)
    # First, since a codec of its own cannot be saved either, and that is the lesser fault.
    run_on_all_cases(partial(_check_bijection, subject), label_names)
    run_on_all_cases(partial(_check_candidates, subject), label_names)


def _subject(component: Component, Y: Ints | None) -> Subject:
    def fit(space: Component, case: Case) -> Component:
        if Y is None:
            space.fit(case.Y, case.label_names)
        else:
            space.fit(np.array(Y, dtype=np.int64), case.label_names)
        return space

    def contains(space: Component, case: Case) -> Floats:
        answer = space.contains(case.Y)
        is_candidate = checked_binary(answer, (len(case.Y),), "label_space", space, "contains")
        return is_candidate.astype(float)

    return Subject("label_space", component, fit, contains)


def _check_hierarchy(subject: Subject, training: Case, query: Case) -> None:
    with subject.blaming("hierarchy", query), listening(quiet=True):
        ancestry = ancestry_of(subject.component, training.label_names, None)
        if ancestry:
            _verify_hierarchy(copy.deepcopy(subject.component), ancestry)


def _verify_hierarchy(space: Component, ancestry: Ancestry) -> None:
    """`contains` must hold exactly for the label-sets that adding ancestors leaves unchanged."""
    # The trials run from empty to full. Most are sparse, since those more often lack a parent.
    densities = np.linspace(0, 1, _HIERARCHY_TRIALS) ** 3
    draws = np.random.default_rng(0).random((_HIERARCHY_TRIALS, len(ancestry.names)))
    trials = (draws < densities[:, None]).astype(np.int64)
    with_ancestors = ancestry.lifted(trials)

    space.fit(with_ancestors.copy(), ancestry.names)
    for Y in (trials, with_ancestors):
        has_its_ancestors = (with_ancestors == Y).all(axis=1)
        misjudged = Y[Space(space).contains(Y) != has_its_ancestors]
        if len(misjudged):
            raise ValueError(f"contains is at odds with hierarchy for {misjudged[0].tolist()}.")


def _check_bijection(subject: Subject, training: Case, query: Case) -> None:
    with subject.blaming("runs", query):
        fitted = subject.fit(copy.deepcopy(subject.component), training)
    with subject.blaming("bijection", query):
        space = Space(fitted)
        space.verify_names(training.label_names)
        for row in trial_labelsets(training).tolist():
            fault = _fault_in_codec(space.codec, row)
            if fault is not None:
                raise subject.broken("bijection", fault)


def _fault_in_codec(codec: LabelCodec, row: list[int]) -> str | None:
    """The first conversion of this label-set that differs from its definition, in words."""
    code = sum(value << bit for bit, value in enumerate(row))
    names = tuple(name for name, value in zip(codec.names, row, strict=True) if value)
    conversions = [
        (f"encode({[row]})", codec.encode([row]).tolist(), [code]),
        (f"decode({[code]})", codec.decode([code]).tolist(), [row]),
        (f"to_names({[row]})", codec.to_names([row]), [names]),
        (f"from_names({[names]})", codec.from_names([names]).tolist(), [row]),
    ]
    for call, result, expected in conversions:
        if result != expected:
            return f"{call} gives {result} instead of {expected}"
    return None


def _check_candidates(subject: Subject, training: Case, query: Case) -> None:
    """Check the common rules, the fast paths, and the search within the space."""
    space = Space(subject.check(training, query))

    trials = trial_labelsets(training)
    with subject.blaming("bijection", query):
        if space.lists_itself and space.labelsets is not None:
            trials = np.vstack([trials, space.labelsets[:_LISTED_TRIALS]])
    with subject.blaming("stages", query):
        space.verify_shortcuts(trials)

    if space.n_labels <= MOST_LABELS_TO_LIST:
        with subject.blaming("selection", query):
            scorer = Scorer(FunctionMeasure(_manhattan_distance))
            verify_selection(scorer, space, query.evidence())


def _manhattan_distance(evidence: Evidence, Y: Ints) -> Floats:
    return np.asarray(np.abs(Y - evidence.proba).sum(axis=1))
