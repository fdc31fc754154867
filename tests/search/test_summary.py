import numpy as np
import pytest

from labelsure import ConformalClassifier, SearchWarning
from samples import ScanOnly, precomputed


def test_a_region_too_large_to_list_is_summarised_exactly():
    P = np.array([[0.5] * 100 + [1.0] * 3 + [0.0] * 2] * 20)
    Y = P > 0.5
    Y[:, 0] = True
    P[:, 0] = 0.6  # Every calibration row errs by 0.4 here, so only a 1 conforms.
    model = ConformalClassifier(
        "precomputed", "euclidean", calibration_size=0.5, search_budget=10**6
    )
    regions = model.fit(P, Y).predict_regions(P[:2], 0.2)
    summary = regions.summary()
    assert not regions.complete.any()
    assert summary.complete.all()
    assert np.flatnonzero(summary.always[0]).tolist() == [0, 100, 101, 102]
    assert np.flatnonzero(summary.never[0]).tolist() == [103, 104]


def test_a_cut_summary_warns_and_claims_only_what_is_true():
    model, P, _ = precomputed(n_labels=16)
    truth = model.predict_regions(P, 0.7).summary()
    with pytest.warns(SearchWarning, match="not proved"):
        cut = model.set_params(search_budget=1).predict_regions(P, 0.7).summary()
    for claimed, true in (cut.always, truth.always), (cut.never, truth.never):
        nonempty = model.set_params(search_budget=10**8).predict_regions(P, 0.7).sizes > 0
        assert (claimed <= true)[nonempty].all()
        assert np.array_equal(claimed[cut.complete], true[cut.complete])


def test_the_scan_gives_the_same_summary():
    walked, scanned = (
        model.predict_regions(P, 0.5).summary()
        for model, P, _ in (
            precomputed(measure, calibration_size=0.25)
            for measure in ("euclidean", ScanOnly("euclidean"))
        )
    )
    assert walked.always.any()
    assert np.array_equal([walked.always, walked.never], [scanned.always, scanned.never])
