"""The random k-labelsets of RAkEL: which labels each member sees."""

import math

import numpy as np

from labelsure._data.numbers import read_count
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.warning import warn

Subset = tuple[int, ...]  # Columns of labels, in ascending order.

# A member scores all 2**k of its label-sets for every row.
_LARGEST_SUBSET = 12
# The default: so many times as many members as labels.
_MEMBERS_PER_LABEL = 3


def draw_subsets(
    n_labels: int, size: object, n_models: object, disjoint: bool, rng: np.random.Generator
) -> list[Subset]:
    """Distinct subsets that cover every label, drawn without listing all combinations."""
    k = min(read_count(size, "labelset_size"), n_labels)
    if k > _LARGEST_SUBSET:
        raise ValueError(
            f"labelset_size must be at most {_LARGEST_SUBSET}, got {size}: each member scores "
            "all 2**labelset_size of its label-sets."
        )

    # A random partition comes first, so that every label has a member.
    shuffled = rng.permutation(n_labels).tolist()
    partition = [shuffled[start : start + k] for start in range(0, n_labels, k)]
    if disjoint:
        if n_models is not None and n_models != len(partition):
            raise ValueError(
                f"Disjoint subsets make {len(partition)} members, but n_models is {n_models!r}. "
                "Leave it at None."
            )
        return [tuple(sorted(labels)) for labels in partition]

    n_members = _count_members(n_models, n_labels, k)

    # The last part may be short, and is filled up from the others.
    last_part = partition[-1]
    other_labels = shuffled[: n_labels - len(last_part)]
    last_part += rng.choice(other_labels, k - len(last_part), replace=False).tolist()

    # A dict drops repeats, and keeps the order.
    subsets = dict.fromkeys(tuple(sorted(labels)) for labels in partition)
    while len(subsets) < n_members:
        labels = rng.choice(n_labels, k, replace=False).tolist()
        subsets[tuple(sorted(labels))] = None
    return list(subsets)


def _count_members(n_models: object, n_labels: int, k: int) -> int:
    n_possible = math.comb(n_labels, k)
    if n_models is None:
        return min(_MEMBERS_PER_LABEL * n_labels, n_possible)

    n_wanted = read_count(n_models, "n_models")
    n_to_cover = math.ceil(n_labels / k)
    if n_wanted < n_to_cover:
        raise ValueError(
            f"n_models must be at least {n_to_cover} to cover {n_labels} labels with subsets of "
            f"{k}, got {n_wanted}."
        )
    if n_wanted > n_possible:
        warn(f"n_models={n_wanted}, but only {n_possible} subsets exist.", LabelsureWarning)
    return min(n_wanted, n_possible)
