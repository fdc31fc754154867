"""The door of `train_on`: labelled rows of any origin, which may teach but never test."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from labelsure._data.embeddings import parted
from labelsure._data.failed_rows import failed_rows
from labelsure._data.joining import joined
from labelsure._data.overlap import refuse_overlap, refuse_shared_identifiers
from labelsure._data.sample import Sample
from labelsure._estimators.finished_rows import GivenRows
from labelsure._estimators.later_rows import RowReader
from labelsure._estimators.unread_columns import later_tables
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._scoring.scale_learning import refuse_two_scales
from labelsure._tables.shapes import Data

# X and Y, and then their groups if the other rows have groups.
TrainOn: TypeAlias = tuple[Data, Data] | tuple[Data, Data, Data]


class Taught(NamedTuple):
    rows: Sample | None
    table_uses: str = ""  # If `train_on` was a finished table, what its rows served for.


def read_taught(
    train_on: TrainOn | None, reviewed: GivenRows | None, reader: RowReader, fair: Sample
) -> Taught:
    """The rows of `train_on`, and the `reviewed` ones of the table that the fair rows came from."""
    taught = Taught(None) if train_on is None else _read_train_on(train_on, reader, fair)
    reviews = None if reviewed is None else _read_reviewed(reviewed, reader, fair)
    if reviews is None:
        return taught
    if taught.rows is not None:
        reviews = joined(reviews, taught.rows, reader.schema.is_scores)
    return Taught(reviews, taught.table_uses)


def _read_reviewed(reviewed: GivenRows, reader: RowReader, fair: Sample) -> Sample | None:
    """These are other rows of the same table, so scores like a fair row's are no sign of a copy."""
    groups = reviewed.beside["groups"]
    X, Y = later_tables(reader.schema, reviewed.X, reviewed.Y, (), [groups])
    rows = reader.read_sample(X, Y, groups=groups)
    refuse_shared_identifiers(fair.identifiers, rows.identifiers)
    weights = reviewed.beside["sample_weight"]
    if weights is not None:
        rows = attrs.evolve(rows, weights=np.asarray(weights, dtype=np.float64))

    is_scores = reader.schema.is_scores
    is_failed = failed_rows(rows.inputs, is_scores)
    if is_failed is not None and is_failed.all():
        return None
    return attrs.evolve(rows.scored(is_scores), strata=None)


@contextmanager
def errors_naming_train_on() -> Iterator[None]:
    """A message speaks of X and Y, which the other rows have too, so say whose they are."""
    try:
        yield
    except ValueError as error:
        error.args = (f"In {option('train_on')}: {error}",)
        raise


def _read_train_on(train_on: TrainOn, reader: RowReader, fair: Sample) -> Taught:
    """The rows of `train_on`, read as later rows are, and checked against the fair ones."""
    if not isinstance(train_on, tuple | list) or len(train_on) not in (2, 3):
        raise ValueError(
            "train_on must be a pair (X, Y) of scores and true labels, or (X, Y, groups)."
        )
    X, Y = train_on[:2]
    groups = train_on[2] if len(train_on) == 3 else None
    if parted(X).features is not None and fair.features is None:
        raise ValueError(
            f"The rows of {option('train_on')} have features, and the others have none. Give them "
            "for both, or for neither."
        )
    with errors_naming_train_on():
        given = GivenRows.of(X, Y, reader.schema.labels, groups=groups).by_people()
        groups = given.beside["groups"]
        X, Y = later_tables(reader.schema, given.X, given.Y, (), [groups], only_teach=True)
        taught = reader.read_sample(X, Y, groups=groups)
        if reader.schema.is_scores:
            refuse_two_scales(fair.X, taught.X)

    if fair.groups and not taught.groups:
        raise GuaranteeError(
            f"The rows have groups, and those of {option('train_on')} have none, so one group "
            "could both teach the scorer and test it. Give theirs too: in a column of the same "
            "name, or in Python as train_on=(X, Y, groups)."
        )
    if taught.groups and not fair.groups:
        raise ValueError(
            f"The rows of {option('train_on')} have groups, and the others have none. Pass "
            f"{option('groups')} too."
        )
    # Rows that the model failed on all look alike, and teach nothing.
    is_scores = reader.schema.is_scores
    taught = taught.scored(is_scores)
    refuse_overlap(fair, taught, is_scores)
    return Taught(taught, given.roles.uses_in_training() if given.roles else "")
