"""The queue of a policy in service: the rows that it sends to review, and its spot checks."""

import numpy as np

from labelsure._certify.backlog.pile import Pile
from labelsure._certify.backlog.stages import InService
from labelsure._certify.backlog.suggestions import Suggestions
from labelsure._certify.policy import Policy, model_in_service, spot_checker
from labelsure._certify.unsure import unsure_cells
from labelsure._data.pairing import row_index
from labelsure._tables.cells import as_sparse
from labelsure._tables.shapes import Data


def queue_of(
    policy: Policy, X: Data, strata: Data, groups: Data, show: Data
) -> tuple[Pile, InService]:
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a Policy, got {type(policy).__name__}.")
    model = model_in_service(policy)
    evidence = model.evidence(X)
    answer = model.rule.answer(evidence, model.assign(X, strata, evidence, groups))
    handling = model.rule.handling(answer)
    if handling is None:
        raise ValueError(
            "This policy answers with regions, so it has no queue of rows to tag. Use one from "
            "certify."
        )

    n_rows = len(evidence)
    index = row_index(X)
    pile = Pile.of_rows(model.label_names, model.schema.ancestry, index, n_rows, show)
    spot_checks = np.zeros(n_rows, dtype=bool)
    if policy.spot_check:
        checker = spot_checker(policy)
        spot_checks = checker.flags(model, X, n_rows, index, model.groups_of(X, groups))

    cells, columns = model.rule.table_form().split(answer)
    unsure = handling.shown
    if "doubt" in columns:
        unsure = unsure_cells(model.proba(X, evidence))
    suggestions = Suggestions(as_sparse(cells > 0).astype(np.int8), unsure)

    doubts = np.asarray(columns.get("doubt", handling.work))
    rows = np.flatnonzero((handling.work > 0) | spot_checks)
    rows = rows[np.argsort(-doubts[rows], kind="stable")]
    return pile, InService(rows, suggestions, 0, spot_checks, handling.work > 0, model.promise)
