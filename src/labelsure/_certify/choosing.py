"""Choosing the scorer by the review that it needs, on training rows alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from labelsure._certify.candidates import Candidate
from labelsure._certify.layout import Planner, Trial
from labelsure._certify.outlook import Outlook
from labelsure._certify.plan import Plan
from labelsure._certify.plans import best_plan
from labelsure._certify.requirements import Requirements
from labelsure._certify.scorers import Scorer, train_scorers
from labelsure._runtime.progress import report_step
from labelsure._scoring.learning import Learnt, Parts
from labelsure._scoring.training import Training
from labelsure._tables.shapes import Ints

# A later scorer wins only if it saves this share of the work, and more than a rounding error.
_LEAST_SAVING = 0.02
_NEGLIGIBLE_WORK = 1e-4
# A policy that learns from features needs them for every later row, so they must save more.
_LEAST_SAVING_BY_FEATURES = 0.1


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
    n_labelled: int  # The rows that the user gave, without those of `train_on`.

    @classmethod
    def train(
        cls,
        requirements: Requirements,
        parts: Parts,
        candidates: Sequence[Candidate],
        training: Training,
        scale: float,
        n_labelled: int,
        fair_rows: Ints | None = None,
    ) -> "Chooser":
        """The test will have `scale` times the fair training rows, which by default are all.

        The others may have been chosen by their doubt. So they teach the scorers, and take no part
        in any estimate.
        """
        scorers = train_scorers(requirements, parts, candidates, training)
        fair = training
        if fair_rows is not None:
            fair = training.take(fair_rows)
            scorers = [scorer._replace(scores=scorer.scores.take(fair_rows)) for scorer in scorers]
        n_strata = len(fair.strata.names) if fair.strata else 1
        planner = Planner(requirements, fair, scale / n_strata, n_strata)
        return cls(planner, parts, training, scorers, n_labelled)

    @property
    def scale(self) -> float:
        """All the rows that certify, over those that train."""
        return self.planner.scale * self.planner.n_strata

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
            n_training=self.planner.training.n_rows,
            n_taught=self.training.n_rows - self.planner.training.n_rows,
            picked=str(scorer.candidate),
            obstacle=_obstacle_to_export(self.planner.requirements, self.winner, self.choices),
        )
        return scorer.fit_to_all(self.parts, self.training), plan

    def _choices(self, planner: Planner) -> list[Choice]:
        return [Choice(scorer, best_plan(planner, scorer.scores)) for scorer in self.scorers]


def _winner(choices: Sequence[Choice]) -> Choice:
    """The simplest, unless a later one is clearly better."""
    winner = choices[0]
    for choice in choices[1:]:
        least_saving = _LEAST_SAVING
        if choice.scorer.candidate.has_features and not winner.scorer.candidate.has_features:
            least_saving = _LEAST_SAVING_BY_FEATURES
        if choice.trial.cost < (1 - least_saving) * winner.trial.cost - _NEGLIGIBLE_WORK:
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
