"""The members of RAkEL: the usual flow from classifier to scores, once per label subset."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import starmap

import attrs
import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from labelsure._data.numbers import read_count
from labelsure._data.pairing import shown
from labelsure._plugins.evidence import Evidence, Members
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._plugins.guards import checked_numbers
from labelsure._runtime.progress import report
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import powerset
from labelsure._scoring.training import (
    Folds,
    Source,
    Training,
    fit_measure,
    is_pretrained,
    out_of_fold,
    training_evidence,
)
from labelsure._tables.cells import count_rows
from labelsure._tables.shapes import Component, Data, Floats

_LARGEST_SUBSET = 12


def _narrowed(evidence: Evidence, subset: tuple[int, ...]) -> Evidence:
    names = [evidence.label_names[label] for label in subset]
    return attrs.evolve(evidence, proba=evidence.proba[:, subset], label_names=names)


@stored("member", "subset", "source", "measure")
@attrs.frozen(eq=False)
class Member:
    """`source` is None where one pretrained classifier serves every member."""

    subset: tuple[int, ...]
    source: Source | None
    measure: Component

    def evidence(self, X: Data, shared: Evidence | None) -> Evidence:
        if self.source is not None:
            return self.source.evidence(X)
        assert shared is not None
        return _narrowed(shared, self.subset)

    def table(self, X: Data, shared: Evidence | None) -> Floats:
        return Scorer(self.measure).table(self.evidence(X, shared), powerset(len(self.subset)))

    def training_scores(self, training: Training, shared: Evidence | None) -> Floats:
        """A measure that compares rows may offer these, to keep a row from meeting itself."""
        if not hasattr(self.measure, "training_scores"):
            evidence = self.evidence(training.X, shared)
            return Scorer(self.measure).score(evidence, training.Y[:, self.subset])
        scores, shape = self.measure.training_scores(), (len(training.Y),)
        return checked_numbers(scores, shape, "measure", self.measure, "training_scores")


@stored("ensemble", "members", "shared")
@attrs.frozen(eq=False)
class Ensemble:
    """A source whose evidence is `Members`."""

    members: list[Member]
    shared: Source | None

    def tables(self, X: Data, n_jobs: int | None) -> list[Floats]:
        shared = self.shared.evidence(X) if self.shared else None
        if shared:  # Such members are too quick to gain from threads.
            return [member.table(X, shared) for member in self.members]
        tasks = (delayed(member.table)(X, shared) for member in self.members)
        return list(Parallel(n_jobs, prefer="threads")(tasks))

    def evidence(self, X: Data, n_jobs: int | None = None) -> Members:
        return Members([member.subset for member in self.members], self.tables(X, n_jobs))

    def proba(self, X: Data) -> Floats:
        """Each label's probability, from one of the members that saw it."""
        if self.shared:
            return np.asarray(self.shared.proba(X))
        n_labels = 1 + max(max(member.subset) for member in self.members)
        proba = np.full((count_rows(X), n_labels), np.nan)
        for member in self.members:
            if np.isnan(proba[0, member.subset]).any():
                proba[:, member.subset] = member.evidence(X, None).proba
        return proba

    raw_proba = proba

    def averaged(self, folds: Sequence["Ensemble"]) -> "Ensemble":
        def mean(number: int, member: Member) -> Member:
            parts = [own for fold in folds if (own := fold.members[number].source)]
            return attrs.evolve(member, source=member.source and member.source.averaged(parts))

        return Ensemble(list(starmap(mean, enumerate(self.members))), self.shared)

    def as_precise_as(self, X: Data) -> "Ensemble":
        return attrs.evolve(self, shared=self.shared and self.shared.as_precise_as(X))

    def training_scores(self, training: Training) -> list[Floats]:
        shared = self.shared.evidence(training.X) if self.shared else None
        return [member.training_scores(training, shared) for member in self.members]


