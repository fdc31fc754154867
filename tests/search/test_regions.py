import numpy as np
import pytest

from labelsure import ConformalClassifier, Evidence
from samples import as_set, precomputed, sparse_problem

P = np.array([[0.1, 0.1], [0.9, 0.45], [0.5, 0.5]])


@pytest.fixture
def model():
    """Its threshold at 0.1 is 0.6."""
    model = ConformalClassifier("precomputed", "euclidean", calibration_size=0)
    model.fit(P, P > 0.5, label_names=["cat", "dog"])
    return model.calibrate([[0.2, 0.0]] * 8 + [[0.6, 0.0]], [[0, 0]] * 9)


def test_the_empty_labelset_differs_from_an_empty_region(model):
    regions = model.predict_regions(P, significance=0.1)
    assert [regions.names(row) for row in range(3)] == [[()], [("cat",), ("cat", "dog")], []]
    assert regions.sizes.tolist() == [1, 2, 0]
    assert regions[-1].shape == (0, 2)
    assert repr(regions).splitlines() == [
        "Regions(rows=3, labels=2, significance=0.1)",
        "  row 0: 1 label-set: {}",
        "  row 1: 2 label-sets: {cat} {cat, dog}",
        "  row 2: 0 label-sets",
    ]
    with pytest.raises(IndexError, match="Row 3"):
        regions[3]


def test_the_frame_keeps_empty_regions(model):
    frame = model.predict_regions(P, significance=0.1).to_frame()
    assert frame["row"].tolist() == [0, 1, 1, 2]
    assert frame["labels"].tolist() == [(), ("cat",), ("cat", "dog"), None]
    assert frame["p_value"].tolist()[:3] == [1, 0.2, 0.2]
    assert len(model.predict_regions(P, significance=0.1).to_frame(limit=1)) == 3


def test_keep_best_fills_only_the_empty_regions():
    model, P, _ = precomputed()
    plain, kept = model.predict_regions(P, 0.8), model.predict_regions(P, 0.8, keep_best=True)
    assert 0 in plain.sizes
    assert kept.sizes.tolist() == np.maximum(plain.sizes, 1).tolist()
    assert kept.contains(model.predict(P)).all()


def test_indexing_in_any_order_equals_iterating():
    model, P, _ = precomputed()
    regions = model.predict_regions(P)
    listed = list(regions)
    for row in [*range(30), 7, 3, 4, 5, -1]:
        assert np.array_equal(regions[row], listed[row])
        regions[row][:] = 9  # The caller's copy.


def test_batches_that_fill_their_memory_lose_no_row(monkeypatch):
    model, P, _ = precomputed(n_labels=8, n_jobs=2)
    expected = list(model.predict_regions(P))
    monkeypatch.setattr("labelsure._scoring.search.kernels.launch.HELD_BYTES", 400)
    assert [r.tolist() for r in model.predict_regions(P)] == [r.tolist() for r in expected]


@pytest.mark.parametrize("measure", ["euclidean", "mahalanobis"])
def test_past_64_labels_regions_are_ordered_and_have_no_conforming_neighbour_left_out(measure):
    P, Y = sparse_problem(2003, 130)
    model = ConformalClassifier("precomputed", measure, random_state=0).fit(P[3:], Y[3:])
    regions = model.predict_regions(P[:3], 0.1)
    assert regions.sizes.sum() > 3
    for row, region in enumerate(regions):
        scores = model.measure_.score(Evidence(P[[row] * len(region)]), region)
        assert (np.diff(scores) > -1e-9).all()
        near = np.vstack([region, (region[:50, None] ^ np.eye(130, dtype=int)).reshape(-1, 130)])
        if len(near):
            assert as_set(near[model.p_value(P[[row] * len(near)], near) > 0.1]) == as_set(region)
