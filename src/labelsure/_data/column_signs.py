"""The signs that a column bears on the labels or the scores, whatever it is called."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from labelsure._data.pairing import loosely
from labelsure._data.words import NO_NUMBER, as_texts, folded
from labelsure._tables.shapes import Bools, Floats

# Far more spellings than a label may have, since these are only recognised, and never read.
_YES = re.compile(
    r"\+?1([.,]0+)?|y|t|yes|true|x|ok|on|[\u2611\u2705\u2713\u2714]|ja|wahr|oui|vrai|s[iíì]|sim"
    r"|verdadero|checked|ticked|done|reviewed|verified|validated|valid|correct|right|tp"
    r"|accept(ed)?|approved?|confirmed|agree|pass(ed)?|present|pos(itive)?"
)
_NO = re.compile(
    r"(0|-1)([.,]0+)?|n|f|no|false|off|[\u2610\u274c\u2717\u2718]|nein|nee|falsch|non|faux|não"
    r"|falso|(un|not )(checked|ticked|reviewed|verified)|todo|pending|skipped|invalid|incorrect"
    r"|wrong|fp|reject(ed)?|declined|denied|disagree|fail(ed)?|absent|neg(ative)?"
)
_DENIAL = re.compile(r"(not[ _-]?|un)(?P<word>.{3,})")
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?%?")
_BETWEEN_TAGS = re.compile(r"""[|;,+\[\](){}'"\n]""")
_NAME_OF_A_WEIGHT = re.compile(
    r"weight|(^|_)(w|wt|wgt|ipw|propensity)(_|$)"
    r"|(sampl(e|ing)|inclusion|selection)_?(p|prob|probability|rate|fraction)$"
)
_NAME_OF_A_CHECK = re.compile(
    r"(review|check|verifi|validat|approv|audit|annotat|labell?|tagg)"
    r"((er|or)s?(_?(id|name|email|initials))?|(ed|cation|ion|al)?_?(by|at|on|date|time(stamp)?))$"
)
_BLANKS = NO_NUMBER | {"[]"}

# The commonest cells settle what a column holds, which saves reading each text of a large table.
_MOST_DISTINCT_CELLS = 500
# Were it unrelated to the scores, a column would have to change so often to show that it is not.
_FEWEST_CHANGES_BY_CHANCE = 50
# Rounded scores blur the edges of the bands, so this share of those changes may remain.
_MOST_CHANGES_IN_BANDS = 0.1


def _common_cells(column: pd.Series) -> pd.Series:
    """How often each of the commonest cells occurs, in one spelling. A blank one is empty."""
    if column.dtype.kind not in "biuf":
        column = column.astype(str).where(column.notna(), "")  # A cell may hold a list.
    counts = column.value_counts(dropna=False).head(_MOST_DISTINCT_CELLS)
    cells = map(folded, as_texts(counts.index.to_series()))
    spellings = ["" if cell in _BLANKS else cell for cell in cells]
    return counts.groupby(np.array(spellings, dtype=object)).sum()


def holds_yes_and_no(column: pd.Series) -> bool:
    """Whether most of its filled cells say yes or no. One that always says yes tells nothing."""
    counts = _common_cells(column)
    if all(map(_YES.fullmatch, counts.index)):
        return False
    filled = counts.drop("", errors="ignore")
    answers = [cell for cell in filled.index if _YES.fullmatch(cell) or _NO.fullmatch(cell)]
    answers += _words_and_their_denials(filled.index.difference(answers).tolist())
    others = set(filled.index).difference(answers)
    if any(map(_NUMBER.fullmatch, others)):
        return False  # It counts something.

    # A letter with no opposite could be anything: N beside S, or F for a sex.
    is_a_lone_letter = len(answers) == 1 and answers[0].isalpha() and len(answers[0]) == 1
    if answers == ["f"] or (is_a_lone_letter and others):
        return False
    return bool(filled[answers].sum() > filled.sum() / 2)


def _words_and_their_denials(cells: list[str]) -> list[str]:
    """Those that come in pairs, such as "opened" and "not opened"."""
    paired = set()
    for cell in cells:
        denial = _DENIAL.fullmatch(cell)
        if denial and denial["word"] in cells:
            paired.update([cell, denial["word"]])
    return sorted(paired)


def marks_some_rows_as_checked(column: pd.Series) -> bool:
    """Whether it is named for who checked a row, or when, and only some rows have it filled in."""
    if not _NAME_OF_A_CHECK.search(loosely(str(column.name))):
        return False
    cells = _common_cells(column).index
    return "" in cells and len(cells) > 1


def says_no(column: pd.Series) -> Bools:
    """For each cell of a column of yes and no."""
    codes, cells = pd.factorize(np.array(as_texts(column), dtype=object))
    is_no = np.array([bool(_NO.fullmatch(folded(cell))) for cell in cells], dtype=bool)
    return np.asarray(is_no[codes])


def holds_label_names(column: pd.Series, loose_labels: Collection[str]) -> bool:
    """Whether most of its filled cells list a label. `loose_labels` are spelt by `loosely`."""
    counts = _common_cells(column)
    if all(map(_NUMBER.fullmatch, counts.index)):
        return False  # Labels may be numbered, and so may days and wards.
    filled = counts.drop("", errors="ignore")
    lists = [cell for cell in filled.index if _lists_a_label(cell, loose_labels)]
    return bool(filled[lists].sum() > filled.sum() / 2)


def _lists_a_label(cell: str, loose_labels: Collection[str]) -> bool:
    def is_label(text: str) -> bool:
        return loosely(text.strip("- ")) in loose_labels

    for item in [cell, *_BETWEEN_TAGS.split(cell)]:
        words = item.split()
        if words and (is_label(item) or all(map(is_label, words))):
            return True
    return False


def looks_like_a_weight(column: pd.Series, top_scores: Floats | None) -> bool:
    """Whether it holds differing numbers that are named so, or that follow bands of the scores."""
    cells = _common_cells(column).index.drop("", errors="ignore")
    if len(cells) < 2 or not all(map(_NUMBER.fullmatch, cells)):
        return False
    if _NAME_OF_A_WEIGHT.search(loosely(str(column.name))):
        return True
    if top_scores is None or len(top_scores) != len(column):
        return False
    return _follows_bands(column, top_scores)


def _follows_bands(column: pd.Series, top_scores: Floats) -> bool:
    """Whether, in the order of the scores, it changes far less often than in a random order."""
    codes, _ = pd.factorize(column, use_na_sentinel=False)
    shares = np.bincount(codes) / len(codes)
    changes_by_chance = len(codes) * (1 - np.square(shares).sum())
    if changes_by_chance < _FEWEST_CHANGES_BY_CHANCE:
        return False

    # Equal scores must not keep the order of the file, which may be sorted by this column.
    tie_breaks = np.random.default_rng(0).random(len(codes))
    in_order = codes[np.lexsort([tie_breaks, top_scores])]
    n_changes = np.count_nonzero(np.diff(in_order))
    return bool(n_changes <= _MOST_CHANGES_IN_BANDS * changes_by_chance)
