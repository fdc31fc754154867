"""From labelled rows to a calibrator for each stratum and band, held out or out of fold."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import CalibrationResult, Calibrator, partings, rows_by_index
from labelsure._calibration.settings import is_same
from labelsure._data import diagnostics, fingerprints
from labelsure._data.cut_scores import refuse_cut_scores
from labelsure._data.difficulty import Spread, bands_of, hardness_of, selection_bias_test
from labelsure._data.gaps import Gaps
from labelsure._data.keys import Keys
from labelsure._data.numbers import read_count
from labelsure._data.pairing import shown
from labelsure._data.probabilities import precision_of
from labelsure._data.sample import Sample, with_known_labels
from labelsure._data.splits import one_per_group
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.own_answers import refuse_own_answers_to
from labelsure._estimators.rule import Rule, Said
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.progress import report
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Cells, Data, Floats, Ints

_MOST_BANDS = 1000
NOT_NESTED = "For precision, F1 and selection, a more cautious answer can break the guarantee."


class Judged(NamedTuple):
    """Some of the calibration rows, as a model that never saw them judges them."""

    positions: Ints
    rule: Rule
    evidence: Said
    proba: Cells

    @classmethod
    def of(cls, model: Calibrated, positions: Ints, rows: Sample) -> "Judged":
        evidence = model.evidence(rows.X)
        return cls(positions, model.rule, evidence, model.proba(rows.X, evidence))


def read_bands(n_bands: object) -> None:
    if n_bands is not None and read_count(n_bands, "difficulty_bands") > _MOST_BANDS:
        raise ValueError(
            f"difficulty_bands must be at most {_MOST_BANDS:,}, got {n_bands}. Each band needs "
            "calibration rows of its own, and 5 is a usual number."
        )


def settings_of(rule: Rule, n_bands: int | None, is_crossed: bool) -> dict[str, object]:
    """What a calibration is made for. Options that do not go together are refused."""
    if not n_bands and is_crossed:
        return rule.settings
    if not rule.is_nested:
        raise ValueError(
            f"{'difficulty_bands' if n_bands else 'cross_strata=False'} gives a row the safest of "
            f"several answers. {NOT_NESTED} Leave it out, or use verdicts or a monotone loss (one "
            "that moves only one way as labels are added), such as recall."
        )
    return rule.settings | {"difficulty_bands": n_bands, "cross_strata": is_crossed}


def require_renewable(model: Calibrated, rows: Sample) -> None:
    if model.calibration and model.calibration.is_stratified and not rows.strata:
        raise GuaranteeError(
            "This model keeps its promise within each stratum, and these rows have none. Pass "
            "strata= (--strata), or fit a new model without strata."
        )
    if model.has_groups and not rows.groups:
        raise GuaranteeError(
            "This model was fitted with groups, and these rows have none, so a large group would "
            "count many times. Pass groups= (--groups)."
        )
    if reused := model.seen.trained_on(rows):
        raise GuaranteeError(
            f"These rows are {reused} that fit trained on. The model does better there than on new "
            "rows, so give rows that it has never seen."
        )


def calibrate(
    model: Calibrated,
    rows: Sample,
    edges: Floats | None,
    folds: Sequence[tuple[Ints, Calibrated]] = (),
    *,
    is_fair: bool = False,
    may_leak: bool = True,
    verified: bool = False,
) -> tuple[CalibrationResult, Any]:
    """The calibration, and the source with the precision of its scores. `edges` are the bands'."""
    options, old, n_given = model.estimator, model.calibration, rows.n_rows
    rng = np.random.default_rng([options.seed_, 3])
    were_graded = bool(old and "least sure" in old.mix and old.mix["least sure"].edges.any())
    if model.schema.is_scores:
        model = attrs.evolve(model, source=model.source.as_precise_as(rows.X))
    rows = model.screened(rows, were_graded)
    known, adds_up = with_known_labels(rows, "calibration"), model.rule.adds_up_groups
    # Plain counts keep the rows with no known label, since those need their review too.
    rows, known = (rows, known) if adds_up else (one_per_group(known, rng),) * 2
    if old:
        _require_every_stratum(old, known)
    in_service = model
    settings = settings_of(model.rule, options.difficulty_bands, options.cross_strata)
    if not (is_renewal := old is not None and is_same(old.settings, settings)):
        model.rule.verify()
    report(f"calibrating on {rows.n_rows:,} rows")
    gaps = Gaps.of(rows.X) if model.schema.is_scores else Gaps()
    parts = [] if folds else [Judged.of(model, np.arange(rows.n_rows), rows)]
    if parts:
        model = attrs.evolve(model, rule=model.rule.for_sample(parts[0].evidence, rows))
        parts = [parts[0]._replace(rule=model.rule)]
    for unseen, fold in folds:
        if len(own := np.flatnonzero(np.isin(rows.positions, unseen))):
            parts.append(Judged.of(fold, own, rows.take(own)))
    proba = _joined_proba(parts)
    bands = None if edges is None else bands_of(proba, edges)
    ways = partings(rows.strata, options.cross_strata, bands)
    float32 = not model.schema.is_scores and precision_of(proba) == "float32"
    found = _calibrators(parts, rows, ways, float32)
    apart = one_per_group(known, rng) if adds_up else rows
    independent = proba if apart is rows else proba[np.isin(rows.positions, apart.positions)]
    hardness = hardness_of(independent)
    if len(doubts := np.concatenate([getattr(own, "doubts", []) for own in found.values()])):
        hardness["doubt"] = doubts
    if old and not is_fair:
        _require_fair(old, hardness if is_renewal else hardness_of(independent))
    # Only a certified model knows the level at which it has been answering.
    if not verified and is_renewal and in_service.rule.has_own_level:
        refuse_own_answers_to(in_service, rows, parts[0].evidence)
    if not verified and model.schema.is_scores:
        refuse_cut_scores(model.source.raw_proba, rows)
    diagnostics.warn_of_signs(proba, rows, may_leak)
    report("")
    # Out of fold the training table knows these rows, and a second would help to confirm one.
    digests = np.arange(0) if folds else fingerprints.score_digests(proba)
    calibration = CalibrationResult(
        found,
        copy.deepcopy(settings),
        seen=fingerprints.RowFingerprints.of(digests, rows.groups, False),
        n_given=n_given,
        n_used=known.n_rows,
        is_sparse=sparse.issparse(proba),
        n_columns=len(rows.strata.parts) if rows.strata and not options.cross_strata else 0,
        edges=edges,
        is_approximate=bool(folds),
        mix={name: Spread.of(own) for name, own in hardness.items()},
        gaps=gaps,
        adds_up_groups=adds_up,
    )
    return model.rule.approved(calibration, is_renewal), model.source


