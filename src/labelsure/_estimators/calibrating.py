"""From labelled rows to a calibration: which rows may give one, and what it records of them."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import CalibrationResult, layers_of
from labelsure._calibration.settings import is_same
from labelsure._data import diagnostics
from labelsure._data.cut_scores import refuse_cut_scores
from labelsure._data.difficulty import Spread, bands_of, hardness_of, selection_bias_test
from labelsure._data.failed_rows import failed_rows, refuse_failed_batch, warn_of_failed_rows
from labelsure._data.fingerprints import RowFingerprints, score_digests
from labelsure._data.gaps import Gaps
from labelsure._data.numbers import read_count
from labelsure._data.pairing import quoted_names
from labelsure._data.probabilities import precision_of
from labelsure._data.sample import Sample, with_known_labels
from labelsure._data.splits import one_per_group
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.judged_rows import Calibrators, Fold, JudgedRows
from labelsure._estimators.own_answers import refuse_own_answers_to
from labelsure._estimators.rule import AnyRule
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.progress import report_step
from labelsure._runtime.warning import listening, warn
from labelsure._scoring.source import EvidenceSource
from labelsure._tables.shapes import Cells, Data, Floats

_MOST_BANDS = 1000
_GROUP_STREAM = 3  # Keeps the draw of each group's row apart from the seed's other uses.
NOT_NESTED = "For precision, F1 and selection, a more cautious answer can break the guarantee."


class NewCalibration(NamedTuple):
    result: CalibrationResult
    # The model's, which rounds new scores as the calibration scores were rounded.
    source: EvidenceSource


def read_bands(n_bands: object) -> None:
    if n_bands is not None and read_count(n_bands, "difficulty_bands") > _MOST_BANDS:
        raise ValueError(
            f"difficulty_bands must be at most {_MOST_BANDS:,}, got {n_bands}. Each band needs "
            "calibration rows of its own, and 5 is a usual number."
        )


def settings_of(rule: AnyRule, n_bands: int | None, is_crossed: bool) -> dict[str, object]:
    """What a calibration is made for. Options that do not go together are refused."""
    if not n_bands and is_crossed:
        return rule.settings
    if not rule.is_nested:
        setting = "difficulty_bands" if n_bands else "cross_strata=False"
        raise ValueError(
            f"{setting} gives a row the safest of several answers. {NOT_NESTED} Leave it out, or "
            "use verdicts or a monotone loss (one that moves only one way as labels are added), "
            "such as recall."
        )
    return rule.settings | {"difficulty_bands": n_bands, "cross_strata": is_crossed}


def require_renewable(model: Calibrated, rows: Sample) -> None:
    """Refuse later rows that lack the model's strata or groups, or that trained it."""
    model.require_keys(rows, "calibration")
    reused = model.seen.trained_on(rows)
    if reused:
        raise GuaranteeError(
            f"These rows are {reused} that fit trained on. The model does better there than on new "
            "rows, so give rows that it has never seen."
        )


def calibrate(
    model: Calibrated,
    given: Sample,
    edges: Floats | None,
    folds: Sequence[Fold] = (),
    *,
    is_fair: bool = False,
    may_leak: bool = True,
    verified: bool = False,
) -> NewCalibration:
    """Calibrate the model's rule on these rows, unless they would void its promise.

    Parameters
    ----------
    edges : those of the bands of difficulty, or None
    folds : models that each judge the rows that they never saw, if these rows trained `model`
    is_fair, verified : the user's `fair_sample` and `verified`
    may_leak : whether a classifier that we did not train could have seen these rows
    """
    estimator = model.estimator
    old = model.calibration
    is_scores = model.schema.is_scores
    rng = np.random.default_rng([estimator.seed_, _GROUP_STREAM])
    if is_scores:
        model = _expecting_scores_like(model, given)
    rows, known = _rows_that_count(model, given, rng)
    if old:
        _require_every_stratum(old, known)

    settings = settings_of(model.rule, estimator.difficulty_bands, estimator.cross_strata)
    is_renewal = old is not None and is_same(old.settings, settings)
    if not is_renewal:
        model.rule.verify()

    report_step(f"calibrating on {rows.n_rows:,} rows")
    judged = JudgedRows.out_of_fold(model, rows, folds) if folds else JudgedRows.of(model, rows)
    proba = judged.proba
    calibrators = _calibrators(model, judged, edges)

    # Look for signs that the rows are no fair sample, or that their labels are not the truth.
    hardness = hardness_of(_of_independent_rows(model, proba, rows, known, rng))
    doubts = _doubts_in(calibrators)
    if old and not is_fair:
        # Doubts can be compared only under the same settings.
        _require_fair(old, hardness | doubts if is_renewal else hardness)
    if not verified:
        _refuse_false_labels(model, judged, is_renewal)
    scored = rows.scored(is_scores)
    scored_proba = proba if scored is rows else proba[np.isin(rows.positions, scored.positions)]
    diagnostics.warn_of_signs(scored_proba, scored, may_leak)
    report_step("")

    # Out of fold the training table knows these rows, and a second would help to confirm one.
    digests = np.arange(0) if folds else score_digests(proba)
    result = CalibrationResult(
        calibrators,
        copy.deepcopy(settings),
        seen=RowFingerprints.of(digests, rows.groups, learnt=False),
        n_given=given.n_rows,
        n_used=known.n_rows,
        is_sparse=sparse.issparse(proba),
        n_columns=len(rows.strata.parts) if rows.strata and not estimator.cross_strata else 0,
        edges=edges,
        is_approximate=bool(folds),
        mix={name: Spread.of(values) for name, values in (hardness | doubts).items()},
        gaps=Gaps.of(model.scale.shares(scored.X)) if is_scores else Gaps(),
        adds_up_groups=model.rule.adds_up_groups,
    )
    return NewCalibration(judged.rule.approved(result, is_renewal), model.source)


