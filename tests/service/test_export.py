"""An exported graph gives the answers of its policy, on every row."""

import json
from contextlib import suppress

import attrs
import numpy as np
import onnx
import onnxruntime as runtime
import pandas as pd
import pytest
from hypothesis import Phase, given, reject, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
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
    lambda P: np.round(7 * P) / 7,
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
    is_exact = policy.model.source_.rounding is not None
    frame = policy.predict(single if is_exact else P, strata=strata)
    assert np.array_equal(found["labels"], frame[list(policy.model.label_names_)])
    if "selected" in frame:
        assert np.array_equal(found["selected"], frame["selected"])
        rtol, atol = (1e-10, 1e-13) if is_exact else (1e-3, 1e-5)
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
    try:
        policy = Policy(model, review=0.3) if has_budget else Policy(model, one_of(0.05, 0.2, 0.4))
    except GuaranteeError:  # It could only give the safe answer.
        reject()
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
        level = 0.8 if name == "chestxray" and isinstance(model, RiskController) else 0.2
        asked = (
            {"review": 0.5} if isinstance(model, SelectiveClassifier) else {"significance": level}
        )
        assert_same(Policy(model.fit(P[:800], Y[:800]), **asked), path, P)


def fitted(model):
    P, Y = fair_scores(600)
    model.set_params(estimator="precomputed", random_state=0)
    return model.fit(P**0.2, Y, label_names=NAMES)


def test_a_recalibrator_that_has_learnt_is_in_the_graph(path):
    model = fitted(SelectiveClassifier(recalibrator="stacked", label_space=Hierarchy(PARENTS)))
    assert model.source_.recalibrator.classifier.context_ is not None
    # Near 1, rounding a score to float32 moves its logit, so both sides get the rounded scores.
    scores = (fair_scores(500, seed=1)[0] ** 0.2).astype(np.float32).astype(float)
    assert_same(Policy(model, 0.3), path, scores)


ALL_MODELS = [*MODELS, RiskController(risk="false-positives")]


def policies(model, X, Y, **options):
    """At each of several levels that the model can keep."""
    model = clone(model).set_params(calibration_size=0.7, random_state=0, **options)
    model.fit(X, Y, label_names=NAMES)
    asked = [{"significance": level} for level in (0.1, 0.2, 0.4)]
    if isinstance(model, SelectiveClassifier) and not model.empty_only:
        # With a tolerance of 2 in 4 labels, the surest rows have doubts too small for float32.
        asked += [{"review": share} for share in ((0.1,) if model.tolerance else (0.3, 0.7))]
    found = []
    for own in asked:
        with suppress(GuaranteeError):
            found.append(Policy(model, **own))
    assert found
    return found


@pytest.mark.parametrize("model", ALL_MODELS, ids=repr)
@pytest.mark.parametrize(
    ("n_trees", "options"),
    [
        (7, {"estimator": "precomputed"}),
        (7, {"estimator": "precomputed", "label_space": Hierarchy(PARENTS)}),
        (7, {"estimator": "precomputed", "recalibrator": "stacked"}),
        (7, {"estimator": Lookup()}),
        (10, {"estimator": Lookup()}),
    ],
)
def test_tied_votes_survive_float32(path, model, n_trees, options):
    P, Y = fair_scores(1500)
    votes = np.round(P ** (0.4 if "recalibrator" in options else 1) * n_trees) / n_trees
    for policy in policies(model, votes, Y, **options):
        assert_same(policy, path, votes)


def share_that_differs(policy, path, X, scores):
    session, frame = exported(policy, path), policy.predict(X)
    names = ["labels", "selected"] if "selected" in frame else ["labels"]
    found = np.column_stack(session.run(names, {"probabilities": scores.astype(np.float32)}))
    return (found != frame[NAMES + names[1:]].to_numpy(int)).any(axis=1).mean()


@pytest.mark.parametrize("model", ALL_MODELS, ids=repr)
def test_the_votes_of_an_inverted_classifier_survive_float32(path, model):
    P, Y = fair_scores(1500)
    against = np.round(7 - 7 * P) / 7
    for policy in policies(model, 1 - against, Y, estimator=Lookup()):
        policy.model.source_ = attrs.evolve(policy.model.source_, inverted=True)
        assert share_that_differs(policy, path, against, against) == 0


def features_with_copies(n_rows):
    """Naive Bayes counts each copy as new evidence, and so is far too sure."""
    P, Y = fair_scores(n_rows)
    return np.tile(logit(P.clip(0.01, 0.99)), 5), Y


