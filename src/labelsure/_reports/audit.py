"""The audit: does the guarantee show on test rows?"""

from collections.abc import Iterator, Sequence
from functools import partial

import attrs
import numpy as np

from labelsure._calibration.leaks import score_digests
from labelsure._calibration.mix import band_edges, bands_of, hardness_of, unfairness
from labelsure._calibration.shortage import ShortageWarning
from labelsure._calibration.signs import refuse_truth_as_scores
from labelsure._calibration.splits import one_per_group
from labelsure._calibration.strata import Assignment, Strata, partings
from labelsure._contracts.evidence import own_copy
from labelsure._contracts.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._estimators.base import CalibratedEstimator, require_model
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Sizes
from labelsure._inputs.keys import read_keys
from labelsure._inputs.numbers import read_level
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._inputs.rows import Rows, with_known_labels
from labelsure._policy.policy import Policy, model_in, served
from labelsure._reports import findings
from labelsure._reports.account import (
    USUAL_TITLE,
    Account,
    cost,
    results,
    what_was_checked,
    with_all_rows,
    with_row_name,
)
from labelsure._reports.findings import BANDS_SHOWN
from labelsure._reports.lines import LABEL, STRATUM, Auditor, Measured
from labelsure._reports.report import Audit
from labelsure._reports.survey import Survey
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Cells, Data, Ints, Levels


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
        Checks one random row of each group, which is what the guarantee is about. The report
        also counts the errors and the cost over all rows.
    by : array-like of shape (n,) or (n, k), optional
        Subgroups to report on, for which nothing is promised. Several columns are crossed.
    margin : float, optional
        Pass only if the rows show, with 95% confidence, that the loss is at most the level plus
        this. Without it, an audit passes unless they show that the promise is broken.
    fair_sample : bool, default=False
        States that the rows were drawn at random, though their mix is not that of a policy's
        calibration rows.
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
    calibration, words = own_model.strata, rule.wording()
    if own_model.has_groups and not given.groups:
        raise GuaranteeError(
            "The model was calibrated with groups, and this audit has none, so a large group would "
            "count many times. Pass groups= (--groups)."
        )
    if own_model.schema.is_scores:
        refuse_truth_as_scores(own_model.source.raw_proba, given, False)
    with listening() as notes:
        rows = one_per_group(with_known_labels(given, "test"), np.random.default_rng(0))
        proba = own_model.proba(rows.X, evidence := own_model.evidence(rows.X))
        own_strata = rows.strata if calibration.is_stratified else None
        assignment = own_model.assign(None, own_strata, evidence)
        sizes = rule.sizes(answer := rule.answer(evidence, assignment))
        has_bands = (edges := calibration.edges) is not None
        auditor = Auditor(
            rows,
            subgroups and subgroups.take(rows.positions),
            *sizes,
            assignment,
            margin,
            strata=list(filter(None, partings(rows.strata, not calibration.n_columns, None))),
            bands=bands_of(proba, band_edges(proba, BANDS_SHOWN) if edges is None else edges),
            has_bands=has_bands,
        )
        measured = auditor.measure(rule.promises(answer, rows), words.measure)
    digests, tested = score_digests(proba, rows.Y), measured.tested
    is_unreached = any(isinstance(note, ShortageWarning) for note in notes)
    found = [
        *_flaws(own_model, rows, digests, assignment),
        *_unfair_samples(calibration, proba if policy and not fair_sample else None),
        *findings.shortfalls(words.measure, tested, calibration.is_stratified, is_unreached),
    ]
    if margin and findings.FAILED not in (finding.outcome for finding in found):
        promised = [own for own in tested if calibration.is_stratified or own.line.by != STRATUM]
        found += findings.margins(words.measure, promised, margin, given.n_rows)
        absent = [rows.label_names[j] for j in np.flatnonzero(rows.Y.sum(axis=0) == 0)]
        if absent and any(own.line.by == LABEL for own in tested):
            found.append(findings.UntestedLabels(absent))
    outcome = max([findings.PASSED, *(own.outcome for own in found)], key=findings.OUTCOMES.index)
    survey = Survey(own_model, own_copy(evidence), assignment, given.n_rows, rows, digests)
    counts = _counts(sizes, measured) | rule.counts(answer, rows)
    named = partial(with_row_name, row_name or "rows")
    account = Account(
        title or USUAL_TITLE,
        row_name or "rows",
        words,
        checked=list(map(named, what_was_checked(own_model, policy, words, survey.counts))),
        results=list(map(named, results(words, counts, tested, outcome, margin))),
        cost=named(cost(words, counts)),
        power=named(findings.power(words.measure, tested)),
        label_measure=named(measured.label_measure),
    )
    if rows.groups and rows.n_rows < given.n_rows:
        with listening(quiet=True):
            own = [f"row {row}" for row in range(given.n_rows)]
            whole = audit(model, X, Y, significance, strata=strata, groups=own)
        account = with_all_rows(account, whole._account)
    return Audit(
        measure=words.measure,
        unit=words.unit,
        lines=measured.lines,
        findings=tuple(named(str(finding)) for finding in found),
        n_rows=rows.n_rows,
        **sizes.summary(),
        outcome=outcome,
        promise=named(own_model.promise),
        cautions=tuple(map(named, findings.cautions(words, measured, rule.is_nested))),
        warnings=tuple(dict.fromkeys(named(str(note)) for note in notes)),
        account=account,
        survey=survey,
    )


def of_files(report: Audit, names: str, files: dict[str, str], notes: Sequence[Warning]) -> Audit:
    """The audit with the files that it came from, and every warning since they were opened."""
    report._survey.files.update(files)
    account = report._account
    return attrs.evolve(
        report,
        warnings=tuple(dict.fromkeys(account.named(str(note)) for note in notes)),
        account=account._replace(checked=[*account.checked, names]),
    )


def _counts(sizes: Sizes, measured: Measured) -> dict[str, float]:
    """What the templates of any wording may use."""
    n_filled = int(np.count_nonzero(sizes.counts))
    return sizes.summary() | {
        "n_rows": len(sizes.counts),
        "n_counted": measured.n_counted,
        "n_kept": measured.n_kept,
        "n_lost": measured.n_counted - measured.n_kept,
        "total_size": int(sizes.counts.sum()),
        "n_empty": int(((sizes.counts == 0) & sizes.complete).sum()),
        "n_filled": n_filled,
        "filled_share": n_filled / len(sizes.counts),
        "n_cut": int((~sizes.complete).sum()),
    }


def _flaws(
    model: Calibrated, rows: Rows, digests: Ints, assignment: Assignment
) -> Iterator[findings.Finding]:
    """What makes the audit itself worthless."""
    calibration, use = model.strata, "calibrated the model"
    if not (reused := calibration.seen and calibration.seen.reused(digests, rows.groups)):
        reused, use = model.seen.trained_on(rows), "fit was given"
    if reused:
        warn(str(flaw := findings.ReusedRows(reused, use)), GuaranteeWarning)
        yield flaw
    known, bands = calibration.calibrators, calibration.bands
    if unseen := {
        name: len(own) for name, own, _ in assignment if name not in known and name not in bands
    }:
        yield findings.UnseenStrata(unseen)


def _unfair_samples(calibration: Strata, proba: Cells) -> Iterator[findings.Finding]:
    """Only a policy's test rows are compared, since another audit may be meant to show a shift."""
    fault = None if proba is None else unfairness(calibration.mix, hardness_of(proba))
    for sentence in filter(None, [calibration.flaw, fault and f"The test rows {fault}"]):
        warn(sentence, GuaranteeWarning)
        yield findings.Unfair(sentence)
