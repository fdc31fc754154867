import numpy as np
import pytest

from labelsure import Members
from labelsure_plugins import RakelAverage, RakelJoint
from samples import every_labelset

# Table 1 of Yang et al.: each member's labels, those of its best label-set, and that p-value.
TABLE_1 = [
    ((1, 3, 7), {1, 3}, 0.95),
    ((1, 4, 6), {1, 4, 6}, 0.86),
    ((1, 2, 7), {2}, 0.93),
    ((2, 4, 6), {2, 6}, 0.89),
    ((3, 5, 6), {3}, 0.98),
    ((2, 6, 7), {7}, 0.91),
    ((3, 5, 6), {5}, 0.69),
    ((1, 2, 4), {1}, 0.79),
    ((2, 3, 5), {3, 5}, 0.94),
]


@pytest.fixture
def members():
    p_values = [np.full((1, 8), 0.05) for _ in TABLE_1]
    for table, (labels, best, p_value) in zip(p_values, TABLE_1, strict=True):
        table[0, sum(1 << bit for bit, label in enumerate(labels) if label in best)] = p_value
    subsets = [[label - 1 for label in labels] for labels, _, _ in TABLE_1]
    return Members(subsets, [1 - table for table in p_values], p_values)


def test_votes_give_table_2(members):
    assert RakelAverage().predict(members).tolist() == [[1, 0, 1, 0, 1, 0, 0]]


def test_p_values_are_the_column_means_of_table_1(members):
    expected = [2.6 / 4, 1.82 / 5, 2.87 / 4, 0.86 / 3, 1.63 / 3, 1.75 / 5, 0.91 / 3]
    assert RakelAverage().label_p_values(members)[0] == pytest.approx(expected)


def test_a_tied_vote_is_no_label():
    members = Members([[0], [0]], [np.array([[0, 1.0]]), np.array([[1, 0.0]])])
    assert RakelAverage().predict(members).tolist() == [[0]]


def test_the_joint_score_recovers_a_known_model():
    """Labels 0 and 2 go together though no member saw both, and the members know nothing."""
    rng, labelsets = np.random.default_rng(0), every_labelset(3)
    costs = labelsets @ [1.0, -0.5, 2.0] - 2.5 * labelsets[:, 0] * labelsets[:, 2]
    Y = rng.choice(labelsets, 20_000, p=np.exp(-costs) / np.exp(-costs).sum())
    members = Members([[0, 1], [1, 2]], list(rng.random((2, 20_000, 4))))
    scores = RakelJoint().fit(members, Y).score(members.take(np.zeros(8, int)), labelsets)
    assert scores - scores[0] == pytest.approx(costs, abs=0.15)
