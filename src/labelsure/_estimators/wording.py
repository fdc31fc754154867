"""How a kind of answer describes itself."""

import attrs
import numpy as np

from labelsure._tables.shapes import Levels


@attrs.frozen
class Wording:
    """Its sentences say "rows" in the plural, so that an audit can use another word."""

    statement: str  # The guarantee in plain words.
    measure: str = "coverage"  # What 1 minus the mean loss is called.
    meaning: str = "Coverage is the share of rows for which that holds."
    task: str = "It chooses labels for the rows."
    unit: str = "predicted labels"  # What a size counts.
    size_title: str = "labels given"
    size_format: str = "{:,.2f}"
    budget: float | None = None  # The most that may go to a person, as a share of rows or tags.
    # What to use if single labels must be protected.
    label_cure: str = 'VerdictClassifier(guarantee="per-label") bounds the misses of each label'
    # Templates, for the counts that an audit knows of any answer.
    tally: str = "Of {n_rows:,} rows, {n_lost:,.0f} got an answer that breaks the promise."
    cost: str = (
        "The {n_rows:,} rows get {total_size:,} labels in all, or {mean_size:,.2f} each on "
        "average. {n_empty:,} of them get none."
    )


def tag_tally(found: str) -> str:
    return (
        f"The {{n_rows:,}} rows have {{n_true:,}} true labels, and {{found}} were {found}. "
        "The model gave {n_given:,} labels by itself, and {right} were right."
    )


def percents(shares: Levels) -> str:
    """Of one share, or of an array with one per label."""
    low, high = (f"{100 * share:.6g}%" for share in np.sort(np.asarray(shares), None)[[0, -1]])
    return low if low == high else f"a set share, from {low} to {high},"


def share_kept(significance: Levels) -> str:
    return percents(1 - np.asarray(significance))


def sureness(confidence: float | None) -> str:
    return f"With {percents(confidence)} confidence" if confidence else "On average"
