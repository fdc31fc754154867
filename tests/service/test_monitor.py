import itertools
import pickle
from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    GuaranteeError,
    GuaranteeWarning,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    load,
    plots,
    save,
)
from labelsure._data.splits import hold_out
from labelsure._monitor.repeats import GivenRows
from labelsure._stats.martingale import Martingales, payoffs, unspent
from labelsure._stats.stream_ranks import Ranks
from samples import calibrated, fair_scores

P, Y = fair_scores(500)
NEW, NEW_Y = fair_scores(900, seed=1)
MOVED = np.vstack([NEW[:600], NEW[600:] ** [1, 1, 0.2, 1]])
MODEL = calibrated(RiskController(), P, Y)


def state(monitor):
    return str(monitor), monitor.evidence().to_dict("list")


@pytest.mark.parametrize("values", [(1, 2, 3, 4, 5), (1, 1, 2, 2, 2), (0, 0, 0, 0, 0)])
def test_p_values_are_independent_and_uniform_over_every_order(values):
    """A p-value is uniform between its ends, so the joint law is a sum of boxes."""
    corners, mass = np.array(list(itertools.product([0.13, 0.5, 0.77, 1], repeat=3))), 0
    for order in itertools.permutations(values):
        ends = []
        for draw in 0, 1:
            ranks = Ranks.spanning(np.array([[1.0], [2], [4]]))
            ranks.add(None, np.array(order[:2])[:, None])
            ends.append(
                ranks.p_values(None, np.array(order[2:])[:, None], np.full((3, 1), draw))[:, 0]
            )
        mass += np.clip((corners - ends[0]) / (ends[1] - ends[0]), 0, 1).prod(axis=1) / 120
    assert mass == pytest.approx(corners.prod(axis=1))


def test_binned_ranks_are_the_plain_ones():
    values = np.random.default_rng(0).integers(5, size=(300, 2)).astype(float)
    p_values = Ranks.spanning(values[:60]).p_values(None, values, np.ones((300, 2)))
    assert np.allclose(p_values, [(values[: i + 1] <= values[i]).mean(axis=0) for i in range(300)])


def test_each_bet_is_fair_and_so_is_their_mix_over_starting_rows():
    grid = (np.arange(200_000) + 0.5) / 200_000
    assert payoffs(grid).mean(axis=0) == pytest.approx(1, abs=1e-3)
    p_values = np.random.default_rng(0).random((6, 1))
    left, factors = unspent(np.arange(7)), payoffs(p_values)[:, 0]
    plain = sum((left[s] - left[s + 1]) * factors[s:].prod(axis=0).mean() for s in range(6))
    assert left[0] == 1
    assert Martingales.fresh(1).after(p_values, np.arange(6))[1][-1, 0] == pytest.approx(
        plain + left[6]
    )


def test_the_bets_of_several_summaries_are_the_plain_ones():
    p_values = np.random.default_rng(0).random((40, 3)) ** [1, 2, 0.5]
    # The growth of a stake by the last row, for each row at which it is placed.
    growth = np.cumprod(payoffs(p_values)[::-1], axis=0)[::-1]
    stakes = -np.diff(unspent(np.arange(41)))
    capital = np.tensordot(stakes, growth, axes=1)

    state, values = Martingales.fresh(3).after(p_values, np.arange(40))
    assert state.capital == pytest.approx(capital)
    assert values[-1] == pytest.approx(capital.mean(axis=1) + unspent(40))
    assert state.best_growth == pytest.approx(growth.max(axis=0))
    assert np.array_equal(state.best_starts, growth.argmax(axis=0))


@pytest.mark.parametrize("digits", [0, 9])
def test_false_alarms_are_no_more_than_promised(digits):
    alarms = 0
    for seed in range(60):
        proba, truth = fair_scores(500, seed=seed)
        monitor = DriftMonitor(MODEL, 0.2, random_state=seed).fit(
            proba[:30].round(digits), truth[:30]
        )
        alarms += monitor.update(proba[30:].round(digits), truth[30:]).alarm_ is not None
    assert alarms <= 0.2 * 60


