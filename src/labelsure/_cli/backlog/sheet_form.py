"""What the writer and the reader of a sheet agree on, and which jobs a sheet can carry."""

import re

import pandas as pd

from labelsure import Backlog
from labelsure._data.pairing import Header, loosely, quoted_names
from labelsure._estimators.table_form import guarded

ID = "id"
TAGS = "tags"
UNSURE = "unsure"
CHECKED = "checked"
SEPARATOR = "|"
# What people type between tags in its place.
OTHER_SEPARATORS = re.compile(r"[,;\r\n]")
# `guarded` puts this before a cell that a spreadsheet would not keep as text.
GUARD = "'"


def identifier_texts(index: pd.Index) -> list[str]:
    """The cells of the column `id`. An identifier of several parts is joined."""
    if index.nlevels > 1:
        return [" | ".join(map(str, parts)).strip() for parts in index.tolist()]
    return [str(identifier).strip() for identifier in index.tolist()]


def require_fit_for_sheets(job: Backlog) -> None:
    """Refuse names that could be misread when a sheet comes back."""
    for name in job.pile_.shown:
        if loosely(name) in (ID, TAGS, UNSURE, CHECKED):
            raise ValueError(
                f"A sheet has its own column {loosely(name)!r}, so it cannot show {name!r}. Rename "
                "that column in its file, or leave it out of --show."
            )
    _require_distinct_tags(job.label_names)
    _require_distinct_identifiers(identifier_texts(job.pile_.index))


def _require_distinct_tags(labels: tuple[str, ...]) -> None:
    header = Header(labels)
    for label in labels:
        if SEPARATOR in label:
            raise ValueError(
                f"A sheet puts {SEPARATOR} between tags, so it cannot hold the tag {label!r}. "
                "Rename that label."
            )
        parts = [part.strip() for part in OTHER_SEPARATORS.split(label)]
        if len(parts) > 1 and all(header.find(part) is not None for part in parts):
            raise ValueError(
                f"On a sheet, the tag {label!r} could also mean the tags {quoted_names(parts)}. "
                "Rename that label."
            )


def _require_distinct_identifiers(texts: list[str]) -> None:
    if "" in texts:
        raise ValueError("A row has no identifier, so no sheet could name it. Give it one.")
    distinct = set(texts)
    for text in texts:
        if text.startswith(GUARD) and text[1:] in distinct and guarded(text[1:]) == text:
            raise ValueError(
                f"The identifiers {text!r} and {text[1:]!r} look alike on a sheet. Change one."
            )
    if len(distinct) < len(texts):
        raise ValueError("Two identifiers look alike on a sheet. Give each row its own.")
