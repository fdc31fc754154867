"""Choosing the scorer by the review that it needs, on training rows alone."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._certify.families import RowsByDoubt, path_kinds
from labelsure._certify.layout import Planner, Trial
from labelsure._certify.outlook import Outlook
from labelsure._certify.plan import Plan
from labelsure._certify.plans import TrainingScores, best_plan
from labelsure._certify.requirements import Requirements
from labelsure._certify.row_scorers import LikeliestTags, ScoredRows
from labelsure._certify.screening import shows_promise
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.optional import HasOnnxProba, offers
from labelsure._runtime.progress import report_step
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.learning import Learnt, Parts, learn, learn_classifier
from labelsure._scoring.training import Training, fit_label_space, fit_measure
from labelsure._tables.shapes import Component

_N_FOLDS = 3
# A later scorer wins only if it saves this share of the work, and more than a rounding error.
_LEAST_SAVING = 0.02
_NEGLIGIBLE_WORK = 1e-4


class Candidate(NamedTuple):
    """A scorer: the user's scores, after a recalibrator and through a measure if it has those."""

    recalibrator: Component
    measure: Component
    # Whether it is left out if it shows no promise. One that the user named is always tried.
    may_be_dropped: bool = False

    @property
    def names(self) -> dict[str, str | None]:
        return {"recalibrator": _name_of(self.recalibrator), "measure": _name_of(self.measure)}

    def __str__(self) -> str:
        return ", ".join(f"{argument}={name!r}" for argument, name in self.names.items())


class Scorer(NamedTuple):
    """A candidate with its fitted recalibrator, and what it says of the training rows."""

    candidate: Candidate
    learnt: Learnt
    scores: TrainingScores

    @property
    def is_exportable(self) -> bool:
        if self.candidate.measure is not None:
            return False
        recalibrator = self.learnt.source.recalibrator
        return recalibrator is None or offers(recalibrator.classifier, HasOnnxProba)


class Choice(NamedTuple):
    scorer: Scorer
    trial: Trial


@attrs.frozen(eq=False, slots=False)
class Chooser:
    """The scorers to choose from, simplest first. It also advises, on the same training rows."""

    planner: Planner
    parts: Parts
    training: Training
    scorers: Sequence[Scorer]

    @classmethod
    def train(
        cls,
        requirements: Requirements,
        parts: Parts,
        candidates: Sequence[Candidate],
        training: Training,
        scale: float,
    ) -> "Chooser":
        """The test will have `scale` times the training rows."""
        classifier = learn_classifier(parts, training)
        if not parts.trains:
            # Sparse scores stay sparse.
            classifier = classifier._replace(evidence=partial(_as_given, classifier, training))

        scorers: list[Scorer] = []
        recalibrated: dict[int, Learnt] = {}
        for candidate in candidates:
            report_step(f"trying {candidate}")
            key = id(candidate.recalibrator)
            if key not in recalibrated:
                with_recalibrator = Parts(parts.estimator, candidate.recalibrator, cv=_N_FOLDS)
                recalibrated[key] = learn(with_recalibrator, training, classifier)
            learnt = recalibrated[key]
            if candidate.may_be_dropped and scorers:
                assert learnt.evidence is not None
                sources = [scorer.learnt.source for scorer in scorers]
                rivals = [source.recalibrator for source in sources if source.recalibrator]
                if not shows_promise(candidate.measure, learnt.evidence(), rivals, training):
                    continue
            scores = _training_scores(requirements, parts, candidate, learnt, training)
            scorers.append(Scorer(candidate, learnt, scores))

        n_strata = len(training.strata.names) if training.strata else 1
        planner = Planner(requirements, training, scale / n_strata, n_strata)
        return cls(planner, parts, training, scorers)

    @property
    def scale(self) -> float:
        """All the rows that certify, over those that train."""
        return self.planner.scale * self.planner.n_strata

    @property
    def n_labelled(self) -> int:
        return round(self.training.n_rows * (1 + self.scale))

    @cached_property
    def choices(self) -> list[Choice]:
        return self._choices(self.planner)

    @property
    def winner(self) -> Choice:
        return _winner(self.choices)

    def outlook(self, requirements: Requirements, multiple: float) -> Outlook:
        """What to expect of other requirements, with so many times the rows."""
        scale = multiple * self.planner.scale
        planner = attrs.evolve(self.planner, requirements=requirements, scale=scale)
        return _winner(self._choices(planner)).trial.outlook

    def fit_winner(self) -> tuple[Learnt, Plan]:
        """The winner's parts, fitted to all training rows, and its plan."""
        scorer, trial = self.winner
        report_step(f"picked {scorer.candidate}")
        plan = attrs.evolve(
            self.planner.with_starts(trial),
            n_training=self.training.n_rows,
            picked=str(scorer.candidate),
            obstacle=_obstacle_to_export(self.planner.requirements, self.winner, self.choices),
        )
        with_measure = attrs.evolve(self.parts, measure=scorer.candidate.measure)
        return learn(with_measure, self.training, scorer.learnt), plan

    def _choices(self, planner: Planner) -> list[Choice]:
        return [Choice(scorer, best_plan(planner, scorer.scores)) for scorer in self.scorers]


def ranks_rows(requirements: Requirements) -> bool:
    """Whether these requirements are met by ranking whole rows, which a measure can do."""
    return isinstance(path_kinds(requirements)[0].family, RowsByDoubt)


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
    """The simplest, unless a later one is clearly better."""
    winner = choices[0]
    for choice in choices[1:]:
        if choice.trial.cost < (1 - _LEAST_SAVING) * winner.trial.cost - _NEGLIGIBLE_WORK:
            winner = choice
    return winner


def _obstacle_to_export(
    requirements: Requirements, winner: Choice, choices: Sequence[Choice]
) -> str | None:
    if winner.scorer.is_exportable:
        return None
    start = f"Its scorer, {winner.scorer.candidate}, has no ONNX graph. Certify again with"
    exportable = [choice for choice in choices if choice.scorer.is_exportable]
    if not exportable:
        return f"{start} {_as_options(Candidate(None, None))}, which may need more review"

    other = _winner(exportable)
    cost = "error" if requirements.is_budget else f"share of {requirements.review_unit} to review"
    now, then = (min(choice.trial.cost, 1) for choice in (winner, other))
    return (
        f"{start} {_as_options(other.scorer.candidate)}. On the training rows, that takes the "
        f"{cost} from {now:.1%} to {then:.1%}"
    )


def _as_options(candidate: Candidate) -> str:
    """In both spellings, since the file may be read in Python or at the command line."""
    flags = " ".join(f"--{argument} {name or 'none'}" for argument, name in candidate.names.items())
    return f"{candidate} ({flags})"


def _name_of(component: Component) -> str | None:
    if component is None or isinstance(component, str):
        return component
    return type(component).__name__
