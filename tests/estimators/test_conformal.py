import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from labelsure import ConformalClassifier, GuaranteeWarning, metrics
from samples import as_set, precomputed, problem, sparse_problem, standard_protocol


def test_p_values_follow_the_definition():
    _, Y, P = problem(150)
    model = ConformalClassifier("precomputed", "euclidean", calibration_size=0)
    model.fit(P[:50], Y[:50]).calibrate(P[120:], Y[120:]).calibrate(P[50:100], Y[50:100])
    scores = np.sqrt(((Y - P) ** 2).sum(axis=1))
    expected = [((scores[50:100] >= score).sum() + 1) / 51 for score in scores]
    assert model.p_value(P, Y).tolist() == expected


def test_confidence_and_credibility_come_from_the_two_largest_p_values():
    model, P, _ = precomputed()
    table = np.sort(model.p_value_table(P))
    assert model.credibility(P).tolist() == table[:, -1].tolist()
    assert model.confidence(P).tolist() == (1 - table[:, -2]).tolist()
    assert model.p_value(P, model.predict(P)).tolist() == table[:, -1].tolist()


def test_errors_say_which_call_comes_first():
    _, Y, P = problem()
    model = ConformalClassifier("precomputed", "euclidean", calibration_size=0)
    with pytest.raises(NotFittedError, match=r"Call fit\(X, Y\) first"):
        model.calibrate(P, Y)
    assert np.array_equal(model.fit(P, Y).predict(P), P > 0.5)
    with pytest.raises(NotFittedError, match=r"Call calibrate\(X, Y\) first"):
        model.predict_regions(P)


def test_a_refit_drops_the_calibration_and_a_failed_one_keeps_the_model():
    model, P, Y = precomputed()
    regions, before = model.predict_regions(P), model.p_value(P, Y)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.fit(P[:, :2] + 1, Y[:, :2])
    assert model.p_value(P, Y).tolist() == before.tolist()
    model.set_params(calibration_size=0).fit(P, Y)
    with pytest.raises(NotFittedError):
        model.p_value(P, Y)
    assert regions.contains(Y).tolist() == (before > 0.1).tolist()


@pytest.mark.parametrize(
    "bad", [{"calibration_size": 1}, {"cv": 1}, {"search_budget": 0}, {"measure__shrinkage": 2}]
)
def test_bad_parameters_are_refused_in_fit(bad):
    _, Y, P = problem()
    model = ConformalClassifier("precomputed", "mahalanobis").set_params(**bad)
    with pytest.raises(ValueError, match=next(iter(bad)).split("__")[-1] + " must be"):
        model.fit(P, Y)


def test_rows_one_by_one_get_the_answers_of_the_batch():
    _, Y, P = problem(100, 6)
    P[:, 1], Y[:, 1] = P[:, 0], Y[:, 0]
    model = ConformalClassifier("precomputed", random_state=0).fit(P, Y)
    regions, p_values = model.predict_regions(P, 0.2), model.p_value(P, Y)
    for row in range(100):
        assert model.p_value(P[[row]], Y[[row]])[0] == p_values[row]
        assert np.array_equal(model.predict_regions(P[[row]], 0.2)[0], regions[row])


def test_a_seed_repeats_the_result_whatever_n_jobs_and_spares_the_global_generator():
    X, Y, _ = problem(120)
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    one, two, unseeded = (
        ConformalClassifier(RandomForestClassifier(5), n_jobs=n_jobs, random_state=seed).fit(X, Y)
        for n_jobs, seed in [(1, 3), (2, 3), (1, None)]
    )
    assert np.array_equal(one.p_value_table(X), two.p_value_table(X))
    assert all(map(np.array_equal, one.predict_regions(X), two.predict_regions(X)))
    assert not np.array_equal(one.p_value_table(X), unseeded.p_value_table(X))
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_more_labels_than_rows():
    P, Y = sparse_problem(70, 100)
    model = ConformalClassifier("precomputed", "mahalanobis", random_state=0).fit(P[:60], Y[:60])
    regions = model.predict_regions(P[60:], 0.5)
    listed = [tuple(y) in as_set(region) for y, region in zip(Y[60:], regions, strict=True)]
    assert regions.complete.all()
    assert any(listed)
    assert regions.contains(Y[60:]).tolist() == listed


