"""Refusing labelled rows in which one item occurs several times.

Every promise counts rows, or groups, as independent evidence. An item that repeats adds none, so a
sample with repeats seems larger than it is. Only identifiers can show a repeat: equal rows with
other identifiers, or with none, may be separate items.
"""

import numpy as np
import pandas as pd

from labelsure._data.fingerprints import row_digests
from labelsure._data.keys import Keys
from labelsure._data.pairing import may_be_positions
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.options import option
from labelsure._tables.shapes import Data, Ints

# A count of coincidences is about Poisson, and is hardly ever so far above another draw of it.
_STANDARD_ERRORS = 5


def refuse_repeats(identifiers: pd.Index, X: Data, groups: Keys | None) -> None:
    """Refuse an identifier that repeats, unless all its rows lie in one group."""
    items = _item_numbers(identifiers)
    units = groups.index if groups else np.arange(len(items))
    if may_be_positions(identifiers):
        # `pd.concat` repeats positions for different items, and resampling for the same item. So a
        # repeat also needs the same input, more often than coarse scores give that by chance.
        inputs = pd.factorize(row_digests(X))[0]
        shuffled_inputs = np.random.default_rng(0).permutation(inputs)
        by_chance = _count_repeats(_crossed(items, shuffled_inputs), units)
        items = _crossed(items, inputs)
        n_allowed = by_chance + _STANDARD_ERRORS * np.sqrt(by_chance + 1)
    else:
        n_allowed = 0
    if _count_repeats(items, units) <= n_allowed:
        return

    first_unit = units[np.unique(items, return_index=True)[1]]
    row = int(np.argmax(units != first_unit[items]))
    example = identifiers[row : row + 1].tolist()[0]
    where = "in more than one group" if groups else "in the labelled rows"
    raise GuaranteeError(
        f"The identifier {example!r} repeats {where}: {len(items):,} rows hold only "
        f"{len(first_unit):,} items, and each repeat would count as new evidence. Keep one row of "
        f"each item, or give {option('groups')} that keep an item's rows together, such as the "
        "identifiers themselves. If the rows are separate items, give each its own identifier."
    )


def _item_numbers(identifiers: pd.Index) -> Ints:
    """From 0. A row whose identifier is missing is an item of its own."""
    numbers, distinct = identifiers.factorize()
    is_missing = numbers < 0
    numbers[is_missing] = len(distinct) + np.arange(is_missing.sum())
    return np.asarray(numbers)


def _crossed(first: Ints, other: Ints) -> Ints:
    """A number from 0 for each distinct pair."""
    pairs = first.astype(np.int64) * (int(other.max()) + 1) + other
    return np.asarray(pd.factorize(pairs)[0])


def _count_repeats(items: Ints, units: Ints) -> int:
    """How often an item occurs in a further unit, beyond its first."""
    return int(_crossed(items, units).max() - items.max())
