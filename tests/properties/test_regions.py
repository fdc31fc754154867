"""The guarantee and the search, for every registered measure and for rakel-joint."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from sklearn.frozen import FrozenEstimator

from labelsure import ConformalClassifier, RakelClassifier
from samples import MEASURES, Lookup, ScanOnly, as_set, awkward_rows, every_labelset, levels

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")


def conformal(measure, hide=False, **options):
    measure = ScanOnly(measure) if hide else measure
    return ConformalClassifier(Lookup(), measure, calibration_size=0, random_state=0, **options)


def rakel(size, hide=False, **options):
    joint = ScanOnly("rakel-joint", "aggregator") if hide else "rakel-joint"
    return RakelClassifier(
        FrozenEstimator(Lookup()),
        "rf-proximity" if size == 2 else "mahalanobis",
        joint,
        size,
        4,
        calibration_size=0,
        random_state=0,
        **options,
    )


MODELS = {name: partial(conformal, name) for name in MEASURES}
MODELS |= {f"rakel-joint, k={size}": partial(rakel, size) for size in (2, 3)}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def calibrated(model, P, Y):
    return model.fit(P[:20], Y[:20]).calibrate(P[20:40], Y[20:40])


@every_model
@given(awkward_rows(32), levels)
def test_leaving_each_row_out_misses_at_most_the_level(make, rows, level):
    P, Y = rows
    model = make().fit(P[:20], Y[:20])
    P, Y = P[20:], Y[20:]
    missed = 0
    for row in range(len(Y)):
        model.calibrate(np.delete(P, row, axis=0), np.delete(Y, row, axis=0))
        missed += tuple(Y[row]) not in as_set(model.predict_regions(P[[row]], level)[0])
    assert missed / len(Y) <= level


@every_model
@given(awkward_rows(45), levels, levels)
def test_regions_nest_and_agree_with_counting_contains_and_p_values(make, rows, level, other):
    P, Y = rows  # The calibration rows are queried too, so exact ties occur.
    model = calibrated(make(), P, Y)
    wide, narrow = (model.predict_regions(P, each) for each in sorted([level, other]))
    assert all(as_set(inner) <= as_set(outer) for inner, outer in zip(narrow, wide, strict=True))
    regions, table = wide if level <= other else narrow, model.p_value_table(P)
    candidates = every_labelset(Y.shape[1])
    assert [as_set(region) for region in regions] == [as_set(candidates[p > level]) for p in table]
    assert regions.sizes.tolist() == (table > level).sum(axis=1).tolist()
    p_values = table[np.arange(len(Y)), Y @ (1 << np.arange(Y.shape[1]))]
    assert model.p_value(P, Y).tolist() == p_values.tolist()
    assert regions.contains(Y).tolist() == (p_values > level).tolist()


@every_model
@given(awkward_rows(45, most_labels=7), levels)
def test_the_walk_equals_the_scan(make, rows, level):
    P = rows[0][35:]
    walk, scan = (calibrated(make(hide), *rows) for hide in (False, True))
    for smoothing in False, True:
        for model in walk, scan:
            model.set_params(smoothing=smoothing)
        walked, scanned = walk.predict_regions(P, level), scan.predict_regions(P, level)
        for row in range(len(P)):
            assert as_set(walked[row]) == as_set(scanned[row])
            assert walked.p_values(row).tolist() == scanned.p_values(row).tolist()
        assert np.array_equal(walk.p_value_table(P), scan.p_value_table(P))
        assert np.array_equal(walk.predict_best(P, 3).p_values, scan.predict_best(P, 3).p_values)
