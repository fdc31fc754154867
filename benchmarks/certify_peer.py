"""`certify` beside MAPIE's controller, for work, validity and time; and how it scales.

MAPIE gets the cells as if they were independent, and a grid of 25 lower by 25 upper thresholds.
"""

import itertools
import sys
import time
import tracemalloc
import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController, BinaryRisk, abstention_rate

from certify import BOTH, figures, parts
from labelsure import GuaranteeError, certify
from protocol import SEEDS, load, print_table

AS_GIVEN = {"recalibrator": None, "measure": None}
PRECISION = BinaryRisk(lambda y, said: y == 1, lambda y, said: said == 1, higher_is_better=True)
RECALL = BinaryRisk(lambda y, said: said != 0, lambda y, said: y == 1, higher_is_better=True)


def decide(P, lower, upper):
    return np.where(upper <= P, 1.0, np.where(lower > P, 0.0, np.nan))


def by_mapie(P, Y, precision, recall):
    """The thresholds span the scores of the true tags: below their median, and above it."""
    true = P[Y > 0]
    lowers, uppers = (
        np.quantile(true, np.linspace(*ends, 25)) for ends in [(0.005, 0.125), (0.1, 0.7)]
    )
    grid = np.array([[min(a, b), b] for a, b in itertools.product(lowers, uppers)])
    controller = BinaryClassificationController(
        decide, [PRECISION, RECALL], [precision, recall], 0.9, abstention_rate, grid
    ).calibrate(P.ravel(), Y.ravel())
    if controller.best_predict_param is None:
        raise GuaranteeError
    return lambda new: np.nan_to_num(decide(new, *controller.best_predict_param), nan=-1)


def by_us(**options):
    return lambda P, Y, **required: certify(P, Y, **required, **options).model.predict


def work_and_time():
    ways = {
        "MAPIE": by_mapie,
        "`certify`, on the scores as they are": by_us(unit="tags", **AS_GIVEN),
        "`certify`, choosing the scorer": by_us(unit="tags"),
        "`certify` by whole rows, choosing the scorer": by_us(),
    }
    found = {name: [] for name in ways}
    for seed, (name, fit) in itertools.product(SEEDS, ways.items()):
        data, given, test, _ = parts("coco", seed)
        start = time.process_time()
        predict = fit(data["P"][given], data["Y"][given], **BOTH)
        seconds = time.process_time() - start
        found[name].append([*figures(predict(data["P"][test]), data["Y"][test])[:2], seconds])
    peer = np.mean(found["MAPIE"], axis=0)[2]
    for name, own in found.items():
        rows, tags, seconds = np.mean(own, axis=0)
        yield name, f"{rows:.3f}", f"{tags:.2f}", f"{seconds:.2f}", f"{seconds / peer:.2f}"


def validity(n_fits=100):
    """Rows are drawn with replacement, so the whole set is the population."""
    data, rng = load("reuters"), np.random.default_rng(0)
    chance = np.tile(rng.beta(0.1, 0.3, (50_000, 1)), 10)
    populations = {
        "reuters": (data["P"], data["Y"]),
        "ten equal tags": (chance, 1 * (rng.random((50_000, 1)) < chance)),
    }
    ways = {
        "MAPIE": by_mapie,
        "by tags": by_us(unit="tags", **AS_GIVEN),
        "by rows": by_us(**AS_GIVEN),
    }
    for (name, (P, Y)), (way, fit) in itertools.product(populations.items(), ways.items()):
        n_broken = n_refused = 0
        for rows in np.random.default_rng(1).integers(len(Y), size=(n_fits, 2000)):
            try:
                answer = fit(P[rows], Y[rows], precision=0.93, recall=0.93)(P)
            except GuaranteeError:
                n_refused += 1
                continue
            n_broken += (answer > 0).any() and min(figures(answer, Y)[3:5]) < 0.93
        yield name, way, n_broken, n_refused


def growth():
    data = load("coco")
    for unit in "rows", "tags":
        costs = []
        for n_rows in 10_000, 100_000:
            rows = np.random.default_rng(0).integers(len(data["Y"]), size=n_rows)
            P, Y = data["P"][rows], data["Y"][rows]
            tracemalloc.start()
            start = time.process_time()
            certify(P, Y, unit=unit, **BOTH, **AS_GIVEN)
            costs.append([time.process_time() - start, tracemalloc.get_traced_memory()[1]])
            tracemalloc.stop()
        yield unit, *(f"{ratio:.1f}" for ratio in np.divide(*costs[::-1]))


TABLES = {
    "work": (["Way", "Rows reviewed", "Tags per row", "Seconds", "Over MAPIE"], work_and_time),
    "validity": (["Population", "Way", "Broken", "Refused"], validity),
    "growth": (["Unit", "Time at ten times the rows", "Memory"], growth),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for header, lines in map(TABLES.get, sys.argv[1:] or TABLES):
        print_table(header, lines())
