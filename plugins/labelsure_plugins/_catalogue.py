"""The label-sets that training says something about, and what it says.

A chain cannot express every pattern, such as two labels that go together unless a third is there.
The catalogue lists the commonest label-sets, and those that the chain expects but training never
showed. `_correction` reweights them by their traits.
"""

from typing import NamedTuple

import numpy as np

from labelsure.typing import Floats, Ints
from labelsure_plugins._chain import Chain
from labelsure_plugins._cost_table import CostTable
from labelsure_plugins._labelsets import distinct, locate

N_TRAITS = 8
# Logarithms of ratios are raised to this. Less adds nothing to a sum, and may be subnormal.
NEGLIGIBLE_LOG = -60

# Every row is scored against the whole catalogue, so its size is bounded.
_MOST_LABELSETS = 1500
_MOST_CELLS = 1 << 19
_MOST_NEAR_MISSES = 100
_MOST_NEIGHBOUR_CELLS = 1 << 21
# Neighbours need only be ranked, for which a few rows are enough.
_ROWS_TO_RANK_NEIGHBOURS = 64
# The shapes of three gamma priors, from weak to strong. The correction learns how to mix them.
_PRIOR_COUNTS = (0.05, 0.5, 3)


class Catalogue(NamedTuple):
    """Label-sets with their traits. The names of the fields are those in saved files."""

    labelsets: Ints  # (m, d), sorted as `locate` needs them
    traits: Floats  # (m, N_TRAITS): how the count of each compares with what the chain expects

    @classmethod
    def of(cls, chain: Chain, sample_intercepts: Floats, Y: Ints) -> "Catalogue":
        """The catalogue of the label-sets Y, given the chain's intercepts for some of the rows."""
        n_rows, n_labels = Y.shape
        seen, seen_counts = distinct(Y)
        n_common = min(_MOST_LABELSETS, max(1, _MOST_CELLS // n_labels))
        commonest = seen[_largest_first(seen_counts)[:n_common]]
        near_misses = _near_misses(chain, sample_intercepts, commonest, seen)
        labelsets, _ = distinct(np.vstack([commonest, near_misses]))

        positions = locate(seen, labelsets)
        counts = np.where(positions >= 0, seen_counts[positions], 0)
        log_expected = _log_expected_counts(chain, sample_intercepts, labelsets)
        log_expected += np.log(n_rows / len(sample_intercepts))
        return cls(labelsets, _traits(counts, log_expected))


def _traits(counts: Ints, log_expected: Floats) -> Floats:
    constant = np.ones(len(counts))
    is_unseen = counts == 0
    is_seen_once = counts == 1
    traits = [constant, is_unseen, is_seen_once, log_expected, is_seen_once * log_expected]

    # If a count is Poisson with the mean r * expected, and r has a gamma prior with the mean 1
    # and the shape k, then the posterior mean of r is (count + k) / (expected + k).
    expected = np.exp(log_expected)
    for prior_count in _PRIOR_COUNTS:
        ratio = (counts + prior_count) / (expected + prior_count)
        traits.append(np.log(ratio))
    return np.column_stack(traits)


def _log_expected_counts(chain: Chain, intercepts: Floats, labelsets: Ints) -> Floats:
    """(m,): the log of the sum, over the rows, of each label-set's probability."""
    costs = CostTable(chain.parents, labelsets).of(intercepts)
    least_costs = costs.min(axis=0)
    log_ratios = np.maximum(least_costs - costs, NEGLIGIBLE_LOG)
    totals = np.exp(log_ratios).sum(axis=0)
    return np.asarray(np.log(totals) - least_costs)


def _near_misses(chain: Chain, intercepts: Floats, commonest: Ints, seen: Ints) -> Ints:
    """The likeliest label-sets that differ from a common one in one label, and were never seen."""
    n_labels = seen.shape[1]
    n_centres = min(_MOST_NEAR_MISSES, _MOST_NEIGHBOUR_CELLS // n_labels**2)
    centres = commonest[: max(1, n_centres)]
    flipped = centres[:, None] ^ np.eye(n_labels, dtype=np.int8)
    neighbours, _ = distinct(flipped.reshape(-1, n_labels))

    unseen = neighbours[locate(seen, neighbours) < 0]
    if len(unseen) == 0:
        return unseen
    log_expected = _log_expected_counts(chain, intercepts[:_ROWS_TO_RANK_NEIGHBOURS], unseen)
    return unseen[_largest_first(log_expected)[:_MOST_NEAR_MISSES]]


def _largest_first(values: Floats | Ints) -> Ints:
    return np.argsort(-values, kind="stable")
