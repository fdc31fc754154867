"""Refusing labels that are a model's own answers, handed back as the truth.

People correct what was sent to review, and merge that with the automatic tags. Such a table shows
no error in what the model decided alone, or only the errors that spot checks found. So the errors
that it shows are compared with those that the calibration rows showed.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from labelsure._calibration.result import Assignment
from labelsure._data.sample import Sample
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import PRECISION, RECALL, Answer, Handling
from labelsure._estimators.thresholds import ThresholdRule
from labelsure._plugins.evidence import AnyEvidence
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._runtime.warning import listening
from labelsure._tables.cells import zero_unknown
from labelsure._tables.shapes import Floats, Ints

_HONEST_REFUSED = 0.01  # The chance of refusing honest rows, which all the tests share.
_FAR_FEWER = 0.5  # Data may become a little easier, so more than this share of the errors will do.
# Out of fold, the mean of several models answers, and it errs less than each of them did.
_FAR_FEWER_OUT_OF_FOLD = 0.2


class Errors(NamedTuple):
    """For each row: the errors `seen` among its `totals`, and those `expected` there.

    The expectation comes from a sample too. `variances` add up to its variance, for errors that
    come one at a time.
    """

    seen: Floats
    totals: Floats
    expected: Floats
    variances: Floats

    def take(self, rows: Ints) -> "Errors":
        return Errors(*(column[rows] for column in self))

    def plus(self, other: "Errors") -> "Errors":
        return Errors(
            self.seen + other.seen,
            np.maximum(self.totals, other.totals),
            self.expected + other.expected,
            self.variances + other.variances,
        )

    def are_at_most(self, share: float) -> bool:
        """Whether those seen are at most this share of those expected."""
        return bool(self.seen.sum() <= share * self.expected.sum())


def refuse_own_answers(
    model: Calibrated, rows: Sample, assignment: Assignment, answer: Answer
) -> None:
    """Refuse rows whose labels show far fewer errors in the `answer` than the calibration did.

    `model` is at the level of its answers. If one row of each group calibrated it, `rows` must be
    one of each group too.
    """
    rule = model.rule
    if not isinstance(rule, ThresholdRule):
        return  # A region is no table of labels, so it cannot come back as one.
    handling = rule.handling(answer)
    if handling is None or handling.work.min() == 1:
        return
    if rule.has_fixed_level:
        tests = _tag_errors(model, rows, assignment, handling)
    else:
        with listening(quiet=True):  # The answer has already warned of any shortage.
            tests = [[_losses(rule, rows, assignment, answer)]]

    far_fewer = _FAR_FEWER_OUT_OF_FOLD if model.result.is_approximate else _FAR_FEWER
    scopes = list(_scopes(model, assignment))
    for where, positions, share in scopes:
        groups = rows.group_numbers[positions]
        for test in tests:
            errors, *conditions = (each.take(positions) for each in test)
            if not all(each.are_at_most(far_fewer) for each in (errors, *conditions)):
                continue
            chance = _chance_of_so_few(errors, _cluster_size(model, errors, groups))
            if chance < _HONEST_REFUSED * share / len(tests):
                raise GuaranteeError(_refusal(errors, where))


def refuse_own_answers_to(model: Calibrated, rows: Sample, evidence: AnyEvidence) -> None:
    """As `refuse_own_answers`, for rows that the model has yet to answer."""
    strata = rows.strata if model.result.is_stratified else None
    with listening(quiet=True):  # Nobody gets these answers.
        assignment = model.assign_sample(rows, strata, evidence)
        answer = model.rule.answer(evidence, assignment)
    refuse_own_answers(model, rows, assignment, answer)


def _scopes(model: Calibrated, assignment: Assignment) -> Iterator[tuple[str, Ints, float]]:
    """All rows and each stratum: its words, its rows, and its share of the chance to refuse."""
    is_answered = np.ones(len(assignment.index), dtype=bool)
    if assignment.withheld is not None:
        is_answered = ~assignment.withheld
    strata = np.unique(assignment.index)
    if not model.result.is_stratified or len(strata) == 1:
        yield "", np.flatnonzero(is_answered), 1.0
        return
    yield "", np.flatnonzero(is_answered), 0.5
    for stratum in strata:
        positions = np.flatnonzero(is_answered & (assignment.index == stratum))
        yield f" in stratum {assignment.strata[stratum]!r}", positions, 0.5 / len(strata)


def _tag_errors(
    model: Calibrated, rows: Sample, assignment: Assignment, handling: Handling
) -> list[list[Errors]]:
    """The tests of a certified policy: of each kind of error that it limits, and of both together.

    Each is the errors to test, and then any that must be far fewer too. So someone who promises
    precision alone may check the applied tags alone.
    """
    counts = [certificate.tag_counts for certificate in assignment.calibrators]
    certified = {
        PRECISION: np.array([(stratum.n_wrong, stratum.n_applied) for stratum in counts]),
        RECALL: np.array([(stratum.n_lost, stratum.n_true) for stratum in counts]),
    }
    applied = zero_unknown(handling.applied, rows.unknown)
    cells = {PRECISION: (handling.added(rows), applied), RECALL: (handling.lost(rows), rows.Y)}
    kinds = {}
    for measure, (wrong, counted) in cells.items():
        old_errors, old_totals = certified[measure][assignment.index].T
        kinds[measure] = _compared(
            wrong.sum(axis=1), counted.sum(axis=1), old_errors, old_totals, assignment.index
        )

    required = {requirement.name for requirement in getattr(model.rule, "requirements", ())}
    if not required <= kinds.keys():  # Accuracy limits both kinds.
        required = set(kinds)
    limited = [errors for measure, errors in kinds.items() if measure in required]
    both = kinds[PRECISION].plus(kinds[RECALL])
    return [[both, *limited], *([errors] for errors in limited)]


def _losses(
    rule: ThresholdRule[Any], rows: Sample, assignment: Assignment, answer: Answer
) -> Errors:
    """The promised loss, beside that of the calibration rows under the same limits."""
    seen, totals = np.zeros((2, rows.n_rows))
    for promise in rule.promises(answer, rows):
        errors, counted = promise.unit_counts
        seen += errors
        totals += counted

    # A row in several strata has the safest of their limits. Bands come last, and tell the most.
    line_of_row, lines = assignment.safest(rule.safest, rule.thresholds_behind(answer, assignment))
    stratum_of_row = (assignment.index, *assignment.other_layers)[-1]
    pairs, pair_of_row = np.unique(np.c_[stratum_of_row, line_of_row], axis=0, return_inverse=True)
    counts = [rule.errors_at(assignment.calibrators[at], lines[line]) for at, line in pairs]
    old_errors, old_totals = np.array(counts, dtype=float)[pair_of_row.ravel()].T
    return _compared(seen, totals, old_errors, old_totals, stratum_of_row)


def _compared(
    seen: Floats, totals: Floats, old_errors: Floats, old_totals: Floats, strata: Ints
) -> Errors:
    """`old_errors` and `old_totals` are, for each row, the calibration's counts in its stratum."""
    old_totals = np.maximum(old_totals, 1)
    expected = totals * old_errors / old_totals
    size_ratios = np.bincount(strata, totals)[strata] / old_totals
    return Errors(1.0 * seen, 1.0 * totals, expected, expected * size_ratios)


