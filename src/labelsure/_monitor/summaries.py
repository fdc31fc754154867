"""The streams that the monitor watches: a few summaries of each row.

A summary depends on its own row alone, so exchangeable rows have exchangeable summaries. The
stream "output" needs only the model's probabilities. The stream "labels" needs the truth too.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._calibration.result import rows_by_index
from labelsure._data.fingerprints import group_digests
from labelsure._data.keys import Keys, read_keys
from labelsure._data.pairing import require_same_rows, row_index
from labelsure._estimators.calibrated import Calibrated
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._tables.cells import as_sparse, in_blocks, padded_rows, row_of_cells, values_at
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints, Positions

OUTPUT = "output"
LABELS = "labels"

LABEL_MIX = "the mix of labels"
_WHOLE_ROW_NAMES = (
    "the expected number of labels",
    "the model's uncertainty",
    "the highest probability",
    "the weight of unlikely labels",
)
_LABEL_STREAM_NAMES = (
    "the answer's nonconformity score",
    "the model's surprise at the true labels",
)

# With fewer, too few rows are left to rank against once some have placed the bins.
_FEWEST_REFERENCE_ROWS = 20
# Beyond so many labels, several share a sum. Each further sum would dilute the others' evidence.
_MOST_LABEL_SUMS = 16
# These keep the odds of a probability of 1, and the surprise at a probability of 0, finite.
_ODDS_MARGIN = 1e-12
_LEAST_PROBABILITY = 1e-9


@attrs.frozen(eq=False)
class Summaries:
    """Some rows of a stream.

    Attributes
    ----------
    values : (rows, summaries)
    cells : (rows, labels)
        The probabilities, or in the stream of labels the truth.
    strata : Keys or None
    numbers : (rows,)
        Each row's position in its batch, until `numbered` gives its number in the whole stream.
    groups : (rows,)
        A digest of each row's group. Without groups, each row is a group.
    """

    values: Floats
    cells: Cells
    strata: Keys | None
    numbers: Ints
    groups: Ints

    @property
    def n_rows(self) -> int:
        return len(self.numbers)

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    def numbered(self, numbers: Ints) -> "Summaries":
        return attrs.evolve(self, numbers=numbers)

    def take(self, rows: Ints) -> "Summaries":
        return Summaries(
            self.values[rows],
            self.cells[rows],
            _take_strata(self.strata, rows),
            self.numbers[rows],
            self.groups[rows],
        )

    def without(self, is_dropped: Bools) -> "Summaries":
        if not is_dropped.any():
            return self
        return self.take(np.flatnonzero(~is_dropped))

    def by_stratum(self) -> Iterable[tuple[str | None, Positions]]:
        """Each stratum's name, with the positions of its rows."""
        if self.strata is None:
            return [(None, slice(None))]
        return zip(self.strata.names, rows_by_index(self.strata.index), strict=True)


class SummaryNames(NamedTuple):
    """What each summary of a stream is called, and its share of the stream's false alarms."""

    names: list[str]
    shares: list[float]


def summary_names(stream: str, label_names: Sequence[str]) -> SummaryNames:
    """In the output, the whole row's summaries share one half, and the label sums the other."""
    if stream == LABELS:
        return SummaryNames(list(_LABEL_STREAM_NAMES), [0.5, 0.5])

    names = list(_WHOLE_ROW_NAMES)
    shares = [0.5 / len(names)] * len(names)
    n_sums = min(len(label_names), _MOST_LABEL_SUMS)
    for first_label in range(n_sums):
        summed_labels = label_names[first_label::_MOST_LABEL_SUMS]
        if len(summed_labels) == 1:
            names.append(f"the probability of {summed_labels[0]!r}")
        else:
            names.append(LABEL_MIX)
        shares.append(0.5 / n_sums)
    return SummaryNames(names, shares)


