"""The audit: does the guarantee show on test rows?"""

from collections.abc import Iterator, Sequence
from functools import partial

import attrs
import numpy as np

from labelsure._audit import account, findings
from labelsure._audit.facts import Facts
from labelsure._audit.findings import BANDS_SHOWN, Finding
from labelsure._audit.lines import LABEL, OPEN, POOLED, SHOWN, Auditor, Line, judged
from labelsure._audit.report import USUAL_TITLE, Audit
from labelsure._calibration.result import Assignment, among
from labelsure._calibration.shortage import ShortageWarning
from labelsure._certify.policy import Policy, model_in, served
from labelsure._data.difficulty import band_edges, bands_of, hardness_of, selection_bias_test
from labelsure._data.fingerprints import score_digests
from labelsure._data.keys import key_names, read_keys
from labelsure._data.numbers import read_level
from labelsure._data.pairing import require_same_order, row_index, shown
from labelsure._data.sample import Sample, with_known_labels
from labelsure._data.splits import one_per_group
from labelsure._estimators.base import CalibratedEstimator, require_model
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.own_answers import refuse_own_answers
from labelsure._estimators.rule import Answer, Said
from labelsure._plugins.evidence import own_copy
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.warning import listening, warn
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Cells, Data, Levels

_ALL_ROWS = "That counts one from each group. Counting all rows, for which nothing is promised:"
_MEAN = (
    "Those are plain counts. The promised {} is not: it is a mean, in which all rows weigh alike."
)


