"""From the rows that a user gives to the streams that the monitor watches."""

import numpy as np

from labelsure._calibration import leaks
from labelsure._contracts.exceptions import GuaranteeError
from labelsure._estimators.calibrated import Calibrated
from labelsure._inputs.keys import read_keys
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._service import summaries
from labelsure._service.watch import Summaries
from labelsure._tables.shapes import Data

OUTPUT, LABELS = "output", "labels"
_FEWEST_REFERENCE_ROWS = 20


def streams_of(
    model: Calibrated, X: Data, Y: Data, strata: Data, groups: Data
) -> dict[str, Summaries]:
    """The output and, if some rows have them, the labels. Rows are numbered from 0."""
    proba = model.proba(X, evidence := model.evidence(X))
    require_same_order(row_index(X), groups=groups)
    every = np.arange(n_rows := len(evidence))
    strata, groups = model.strata_of(X, strata, n_rows), read_keys(groups, n_rows, "groups")
    if model.calibration:  # Strata are taken just where the answers take them.
        model.calibration.assign(strata, n_rows)
        # Where strata overlap, a new mix of one column's changes the rows within the others'.
        strata = None if model.calibration.n_columns else strata
    group_of = leaks.group_digests(groups)[groups.index] if groups else every
    streams = {OUTPUT: Summaries(summaries.of_output(proba), proba, strata, every, group_of)}
    if Y is not None and (rows := model.labelled(X, Y, None, groups).labelled()).n_rows:
        own = proba[known := rows.positions]
        scores = model.rule.scores(evidence.take(known), rows)
        values = summaries.of_labels(scores, own, rows.Y)
        streams[LABELS] = Summaries(
            values, rows.Y, strata and strata.take(known), known, group_of[known]
        )
    return streams


def reference_of(
    model: Calibrated, X: Data, Y: Data, groups: Data, streams: dict[str, Summaries]
) -> dict[str, Summaries]:
    """Without the rows that trained the model, on which it does better than on new ones."""
    keys = read_keys(groups, len(streams[OUTPUT].numbers), "groups")
    truth = None if Y is None else model.labelled(X, Y).Y
    trained = model.seen.suspects(model.read(X), truth, keys)
    kept = {name: own.take(np.flatnonzero(~trained[own.numbers])) for name, own in streams.items()}
    n_left = min(len(np.unique(own.groups)) for own in kept.values())
    if (n_left := n_left if Y is None or LABELS in kept else 0) < _FEWEST_REFERENCE_ROWS:
        need = f"The monitor needs {_FEWEST_REFERENCE_ROWS} reference rows or groups, got {n_left}."
        if not trained.any():
            raise ValueError(need)
        raise GuaranteeError(
            f"{need} The {trained.sum():,} rows that may have trained the model do not count, "
            "since it does better on those than on new rows. Give only held-out rows."
        )
    return kept
