"""A fitted model as one frozen value, which answers rows by its rule."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from labelsure._calibration.result import Assignment, CalibrationResult
from labelsure._calibration.settings import is_same
from labelsure._data import diagnostics
from labelsure._data.checked_cells import beyond_detections
from labelsure._data.embeddings import parted
from labelsure._data.failed_rows import failed_rows, refuse_failed_batch, require_scored
from labelsure._data.fingerprints import RowFingerprints
from labelsure._data.gaps import is_beyond_chance
from labelsure._data.keys import read_keys
from labelsure._data.pairing import require_same_rows
from labelsure._data.sample import Sample
from labelsure._estimators.later_rows import RowReader
from labelsure._estimators.rule import Answer, AnyRule
from labelsure._estimators.threshold_table import threshold_table
from labelsure._plugins.evidence import AnyEvidence, Evidence, failed_in, proba_of, with_failed
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._runtime.options import option
from labelsure._scoring.score_scale import Probabilities, Scale
from labelsure._scoring.source import EvidenceSource, ProbabilitySource
from labelsure._tables.cells import either
from labelsure._tables.shapes import Bools, Cells, Data, Levels

GROUPED = " Each group counts once, however many rows it has."
_APPROXIMATE = (
    " This promise is approximate: the same rows trained and calibrated the model, out of fold, "
    "and there is no proof for that."
)
_TESTED_LABELS = " Only tested labels count."
_PRECISION = LABEL_MEASURES[1]


class _AtLevel(NamedTuple):
    level: Levels | None
    options: dict[str, Any]
    model: "Calibrated"


@attrs.frozen(eq=False, kw_only=True)
class Calibrated(RowReader):
    """From rows to `evidence`, then each row's calibrator by `assign`, and then the rule's answer.

    Attributes
    ----------
    seen : RowFingerprints
        Of the training rows.
    fault : str
        Why the calibration cannot serve the rule, or empty if it can.
    """

    source: EvidenceSource
    rule: AnyRule
    seen: RowFingerprints
    fault: str

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.rule.label_names

    @property
    def probability_source(self) -> ProbabilitySource:
        """The source, for callers that never meet RAkEL's ensemble."""
        assert isinstance(self.source, ProbabilitySource)
        return self.source

    @property
    def scale(self) -> Scale:
        if isinstance(self.source, ProbabilitySource):
            return self.source.scale
        return Probabilities()

    @property
    def result(self) -> CalibrationResult:
        """The calibration, which must be there."""
        if self.fault or self.calibration is None:
            raise NotFittedError(self.fault)
        return self.calibration

    @property
    def has_groups(self) -> bool:
        if self.calibration and self.calibration.seen:
            return self.calibration.seen.has_groups
        return self.seen.has_groups

    @property
    def promise(self) -> str:
        """The guarantee in words, with every condition that weakens it."""
        text = self.rule.wording().statement
        if self.has_groups and not self.rule.adds_up_groups:
            text += GROUPED
        if self.result.is_approximate:
            text += _APPROXIMATE
        if self.estimator.missing_labels == "ignore":
            text += _TESTED_LABELS
        if self.result.flaw:
            text += f" {self.result.flaw}"
        return text

    def at(self, level: Levels | None = None, **options: Any) -> "Calibrated":
        """With its rule at this level. The last one is kept, with the thresholds that it found."""
        last = self._last_used[0]
        if last is not None and is_same(last.level, level) and last.options == options:
            return last.model
        if level is not None and self.rule.has_fixed_level:
            raise ValueError(
                "This model answers at the requirements that it was fitted for, so it takes "
                "no significance. For others, certify again."
            )

        level = copy.deepcopy(level)  # The caller may change a list or a mapping later.
        changes = options if level is None else {"level": level} | options
        model = attrs.evolve(self, rule=attrs.evolve(self.rule, **changes))
        self._last_used[0] = _AtLevel(level, options, model)
        return model

    @cached_property
    def _last_used(self) -> list[_AtLevel | None]:
        """One slot that can change, in a value that is otherwise frozen."""
        return [None]

    @cached_property
    def for_any_scores(self) -> "Calibrated":
        """It takes scores that are cut or hard, in order to be renewed, watched or steered."""
        if self.calibration is None:
            return self
        gaps = self.calibration.gaps.of_blank_rows_alone()
        return attrs.evolve(self, calibration=attrs.evolve(self.calibration, gaps=gaps))

    def answer(self, X: Data, strata: Data = None, groups: Data = None) -> Answer:
        evidence = self.evidence(X)
        assignment = self.assign(X, strata, evidence, groups)
        return self.rule.answer(evidence, assignment)

    def evidence(self, X: Data, *, is_whole_batch: bool = True) -> AnyEvidence:
        """What the answers are made from. It marks the rows that the model failed on."""
        inputs = self.read_inputs(X)
        X = parted(inputs).scores
        evidence = self.source.evidence(inputs, getattr(self.estimator, "n_jobs", None))
        self.refuse_unlike_batch(X)  # Only now is X known to hold probabilities.

        is_failed = failed_rows(inputs, self.schema.is_scores)
        if is_failed is None:
            return evidence
        if is_whole_batch:
            refuse_failed_batch(inputs, is_failed, self.schema.labels)
        if not isinstance(evidence, Evidence):
            return evidence
        return with_failed(evidence, is_failed)

    def whole_evidence(self, X: Data, method: str) -> AnyEvidence:
        """For a `method` that has no safe answer, and so refuses a row that the model failed on."""
        evidence = self.evidence(X)
        require_scored(self.failed_rows(X, evidence), f"{self.name}.{method}")
        return evidence

    def failed_rows(self, X: Data, evidence: AnyEvidence) -> Bools | None:
        """The rows that the model failed on, or None for no row."""
        if isinstance(evidence, Evidence) or not self.schema.is_scores:
            return failed_in(evidence)
        # RAkEL's evidence has no such mark.
        return failed_rows(self.read_inputs(X), is_scores=True)

    def proba(self, X: Data, evidence: AnyEvidence | None = None) -> Cells:
        """The label probabilities behind the evidence. RAkEL asks its classifiers again."""
        if evidence is None:
            evidence = self.evidence(X)
        if isinstance(evidence, Evidence):
            return proba_of(evidence)
        return self.source.proba(self.read(X))

    def assign(
        self, X: Data, strata: Data, evidence: AnyEvidence, groups: Data = None
    ) -> Assignment:
        """Each row's calibrators. Rows that the promise does not cover are withheld."""
        if strata is not None and groups is not None:
            require_same_rows(None, strata=strata, groups=groups)
        inputs = evidence.X if isinstance(evidence, Evidence) else self.read_inputs(X)
        return self._assign(X, inputs, strata, evidence, groups)

    def assign_sample(self, rows: Sample, strata: Data, evidence: AnyEvidence) -> Assignment:
        """As `assign`, for rows that `read_sample` gave."""
        return self._assign(None, rows.inputs, strata, evidence, rows.groups)

    def _assign(
        self, X: Data, inputs: Data, strata: Data, evidence: AnyEvidence, groups: Data
    ) -> Assignment:
        """X may have columns of strata or groups, and `inputs` are what the model reads of it."""
        calibration = self.result
        n_rows = len(evidence)
        proba = None
        if calibration.edges is not None:
            assert isinstance(evidence, Evidence)  # RAkEL has no bands of difficulty.
            proba = proba_of(evidence)
        assignment = calibration.assign(self.strata_of(X, strata, n_rows), n_rows, proba)

        is_unlike = self._unlike_rows(parted(inputs).scores)
        withheld = either(is_unlike, self._in_larger_groups(X, groups, n_rows))
        withheld = either(withheld, self.failed_rows(inputs, evidence))
        if withheld is None:
            return assignment
        return attrs.evolve(assignment, withheld=withheld)

    def _unlike_rows(self, inputs: Data) -> Bools | None:
        """The rows whose scores are unlike those of every calibration row."""
        gaps = self.result.gaps
        shares = self.scale.shares(inputs)
        is_unlike = gaps.unlike_rows(shares, self.source.rounding)
        is_unlike = either(is_unlike, self.scale.unlike_rows(inputs))
        if is_unlike is None or self.rule.has_safe_answer:
            return is_unlike
        # Such a rule refuses the batch, which one odd but honest row must not bring about.
        if is_beyond_chance(is_unlike, self.result.n_used or 0):
            return is_unlike
        return gaps.of_blank_rows_alone().unlike_rows(shares, self.source.rounding)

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

    def require_keys(self, rows: Sample, purpose: str) -> None:
        """Refuse labelled rows that lack its groups or strata. `purpose` is such as "audit"."""
        if self.has_groups and not rows.groups:
            raise GuaranteeError(
                f"The model was fitted with groups, and this {purpose} has none, so a large group "
                f"would count many times. Pass {option('groups')}."
            )
        if self.calibration and self.calibration.is_stratified and not rows.strata:
            raise GuaranteeError(
                f"The model keeps its promise within each stratum, and this {purpose} has none. "
                f"Pass {option('strata')}, or fit a new model without strata."
            )

    def screened(self, rows: Sample, were_graded: bool = False) -> Sample:
        """The rows on which to judge the promise. Those that would void it are refused."""
        rows.refuse_repeats()
        is_failed = failed_rows(rows.inputs, self.schema.is_scores)
        refuse_failed_batch(rows.inputs, is_failed, self.schema.labels)
        if self.schema.is_scores:
            scores_of = self.source.raw_proba
            scored = rows.scored(is_scores=True)
            self.scale.refuse_other_scale(scored.X)
            face_values = self.source.face_values
            diagnostics.refuse_false_scores(face_values, scored, were_graded, self.rule.is_searched)
        else:
            scores_of = self.source.proba
        if rows.unknown is None:
            return rows
        return beyond_detections(scores_of, rows, self._counts_misses, self.schema.is_scores)

    @property
    def _counts_misses(self) -> bool:
        """Whether the promise is about more than the tags that are applied."""
        loss = getattr(self.rule, "loss", None)
        if loss:
            return not (loss.rises and loss.has_safe_answer)
        requirements = getattr(self.rule, "requirements", ())
        return {requirement.name for requirement in requirements} != {_PRECISION}

    def thresholds(self) -> pd.DataFrame:
        return threshold_table(self.rule, self.result, self.source)
