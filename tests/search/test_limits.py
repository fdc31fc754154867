import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from labelsure import (
    ConformalClassifier,
    GuaranteeError,
    GuaranteeWarning,
    SearchWarning,
    metrics,
    progress,
)
from labelsure._scoring.search import walk
from labelsure._scoring.search.kernels import launch
from labelsure._scoring.search.kernels.costs import log_losses
from labelsure._scoring.search.kernels.ordering import sort_by_cost
from labelsure_plugins import Constrained
from samples import ScanOnly, as_set, precomputed, problem


def test_a_cut_row_is_flagged_and_lists_true_members_in_order():
    model, P, Y = precomputed(n_labels=12)
    whole = model.predict_regions(P)
    cut = model.set_params(search_budget=30 * int(np.median(whole.sizes))).predict_regions(P)
    assert 0 < cut.complete.sum() < len(P)
    assert cut.sizes[cut.complete].tolist() == whole.sizes[cut.complete].tolist()
    assert cut.contains(Y).tolist() == whole.contains(Y).tolist()
    for row in range(len(P)):
        assert len(cut[row]) == cut.sizes[row]
        assert as_set(cut[row]) <= as_set(whole[row])
        assert (np.diff(cut.p_values(row)) <= 0).all()
    assert "(search cut)" in repr(cut)
    with pytest.warns(SearchWarning, match=r"cut \d+\.\d% of the rows"):
        metrics.n_criterion(cut)


def test_unproved_answers_warn_and_err_on_the_safe_side():
    model, P, _ = precomputed(n_labels=24)
    exact = model.confidence(P), model.credibility(P)
    model.set_params(search_budget=1)
    for method, truth in zip([model.confidence, model.credibility], exact, strict=True):
        with pytest.warns(SearchWarning, match="not proved best"):
            assert (method(P) <= truth).all()
    with pytest.warns(SearchWarning, match="not proved best"):
        assert model.predict(P).shape == P.shape


def test_too_large_a_table_or_scan_is_refused_with_the_size_and_the_alternative():
    model, P, Y = precomputed(ScanOnly("euclidean"), n_labels=40)
    assert model.p_value(P, Y).shape == (30,)
    with pytest.raises(ValueError, match=r"scan 2\*\*40 label-sets.*p_value\(X, Y\)"):
        model.predict_regions(P)
    with pytest.raises(ValueError, match=r"30 rows by 2\*\*40 label-sets.*predict_regions"):
        model.p_value_table(P)
    model, P, _ = precomputed(ScanOnly("euclidean"), n_labels=18)
    with pytest.raises(ValueError, match="at most 8,192 rows per call"):
        model.predict(np.tile(P, (300, 1)))
    with pytest.raises(ValueError, match="3,000 rows by 262,144 label-sets"):
        model.p_value_table(np.tile(P, (100, 1)))


def test_a_scan_in_many_blocks_equals_one(monkeypatch):
    model, P, _ = precomputed(ScanOnly("mahalanobis"), n_labels=6)
    expected = model.p_value_table(P)
    monkeypatch.setattr("labelsure._scoring.search.scorer.BLOCK_CELLS", 100)
    assert np.array_equal(model.p_value_table(P), expected)


@pytest.mark.parametrize("power", [0, 1, 40])
def test_sorting_copes_with_ties_and_crowded_buckets(power):
    costs = np.random.default_rng(0).random(5000) ** power
    sorted_costs, items = sort_by_cost(costs, np.arange(5000))
    assert sorted_costs.tolist() == sorted(costs) == costs[items].tolist()
    assert len(set(items)) == 5000


