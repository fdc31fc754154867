"""How a kind of answer describes itself, and its estimator its parameters."""

import inspect
import re

import attrs
import numpy as np

from labelsure._tables.shapes import Levels

_SHARED_PARAMETERS = """
estimator : classifier, str or None, default=None
    As in `ConformalClassifier`. With "precomputed", X holds the (n, d) probabilities.
calibration_size : "auto", float or "out-of-fold", default="auto"
    The share of rows that `fit` holds out to calibrate on. "auto" takes every row if nothing
    needs training, and otherwise leaves enough rows to train on. With 0, call `calibrate` later.
    With "out-of-fold", every row trains and calibrates, and the guarantee is approximate.
random_state : int, Generator or None, default=None
    Seeds the split and an unseeded classifier.
recalibrator : str or classifier, default=None
    A second classifier, trained on the first one's out-of-fold probabilities. "stacked" is
    built in. With one, `fit` learns from its rows, so they must not calibrate too.
missing_labels : {"refuse", "ignore"}, default="refuse"
    With "ignore", NaN in Y is an unknown label, and the guarantee is about the known ones.
label_space : LabelSpace, default=None
    A hierarchy, such as `labelsure_plugins.Hierarchy`, which no answer then contradicts.
difficulty_bands : int, optional
    Keep the level within each of so many bands of rows, from the easiest to the hardest. Their
    edges are learnt from the rows of `fit`, so those must not calibrate too.
cross_strata : bool, default=True
    With False, keep the level within each value of each column of `strata`, and not within
    each combination of them.
"""
# An entry is a line that starts with the parameter's name, and the indented lines below it.
_ENTRY = re.compile(r"(\w+).*\n(?: .*\n)+")
_PLACEHOLDER = re.compile(r"\$(\w+)\s")


@attrs.frozen
class Wording:
    """The words in which reports speak of one kind of answer.

    Its sentences say "rows" in the plural, so that an audit can use another word.
    """

    statement: str  # The guarantee in plain words.
    measure: str = "coverage"  # What 1 minus the mean loss is called.
    meaning: str = "Coverage is the share of rows for which that holds."
    task: str = "It chooses tags for the rows."
    unit: str = "predicted labels"  # What a size counts.
    size_title: str = "tags given"
    size_format: str = "{:,.2f}"
    budget: float | None = None  # The most that may go to a person, as a share of rows or tags.
    # What to use if single labels must be protected.
    label_cure: str = 'VerdictClassifier(guarantee="per-label") bounds the misses of each label'
    # Two templates, which an audit fills with the counts that it knows of any answer. An audit
    # counts the wrong and the missing tags by itself, so the tally has only what else matters.
    tally: str = "Of {n_rows:,} rows, {n_lost:,.0f} got an answer that breaks the promise."
    cost: str = (
        "The {n_rows:,} rows get {total_size:,} tags in all, or {mean_size:,.2f} each on "
        "average. {n_empty:,} of them get none."
    )


def percents(shares: Levels) -> str:
    """One share as a percentage, or the range of an array with a share for each label."""
    values = np.asarray(shares)
    lowest = f"{100 * values.min():.6g}%"
    highest = f"{100 * values.max():.6g}%"
    if lowest == highest:
        return lowest
    return f"a set share, from {lowest} to {highest},"


def share_kept(significance: Levels) -> str:
    """Such as "90%" for a level of 0.1."""
    return percents(1 - np.asarray(significance))


def confidence_phrase(confidence: float | None) -> str:
    """The words that open a promise."""
    if not confidence:
        return "On average"
    return f"With {percents(confidence)} confidence"


def with_shared_parameters(docstring: str) -> str:
    """Each `$name` becomes the entry of that parameter."""
    entries = {entry[1]: entry[0] for entry in _ENTRY.finditer(_SHARED_PARAMETERS)}

    def entry_for(placeholder: re.Match[str]) -> str:
        return entries.get(placeholder[1], placeholder[0])

    return _PLACEHOLDER.sub(entry_for, inspect.cleandoc(docstring))
