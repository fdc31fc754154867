"""Why each row got its answer.

The answer comes from the rule itself, as in `predict`. This module only reads off what the rule
compared, and names the first cause that applies.
"""

from itertools import pairwise
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._calibration.result import Assignment
from labelsure._certify.answer_forms import RowAnswers, RowsByTagAnswers, Selection, TagAnswers
from labelsure._certify.row_scorers import CheapestTags
from labelsure._certify.rule import CertifiedRule
from labelsure._certify.tag_limit import TagLimit
from labelsure._certify.unsure import unsure_cells
from labelsure._data.pairing import column_names, row_index
from labelsure._data.score_shapes import SHAPE
from labelsure._data.tables import aligned, as_table
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.verdict_thresholds import ABSENT, PRESENT
from labelsure._plugins.evidence import Evidence, proba_of
from labelsure._tables.cells import as_sparse, row_of_cells, values_at
from labelsure._tables.shapes import Bools, Cells, Data, Floats, Ints

_FAILED = "The model gave no usable scores for it."
_UNLIKE = "Its scores are unlike those of any row that certified the policy."
_LARGE_GROUP = "Its group has more rows than the promise covers."
_UNKNOWN_STRATUM = "No row of its stratum certified the policy."
_IDLE_STRATUM = "The requirements could not be shown in its stratum."
_NEVER_APPLIED = "It may have a tag that is never applied without a person."
_DOUBT_ABOVE = "Its doubt is above the threshold."
_DOUBT_WITHIN = "Its doubt is within the threshold."
_BETWEEN_CUTS = "Some of its scores lie between their two cuts."
_CLASH = "Its tags contradict the hierarchy."
_CLEAR_OF_CUTS = "Each score is above its cut, or below its lower cut."


class _Cause(NamedTuple):
    """The rows to which a reason applies. None stands for no row."""

    rows: Bools | None
    reason: str


class _Workings(NamedTuple):
    """What a rule compared, and what came of it. The cuts are (strata, d)."""

    selected: Bools
    causes: list[_Cause]  # The first that applies is the reason, and the last applies to all.
    doubts: Floats
    thresholds: Floats
    tags: Cells
    unsure: Cells
    adjusted: Cells
    cuts: Floats
    lower_cuts: Floats


def explain(model: Calibrated, X: Data, strata: Data, groups: Data) -> pd.DataFrame:
    """`Policy.explain` describes the columns."""
    rule = model.rule
    if not isinstance(rule, CertifiedRule):
        raise ValueError(
            f"Only a policy from certify can explain its answers, and this one holds a "
            f"{model.name}."
        )
    evidence = model.evidence(X)
    assert isinstance(evidence, Evidence)
    assignment = model.assign(X, strata, evidence, groups)
    if isinstance(rule.form, RowAnswers):
        workings = _rows_by_doubt(rule, rule.form, evidence, assignment)
    else:
        workings = _tags_by_cuts(rule, evidence, assignment)

    causes = _outside_the_promise(model, rule, X, strata, evidence, assignment) + workings.causes
    names = rule.label_names
    columns = {
        "selected": workings.selected,
        "reason": _first_reasons(causes),
        "doubt": workings.doubts,
        "threshold": workings.thresholds,
        "tags": _names_by_row(workings.tags, names),
        "unsure": _names_by_row(workings.unsure, names),
    }
    scores = _scores_by_row(_given_scores(model, evidence), workings, assignment.index, names)
    return pd.DataFrame(columns | scores, index=row_index(X))


def _outside_the_promise(
    model: Calibrated,
    rule: CertifiedRule,
    X: Data,
    strata: Data,
    evidence: Evidence,
    assignment: Assignment,
) -> list[_Cause]:
    """The causes that send a row to a person however sure its scores are."""
    for_any_group = attrs.evolve(model, calibration=attrs.evolve(model.result, largest_group=None))
    is_unlike = for_any_group.assign(X, strata, evidence).withheld
    is_unknown = np.array([name not in model.result.calibrators for name in assignment.strata])
    by_stratum = rule.thresholds_by_stratum(assignment)
    is_idle = np.array([rule.form.is_idle(thresholds) for thresholds in by_stratum])
    return [
        _Cause(model.failed_rows(X, evidence), _FAILED),
        _Cause(is_unlike, _UNLIKE),
        _Cause(assignment.withheld, _LARGE_GROUP),
        _Cause(is_unknown[assignment.index], _UNKNOWN_STRATUM),
        _Cause(is_idle[assignment.index], _IDLE_STRATUM),
    ]


def _rows_by_doubt(
    rule: CertifiedRule, form: RowAnswers, evidence: Evidence, assignment: Assignment
) -> _Workings:
    answer: Selection = rule.answer(evidence, assignment)
    tags = as_sparse(answer.labels)
    thresholds = rule.thresholds_by_stratum(assignment)[assignment.index, 0, 0]

    causes = _beyond_tag_limit(form.tag_limit, answer.cells, ~answer.selected)
    if form.tag_floors:
        least_doubts = form.tag_floors.raised(tags, np.full(len(evidence), -np.inf))
        causes.append(_Cause(least_doubts > thresholds, _NEVER_APPLIED))
    causes += [_Cause(~answer.selected, _DOUBT_ABOVE), _Cause(answer.selected, _DOUBT_WITHIN)]

    scorer = form.scorer
    cuts = np.empty((len(assignment.strata), len(rule.label_names)))
    if isinstance(scorer, CheapestTags):
        adjusted = scorer.probabilities(evidence)
        cuts[:] = scorer.costs.cuts
    elif scorer.best:
        # The measure picks a whole label-set, and compares no single score with a cut.
        tolerance = rule.plan.requirements.tolerance
        adjusted = scorer.best.predict(evidence, tolerance, with_proba=True).proba
        cuts[:] = np.nan
    else:
        adjusted = proba_of(evidence)
        cuts[:] = 0.5
    return _Workings(
        selected=answer.selected,
        causes=causes,
        doubts=answer.doubts,
        thresholds=thresholds,
        tags=tags,
        unsure=unsure_cells(adjusted),
        adjusted=adjusted,
        cuts=cuts,
        lower_cuts=cuts,
    )


