"""`compare` on reuters: for models that differ, and for two equally noisy copies of one."""

import warnings
from collections import Counter

import numpy as np
from scipy.special import expit, logit

from labelsure import certify, compare
from protocol import load, print_table

N_DRAWS = 100
N_CERTIFYING = 4000
DATA = load("reuters")
P = DATA["P"].astype(float)
Y = DATA["Y"]
NAMES = DATA["label_names"].tolist()
PAIRS = [
    ("as given", "as given"),
    ("as given", "noisy"),
    ("as given", "no coffee"),
    ("noisy", "as given"),
]


def noisy(rng):
    return expit(logit(P.clip(1e-9, 1 - 1e-9)) + rng.normal(size=P.shape))


def certified(X, rows, **options):
    return certify(X[rows], Y[rows], label_names=NAMES, precision=0.95, recall=0.95, **options)


def different_models():
    rng = np.random.default_rng(0)
    given, test = np.split(rng.permutation(len(Y)), [N_CERTIFYING])
    scores = {"as given": P, "noisy": noisy(rng), "no coffee": P * (np.array(NAMES) != "coffee")}
    policies = {name: certified(X, given) for name, X in scores.items()}
    for old, new in PAIRS:
        X_old = scores[old][test]
        X_new = scores[new][test]
        comparison = compare(policies[old], X_old, policies[new], X_new, Y[test])
        yield old, new, comparison.outcome, " ".join(comparison.reasons)


def equal_copies():
    """An outcome is true if the policy that it favours reviews less of the whole set."""
    n_said = Counter()
    n_true = Counter()
    for seed in range(N_DRAWS):
        rng = np.random.default_rng(seed)
        given, test = np.split(rng.permutation(len(Y)), [N_CERTIFYING])
        X_old = noisy(rng)
        X_new = noisy(rng)
        old = certified(X_old, given, recalibrator=None, measure=None)
        new = certified(X_new, given, recalibrator=None, measure=None)
        outcome = compare(old, X_old[test], new, X_new[test], Y[test]).outcome

        review_saved = new.predict(X_new)["selected"].mean() - old.predict(X_old)["selected"].mean()
        n_said[outcome] += 1
        if (outcome == "better" and review_saved > 0) or (outcome == "worse" and review_saved < 0):
            n_true[outcome] += 1
    for outcome in "better", "worse", "no clear difference":
        yield outcome, n_said[outcome], n_true[outcome]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(["Old", "New", "Outcome", "Why"], different_models())
    print_table(["Outcome", "Draws", "True of the whole set"], equal_copies())
