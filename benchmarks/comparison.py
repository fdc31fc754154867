"""`compare` on reuters: for models that differ, and for two equally noisy copies of one."""

import warnings
from collections import Counter

import numpy as np
from scipy.special import expit, logit

from labelsure import certify, compare
from protocol import load, print_table

DRAWS = 100
DATA = load("reuters")
P, Y, NAMES = DATA["P"].astype(float), DATA["Y"], DATA["label_names"].tolist()


def noisy(rng):
    return expit(logit(P.clip(1e-9, 1 - 1e-9)) + rng.normal(size=P.shape))


def certified(X, rows, **options):
    return certify(X[rows], Y[rows], label_names=NAMES, precision=0.95, recall=0.95, **options)


def different_models():
    given, test = np.split((rng := np.random.default_rng(0)).permutation(len(Y)), [4000])
    scores = {"as given": P, "noisy": noisy(rng), "no coffee": P * (np.array(NAMES) != "coffee")}
    policies = {name: certified(X, given) for name, X in scores.items()}
    for old, new in [*(("as given", name) for name in scores), ("noisy", "as given")]:
        found = compare(policies[old], scores[old][test], policies[new], scores[new][test], Y[test])
        yield old, new, found.outcome, " ".join(found.reasons)


def equal_copies():
    """An outcome is true if the policy that it favours reviews less of the whole set."""
    counts = Counter()
    for rng in map(np.random.default_rng, range(DRAWS)):
        given, test = np.split(rng.permutation(len(Y)), [4000])
        scores = noisy(rng), noisy(rng)
        old, new = (certified(X, given, recalibrator=None, measure=None) for X in scores)
        outcome = compare(old, scores[0][test], new, scores[1][test], Y[test]).outcome
        gain = new.predict(scores[1])["selected"].mean() - old.predict(scores[0])["selected"].mean()
        counts[outcome, "said"] += 1
        counts[outcome, "true"] += {"better": gain > 0, "worse": gain < 0}.get(outcome, 0)
    for outcome in "better", "worse", "no clear difference":
        yield outcome, counts[outcome, "said"], counts[outcome, "true"]


warnings.simplefilter("ignore")
print_table(["Old", "New", "Outcome", "Why"], different_models())
print_table(["Outcome", "Draws", "True of the whole set"], equal_copies())
