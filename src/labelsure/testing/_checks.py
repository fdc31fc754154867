"""One check per kind of component."""

import contextlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from labelsure._data.labels import read_label_names, read_truth
from labelsure._plugins.components import describe
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.guards import checked_binary, checked_numbers
from labelsure._plugins.kinds import Kind
from labelsure._plugins.optional import needs_features, require_features
from labelsure._scoring.classifier import fit_classifier, probabilities
from labelsure._scoring.losses import RowLoss
from labelsure._tables.shapes import Component, Data, Floats
from labelsure.testing._given_rows import read_given_rows
from labelsure.testing._label_spaces import check_space
from labelsure.testing._rules import Subject, broken_rule, unfitted
from labelsure.testing._running import Check, run_on_all_cases, run_on_cases, run_on_given_rows
from labelsure.testing._scorers import check_scorer
from labelsure.testing._strategies import Case, LabelNames

# A loss is tried on the labels above this. Cases often have probabilities of exactly 0.5.
_PREDICTION_THRESHOLD = 0.4
# Stands for NaN, the loss of a row that does not count, so that answers can be compared.
_NOT_COUNTED = -1
# Most measures ignore features, so one that does not need them gets only a few cases with them.
_OPTIONAL_FEATURE_CASES = 5


def check_measure(
    measure: object,
    *,
    label_names: Sequence[str] | None = None,
    evidence: Evidence | None = None,
    Y: ArrayLike | None = None,
) -> None:
    """Check a measure. Give `label_names` if it works only with certain labels.

    It is checked with features and, unless it declares `needs_features`, without them.

    Parameters
    ----------
    measure : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional
    evidence : Evidence, optional
        Your own scores and features, to check on in place of made-up ones. Give them if it works
        only with certain features, such as an embedding of one width.
    Y : array-like of shape (n, d), optional
        The labels of those rows.

    Examples
    --------
    >>> check_measure(lambda evidence, Y: np.abs(Y - evidence.proba).max(axis=1))
    """
    component = unfitted("measure", measure)

    def check(training: Case, query: Case) -> None:
        forest = training.forest()

        def evidence_of(case: Case) -> Evidence:
            return case.evidence(forest)

        check_scorer("measure", component, evidence_of, training, query)

    given_rows = _given_rows("measure", component, evidence, Y, label_names)
    if given_rows is not None:
        run_on_given_rows(check, given_rows)
    elif needs_features(component):
        run_on_all_cases(partial(_check_with_features, check), label_names)
    else:
        run_on_all_cases(partial(_check_without_features, check, component), label_names)
        run_on_cases(partial(_check_with_features, check), label_names, _OPTIONAL_FEATURE_CASES)


def _given_rows(
    kind: Kind, component: Component, evidence: Evidence | None, Y: Data, label_names: LabelNames
) -> Case | None:
    """The author's own rows, if any. They must have features if the component needs them."""
    rows = read_given_rows(evidence, Y, label_names)
    if rows is not None:
        require_features(kind, component, has_features=rows.features is not None)
    return rows


def _check_with_features(check: Check, training: Case, query: Case) -> None:
    check(training.with_features(), query.with_features())


def _check_without_features(check: Check, measure: Component, training: Case, query: Case) -> None:
    """If the check fails, and features would mend it, blame the missing declaration."""
    try:
        check(training, query)
    except AssertionError as failure:
        has_raised = failure.__cause__ is not None
        if not has_raised or not _passes_with_features(check, training, query):
            raise
        detail = f"Without features: {failure.__cause__!r}"
        raise broken_rule(describe("measure", measure), "features", detail) from failure.__cause__


def _passes_with_features(check: Check, training: Case, query: Case) -> bool:
    try:
        _check_with_features(check, training, query)
    except AssertionError:
        return False
    return True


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
    is_joint = hasattr(component, "score")
    if is_joint:
        check = partial(check_scorer, "aggregator", component, Case.members)
        run_on_all_cases(check, label_names)
    else:
        subject = Subject("aggregator", component, _fit_aggregator, _votes_and_p_values)
        run_on_all_cases(subject.check, label_names)


def _fit_aggregator(aggregator: Component, case: Case) -> Component:
    aggregator.fit(case.members(), case.Y)
    return aggregator


