"""Steering the level, so that the long-run loss meets its target on any sequence.

With the target e, T rows counted, and at most D rows ever waiting for labels at once,

    mean loss <= e + (c e / rate + (1 - e) D) / T

The level follows the credit, which is the running sum of e - loss. Once that falls to -c e / rate,
the answers are safe, and only the D waiting rows can lower it further. With a given rate, the level
moves in equal steps and c is 1. By default it falls by factors, and c is 3.9.

Source: Gibbs and Candès, 2021, "Adaptive conformal inference under distribution shift".
"""

import math

import attrs

from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats, Ints

# By default, one row's loss moves the level by at most this share of the target.
_RATE_PER_TARGET = 0.07
# The level is 0 where falling by factors would take it to this share of the target. So
# c = -log(0.02).
_LEAST_FACTOR = 0.02
# By default, an easy spell raises the level to at most so many times the target.
_MOST_FACTOR = 5


@stored(
    "online-state", "n_answered", "n_labelled", "n_counted", "delay", "most_waiting", "forfeited",
    lost="total_loss", sizes="total_size",
)  # fmt: skip
@attrs.frozen
class Totals:
    """All that a controller remembers.

    Attributes
    ----------
    n_counted : int
        T, the labelled rows that have a loss. Under recall, a row with no true label has none.
    delay : int
        The usual number of rows from an answer to its labels.
    most_waiting : int
        D, the most rows that ever waited for labels at once.
    forfeited : float
        The credit that was earned past the cap, and does not count.
    """

    n_answered: int = 0
    n_labelled: int = 0
    n_counted: int = 0
    total_loss: float = 0.0
    total_size: int = 0
    delay: int = 1
    most_waiting: int = 0
    forfeited: float = 0.0

    @property
    def n_waiting(self) -> int:
        return self.n_answered - self.n_labelled

    @property
    def mean_loss(self) -> float:
        if not self.n_counted:
            return math.nan
        return self.total_loss / self.n_counted

    @property
    def mean_size(self) -> float:
        if not self.n_labelled:
            return math.nan
        return self.total_size / self.n_labelled


@attrs.frozen
class Steering:
    """The level and the bound that follow from some totals."""

    totals: Totals
    target: float
    given_rate: float | None

    @property
    def rate(self) -> float:
        if self.given_rate is not None:
            return self.given_rate
        # A faster level would overshoot while the labels are on their way.
        return min(_RATE_PER_TARGET * self.target, 1 / self.totals.delay)

    @property
    def credit(self) -> float:
        """How much less than its target has been lost."""
        allowed_loss = self.target * self.totals.n_counted
        return allowed_loss - self.totals.total_loss - self.totals.forfeited

    @property
    def most_credit(self) -> float:
        """The cap, which keeps an easy spell from paying for a long run of bad answers.

        To forfeit credit only lowers the level, so the bound holds as it would without.
        """
        if self.given_rate is not None:
            return (1 - self.target) / self.rate + self.target
        most_factor = min(1 / self.target, _MOST_FACTOR)
        return (most_factor - 1) / _RATE_PER_TARGET

    @property
    def level(self) -> float:
        credit = min(self.credit, self.most_credit)
        relative_change = self.rate * credit / self.target
        if self.given_rate is None and relative_change < 0:
            # A shift multiplies the rate of errors, and answers grow fast near a level of 0.
            relative_change = math.expm1(relative_change) / (1 - _LEAST_FACTOR)
        return self.target * (1 + relative_change)

    @property
    def bound(self) -> float:
        """The right side of the module's inequality, up to 1."""
        if not self.totals.n_counted:
            return 1.0
        c = 1.0
        if self.given_rate is None:
            c = -math.log(_LEAST_FACTOR)
        excess_until_safe = c * self.target / self.rate
        excess_of_waiting = (1 - self.target) * self.totals.most_waiting
        excess = excess_until_safe + excess_of_waiting
        return min(1.0, self.target + excess / self.totals.n_counted)

    def after(self, losses: Floats, sizes: Ints) -> "Steering":
        """With a batch of labels: `sizes` has each labelled row, and `losses` each counted one."""
        totals = self.totals
        n_labelled = len(sizes)
        n_waiting = max(totals.n_waiting, n_labelled)
        # After the first labels, rows that will never get any would look like a growing delay.
        delay = n_labelled if totals.n_labelled else n_waiting
        credit_past_cap = max(0.0, self.credit - self.most_credit)

        totals = attrs.evolve(
            totals,
            n_labelled=totals.n_labelled + n_labelled,
            n_counted=totals.n_counted + len(losses),
            total_loss=totals.total_loss + float(losses.sum()),
            total_size=totals.total_size + int(sizes.sum()),
            delay=max(totals.delay, delay),
            most_waiting=max(totals.most_waiting, n_waiting),
            forfeited=totals.forfeited + credit_past_cap,
        )
        return attrs.evolve(self, totals=totals)
