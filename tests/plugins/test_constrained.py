import numpy as np
import pytest

from labelsure import ConformalClassifier
from labelsure_plugins import Constrained
from samples import ScanOnly, as_set, every_labelset

NAMES = ("animal", "pet", "cat", "dog", "car", "red")
RULES = {
    "implies": {"cat": "pet", "dog": ["pet"], "pet": "animal"},
    "excludes": [["cat", "dog"], ["animal", "car"]],
}


def allowed(animal, pet, cat, dog, car, red):
    count = animal + pet + cat + dog + car + red
    return cat + dog <= pet <= animal and animal + car <= 1 and 1 <= count <= 3


@pytest.mark.parametrize("measure", ["likelihood", "mahalanobis", ScanOnly("euclidean")])
def test_regions_are_the_conforming_labelsets_that_keep_the_rules(measure):
    rng = np.random.default_rng(0)
    valid = np.array([y for y in every_labelset(6) if allowed(*y)])
    Y, P = rng.choice(valid, 100), rng.random((100, 6))
    model = ConformalClassifier("precomputed", measure, Constrained(1, 3, **RULES), random_state=0)
    model.fit(P, Y, label_names=NAMES)
    assert np.array_equal(model.candidates(), valid)
    assert (model.p_value(P[:64], every_labelset(6)) > 0).tolist() == [
        allowed(*y) for y in every_labelset(6)
    ]
    expected = [as_set(valid[p_values > 0.2]) for p_values in model.p_value_table(P)]
    assert list(map(as_set, model.predict_regions(P, 0.2))) == expected


def test_rules_prune_inside_the_walk():
    """Unpruned, each region would hold all 2**100 label-sets."""
    Y = np.eye(100, dtype=int)
    P = np.full(Y.shape, 0.5)
    model = ConformalClassifier("precomputed", "euclidean", Constrained(max_labels=2)).fit(P, Y)
    regions = model.predict_regions(P[:1], 0.2)
    assert (regions.sizes[0], regions.complete[0]) == (1 + 100 + 4950, True)
    assert model.p_value_table(P[:1]).shape == (1, 5051)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Constrained(3, 2), "contradict.*min_labels=3, with max_labels=2"),
        (Constrained(max_labels=-1), "max_labels must be an integer"),
        (Constrained(max_labels=2, **RULES), "contradict.*'cat' implies.*more than max_labels=2"),
        (
            Constrained(implies=RULES["implies"], excludes=[["cat", "animal"]]),
            r"contradict.*'cat' implies \['animal', 'cat'\], which exclude each other",
        ),
        (Constrained(implies={"cow": "animal"}), "Unknown label 'cow'"),
        (Constrained(excludes=["cat", "dog"]), "excludes must hold groups"),
        (
            Constrained(implies={"cat": "pet"}),
            r"1 training rows.*\['cat', 'car'\].*'cat' implies 'pet'",
        ),
        (Constrained(excludes=[["cat", "car"]]), "'cat' excludes 'car'"),
        (Constrained(max_labels=1), "training rows.*max_labels=1"),
    ],
)
def test_contradictions_and_broken_rows_are_named(space, message):
    with pytest.raises(ValueError, match=message):
        space.fit(np.array([[0, 0, 1, 0, 1, 0]]), NAMES)
