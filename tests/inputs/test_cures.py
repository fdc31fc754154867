"""Each refusal's advice, when followed, gives the model that the clean tables give."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit

from labelsure import GuaranteeError, LabelsureWarning, RiskController, audit, certify
from samples import problem

_, Y, P = problem(400, 3)
NAMES = ["cat", "dog", "fox"]
SCORES, TRUTH = pd.DataFrame(P, columns=NAMES), pd.DataFrame(Y, columns=NAMES)
TAGS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in Y]
FOUND = [{n: p for n, p in zip(NAMES, row, strict=True) if p > 0.1} for row in P.tolist()]
CUT = sparse.csr_array(P * (P > 0.1))


def fitted(X, Y, label_names=None, **options):
    return RiskController("precomputed", **options).fit(X, Y, label_names=label_names)


def limits(*arguments, **options):
    return fitted(*arguments, **options).thresholds(0.3)["threshold"].round(9).tolist()


def assert_refused_by_estimator(X, truth, message):
    model = fitted(SCORES, TRUTH)
    for call in fitted, model.calibrate, lambda *tables: audit(model, *tables):
        with pytest.raises(ValueError, match=message):
            call(X, truth)


def assert_refused(X, truth, message):
    assert_refused_by_estimator(X, truth, message)
    with pytest.raises(ValueError, match=message):
        certify(X, truth, recall=0.8)


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_a_row_that_nobody_labelled_is_not_a_row_with_no_label(blank, container):
    pending = container([blank] * 50 + TAGS[50:])
    assert_refused(SCORES, pending, 'in 50 rows, such as row 0.*missing_labels="ignore"')
    for scores in P, CUT:
        with pytest.warns(LabelsureWarning, match="50 of 400 calibration rows have no known"):
            assert limits(scores, pending, missing_labels="ignore") == limits(scores[50:], Y[50:])
    assert limits(P, [[]] * 50 + TAGS[50:]) == limits(P, Y * (np.arange(400) >= 50)[:, None])


def test_percents_are_to_be_divided_and_only_logits_to_pass_a_sigmoid():
    assert_refused_by_estimator(100 * SCORES, TRUTH, r"divide them by 100\.$")
    assert_refused_by_estimator(1000 * SCORES, TRUTH, r"top of their scale\.$")
    assert_refused_by_estimator(logit(SCORES), TRUTH, "sigmoid")
    assert_refused(SCORES.mask(SCORES < 0.1, -1), TRUTH, r"NaN where the model failed\.$")
    assert limits(100 * P / 100, Y) == limits(P, Y)
    assert limits(expit(logit(P)), Y) == limits(P, Y)


@pytest.mark.parametrize("scores", [0 * P, 0 * P + 0.5, expit(100 * P), expit(10 + 90 * P)])
def test_scores_that_are_all_alike_are_refused(scores):
    assert_refused(pd.DataFrame(scores, columns=NAMES), TRUTH, "all alike")


def test_tiny_scores_are_not_alike_and_cut_ones_can_be():
    assert fitted(P / 1e6, Y).predict_labels(P / 1e6).tolist() == fitted(P, Y).predict(P).tolist()
    with pytest.raises(GuaranteeError, match="all alike"):
        fitted(sparse.csr_array(expit(100 * P) * (P > 0.2)), Y)


def test_scores_in_order_of_rank_are_refused():
    with pytest.raises(GuaranteeError, match="descend in every row"):
        fitted([sorted(row, reverse=True) for row in P.tolist()], TAGS)
    ranked = [sorted(zip(NAMES, row, strict=True), key=lambda pair: -pair[1]) for row in P]
    assert limits(list(map(dict, ranked)), TAGS) == limits(ranked, TAGS) == limits(P, Y)


def test_labels_that_get_rarer_from_left_to_right_are_no_ranks():
    rng = np.random.default_rng(0)
    scores = rng.random((400, 1)) * [0.9, 0.5, 0.2]
    assert fitted(scores, rng.random(P.shape) < scores).calibration_.n_used == 400


def test_shares_of_raters_are_to_be_cut():
    shares = np.where(Y, 0.8, 0.2) * (P > 0.01)
    assert_refused(P, shares, r"at 0\.5: np\.where\(np\.isnan\(Y\), Y, Y >= 0\.5\)")
    assert limits(P, np.where(np.isnan(shares), shares, shares >= 0.5)) == limits(P, Y * (P > 0.01))


@pytest.mark.parametrize("truth", [TRUTH, TAGS], ids=["table", "tags"])
@pytest.mark.parametrize("prefix", ["", "p_"])
def test_the_names_left_over_are_to_be_renamed(truth, prefix):
    scores = SCORES.set_axis(["Cat", "hound", "vixen"], axis=1).add_prefix(prefix)
    with pytest.raises(ValueError, match=r"X has 'hound', 'vixen'.*Y has 'dog', 'fox'\..*rename"):
        fitted(scores, truth)
    renamed = scores.rename(
        columns={f"{prefix}hound": f"{prefix}dog", f"{prefix}vixen": f"{prefix}fox"}
    )
    assert limits(renamed, truth) == limits(P, Y)


@pytest.mark.parametrize(
    "scores",
    [
        FOUND,
        pd.Series(FOUND),
        [list(row.items()) for row in FOUND],
        [[[label, score] for label, score in row.items()] for row in FOUND],
        [[{"label": label, "score": score} for label, score in row.items()] for row in FOUND],
        [{"labels": list(row), "scores": list(row.values())} for row in FOUND],
    ],
)
def test_scores_for_some_labels_are_a_sparse_table(scores):
    model = fitted(scores, TAGS)
    assert limits(scores, TAGS) == limits(CUT, Y)
    assert (model.predict_proba(scores) != CUT).nnz == 0
    assert model.predict_proba([[], {"dog": 0.5}]).toarray().tolist() == [[0, 0, 0], [0, 0.5, 0]]


def test_tags_are_scores_of_one():
    tags = [[name for name, p in row.items() if p > 0.5] for row in FOUND]
    assert np.array_equal(fitted(tags, TAGS).predict_proba(tags).toarray(), P > 0.5)


def test_a_model_of_whole_rows_refuses_some_labels():
    with pytest.raises(GuaranteeError, match="scores are cut"):
        fitted(SCORES, TRUTH).predict([[("cat", 0.9)]])


@pytest.mark.parametrize(
    "row",
    [
        [{"name": "cat", "confidence": 0.9}],
        {"cat": {"score": 0.9}},
        {"result": [{"label": "cat", "score": 0.9}]},
        [("cat", 0.9, "box")],
        [(0.9, "cat")],
        [[("cat", 0.9)]],
        [("cat", 0.9), ("cat", 0.8)],
        "cat",
    ],
)
def test_any_other_nesting_is_shown_what_to_write(row):
    with pytest.raises(ValueError, match=r'such as \[\{"cat": 0.9, "dog": 0.2\}'):
        fitted([row] * 400, TAGS)


@pytest.mark.parametrize("scores", [FOUND, SCORES], ids=["records", "table"])
def test_no_label_is_dropped_or_made_in_silence(scores):
    with pytest.raises(GuaranteeError, match="only Y has 'nocall'"):
        fitted(scores, [row or ["nocall"] for row in TAGS])
    with pytest.raises(GuaranteeError, match="only X has 'fox'"):
        fitted(scores, TRUTH[["cat", "dog"]])
    assert fitted(scores, [set(row) - {"fox"} for row in TAGS]).label_names_ == tuple(NAMES)


def test_a_label_with_no_score_is_kept_if_it_is_named_and_a_new_one_is_reported():
    model = fitted(FOUND, [["emu"], *TAGS[1:]], [*NAMES, "emu"])
    with pytest.warns(LabelsureWarning, match="X scores 'yak'"):
        assert model.predict_proba([{"emu": 0.5, "yak": 1}]).toarray().tolist() == [[0, 0, 0, 0.5]]
