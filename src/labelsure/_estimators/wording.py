"""How a kind of answer describes itself."""

from typing import Protocol, runtime_checkable

import attrs
import numpy as np

from labelsure._tables.shapes import Levels


@attrs.frozen
class Wording:
    statement: str  # The guarantee in plain words.
    measure: str = "coverage"  # What 1 minus the mean loss is called.
    meaning: str = "Coverage is the share of rows for which that holds."
    unit: str = "predicted labels"  # What a size counts.
    # What to use if single labels must be protected.
    label_cure: str = 'VerdictClassifier(guarantee="per-label") bounds the misses of each label'
    cost: str = (  # A template for the summary of the sizes.
        "{unit} per row: mean {mean_size:,.1f}, median {median_size:,g}; none in "
        "{empty_share:.1%} of rows"
    )


@runtime_checkable
class Worded(Protocol):
    def wording(self, significance: Levels) -> Wording: ...


def wording_of(kind: object, significance: Levels) -> Wording:
    if isinstance(kind, Worded):
        return kind.wording(significance)
    return Wording(f"On average, coverage is at least {share_kept(significance)}.")


def percents(shares: Levels) -> str:
    """Of one share, or of an array with one per label."""
    low, high = (f"{100 * share:.6g}%" for share in np.sort(np.asarray(shares), None)[[0, -1]])
    return low if low == high else f"a set share, from {low} to {high},"


def share_kept(significance: Levels) -> str:
    return percents(1 - np.asarray(significance))


def sureness(confidence: float | None) -> str:
    return f"With {percents(confidence)} confidence" if confidence else "On average"
