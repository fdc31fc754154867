import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    GuaranteeWarning,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    load,
    plots,
    save,
)
from labelsure._service.martingale import Martingales, payoffs, unspent
from labelsure._service.ranks import Ranks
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


def test_ranks_across_chunks_are_the_plain_ones():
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
@given(st.sets(st.integers(1, 899), max_size=5))
def test_any_split_and_any_restart_give_the_same_result(tmp_path_factory, cuts):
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
        ({"X": np.vstack([NEW, [[np.nan] * 4]])}, "row 900"),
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
    size = len(pickle.dumps(monitor))
    assert len(pickle.dumps(monitor.update(fair_scores(20_000, seed=5)[0]))) < size + 5000


def test_training_rows_are_no_reference_and_tied_batches_are_recognised():
    model = RiskController(LogisticRegression(), random_state=0).fit(P, Y)
    with pytest.warns(GuaranteeWarning, match="does better on its training rows"):
        DriftMonitor(model).fit(P)
    monitor = DriftMonitor(MODEL).fit(P.round(), Y).update(NEW.round())
    assert monitor.update(NEW.round(), NEW_Y).n_seen_ == 900
