import pickle

import numpy as np
import pytest
from scipy.optimize import check_grad

from labelsure import ConformalClassifier, Evidence, metrics
from labelsure_plugins import Likelihood
from labelsure_plugins._chain import Chain, Inputs
from labelsure_plugins._chain_fit import ChainProblem
from labelsure_plugins._cost_table import CostTable
from samples import every_labelset, problem, sparse_problem, standard_protocol


@pytest.mark.parametrize("n_rows", [1, 2, 5, 30, 300])
def test_scores_are_minus_the_log_of_a_distribution(n_rows):
    _, Y, P = problem(n_rows + 5, 9)
    P[:, 0], P[-1] = P[:, 0] > 0.5, 1
    measure = Likelihood().fit(Evidence(P[:n_rows]), Y[:n_rows])
    table = measure.score_table(Evidence(P[n_rows:]), every_labelset(9))
    assert np.exp(-table).sum(axis=1) == pytest.approx(1)
    repeated = Evidence(P[[-1] * 512])
    assert measure.score(repeated, every_labelset(9)) == pytest.approx(table[-1], rel=1e-12)


def test_what_scoring_prepares_is_not_pickled_and_does_not_outlive_the_fit():
    _, Y, P = problem(60, 4)
    measure = Likelihood().fit(Evidence(P[:30]), Y[:30])
    before = pickle.dumps(measure)
    measure.score(Evidence(P), Y)
    assert pickle.dumps(measure) == before
    again, fresh = (m.fit(Evidence(P), Y).score(Evidence(P), Y) for m in (measure, Likelihood()))
    assert np.array_equal(again, fresh)


def test_the_chains_gradient_matches_its_loss():
    _, Y, P = problem(30, 3)
    known = np.random.default_rng(0).random(Y.shape) < 0.8
    inputs = Inputs.fit(P, Y * known, known)
    chain = ChainProblem.of(inputs, P, inputs.lift(P), Y * known, known)
    chain = chain._replace(base_logits=chain.base_logits.astype(float))
    theta = np.random.default_rng(0).normal(scale=0.1, size=len(chain.curvature_per_row))
    assert check_grad(lambda t: chain.loss(t)[0], lambda t: chain.loss(t)[1], theta) < 1e-4


@pytest.mark.parametrize(("n_rows", "n_labels", "spread"), [(3, 50, 1), (70, 9, 1), (70, 50, 90)])
def test_the_cost_table_is_the_plain_cost(n_rows, n_labels, spread):
    rng = np.random.default_rng(0)
    chain = Chain(None, None, np.triu(rng.normal(0, spread / 4, (n_labels, n_labels)), 1))
    intercepts, labelsets = (
        rng.uniform(-30, 30, (n_rows, n_labels)),
        rng.integers(2, size=(40, n_labels)),
    )
    plain = [chain.cost(row, labelsets) for row in intercepts]
    np.testing.assert_allclose(
        CostTable(chain.parents, labelsets).of(intercepts), plain, rtol=1e-12
    )


def test_it_is_the_default_and_learns_a_rule_that_no_chain_can_express():
    Y = np.random.default_rng(0).integers(0, 2, (600, 4))
    Y[:, 3] = Y[:, :3].sum(axis=1) % 2
    P = np.full(Y.shape, 0.5)
    model = ConformalClassifier("precomputed", random_state=0).fit(P, Y)
    assert type(model.measure_) is Likelihood
    assert (model.predict_regions(P[:1], 0.05)[0].sum(axis=1) % 2 == 0).all()


def test_it_copes_with_rare_labels_and_few_rows():
    P, Y = sparse_problem(260, 220)
    model = ConformalClassifier("precomputed", random_state=0).fit(P[:60], Y[:60])
    regions = model.predict_regions(P[60:], 0.2)
    assert metrics.n_criterion(regions) < 100
    assert metrics.coverage(regions, Y[60:]) > 0.5


@pytest.mark.parametrize(("name", "rival"), [("yeast", "frequency"), ("medical", "penalized")])
def test_it_beats_its_strongest_rival(data_folder, name, rival):
    def size(measure):
        splits = (standard_protocol(data_folder, name, measure, seed) for seed in range(2))
        return np.mean([metrics.n_criterion(model.predict_regions(P)) for model, P, _ in splits])

    assert size(None) < 0.9 * size(rival)
