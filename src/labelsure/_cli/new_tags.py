"""Tags in a later file of the truth that the model has never seen, such as renamed ones."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from labelsure._cli.reading import hierarchy_of
from labelsure._contracts.exceptions import GuaranteeError, LabelsureWarning
from labelsure._estimators.base import CalibratedEstimator
from labelsure._inputs.pairing import shown
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Cells
from labelsure.datasets._labels import ancestors
from labelsure.datasets._scores import in_columns
from labelsure.datasets._table import Matrix

_FEWEST_ROWS_TO_SHOW_A_RENAMING = 10
_CURE = (
    "If a tag was renamed, its rows would count as not having it, so give it its old name. If it "
    "is new, take it out of the file, or fit a new model."
)


def check_new_tags(command: str, model: CalibratedEstimator, tags: Matrix, Y: Cells) -> None:
    """`calibrate` takes none. An audit takes one only if no label has vanished in its place."""
    if not (new := _new_tags(model, tags)):
        return
    unused = list(compress(model.label_names_, Y.sum(axis=0) == 0))
    never = f", and never the model's {shown(unused)}" if unused else ""
    message = f"The truth has the tags {shown(new)}, which the model lacks{never}. {_CURE}"
    if command == "calibrate" or (command == "audit" and unused):
        raise GuaranteeError(message)
    warn(message, LabelsureWarning)


def _new_tags(model: CalibratedEstimator, tags: Matrix) -> list[str]:
    """Not those that `fit` left out, nor those that count for their ancestors in the hierarchy."""
    names, ancestry = model.label_names_, model.schema_.ancestry
    hierarchy = hierarchy_of(getattr(model, "label_space", None))
    known = [*names, *model.schema_.reading.get("left_out", ())]
    new = in_columns(tags, list(dict.fromkeys([*known, *(hierarchy(names) if hierarchy else ())])))
    leaves = set(compress(names, ~ancestry.is_parent) if ancestry else names)
    return [tag for tag in new[1] if leaves.isdisjoint(ancestors([tag], hierarchy))]


def refuse_renamed(scores: Cells, Y: Cells, names: Sequence[str], n_known: int) -> None:
    """For a model of top scores, which takes in the labels after the first `n_known`.

    A rare new one is usual there. A common one that has no score is not, if another has vanished.
    """
    expected, true, enough = scores.sum(axis=0), Y.sum(axis=0), _FEWEST_ROWS_TO_SHOW_A_RENAMING
    is_new = (np.arange(len(names)) >= n_known) & (expected == 0) & (true >= enough)
    if is_new.any() and (is_gone := (expected >= enough) & (true == 0)).any():
        raise GuaranteeError(
            f"The truth has the tags {shown(list(compress(names, is_new)))}, which the model "
            f"lacks, and never the model's {shown(list(compress(names, is_gone)))}. {_CURE}"
        )
