"""The counts along a path, against a plain count."""

import numpy as np

from labelsure._stats.counts import ErrorCounts, Events


def test_a_walk_that_skips_and_turns_back_gives_the_plain_counts():
    rng = np.random.default_rng(0)
    events = Events(rng.integers(7, size=200), rng.integers(13, size=200), rng.random(200))
    plain = np.zeros((12, 7))
    for unit, first_step, amount in zip(*events, strict=True):
        plain[first_step:, unit] += amount

    counts_at = ErrorCounts(events, events, n_units=7, n_steps=12).walk()
    for steps in range(2), range(2, 3), range(6, 10), range(9, 12), range(1, 5), range(1, 5):
        np.testing.assert_allclose(counts_at(steps), [plain[steps]] * 2)
