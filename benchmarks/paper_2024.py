"""Katsios and Papadopoulos (2024) on emotions and yeast: 10 folds, repeated 10 times."""

from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import accuracy_score, f1_score, hamming_loss
from sklearn.model_selection import RepeatedKFold

from labelsure import ConformalClassifier, make_component, metrics
from protocol import SEEDS, SIGNIFICANCE, calibrated, load, print_table, split

LEVELS = (0.01, 0.05, 0.1, 0.2)
CALIBRATION_SHARE = {"emotions": 99 / 534, "yeast": 555 / 2175}
MEASURES = {
    "Mahalanobis": make_component("measure", "mahalanobis", shrinkage=0),
    "Euclidean": "euclidean",
}


def forced(Y, predicted):
    return {
        "Hamming loss": hamming_loss(Y, predicted),
        "accuracy": accuracy_score(Y, predicted),
        "micro F1": f1_score(Y, predicted, average="micro"),
        "macro F1": f1_score(Y, predicted, average="macro", zero_division=0),
    }


def run_fold(name, X, Y, train, test, seed):
    results = {}
    for title, measure in MEASURES.items():
        # One seed gives both measures the same split and the same network.
        model = ConformalClassifier(
            "mlp", measure, calibration_size=CALIBRATION_SHARE[name], cv=None, random_state=seed
        ).fit(X[train], Y[train])
        results[title] = forced(Y[test], model.predict(X[test])) | {
            "confidence": metrics.mean_confidence(model, X[test]),
            "credibility": metrics.mean_credibility(model, X[test]),
            "S": metrics.s_criterion(model, X[test]),
        }
        for level in LEVELS:
            regions = model.predict_regions(X[test], significance=level)
            results[title] |= {
                f"size at {level} (%)": 100 * regions.sizes.mean() / 2 ** Y.shape[1],
                f"coverage at {level}": metrics.coverage(regions, Y[test]),
                f"cut at {level}": metrics.cut_share(regions),
            }
    return {"MLP": forced(Y[test], model.classifier_.predict_proba(X[test]) > 0.5)} | results


def paper_protocol(name):
    data = load(name)
    folds = RepeatedKFold(n_splits=10, n_repeats=10, random_state=0).split(data["X"])
    values = defaultdict(lambda: defaultdict(list))
    for fold in Parallel(-1)(
        delayed(run_fold)(name, data["X"], data["Y"], train, test, seed)
        for seed, (train, test) in enumerate(folds)
    ):
        for method, results in fold.items():
            for metric, value in results.items():
                values[metric][method].append(value)
    methods = ["MLP", *MEASURES]
    print_table(
        [name, *methods],
        (
            [metric, *(f"{np.mean(by[method]):.3f}" if by[method] else "" for method in methods)]
            for metric, by in values.items()
        ),
    )
    print(f"S ratio: {np.mean(values['S']['Euclidean']) / np.mean(values['S']['Mahalanobis']):.2f}")


def standard_protocol(measure):
    data = load("yeast")
    sizes = []
    for seed in SEEDS:
        train, calibration, test = split(len(data["Y"]), seed)
        model = calibrated(measure, data["P"], data["Y"], train, calibration)
        sizes.append(metrics.n_criterion(model.predict_regions(data["P"][test], SIGNIFICANCE)))
    return measure, f"{np.mean(sizes):.0f}", f"{np.mean(sizes) / 2**14:.1%}"


if __name__ == "__main__":
    print_table(["yeast", "size", "share"], map(standard_protocol, ["mahalanobis", "euclidean"]))
    for name in CALIBRATION_SHARE:
        paper_protocol(name)
