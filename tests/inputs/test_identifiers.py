"""Rows are never paired against their identifiers, and an item counts once."""

import numpy as np
import pandas as pd
import pytest

from labelsure import DriftMonitor, GuaranteeError, RiskController, audit, certify, compare
from samples import fair_scores

P, Y = fair_scores(3000, 3)
NAMES = ["deer", "fox", "boar"]
IDS = pd.Index([f"photo {number}" for number in range(3000)], name="path")
SCORES, TRUTH = pd.DataFrame(P, IDS, NAMES), pd.DataFrame(Y, IDS, NAMES)
OLD, NEW = slice(2000), slice(2000, None)


@pytest.fixture(scope="module")
def policy():
    return certify(SCORES[OLD], TRUTH[OLD], precision=0.8, recall=0.8, measure=None)


def fit(X, Y, **options):
    return RiskController("precomputed", random_state=0).fit(X, Y, **options)


DOORS = {
    "fit": lambda policy, X, Y, **keys: fit(X, Y, **keys),
    "certify": lambda policy, X, Y, **keys: certify(X, Y, recall=0.6, measure=None, **keys),
    "calibrate": lambda policy, X, Y, **keys: fit(P[OLD], TRUTH[OLD]).calibrate(X, Y, **keys),
    "audit": lambda policy, X, Y, **keys: audit(policy, X, Y, **keys),
    "compare": lambda policy, X, Y, **keys: compare(policy, X, policy, X, Y, **keys),
}
every_door = pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)


@every_door
@pytest.mark.parametrize(
    "index",
    [
        IDS[:1000],
        IDS[NEW].str.upper(),
        IDS[2000:2500].append(IDS[:500]),
        pd.RangeIndex(1000, name="id"),
        pd.MultiIndex.from_arrays([IDS[NEW][::-1], np.zeros(1000)]),
    ],
    ids=["other rows", "other spelling", "half", "numbers", "two levels"],
)
def test_other_identifiers_are_refused(policy, door, index):
    with pytest.raises(ValueError, match="different identifiers"):
        door(policy, SCORES[NEW], TRUTH[NEW].set_axis(index))


