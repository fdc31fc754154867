"""The audit: does the guarantee show on test rows?"""

import copy
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from labelsure._calibration.bands import band_edges, band_names, bands_of
from labelsure._calibration.leaks import score_digests
from labelsure._calibration.mix import lacking, mix_of
from labelsure._calibration.splits import one_per_group
from labelsure._calibration.strata import Assignment, Strata, partings
from labelsure._contracts.evidence import own_copy
from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._estimators.access import (
    assignment_of,
    evidence_of,
    has_groups,
    kind_of,
    labelled_rows,
)
from labelsure._estimators.base import CalibratedEstimator, require_model
from labelsure._estimators.kind import Nested, losses_by_label
from labelsure._estimators.risk.kind import UnreachedLevelWarning
from labelsure._estimators.wording import wording_of
from labelsure._inputs.keys import read_keys
from labelsure._inputs.numbers import read_level
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._inputs.rows import Rows, with_known_labels
from labelsure._policy.policy import USUAL_LEVEL, Policy, UnfairSample, served
from labelsure._reports import findings
from labelsure._reports.lines import LABEL, STRATUM, Auditor, Line, Tested
from labelsure._reports.report import Audit
from labelsure._reports.survey import Survey
from labelsure._runtime.warning import DoubtfulRowsWarning, listening, warn
from labelsure._tables.shapes import Cells, Data, Ints, Levels

_BANDS_SHOWN = 5
_APPROXIMATE = (
    " This promise is approximate: the same rows trained and calibrated the model, out of fold, "
    "and there is no proof for that."
)


