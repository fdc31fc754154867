"""The rules for components that score label-sets: measures and joint aggregators."""

from collections.abc import Callable
from typing import TypeAlias

import attrs
import numpy as np

from labelsure._plugins.components import make_component
from labelsure._plugins.evidence import Evidence, Members
from labelsure._plugins.guards import checked_numbers
from labelsure._plugins.kinds import Kind
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import Space, powerset
from labelsure._tables.shapes import Component, Floats, Ints
from labelsure.testing._rules import Subject
from labelsure.testing._running import MOST_LABELS_TO_LIST, trial_labelsets
from labelsure.testing._strategies import Case

# It gives the rows of a case in the form that the component takes.
BatchOf: TypeAlias = Callable[[Case], Evidence | Members]

# A model that clips its probabilities misses a total of 1 by a little.
_TOTAL_PROBABILITY_TOLERANCE = 1e-3


def check_scorer(
    kind: Kind, component: Component, batch_of: BatchOf, training: Case, query: Case
) -> None:
    """Check the common rules, the fast paths, and for a measure the search."""

    def fit(scorer: Component, case: Case) -> Component:
        scorer.fit(batch_of(case), case.Y)
        return scorer

    def score(fitted: Component, case: Case) -> Floats:
        scores = fitted.score(batch_of(case), case.Y)
        # Copied, in case the component writes its next answer into the same array.
        return checked_numbers(scores, (len(case.Y),), kind, fitted, "score").copy()

    fits = Subject(kind, component, fit, score).check_each_fit(training, query, batch_of)

    # The search scores false label-sets too.
    pairs = _each_row_with_each(query, trial_labelsets(training))
    can_list_labelsets = len(training.label_names) <= MOST_LABELS_TO_LIST
    for checked in fits:
        subject = checked.subject
        fitted = checked.fitted
        with subject.blaming("runs", query):
            score(fitted, pairs)
        with subject.blaming("stages", query):
            Scorer(fitted, kind).verify_shortcuts(batch_of(pairs), pairs.Y)

        batch = batch_of(query)
        if isinstance(batch, Evidence) and can_list_labelsets:
            with subject.blaming("selection", query):
                space = make_component("label_space").fit(training.Y, training.label_names)
                verify_selection(Scorer(fitted), Space(space), batch)


def _each_row_with_each(case: Case, labelsets: Ints) -> Case:
    """Each row of the case, repeated with each of the label-sets as its Y."""
    n_rows = len(case.Y)
    repeated = case.take(np.repeat(np.arange(n_rows), len(labelsets)))
    return attrs.evolve(repeated, Y=np.tile(labelsets, (n_rows, 1)))


def verify_selection(scorer: Scorer, space: Space, evidence: Evidence) -> None:
    """Compare the search's best label-sets, and any claim of probabilities, with a full table."""
    labelsets = powerset(space.n_labels)
    scores = scorer.table(evidence, labelsets)
    if scorer.is_log_probability:
        totals = np.exp(-scores).sum(axis=1)
        if not np.allclose(totals, 1, atol=_TOTAL_PROBABILITY_TOLERANCE):
            raise ValueError(
                "It claims log_probability, but those probabilities do not add up to 1."
            )

    is_candidate = space.contains(labelsets)
    if not is_candidate.any():
        return
    lowest_scores = scores[:, is_candidate].min(axis=1)
    best = BestLabelsets(scorer, space).predict(evidence, 0)[0]
    if not np.allclose(scorer.score(evidence, best), lowest_scores):
        raise ValueError(f"The search gives {best.tolist()}, and some others score lower.")
