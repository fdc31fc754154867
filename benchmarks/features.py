"""What features save in review and in the size of regions, and what they cost.

Arguments, if any, choose among "review", "regions" and "cost".
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from labelsure import ConformalClassifier, Evidence, GuaranteeError, certify
from protocol import SEEDS, SIGNIFICANCE, load, peak_mebibytes, print_table, split

NEWS_TARGETS = {"precision": 0.9, "recall": 0.9}
REUTERS_TARGETS = {"precision": 0.95, "recall": 0.95}
N_NOISE_COLUMNS = 50
# The rows and the features for which time and memory are measured.
SIZES = [(4000, 384), (40_000, 384), (4000, 1536), (40_000, 1536)]


def rows_of(scores, features, rows):
    if features is None:
        return scores[rows]
    return Evidence(scores[rows], features=features[rows])


def outcome(data, features, n_labelled, targets, seed):
    """The review, precision and recall on the other rows. A refusal is a review of all."""
    shuffled = np.random.default_rng(seed).permutation(len(data["Y"]))
    labelled, test = np.split(shuffled, [n_labelled])
    try:
        policy = certify(rows_of(data["P"], features, labelled), data["Y"][labelled], **targets)
    except GuaranteeError:
        return 1.0, np.nan, 1.0

    answers = policy.model.predict(rows_of(data["P"], features, test))
    is_true = data["Y"][test] == 1
    review = (answers < 0).any(axis=1).mean()
    precision = is_true[answers > 0].mean()
    recall = (answers[is_true] != 0).mean()
    return review, precision, recall


def review_lines():
    news = load("news")
    reuters = load("reuters")
    noise = np.random.default_rng(0).normal(size=(len(reuters["Y"]), N_NOISE_COLUMNS))
    cases = [
        ("news, embeddings", news, news["X"], 1500, NEWS_TARGETS),
        ("news, embeddings", news, news["X"], 4000, NEWS_TARGETS),
        ("reuters, noise", reuters, noise, 1500, REUTERS_TARGETS),
        ("reuters, noise", reuters, noise, 4000, REUTERS_TARGETS),
    ]
    for name, data, features, n_labelled, targets in cases:
        without = np.array([outcome(data, None, n_labelled, targets, seed) for seed in SEEDS])
        given = np.array([outcome(data, features, n_labelled, targets, seed) for seed in SEEDS])
        means = [without[:, 0].mean(), *np.nanmean(given, axis=0)]
        yield name, n_labelled, *(f"{mean:.3f}" for mean in means)


def size_and_coverage(data, features, seed):
    P = data["P"]
    Y = data["Y"]
    training, calibration, test = split(len(Y), seed)
    model = ConformalClassifier("precomputed", "likelihood", calibration_size=0)
    model.fit(rows_of(P, features, training), Y[training])
    model.calibrate(rows_of(P, features, calibration), Y[calibration])
    regions = model.predict_regions(rows_of(P, features, test), significance=SIGNIFICANCE)
    return regions.sizes.mean(), regions.contains(Y[test]).mean()


def region_lines():
    for name in ("yeast", "scene", "emotions"):
        data = load(name)
        without = np.mean([size_and_coverage(data, None, seed) for seed in SEEDS], axis=0)
        given = np.mean([size_and_coverage(data, data["X"], seed) for seed in SEEDS], axis=0)
        yield name, f"{without[0]:.2f}", f"{given[0]:.2f}", f"{given[1]:.3f}"


def enlarged_news(n_rows, n_features):
    """Scores, features and labels: stories drawn again with noise, in a space of any width."""
    news = load("news")
    rng = np.random.default_rng(0)
    rows = rng.integers(len(news["Y"]), size=n_rows)
    scores = news["P"][rows] + rng.normal(scale=0.01, size=(n_rows, news["P"].shape[1]))

    widening = rng.standard_normal((news["X"].shape[1], n_features), dtype=np.float32)
    features = news["X"][rows].astype(np.float32) @ widening
    for row in features:
        row += rng.normal(scale=0.3, size=n_features)
    return scores, features, news["Y"][rows]


def cost(n_rows, n_features):
    """Seconds of processor time to certify and to answer, and the process's peak memory."""
    scores, features, Y = enlarged_news(n_rows, n_features)
    evidence = Evidence(scores, features=features)
    start = time.process_time()
    policy = certify(evidence, Y, **NEWS_TARGETS)
    certified = time.process_time()
    policy.predict(evidence)
    answered = time.process_time()
    return f"{certified - start:.1f}", f"{answered - certified:.1f}", peak_mebibytes()


def cost_lines():
    for size in SIZES:
        # A process of its own, so that the peak is this size's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield *size, *pool.submit(cost, *size).result()


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["review", "regions", "cost"]
    if "review" in chosen:
        header = ["Data", "Labelled rows", "Review without", "With", "Precision", "Recall"]
        print_table(header, review_lines())
    if "regions" in chosen:
        print_table(["Data", "Label-sets without", "With", "Coverage"], region_lines())
    if "cost" in chosen:
        header = ["Rows", "Features", "Seconds to certify", "To answer them", "Peak MiB"]
        print_table(header, cost_lines())
