"""How often a policy breaks its promise on real data, at a usual and at a high confidence.

Rows are drawn with replacement, so each whole set is the population, and its true figures are
known. In reuters and bibtex a few rows have very many tags, which strains the test's ceiling.
"""

import numpy as np

from labelsure import GuaranteeError, TriageClassifier
from protocol import load, print_table

N_SAMPLES = 1000
N_ROWS = 2000
CONFIDENCES = (0.9, 0.99)
CASES = [
    ("reuters", {"recall": 0.93}),
    ("reuters", {"precision": 0.95}),
    ("reuters", {"precision": 0.93, "recall": 0.93}),
    ("bibtex", {"recall": 0.9}),
]


def is_broken(answer, truth, required):
    is_applied = answer > 0
    n_right = truth[is_applied].sum()
    n_found = truth[answer != 0].sum()
    lacks_precision = n_right < required.get("precision", 0) * is_applied.sum()
    lacks_recall = n_found < required.get("recall", 0) * truth.sum()
    return lacks_precision or lacks_recall


def outcome(data, required, confidence):
    """The share of the samples whose policy breaks its promise, and the share that is refused."""
    scores, truth = data["P"], data["Y"]
    model = TriageClassifier(**required, confidence=confidence, recalibrator=None, measure=None)
    n_broken = 0
    n_refused = 0
    for rows in np.random.default_rng(0).integers(len(truth), size=(N_SAMPLES, N_ROWS)):
        try:
            model.fit(scores[rows], truth[rows])
        except GuaranteeError:
            n_refused += 1
            continue
        n_broken += is_broken(model.predict(scores), truth, required)
    return f"{n_broken / N_SAMPLES:.1%}", f"{n_refused / N_SAMPLES:.1%}"


def lines():
    for name, required in CASES:
        data = load(name)
        for confidence in CONFIDENCES:
            yield name, required, confidence, *outcome(data, required, confidence)


if __name__ == "__main__":
    print_table(["Data", "Required", "Confidence", "Broken", "Refused"], lines())