def _cluster_size(model: Calibrated, errors: Errors, groups: Ints) -> float:
    """How many errors come together, in one row or group, and so count as one piece of evidence.

    Rows with few errors cannot show that. So it also assumes that an error takes along half of its
    row's other tags, and repeats in every row of its group.
    """
    seen_together = _size_biased_mean(np.bincount(groups, errors.seen))
    in_a_row = (1 + _size_biased_mean(errors.totals)) / 2
    group_size = _size_biased_mean(np.bincount(groups))
    calibration = model.result
    if calibration.largest_group and calibration.n_given:
        # One large group may have made most of the calibration's errors.
        group_size = max(group_size, calibration.largest_group**2 / calibration.n_given)
    return max(seen_together, in_a_row * group_size)


def _size_biased_mean(counts: Floats | Ints) -> float:
    """The mean count in the place of a random item. It is 1 if there is no item."""
    if not counts.any():
        return 1.0
    return max(1.0, float(np.square(counts).sum() / counts.sum()))


def _chance_of_so_few(errors: Errors, cluster_size: float) -> float:
    """The p-value of the conditional test that two Poisson counts have the same rate.

    Given the clusters of errors in both samples, the number in the new one is binomial.
    """
    expected = errors.expected.sum()
    if not expected:
        return 1.0
    size_ratio = errors.variances.sum() / expected  # Of the new sample to the old.
    old_clusters = expected / size_ratio / cluster_size
    new_clusters = errors.seen.sum() / cluster_size
    return float(betainc(old_clusters, new_clusters + 1, 1 / (1 + size_ratio)))


def _refusal(errors: Errors, where: str) -> str:
    return (
        f"The labels{where} seem to be the model's own answers. In what it decided without a "
        f"person, they show {errors.seen.sum():,.0f} errors where its calibration leads one to "
        f"expect {errors.expected.sum():,.0f}. That happens when reviewed rows are merged with "
        "automatic tags, and it hides the mistakes. Use only rows drawn at random of which a "
        "person checked every label, such as the spot checks. The result of Backlog(scores, "
        "policy=policy) marks those, and may be given whole. If a person did check all of these, "
        f"say so with {option('verified', True)}."
    )
