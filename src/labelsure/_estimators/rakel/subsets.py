"""Drawing the label subsets of RAkEL."""

import math

import numpy as np

from labelsure._contracts.exceptions import LabelsureWarning
from labelsure._inputs.numbers import read_count
from labelsure._runtime.warning import warn

_LARGEST_SUBSET = 12


def draw_subsets(
    n_labels: int, size: object, n_models: object, disjoint: bool, rng: np.random.Generator
) -> list[tuple[int, ...]]:
    """Distinct subsets that cover every label, drawn without listing all combinations."""
    k = min(read_count(size, "labelset_size"), n_labels)
    if k > _LARGEST_SUBSET:
        raise ValueError(
            f"labelset_size must be at most {_LARGEST_SUBSET}, got {size}: each member scores "
            "all 2**labelset_size of its label-sets."
        )
    shuffled = rng.permutation(n_labels).tolist()
    cover = [shuffled[start : start + k] for start in range(0, n_labels, k)]
    if disjoint:
        if n_models is not None and n_models != len(cover):
            raise ValueError(
                f"Disjoint subsets make {len(cover)} members, but n_models is {n_models!r}. "
                "Leave it at None."
            )
        return [tuple(sorted(subset)) for subset in cover]

    possible = math.comb(n_labels, k)
    wanted = min(3 * n_labels, possible) if n_models is None else read_count(n_models, "n_models")
    if wanted < len(cover):
        raise ValueError(
            f"n_models must be at least {len(cover)} to cover {n_labels} labels with subsets of "
            f"{k}, got {wanted}."
        )
    if wanted > possible:
        warn(f"n_models={wanted}, but only {possible} subsets exist.", LabelsureWarning)
    cover[-1] += rng.choice(
        shuffled[: n_labels - len(cover[-1])], k - len(cover[-1]), False
    ).tolist()
    subsets = dict.fromkeys(tuple(sorted(subset)) for subset in cover)
    while len(subsets) < min(wanted, possible):
        subsets[tuple(sorted(rng.choice(n_labels, k, replace=False).tolist()))] = None
    return list(subsets)
