"""Choosing the scorer and the cut by the review that they need, on training rows alone."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from labelsure._certify.triage import privacy, scope
from labelsure._certify.triage.path import ROWS, UPPER, Path, sweep_of
from labelsure._certify.triage.plan import Brief, Plan
from labelsure._certify.triage.requirements import ACCURACY, PRECISION, Sweep
from labelsure._certify.triage.rule import Judgement, judge, weighed
from labelsure._plugins.components import option_of
from labelsure._plugins.evidence import Evidence
from labelsure._runtime.progress import report
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.learning import Learnt, Parts, learn, learn_classifier
from labelsure._scoring.training import Training, fit_label_space, fit_measure
from labelsure._tables.cells import as_sparse, stored_cells, values_at
from labelsure._tables.shapes import Cells, Component, Floats

_FOLDS = 3
_DRAWS, _MOST_DRAWS = 24, 2 / 3
_CUTS = (0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9)
_LABEL_SLACKS = np.array([3, 1.5, 0.7])  # A label's cut alone would lose so many times its level.
_PAST_TIES = 1 + 1e-6  # A quantile may be a score that many rows share, and float32 moves those.
_LEAST_GAIN = 0.02  # As a share of the work.


class Candidate(NamedTuple):
    recalibrator: Component
    measure: Component

    def __str__(self) -> str:
        named = (
            f"{name}={own if own is None or isinstance(own, str) else type(own).__name__!r}"
            for name, own in self._asdict().items()
        )
        return ", ".join(named)


class Entry(NamedTuple):
    candidate: Candidate
    learnt: Learnt
    plan: Plan
    work: Floats  # For each draw of the training rows.

    @property
    def is_exportable(self) -> bool:
        second = self.learnt.source.recalibrator
        has_nodes = not second or option_of(second.classifier, "onnx_proba", method="predict_proba")
        return bool(has_nodes) and self.candidate.measure is None


def choose(
    brief: Brief, parts: Parts, candidates: Sequence[Candidate], training: Training, scale: float
) -> tuple[Learnt, Plan]:
    """The candidates come simplest first. The test will have `scale` times the training rows."""
    first = learn_classifier(parts, training)
    if not parts.trains:  # Sparse scores stay sparse.
        first = first._replace(evidence=lambda: _given(first, training))
    n_units = training.group_numbers.max() + 1
    has_choice = len(candidates) > 1 or brief.ways[0][0] == ROWS
    weights = _draws(_DRAWS if has_choice else 1, n_units, scale, training.seed)
    entries, adjusted = list[Entry](), dict[int, Learnt]()
    for candidate in candidates:
        report(f"trying {candidate}")
        if id(candidate.recalibrator) not in adjusted:
            own = Parts(parts.estimator, candidate.recalibrator, cv=_FOLDS)
            adjusted[id(candidate.recalibrator)] = learn(own, training, first)
        learnt = adjusted[id(candidate.recalibrator)]
        judged = _out_of_fold(brief, parts, candidate.measure, learnt, training)
        plans = [
            _laid_out(brief, *own, training, weights, scale)
            for own in _sweeps(brief, judged, training)
        ]
        entries.append(Entry(candidate, learnt, *min(plans, key=lambda pair: pair[1].mean())))
    best = _winner(entries)
    obstacle = None if best.is_exportable else _obstacle(brief, best, entries)
    report(f"picked {best.candidate}")
    last = attrs.evolve(parts, measure=best.candidate.measure)
    plan = attrs.evolve(
        best.plan, n_training=training.n_rows, picked=str(best.candidate), obstacle=obstacle
    )
    return learn(last, training, best.learnt), plan


def _draws(n_draws: int, n_units: int, scale: float, seed: int) -> Floats:
    """Weights under which the training rows stray about as far as the test's rows may from them."""
    variance = 1 + 0.5 / max(scale, 0.5)
    weights = np.random.default_rng(seed).gamma(1 / variance, variance, (n_draws, n_units))
    weights[0] = 1
    return weights


def _given(first: Learnt, training: Training) -> Evidence:
    source = first.source
    facts = training.X, training.label_names, source.classifier
    return Evidence(source.proba(training.X), *facts, groups=training.group_numbers)


def _winner(entries: Sequence[Entry]) -> Entry:
    """A later one must be clearly better in most draws."""
    best = entries[0]
    for entry in entries[1:]:
        if np.mean(entry.work < (1 - _LEAST_GAIN) * best.work) >= _MOST_DRAWS:
            best = entry
    return best


def _obstacle(brief: Brief, best: Entry, entries: Sequence[Entry]) -> str:
    start = f"Its scorer, {best.candidate}, has no ONNX graph. Certify again with"
    if not (others := [entry for entry in entries if entry.is_exportable]):
        return f"{start} recalibrator=None, measure=None, which may need more review"
    other = _winner(others)
    what = "error" if brief.is_budget else f"share of {brief.unit} to review"
    now, then = (f"{min(entry.work.mean(), 1):.1%}" for entry in (best, other))
    return (
        f"{start} {other.candidate} (--recalibrator, --measure). On the training rows, "
        f"that takes the {what} from {now} to {then}"
    )


