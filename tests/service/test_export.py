"""An exported graph gives the answers of its policy, on every row."""

import json

import numpy as np
import onnxruntime as runtime
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from labelsure import (
    ConformalClassifier,
    GuaranteeWarning,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    save,
)
from labelsure._cli.main import main
from labelsure_plugins import Hierarchy, Stacked
from samples import Lookup, fair_scores

pytestmark = pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")

NAMES, PARENTS = list("abcd"), {"a": "b", "b": "top", "c": ["mid", "b"], "d": "mid", "mid": "top"}
MODELS = [
    SelectiveClassifier(),
    SelectiveClassifier(tolerance=2),
    SelectiveClassifier(tolerance=1, empty_only=True),
    VerdictClassifier(),
    VerdictClassifier(guarantee="per-label"),
    RiskController(),
    RiskController(risk="precision"),
    RiskController(per_label=True),
    RiskController(risk="precision", per_label=True),
]
PRECISIONS = [
    lambda P: P,
    lambda P: P.round(1),
    lambda P: np.round(4 * P) / 4,
    lambda P: P.astype(np.float16),
    lambda P: P.astype(np.float32),
    lambda P: P.astype(np.float32) ** 6,
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("export") / "model.onnx"


def exported(policy, path):
    policy.to_onnx(path)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(path, options)


def assert_same(policy, path, P, strata=None, texts=None):
    session, single = exported(policy, path), P.astype(np.float32)
    feed = {"probabilities": single} | ({} if strata is None else {"strata": texts})
    found = dict(
        zip((own.name for own in session.get_outputs()), session.run(None, feed), strict=True)
    )
    is_trained = policy.model.estimator != "precomputed"
    frame = policy.predict(P if is_trained else single, strata=strata)
    assert np.array_equal(found["labels"], frame[list(policy.model.label_names_)])
    if "selected" in frame:
        assert np.array_equal(found["selected"], frame["selected"])
        rtol, atol = (1e-3, 1e-5) if is_trained else (1e-10, 1e-13)
        np.testing.assert_allclose(found["doubt"], frame["doubt"], rtol=rtol, atol=atol)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=6, phases=[Phase.generate], deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_the_graph_answers_as_the_model_does(path, model, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    P, Y = fair_scores(900, seed=(seed := data.draw(st.integers(0, 99))))
    P, is_selection = one_of(*PRECISIONS)(P), isinstance(model, SelectiveClassifier)
    model = clone(model).set_params(
        estimator=one_of("precomputed", Lookup()),
        label_space=one_of(None, Hierarchy(PARENTS)),
        recalibrator=one_of(None, None, "stacked"),
        calibration_size=0.6,
        random_state=0,
    )
    if model.label_space and model.estimator != "precomputed":
        model.estimator = "precomputed"
    is_nested = not is_selection and getattr(model, "risk", "") != "precision"
    width = one_of(0, 1, 2) if is_nested else one_of(0, 1)
    if is_nested:
        model.set_params(difficulty_bands=one_of(None, 3), cross_strata=width < 2)
    strata = np.random.default_rng(seed).choice(["x", "é"], (len(Y), width)).astype(object)
    model.fit(P, Y, label_names=NAMES, strata=strata if width else None)
    has_budget = is_selection and not model.tolerance and one_of(False, True)
    policy = Policy(model, review=0.3) if has_budget else Policy(model, one_of(0.05, 0.2, 0.4))
    P = np.vstack([P[:800], fair_scores(100, seed=100)[0]])
    strata[:20, :1] = "never seen"
    texts = np.array(["column 1 ", "column 2 "], object) + strata if width == 2 else strata.ravel()
    assert_same(policy, path, P, strata if width else None, texts)


@pytest.mark.parametrize("name", ["coco", "chestxray", "ptbxl"])
def test_the_outputs_of_real_models(data_folder, path, name):
    data = np.load(data_folder / "arrays" / f"{name}.npz")
    P, Y = data["P"][:2000], data["Y"][:2000]
    for model in clone(MODELS[0]).set_params(recalibrator="stacked"), *MODELS[3:5], MODELS[6]:
        model = clone(model).set_params(estimator="precomputed", random_state=0)
        assert_same(Policy(model.fit(P[:800], Y[:800]), 0.2), path, P)


def fitted(model):
    P, Y = fair_scores(600)
    model.set_params(estimator="precomputed", random_state=0)
    return model.fit(P**0.2, Y, label_names=NAMES)


def test_a_recalibrator_that_has_learnt_is_in_the_graph(path):
    model = fitted(SelectiveClassifier(recalibrator="stacked", label_space=Hierarchy(PARENTS)))
    assert model.source_.recalibrator.classifier.context_ is not None
    assert_same(Policy(model, 0.3), path, fair_scores(500, seed=1)[0] ** 0.2)


@pytest.mark.parametrize("model", [*MODELS, RiskController(risk="false-positives")], ids=repr)
@pytest.mark.parametrize("n_trees", [7, 10])
def test_the_ties_of_a_trained_classifier_survive_float32(path, model, n_trees):
    P, Y = fair_scores(1500)
    votes = np.round(P * n_trees) / n_trees
    model = clone(model).set_params(estimator=Lookup(), calibration_size=0.9, random_state=0)
    model.fit(votes, Y)
    for level in 0.1, 0.3:
        assert_same(Policy(model, level), path, votes)


def test_many_labels_need_no_table_of_all_pairs(path):
    rng = np.random.default_rng(0)
    P = rng.beta(0.2, 0.6, (500, 300)).astype(np.float32)
    model = RiskController("precomputed", recalibrator="stacked", random_state=0)
    assert_same(Policy(model.fit(P**0.2, rng.random(P.shape) < P)), path, P**0.2)
    assert model.source_.recalibrator.classifier.context_ is not None
    assert path.stat().st_size < 8 * 300**2


def test_a_trained_classifier_in_a_hierarchy(path):
    P, Y = fair_scores(900)
    model = VerdictClassifier(LogisticRegression(), label_space=Hierarchy(PARENTS), random_state=0)
    policy = Policy(model.fit(P, Y, label_names=NAMES), 0.2)
    own = model.classifier_.predict_proba(P).astype(np.float32)
    [labels] = exported(policy, path).run(None, {"probabilities": own})
    assert np.array_equal(labels, policy.predict(P)[list(model.label_names_)])


def test_a_graph_that_selects_no_row_comes_with_a_warning(path):
    with pytest.warns(GuaranteeWarning, match="selects no row"):
        Policy(fitted(SelectiveClassifier()), 0.001).to_onnx(path)


class Halved(Stacked):
    def predict_proba(self, X):
        return super().predict_proba(X) / 2


@pytest.mark.parametrize(
    ("model", "part"),
    [
        (ConformalClassifier(measure="euclidean"), "regions"),
        (SelectiveClassifier(measure="euclidean"), "measure"),
        (SelectiveClassifier(confidence=None), "confidence=None"),
        (RiskController(recalibrator=Halved()), "Halved"),
    ],
)
def test_a_refusal_names_the_part(tmp_path, model, part):
    with pytest.raises(ValueError, match=part):
        Policy(fitted(model)).to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", [np.nan, -0.5, 3])
def test_the_graph_refuses_what_is_no_probability(path, value):
    session = exported(Policy(fitted(RiskController())), path)
    with pytest.raises(Exception, match="must be from 0 to 1"):
        session.run(None, {"probabilities": np.float32([[0.1, value, 0, 1]])})


def test_the_metadata_has_a_level_per_label(path):
    levels = pd.Series([0.1, 0.2, 0.3, 0.4], NAMES)
    session = exported(Policy(fitted(RiskController(per_label=True)), levels), path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["significance"]) == dict(levels)


def test_the_promise_in_the_metadata_has_its_conditions(path):
    P, Y = fair_scores(600)
    model = RiskController("precomputed", recalibrator="stacked", calibration_size="out-of-fold")
    session = exported(Policy(model.fit(P, Y, groups=np.arange(600) // 2)), path)
    promise = session.get_modelmeta().custom_metadata_map["promise"]
    assert "approximate" in promise
    assert "Each group counts once" in promise


def test_the_command_needs_one_level(tmp_path, path, capsys):
    model, file = fitted(RiskController(label_space=Hierarchy(PARENTS))), tmp_path / "m.labelsure"
    command = ["export", str(file), "-o", str(path)]
    save(model, file)
    assert main(command) == 1
    assert "no level" in capsys.readouterr().err
    assert main([*command, "--significance", "0.2"]) == 0
    metadata = runtime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["input_labels"]) == NAMES
    assert json.loads(metadata["label_names"]) == list(model.label_names_)
    assert metadata["significance"] == "0.2"
    assert "80%" in metadata["promise"]
    save(Policy(model, 0.2), file)
    assert main(command) == 0
    assert main([*command, "--significance", "0.1"]) == 1
    assert "its own level" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "caveat"),
    [
        ({"calibration_size": "out-of-fold", "difficulty_bands": 2}, "approximate"),
        ({"missing_labels": "ignore"}, "Only tested labels count"),
    ],
)
def test_the_promise_ships_with_its_caveats(tmp_path, path, capsys, options, caveat):
    P = np.random.default_rng(0).random((200, 3))
    save(Policy(RiskController("precomputed", **options).fit(P, P > 0.4)), tmp_path / "m")
    assert main(["export", str(tmp_path / "m"), "-o", str(path)]) == 0
    assert caveat in capsys.readouterr().out
    assert caveat in runtime.InferenceSession(path).get_modelmeta().custom_metadata_map["promise"]


def test_a_policy_renewed_on_hard_rows_is_not_exported_in_silence(path):
    rng = np.random.default_rng(0)
    P, hard = rng.beta(0.1, 0.2, (2000, 3)), rng.uniform(0.3, 0.7, (300, 3))
    policy = Policy(RiskController("precomputed").fit(P, rng.random(P.shape) < P))
    policy.calibrate(hard, rng.random(hard.shape) < hard)
    with pytest.warns(GuaranteeWarning, match="no fair sample"):
        session = exported(policy, path)
    assert "may not hold" in session.get_modelmeta().custom_metadata_map["promise"]