@pytest.mark.parametrize("model", ALL_MODELS, ids=repr)
def test_naive_bayes_gets_its_answers_or_a_refusal_whose_cure_works(tmp_path, path, model):
    X, Y = features_with_copies(6000)
    bayes = OneVsRestClassifier(GaussianNB()).fit(X[:500], Y[:500])
    P, is_cured = bayes.predict_proba(X), False
    for policy in policies(model, P[:1500], Y[:1500], estimator=Lookup()):
        try:
            assert share_that_differs(policy, tmp_path / "model.onnx", P, P) < 0.001
            (tmp_path / "model.onnx").unlink()
        except GuaranteeError:
            is_cured = True
        assert not list(tmp_path.iterdir())
    for cured in (
        policies(model, np.float32(P[:1500]), Y[:1500], estimator="precomputed") * is_cured
    ):
        assert share_that_differs(cured, path, P, P) == 0


@pytest.mark.parametrize("estimator", ["precomputed", Lookup()])
@pytest.mark.parametrize(
    ("model", "asked"),
    [
        (SelectiveClassifier(), {"review": 0.6}),
        (VerdictClassifier(guarantee="per-label"), {"significance": 0.3}),
        (RiskController(), {"significance": 0.5}),
        (RiskController(per_label=True), {"significance": 0.3}),
        (RiskController(difficulty_bands=3), {"significance": 0.02}),
    ],
    ids=repr,
)
def test_scores_that_float32_blurs_are_refused(tmp_path, model, asked, estimator):
    P, Y = fair_scores(1500)
    P = expit(10 * logit(P))
    model = clone(model).set_params(estimator=estimator, calibration_size=0.7, random_state=0)
    with pytest.raises(GuaranteeError, match=r"cannot tell apart.*astype"):
        Policy(model.fit(P, Y), **asked).to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    model.set_params(estimator="precomputed").fit(np.float32(P), Y)
    assert_same(Policy(model, **asked), tmp_path / "model.onnx", P)


def test_one_blurred_label_is_not_lost_among_many(path):
    P, Y = fair_scores(400, n_labels=500)
    P[:, 0] = expit(10 * logit(P[:, 0]))
    P[:, 1:] = np.round(7 * P[:, 1:]) / 7
    with pytest.raises(GuaranteeError, match="cannot tell apart"):
        Policy(VerdictClassifier("precomputed", guarantee="per-label").fit(P, Y), 0.4).to_onnx(path)


@pytest.mark.parametrize(
    "classifier", [OneVsRestClassifier(LogisticRegression()), RandomForestClassifier(7)]
)
@pytest.mark.parametrize("model", [MODELS[0], *MODELS[3:8]], ids=repr)
def test_ordinary_classifiers_are_exported(path, classifier, model):
    X, Y = features_with_copies(3000)
    for policy in policies(model, X[:1500], Y[:1500], estimator=classifier):
        assert share_that_differs(policy, path, X, policy.model.predict_proba(X)) == 0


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


def test_a_stratum_that_selects_no_row_comes_with_a_warning(path):
    P, Y = fair_scores(600)
    model = SelectiveClassifier("precomputed").fit(P, Y, strata=np.arange(600) < 3)
    with pytest.warns(GuaranteeWarning, match="No row can be selected.* in stratum 'True'"):
        Policy(model, 0.3).to_onnx(path)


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
        Policy(fitted(model), 0.5).to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def runners(path):
    for level in runtime.GraphOptimizationLevel.__members__.values():
        options = runtime.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads = level, 1
        yield runtime.InferenceSession(path, options), True
    yield ReferenceEvaluator(str(path)), False


@pytest.mark.parametrize("model", [MODELS[0], MODELS[3], MODELS[5]], ids=repr)
def test_the_graph_refuses_what_is_no_probability(path, model):
    Policy(fitted(clone(model)), 0.4).to_onnx(path)
    for session, names_node in runners(path):
        for n_rows in 0, 1:
            rows = np.float32([[0.1, 0.5, 0, 1]])[:n_rows]
            assert session.run(["labels"], {"probabilities": rows})[0].shape == (n_rows, 4)
        for value in np.inf, -np.inf, -0.5, 3:
            with pytest.raises(Exception, match="must be from 0 to 1" if names_node else "reshape"):
                session.run(None, {"probabilities": np.float32([[0.1, value, 0, 1]])})


