"""`label_precision` and `max_loss` work wherever the other requirements do."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from labelsure import (
    GuaranteeError,
    PluginError,
    audit,
    certify,
    compare,
    load,
    make_component,
    save,
)
from other_loss import MissedLabels, registered_loss  # noqa: F401
from samples import fair_scores

NAMES = [*"abcd"]
P, Y = fair_scores(16_000)
P = P.astype(np.float32)
OLD, FRESH, NEW = slice(3000), slice(3000, 6000), slice(6000, None)
PLAIN = {"recalibrator": None, "measure": None, "label_names": NAMES}


def finished(answer, truth):
    return np.where(answer < 0, truth, answer)


def wrong_b(answer, truth):
    return 1 - truth[answer[:, 1] == 1, 1].mean()


def f1_loss(answer, truth):
    tags = finished(answer, truth)
    sizes = (tags + truth).sum(axis=1)
    return np.mean((tags != truth).sum(axis=1) / np.maximum(sizes, 1))


def misses_over(allowed):
    return lambda answer, truth: np.mean((finished(answer, truth) < truth).sum(axis=1) > allowed)


# The requirements, the error that they bound, and its level.
CASES = {
    "label_precision": ({"label_precision": {"b": 0.96}}, wrong_b, 0.04),
    "with recall": ({"label_precision": {"b": 0.9}, "recall": 0.95}, wrong_b, 0.1),
    "f1": ({"max_loss": {"f1": 0.04}}, f1_loss, 0.04),
    "plugin by name": ({"max_loss": {"missed-labels": 0.01}}, misses_over(0), 0.01),
    "instance as a key": ({"max_loss": {make_component("loss", "f1"): 0.04}}, f1_loss, 0.04),
    "plugin instance": ({"max_loss": [(MissedLabels(allowed=0), 0.01)]}, misses_over(0), 0.01),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(params=["rows", "tags"])
def unit(request):
    return request.param


@pytest.fixture
def policy(case, unit):
    return certify(P[OLD], Y[OLD], unit=unit, **case[0], **PLAIN)


def test_it_holds_and_the_audit_counts_the_same(policy, case, tmp_path):
    _, error_of, level = case
    error = error_of(policy.model.predict(P[NEW]), Y[NEW])
    assert level / 10 < error <= level
    report = audit(policy, P[NEW], Y[NEW])
    assert report.passed
    assert f"{1 - error:.1%}" in str(report)
    report.to_html(tmp_path / "page.html")
    assert f"{1 - error:.1%}" in (tmp_path / "page.html").read_text()


def test_the_audit_fails_where_it_is_broken(policy):
    rng = np.random.default_rng(0)
    noisy = Y[NEW] ^ (rng.random(Y[NEW].shape) < 0.15)
    assert audit(policy, P[NEW], noisy).outcome == "failed"


def test_it_is_saved_renewed_and_compared(policy, case, tmp_path):
    save(policy, tmp_path / "policy")
    loaded = load(tmp_path / "policy")
    pd.testing.assert_frame_equal(loaded.predict(P[NEW]), policy.predict(P[NEW]))
    assert str(loaded).splitlines()[0] == str(policy).splitlines()[0]

    loaded.calibrate(P[FRESH], Y[FRESH])
    _, error_of, level = case
    assert error_of(loaded.model.predict(P[NEW]), Y[NEW]) <= 1.25 * level
    assert not loaded.predict(P[NEW]).equals(policy.predict(P[NEW]))
    result = compare(policy, P[NEW], loaded, P[NEW], Y[NEW])
    assert len(result.changed)
    result.to_html(tmp_path / "page.html")
    assert compare(policy, P[NEW], policy, P[NEW], Y[NEW]).outcome == "no clear difference"


def test_its_graph_gives_the_same_answers(policy, unit, tmp_path):
    policy.to_onnx(tmp_path / "graph")
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    answer = policy.predict(P[NEW])
    assert np.array_equal(session.run(["labels"], {"probabilities": P[NEW]})[0], answer[NAMES])
    if unit == "rows":
        [selected] = session.run(["selected"], {"probabilities": P[NEW]})
        assert np.array_equal(selected, answer["selected"])


def test_a_loss_with_other_parameters_is_another_requirement():
    old, new = (
        certify(P[OLD], Y[OLD], max_loss=[(MissedLabels(allowed), 0.05)], **PLAIN)
        for allowed in (0, 1)
    )
    with pytest.raises(ValueError, match="different requirements"):
        compare(old, P[NEW], new, P[NEW], Y[NEW])


@dataclass(frozen=True)
class Doubled:
    def loss(self, predicted, Y):
        return 2.0 * (predicted != Y).any(axis=1)


def test_a_loss_beyond_1_is_refused():
    with pytest.raises(PluginError, match=r"0 (to|and) 1|\[0, 1\]"):
        certify(P[OLD], Y[OLD], max_loss={Doubled(): 0.1}, **PLAIN)


def test_only_the_loss_is_called_a_mean_and_it_needs_no_ceiling():
    policy = certify(P[OLD], Y[OLD], max_loss={"f1": 0.04}, label_precision={"a": 0.9}, **PLAIN)
    assert "In the promised mean F1, all rows weigh alike" in str(audit(policy, P[NEW], Y[NEW]))
    assert "could go unseen" not in str(policy)


@pytest.mark.filterwarnings("ignore:No tag is applied")
def test_a_label_that_is_left_to_people_is_named():
    required = {"label_precision": {"b": 0.9995}, "recall": 0.95, "unit": "tags"}
    policy = certify(P[OLD], Y[OLD], **required, **PLAIN)
    with pytest.warns(UserWarning, match="No tag is applied without a person for 'b'"):
        assert (policy.predict(P[NEW])["a"] == 1).any()
    report = audit(policy, P[NEW], Y[NEW])
    assert "no tags applied without a person for 'b', so none" in str(report)


def one_weak_label(n_rows, seed):
    """No score is above 0.6, so no tag can be applied with any precision worth having."""
    rng = np.random.default_rng(seed)
    scores = 0.6 * rng.beta(0.3, 1.5, (n_rows, 1))
    return scores, (rng.random(scores.shape) < scores).astype(int)


@pytest.mark.filterwarnings("ignore:No tag is applied")
@pytest.mark.parametrize("precise", [{"precision": 0.95}, {"label_precision": 0.95}], ids=str)
def test_a_weak_label_gets_a_rule_that_only_clears_rows(precise, unit):
    policy = certify(*one_weak_label(3000, 0), recall=0.9, unit=unit, **precise)
    scores, truth = one_weak_label(10_000, 1)
    answer = policy.model.predict(scores)
    assert 0.3 < (answer == 0).mean() < 0.8
    assert (answer[truth == 1] != 0).mean() >= 0.9
    # The precision holds for any row that could come, since none gets the tag.
    assert (policy.model.predict(np.linspace(0.001, 0.999, 999)[:, None]) != 1).all()
    assert "cannot show" in str(policy)
    assert audit(policy, scores, truth).passed


def test_a_precision_alone_is_not_met_by_applying_nothing():
    with pytest.raises(GuaranteeError, match="precision of 95%"):
        certify(*one_weak_label(3000, 0), precision=0.95)
