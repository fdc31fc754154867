"""Does the gain of likelihood hold with a forest and with the mlp? The standard protocol."""

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean

from labelsure import ConformalClassifier, metrics
from labelsure_plugins import Penalized
from protocol import SEEDS, SIGNIFICANCE, calibrated, load, print_table, split

NAMES = ["emotions", "scene", "flags", "yeast", "birds"]
# mulaconf's four settings. speed.py shows that penalized gives its p-values.
PEER = [Penalized(base, weight) for base in ("mahalanobis", "euclidean") for weight in (0, 1)]


class Recorder:
    """Keeps the probabilities that a measure would see, so that all share one set of fits."""

    def fit(self, evidence, Y):
        self.seen_ = [evidence.proba]

    def score(self, evidence, Y):
        self.seen_.append(evidence.proba)
        return np.zeros(len(Y))


def run_seed(name, classifier, seed):
    data = load(name)
    X, Y = data["X"], data["Y"]
    train, calibration, test = split(len(Y), seed)
    rest = np.r_[calibration, test]
    model = ConformalClassifier(classifier, Recorder(), calibration_size=0, random_state=seed)
    model.fit(X[train], Y[train]).calibrate(X[rest], Y[rest])
    P = np.empty(Y.shape)
    P[train], P[rest] = model.measure_.seen_[:2]
    regions = [
        calibrated(measure, P, Y, train, calibration).predict_regions(P[test], SIGNIFICANCE)
        for measure in ["likelihood", "frequency", *PEER]
    ]
    return metrics.coverage(regions[0], Y[test]), *map(metrics.n_criterion, regions)


def run(classifier):
    ratios = []
    for name in NAMES:
        results = Parallel(-1)(delayed(run_seed)(name, classifier, seed) for seed in SEEDS)
        coverage, ours, frequency, *peer = np.mean(results, axis=0)
        ratios.append(ours / min(peer))
        sizes = (f"{size:,.1f}" for size in (ours, frequency, min(peer)))
        yield name, f"{coverage:.3f}", *sizes, f"{ratios[-1]:.2f}"
    yield "geometric mean", "", "", "", "", f"{gmean(ratios):.2f}"


if __name__ == "__main__":
    for classifier in "random-forest", "mlp":
        header = [classifier, "coverage", "likelihood", "frequency", "best peer setting", "ratio"]
        print_table(header, run(classifier))
