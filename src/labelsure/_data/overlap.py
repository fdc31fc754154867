"""Refusing rows that would both teach a scorer and test it.

A scorer does better on a row that it has learnt from, so a test on such rows passes too easily.
"""

from typing import NoReturn

import numpy as np
import pandas as pd

from labelsure._data.fingerprints import RowFingerprints, row_digests
from labelsure._data.joining import scores_in_order
from labelsure._data.pairing import may_be_positions
from labelsure._data.sample import Sample
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Bools, Data, Ints

# A count of coincidences is about Poisson, and is hardly ever so far above its mean.
_STANDARD_ERRORS = 5


def refuse_overlap(fair: Sample, taught: Sample, is_scores: bool = True) -> None:
    """Refuse rows of `train_on` that stand among the fair rows too, or whose groups do."""
    refuse_shared_identifiers(fair.identifiers, taught.identifiers)
    _refuse_shared_groups(fair, taught)
    positions = taught.positions
    if is_scores:
        _refuse_shared_content(scores_in_order(fair), scores_in_order(taught), positions, "scores")
    else:
        _refuse_shared_content(fair.X, taught.X, positions, "input")
    if fair.features is not None:
        _refuse_shared_content(fair.features, taught.features, positions, "features")


def refuse_shared_identifiers(fair: pd.Index | None, taught: pd.Index | None) -> None:
    if fair is None or taught is None or _may_only_count(fair) or _may_only_count(taught):
        return
    # One reader may have taken as text what another took as numbers.
    known = {str(identifier) for identifier in fair.dropna().tolist()}
    identifiers = taught.tolist()
    is_shared = np.array([str(identifier) in known for identifier in identifiers])
    if is_shared.any():
        example = identifiers[int(is_shared.argmax())]
        _refuse(is_shared, f"have an identifier that the other rows have too, such as {example!r}")


def _may_only_count(index: pd.Index) -> bool:
    """Whether it may be what pandas numbers rows with, also after a trip through a CSV file."""
    if may_be_positions(index):
        return True
    return index.name is None and all(str(identifier).isdecimal() for identifier in index)


def _refuse_shared_groups(fair: Sample, taught: Sample) -> None:
    if fair.groups is None or taught.groups is None:
        return
    groups = taught.groups.spelt_as(set(fair.groups.names))
    is_shared = pd.Index(groups.names).isin(fair.groups.names)[groups.index]
    if is_shared.any():
        example = groups.names[groups.index[is_shared.argmax()]]
        _refuse(is_shared, f"are in a group that the other rows have too, such as {example!r}")


def _refuse_shared_content(fair: Data, taught: Data, positions: Ints, content: str) -> None:
    fair_digests = row_digests(fair)
    taught_digests = row_digests(taught)
    is_shared = np.isin(taught_digests, fair_digests)
    if not is_shared.any():
        return

    # Coarse scores have few rare rows. There a copy shows in how often each row occurs.
    fingerprints = RowFingerprints.of(fair_digests, groups=None, learnt=True)
    is_copy = fingerprints.reused(taught_digests, groups=None) is not None
    if is_copy or _share_too_many_rare_rows(fair_digests, taught_digests):
        example = positions[is_shared.argmax()]
        _refuse(
            is_shared, f"have the very {content} of one of the other rows, as row {example} has"
        )


def _share_too_many_rare_rows(first: Ints, other: Ints) -> bool:
    """Whether more digests occur just once in each sample than ties between items explain.

    By the Cauchy-Schwarz inequality, independent samples expect at most 2 sqrt(a b) of them, where
    a and b count the digests that occur twice within each. That holds however each was chosen.
    """
    first_values, first_counts = np.unique(first, return_counts=True)
    other_values, other_counts = np.unique(other, return_counts=True)
    n_shared = np.isin(first_values[first_counts == 1], other_values[other_counts == 1]).sum()
    if first_counts.max() == 1 and other_counts.max() == 1:
        return bool(n_shared > 0)

    # One more of each, since a sample may show no pair by luck.
    first_pairs = np.sum(first_counts == 2) + 1
    other_pairs = np.sum(other_counts == 2) + 1
    by_chance = 2 * np.sqrt(first_pairs * other_pairs)
    return bool(n_shared > by_chance + _STANDARD_ERRORS * np.sqrt(by_chance))


def _refuse(is_shared: Bools, sign: str) -> NoReturn:
    raise GuaranteeError(
        f"Some rows stand in both samples: {is_shared.sum():,} of the {len(is_shared):,} rows of "
        f"{option('train_on')} {sign}. What has taught the scorer cannot test it, so leave those "
        f"out of {option('train_on')}."
    )
