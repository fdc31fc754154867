"""RAkEL's voting half, in which each member is calibrated alone. It guarantees nothing."""

from collections.abc import Iterator
from typing import NoReturn

import attrs
import numpy as np

from labelsure._calibration.p_values import Calibration, draws_for
from labelsure._calibration.result import Assignment
from labelsure._data.sample import Sample
from labelsure._estimators.rule import Promise, Rule
from labelsure._plugins.components import describe
from labelsure._plugins.evidence import Members
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._plugins.guards import checked_binary, checked_numbers
from labelsure._plugins.kinds import KINDS
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Component, Floats, Ints

_JOINT_AGGREGATOR = f"aggregator={KINDS['aggregator'].default!r}"


@stored("member-calibrations", "members")
@attrs.frozen(eq=False)
class MemberCalibrations:
    """The calibration scores of each member, on the same rows."""

    members: list[Calibration]

    @property
    def n_rows(self) -> int:
        return self.members[0].n_rows

    def without_rows(self) -> "MemberCalibrations":
        return MemberCalibrations([member.without_rows() for member in self.members])


@attrs.frozen(eq=False)
class Votes(Rule[Members]):
    """The algorithms of Yang et al., 2017. With `on_training`, the training rows calibrated."""

    aggregator: Component
    on_training: bool
    smoothing: np.random.Generator | None

    @property
    def settings(self) -> dict[str, object]:
        return {"calibrate_on_training": self.on_training}

    def calibrate(self, evidence: Members, rows: Sample, float32: bool) -> MemberCalibrations:
        if self.on_training:
            raise ValueError("To calibrate on other rows, first set calibrate_on_training=False.")
        self.require_complete(rows)
        members = [Calibration.of(scores, float32) for scores in _true_scores(evidence, rows)]
        return MemberCalibrations(members)

    def require_complete(self, rows: Sample) -> None:
        if rows.unknown is not None:
            raise ValueError(
                f"{describe('aggregator', self.aggregator)} cannot use rows with unknown labels. "
                f"Use {_JOINT_AGGREGATOR}."
            )

    def answer(self, *_: object) -> NoReturn:
        raise ValueError(
            f"{describe('aggregator', self.aggregator)} gives no regions or p-values for "
            f"label-sets, and guarantees nothing. Use {_JOINT_AGGREGATOR}."
        )

    def promises(self, *_: object) -> list[Promise]:
        return []

    def scores(self, evidence: Members, rows: Sample) -> Floats:
        return np.asarray(sum(_true_scores(evidence, rows)))

    def predict(self, members: Members) -> Ints:
        """(n, d): the votes of Algorithm 3."""
        votes = self.aggregator.predict(members)
        shape = (len(members), members.n_labels)
        return checked_binary(votes, shape, "aggregator", self.aggregator, "predict")

    def p_values(self, members: Members, assignment: Assignment) -> list[Floats]:
        """Each member's (n, 2**k) p-values. All members use the same draw for a row."""
        draws = draws_for(members, self.smoothing)[:, np.newaxis]
        tables = [np.empty_like(scores) for scores in members.scores]
        for _, rows, calibrator in assignment:
            for number, calibration in enumerate(calibrator.members):
                p_values = calibration.p_values(members.scores[number][rows], draws[rows])
                if self.on_training:  # As printed, a row does not tie with itself.
                    p_values -= draws[rows] / calibration.steps.total
                tables[number][rows] = p_values
        if assignment.withheld is not None:
            for table in tables:
                table[assignment.withheld] = 1
        return tables

    def averages(self, members: Members, assignment: Assignment) -> Floats:
        """(n, d): the averaged p-values of Algorithm 4."""
        members = Members(members.subsets, members.scores, self.p_values(members, assignment))
        warn(
            "Averaged p-values are not p-values: this output guarantees nothing. For a guarantee, "
            f"use {_JOINT_AGGREGATOR} and predict_regions.",
            GuaranteeWarning,
        )
        averages = self.aggregator.label_p_values(members)
        shape = (len(members), members.n_labels)
        return checked_numbers(averages, shape, "aggregator", self.aggregator, "label_p_values")


def _true_scores(members: Members, rows: Sample) -> Iterator[Floats]:
    """For each member, the (n,) scores of the true label-sets."""
    for table, true_columns in zip(members.scores, members.indices(rows.Y), strict=True):
        yield table[np.arange(rows.n_rows), true_columns]