@every_door
@pytest.mark.parametrize("key", ["groups", "strata"])
def test_the_truth_and_a_key_must_agree_though_x_has_no_index(policy, door, key):
    column = pd.Series(np.arange(1000) // 2, IDS[NEW])[::-1]
    with pytest.raises(ValueError, match=f"Y and {key} have their index in different orders"):
        door(policy, P[NEW], TRUTH[NEW], **{key: column})


def test_strata_in_a_mapping_must_agree_too():
    with pytest.raises(ValueError, match="different orders"):
        fit(SCORES, Y, strata={"site": pd.Series(np.arange(3000) % 2, IDS)[::-1]})


def test_two_models_scores_must_be_for_the_same_rows(policy):
    with pytest.raises(ValueError, match="different identifiers"):
        compare(policy, SCORES[NEW], policy, SCORES[NEW].set_axis(IDS[:1000]), Y[NEW])


def test_numbers_and_texts_are_the_same_identifiers_only_in_the_same_order():
    numbers = pd.Index(np.arange(3000) + 7, name="id")
    scores, truth = SCORES.set_axis(numbers), TRUTH.set_axis(numbers.astype(str))
    assert fit(scores, truth).thresholds().equals(fit(SCORES, TRUTH).thresholds())
    with pytest.raises(ValueError, match="different orders"):
        fit(scores, truth[::-1])


def joined(table, size=30):
    """With the index that `pd.concat` gives to batches: 0 to 29, again and again."""
    table = pd.DataFrame(np.asarray(table), columns=NAMES)
    return table.set_axis(np.arange(len(table)) % size)


@pytest.mark.parametrize("unindexed", [lambda table: table.reset_index(drop=True), joined])
def test_an_index_of_positions_pairs_by_position(unindexed):
    wanted = fit(SCORES, TRUTH).thresholds()
    assert fit(unindexed(SCORES), TRUTH).thresholds().equals(wanted)
    assert fit(SCORES, unindexed(TRUTH)).thresholds().equals(wanted)
    assert fit(unindexed(SCORES), TRUTH.reset_index(drop=True)).thresholds().equals(wanted)


BOXES = np.arange(2000, 2500).repeat(2)  # A row for each of a photo's two boxes.


@every_door
def test_an_identifier_may_repeat_only_within_one_group(policy, door):
    scores, truth = SCORES[NEW].set_axis(IDS[BOXES]), TRUTH[NEW].set_axis(IDS[BOXES])
    for X, labels in (scores, truth), (P[NEW], truth), (scores, Y[NEW]):
        with pytest.raises(GuaranteeError, match=r"'photo 2000' repeats.*500 items.*groups"):
            door(policy, X, labels)
    with pytest.raises(GuaranteeError, match="more than one group"):
        door(policy, scores, truth, groups=np.arange(1000) // 3)
    door(policy, scores, truth, groups=BOXES // 2)


def test_the_monitor_refuses_repeated_identifiers_in_labelled_rows(policy):
    scores, truth = SCORES[NEW].set_axis(IDS[BOXES]), TRUTH[NEW].set_axis(IDS[BOXES])
    with pytest.raises(GuaranteeError, match="'photo 2000' repeats"):
        DriftMonitor(policy).fit(scores, truth)
    DriftMonitor(policy).fit(scores, truth, groups=BOXES)

    monitor = DriftMonitor(policy).fit(SCORES[2500:], TRUTH[2500:])
    with pytest.raises(GuaranteeError, match="'photo 2000' repeats"):
        monitor.update(scores[:400], truth[:400])


@every_door
def test_resampled_rows_are_repeats_even_with_a_default_index(policy, door):
    rows = pd.DataFrame(np.c_[P, Y][NEW], columns=NAMES * 2)
    for copies in rows.sample(frac=1, replace=True, random_state=0), pd.concat([rows, rows]):
        with pytest.raises(GuaranteeError, match="repeats"):
            door(policy, copies.iloc[:, :3], copies.iloc[:, 3:])


@pytest.mark.parametrize("scores", [P, P.round(1), P.round()], ids=["fine", "coarse", "hard"])
@pytest.mark.parametrize("size", [30, 1500])
def test_repeated_positions_are_no_identifiers(scores, size):
    order = np.random.default_rng(0).permutation(3000)
    for rows in slice(None), order:
        model = fit(joined(scores, size).iloc[rows], joined(Y, size).iloc[rows])
        assert model.calibration_.n_used == 3000


def test_equal_rows_with_other_identifiers_or_none_may_be_real():
    scores, truth = P[BOXES], Y[BOXES]
    unknown = pd.Index([None] * 500 + list(IDS[:500]), name="path")
    for index in None, IDS[NEW], unknown:
        assert fit(pd.DataFrame(scores, index, NAMES), truth).calibration_.n_used == 1000


@pytest.mark.filterwarnings("ignore:.*no known label")
def test_only_labelled_rows_count_as_repeats():
    truth = np.where(np.arange(1000)[:, None] % 2, np.nan, Y[NEW])
    model = RiskController("precomputed", missing_labels="ignore")
    assert model.fit(SCORES.iloc[BOXES].mul(0).add(P[NEW]), truth).calibration_.n_used == 500


def test_repeated_rows_may_be_answered_and_scored():
    model = fit(SCORES[OLD], TRUTH[OLD])
    assert model.score(SCORES.iloc[BOXES], TRUTH.iloc[BOXES]) == model.score(P[BOXES], Y[BOXES])


def as_tags(truth):
    return [list(truth.columns[row]) for row in truth.to_numpy(bool)]


@every_door
@pytest.mark.parametrize("convert", [pd.DataFrame, as_tags])
def test_a_true_label_with_no_scores_is_refused(policy, door, convert):
    with pytest.raises(GuaranteeError, match="lynx"):
        door(policy, SCORES[NEW], convert(TRUTH[NEW].assign(lynx=Y[NEW, 0])))


@every_door
def test_a_truth_that_lacks_a_label_is_refused(policy, door):
    with pytest.raises(GuaranteeError, match="boar"):
        door(policy, SCORES[NEW], TRUTH[NEW].drop(columns="boar"))
