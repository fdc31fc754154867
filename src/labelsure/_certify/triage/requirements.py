"""A requirement is a ratio of plain counts: of errors, to the tags or rows that count."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from labelsure._certify.selection.rule import few_enough
from labelsure._data.pairing import Header, shown
from labelsure._data.sample import Sample
from labelsure._estimators.wording import percents
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._runtime.stored import stored
from labelsure._tables.cells import as_sparse, in_blocks, packed, row_of_cells, values_at, without
from labelsure._tables.shapes import Bools, Cells, Floats, Ints, Levels

RECALL, PRECISION = LABEL_MEASURES
ACCURACY = "accuracy"


class Sweep(NamedTuple):
    """A cell is decided, as `tags` says, once a limit reaches its figure or that of its row."""

    tags: sparse.csr_array
    figures: Cells  # (n,), or (n, d) and perhaps sparse.

    def at(self, cells: sparse.csr_array) -> Floats:
        own = self.figures
        return np.asarray(own[row_of_cells(cells)] if own.ndim == 1 else values_at(own, cells))

    @property
    def of_rows(self) -> Floats:
        """The limit from which a row needs no person."""
        own = self.figures
        return np.asarray(own if own.ndim == 1 else in_blocks(lambda b: packed(b).max(1), own))

    def withholding(self, is_withheld: Bools | None) -> "Sweep":
        """No limit decides these rows or, where cells are decided one by one, their tags."""
        if is_withheld is None:
            return self
        figures = self.figures.copy()
        if figures.ndim == 1:
            figures[is_withheld] = np.inf
        else:
            rows, labels = self.tags.nonzero()
            figures[rows[is_withheld[rows]], labels[is_withheld[rows]]] = np.inf
        return Sweep(self.tags, figures)


@attrs.frozen(eq=False)
class Tally:
    """Event i is in `units[i]`. It counts from step `counted[i]`, and errs from `wrong[i]`."""

    units: Ints
    counted: Ints
    wrong: Ints
    n_units: int
    n_steps: int

    def at(self, step: int) -> tuple[Floats, Floats]:
        """Each unit's errors and total."""
        errors, totals = (
            np.bincount(self.units, own <= step, self.n_units) for own in (self.wrong, self.counted)
        )
        return np.asarray(errors, dtype=float), np.asarray(totals, dtype=float)

    def moments(self, weights: Floats) -> Floats:
        """(draws, 5, steps): sums of b, t, bb, bt and tt, for (draws, units) weights."""
        steps, units = np.append(self.wrong, self.counted), np.tile(self.units, 2)
        order = np.flatnonzero(steps < self.n_steps)
        order = order[np.argsort(units[order] * self.n_steps + steps[order])]
        steps, units, is_error = steps[order], units[order], order < len(self.units)
        firsts = np.searchsorted(units, units)
        # A unit's counts before each event tell how far that moves its squares.
        b, t = ((own := kind.cumsum() - kind) - own[firsts] for kind in (is_error, ~is_error))
        of_errors, of_totals = is_error * (2 * b + 1), ~is_error * (2 * t + 1)
        changes = is_error, ~is_error, of_errors, np.where(is_error, t, b), of_totals
        sums = [[np.bincount(steps, c * w[units], self.n_steps) for c in changes] for w in weights]
        return np.cumsum(sums, axis=-1, dtype=float)


@stored("requirement", "name", "target", "label", "tolerance")
@attrs.frozen
class Requirement:
    name: str
    target: float
    label: str | None = None  # For the recall of one label.
    tolerance: int = 0  # For accuracy.

    @property
    def level(self) -> float:
        return round(1 - self.target, 12)

    @property
    def title(self) -> str:
        return self.name if self.label is None else f"{self.name} of {self.label!r}"

    @property
    def is_binary(self) -> bool:
        """Whether a row has at most one event."""
        return self.name == ACCURACY or self.label is not None

    @property
    def counted(self) -> str:
        """What its total counts."""
        if self.name == RECALL:
            return "true tags" if self.label is None else f"true {self.label!r} tags"
        return "rows that skip review" if self.name == ACCURACY else "tags applied without a person"

    @property
    def statement(self) -> str:
        wrong = few_enough("wrong label", self.tolerance)
        kept = {PRECISION: "are true", RECALL: "are applied or shown to a person"}
        outcome = kept.get(self.name, f"have {wrong}")
        return f"at least {percents(self.target)} of the {self.counted} {outcome}"

    def among(self, cells: sparse.csr_array, rows: Sample) -> Bools | slice:
        """Which of the stored cells it is about."""
        label = self.label
        return slice(None) if label is None else cells.indices == rows.label_names.index(label)

    def tally(self, sweep: Sweep, rows: Sample, steps: Floats, units: Ints) -> Tally:
        """Of the known cells. `units` numbers the group of each row."""
        tags, true = without(sweep.tags, rows.unknown), as_sparse(rows.Y)
        if self.name == ACCURACY:
            events: Ints = np.flatnonzero(rows.has_label)
            figures = sweep.of_rows[events]
            is_wrong = (tags != (true > 0)).sum(axis=1)[events] > self.tolerance
        else:
            cells, other = (tags, true) if self.name == PRECISION else (true, tags)
            own = self.among(cells, rows)
            events, figures = row_of_cells(cells)[own], sweep.at(cells)[own]
            is_wrong = values_at(other, cells)[own] == 0
        decided = np.searchsorted(steps, figures)
        counted = 0 * decided if self.name == RECALL else decided
        wrong = np.where(is_wrong, decided, len(steps))
        return Tally(units[events], counted, wrong, int(units.max()) + 1, len(steps))


def read_requirements(
    targets: Mapping[str, float | None],
    label_recall: Levels | None,
    tolerance: int,
    labels: tuple[str, ...],
) -> tuple[Requirement, ...]:
    found = [
        Requirement(name, _read_target(target, name), None, tolerance * (name == ACCURACY))
        for name, target in targets.items()
        if target is not None
    ]
    if label_recall is None:
        return tuple(found)
    if hasattr(label_recall, "items"):
        pairs = [(str(name), target) for name, target in label_recall.items()]
    elif np.ndim(label_recall) and np.shape(label_recall) != (len(labels),):
        raise ValueError(f"label_recall needs one target for each of the {len(labels)} labels.")
    else:
        pairs = list(zip(labels, np.broadcast_to(label_recall, len(labels)).tolist(), strict=True))
    find = Header(labels).find
    if unknown := [name for name, _ in pairs if find(name) is None]:
        raise ValueError(
            f"label_recall names {shown(unknown)}, and the labels are {shown(labels)}."
        )
    for name, target in pairs:
        own = _read_target(target, f"label_recall of {name!r}")
        found.append(Requirement(RECALL, own, labels[find(name) or 0]))
    return tuple(found)


def _read_target(value: object, argument: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(
            f"{argument} must be a share above 0 and below 1, got {value!r}. Write 95% as 0.95. No "
            "sample can show 100%."
        )
    return float(value)
