import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    OnlineController,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    load,
    save,
)
from labelsure_plugins import Constrained, FalsePositives
from samples import as_set, calibrated, every_labelset, fair_scores

P, Y = fair_scores(500, 3)
NEW, NEW_Y = fair_scores(3000, 3, seed=1)
MODELS = {
    "regions": ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, Y),
    "verdicts": calibrated(VerdictClassifier(), P, Y),
    "recall": calibrated(RiskController(), P, Y),
    "budget": calibrated(RiskController(risk=FalsePositives(0)), P, Y),
}


def worst_labels(name, answer):
    """Labels with the greatest loss that this answer can have, and that loss."""
    if name == "regions":
        outside = [sorted(as_set(every_labelset(3)) - as_set(region)) for region in answer]
        return [own[0] if own else (0, 0, 0) for own in outside], [bool(own) for own in outside]
    if name == "verdicts":
        return answer == 0, (answer >= 0).any(axis=1)
    if name == "budget":
        return 0 * answer, answer.any(axis=1)
    return (answer == 0) | answer.all(axis=1, keepdims=True), ~answer.all(axis=1)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(st.integers(0, 99), st.integers(0, 4), st.sampled_from([None, 0.2]))
def test_an_adversary_with_late_and_shuffled_labels_cannot_pass_the_bound(name, seed, delay, rate):
    online, rng = OnlineController(MODELS[name], 0.2, rate=rate), np.random.default_rng(seed)
    waiting, losses = [], []
    for _ in range(120):
        waiting.append(online.answer(NEW[rng.integers(3000, size=rng.integers(1, 8))]))
        while len(waiting) > delay:
            labels, own = worst_labels(name, answer := waiting.pop(rng.integers(len(waiting))))
            online.update(answer, labels)
            losses += list(own)
            assert np.mean(losses) == pytest.approx(online.loss_)
            assert np.mean(losses) <= online.bound_
    assert 0.15 <= online.loss_ <= online.bound_ < 0.4


@pytest.mark.parametrize("name", ["regions", "recall"])
def test_labels_that_are_too_kind_drive_the_level_past_one(name):
    online, levels = OnlineController(MODELS[name], 0.3, rate=0.1), []
    for _ in range(200):
        online.update(online.answer([[1, 1, 1]]), [[1, 1, 1]])
        levels.append(online.level_)
    assert max(levels) > 1
    assert online.loss_ == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("name", ["regions", "verdicts", "recall"])
def test_it_meets_the_target_after_a_shift_and_resumes_from_a_file(name, tmp_path):
    truth = NEW_Y ^ (np.random.default_rng(0).random(NEW_Y.shape) < 0.04)
    fixed = OnlineController(MODELS[name], rate=1e-9)
    whole, resumed = OnlineController(MODELS[name]), OnlineController(MODELS[name])
    for batch in np.split(np.arange(3000), 30):
        for online in fixed, whole:
            online.update(online.answer(NEW[batch]), truth[batch])
        answer = resumed.answer(NEW[batch])
        save(resumed, tmp_path / "state")
        resumed = load(tmp_path / "state").update(answer, truth[batch])
    assert str(resumed) == str(whole)
    assert abs(whole.loss_ - 0.1) < 0.01 < 0.13 < fixed.loss_
    assert whole.mean_size_ > fixed.mean_size_


def test_rows_whose_labels_never_come_are_skipped_and_a_bad_batch_changes_nothing():
    online, other = OnlineController(MODELS["regions"]), OnlineController(MODELS["regions"])
    some = np.where(np.arange(100)[:, None] < 45, NEW_Y[:100], np.nan)
    online.update(answer := online.answer(NEW[:100]), some)
    assert online.level_ == other.update(other.answer(NEW[:45]), NEW_Y[:45]).level_ != 0.1
    before, some[0, 0] = str(online), np.nan
    for bad in (answer, NEW_Y[:99]), (answer, some), (NEW_Y[:100], NEW_Y[:100]):
        with pytest.raises(ValueError, match=r"Y has|must be the Regions"):
            online.update(*bad)
    with pytest.raises(ValueError, match="only 55 answers wait"):
        online.update(answer, NEW_Y[:100])
    assert str(online) == before


def test_answers_from_elsewhere_are_noticed():
    online = OnlineController(MODELS["recall"], rate=0.005).update(0 * Y[:20], 1 + 0 * Y[:20])
    before = str(online.update(0 * Y[:20], 1 + 0 * Y[:20]))
    with pytest.raises(GuaranteeError, match="past its bound"):
        online.update(0 * Y[:20], 1 + 0 * Y[:20])
    assert str(online) == before


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (RiskController(risk="precision"), "not monotone"),
        (SelectiveClassifier(), "not monotone"),
        (VerdictClassifier(guarantee="per-label"), "no single loss"),
        (
            ConformalClassifier(
                measure="euclidean", label_space=Constrained(max_labels=3, min_labels=1)
            ),
            "no safe answer",
        ),
    ],
)
def test_where_the_promise_cannot_apply_it_refuses(model, reason):
    with pytest.raises(ValueError, match=reason):
        OnlineController(
            model.set_params(estimator="precomputed").fit(P[Y.any(axis=1)], Y[Y.any(axis=1)])
        )


def test_regions_refuse_labels_in_another_order():
    online = OnlineController(MODELS["regions"])
    with pytest.raises(ValueError, match="different orders"):
        online.update(online.answer(pd.DataFrame(NEW[:9])), pd.DataFrame(NEW_Y[:9])[::-1])


@pytest.mark.parametrize("model", [RiskController(), VerdictClassifier()], ids=str)
def test_huge_sparse_scores_get_the_safe_answer_in_small_batches_only(model):
    def wide(table):
        return sparse.hstack([sparse.csr_array(table), sparse.csr_array((len(table), 100_000))])

    online = OnlineController(calibrated(model, wide(P), wide(Y)), rate=0.005)
    online.update(online.answer(wide(NEW[:200] ** 9)), wide(NEW_Y[:200]))
    assert online.level_ < 0
    before, level = str(online), online.level_
    with pytest.raises(ValueError, match="too many to make dense"):
        online.answer(wide(NEW[:500]))
    assert str(online) == before
    answer = online.answer(wide(NEW[:10]))
    assert answer.nnz == 10 * 100_003
    assert online.update(answer, wide(NEW_Y[:10])).level_ > level


@pytest.mark.parametrize("name", ["verdicts", "recall"])
@pytest.mark.parametrize(("batch", "rate"), [(100, None), (1000, None), (100, 0.01)])
def test_an_easy_spell_does_not_pay_for_a_run_of_bad_answers(name, batch, rate):
    online, (proba, truth) = OnlineController(MODELS[name], rate=rate), fair_scores(5000, 3, seed=2)
    easy = np.tile([1, 0, 0], (batch, 1))
    for _ in range(20_000 // batch):
        online.update(online.answer(easy.clip(1e-9, 1)), easy)
    before = online.totals_
    for rows in np.split(np.arange(5000), 5000 // batch):
        online.update(online.answer(proba[rows] ** 2), truth[rows])
    after = online.totals_
    assert (after.total_loss - before.total_loss) / (after.n_counted - before.n_counted) < 0.16
    assert online.loss_ <= online.bound_