def summarise(
    model: Calibrated, X: Data, Y: Data, strata: Data, groups: Data
) -> dict[str, Summaries]:
    """A batch's stream of output and, if some rows have labels, its stream of labels."""
    evidence = model.evidence(X)
    proba = model.proba(X, evidence)
    require_same_rows(row_index(X), groups=groups)
    n_rows = len(evidence)
    positions = np.arange(n_rows)
    stratum_keys = model.strata_of(X, strata, n_rows)
    group_keys = read_keys(groups, n_rows, "groups")

    if model.calibration:
        # It refuses the strata that the model's answers would refuse.
        model.calibration.assign(stratum_keys, n_rows)
        # Where strata overlap, a new mix of one column's changes the rows within the others'.
        if model.calibration.n_columns:
            stratum_keys = None

    group_of_row: Ints = positions
    if group_keys:
        group_of_row = group_digests(group_keys)[group_keys.index]

    output = Summaries(_output_values(proba), proba, stratum_keys, positions, group_of_row)
    if Y is None:
        return {OUTPUT: output}
    sample = model.read_sample(X, Y, None, group_keys)
    sample.refuse_repeats()
    labelled = sample.labelled()
    if not labelled.n_rows:
        return {OUTPUT: output}

    rows = labelled.positions
    scores = model.rule.scores(evidence.take(rows), labelled)
    values = np.column_stack([scores, _surprise(proba[rows], labelled.Y)])
    labels = Summaries(
        values, labelled.Y, _take_strata(stratum_keys, rows), rows, group_of_row[rows]
    )
    return {OUTPUT: output, LABELS: labels}


def without_training_rows(
    streams: dict[str, Summaries], model: Calibrated, X: Data, Y: Data, groups: Data
) -> dict[str, Summaries]:
    """The rows that can be the reference. On its training rows, a model does unusually well."""
    group_keys = read_keys(groups, streams[OUTPUT].n_rows, "groups")
    truth = None
    if Y is not None:
        truth = model.read_sample(X, Y).Y
    may_have_trained = model.seen.suspects(model.read(X), truth, group_keys)
    reference = {
        stream: rows.without(may_have_trained[rows.numbers]) for stream, rows in streams.items()
    }

    if Y is not None and LABELS not in reference:
        n_left = 0
    else:
        n_left = min(rows.n_groups for rows in reference.values())
    if n_left >= _FEWEST_REFERENCE_ROWS:
        return reference

    need = f"The monitor needs {_FEWEST_REFERENCE_ROWS} reference rows or groups, got {n_left}."
    if not may_have_trained.any():
        raise ValueError(need)
    raise GuaranteeError(
        f"{need} The {may_have_trained.sum():,} rows that may have trained the model do not count, "
        "since it does better on those than on new rows. Give only held-out rows."
    )


def _take_strata(strata: Keys | None, rows: Ints) -> Keys | None:
    if not strata:
        return None
    return strata.take(rows)


def _output_values(proba: Cells) -> Floats:
    """The summaries in `_WHOLE_ROW_NAMES`, and then sums that show a change in the label mix."""
    n_labels = proba.shape[1]
    labels = np.arange(n_labels)
    sum_of_label = labels % _MOST_LABEL_SUMS
    summing = sparse.csr_array((np.ones(n_labels), (labels, sum_of_label)))

    def of_block(block: Cells) -> Floats:
        p = np.ascontiguousarray(padded_rows(block))
        expected_size = p.sum(axis=1)
        uncertainty = (p * (1 - p)).sum(axis=1)
        highest = p.max(axis=1)
        # As odds, 0.99999 and 1 do not fall into one bin.
        highest_odds = highest / (1 + _ODDS_MARGIN - highest)
        # The fourth root gives small probabilities a say.
        unlikely_weight = np.sqrt(np.sqrt(p)).sum(axis=1)

        sums = block @ summing
        if sparse.issparse(sums):
            sums = sums.toarray()
        return np.column_stack([expected_size, uncertainty, highest_odds, unlikely_weight, sums])

    return np.asarray(in_blocks(of_block, proba))


def _surprise(proba: Cells, Y: Cells) -> Floats:
    """For each row, the sum of -log(probability) over its true labels."""
    true_cells = as_sparse(Y)
    true_proba = values_at(proba, true_cells).astype(np.float64)
    surprises = -np.log(np.maximum(true_proba, _LEAST_PROBABILITY))
    return np.asarray(np.bincount(row_of_cells(true_cells), surprises, minlength=Y.shape[0]))