def test_the_tabled_log_loss_is_exact_to_rounding():
    logits = np.linspace(-50, 50, 4001)
    expected = np.logaddexp(0, np.column_stack([logits, -logits]))
    assert np.array(list(map(log_losses, logits))) == pytest.approx(expected, rel=1e-15, abs=2e-15)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_search_that_would_never_end(n_jobs):
    code = f"""
import os, signal, threading, numpy as np, labelsure
P = np.random.default_rng(0).random((100, 90))
model = labelsure.ConformalClassifier("precomputed", "euclidean", n_jobs={n_jobs}, search_budget=1)
model.fit(P, P[::-1] > 0.5).predict_regions(P).sizes
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
model.set_params(search_budget=10**18).predict_regions(P).sizes
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=200
    )
    assert result.stderr.endswith("KeyboardInterrupt\n")


def test_a_region_larger_than_the_first_buffer_is_listed_whole():
    model, P, _ = precomputed("euclidean", n_rows=20, n_labels=18, calibration_size=0.25)
    with pytest.warns(GuaranteeWarning):
        region = model.predict_regions(P[:1])[0]
    assert np.array_equal(np.sort(region @ (1 << np.arange(18))), np.arange(2**18))


def total_size():
    model, P, _ = precomputed(n_jobs=2)
    return model.predict_regions(P).sizes.sum()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_search():
    expected = total_size()
    pid = os.fork()
    if pid == 0:
        os._exit(int(total_size() != expected))
    assert os.waitpid(pid, 0)[1] == 0


def test_kernels_import_where_no_cache_is_writable():
    code = (
        "from numba.core import caching; caching.CacheImpl._locator_classes = [];"
        "from labelsure._scoring.search.kernels.costs import log_losses as f; "
        "print(f.stats.cache_path)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "None"


@pytest.mark.parametrize("measure", ["likelihood", "mahalanobis", "euclidean"])
def test_a_level_at_a_time_finds_what_the_depth_first_walk_finds(measure):
    """A rule that forbids nothing which a region holds still turns the sweep off."""
    _, Y, P = problem(400, 12)
    Y[Y.all(axis=1), 0], P = 0, np.where(np.arange(12) % 4, P, 0.5)
    swept, walked = (
        ConformalClassifier(
            "precomputed", measure, space, calibration_size=0.25, random_state=0
        ).fit(P, Y)
        for space in ("powerset", Constrained(max_labels=11))
    )
    for ours, plain in zip(*(m.predict_regions(P[:20], 0.3) for m in (swept, walked)), strict=True):
        assert np.array_equal(ours[~ours.all(axis=1)], plain)


def test_a_limit_holds_only_the_best_and_a_listing_has_a_ceiling(monkeypatch):
    P = np.random.default_rng(0).uniform(0.3, 0.7, (200, 17))
    model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P[::-1] > 0.5)
    regions = model.predict_regions(P[:2], 0.2)
    frame, best = regions.to_frame(limit=2), regions.names(1)[:2]
    assert regions.sizes.min() > 30_000
    monkeypatch.setattr(launch, "MOST_REGION_BYTES", 1000 * (3 * 17 + 110))
    monkeypatch.setattr(walk, "_BRIEF_BUDGET", 1000)
    assert regions.to_frame(limit=2).equals(frame)
    assert frame["labels"].tolist()[2:] == best
    assert len(regions[0]) == 1000
    assert not regions.to_frame()["complete"].any()


def test_a_small_job_is_scanned_without_the_compiler_and_answers_alike():
    code = """
import sys
from labelsure._scoring.search.kernels import launch
from samples import precomputed
model, P, _ = precomputed("likelihood", 750, 10)
def answers():
    regions = model.predict_regions(P)
    return regions.to_frame().to_csv(), regions.sizes.tolist(), model.predict(P).tolist()
scanned = answers()
assert "numba" not in sys.modules
launch._MOST_TO_SCAN = -1
assert answers() == scanned and "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=True)


def test_tied_label_sets_keep_the_order_of_the_walk(monkeypatch):
    model, P, _ = precomputed("euclidean")
    walked = list(model.predict_regions(tied := P.round(0) / 2 + [0, 0, 0, 0.5]))
    monkeypatch.setattr("labelsure._scoring.search.searcher.is_worth_compiling", lambda _: False)
    assert all(map(np.array_equal, model.predict_regions(tied), walked))


def test_progress_is_shown_in_python_only_when_asked_for(monkeypatch, capsys):
    def slow(evidence, Y):
        time.sleep(0.05)
        return Y.sum(axis=1)

    monkeypatch.setattr("labelsure._runtime.progress._FIRST_SECONDS", 0.01)
    model, P, _ = precomputed(slow)
    assert not capsys.readouterr().err
    with progress():
        list(model.predict_regions(P))
    assert "searching rows 1 to 30 of" in capsys.readouterr().err


def test_a_score_that_depends_on_its_batch_is_refused():
    with pytest.raises(GuaranteeError, match=r"in a batch and .* alone"):
        precomputed(lambda evidence, Y: evidence.proba[:, 0] / evidence.proba[:, 0].sum())