def test_it_says_when_where_and_what():
    monitor = DriftMonitor(MODEL).fit(P).update(MOVED[:600])
    assert monitor.alarm_ is None
    assert "No alarm after 600" in str(monitor)
    assert 600 < monitor.update(MOVED[600:]).alarm_ < 750
    assert abs(monitor.watches_["output"].alarm.start - 600) < 40
    assert (
        "the probability of '2' rose.\nThe labels whose mean probability moved most: '2' 0.2"
        in str(monitor)
    )
    assert plots.plot_drift(monitor).get_title() == f"Alarm at row {monitor.alarm_}"


@pytest.mark.parametrize(
    "model",
    [
        RiskController("precomputed"),
        SelectiveClassifier("precomputed"),
        ConformalClassifier("precomputed", "mahalanobis"),
        RakelClassifier("precomputed", "euclidean"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_change_in_the_labels_alone_is_seen_even_if_they_come_late(model):
    monitor = DriftMonitor(model.fit(*fair_scores(300, seed=9))).fit(P, Y).update(NEW)
    assert monitor.alarm_ is None
    assert monitor.update(NEW, NEW_Y[::-1]).alarm_ == monitor.n_seen_ == 900
    assert "true rate" in str(monitor)
    assert monitor.update(NEW[:3], NEW_Y[:3], late=True).n_seen_ == 900


@settings(max_examples=5)
@given(st.sets(st.integers(1, 449).map(lambda group: 2 * group), max_size=5))
def test_any_split_between_groups_and_any_restart_give_the_same_result(tmp_path_factory, cuts):
    def keys(rows, first=0):
        return {"strata": rows % 3, "groups": first + rows // 2}

    path, rows = tmp_path_factory.mktemp("state") / "monitor", np.arange(900)
    model = calibrated(RiskController(), P, Y, **keys(np.arange(500)))
    whole, monitor = (DriftMonitor(model).fit(P, Y, **keys(np.arange(500), 900)) for _ in range(2))
    for part in np.split(rows, sorted(cuts)):
        save(monitor.update(MOVED[part], NEW_Y[part], **keys(part)), path)
        monitor = load(path)
    assert state(monitor) == state(whole.update(MOVED, NEW_Y, **keys(rows)))
    assert monitor.alarm_ > 600


def test_a_new_mix_of_strata_and_large_groups_ring_no_alarm():
    def scaled(proba, ward):
        return proba * np.where(ward, 0.3, 1)[:, None]

    ward, later = np.arange(500) % 2, np.arange(900) % 10 > 0
    model = calibrated(RiskController(), scaled(P, ward), Y, strata=ward)
    monitor = DriftMonitor(model).fit(scaled(P, ward), strata=ward)
    assert monitor.update(scaled(NEW, later), strata=1 * later).alarm_ is None
    assert DriftMonitor(MODEL).fit(scaled(P, ward)).update(scaled(NEW, later)).alarm_
    with pytest.warns(GuaranteeWarning, match="no reference rows.*1 in stratum '7'"):
        monitor.update(NEW[:1], strata=[7])
    repeats = np.repeat(np.arange(20), 50)
    assert DriftMonitor(MODEL).fit(P).update(NEW[repeats]).alarm_
    monitor = DriftMonitor(MODEL).fit(P, groups=-1 - np.arange(500))
    assert monitor.update(NEW[repeats], groups=repeats).alarm_ is None
    with pytest.raises(ValueError, match="The model has groups"):
        DriftMonitor(calibrated(RiskController(), P, Y, groups=np.arange(500) // 2)).fit(P)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"X": np.vstack([NEW, [[np.inf] * 4]])}, "row 900"),
        ({"X": NEW, "Y": NEW_Y[1:]}, "900 rows but Y has 899"),
        ({"X": NEW, "strata": NEW_Y[:, 0]}, "without strata"),
        ({"X": NEW, "groups": NEW_Y[:, 0]}, "both fit and update"),
        ({"X": NEW, "late": True}, "pass Y"),
    ],
)
def test_a_bad_batch_changes_nothing(batch, message):
    monitor = DriftMonitor(MODEL).fit(P, Y).update(NEW[:50])
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match=message):
        monitor.update(**batch)
    assert pickle.dumps(monitor) == before


def test_a_repeated_batch_is_noticed_and_memory_stays_bounded():
    monitor = DriftMonitor(MODEL).fit(sparse.csr_array(P)).update(NEW)
    with pytest.warns(GuaranteeWarning, match="given before, from row 1"):
        monitor.update(NEW[::-1])
    assert monitor.n_seen_ == 900
    # Only the 2,000 points of evidence may still vary in number.
    size = len(pickle.dumps(monitor.update(fair_scores(66_000, seed=4)[0])))
    assert len(pickle.dumps(monitor.update(fair_scores(20_000, seed=5)[0]))) < size + 32_000


def test_tied_batches_are_recognised():
    monitor = DriftMonitor(MODEL).fit(P.round(), Y).update(NEW.round())
    assert monitor.update(NEW.round(), NEW_Y).n_seen_ == 900


def patients(n_groups, seed):
    """Rows in random order. Large groups have high scores, as sick patients have many visits."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 12], n_groups, p=[0.8, 0.2])
    groups = rng.permutation(np.repeat(np.arange(n_groups), sizes))
    proba = rng.random((len(groups), 4)) * np.where(sizes[groups] > 1, 1, 0.3)[:, None]
    return proba, groups + 10_000 * seed


def test_interleaved_groups_in_one_batch_ring_only_for_a_change():
    (reference, known), (proba, groups) = patients(300, 1), patients(700, 2)
    monitor = DriftMonitor(MODEL).fit(reference, groups=known)
    assert monitor.update(proba, groups=groups).alarm_ is None
    assert monitor.evidence()["evidence"].max() < 100
    proba, groups = patients(200, 3)
    assert monitor.update(proba / 2, groups=groups).alarm_


@pytest.mark.parametrize("is_apart", [False, True])
def test_groups_that_come_back_get_a_warning_and_ring_only_for_a_change(is_apart):
    proba, groups = patients(900, 2)
    reference, known = patients(300, 1) if is_apart else (proba[:600], groups[:600])
    monitor = DriftMonitor(MODEL).fit(reference, groups=known)
    with pytest.warns(GuaranteeWarning, match="no exact rate"):  # noqa: PT031
        for rows in np.array_split(np.arange(600, len(proba)), 6):
            monitor.update(proba[rows], groups=groups[rows])
    assert monitor.alarm_ is None
    proba, groups = patients(200, 3)
    assert monitor.update(proba / 2, groups=groups).alarm_


def test_groups_that_batches_cut_get_a_warning_only_if_that_is_common():
    monitor = DriftMonitor(MODEL).fit(P, groups=-1 - np.arange(500))
    for rows in np.split(np.arange(400), [101, 201, 301]):
        monitor.update(NEW[rows], groups=rows // 2)
    with pytest.warns(GuaranteeWarning, match="no exact rate"):  # noqa: PT031
        for row in range(400, 700):
            monitor.update(NEW[[row]], groups=[row // 2])


@pytest.mark.parametrize(("digits", "is_shuffled"), [(9, False), (9, True), (1, False), (0, False)])
def test_overlapping_batches_count_each_row_once(digits, is_shuffled):
    proba, rng = NEW.round(digits), np.random.default_rng(0)
    monitor, plain = (DriftMonitor(MODEL).fit(P.round(digits), Y) for _ in range(2))
    for end in range(100, 901, 100):
        rows = np.arange(max(end - 700, 0), end)
        rows = rng.permutation(rows) if is_shuffled else rows
        monitor.update(proba[rows], NEW_Y[rows])
        plain.update(proba[rows[rows >= end - 100]], NEW_Y[rows[rows >= end - 100]])
    assert monitor.n_seen_ == 900
    assert state(monitor) == state(plain)


def test_an_overlap_that_ties_hide_is_refused():
    monitor = DriftMonitor(MODEL).fit(P.round(1)).update(NEW[:700].round(1))
    before = pickle.dumps(monitor)
    with pytest.raises(GuaranteeError, match="in another order"):
        monitor.update(np.random.default_rng(0).permutation(NEW).round(1))
    assert pickle.dumps(monitor) == before


@pytest.mark.filterwarnings("ignore:Many of these groups")
@pytest.mark.parametrize("seed", range(3))
def test_an_odd_group_that_comes_row_by_row_rings_no_alarm(seed):
    monitor = DriftMonitor(MODEL, random_state=seed).fit(P, groups=-1 - np.arange(500))
    for row in 0.9 + NEW[:30] / 10:
        monitor.update([row], groups=[seed])
    assert monitor.alarm_ is None
    assert monitor.update(NEW[30:] / 2, groups=np.arange(30, 900)).alarm_


def test_a_stuck_pipeline_is_no_overlap():
    stuck = np.tile(NEW[299], (200, 1))
    monitor = DriftMonitor(MODEL).fit(P).update(NEW[:300]).update(np.vstack([NEW[:300], stuck]))
    assert monitor.n_seen_ == 500
    assert monitor.alarm_


def test_a_batch_larger_than_the_memory_is_remembered_whole():
    digests = np.random.default_rng(0).integers(2**62, size=80_000)
    given = GivenRows(digests[:0], 0).after(digests[:70_000], np.zeros(70_000, dtype=bool))
    assert np.array_equal(given.repeats_in(digests), np.arange(80_000) < 70_000)


@pytest.mark.parametrize("rows", [np.arange(500), np.random.default_rng(0).permutation(500)[:300]])
@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("learner", ["estimator", "recalibrator"])
def test_the_rows_that_trained_are_left_out_of_the_reference(learner, has_labels, rows):
    options = {"estimator": "precomputed", learner: KNeighborsClassifier(2, weights="distance")}
    model = RiskController(**options, calibration_size=0.5, random_state=0).fit(P, Y)
    _, held = hold_out(np.arange(500), 0.5, model.seed_, P)
    truth = Y[rows] if has_labels else None
    kept = rows[~model.seen_.suspects(P[rows], truth, None)]
    assert set(kept) <= set(held)
    assert 0.5 < len(kept) / np.isin(rows, held).sum() < 0.7
    monitor, plain = (
        DriftMonitor(model).fit(P[own], Y[own] if has_labels else None) for own in (rows, kept)
    )
    assert state(monitor.update(NEW)) == state(plain.update(NEW))
    assert monitor.alarm_ is None


def test_other_rows_of_the_groups_that_trained_are_left_out_of_the_reference():
    model = RiskController(LogisticRegression(), calibration_size=0).fit(P, Y, groups=range(500))
    is_old = np.arange(300, 1200) < 500
    proba = np.where(is_old[:, None], NEW, NEW[0])
    usual = DriftMonitor(model).fit(proba, groups=range(300, 1200)).watches_["output"].usual
    assert usual == pytest.approx(model.predict_proba(NEW[:1])[0])


def test_a_common_row_keeps_its_share_of_the_reference():
    proba = np.where(np.random.default_rng(0).random((900, 1)) < 0.3, 0, NEW)
    model = RiskController(LogisticRegression(), calibration_size=0).fit(proba[:400], NEW_Y[:400])
    kept = proba[~model.seen_.suspects(proba, None, None)]
    assert np.mean(kept.sum(axis=1) == 0) == pytest.approx(0.3, abs=0.07)


def test_a_reference_of_training_rows_alone_is_refused_and_fresh_ties_are_kept():
    model = RiskController(LogisticRegression(), calibration_size=0).fit(P.round(1), Y)
    with pytest.raises(
        GuaranteeError, match="500 rows that may have trained the model do not count"
    ):
        DriftMonitor(model).fit(P.round(1))
    usual = DriftMonitor(model).fit(NEW.round(1)).watches_["output"].usual
    assert usual == pytest.approx(model.predict_proba(NEW.round(1)).mean(axis=0))


def test_a_model_that_knows_only_some_of_its_training_rows_refuses_them():
    model = RiskController(LogisticRegression(), random_state=0).fit(P, Y)
    model.seen_ = attrs.evolve(model.seen_, highest=0)
    with pytest.raises(GuaranteeError, match="Give only held-out rows"):
        DriftMonitor(model).fit(P, Y)


def with_some_labels(monitor, is_labelled, truth, n_batches, is_late):
    for rows in np.array_split(np.arange(900), n_batches):
        if not is_late:
            monitor.update(NEW[rows], np.where(is_labelled[rows, None], truth[rows], np.nan))
        elif len(some := rows[is_labelled[rows]]):
            monitor.update(NEW[rows]).update(NEW[some], truth[some], late=True)
    return monitor


@pytest.mark.parametrize(("n_batches", "is_late"), [(1, True), (30, True), (3, False)])
def test_labels_of_the_hard_rows_are_no_drift_but_a_random_share_shows_one(n_batches, is_late):
    model = calibrated(RiskController(missing_labels="ignore"), P, Y)
    is_hard, is_drawn = (np.abs(NEW - 0.5) < 0.15).any(axis=1), np.arange(900) % 3 == 0
    hard, fair, changed = (DriftMonitor(model).fit(P, Y) for _ in range(3))
    with pytest.warns(GuaranteeWarning, match="no fair sample"):
        assert with_some_labels(hard, is_hard, NEW_Y, n_batches, is_late).alarm_ is None
    assert with_some_labels(fair, is_drawn, NEW_Y, n_batches, is_late).alarm_ is None
    assert with_some_labels(changed, is_drawn, NEW_Y[::-1], n_batches, is_late).alarm_


def test_labels_that_were_set_aside_count_when_all_the_others_come():
    monitor, is_hard = DriftMonitor(MODEL).fit(P, Y), (np.abs(NEW - 0.5) < 0.15).any(axis=1)
    with pytest.warns(GuaranteeWarning, match="no fair sample"):
        with_some_labels(monitor, is_hard, NEW_Y, 1, is_late=True)
    plain = DriftMonitor(MODEL).fit(P, Y).update(NEW).update(NEW, NEW_Y)
    assert state(monitor.update(NEW, NEW_Y)) == state(plain)


def test_labels_chosen_as_those_of_the_reference_were_are_fair():
    model = calibrated(RiskController(missing_labels="ignore"), P, Y)
    was_hard, is_hard = ((np.abs(own - 0.5) < 0.15).any(axis=1) for own in (P, NEW))
    monitor = DriftMonitor(model).fit(P, np.where(was_hard[:, None], Y, np.nan))
    evidence = with_some_labels(monitor, is_hard, NEW_Y, 3, is_late=False).evidence()
    assert (evidence["stream"] == "labels").sum() == is_hard.sum()


@pytest.mark.parametrize("n_given", [0, 300])
def test_late_rows_that_were_never_given_are_watched(n_given):
    monitor = DriftMonitor(MODEL).fit(P, Y)
    if n_given:
        monitor.update(MOVED[:n_given])
    with pytest.warns(GuaranteeWarning, match=f"{900 - n_given} of these 900 late rows were never"):
        monitor.update(MOVED, NEW_Y, late=True)
    assert monitor.n_seen_ == 900
    assert monitor.watches_["output"].alarm


@pytest.mark.filterwarnings("ignore:.*It is from scikit-learn")
def test_a_released_state_goes_on_and_trusts_late_rows():
    monitor = load(Path(__file__).parents[1] / "release/5f4d086/plugins/monitor.labelsure")
    proba, truth = fair_scores(100, len(monitor.model.label_names_), seed=7)
    before = monitor.n_seen_
    assert monitor.update(proba[:60]).update(proba[:80]).n_seen_ == before + 80
    with pytest.warns(GuaranteeWarning, match="still remembers"):
        assert monitor.update(proba[80:], truth[80:], late=True).n_seen_ == before + 80
