"""The audit: does the guarantee show on test rows?"""

import copy
from typing import Any

import numpy as np

from labelsure._calibration.leaks import score_digests
from labelsure._calibration.splits import one_per_group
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
from labelsure._inputs.keys import read_keys
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._inputs.rows import Rows, with_known_labels
from labelsure._reports import findings
from labelsure._reports.lines import Auditor
from labelsure._reports.report import Audit
from labelsure._reports.survey import Survey
from labelsure._runtime.warning import listening, warn


def audit(
    model: CalibratedEstimator,
    X: Any,
    Y: Any,
    significance: Any = 0.1,
    *,
    strata: Any = None,
    groups: Any = None,
    by: Any = None,
) -> Audit:
    """Check any calibrated estimator on test rows that it has never seen.

    Parameters
    ----------
    model : labelsure estimator
        A calibrated one.
    X : n rows
        The test rows.
    Y : array-like of shape (n, d)
        Their labels.
    significance : float, default=0.1
        The level to check, in any form that the model's answers take.
    strata : array-like of shape (n,), optional
        Tests each stratum, whether or not the model was calibrated within them.
    groups : array-like of shape (n,), optional
        Checks one random row of each group, which is what the guarantee is about.
    by : array-like of shape (n,) or (n, k), optional
        Subgroups to report on, for which nothing is promised. Several columns are crossed.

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
    require_model(model, "audit")
    kind, given = kind_of(model), labelled_rows(model, X, Y, strata, groups)
    require_same_order(row_index(X), by=by)
    subgroups = read_keys(by, given.n_rows, "by")
    stratified = hasattr(model, "calibration_") and model.calibration_.is_stratified
    with listening(quiet=True) as notes:
        rows = one_per_group(with_known_labels(given, "test"), np.random.default_rng(0))
        evidence, proba = evidence_of(model, rows.X)
        assignment = assignment_of(model, None, rows.strata if stratified else None, rows.n_rows)
        answer = kind.answer(evidence, assignment, significance)
        out_of_reach = any(str(note).startswith("No threshold") for note in notes)
        sizes, complete = kind.sizes(answer)
        subgroups = subgroups and subgroups.take(rows.positions)
        auditor = Auditor(rows, subgroups, sizes, complete, assignment, kind.is_smoothed)
        tested, by_label, label_measure = list[Any](), [], kind.measure
        for promise in kind.promises(answer, rows, significance):
            tested += auditor.lines(promise)
            if promise.about is None:
                label_measure, cells = kind.by_label(answer, rows, promise.losses)
                by_label += auditor.label_lines(cells, 1 - promise.significance)
        digests = score_digests(proba, rows.Y)
        flaws = _flaws(model, rows, digests)
    for note in [*notes, *map(GuaranteeWarning, flaws)]:
        warn(str(note), type(note))
    is_partial = model.missing_labels == "ignore"
    flaws += findings.unseen_strata(model.calibration_, assignment)
    broken, unpromised, power = findings.shortfalls(kind.measure, tested, stratified, out_of_reach)
    lines = (*(line for line, _ in tested), *by_label)
    survey = Survey(
        copy.copy(model), significance, own_copy(evidence), assignment, given.n_rows, rows, digests
    )
    return Audit(
        measure=kind.measure,
        unit=kind.unit,
        lines=lines,
        findings=(*flaws, *broken, *unpromised),
        n_rows=len(sizes),
        mean_size=float(sizes.mean()),
        median_size=float(np.median(sizes)),
        empty_share=float(((sizes == 0) & complete).mean()),
        cut_share=float((~complete).mean()),
        passed=bool(tested) and not flaws and not broken,
        promise=kind.statement(significance) + (" Only tested labels count." if is_partial else ""),
        cautions=tuple(findings.cautions(kind, lines, label_measure)),
        warnings=tuple(dict.fromkeys(map(str, notes))),
        power=power,
        cost=kind.describe_sizes(sizes, complete),
        label_measure=label_measure,
        survey=survey,
    )


def _flaws(model: CalibratedEstimator, rows: Rows, digests: Any) -> list[str]:
    """What makes the audit itself worthless."""
    flaws, seen = [], model.calibration_.seen
    if reused := seen and seen.reused(digests, rows.groups):
        flaws.append(f"The test rows are {reused} that calibrated the model")
    elif reused := model.seen_.trained_on(rows):
        flaws.append(f"The test rows are {reused} that fit was given")
    flaws = [f"{flaw}, so this audit shows nothing. Use rows that are new to it." for flaw in flaws]
    if has_groups(model) and not rows.groups:
        warn(
            "The model was calibrated with groups, and this audit has none. If a group has several "
            "test rows, the intervals are too narrow and large groups weigh too much: pass groups.",
            GuaranteeWarning,
        )
    return flaws
