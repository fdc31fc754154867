"""Finding a model's scores in a later table, and never taking the truth for them."""

from collections.abc import Sequence

from labelsure._contracts.exceptions import GuaranteeWarning, LabelsureWarning
from labelsure._inputs.pairing import Header, loosely, order_by_name, shown
from labelsure._runtime.warning import warn
from labelsure.datasets._scores import is_graded, score_ways, scores_alike
from labelsure.datasets._table import Table

FEWEST_ROWS_TO_DOUBT = 20


def score_columns(
    table: Table, names: list[str], fitted: Sequence[str], labels: Sequence[str]
) -> list[str]:
    """Of `names`, one per label. The columns of the fit are the surest match."""

    def are_binary(columns: Sequence[str]) -> bool:
        return not table.matrix and all(map(table.is_binary, table.find(columns)))

    wanted, find = fitted or labels, Header(names).find
    chosen = [names[j] for j in map(find, wanted) if j is not None]
    if len(chosen) < len(wanted) or are_binary(chosen):
        found = score_ways(names if table.matrix else table.names, labels)
        ways = [list(way.values()) for way in found if len(way) == len(labels)]
        if not ways and (order := order_by_name(names, wanted) or order_by_name(names, labels)):
            ways = [[names[j] for j in order]]
        graded = [way for way in ways if not are_binary(way)]
        missing = [name for name in wanted if find(name) is None]
        if len(graded) == 1 and not (fitted and missing and len(ways) > 1):
            chosen = graded[0]
            if not missing or (fitted and loosely(chosen[0]) != loosely(labels[0])):
                warn(
                    f"{table.path}: the probabilities are read from {shown(chosen)}, in place of "
                    f"{shown(wanted)}.",
                    LabelsureWarning,
                )
        elif missing:
            raise ValueError(
                f"{table.path} has no column {shown(missing)}, in which the model finds its "
                f"probabilities. Its columns are {shown(names)}. Rename the scores that are "
                "missing, or fit the model again."
            )
        elif len(table) >= FEWEST_ROWS_TO_DOUBT:
            warn(
                f"{table.path}: the scores {shown(chosen)} hold only 0 and 1. If those are the "
                "true labels, give the model's probabilities instead.",
                GuaranteeWarning,
            )
    _warn_of_new_scores(table, names, chosen, labels)
    return chosen


def _warn_of_new_scores(
    table: Table, names: list[str], chosen: list[str], labels: Sequence[str]
) -> None:
    spare = sorted(set(names) - set(chosen))
    new = scores_alike(spare, chosen[0], labels[0])
    if graded := {n: new[n] for n in new if table.matrix or is_graded(table, *table.find([n]))}:
        warn(
            f"{table.path} has the scores {shown(list(graded))}, but the model has no label "
            f"{shown(list(graded.values()))}. They are left out. To answer for them, fit the "
            "model again.",
            LabelsureWarning,
        )
