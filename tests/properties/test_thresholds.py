import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsure._calibration.p_values import Calibration
from labelsure._stats.ranks import rows_needed
from samples import levels

scores = st.lists(st.integers(-3, 6).map(float) | st.sampled_from([-np.inf, np.inf]), max_size=30)
TRIALS = np.array([-np.inf, *np.arange(-4, 7, 0.5), np.inf])


@settings(max_examples=100)
@given(scores, levels, st.just(1.0) | st.floats(0, 1))
def test_thresholds_and_p_values_follow_the_definition(scores, level, draw):
    calibration = Calibration(np.array(scores))
    expected = np.array(
        [
            (sum(s > trial for s in scores) + draw * (scores.count(trial) + 1)) / (len(scores) + 1)
            for trial in TRIALS
        ]
    )
    assert calibration.p_values(TRIALS, draw).tolist() == expected.tolist()
    threshold = calibration.thresholds(level, np.array([draw]))[0]
    assert (threshold >= TRIALS).tolist() == (expected > level).tolist()


@given(scores.filter(len), levels)
def test_smoothing_misses_exactly_the_level_on_average(scores, level):
    draws = (np.arange(1000) + 0.5) / 1000
    missed = [
        Calibration(np.delete(scores, row)).p_values(np.full(1000, score), draws) <= level
        for row, score in enumerate(scores)
    ]
    assert abs(np.mean(missed) - level) <= 1e-3


@given(st.floats(1e-4, 0.999) | st.integers(2, 2000).map(lambda n: 1 / n))
def test_rows_needed_is_the_fewest_that_reach_the_level(level):
    rows = rows_needed(level)
    assert 1 / (rows + 1) <= level < 1 / rows
