"""The audit: does the guarantee show on test rows?"""

from collections.abc import Sequence

import attrs

from labelsure._audit.auditor import budget_tests, measure_promises
from labelsure._audit.counts import count_answers
from labelsure._audit.flaws import find_flaws
from labelsure._audit.hypotheses import share_false_alarms
from labelsure._audit.report import Audit, make_report
from labelsure._audit.sample import AnsweredRows, draw_sample, read_test_rows
from labelsure._audit.subsets import BANDS_SHOWN, Partition, partitions_of
from labelsure._audit.verdict import AuditResult, find_uselessness
from labelsure._audit.wording.account import write_account
from labelsure._audit.wording.findings import flaw_warnings
from labelsure._certify.policy import Policy, estimator_of, model_in_service
from labelsure._data.difficulty import band_edges
from labelsure._data.keys import Keys, key_names, read_keys
from labelsure._data.numbers import read_level
from labelsure._data.pairing import require_same_rows, row_index
from labelsure._data.sample import Sample
from labelsure._estimators.base import CalibratedEstimator, require_model
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.finished_rows import fair_rows_for
from labelsure._estimators.unread_columns import later_tables
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Data, Levels


def audit(
    model: CalibratedEstimator | Policy,
    X: Data,
    Y: Data,
    significance: Levels | None = None,
    *,
    strata: Data = None,
    groups: Data = None,
    by: Data = None,
    ignore_columns: Sequence[str] = (),
    margin: float | None = None,
    fair_sample: bool = False,
    verified: bool = False,
    title: str | None = None,
    row_name: str | None = None,
) -> Audit:
    """Check any calibrated estimator on test rows that it has never seen.

    Parameters
    ----------
    model : labelsure estimator or Policy
        A calibrated one.
    X : n rows
        The test rows.
    Y : array-like of shape (n, d)
        Their labels. Of a backlog's finished table, only the spot checks count.
    significance : float, optional
        The error rate to check, in any form that the model's methods accept. A policy has its own.
        For any other model, the default is 0.1.
    strata : array-like of shape (n,), optional
        Tests each stratum, whether or not the model was calibrated within them.
    groups : array-like of shape (n,), optional
        Checks one random row of each group, which is what the guarantee is about, and also counts
        the errors and the cost over all rows. For a policy from `certify`, it checks all rows,
        and a pass names the largest group that it covers.
    by : array-like of shape (n,) or (n, k), optional
        Subgroups to report on, for which nothing is promised. Several columns are crossed. Those
        in which fewer than 10 rows or groups count are pooled, and not named.
    ignore_columns : sequence of str
        Columns of data frames that have no bearing on the labels or the scores, beside those that
        the model remembers.
    margin : float, optional
        Pass only if the rows show, with 95% confidence, that the loss is at most the level plus
        this. Without it, they must show that it is at most one and a half times the level.
    fair_sample : bool, default=False
        States that the rows were drawn at random, even if their mix of easy and hard rows differs
        from that of a policy's calibration rows.
    verified : bool, default=False
        States that a person checked every label, though they show far fewer errors than expected.
    title : str, optional
        The heading of the report, such as the names of the model and the data.
    row_name : str, optional
        What the report calls the rows, in the plural, such as "studies".

    Returns
    -------
    Audit

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import RiskController
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = RiskController("precomputed", random_state=0).fit(P[:3000], Y[:3000])
    >>> audit(model, P[3000:], Y[3000:], significance=0.1).passed
    True
    """
    require_model(estimator_of(model), "audit")
    policy = model if isinstance(model, Policy) else None
    served_model = model_in_service(model, significance)

    fair = fair_rows_for(served_model, X, Y, strata=strata, groups=groups, by=by)
    strata, groups, by = fair.beside.values()
    X, Y = later_tables(served_model.schema, fair.X, fair.Y, ignore_columns, [strata, groups, by])
    given = read_test_rows(served_model, X, Y, strata, groups, purpose="audit")
    require_same_rows(row_index(X), Y=Y, strata=strata, groups=groups, by=by)
    subgroups = read_keys(by, given.n_rows, "by")
    if margin is not None:
        margin = read_level(margin, "margin")

    # Only for a policy must the test rows have the same mix of easy and hard rows as the
    # calibration rows. Another model's audit may be meant to show what a change in the data does.
    checks_mix = policy is not None and not fair_sample
    with listening() as model_warnings:
        result = _examine(served_model, given, subgroups, margin, checks_mix, verified)
    for sentence in flaw_warnings(result.flaws):
        warn(sentence, GuaranteeWarning)

    by_name = " and ".join(key_names(by))
    account = write_account(result, policy, model_warnings, title, row_name, by_name)
    if fair.roles is not None:
        uses = account.row_name.put_in(fair.uses())
        account = attrs.evolve(account, table_uses=uses, checked=[*account.checked, uses])
    return make_report(result, account)


def _examine(
    model: Calibrated,
    given: Sample,
    subgroups: Keys | None,
    margin: float | None,
    checks_mix: bool,
    verified: bool,
) -> AuditResult:
    """All the statistics of an audit."""
    sample = draw_sample(model, given)
    tested = sample.tested
    if not verified:
        tested.refuse_own_answers()

    partitions = _partitions(tested, subgroups)
    measurements = measure_promises(tested, tested.promises(), partitions, margin)

    with listening(quiet=True):  # The model would only repeat its warnings.
        tests = measurements.tests + budget_tests(sample.every_row)
        tested_counts = count_answers(tested)
        if sample.tests_every_row:
            every_row_counts = tested_counts
        else:
            every_row_counts = count_answers(sample.every_row)
        is_idle = model.rule.is_idle(tested.assignment)

    return AuditResult(
        sample=sample,
        n_given=given.n_rows,
        margin=margin,
        tests=share_false_alarms(tests, model.result.is_stratified, has_margin=margin is not None),
        untested=measurements.untested,
        tested_counts=tested_counts,
        every_row_counts=every_row_counts,
        flaws=find_flaws(sample, checks_mix),
        uselessness=find_uselessness(every_row_counts, is_idle),
    )


def _partitions(tested: AnsweredRows, subgroups: Keys | None) -> list[Partition]:
    """The ways to split the test rows.

    Bands of difficulty are always among them, even if the model promises nothing in each band.
    """
    edges = tested.model.result.edges
    if edges is None:
        edges = band_edges(tested.proba, BANDS_SHOWN)
    if subgroups is not None:
        subgroups = subgroups.take(tested.rows.positions)
    return partitions_of(tested, edges, subgroups)