def refuse_policy_answers(
    in_service: Calibrated, X: Data, Y: Data, strata: Data = None, groups: Data = None
) -> None:
    """Refuse to renew a policy on its own answers. `in_service` is its old model, at its level."""
    if in_service.rule.has_fixed_level:
        return  # Its `calibrate` does this.
    model = in_service.for_any_scores
    with listening(quiet=True):  # `calibrate` has the same warnings.
        rows = model.screened(model.read_sample(X, Y, strata, groups))
        rows = with_known_labels(rows, "new")
    rows = one_per_group(rows, np.random.default_rng(0))
    refuse_own_answers_to(model, rows, model.evidence(rows.inputs))


def _expecting_scores_like(model: Calibrated, given: Sample) -> Calibrated:
    """The model that takes later scores to have the precision and the range of these."""
    is_failed = failed_rows(given.inputs, is_scores=True)
    refuse_failed_batch(given.inputs, is_failed, model.schema.labels)
    warn_of_failed_rows(given.inputs, is_failed, "calibration")
    scores = given.scored(is_scores=True).X
    return attrs.evolve(model, source=model.source.as_precise_as(scores))


def _rows_that_count(
    model: Calibrated, given: Sample, rng: np.random.Generator
) -> tuple[Sample, Sample]:
    """The rows that calibrate, and those of them that have a known label.

    A rule that adds up a group's errors also keeps the rows with no known label, since those need
    their review too. Any other rule takes one labelled row of each group.
    """
    rows = model.screened(given, _had_graded_scores(model.calibration))
    known = with_known_labels(rows, "calibration")
    if not model.rule.adds_up_groups:
        known = rows = one_per_group(known, rng)
    if model.rule.counts_review:
        return rows, known
    # A failed row gets the safe answer, so a promise that holds for the others holds for all.
    is_scores = model.schema.is_scores
    return rows.scored(is_scores), known.scored(is_scores)


def _had_graded_scores(old: CalibrationResult | None) -> bool:
    if old is None or "least sure" not in old.mix:
        return False
    return bool(old.mix["least sure"].edges.any())


def _calibrators(model: Calibrated, judged: JudgedRows, edges: Floats | None) -> Calibrators:
    """One for each stratum and each band."""
    bands = None if edges is None else bands_of(judged.proba, edges)
    partitions = layers_of(judged.rows.strata, model.estimator.cross_strata, bands)
    is_float32 = not model.schema.is_scores and precision_of(judged.proba) == "float32"
    return judged.calibrators(partitions, is_float32)


def _of_independent_rows(
    model: Calibrated, proba: Cells, rows: Sample, known: Sample, rng: np.random.Generator
) -> Cells:
    """The probabilities of one labelled row of each group, as the test of fairness needs."""
    if not model.rule.adds_up_groups:
        return proba
    independent = one_per_group(known, rng)
    if independent is rows:
        return proba
    return proba[np.isin(rows.positions, independent.positions)]


def _doubts_in(calibrators: Calibrators) -> dict[str, Floats]:
    """The rule's own figure for how hard each row is, if it has one."""
    each = [getattr(calibrator, "doubts", []) for calibrator in calibrators.values()]
    doubts = np.concatenate(each)
    return {"doubt": doubts} if len(doubts) else {}


def _refuse_false_labels(model: Calibrated, judged: JudgedRows, is_renewal: bool) -> None:
    """Refuse labels that are the model's own answers, or that were made from its scores."""
    # Only a certified model knows the level at which it has been answering.
    if is_renewal and model.rule.has_fixed_level:
        refuse_own_answers_to(model, judged.rows, judged.parts[0].evidence)
    if not model.schema.is_scores:
        return
    scored = judged.rows.scored(is_scores=True)
    refuse_cut_scores(model.source.face_values, scored)
    if model.calibration is None:  # After the first, it is settled which columns are labels.
        diagnostics.refuse_repeated_truth(model.source.face_values, scored)


def _require_every_stratum(old: CalibrationResult, rows: Sample) -> None:
    """A new calibration replaces the whole of the old one, so a stratum without rows is lost."""
    if not old.is_stratified or not rows.strata:
        return
    present = set(rows.strata.names)
    for column in rows.strata.parts:
        present.update(column.names)
    lacking = sorted(map(str, old.calibrators.keys() - present - set(old.bands)))
    if lacking:
        raise GuaranteeError(
            f"No labelled row here is in the stratum {quoted_names(lacking)}, for which this model "
            "keeps a promise, so the new calibration would drop it. Add labelled rows from every "
            "stratum. If one is out of use, make a new model without it, by certify or fit."
        )


def _require_fair(old: CalibrationResult, hardness: dict[str, Floats]) -> None:
    if not old.mix:
        warn(
            "This model is from an older file, so these rows cannot be compared with its own. "
            "The guarantee needs a random sample of all rows, such as spot checks give.",
            LabelsureWarning,
        )
        return
    fault = selection_bias_test(old.mix, hardness)
    if fault:
        raise GuaranteeError(f"The calibration rows {fault}")