def _tags_by_cuts(rule: CertifiedRule, evidence: Evidence, assignment: Assignment) -> _Workings:
    n_rows = len(evidence)
    proba = proba_of(evidence)
    by_stratum = rule.thresholds_by_stratum(assignment)
    doubts = np.full(n_rows, np.nan)
    form = rule.form
    if isinstance(form, RowsByTagAnswers):
        doubts = rule.answer(evidence, assignment).doubts
        form = form.tags
    assert isinstance(form, TagAnswers)
    verdicts = form.decide(evidence, assignment.index, by_stratum, assignment.withheld)
    undecided = as_sparse(verdicts < 0)
    needs_person = np.diff(undecided.indptr) > 0

    absent_up_to, present_from = by_stratum[:, ABSENT], 1 - by_stratum[:, PRESENT]
    cuts = np.maximum(absent_up_to, present_from)
    lower_cuts = np.minimum(absent_up_to, present_from)

    # Without the hierarchy and the tag limit, only its own score leaves a tag to a person.
    by_scores_alone = attrs.evolve(form, ancestry=None, tag_limit=None)
    between = as_sparse(by_scores_alone.decide(evidence, assignment.index, by_stratum, None) < 0)
    rows_between = row_of_cells(between)
    is_never_applied = cuts[assignment.index[rows_between], between.indices] >= 1
    all_rows = np.arange(n_rows)
    causes = [
        *_beyond_tag_limit(form.tag_limit, proba, needs_person),
        _Cause(np.isin(all_rows, rows_between[is_never_applied]), _NEVER_APPLIED),
        _Cause(np.isin(all_rows, rows_between), _BETWEEN_CUTS),
        _Cause(needs_person, _CLASH),
        _Cause(~needs_person, _CLEAR_OF_CUTS),
    ]
    return _Workings(
        selected=~needs_person,
        causes=causes,
        doubts=doubts,
        thresholds=np.full(n_rows, np.nan),
        tags=as_sparse(verdicts > 0),
        unsure=undecided if rule.plan.shows_cells else undecided + unsure_cells(proba),
        adjusted=proba,
        cuts=cuts,
        lower_cuts=lower_cuts,
    )


def _beyond_tag_limit(limit: TagLimit | None, cells: Cells, needs_person: Bools) -> list[_Cause]:
    is_beyond = limit.exceeded(cells) if limit else None
    if limit is None or is_beyond is None:
        return []
    reason = f"It scores high on more tags than the limit of {limit.most_tags:,}."
    return [_Cause(is_beyond & needs_person, reason)]


def _first_reasons(causes: list[_Cause]) -> list[str]:
    causes = [cause for cause in causes if cause.rows is not None]
    first_cause = np.argmax(np.array([cause.rows for cause in causes]), axis=0)
    return [causes[place].reason for place in first_cause]


def _given_scores(model: Calibrated, evidence: Evidence) -> Cells:
    """The model's own scores. The labels that a hierarchy adds come last, and have none."""
    source = model.probability_source
    if source.classifier is not None:
        return attrs.evolve(source, ancestry=None).raw_proba(evidence.X)
    table = as_table(evidence.X, "X", SHAPE)
    return aligned(table, column_names(evidence.X), source.columns, "X")


def _names_by_row(cells: Cells, names: tuple[str, ...]) -> list[list[str]]:
    cells = as_sparse(cells).sorted_indices()
    cells.eliminate_zeros()
    flat_names = [names[label] for label in cells.indices]
    return [flat_names[start:end] for start, end in pairwise(cells.indptr)]


def _scores_by_row(
    given: Cells, workings: _Workings, stratum_of_row: Ints, names: tuple[str, ...]
) -> dict[str, list[dict[str, float]]]:
    """Each row's figures by label. Of sparse scores, only the labels that matter are listed."""
    if sparse.issparse(workings.adjusted):
        listed = (workings.adjusted > 0) + (workings.tags > 0)
    else:
        listed = as_sparse(np.ones(workings.adjusted.shape, dtype=bool))
    rows, labels = row_of_cells(listed), listed.indices

    has_score = labels < given.shape[1]
    given_values = np.full(listed.nnz, np.nan)
    given_values[has_score] = values_at(given, listed[:, : given.shape[1]])
    values_by_column = {
        "given": given_values,
        "adjusted": values_at(workings.adjusted, listed),
        "cut": workings.cuts[stratum_of_row[rows], labels],
        "lower_cut": workings.lower_cuts[stratum_of_row[rows], labels],
    }

    flat_names = [names[label] for label in labels]
    columns = {}
    for column, values in values_by_column.items():
        pairs = list(zip(flat_names, values.tolist(), strict=True))
        columns[column] = [dict(pairs[start:end]) for start, end in pairwise(listed.indptr)]
    return columns
