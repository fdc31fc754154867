"""A fitted model as one frozen value. It reads later rows, and answers them by its rule."""

import copy
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError

from labelsure._calibration.result import Assignment, CalibrationResult
from labelsure._calibration.settings import is_same
from labelsure._data import diagnostics
from labelsure._data.fingerprints import RowFingerprints
from labelsure._data.gaps import Gaps
from labelsure._data.keys import Keys, known_keys, read_keys
from labelsure._data.pairing import column_names, require_same_order, row_index
from labelsure._data.probabilities import (
    Detections,
    as_probability_table,
    before_rounding,
    refuse_unnamed,
)
from labelsure._data.sample import Sample
from labelsure._data.tables import read_rows
from labelsure._estimators.rule import Answer, Rule, Said
from labelsure._estimators.schema import FRAME, Schema
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._tables.cells import count_rows, densified, either
from labelsure._tables.shapes import Bools, Cells, Data, Levels

GROUPED = " Each group counts once, however many rows it has."
_APPROXIMATE = (
    " This promise is approximate: the same rows trained and calibrated the model, out of fold, "
    "and there is no proof for that."
)


@attrs.frozen(eq=False, kw_only=True)
class Calibrated:
    """`calibration` is None until there is one. If it cannot serve the rule, `fault` says why."""

    estimator: Any  # A copy of the one that this was made from, for its parameters.
    schema: Schema
    source: Any  # A `Source`, or RAkEL's ensemble.
    rule: Rule
    seen: RowFingerprints
    calibration: CalibrationResult | None
    fault: str
    takes_sparse: bool

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.rule.label_names

    @property
    def result(self) -> CalibrationResult:
        """The calibration, which must be there."""
        if self.fault or self.calibration is None:
            raise NotFittedError(self.fault)
        return self.calibration

    @property
    def has_groups(self) -> bool:
        return ((self.calibration and self.calibration.seen) or self.seen).has_groups

    @property
    def promise(self) -> str:
        """The guarantee in words, with every condition that weakens it."""
        return (
            self.rule.wording().statement
            + GROUPED * (self.has_groups and not self.rule.adds_up_groups)
            + _APPROXIMATE * self.result.is_approximate
            + " Only tested labels count." * bool(self.estimator.missing_labels == "ignore")
            + f" {self.result.flaw}".rstrip()
        )

    def at(self, level: Levels | None = None, **options: Any) -> "Calibrated":
        """With its rule at this level. The last one is kept, with the limits that it has found."""
        if not ((last := self._last[0]) and is_same(last[0], level) and last[1] == options):
            if level is not None and self.rule.has_own_level:
                raise ValueError(
                    "This model answers at the requirements that it was fitted for, so it takes "
                    "no significance. For others, certify again."
                )
            level = copy.deepcopy(level)
            own: dict[str, Any] = {} if level is None else {"level": level}
            rule = attrs.evolve(self.rule, **own | options)
            last = self._last[0] = level, options, attrs.evolve(self, rule=rule)
        return last[2]

    @cached_property
    def _last(self) -> list[tuple[object, object, "Calibrated"] | None]:
        return [None]

    @cached_property
    def for_any_scores(self) -> "Calibrated":
        """It takes scores that are cut in another way: to renew it, watch it or steer it."""
        if not (own := self.calibration):
            return self
        gaps = Gaps(has_blank=own.gaps.has_blank)
        return attrs.evolve(self, calibration=attrs.evolve(own, gaps=gaps))

    def answer(self, X: Data, strata: Data = None, groups: Data = None) -> Answer:
        evidence = self.evidence(X)
        return self.rule.answer(evidence, self.assign(X, strata, evidence, groups))

    def read(self, X: Data) -> Data:
        """X as the model takes it, in a form that can be sliced by row."""
        if self.schema.is_scores:
            X = as_probability_table(X, self.schema.labels)
            X = X.table(self.schema.labels) if isinstance(X, Detections) else X
            if sparse.issparse(X) and self.calibration:
                self.calibration.gaps.require_as_many(X, self.calibration.is_sparse)
            X = X if self.takes_sparse else densified(X, f"This {self.name}")
            if self.schema.form == FRAME and not column_names(X):
                fitted_on = self.estimator.feature_names_in_
                refuse_unnamed(fitted_on, self.schema.columns, self.schema.labels)
        return self.schema.read(read_rows(X)[0])

    def evidence(self, X: Data) -> Said:
        """What the answers are made from."""
        evidence = self.source.evidence(X := self.read(X), getattr(self.estimator, "n_jobs", None))
        if self.calibration and self.calibration.gaps.fewest:
            self.calibration.gaps.require_as_many(X, True)
        return evidence

    def proba(self, X: Data, evidence: Said = None) -> Cells:
        """The label probabilities behind the evidence. RAkEL asks its classifiers again."""
        if isinstance(evidence := self.evidence(X) if evidence is None else evidence, Evidence):
            return proba_of(evidence)
        return self.source.proba(self.read(X))

    def assign(self, X: Data, strata: Data, evidence: Said, groups: Data = None) -> Assignment:
        calibration, n_rows = self.result, len(evidence)
        proba = None if calibration.edges is None else proba_of(evidence)
        assignment = calibration.assign(self.strata_of(X, strata, n_rows), n_rows, proba)
        if not isinstance(evidence, Evidence):
            return assignment
        blank = None if calibration.gaps.has_blank else calibration.gaps.blank_rows(evidence.X)
        blank = either(blank, self._in_larger_groups(X, groups, n_rows))
        return assignment if blank is None else attrs.evolve(assignment, withheld=blank)

    def _in_larger_groups(self, X: Data, groups: Data, n_rows: int) -> Bools | None:
        """The rows of groups that are larger than any which the promise covers."""
        largest_group = self.result.largest_group
        if largest_group is None:
            return None
        keys = read_keys(self.groups_of(X, groups), n_rows, "groups")
        if keys is None:
            return None
        is_larger = np.bincount(keys.index) > largest_group
        return is_larger[keys.index] if is_larger.any() else None

    def strata_of(self, X: Data, strata: Data, n_rows: int) -> Keys | None:
        """Those given, or else those in X's own columns, under the names that the model knows."""
        if strata is None and self.schema.strata:
            strata = self.schema.strata_in(X)
        if strata is None:
            return None
        require_same_order(row_index(X), strata=strata)
        known = self.calibration.calibrators if self.calibration else {}
        return known_keys(strata, n_rows, known.keys())

    def groups_of(self, X: Data, groups: Data) -> Data:
        """Those given, or else those in X's own column."""
        require_same_order(row_index(X), groups=groups)
        if groups is not None or not self.schema.groups:
            return groups
        return attrs.evolve(self.schema, strata=(self.schema.groups,)).strata_in(X)

    def labelled(self, X: Data, Y: Data, strata: Data = None, groups: Data = None) -> Sample:
        read, ancestry = self.read(X), self.schema.ancestry
        require_same_order(row_index(X), Y=Y)
        return Sample.read(
            read,
            Y,
            () if ancestry else self.label_names,
            self.strata_of(X, strata, count_rows(read)),
            self.groups_of(X, groups),
            missing=self.estimator.missing_labels,
            is_sparse=self.schema.is_scores and sparse.issparse(read),
            ancestry=ancestry,
        )

    def screened(self, rows: Sample, were_graded: bool = False) -> Sample:
        """The rows on which to judge the promise. Those that would void it are refused."""
        scores_of = self.source.raw_proba if self.schema.is_scores else self.source.proba
        if self.schema.is_scores:
            diagnostics.refuse_false_scores(scores_of, rows, were_graded, self.rule.is_searched)
        if rows.unknown is None:
            return rows
        return diagnostics.beyond_detections(scores_of, rows, self._counts_misses)

    @property
    def _counts_misses(self) -> bool:
        if loss := getattr(self.rule, "loss", None):
            return not (loss.rises and loss.has_safe_answer)
        return {own.name for own in getattr(self.rule, "requirements", ())} != {LABEL_MEASURES[1]}

    def thresholds(self) -> pd.DataFrame:
        """The rule as a table that says how it is to be used."""
        calibration, source = self.result, self.source
        columns = self.rule.table(assignment := calibration.each_once())
        if source.recalibrator or source.ancestry:
            columns["applies_to"] = np.array("predict_proba, not the raw scores")
        else:
            for name in columns.keys() - {"between"}:
                is_floor = name != "absent_at_most"
                columns[name] = before_rounding(columns[name], source.rounding, is_floor)
        if calibration.edges is not None:
            tops = dict(zip(calibration.bands, [*calibration.edges, np.inf], strict=True))
            columns["entropy_up_to"] = np.c_[[tops.get(str(n), np.inf) for n in assignment.strata]]
        if calibration.edges is not None or calibration.n_columns:
            steps = ["a row gets the safest of its lines", *np.ravel(columns.get("then", []))]
            columns["then"] = np.array(", and ".join(steps))
        index = pd.Index(self.label_names, name="label")
        if assignment.strata != [None]:
            strata = ["all rows" if name is None else name for name in assignment.strata]
            index = pd.MultiIndex.from_product([strata, index], names=["stratum", "label"])
        shape = len(assignment.strata), len(self.label_names)
        cells = {name: np.broadcast_to(own, shape).ravel() for name, own in columns.items()}
        return pd.DataFrame(cells, index)
