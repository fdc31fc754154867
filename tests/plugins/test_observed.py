import numpy as np
import pytest

from labelsure import ConformalClassifier
from samples import as_set

pytestmark = pytest.mark.filterwarnings("ignore:The label space leaves out")
SEEN, UNSEEN = [[0, 1, 0], [1, 0, 0], [0, 0, 1]], [1, 1, 1]
P = np.random.default_rng(0).random((9, 3))


def calibrated(Y):
    model = ConformalClassifier("precomputed", "euclidean", "observed", calibration_size=0)
    return model.fit(P[:3], SEEN).calibrate(P, Y)


def test_a_labelset_outside_has_p_value_zero_and_is_in_no_region():
    model = calibrated(SEEN * 3)
    assert model.candidates().tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert model.p_value_table(P).shape == (9, 3)
    assert model.p_value([[1, 1, 1]], [UNSEEN]).tolist() == [0]
    regions = model.predict_regions(P, 0.1)
    assert not regions.contains([UNSEEN] * 9).any()
    assert set().union(*map(as_set, regions)) == as_set(SEEN)


def test_a_level_out_of_reach_is_refused_with_the_best_one():
    model = calibrated(SEEN * 2 + [SEEN[0], UNSEEN, UNSEEN])
    with pytest.raises(ValueError, match=r"best level that it can give is 0\.3\."):
        model.predict_regions(P, 0.29)
    assert model.p_value_table(P).min() == 0.3
    assert len(model.predict_regions(P, 0.3)) == 9


def test_too_few_rows_are_refused_since_the_whole_space_may_still_miss():
    with pytest.raises(ValueError, match=r"best level that it can give is 0\.1\."):
        calibrated(SEEN * 3).predict_regions(P, 0.05)