def refuse_policy_answers(
    in_service: Calibrated, X: Data, Y: Data, strata: Data = None, groups: Data = None
) -> None:
    """Refuse to renew a policy on its own answers. `in_service` is its old model, at its level."""
    if in_service.rule.has_own_level:
        return  # Its `calibrate` does this.
    model = in_service.for_any_scores
    with listening(quiet=True):  # `calibrate` has the same warnings.
        rows = with_known_labels(model.screened(model.labelled(X, Y, strata, groups)), "new")
    rows = one_per_group(rows, np.random.default_rng(0))
    refuse_own_answers_to(model, rows, model.evidence(rows.X))


def _require_every_stratum(old: CalibrationResult, rows: Sample) -> None:
    """A new calibration replaces the whole of the old one, so a stratum without rows is lost."""
    if not old.is_stratified or not rows.strata:
        return
    present = {name for keys in (rows.strata, *rows.strata.parts) for name in keys.names}
    lacking = sorted(map(str, old.calibrators.keys() - present - set(old.bands)))
    if lacking:
        raise GuaranteeError(
            f"No labelled row here is in the stratum {shown(lacking)}, for which this model keeps "
            "a promise, so the new calibration would drop it. Add labelled rows from every "
            "stratum. If one is out of use, make a new model without it, by certify or fit."
        )


def _require_fair(old: CalibrationResult, hardness: dict[str, Floats]) -> None:
    if not old.mix:
        warn(
            "This model is from an older file, so these rows cannot be compared with its own. "
            "The guarantee needs a random sample of all rows, such as spot checks give.",
            LabelsureWarning,
        )
    elif fault := selection_bias_test(old.mix, hardness):
        raise GuaranteeError(f"The calibration rows {fault}")


def _joined_proba(parts: Sequence[Judged]) -> Cells:
    if len(parts) == 1:
        return parts[0].proba
    stack = sparse.vstack if sparse.issparse(parts[0].proba) else np.vstack
    order = np.argsort(np.concatenate([part.positions for part in parts]))
    return stack([part.proba for part in parts])[order]


def _calibrators(
    parts: Sequence[Judged], rows: Sample, ways: list[Keys | None], float32: bool
) -> dict[str | None, Calibrator]:
    """A rule that has learnt parts of its own offers `pooled`: each fold's judges its own rows."""
    pooled = getattr(parts[0].rule, "pooled", None) if len(parts) > 1 else None
    if len(parts) > 1 and not pooled:
        evidence = Evidence(proba := _joined_proba(parts), rows.X, rows.label_names)
        parts = [Judged(np.arange(rows.n_rows), parts[0].rule, evidence, proba)]
    found = defaultdict[str | None, list[Calibrator]](list)
    for positions, rule, evidence, _ in parts:
        own = rows.take(positions) if pooled else rows
        for keys in ways:
            if keys is None:
                found[None].append(rule.calibrate(evidence, own, float32))
                continue
            keys = keys.take(positions) if pooled else keys
            for name, chosen in zip(keys.names, rows_by_index(keys.index), strict=True):
                found[name].append(rule.calibrate(evidence.take(chosen), own.take(chosen), float32))
    if pooled:
        return {name: pooled(each) for name, each in found.items()}
    if any(len(each) > 1 for each in found.values()):
        raise ValueError(
            "Two columns of strata, or a stratum and a band, share a name. Rename one."
        )
    return {name: only for name, [only] in found.items()}