def _votes_and_p_values(fitted: Component, case: Case) -> Floats:
    """Both answers of a voting aggregator, side by side."""
    members = case.members()
    shape = case.Y.shape
    votes = fitted.predict(members)
    votes = checked_binary(votes, shape, "aggregator", fitted, "predict")
    p_values = fitted.label_p_values(members)
    p_values = checked_numbers(p_values, shape, "aggregator", fitted, "label_p_values")
    return np.hstack([votes, p_values])


def check_classifier(
    classifier: object,
    *,
    label_names: Sequence[str] | None = None,
    evidence: Evidence | None = None,
    Y: ArrayLike | None = None,
) -> None:
    """Check a classifier, on an X of three numeric columns.

    A recalibrator that declares `needs_features` gets an `Evidence` as its X. Any other classifier
    that is checked on your own rows gets their features, or else their scores.

    Parameters
    ----------
    classifier : str or object
        A plugin name, or an unfitted component.
    label_names : sequence of str, optional
    evidence : Evidence, optional
        Your own scores and features, to check on in place of made-up ones. Give them if it works
        only with certain features, such as an embedding of one width.
    Y : array-like of shape (n, d), optional
        The labels of those rows.

    Examples
    --------
    >>> check_classifier("stacked")
    """
    component = unfitted("classifier", classifier)
    subject = Subject("classifier", component, _fit_classifier, _label_probabilities)
    check: Check = partial(subject.check_each_fit, batch_of=partial(_input_of, component))

    given_rows = _given_rows("classifier", component, evidence, Y, label_names)
    if given_rows is not None:
        run_on_given_rows(check, given_rows)
    elif needs_features(component):
        run_on_cases(partial(_check_with_features, check), label_names)
    else:
        run_on_cases(check, label_names)


def _input_of(classifier: Component, case: Case) -> Data:
    """The X that a classifier gets for these rows."""
    if needs_features(classifier):
        return Evidence(case.proba, label_names=case.label_names, features=case.features)
    return case.X


def _fit_classifier(classifier: Component, case: Case) -> Component:
    """Fit this very object if it takes all labels at once, and otherwise as the core would."""
    X = _input_of(classifier, case)
    if needs_features(classifier):
        classifier.fit(X, case.Y)
        return classifier
    if len(case.label_names) > 1:
        with contextlib.suppress(ValueError):
            classifier.fit(X, case.Y)
            return classifier
    return fit_classifier(classifier, X, case.Y)


def _label_probabilities(fitted: Component, case: Case) -> Floats:
    return probabilities(fitted, _input_of(fitted, case), len(case.label_names))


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
    training_labels = None
    if Y is not None:
        label_names = read_label_names(Y, label_names)
        training_labels, _ = read_truth(Y, label_names, None, "refuse")
    component = unfitted("label_space", label_space)
    check_space(component, label_names, training_labels)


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

    def fit(component: Component, case: Case) -> Component:
        return component  # A loss learns nothing.

    def losses(component: Component, case: Case) -> Floats:
        row_loss = RowLoss.make(component, case.label_names)
        predicted = (case.proba > _PREDICTION_THRESHOLD).astype(np.int64)

        # The bare method is called too, since the core's wrapper would hide a change to its input.
        given = predicted.copy()
        row_loss.method(given, case.Y)
        if not np.array_equal(given, predicted):
            raise subject.broken("input", "predicted was changed", case)
        return np.nan_to_num(row_loss.of_dense(predicted, case.Y), nan=_NOT_COUNTED)

    subject = Subject("loss", unfitted("loss", loss), fit, losses)
    run_on_all_cases(partial(_check_loss_on, subject), label_names)


def _check_loss_on(subject: Subject, training: Case, query: Case) -> None:
    """Check the common rules, any claim to be monotone, and the fast paths."""
    component = subject.check(training, query)
    row_loss = RowLoss.make(component, training.label_names)
    with subject.blaming("monotone", query):
        row_loss.verify_monotone()
        for ranked in row_loss.ranked(training.proba, training.Y, None):
            if row_loss.is_monotone:
                row_loss.require_monotone(ranked.losses)
    with subject.blaming("stages", query):
        row_loss.verify_fast_paths()