@pytest.mark.parametrize("outcome", [False, True])
def test_nan_gets_the_safe_answer_whatever_a_runtime_makes_of_comparing_it(path, outcome):
    def comparison(name, compare):
        def run(self, a, b):
            return (np.where(np.isnan(a) | np.isnan(b), outcome, compare(a, b)),)

        return type(name, (OpRun,), {"op_domain": "", "_run": run})

    Policy(fitted(RiskController())).to_onnx(path)
    ops = [comparison("Greater", np.greater), comparison("LessOrEqual", np.less_equal)]
    session = ReferenceEvaluator(str(path), new_ops=ops)
    [labels] = session.run(None, {"probabilities": np.float32([[0.1, np.nan, 0, 1]])})
    assert labels.tolist() == [[1, 1, 1, 1]]


@pytest.mark.parametrize("width", [1, 2])
def test_the_graph_needs_a_stratum_for_each_row(path, width):
    P, Y = fair_scores(600)
    strata = np.random.default_rng(0).choice(["x", "y"], (600, width)).astype(object)
    model = RiskController("precomputed", cross_strata=width < 2).fit(P, Y, strata=strata)
    Policy(model).to_onnx(path)
    texts = strata if width > 1 else strata.ravel()
    for session, names_node in runners(path):
        session.run(None, {"probabilities": np.float32(P[:3]), "strata": texts[:3]})
        for n_rows, n_strata in (3, 1), (1, 3), (3, 2), (1, 0):
            with pytest.raises(Exception, match="for each row" if names_node else "reshape"):
                session.run(
                    None, {"probabilities": np.float32(P[:n_rows]), "strata": texts[:n_strata]}
                )


@pytest.mark.parametrize("level", [np.float32(0.25), np.full(4, 0.25), dict.fromkeys(NAMES, 0.25)])
def test_the_facts_in_the_metadata_are_strict_json(path, level):
    Policy(fitted(RiskController(per_label=True)), level).to_onnx(path)
    metadata = {own.key: own.value for own in onnx.load(path).metadata_props}
    facts = {
        name: json.loads(metadata[name], parse_constant=pytest.fail)
        for name in metadata.keys() - {"promise", "about"}
    }
    assert facts["significance"] in (0.25, [0.25] * 4, dict.fromkeys(NAMES, 0.25))
    assert facts["label_names"] == NAMES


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
    P, Y = fair_scores(200)
    save(Policy(RiskController("precomputed", **options).fit(P, Y)), tmp_path / "m")
    assert main(["export", str(tmp_path / "m"), "-o", str(path)]) == 0
    assert caveat in capsys.readouterr().out
    assert caveat in runtime.InferenceSession(path).get_modelmeta().custom_metadata_map["promise"]


@pytest.mark.parametrize("was_calibrated_on_one", [False, True])
@pytest.mark.parametrize("model", [SelectiveClassifier(), VerdictClassifier()], ids=repr)
def test_a_row_of_zeros_gets_the_answer_of_the_policy(path, model, was_calibrated_on_one):
    P, Y = fair_scores(900)
    P = np.maximum(P, 1e-6)
    if was_calibrated_on_one:
        P[:30], Y[:30] = 0, 0
    policy = Policy(clone(model).set_params(estimator="precomputed").fit(P, Y), 0.2)
    rows = np.array([[0, 0, 0, 0], [1e-6] * 4, [1e-6] * 4, P[40]])
    assert_same(policy, path, rows)
    zeros, nearly, *_ = policy.predict(rows).drop(columns="doubt", errors="ignore").to_numpy()
    assert np.array_equal(zeros, nearly) == was_calibrated_on_one


class NeverNothing:
    monotone = True

    def loss(self, predicted, Y):
        return 0.05 + 0.9 * (predicted < Y).mean(axis=1)


@pytest.mark.parametrize(("risk", "width"), [("f1", 1), (NeverNothing(), 2)])
def test_a_loss_with_no_safe_answer_fails_the_run_only_for_an_unknown_stratum(path, risk, width):
    def texts(own):
        return np.array(["column 1 ", "column 2 "], object) + own if width == 2 else own.ravel()

    P, Y = fair_scores(1200)
    strata = np.random.default_rng(0).choice(["x", "y"], (1200, width)).astype(object)
    model = RiskController("precomputed", risk, cross_strata=width < 2)
    policy = Policy(model.fit(P, Y, strata=strata), 0.3 if width == 1 else 0.15)
    assert_same(policy, path, P, strata, texts(strata))
    strata[1, -1] = "never seen"
    with pytest.raises(GuaranteeError):
        policy.predict(P[:2], strata=strata[:2])
    for session, names_node in runners(path):
        with pytest.raises(Exception, match="unknown stratum" if names_node else "reshape"):
            session.run(None, {"probabilities": np.float32(P[:2]), "strata": texts(strata[:2])})