def test_a_label_first_seen_in_calibration_is_scored_like_any_other():
    _, Y, P = problem()
    Y[:100, 0] = 0
    model = ConformalClassifier("precomputed", calibration_size=0).fit(P[:100], Y[:100])
    p_values = model.calibrate(P[100:], Y[100:]).p_value(P[100:], Y[100:])
    assert sorted(p_values) == [rank / 101 for rank in range(2, 102)]


def test_a_pickle_works_in_a_new_process(tmp_path):
    model, P, Y = precomputed(label_space="observed")
    (tmp_path / "model").write_bytes(pickle.dumps((model, P, Y)))
    code = (
        "import pickle; m, P, Y = pickle.load(open('model', 'rb')); print(m.p_value(P, Y).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.strip() == str(model.p_value(P, Y).tolist())


def test_grid_search_reaches_into_a_named_measure_inside_a_pipeline():
    X, Y, _ = problem()
    model = ConformalClassifier(LogisticRegression(), "mahalanobis", cv=None, random_state=0)
    grid = {
        "conformalclassifier__measure__shrinkage": [0.3],
        "conformalclassifier__estimator__C": [2],
    }
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(), model), grid, scoring="f1_micro", cv=2
    )
    best = search.fit(X, Y).best_estimator_[-1]
    assert search.best_score_ > 0.5
    assert (best.measure_.shrinkage, best.estimator.C) == (0.3, 2)
    assert (model.measure, model.estimator.C) == ("mahalanobis", 1)
    assert not hasattr(clone(best), "measure_")


@pytest.mark.parametrize(("measure", "size"), [("mahalanobis", 429), ("euclidean", 2030)])
def test_yeast_on_the_standard_protocol(data_folder, measure, size):
    sizes, covered = [], []
    for seed in range(5):
        model, P, Y = standard_protocol(data_folder, "yeast", measure, seed)
        regions = model.predict_regions(P, significance=0.1)
        sizes.append(metrics.n_criterion(regions))
        covered.append(metrics.coverage(regions, Y))
    assert np.mean(sizes) == pytest.approx(size, rel=0.01)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("method", ["p_value_table", "predict_best", "credibility"])
def test_p_values_for_an_unseen_stratum_come_with_a_warning(method):
    _, Y, P = problem()
    model = ConformalClassifier("precomputed", "euclidean").fit(P, Y, strata=np.ones(len(Y)))
    with pytest.warns(GuaranteeWarning, match="are 0 in stratum '2', so"):
        getattr(model, method)(P[:2], strata=["1.0", "2.0"])


def test_a_label_space_that_leaves_out_nearly_the_level_warns():
    _, Y, P = problem(600, 3)
    Y[:, 2] = (np.arange(600) % 12 == 0) & (np.arange(600) >= 300)
    P[:, 2] = 0.05
    model = ConformalClassifier("precomputed", "euclidean", "observed", calibration_size=0)
    model.fit(P[:300], Y[:300]).calibrate(P[300:], Y[300:]).predict_regions(P, 0.2)
    with pytest.warns(GuaranteeWarning, match="25 calibration rows out of 300.*as high as 0.128"):
        model.predict_regions(P, 0.1)
    with pytest.warns(GuaranteeWarning, match="only with a level above that"):
        model.p_value(P, Y)


@pytest.mark.parametrize("stratum", ["unseen", "small"])
def test_smoothing_gives_the_whole_space_where_it_says_so(stratum):
    _, Y, P = problem(300, 3)
    model = ConformalClassifier("precomputed", "euclidean", calibration_size=0, smoothing=True)
    model.fit(P[:100], Y[:100]).calibrate(P[100:], Y[100:], strata=["small"] * 3 + ["large"] * 197)
    with pytest.warns(GuaranteeWarning, match="the whole label space"):
        assert set(model.predict_regions(P, 0.2, strata=[stratum] * 300).sizes) == {8}
