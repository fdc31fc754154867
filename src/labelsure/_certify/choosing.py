"""Choosing the scorer by the review that it needs, on training rows alone."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._certify.families import RowsByDoubt, path_kinds
from labelsure._certify.layout import Planner
from labelsure._certify.plan import Plan
from labelsure._certify.plans import TrainingScores, best_plan
from labelsure._certify.requirements import Requirements
from labelsure._certify.row_scorers import LikeliestTags, ScoredRows
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.optional import HasOnnxProba, offers
from labelsure._runtime.progress import report_step
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.learning import Learnt, Parts, learn, learn_classifier
from labelsure._scoring.training import Training, fit_label_space, fit_measure
from labelsure._stats.power import bootstrap_weights
from labelsure._tables.shapes import Component, Floats

_N_FOLDS = 3
_N_DRAWS = 24
# A later candidate wins only if it saves this share of the work, in this share of the draws.
_LEAST_SAVING = 0.02
_SHARE_OF_DRAWS = 2 / 3


class Candidate(NamedTuple):
    """A scorer: the user's scores, after a recalibrator and through a measure if it has those."""

    recalibrator: Component
    measure: Component

    @property
    def names(self) -> dict[str, str | None]:
        return {"recalibrator": _name_of(self.recalibrator), "measure": _name_of(self.measure)}

    def __str__(self) -> str:
        return ", ".join(f"{argument}={name!r}" for argument, name in self.names.items())


class Choice(NamedTuple):
    """A candidate with its fitted parts, its best plan, and that plan's cost in each draw."""

    candidate: Candidate
    learnt: Learnt
    plan: Plan
    costs: Floats

    @property
    def is_exportable(self) -> bool:
        if self.candidate.measure is not None:
            return False
        recalibrator = self.learnt.source.recalibrator
        if recalibrator is None:
            return True
        return offers(recalibrator.classifier, HasOnnxProba)


def choose(
    requirements: Requirements,
    parts: Parts,
    candidates: Sequence[Candidate],
    training: Training,
    scale: float,
) -> tuple[Learnt, Plan]:
    """The winner's parts, fitted to all training rows, and its plan.

    The candidates come simplest first. The test will have `scale` times the training rows.
    """
    classifier = learn_classifier(parts, training)
    if not parts.trains:
        # Sparse scores stay sparse.
        classifier = classifier._replace(evidence=partial(_as_given, classifier, training))
    planner = _planner(requirements, len(candidates), training, scale)

    choices = []
    recalibrated: dict[int, Learnt] = {}
    for candidate in candidates:
        report_step(f"trying {candidate}")
        key = id(candidate.recalibrator)
        if key not in recalibrated:
            with_recalibrator = Parts(parts.estimator, candidate.recalibrator, cv=_N_FOLDS)
            recalibrated[key] = learn(with_recalibrator, training, classifier)
        scores = _training_scores(requirements, parts, candidate, recalibrated[key], training)
        plan, costs = best_plan(planner, scores)
        choices.append(Choice(candidate, recalibrated[key], plan, costs))

    winner = _winner(choices)
    report_step(f"picked {winner.candidate}")
    plan = attrs.evolve(
        winner.plan,
        n_training=training.n_rows,
        picked=str(winner.candidate),
        obstacle=_obstacle_to_export(requirements, winner, choices),
    )
    with_measure = attrs.evolve(parts, measure=winner.candidate.measure)
    return learn(with_measure, training, winner.learnt), plan


def ranks_rows(requirements: Requirements) -> bool:
    """Whether these requirements are met by ranking whole rows, which a measure can do."""
    return isinstance(path_kinds(requirements)[0].family, RowsByDoubt)


def _planner(
    requirements: Requirements, n_candidates: int, training: Training, scale: float
) -> Planner:
    n_strata = len(training.strata.names) if training.strata else 1
    scale_per_stratum = scale / n_strata
    has_choice = n_candidates > 1 or ranks_rows(requirements)
    n_units = int(training.group_numbers.max()) + 1
    n_draws = _N_DRAWS if has_choice else 1
    weights = bootstrap_weights(n_draws, n_units, scale_per_stratum, training.seed)
    return Planner(requirements, training, weights, scale_per_stratum, n_strata)


def _as_given(classifier: Learnt, training: Training) -> Evidence:
    source = classifier.source
    return Evidence(
        source.proba(training.X),
        training.X,
        training.label_names,
        source.classifier,
        groups=training.group_numbers,
    )


def _training_scores(
    requirements: Requirements,
    parts: Parts,
    candidate: Candidate,
    learnt: Learnt,
    training: Training,
) -> TrainingScores:
    assert learnt.evidence is not None
    evidence = learnt.evidence()
    if not ranks_rows(requirements):
        return TrainingScores(None, proba_of(evidence))
    if candidate.measure is None:
        likeliest = LikeliestTags(requirements.tolerance).score(evidence)
        return TrainingScores(likeliest, proba_of(evidence))

    space = fit_label_space(parts.label_space, training)
    needs_proba = training.allows_thresholds(space) and not requirements.is_accuracy_alone
    folds = training.folds(_N_FOLDS)
    judged = []
    for seen, unseen in folds:
        measure = fit_measure(candidate.measure, partial(evidence.take, seen), training.take(seen))
        best = BestLabelsets.of(measure, space)
        judged.append(best.predict(evidence.take(unseen), requirements.tolerance, needs_proba))

    row_order = np.argsort(np.concatenate([unseen for _, unseen in folds]))
    labelsets, doubts, proba = zip(*judged, strict=True)
    likeliest = ScoredRows(np.concatenate(labelsets)[row_order], np.concatenate(doubts)[row_order])
    if proba[0] is None:
        return TrainingScores(likeliest, None)
    return TrainingScores(likeliest, np.concatenate(proba)[row_order])


def _winner(choices: Sequence[Choice]) -> Choice:
    """The simplest, unless a later one is clearly better in most draws."""
    winner = choices[0]
    for choice in choices[1:]:
        is_better = choice.costs < (1 - _LEAST_SAVING) * winner.costs
        if is_better.mean() >= _SHARE_OF_DRAWS:
            winner = choice
    return winner


def _obstacle_to_export(
    requirements: Requirements, winner: Choice, choices: Sequence[Choice]
) -> str | None:
    if winner.is_exportable:
        return None
    start = f"Its scorer, {winner.candidate}, has no ONNX graph. Certify again with"
    exportable = [choice for choice in choices if choice.is_exportable]
    if not exportable:
        return f"{start} {_as_options(Candidate(None, None))}, which may need more review"

    other = _winner(exportable)
    cost = "error" if requirements.is_budget else f"share of {requirements.unit} to review"
    now, then = (min(choice.costs.mean(), 1) for choice in (winner, other))
    return (
        f"{start} {_as_options(other.candidate)}. On the training rows, that takes the {cost} from "
        f"{now:.1%} to {then:.1%}"
    )


def _as_options(candidate: Candidate) -> str:
    """In both spellings, since the file may be read in Python or at the command line."""
    flags = " ".join(f"--{argument} {name or 'none'}" for argument, name in candidate.names.items())
    return f"{candidate} ({flags})"


def _name_of(component: Component) -> str | None:
    if component is None or isinstance(component, str):
        return component
    return type(component).__name__
