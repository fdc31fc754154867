"""From labelled rows to a calibrator for each stratum and band, held out or out of fold."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelsure._calibration.strata import Calibrator, rows_by_index
from labelsure._contracts.evidence import Evidence
from labelsure._estimators.kind import AnswerKind, Nested, Pooling, Said
from labelsure._inputs.keys import Keys
from labelsure._inputs.numbers import read_count
from labelsure._inputs.rows import Rows
from labelsure._tables.shapes import Cells, Ints

_MOST_BANDS = 1000
NOT_NESTED = "For precision, F1 and selection, a more cautious answer can break the guarantee."


class Judged(NamedTuple):
    """Some of the calibration rows, as a model that never saw them judges them."""

    positions: Ints
    kind: AnswerKind
    evidence: Said
    proba: Cells


def read_bands(n_bands: object) -> None:
    if n_bands is not None and read_count(n_bands, "difficulty_bands") > _MOST_BANDS:
        raise ValueError(
            f"difficulty_bands must be at most {_MOST_BANDS:,}, got {n_bands}. Each band needs "
            "calibration rows of its own, and 5 is a usual number."
        )


def require_nested(kind: AnswerKind, n_bands: object, is_crossed: object) -> None:
    read_bands(n_bands)
    if (n_bands or not is_crossed) and not (isinstance(kind, Nested) and kind.is_nested()):
        raise ValueError(
            f"{'difficulty_bands' if n_bands else 'cross_strata=False'} gives a row the safest of "
            f"several answers. {NOT_NESTED} Leave it out, or use verdicts or a monotone loss (one "
            "that moves only one way as labels are added), such as recall."
        )


def joined_proba(parts: Sequence[Judged]) -> Cells:
    if len(parts) == 1:
        return parts[0].proba
    stack = sparse.vstack if sparse.issparse(parts[0].proba) else np.vstack
    order = np.argsort(np.concatenate([part.positions for part in parts]))
    return stack([part.proba for part in parts])[order]


def calibrators_of(
    parts: Sequence[Judged], rows: Rows, ways: list[Keys | None], float32: bool
) -> dict[str | None, Calibrator]:
    kind = parts[0].kind
    if len(parts) > 1 and not isinstance(kind, Pooling):
        evidence = Evidence(proba := joined_proba(parts), rows.X, rows.label_names)
        parts = [Judged(np.arange(rows.n_rows), kind, evidence, proba)]
    found = defaultdict[str | None, list[Calibrator]](list)
    for positions, own_kind, evidence, _ in parts:
        own = rows if len(parts) == 1 else rows.take(positions)
        for keys in ways:
            if keys is None:
                found[None].append(own_kind.calibrate(evidence, own, float32))
                continue
            keys = keys if len(parts) == 1 else keys.take(positions)
            for name, chosen in zip(keys.names, rows_by_index(keys.index), strict=True):
                found[name].append(
                    own_kind.calibrate(evidence.take(chosen), own.take(chosen), float32)
                )
    if len(parts) > 1 and isinstance(kind, Pooling):
        return {name: kind.pooled(each) for name, each in found.items()}
    if any(len(each) > 1 for each in found.values()):
        raise ValueError(
            "Two columns of strata, or a stratum and a band, share a name. Rename one."
        )
    return {name: only for name, [only] in found.items()}
