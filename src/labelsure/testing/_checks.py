"""One check per kind of component."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from functools import partial

import attrs
import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from numpy.typing import ArrayLike

from labelsure._data.ancestry import Ancestry
from labelsure._data.labels import read_label_names, read_partial_labels
from labelsure._estimators.reading import ancestry_of
from labelsure._estimators.rule import Said
from labelsure._plugins.components import FunctionMeasure, make_component
from labelsure._plugins.evidence import Evidence, Members
from labelsure._plugins.guards import checked_binary, checked_numbers
from labelsure._plugins.kinds import Kind
from labelsure._runtime.warning import listening
from labelsure._scoring.classifier import fit_classifier, probabilities
from labelsure._scoring.doubts import BestLabelsets
from labelsure._scoring.losses import RowLoss
from labelsure._scoring.search.scorer import Scorer
from labelsure._scoring.search.space import Space, powerset
from labelsure._tables.shapes import Component, Floats, Ints
from labelsure.testing._rules import Subject, unfitted
from labelsure.testing._strategies import Case, drawn

_TRAINING_ROWS = 30
_QUERY_ROWS = 3
_MOST_LABELS_TO_LIST = 5
_PAST_ONE_WORD = [f"label{j}" for j in range(70)]


def check_measure(measure: object, *, label_names: Sequence[str] | None = None) -> None:
    """Check a measure. Give `label_names` if it works only with certain labels.

    Parameters
    ----------
    measure : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional

    Examples
    --------
    >>> check_measure(lambda evidence, Y: np.abs(Y - evidence.proba).max(axis=1))
    """
    component = unfitted("measure", measure)

    def check(training: Case, query: Case) -> None:
        forest = training.forest()
        _check_scorer("measure", component, lambda case: case.evidence(forest), training, query)

    _for_all_cases(check, label_names)


def check_aggregator(aggregator: object, *, label_names: Sequence[str] | None = None) -> None:
    """Check a joint or a voting aggregator.

    Parameters
    ----------
    aggregator : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional

    Examples
    --------
    >>> check_aggregator("rakel-average")
    """
    component = unfitted("aggregator", aggregator)

    def vote(fitted: Component, case: Case) -> Floats:
        members, shape = case.members(), case.Y.shape
        votes = checked_binary(fitted.predict(members), shape, "aggregator", fitted, "predict")
        averages = fitted.label_p_values(members)
        averages = checked_numbers(averages, shape, "aggregator", fitted, "label_p_values")
        return np.hstack([votes, averages])

    def check(training: Case, query: Case) -> None:
        if hasattr(component, "score"):
            _check_scorer("aggregator", component, Case.members, training, query)
        else:
            Subject("aggregator", component, _fitter(Case.members), vote).check(training, query)

    _for_all_cases(check, label_names)


def check_classifier(classifier: object, *, label_names: Sequence[str] | None = None) -> None:
    """Check a classifier, on three numeric features.

    Parameters
    ----------
    classifier : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional

    Examples
    --------
    >>> check_classifier("stacked")
    """

    def fit(template: Component, case: Case) -> Component:
        if len(case.label_names) > 1:
            with contextlib.suppress(ValueError):  # It may take only one label at a time.
                template.fit(case.X, case.Y)
                return template
        return fit_classifier(template, case.X, case.Y)

    def answer(fitted: Component, case: Case) -> Floats:
        return probabilities(fitted, case.X, len(case.label_names))

    subject = Subject("classifier", unfitted("classifier", classifier), fit, answer)
    check = partial(subject.check_each_fit, batch_of=lambda case: case.X)
    _for_all_cases(check, label_names, wide=False)


def check_label_space(
    label_space: object, *, label_names: Sequence[str] | None = None, Y: ArrayLike | None = None
) -> None:
    """Check a label space. Give `Y` if it refuses arbitrary training rows.

    Parameters
    ----------
    label_space : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional
    Y : array-like of shape (n, d), optional

    Examples
    --------
    >>> check_label_space("powerset")
    """
    if Y is not None:
        label_names = read_label_names(Y, label_names)
        Y, _ = read_partial_labels(Y, label_names, None, "refuse")

    def fit(space: Component, case: Case) -> Component:
        space.fit(case.Y if Y is None else np.array(Y, dtype=np.int64), case.label_names)
        return space

    def contains(space: Component, case: Case) -> Floats:
        inside, shape = space.contains(case.Y), (len(case.Y),)
        return checked_binary(inside, shape, "label_space", space, "contains").astype(float)

    subject = Subject("label_space", unfitted("label_space", label_space), fit, contains)

    def check_bijection(training: Case, query: Case) -> None:
        with subject.blaming("runs", query):
            fitted = fit(copy.deepcopy(subject.component), training)
        with subject.blaming("bijection", query):
            space = Space(fitted)
            space.verify_names(training.label_names)
            if fault := _fault_in_codec(space, _trial_labelsets(training)):
                raise subject.broken("bijection", fault)

    def check(training: Case, query: Case) -> None:
        space, trials = Space(subject.check(training, query)), _trial_labelsets(training)
        with subject.blaming("bijection", query):
            if space.lists_itself and space.labelsets is not None:
                trials = np.vstack([trials, space.labelsets[:1000]])
        with subject.blaming("stages", query):
            space.verify_shortcuts(trials)
        if space.n_labels <= _MOST_LABELS_TO_LIST:
            with subject.blaming("selection", query):
                distance = FunctionMeasure(lambda said, Y: np.abs(Y - said.proba).sum(axis=1))
                _check_selection(Scorer(distance), space, query.evidence())

    def check_hierarchy(training: Case, query: Case) -> None:
        with subject.blaming("hierarchy", query), listening(quiet=True):
            if ancestry := ancestry_of(subject.component, training.label_names, None):
                _check_hierarchy(copy.deepcopy(subject.component), ancestry)

    if hasattr(subject.component, "hierarchy"):
        _run(check_hierarchy, label_names, 3)
        if label_names is not None:  # The other rules are checked as the core would fit it.
            with listening(quiet=True):
                ancestry = ancestry_of(subject.component, tuple(label_names), None)
            if ancestry:
                Y = Y if Y is None else ancestry.truth(Y, len(Y), "refuse", False)[0]
                label_names = ancestry.names
    # First, since a codec of its own cannot be saved either, and that is the lesser fault.
    _for_all_cases(check_bijection, label_names)
    _for_all_cases(check, label_names)


def check_loss(loss: object, *, label_names: Sequence[str] | None = None) -> None:
    """Check a loss. Give `label_names` if it works only with certain labels.

    Parameters
    ----------
    loss : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional

    Examples
    --------
    >>> check_loss(lambda predicted, Y: (predicted != Y).mean(axis=1))
    """

    def answer(component: Component, case: Case) -> Floats:
        checked = RowLoss.make(component, case.label_names)
        predicted, method = (case.proba > 0.4).astype(np.int64), checked.method
        method(given := predicted.copy(), case.Y)
        if not np.array_equal(given, predicted):
            raise subject.broken("input", "predicted was changed", case)
        return np.nan_to_num(checked.plain(predicted, case.Y), nan=-1)

    subject = Subject("loss", unfitted("loss", loss), lambda component, _: component, answer)

    def check(training: Case, query: Case) -> None:
        checked = RowLoss.make(subject.check(training, query), training.label_names)
        with subject.blaming("monotone", query):
            checked.verify_claim()
            for ranked in checked.ranked(training.proba, training.Y, None):
                if checked.is_monotone:
                    checked.require_monotone(ranked.losses)
        with subject.blaming("stages", query):
            checked.verify_fast_paths()

    _for_all_cases(check, label_names)


def _for_all_cases(
    check: Callable[[Case, Case], object], label_names: Sequence[str] | None, wide: bool = True
) -> None:
    _run(check, label_names, 25)
    if wide and label_names is None:
        _run(check, _PAST_ONE_WORD, 2)


def _run(check: Callable[[Case, Case], object], names: Sequence[str] | None, examples: int) -> None:
    failures: list[AssertionError] = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    # A component must bear errors of exactly 0, as a classifier has on its own training rows.
    @given(drawn(_TRAINING_ROWS + _QUERY_ROWS, names or _MOST_LABELS_TO_LIST, 1.0))
    def run(case: Case) -> None:
        try:
            check(case.take(slice(_TRAINING_ROWS)), case.take(slice(_TRAINING_ROWS, None)))
        except AssertionError as error:
            failures.append(error)
            raise

    try:
        run()
    except Exception:
        if not failures:
            raise
    if failures:
        # The last is the smallest. A component that fails only now and then gets a plain
        # AssertionError too, in place of Hypothesis's complaint about flakiness.
        raise AssertionError(str(failures[-1])) from failures[-1].__cause__


def _fitter(
    batch_of: Callable[[Case], Evidence | Members],
) -> Callable[[Component, Case], Component]:
    def fit(component: Component, case: Case) -> Component:
        component.fit(batch_of(case), case.Y)
        return component

    return fit


def _check_scorer(
    kind: Kind,
    component: Component,
    batch_of: Callable[[Case], Evidence | Members],
    training: Case,
    query: Case,
) -> None:
    def score(fitted: Component, case: Case) -> Floats:
        scores = fitted.score(batch_of(case), case.Y)
        return checked_numbers(scores, (len(case.Y),), kind, fitted, "score").copy()

    fits = Subject(kind, component, _fitter(batch_of), score).check_each_fit(
        training, query, batch_of
    )
    # The search scores false label-sets too.
    trials = _trial_labelsets(training)
    crossed = query.take(np.repeat(np.arange(len(query.Y)), len(trials)))
    crossed = attrs.evolve(crossed, Y=np.tile(trials, (len(query.Y), 1)))
    for subject, fitted in fits:
        with subject.blaming("runs", query):
            score(fitted, crossed)
        with subject.blaming("stages", query):
            Scorer(fitted, kind).verify_shortcuts(batch_of(crossed), crossed.Y)
        if kind == "measure" and len(training.label_names) <= _MOST_LABELS_TO_LIST:
            with subject.blaming("selection", query):
                space = make_component("label_space").fit(training.Y, training.label_names)
                _check_selection(Scorer(fitted), Space(space), batch_of(query))


def _check_selection(scorer: Scorer, space: Space, evidence: Said) -> None:
    table = scorer.table(evidence, candidates := powerset(space.n_labels))
    if scorer.is_log_probability and not np.allclose(np.exp(-table).sum(axis=1), 1, atol=1e-3):
        raise ValueError("It claims log_probability, but those probabilities do not add up to 1.")
    if (inside := space.contains(candidates)).any():
        best = BestLabelsets(scorer, space).judged(evidence, 0)[0]
        if not np.allclose(scorer.score(evidence, best), table[:, inside].min(axis=1)):
            raise ValueError(f"The search gives {best.tolist()}, and some others score lower.")


def _check_hierarchy(space: Component, ancestry: Ancestry) -> None:
    shares = np.linspace(0, 1, 200)[:, None] ** 3
    trials = 1 * (np.random.default_rng(0).random((200, len(ancestry.names))) < shares)
    closed = ancestry.lifted(trials)
    space.fit(closed.copy(), ancestry.names)
    for Y in trials, closed:
        is_closed = (closed == Y).all(axis=1)
        for row in np.flatnonzero(Space(space).contains(Y) != is_closed):
            raise ValueError(f"contains is at odds with hierarchy for {Y[row].tolist()}.")


def _trial_labelsets(training: Case) -> Ints:
    d = len(training.label_names)
    if d <= _MOST_LABELS_TO_LIST:
        return powerset(d).astype(np.int64)
    some = training.Y[:10]
    return np.vstack([some, 1 - some, 0 * some[:1], 0 * some[:1] + 1, np.eye(d, dtype=int)[-8:]])


def _fault_in_codec(space: Space, Y: Ints) -> str | None:
    codec = space.codec
    for y in Y.tolist():
        code = sum(value << j for j, value in enumerate(y))
        names = tuple(name for name, value in zip(codec.names, y, strict=True) if value)
        results = {
            f"encode({[y]})": (codec.encode([y]).tolist(), [code]),
            f"decode({[code]})": (codec.decode([code]).tolist(), [y]),
            f"to_names({[y]})": (codec.to_names([y]), [names]),
            f"from_names({[names]})": (codec.from_names([names]).tolist(), [y]),
        }
        for call, (got, expected) in results.items():
            if got != expected:
                return f"{call} gives {got} instead of {expected}"
    return None
