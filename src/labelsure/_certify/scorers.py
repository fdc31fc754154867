"""Training each candidate, and what it then says of training rows that it has not seen."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from labelsure._certify.candidates import Candidate, ranks_rows
from labelsure._certify.plans import TrainingScores
from labelsure._certify.requirements import Requirements
from labelsure._certify.row_scorers import LikeliestTags, ScoredRows
from labelsure._certify.screening import shows_promise
from labelsure._plugins.evidence import Evidence, UnfittedClassifier, proba_of
from labelsure._plugins.optional import HasOnnxProba, offers
from labelsure._runtime.progress import report_step
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.learning import Learnt, Parts, learn, learn_classifier
from labelsure._scoring.source import ProbabilitySource
from labelsure._scoring.training import Training, fit_label_space, fit_measure

# More rows than this, or groups, would teach a scorer little more, and only cost time.
MOST_TO_TRAIN_A_SCORER = 20_000
_N_FOLDS = 3


class Scorer(NamedTuple):
    """A candidate with its fitted recalibrator, and what it says of the training rows."""

    candidate: Candidate
    learnt: Learnt
    scores: TrainingScores

    @property
    def is_exportable(self) -> bool:
        if self.candidate.measure is not None:
            return False
        recalibrator = self.learnt.probability_source.recalibrator
        return recalibrator is None or offers(recalibrator.classifier, HasOnnxProba)

    def fit_to_all(self, parts: Parts, training: Training) -> Learnt:
        """With its measure too, which so far was fitted only on folds."""
        with_measure = attrs.evolve(parts, measure=self.candidate.measure)
        return learn(with_measure, self.candidate.rows_for(training), self.learnt)


def train_scorers(
    requirements: Requirements, parts: Parts, candidates: Sequence[Candidate], training: Training
) -> list[Scorer]:
    """In the order of the candidates, without those that a trial on a few rows rules out."""
    scorers: list[Scorer] = []
    # Candidates share what they can. Those with features share nothing with those without.
    classifiers: dict[bool, Learnt] = {}
    recalibrated: dict[tuple[int, bool], Learnt] = {}
    for candidate in candidates:
        report_step(f"trying {candidate}")
        rows = candidate.rows_for(training)
        if candidate.has_features not in classifiers:
            classifiers[candidate.has_features] = _classifier(parts, rows)
        key = id(candidate.recalibrator), candidate.has_features
        if key not in recalibrated:
            with_recalibrator = Parts(parts.estimator, candidate.recalibrator, cv=_N_FOLDS)
            recalibrated[key] = learn(with_recalibrator, rows, classifiers[candidate.has_features])
        learnt = recalibrated[key]
        if candidate.may_be_dropped and scorers:
            assert learnt.evidence is not None
            sources = [scorer.learnt.probability_source for scorer in scorers]
            rivals = [source.recalibrator for source in sources if source.recalibrator]
            rivals = [rival for rival in rivals if rival.n_features is None]
            if candidate.has_features:
                rivals = []  # It is fed the best of them, and has only to keep up with that.
            if not shows_promise(candidate.measure, learnt.evidence(), rivals, rows):
                continue
        scores = _training_scores(requirements, parts, candidate, learnt, rows)
        scorers.append(Scorer(candidate, learnt, scores))
    return scorers


def _classifier(parts: Parts, training: Training) -> Learnt:
    classifier = learn_classifier(parts, training)
    if parts.trains:
        return classifier
    # Sparse scores stay sparse.
    return classifier._replace(evidence=partial(_as_given, classifier, training))


def _as_given(classifier: Learnt, training: Training) -> Evidence:
    source = classifier.probability_source
    return Evidence(
        source.proba(training.X),
        training.X,
        training.label_names,
        source.classifier,
        groups=training.group_numbers,
        features=training.features,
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
        seen_rows = training.take(seen)
        of_fold = _with_classifier_of(seen_rows, evidence, parts)
        measure = fit_measure(candidate.measure, partial(of_fold.take, seen), seen_rows)
        best = BestLabelsets.of(measure, space)
        judged.append(best.predict(of_fold.take(unseen), requirements.tolerance, needs_proba))

    row_order = np.argsort(np.concatenate([unseen for _, unseen in folds]))
    labelsets, doubts, proba = zip(*judged, strict=True)
    likeliest = ScoredRows(np.concatenate(labelsets)[row_order], np.concatenate(doubts)[row_order])
    if proba[0] is None:
        return TrainingScores(likeliest, None)
    return TrainingScores(likeliest, np.concatenate(proba)[row_order])


def _with_classifier_of(rows: Training, evidence: Evidence, parts: Parts) -> Evidence:
    """The same evidence, with a classifier that has seen only these rows.

    A measure may read the classifier itself, as rf-proximity reads a forest's leaves. It would seem
    far too good on rows that the classifier had learnt from.
    """
    if not parts.trains:
        return evidence
    classifier = UnfittedClassifier(lambda: ProbabilitySource.fit(parts.estimator, rows).classifier)
    # The probabilities are already out of fold, and `proba_of` computes them only once.
    return attrs.evolve(evidence, proba=proba_of(evidence), classifier=classifier)
