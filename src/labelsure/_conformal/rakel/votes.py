"""RAkEL's voting half, in which each member is calibrated alone. It guarantees nothing."""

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

_JOINT = f"aggregator={KINDS['aggregator'].default!r}"


@stored("member-calibrations", "members")
@attrs.frozen(eq=False)
class MemberCalibrations:
    members: list[Calibration]

    @property
    def n_rows(self) -> int:
        return self.members[0].n_rows

    def without_rows(self) -> "MemberCalibrations":
        return MemberCalibrations([member.without_rows() for member in self.members])


@attrs.frozen(eq=False)
class Votes(Rule):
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
        tables = zip(evidence.scores, evidence.indices(rows.Y), strict=True)
        scores = (table[np.arange(len(index)), index] for table, index in tables)
        return MemberCalibrations([Calibration.of(own, float32) for own in scores])

    def require_complete(self, rows: Sample) -> None:
        if rows.unknown is not None:
            who = describe("aggregator", self.aggregator)
            raise ValueError(f"{who} cannot use rows with unknown labels. Use {_JOINT}.")

    def answer(self, *_: object) -> NoReturn:
        raise ValueError(
            f"{describe('aggregator', self.aggregator)} gives no regions or p-values for "
            f"label-sets, and guarantees nothing. Use {_JOINT}."
        )

    def promises(self, *_: object) -> list[Promise]:
        return []

    def scores(self, evidence: Members, rows: Sample) -> Floats:
        tables = zip(evidence.scores, evidence.indices(rows.Y), strict=True)
        return np.asarray(sum(table[np.arange(len(index)), index] for table, index in tables))

    def predict(self, members: Members) -> Ints:
        votes, shape = self.aggregator.predict(members), (len(members), members.n_labels)
        return checked_binary(votes, shape, "aggregator", self.aggregator, "predict")

    def p_values(self, members: Members, assignment: Assignment) -> list[Floats]:
        draws = draws_for(members, self.smoothing)[:, None]
        p_values = [np.empty_like(table) for table in members.scores]
        for _, rows, calibrator in assignment:
            for out, scores, own in zip(p_values, members.scores, calibrator.members, strict=True):
                out[rows] = own.p_values(scores[rows], draws[rows])
                if self.on_training:  # As printed, a row does not tie with itself.
                    out[rows] -= draws[rows] / own.steps.total
        return p_values

    def averages(self, members: Members, assignment: Assignment) -> Floats:
        members = Members(members.subsets, members.scores, self.p_values(members, assignment))
        warn(
            "Averaged p-values are not p-values: this output guarantees nothing. For a guarantee, "
            f"use {_JOINT} and predict_regions.",
            GuaranteeWarning,
        )
        averages, shape = self.aggregator.label_p_values(members), (len(members), members.n_labels)
        return checked_numbers(averages, shape, "aggregator", self.aggregator, "label_p_values")