def audit(
    model: CalibratedEstimator | Policy,
    X: Data,
    Y: Data,
    significance: Levels = USUAL_LEVEL,
    *,
    strata: Data = None,
    groups: Data = None,
    by: Data = None,
    margin: float | None = None,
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
    significance : float, default=0.1
        The level to check, in any form that the model's answers take. A policy has its own.
    strata : array-like of shape (n,), optional
        Tests each stratum, whether or not the model was calibrated within them.
    groups : array-like of shape (n,), optional
        Checks one random row of each group, which is what the guarantee is about.
    by : array-like of shape (n,) or (n, k), optional
        Subgroups to report on, for which nothing is promised. Several columns are crossed.
    margin : float, optional
        Pass only if the rows show, with 95% confidence, that the loss is at most the level plus
        this. Without it, an audit passes unless they show that the promise is broken.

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
    policy = model if isinstance(model, Policy) else None
    model, significance = served(model, significance)
    require_model(model, "audit")
    kind, given = kind_of(model), labelled_rows(model, X, Y, strata, groups)
    require_same_order(row_index(X), by=by)
    subgroups = read_keys(by, given.n_rows, "by")
    margin = None if margin is None else read_level(margin, "margin")
    stratified = hasattr(model, "calibration_") and model.calibration_.is_stratified
    with listening() as notes:
        rows = one_per_group(with_known_labels(given, "test"), np.random.default_rng(0))
        evidence, proba = evidence_of(model, rows.X)
        assignment = assignment_of(model, None, rows.strata if stratified else None, evidence)
        answer, words = (
            kind.answer(evidence, assignment, significance),
            wording_of(kind, significance),
        )
        sizes, subgroups = kind.sizes(answer), subgroups and subgroups.take(rows.positions)
        edges, is_crossed = model.calibration_.edges, not model.calibration_.n_columns
        bands = bands_of(proba, band_edges(proba, _BANDS_SHOWN) if edges is None else edges)
        ways = list(filter(None, partings(rows.strata, is_crossed, None)))
        auditor = Auditor(
            rows, subgroups, *sizes, assignment, margin, ways, bands, edges is not None
        )
        totals = np.zeros((3, rows.n_rows))
        pairs, by_label = list[tuple[Line, Tested | None]](), []
        label_measure = words.measure
        for promise in kind.promises(answer, rows, significance):
            pairs += auditor.lines(promise)
            counts = ~np.isnan(promise.losses)
            totals += counts, np.nan_to_num(1 - promise.losses), counts * (1 - promise.significance)
            if promise.about is None:
                usual = f"{words.measure} among the rows that have it"
                label_measure, cells = (
                    promise.by_label()
                    if promise.by_label
                    else (usual, losses_by_label(rows, promise.losses))
                )
                by_label += auditor.label_lines(cells, 1 - promise.significance)
        if has_groups(model) and not rows.groups:
            warn(
                "The model was calibrated with groups, and this audit has none. If a group has "
                "several test rows, the intervals are too narrow and large groups weigh too much: "
                "pass groups.",
                GuaranteeWarning,
            )
    digests, tested = score_digests(proba, rows.Y), [own for _, own in pairs if own]
    is_unreached = any(isinstance(note, UnreachedLevelWarning) for note in notes)
    found = list(_flaws(model, rows, digests, assignment))
    found += _unfair_samples(model.calibration_, proba if policy else None)
    found += findings.shortfalls(words.measure, tested, stratified, is_unreached)
    if margin and findings.FAILED not in (finding.outcome for finding in found):
        promised = [own for own in tested if stratified or own.line.by != STRATUM]
        found += findings.margins(words.measure, promised, margin, given.n_rows)
        absent = [rows.label_names[j] for j in np.flatnonzero(rows.Y.sum(axis=0) == 0)]
        if absent and any(own.line.by == LABEL for own in tested):
            found.append(findings.UntestedLabels(absent))
    by_band = auditor.band_lines(totals) if edges is None else []
    lines, summary = (*(line for line, _ in pairs), *by_band, *by_label), sizes.summary()
    band_cure = f"difficulty_bands={_BANDS_SHOWN} keeps the level within each band"
    if not (isinstance(kind, Nested) and kind.is_nested()):
        band_cure = f"on verdicts, recall or regions {band_cure}"
    statement = words.statement + (_APPROXIMATE if model.calibration_.is_approximate else "")
    is_partial = model.missing_labels == "ignore"
    survey = Survey(
        copy.copy(model), significance, own_copy(evidence), assignment, given.n_rows, rows, digests
    )
    outcomes = [findings.PASSED, *(finding.outcome for finding in found)]
    return Audit(
        measure=words.measure,
        unit=words.unit,
        lines=lines,
        findings=tuple(map(str, found)),
        n_rows=rows.n_rows,
        **summary,
        outcome=max(outcomes, key=findings.OUTCOMES.index),
        promise=statement + (" Only tested labels count." if is_partial else ""),
        cautions=tuple(findings.cautions(words, lines, label_measure, band_cure)),
        warnings=tuple(dict.fromkeys(map(str, notes))),
        power=findings.power(words.measure, tested),
        cost=words.cost.format(unit=words.unit.capitalize(), **summary),
        label_measure=label_measure,
        margin=margin,
        survey=survey,
    )


def of_files(report: Audit, files: dict[str, str], notes: Sequence[Warning]) -> Audit:
    """The audit with the files that it came from, and every warning since they were opened."""
    report._survey.files.update(files)
    doubts = [str(note) for note in notes if isinstance(note, DoubtfulRowsWarning)]
    return attrs.evolve(
        report,
        outcome=findings.INCONCLUSIVE if doubts and report.passed else report.outcome,
        findings=tuple(dict.fromkeys([*doubts, *report.findings])),
        warnings=tuple(dict.fromkeys(map(str, notes))),
    )


def _flaws(
    model: CalibratedEstimator, rows: Rows, digests: Ints, assignment: Assignment
) -> Iterator[findings.Finding]:
    """What makes the audit itself worthless."""
    calibration, use = model.calibration_, "calibrated the model"
    if not (reused := calibration.seen and calibration.seen.reused(digests, rows.groups)):
        reused, use = model.seen_.trained_on(rows), "fit was given"
    if reused:
        warn(str(flaw := findings.ReusedRows(reused, use)), GuaranteeWarning)
        yield flaw
    known, edges = calibration.calibrators, calibration.edges
    bands = () if edges is None else band_names(edges)
    if unseen := {
        name: len(own) for name, own, _ in assignment if name not in known and name not in bands
    }:
        yield findings.UnseenStrata(unseen)


def _unfair_samples(calibration: Strata, proba: Cells) -> Iterator[findings.Finding]:
    """Only a policy's test rows are compared, since another audit may be meant to show a shift."""
    lacks = {"calibration": calibration.lacks}
    if proba is not None and calibration.mix is not None:
        lacks["test"] = lacking(calibration.mix, mix_of(proba))
    for sample in (UnfairSample(role, rows) for role, rows in lacks.items() if rows):
        warn(str(sample), GuaranteeWarning)
        yield findings.Unfair(sample)
