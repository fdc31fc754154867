"""Calibration rows as judged by models that never saw them, held out or out of fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import Calibrator, rows_by_index
from labelsure._data.keys import Keys
from labelsure._data.sample import Sample
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import AnyRule
from labelsure._plugins.evidence import AnyEvidence, Evidence
from labelsure._tables.shapes import Cells, Ints

Calibrators: TypeAlias = dict[str | None, Calibrator]  # By stratum or band. None is all rows.


class Fold(NamedTuple):
    """The positions of some of the rows given to fit, and a model that trained on the others."""

    unseen: Ints
    model: Calibrated


class Part(NamedTuple):
    """The calibration rows at these positions, as one model judges them."""

    positions: Ints
    rule: AnyRule
    evidence: AnyEvidence
    proba: Cells


@attrs.frozen(eq=False)
class JudgedRows:
    """`proba` joins those of the `parts`, in the order of the rows. `rule` is the one to serve."""

    rows: Sample
    rule: AnyRule
    parts: list[Part]
    proba: Cells

    @classmethod
    def of(cls, model: Calibrated, rows: Sample) -> "JudgedRows":
        """For rows that were held out, so that the model itself judges them."""
        evidence = model.evidence(rows.inputs)
        proba = model.proba(rows.X, evidence)
        rule = model.rule.for_sample(evidence, rows)
        return cls(rows, rule, [Part(np.arange(rows.n_rows), rule, evidence, proba)], proba)

    @classmethod
    def out_of_fold(cls, model: Calibrated, rows: Sample, folds: Sequence[Fold]) -> "JudgedRows":
        parts = []
        for fold in folds:
            positions = np.flatnonzero(np.isin(rows.positions, fold.unseen))
            if len(positions):
                X = rows.take(positions).inputs
                evidence = fold.model.evidence(X)
                proba = fold.model.proba(X, evidence)
                parts.append(Part(positions, fold.model.rule, evidence, proba))
        return cls(rows, model.rule, parts, _joined_proba(parts))

    def calibrators(self, partitions: list[Keys | None], is_float32: bool) -> Calibrators:
        """One for each cell of each partition of the rows. None leaves the rows together."""
        rule = self.parts[0].rule
        if len(self.parts) == 1:
            evidence = self.parts[0].evidence
        elif getattr(rule, "pooled", None):
            return self._pooled(partitions, is_float32)
        else:
            evidence = Evidence(self.proba, self.rows.X, self.rows.label_names)

        calibrators: Calibrators = {}
        for keys in partitions:
            for name, calibrator in _by_key(rule, evidence, self.rows, keys, is_float32):
                if name in calibrators:
                    raise ValueError(
                        "Two columns of strata, or a stratum and a band, share a name. Rename one."
                    )
                calibrators[name] = calibrator
        return calibrators

    def _pooled(self, partitions: list[Keys | None], is_float32: bool) -> Calibrators:
        """For a rule with parts that it has learnt: each fold's rule scores that fold's rows."""
        of_folds = defaultdict[str | None, list[Calibrator]](list)
        for part in self.parts:
            rows = self.rows.take(part.positions)
            for all_keys in partitions:
                keys = all_keys and all_keys.take(part.positions)
                for name, calibrator in _by_key(part.rule, part.evidence, rows, keys, is_float32):
                    of_folds[name].append(calibrator)
        pooled = self.parts[0].rule.pooled  # type: ignore[attr-defined]
        return {name: pooled(calibrators) for name, calibrators in of_folds.items()}


def _by_key(
    rule: AnyRule, evidence: AnyEvidence, rows: Sample, keys: Keys | None, is_float32: bool
) -> Iterator[tuple[str | None, Calibrator]]:
    if keys is None:
        yield None, rule.calibrate(evidence, rows, is_float32)
        return
    for name, positions in zip(keys.names, rows_by_index(keys.index), strict=True):
        yield name, rule.calibrate(evidence.take(positions), rows.take(positions), is_float32)


def _joined_proba(parts: Sequence[Part]) -> Cells:
    if len(parts) == 1:
        return parts[0].proba
    stack = sparse.vstack if sparse.issparse(parts[0].proba) else np.vstack
    order = np.argsort(np.concatenate([part.positions for part in parts]))
    return stack([part.proba for part in parts])[order]