def audit(
    model: CalibratedEstimator | Policy,
    X: Data,
    Y: Data,
    significance: Levels | None = None,
    *,
    strata: Data = None,
    groups: Data = None,
    by: Data = None,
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
        Their labels.
    significance : float, optional
        The level to check, in any form that the model's answers take. A policy has its own, and
        otherwise it is 0.1 by default.
    strata : array-like of shape (n,), optional
        Tests each stratum, whether or not the model was calibrated within them.
    groups : array-like of shape (n,), optional
        Checks one random row of each group, which is what the guarantee is about, and also counts
        the errors and the cost over all rows. For a policy from `certify`, it checks all rows,
        and a pass names the largest group that it covers.
    by : array-like of shape (n,) or (n, k), optional
        Subgroups to report on, for which nothing is promised. Several columns are crossed. Those
        in which fewer than 10 rows or groups count are pooled, and not named.
    margin : float, optional
        Pass only if the rows show, with 95% confidence, that the loss is at most the level plus
        this. Without it, they must show that it is at most one and a half times the level.
    fair_sample : bool, default=False
        States that the rows were drawn at random, though their mix is not that of a policy's
        calibration rows.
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
    require_model(model_in(model), "audit")
    policy, own_model = model if isinstance(model, Policy) else None, served(model, significance)
    rule, given = own_model.rule, own_model.labelled(X, Y, strata, groups)
    require_same_order(row_index(X), by=by)
    subgroups = read_keys(by, given.n_rows, "by")
    margin = None if margin is None else read_level(margin, "margin")
    calibration, words = own_model.result, rule.wording()
    if own_model.has_groups and not given.groups:
        raise GuaranteeError(
            "The model was calibrated with groups, and this audit has none, so a large group would "
            "count many times. Pass groups= (--groups)."
        )
    if calibration.is_stratified and not given.strata:
        raise GuaranteeError(
            "The model was calibrated within strata, and this audit has none, so it cannot give "
            "each row the answer that it would get in service. Pass strata= (--strata)."
        )
    given = own_model.screened(given)
    with listening() as notes:
        known = with_known_labels(given, "test")
        sample = one_per_group(known, np.random.default_rng(0))
        rows = known if rule.adds_up_groups else sample
        evidence, assignment, answer = answered(own_model, rows)
        if not verified:
            refuse_own_answers(own_model, rows, assignment, answer)
        proba, facts = own_model.proba(rows.X, evidence), Facts(rule, rows, answer)
        edges = band_edges(proba, BANDS_SHOWN) if calibration.edges is None else calibration.edges
        subgroups, bands = subgroups and subgroups.take(rows.positions), bands_of(proba, edges)
        auditor = Auditor(own_model, rows, assignment, facts.sizes, subgroups, bands, margin)
        untested, tested = auditor.measure(rule.promises(answer, rows))
    results, cost, whole, of_whole = [facts.tally], facts.cost, facts, assignment
    with listening(quiet=True):
        # Large groups may have the harder rows, and people must deal with every one of those.
        if rows.n_rows < known.n_rows:
            _, of_whole, every_answer = answered(own_model, known)
            whole = Facts(rule, known, every_answer)
            results.append(f"{_ALL_ROWS} {whole.tally[0].lower()}{whole.tally[1:]}")
            cost += f" {_ALL_ROWS} {whole.cost[0].lower()}{whole.cost[1:]}"
        is_idle = rule.is_idle(assignment)
    for budget in whole.workload():
        work = Auditor(own_model, attrs.evolve(known, strata=None), of_whole, whole.sizes)
        tested += work.measure([budget])[1]
    tested = judged(tested, calibration.is_stratified, margin is not None)
    lines = (*(own.line for own in tested), *untested)
    digests, chosen = score_digests(proba, rows.Y), np.isin(rows.positions, sample.positions)
    # Only a policy's test rows are compared, since another audit may be meant to show a shift.
    mix = take_rows(proba, np.flatnonzero(chosen)) if policy and not fair_sample else None
    found = [
        *findings.shortfalls(tested, any(isinstance(note, ShortageWarning) for note in notes)),
        *whole.uselessness(is_idle),
        *(flaws := list(_flaws(own_model, rows, proba, assignment, mix))),
    ]
    alerts = list(whole.alerts(lines))
    if not {findings.FAILED, findings.USELESS} & {own.grade for own in found}:
        found += findings.doubts(tested, given.n_rows)
        if untried := _untried(own_model, rows, assignment, lines):
            is_needed = margin or not rows.Y.sum()
            found.append(Finding(untried, findings.INCONCLUSIVE if is_needed else findings.PASSED))
    if flaws:  # Such rows can break a promise, but not show it.
        lines = tuple(n._replace(status=OPEN) if n.status in (SHOWN, POOLED) else n for n in lines)
    found.sort(key=lambda own: -findings.GRADES.index(own.grade))
    grade = found[0].grade if found else findings.PASSED
    named = partial(account.with_row_name, row_name or "rows")
    found, cautions = (
        [Finding(named(own.sentence), own.grade, named(own.cure)) for own in some]
        for some in (found, findings.cautions(rule, lines))
    )
    if any(own.line.is_mean for own in tested):
        results.append(_MEAN.format(words.measure))
    if grade == findings.PASSED:
        results += findings.reservations(lines)
        alerts += findings.thinness(lines)
    tested_on = account.tested_on(rows, given.n_rows, rule.adds_up_groups)
    return Audit(
        measure=words.measure,
        unit=words.unit,
        lines=lines,
        findings=tuple(map(str, found)),
        n_rows=rows.n_rows,
        **facts.sizes.summary(),
        outcome=findings.INCONCLUSIVE if grade == findings.USELESS else grade,
        promise=named(own_model.promise),
        cautions=(*map(named, alerts), *map(str, cautions)),
        warnings=tuple(dict.fromkeys(named(str(note)) for note in notes)),
        account=account.Account(
            title=title or USUAL_TITLE,
            row_name=row_name or "rows",
            by_name=" and ".join(key_names(by)),
            words=words,
            significance=rule.level,
            grade=grade,
            findings=found,
            cautions=cautions,
            alerts=list(map(named, alerts)),
            results=list(map(named, results)),
            scope=named(account.scope(own_model, rows)) if grade == findings.PASSED else "",
            cost=named(cost),
            work=named(whole.cost),
            power=named(" ".join(findings.power(tested))),
            checked=list(map(named, account.what_was_checked(own_model, policy, tested_on))),
            assumptions=list(account.assumptions(own_model, rows)),
            tested_on=tested_on,
            model=own_model,
            evidence=own_copy(evidence),
            assignment=assignment,
            rows=rows,
            digests=digests,
        ),
    )


def answered(model: Calibrated, rows: Sample) -> tuple[Said, Assignment, Answer]:
    """Test rows may have strata although the model has none."""
    evidence = model.evidence(rows.X)
    strata = rows.strata if model.result.is_stratified else None
    assignment = model.assign(None, strata, evidence, rows.groups)
    return evidence, assignment, model.rule.answer(evidence, assignment)


def _flaws(
    model: Calibrated, rows: Sample, proba: Cells, assignment: Assignment, mix: Cells
) -> Iterator[Finding]:
    """What keeps the rows from showing a promise. With `mix`, an unfair mix of test rows does."""
    calibration, use = model.result, "calibrated the model"
    if not (reused := calibration.seen and calibration.seen.calibrated_on(proba, rows)):
        reused, use = model.seen.trained_on(rows), "built the model"
    if reused:
        sentence = f"The test rows are {reused} that {use}, so they flatter it."
        if "groups" in reused:
            sentence = (
                f"The test rows are not all new to the model: {reused} that they come from, such "
                f"as patients or authors, also gave rows that {use}."
            )
        warn(sentence := f"{sentence} Use rows that are new to it.", GuaranteeWarning)
        yield Finding(sentence)
    known, bands = calibration.calibrators, calibration.bands
    if unseen := {
        name: len(own) for name, own, _ in assignment if name not in known and name not in bands
    }:
        yield Finding(
            f"The model has never seen the stratum of some test rows: {among(unseen)}. They get "
            "the safe answer, which flatters the figures. Calibrate on rows from "
            "those strata."
        )
    fault = None if mix is None else selection_bias_test(calibration.mix, hardness_of(mix))
    for sentence in filter(None, [calibration.flaw, fault and f"The test rows {fault}"]):
        warn(sentence, GuaranteeWarning)
        said, link, cure = sentence.partition("Use rows")
        yield Finding(said.rstrip(), cure=link + cure)


def _untried(model: Calibrated, rows: Sample, assignment: Assignment, lines: Sequence[Line]) -> str:
    """The labels and strata that have a promise of their own, and no test rows."""
    absent = sorted(map(str, model.result.calibrators.keys() - {None, *assignment.strata}))
    if any(line.by == LABEL and line.status for line in lines) and not model.rule.has_own_level:
        absent += [rows.label_names[j] for j in np.flatnonzero(rows.Y.sum(axis=0) == 0)]
    if not absent:
        return ""
    return (
        f"No test rows have {shown(absent)}, so the promise for those is not shown. Test on rows "
        "that have them."
    )
