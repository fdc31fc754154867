"""How often an audit passes: by the exact law of its test, and on real data."""

import warnings

import numpy as np
from scipy.stats import binom

from labelsure import LabelsureWarning, audit, certify
from protocol import load, print_table

LEVELS = (0.2, 0.1, 0.05, 0.02, 0.01)
N_AUDITS = 200
N_ROWS = 1200
N_CERTIFYING = 2500
REQUIREMENTS = {
    "coco": [{"accuracy": 0.9, "tolerance": 1}, {"precision": 0.95, "recall": 0.9}],
    "reuters": [
        {"accuracy": 0.9},
        {"precision": 0.95, "recall": 0.9},
        {"precision": 0.95, "recall": 0.95},
    ],
}
# The least true error, as a multiple of the allowed one. At 0, the labels stay as they are.
ERROR_FACTORS = (0, 1, 2)
ERROR_TITLES = ["As certified", "At the allowed error", "At twice"]

# The audit's test, as its manual states it.
ALPHA = 0.05
TOLERATED_FACTOR = 1.5
FEWEST_ROWS = 10
# A number of rows is enough if so many audits pass with it, and with any more.
POWER = 0.9


def pass_rates(level, true_error):
    """For 0, 1, 2, ... rows that count. The audit passes where the exact bound is low enough."""
    n_rows = np.arange(round(200 / level))
    tolerated = TOLERATED_FACTOR * level
    most_errors = binom.ppf(ALPHA, n_rows, tolerated)
    most_errors -= binom.cdf(most_errors, n_rows, tolerated) > ALPHA
    rates = np.nan_to_num(binom.cdf(most_errors, n_rows, true_error))
    return np.where(n_rows >= FEWEST_ROWS, rates, 0)


def enough_rows(level, true_error):
    return np.flatnonzero(pass_rates(level, true_error) < POWER).max() + 1


def rows_needed():
    for level in LEVELS:
        fewest = np.flatnonzero(pass_rates(level, 0))[0]
        at_half = enough_rows(level, level / 2)
        at_level = enough_rows(level, level)
        worst = pass_rates(level, 2 * level).max()
        yield f"{1 - level:.0%}", f"{fewest:,}", f"{at_half:,}", f"{at_level:,}", f"{worst:.1%}"


def choose(candidates, how_many, rng):
    """The flat positions of so many of the candidates, at random."""
    return rng.permutation(np.flatnonzero(candidates))[: max(round(how_many), 0)]


def worsened(truth, answer, requirements, factor, rng):
    """With labels changed at random until each error is at least so many times its allowance."""
    if "accuracy" in requirements:
        return with_wrong_rows(truth, answer, requirements, factor, rng)
    return with_wrong_tags(truth, answer, requirements, factor, rng)


def with_wrong_rows(truth, answer, requirements, factor, rng):
    is_accepted = (answer >= 0).all(axis=1)
    is_wrong = (answer != truth).sum(axis=1) > requirements.get("tolerance", 0)
    n_wanted = factor * (1 - requirements["accuracy"]) * is_accepted.sum()
    rows = choose(is_accepted & ~is_wrong, n_wanted - np.sum(is_accepted & is_wrong), rng)

    truth = truth.copy()
    truth[rows, :2] = answer[rows, :2] == 0  # Two wrong labels are beyond a tolerance of 1 too.
    return truth


def with_wrong_tags(truth, answer, requirements, factor, rng):
    truth = truth.copy()
    is_applied = answer == 1
    is_dropped = answer == 0

    wrong_share = factor * (1 - requirements["precision"])
    n_more_wrong = wrong_share * is_applied.sum() - np.sum(is_applied & ~truth)
    truth.flat[choose(is_applied & truth, n_more_wrong, rng)] = False

    # Each new miss is a new true label too.
    missed_share = factor * (1 - requirements["recall"])
    n_more_missed = (missed_share * truth.sum() - np.sum(is_dropped & truth)) / (1 - missed_share)
    truth.flat[choose(is_dropped & ~truth, n_more_missed, rng)] = True
    return truth


def split(name, rng):
    """The scores and labels to certify on, and those to audit on."""
    data = load(name)
    scores = data["P"]
    truth = data["Y"] > 0
    old, new = np.split(rng.permutation(len(truth)), [N_CERTIFYING])
    return (scores[old], truth[old]), (scores[new], truth[new])


def real_data():
    for name, all_requirements in REQUIREMENTS.items():
        rng = np.random.default_rng(0)
        certifying, (scores, truth) = split(name, rng)
        for requirements in all_requirements:
            policy = certify(*certifying, measure=None, **requirements)
            answer = policy.model.predict(scores)
            rates = []
            for factor in ERROR_FACTORS:
                labels = worsened(truth, answer, requirements, factor, rng)
                n_passed = 0
                for rows in rng.integers(len(scores), size=(N_AUDITS, N_ROWS)):
                    n_passed += audit(policy, scores[rows], labels[rows], verified=True).passed
                rates.append(f"{n_passed / N_AUDITS:.1%}")
            yield name, ", ".join(f"{key} {value}" for key, value in requirements.items()), *rates


def unequal_groups():
    """Each customer repeats one story a lognormal number of times."""
    rng = np.random.default_rng(0)
    certifying, (scores, truth) = split("reuters", rng)
    requirements = {"accuracy": 0.9}
    policy = certify(*certifying, measure=None, **requirements)
    answer = policy.model.predict(scores)
    truths = [worsened(truth, answer, requirements, factor, rng) for factor in ERROR_FACTORS]

    for n_customers in 500, 2000:
        n_passed = np.zeros(len(truths))
        for _ in range(N_AUDITS):
            sizes = np.ceil(rng.lognormal(0, 1.5, n_customers)).astype(int)
            groups = np.repeat(np.arange(n_customers), sizes)
            rows = rng.integers(len(scores), size=n_customers)[groups]
            options = {"groups": groups, "fair_sample": True, "verified": True}
            reports = [audit(policy, scores[rows], labels[rows], **options) for labels in truths]
            n_passed += [report.passed for report in reports]
        yield f"{n_customers:,}", *(f"{share:.1%}" for share in n_passed / N_AUDITS)


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    header = ["Target", "No errors", "Half the allowed error", "All of it", "Twice: most that pass"]
    print_table(header, rows_needed())
    print_table(["Data", "Requirements", *ERROR_TITLES], real_data())
    print_table(["Customers", *ERROR_TITLES], unequal_groups())
