"""The members of RAkEL: the usual flow from classifier to scores, once per label subset.

Each member trains a classifier on its own labels. A pretrained classifier is instead `shared`, and
each member reads its own columns of that one's evidence.
"""

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np
from sklearn.utils.parallel import delayed

from labelsure._conformal.rakel.subsets import Subset
from labelsure._data.pairing import quoted_names
from labelsure._plugins.evidence import Evidence, Members
from labelsure._plugins.guards import checked_numbers
from labelsure._plugins.optional import HasTrainingScores, offers
from labelsure._runtime.progress import report_step
from labelsure._runtime.stored import stored
from labelsure._runtime.threads import run_side_by_side
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import powerset
from labelsure._scoring.source import ProbabilitySource, training_evidence
from labelsure._scoring.training import Folds, Training, fit_measure, is_pretrained, out_of_fold
from labelsure._tables.cells import count_rows
from labelsure._tables.shapes import Component, Data, Floats


@stored("member", "subset", "source", "measure")
@attrs.frozen(eq=False)
class Member:
    """`source` is None where one pretrained classifier serves every member."""

    subset: Subset
    source: ProbabilitySource | None
    measure: Component

    def evidence(self, X: Data, shared: Evidence | None) -> Evidence:
        if self.source is not None:
            return self.source.evidence(X)
        assert shared is not None
        return _evidence_for_subset(shared, self.subset)

    def table(self, X: Data, shared: Evidence | None) -> Floats:
        """(n, 2**k): the score of each label-set of its own labels."""
        labelsets = powerset(len(self.subset))
        return Scorer(self.measure).table(self.evidence(X, shared), labelsets)

    def training_scores(self, training: Training, shared: Evidence | None) -> Floats:
        """(n,): the score of each training row's truth."""
        # A measure that compares rows may offer these, to keep a row from meeting itself.
        if offers(self.measure, HasTrainingScores):
            scores = self.measure.training_scores()
            shape = (training.n_rows,)
            return checked_numbers(scores, shape, "measure", self.measure, "training_scores")
        evidence = self.evidence(training.X, shared)
        return Scorer(self.measure).score(evidence, training.Y[:, self.subset])


@stored("ensemble", "members", "shared")
@attrs.frozen(eq=False)
class Ensemble:
    """It stands in for a `ProbabilitySource`, and its evidence is `Members`."""

    members: list[Member]
    shared: ProbabilitySource | None

    @property
    def rounding(self) -> str | None:
        return self.shared.rounding if self.shared else None

    @property
    def n_features(self) -> int | None:
        return self.shared.n_features if self.shared else None

    def tables(self, X: Data, n_jobs: int | None) -> list[Floats]:
        """Each member's `table`."""
        if self.shared:  # Such members are too quick to gain from threads.
            evidence = self.shared.evidence(X)
            return [member.table(X, evidence) for member in self.members]
        tasks = (delayed(member.table)(X, None) for member in self.members)
        return run_side_by_side(tasks, n_jobs, prefer="threads")

    def evidence(self, X: Data, n_jobs: int | None = None) -> Members:
        subsets = [member.subset for member in self.members]
        return Members(subsets, self.tables(X, n_jobs))

    def proba(self, X: Data) -> Floats:
        """(n, d): each label's probability, from one of the members that saw it."""
        if self.shared:
            return np.asarray(self.shared.proba(X))
        n_labels = 1 + max(max(member.subset) for member in self.members)
        proba = np.full((count_rows(X), n_labels), np.nan)
        for member in self.members:
            has_new_label = np.isnan(proba[0, member.subset]).any()
            if has_new_label:
                proba[:, member.subset] = member.evidence(X, None).proba
        return proba

    raw_proba = proba  # It has no recalibrator.
    face_values = proba  # Nor has it a scale.

    def averaged(self, folds: Sequence["Ensemble"]) -> "Ensemble":
        """With each member's classifier replaced by the mean of those of the folds."""
        members = list(self.members)
        for number, member in enumerate(self.members):
            if member.source:
                sources = [fold.members[number].source for fold in folds]
                mean_source = member.source.averaged([source for source in sources if source])
                members[number] = attrs.evolve(member, source=mean_source)
        return Ensemble(members, self.shared)

    def as_precise_as(self, X: Data) -> "Ensemble":
        if self.shared is None:
            return self
        return attrs.evolve(self, shared=self.shared.as_precise_as(X))

    def training_scores(self, training: Training) -> list[Floats]:
        """Each member's `training_scores`."""
        shared = self.shared.evidence(training.inputs) if self.shared else None
        return [member.training_scores(training, shared) for member in self.members]


@attrs.frozen(eq=False)
class Recipe:
    """How to train the members."""

    estimator: Component
    measure: Component
    subsets: list[Subset]
    cv: Folds
    n_jobs: int | None
    verbose: int

    def fit(self, training: Training) -> Ensemble:
        shared_source = None
        shared_evidence = None
        if is_pretrained(self.estimator):
            shared_source = ProbabilitySource.fit(self.estimator, training)
            shared_evidence = training_evidence(self.estimator, shared_source, training, None, None)
        tasks = (
            delayed(self._fit_member)(number, training, shared_evidence)
            for number in range(len(self.subsets))
        )
        members = run_side_by_side(tasks, self.n_jobs, verbose=self.verbose)
        return Ensemble(members, shared_source)

    def _fit_member(self, number: int, training: Training, shared: Evidence | None) -> Member:
        report_step(f"training member {number + 1} of {len(self.subsets)}")
        subset = self.subsets[number]
        training = _training_for_subset(training, subset, training.seed + number)
        if shared is not None:
            evidence = partial(_evidence_for_subset, shared, subset)
            return Member(subset, None, fit_measure(self.measure, evidence, training))

        complete = training.complete()
        if complete.n_rows == 0:
            raise ValueError(
                "A member of RAkEL learns from rows in which all of "
                f"{quoted_names(training.label_names)} are known, and there is none. Lower "
                "labelset_size, or use ConformalClassifier."
            )
        source = ProbabilitySource.fit(self.estimator, complete)
        evidence = partial(training_evidence, self.estimator, source, complete, self.cv, None)
        return Member(subset, source, fit_measure(self.measure, evidence, complete))

    def training_members(self, ensemble: Ensemble, training: Training) -> Members:
        """The members' scores on the training rows, worked out only if an aggregator reads them.

        They are out of fold, so that they are as wrong as they will be on new rows.
        """

        def of_fold(fold_training: Training, X: Data) -> Floats:
            return np.hstack(self.fit(fold_training).tables(X, self.n_jobs))

        def scores() -> list[Floats]:
            if self.cv is None or not training.can_split():
                return ensemble.tables(training.inputs, self.n_jobs)
            side_by_side = out_of_fold(of_fold, training, training.inputs, self.cv, 1)
            table_ends = np.cumsum([2 ** len(subset) for subset in self.subsets])
            return np.hsplit(side_by_side, table_ends[:-1])

        return Members(self.subsets, scores)


def _evidence_for_subset(evidence: Evidence, subset: Subset) -> Evidence:
    names = [evidence.label_names[label] for label in subset]
    return attrs.evolve(evidence, proba=evidence.proba[:, subset], label_names=names)


def _training_for_subset(training: Training, subset: Subset, seed: int) -> Training:
    return attrs.evolve(
        training,
        Y=training.Y[:, subset],
        unknown=None if training.unknown is None else training.unknown[:, subset],
        label_names=tuple(training.label_names[label] for label in subset),
        ancestry=None,
        seed=seed,
    )