@attrs.frozen(eq=False)
class Recipe:
    """How to train the members."""

    estimator: Component
    measure: Component
    subsets: list[tuple[int, ...]]
    cv: Folds
    n_jobs: int | None
    verbose: int

    def fit(self, training: Training) -> Ensemble:
        source = Source.fit(self.estimator, training) if is_pretrained(self.estimator) else None
        shared = source and training_evidence(self.estimator, source, training, None, None)
        members = Parallel(self.n_jobs, verbose=self.verbose)(
            delayed(self._fit_member)(number, training, shared)
            for number in range(len(self.subsets))
        )
        return Ensemble(members, source)

    def _fit_member(self, number: int, training: Training, shared: Evidence | None) -> Member:
        report(f"training member {number + 1} of {len(self.subsets)}")
        subset = self.subsets[number]
        names = tuple(training.label_names[label] for label in subset)
        Y, unknown = (t if t is None else t[:, subset] for t in (training.Y, training.unknown))
        seed = training.seed + number
        own = attrs.evolve(
            training, Y=Y, unknown=unknown, label_names=names, ancestry=None, seed=seed
        )
        if shared is not None:
            measure = fit_measure(self.measure, partial(_narrowed, shared, subset), own)
            return Member(subset, None, measure)
        if not (own := own.complete()).n_rows:
            raise ValueError(
                f"A member of RAkEL learns from rows in which all of {shown(names)} are known, and "
                "there is none. Lower labelset_size, or use ConformalClassifier."
            )
        source = Source.fit(self.estimator, own)
        evidence = partial(training_evidence, self.estimator, source, own, self.cv, None)
        return Member(subset, source, fit_measure(self.measure, evidence, own))

    def training_members(self, ensemble: Ensemble, training: Training) -> Members:
        """Scores that are as wrong as they will be on new rows, if an aggregator reads them."""

        def of_fold(seen: Training, X: Data) -> Floats:
            return np.hstack(self.fit(seen).tables(X, self.n_jobs))

        def scores() -> list[Floats]:
            if self.cv is None or not training.can_split():
                return ensemble.tables(training.X, self.n_jobs)
            ends = np.cumsum([1 << len(subset) for subset in self.subsets])
            return np.hsplit(out_of_fold(of_fold, training, self.cv, 1), ends[:-1])

        return Members(self.subsets, scores)


def draw_subsets(
    n_labels: int, size: object, n_models: object, disjoint: bool, rng: np.random.Generator
) -> list[tuple[int, ...]]:
    """Distinct subsets that cover every label, drawn without listing all combinations."""
    k = min(read_count(size, "labelset_size"), n_labels)
    if k > _LARGEST_SUBSET:
        raise ValueError(
            f"labelset_size must be at most {_LARGEST_SUBSET}, got {size}: each member scores "
            "all 2**labelset_size of its label-sets."
        )
    shuffled = rng.permutation(n_labels).tolist()
    cover = [shuffled[start : start + k] for start in range(0, n_labels, k)]
    if disjoint:
        if n_models is not None and n_models != len(cover):
            raise ValueError(
                f"Disjoint subsets make {len(cover)} members, but n_models is {n_models!r}. "
                "Leave it at None."
            )
        return [tuple(sorted(subset)) for subset in cover]

    possible = math.comb(n_labels, k)
    wanted = min(3 * n_labels, possible) if n_models is None else read_count(n_models, "n_models")
    if wanted < len(cover):
        raise ValueError(
            f"n_models must be at least {len(cover)} to cover {n_labels} labels with subsets of "
            f"{k}, got {wanted}."
        )
    if wanted > possible:
        warn(f"n_models={wanted}, but only {possible} subsets exist.", LabelsureWarning)
    cover[-1] += rng.choice(
        shuffled[: n_labels - len(cover[-1])], k - len(cover[-1]), False
    ).tolist()
    subsets = dict.fromkeys(tuple(sorted(subset)) for subset in cover)
    while len(subsets) < min(wanted, possible):
        subsets[tuple(sorted(rng.choice(n_labels, k, replace=False).tolist()))] = None
    return list(subsets)
