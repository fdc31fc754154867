"""The compiled loops of `stream_ranks.py` and `martingale.py`, whose docstrings have the formulas.

They are apart because the compiler is slow to import, and opening any model imports those two.
Each inner loop has a fixed length, which lets the processor take several of its steps at once.
"""

import numpy as np

from labelsure._runtime.compiling import kernel
from labelsure._tables.shapes import Floats, Ints

# It prevents overflow. To give up capital can only make an alarm less likely.
_MOST_CAPITAL = 1e200


@kernel
def n_edges_below(edges: Floats, values: Floats) -> Ints:
    """Each value's bin. The edges are so few that to compare all is faster than to bisect."""
    n_rows, n_summaries = values.shape
    bins = np.empty((n_rows, n_summaries), dtype=np.int64)
    for row in range(n_rows):
        for summary in range(n_summaries):
            value = values[row, summary]
            n_below = 0
            for edge in range(edges.shape[1]):
                n_below += edges[summary, edge] < value
            bins[row, summary] = n_below
    return bins


@kernel
def rank_in_turn(bins: Ints, draws: Floats, counts: Ints) -> Floats:
    """The p-value of each row among the counted ones. It is then added to `counts`, in place."""
    n_rows, n_summaries = bins.shape
    n_before = counts[0].sum()
    p_values = np.empty((n_rows, n_summaries))
    for row in range(n_rows):
        for summary in range(n_summaries):
            place = bins[row, summary]
            below = 0
            for other_place in range(counts.shape[1]):
                count = counts[summary, other_place]
                if other_place < place:
                    below += count

            tied = counts[summary, place]
            rank = below + draws[row, summary] * (tied + 1)
            p_values[row, summary] = rank / (n_before + row + 1)
            counts[summary, place] += 1
    return p_values


@kernel
def bet_in_turn(
    factors: Floats,
    stakes: Floats,
    row_numbers: Ints,
    capital: Floats,
    best_growth: Floats,
    best_starts: Ints,
) -> Floats:
    """The mean capital of the bets after each row. The last three arrays are updated in place.

    It goes row by row, so that no split into batches can change the result.
    """
    n_rows, n_summaries, n_bets = factors.shape
    # One long loop over the bets of all summaries is several times faster than many short ones.
    flat_factors = factors.reshape(n_rows, n_summaries * n_bets)
    flat_capital = capital.reshape(-1)
    flat_growth = best_growth.reshape(-1)
    flat_starts = best_starts.reshape(-1)

    mean_capital = np.empty((n_rows, n_summaries))
    for row in range(n_rows):
        stake = stakes[row]
        number = row_numbers[row]
        for bet in range(n_summaries * n_bets):
            factor = flat_factors[row, bet]
            flat_capital[bet] = factor * min(flat_capital[bet] + stake, _MOST_CAPITAL)

            # Once the best stake has gained nothing, one that starts here is as good.
            growth = flat_growth[bet]
            start = flat_starts[bet]
            flat_starts[bet] = number if growth <= 1 else start
            flat_growth[bet] = factor * min(max(growth, 1.0), _MOST_CAPITAL)

        for summary in range(n_summaries):
            total = 0.0
            for bet in range(n_bets):
                total += capital[summary, bet]
            mean_capital[row, summary] = total / n_bets
    return mean_capital
