"""Whether the first scores and the first truth are about the same labels.

A later truth is held to the model's labels by `read_truth`.
"""

from collections.abc import Mapping, Sequence

from labelsure._data.ancestry import Ancestry, respellings
from labelsure._data.left_out import cure_for_unscored
from labelsure._data.pairing import Header, column_names, order_by_name, quoted_names, stems
from labelsure._data.score_shapes import Detections
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Data


def scored_labels(scores: Data, true_labels: tuple[str, ...]) -> tuple[str, ...]:
    """The label of each column of scores. In a hierarchy, they may be more or fewer than Y's."""
    columns = column_names(scores)
    if not columns:
        is_table = len(getattr(scores, "shape", ())) == 2
        return true_labels[: scores.shape[1]] if is_table else true_labels

    header = Header(true_labels)

    def count_known(names: Sequence[str]) -> int:
        return sum(header.find(name) is not None for name in names)

    # The columns may share a prefix or a suffix, such as p_cat and p_dog do.
    names = max(stems(columns), key=count_known)
    if len(columns) == len(true_labels) and count_known(names) in (0, len(true_labels)):
        return true_labels

    labels = []
    for name in names:
        position = header.find(name)
        labels.append(name if position is None else true_labels[position])
    return tuple(labels)


def require_same_labels(scores: Data, true_labels: tuple[str, ...], may_lack_scores: bool) -> None:
    """Refuse a label that has scores and no truth, or a truth and no scores."""
    columns = column_names(scores)
    if not columns or order_by_name(columns, true_labels):
        return
    scored = set(scored_labels(scores, true_labels))
    only_scored = sorted(scored.difference(true_labels))
    only_true = sorted(set(true_labels) - scored)
    if not only_scored and (may_lack_scores or not only_true):
        return

    differences = []
    if only_scored:
        differences.append(f"only X has {quoted_names(only_scored)}")
    if only_true:
        differences.append(f"only Y has {quoted_names(only_true)}")
    message = (
        f"The labels differ: {', and '.join(differences)}. If they are spelt otherwise, rename "
        "them. Take out what is no label."
    )
    if only_true and not only_scored and not isinstance(scores, Detections):
        message += f" {cure_for_unscored(only_true, are_tags=False)}"
    if isinstance(scores, Detections):
        message += " To keep a label that never has a score, name every label in label_names=."
    raise GuaranteeError(message)


def checked_ancestry(
    parents: Mapping[str, Sequence[str]], scored: tuple[str, ...], true_labels: tuple[str, ...]
) -> Ancestry:
    """The hierarchy above the scored labels, which must reach every true label."""
    meant = respellings(parents, (*scored, *true_labels))
    if meant:
        raise ValueError(
            f"The hierarchy has the parents {quoted_names(list(meant))}, which would count apart "
            f"from {quoted_names(list(meant.values()))}. Spell them alike, with whole numbers and "
            "not floats."
        )

    ancestry = Ancestry.of(parents, scored)
    unscored = sorted(set(true_labels).difference(ancestry.names))
    if unscored:
        raise ValueError(
            f"The labels {quoted_names(unscored)} have no probabilities, and nor has any label "
            "below them in the hierarchy. Give them a column, or take them out of Y."
        )
    _warn_of_unplaced(parents, ancestry)
    return ancestry


def _warn_of_unplaced(parents: Mapping[str, Sequence[str]], ancestry: Ancestry) -> None:
    labels = zip(ancestry.names, ancestry.is_parent.tolist(), strict=True)
    unplaced = {name for name, is_parent in labels if not is_parent and name not in parents}
    if unplaced:  # It may still be the parent of a label that has no score.
        unplaced = unplaced.difference(*parents.values())
    if unplaced:
        warn(
            f"The hierarchy never mentions the labels {quoted_names(sorted(unplaced))}, so they "
            "have no parent. Check their spelling. If they stand alone, list them with no parent.",
            LabelsureWarning,
        )
