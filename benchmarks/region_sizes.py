"""Region size of every measure on every data set, beside mulaconf, on the standard protocol."""

import os
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import matplotlib.pyplot as plt
import numpy as np
from joblib import Parallel, delayed
from mulaconf.icp_predictor import InductiveConformalPredictor
from scipy.stats import gmean

from labelsure import ConformalClassifier
from labelsure_plugins import Mahalanobis, Penalized
from protocol import SEEDS, SIGNIFICANCE, calibrated, load, print_table, split

NAMES = [
    "emotions",
    "scene",
    "flags",
    "yeast",
    "birds",
    "tmc2007-500",
    "medical",
    "enron",
    "bibtex",
    "cal500",
]
MEASURES = {
    "likelihood": "likelihood",
    "frequency": "frequency",
    "euclidean": "euclidean",
    "mahalanobis": "mahalanobis",
    "mahalanobis, signed": Mahalanobis(signed=True),
    "penalized": Penalized(),
    "rf-proximity": "rf-proximity",
}
MOST_PEER_LABELS = 19
FIGURE = Path(__file__).parents[1] / "docs" / "images" / "region-sizes.png"


def ours(name, measure):
    """Mean size and coverage, and None; or, from the first cut row on, the share cut so far."""
    data = load(name)
    X, Y, sizes, complete, covered = data["P"], data["Y"], [], [], []
    for seed in SEEDS:
        train, calibration, test = split(len(Y), seed)
        if measure == "rf-proximity":
            X = data["X"]
            model = ConformalClassifier(
                "random-forest", measure, calibration_size=0, random_state=seed
            )
            model.fit(X[train], Y[train]).calibrate(X[calibration], Y[calibration])
        else:
            model = calibrated(measure, X, Y, train, calibration)
        # A hopeless row takes a second, so start with a few.
        for rows in filter(len, np.split(test, [8, 64, 256])):
            regions = model.predict_regions(X[rows], SIGNIFICANCE)
            sizes, complete = np.r_[sizes, regions.sizes], np.r_[complete, regions.complete]
            covered = np.r_[covered, regions.contains(Y[rows])]
            if not complete.all():
                cut = f"{(complete == 0).sum()} of {len(sizes)} cut"
                return np.nan, np.nan, cut, sizes[complete == 0].min()
    return sizes.mean(), covered.mean(), None, np.inf


def peer(name, measure, weight_hamming):
    data = load(name)
    P, Y, sizes = data["P"], data["Y"], []
    if Y.shape[1] > MOST_PEER_LABELS:
        return np.nan
    for seed in SEEDS:
        train, calibration, test = split(len(Y), seed)
        model = InductiveConformalPredictor(P[train], Y[train], measure, weight_hamming)
        p_values = model.calibrate(P[calibration], Y[calibration]).predict(P[test]).p_values
        sizes.append((p_values > SIGNIFICANCE).sum().item() / len(test))
    return np.mean(sizes)


def shown(size):
    return "" if np.isnan(size) else f"{size:,.1f}" if size < 100 else f"{size:,.0f}"


def run(name):
    settings = [(measure, weight) for measure in ("mahalanobis", "norm") for weight in (0, 1)]
    results = Parallel(-1)(
        [delayed(ours)(name, measure) for measure in MEASURES.values()]
        + [delayed(peer)(name, *setting) for setting in settings]
    )
    results, best = results[: len(MEASURES)], np.min(results[len(MEASURES) :])
    sizes[name] = [size for size, *_ in results] + [best]
    coverages = [f"{coverage:.3f}" for _, coverage, cut, _ in results if not cut] or [""]
    details.append((name, coverages[0], min(coverages), max(coverages), min(r[3] for r in results)))
    return name, *(cut or shown(size) for size, _, cut, _ in results), shown(best)


def plot():
    figure, ax = plt.subplots(figsize=(9, 4.8), layout="constrained")
    names = [name for name in NAMES if not np.isnan(sizes[name][0])]
    relative = np.array([np.array(sizes[name]) / sizes[name][0] for name in names])
    titles = [*MEASURES, "mulaconf, best setting"]
    for j, marker in enumerate("os^vDPX", 1):
        ax.scatter(
            relative[:, j], np.arange(len(names)) + (j - 4) / 10, marker=marker, label=titles[j]
        )
    ax.axvline(1, color="black")
    ax.set_yticks(range(len(names)), [f"{name} ({shown(sizes[name][0])})" for name in names])
    ax.set_yticks(np.arange(len(names)) + 0.5, minor=True)
    ax.grid(axis="y", which="minor", color="0.9")
    ax.set(xscale="log", ylim=(len(names) - 0.5, -0.5), ylabel="data (size with likelihood)")
    ax.set_xlabel("mean region size over that of likelihood; no mark where a row was cut")
    figure.legend(loc="outside right center")
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    sizes, details = {}, []
    print_table(["data", *MEASURES, "mulaconf"], map(run, NAMES))
    print_table(["data", "coverage", "lowest", "highest", "smallest count of a cut row"], details)
    ratios = [row[0] / row[-1] for row in sizes.values() if not np.isnan(row[-1])]
    print(f"likelihood over mulaconf: geometric mean {gmean(ratios):.2f}, worst {max(ratios):.2f}")
    plot()