def _out_of_fold(
    brief: Brief, parts: Parts, measure: Component, learnt: Learnt, training: Training
) -> Judgement:
    """Each training row, as parts that never saw it judge it."""
    assert learnt.evidence is not None
    evidence = learnt.evidence()
    if measure is None:
        return judge(brief, None, evidence)
    space, found = fit_label_space(parts.label_space, training), []
    for seen, unseen in (splits := training.folds(_FOLDS)):
        own = fit_measure(measure, lambda rows=seen: evidence.take(rows), training.take(seen))  # type: ignore[misc]
        found.append(judge(brief, BestLabelsets.of(own, space), evidence.take(unseen)))
    order = np.argsort(np.concatenate([unseen for _, unseen in splits]))
    joined: Any = (
        None if own[0] is None else np.concatenate(own)[order] for own in zip(*found, strict=True)
    )
    judged = Judgement(*joined)
    return judged if training.may_cut(space) else judged._replace(proba=None)


def _sweeps(
    brief: Brief, judged: Judgement, rows: Training
) -> Iterator[tuple[list[Sweep], Floats | None]]:
    """Each way to use these scores: a sweep for each path, and any cuts."""
    proba, ways = judged.proba, [way for way, _ in brief.ways]
    if ways != [ROWS]:
        floor = _floor(proba, int(rows.Y.sum()), brief.precision) if UPPER in ways else 0
        yield [sweep_of(way, proba, floor) for way in ways], None
        return
    yield [Sweep(as_sparse(judged.cells > 0.5), judged.doubts)], None
    if proba is None or {own.name for own in brief.requirements} == {ACCURACY}:
        return
    true, target = as_sparse(rows.Y), brief.precision
    scores, tops = values_at(proba, true), np.ones((len(_LABEL_SLACKS), len(rows.label_names)))
    for own in brief.requirements:
        j = -1 if own.label is None else rows.label_names.index(own.label)
        if len(positives := scores[true.indices == j]):
            tops[:, j] = np.quantile(positives, np.minimum(_LABEL_SLACKS * own.level, 1))
    tops = privacy.two_digits_up(tops.clip(1e-3))
    for top in np.unique(np.vstack([tops, np.ones(tops.shape[1])]), axis=0):
        for cuts in (np.minimum(_PAST_TIES * top, cut - 1e-4) for cut in _CUTS if cut < target):
            tags, doubts = weighed(proba, cuts, target, rows.ancestry)
            yield [Sweep(as_sparse(tags > 0), doubts)], cuts


def _floor(proba: Cells, n_true: int, target: float) -> float:
    """Below it, so many tags would be applied that the precision could not be met."""
    return float(np.nextafter(_score_of_rank(proba, int(1.3 * n_true / target) + 20), 0))


def _score_of_rank(proba: Cells, n_higher: int) -> np.floating[Any]:
    """The score that so many others exceed, or 0 if there are too few."""
    cells = stored_cells(proba).ravel()
    rank = len(cells) - 1 - n_higher
    if rank <= 0:
        return np.float64(0)
    score: np.floating[Any] = np.partition(cells, rank)[rank]
    return score


def _counted_as_tags(brief: Brief, sweep: Sweep, n_true: int) -> tuple[Cells, float]:
    """The scores by which a row's tags are counted, and the cut above which one is a tag."""
    if brief.ways[0][0] != UPPER:
        return sweep.tags, 0.5
    # The threshold is not known yet, but it cannot apply more tags than this and stay precise.
    scores = -sweep.figures
    lowest = _score_of_rank(scores, int(n_true / brief.precision))
    return scores, _PAST_TIES * float(lowest)


def _laid_out(
    brief: Brief,
    sweeps: list[Sweep],
    cuts: Floats | None,
    rows: Training,
    weights: Floats,
    scale: float,
) -> tuple[Plan, Floats]:
    """With the work to expect in each draw, as a share. For a budget, that is the error."""
    tag_limit = None
    if brief.target(PRECISION) is not None:  # Nothing else counts each wrong tag.
        scores, cut = _counted_as_tags(brief, sweeps[0], int(rows.Y.sum()))
        tag_limit = scope.TagLimit.of(scores, cut, may_review=brief.review != 0)
    if tag_limit:
        sweeps = [sweeps[0].withholding(tag_limit.exceeded(scores)), *sweeps[1:]]
    laid = [
        Path.laid_out(way, own, sweep, rows, weights, scale, brief.error_rate)
        for (way, own), sweep in zip(brief.ways, sweeps, strict=True)
    ]
    paths, outlooks = zip(*laid, strict=True)
    plan = Plan(brief, paths, len(rows.label_names), cuts, tag_limit=tag_limit)
    plan = plan.covering(rows.largest_group)
    if brief.is_budget:
        step = min(
            int(np.sum(outlooks[0].work / plan.width > brief.review)), len(paths[0].steps) - 1
        )
        errors, totals = outlooks[0].moments[:, 0, :2, step].T
        return plan, (errors + 1) / (totals + 1)
    # Where nothing passes, the one that comes nearest is best.
    nearest = np.max([path.log_p_values(own, scale).max(1).min(1) for path, own in laid], axis=0)
    return plan, np.minimum(plan.foreseen(outlooks, scale) / plan.width, 1 + np.exp(nearest))
