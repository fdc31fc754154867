"""How often an audit passes: by the exact law of its test, and on real data."""

import warnings

import numpy as np
from scipy.stats import binom

from labelsure import LabelsureWarning, audit, certify
from protocol import load, print_table

LEVELS = (0.2, 0.1, 0.05, 0.02, 0.01)
N_AUDITS, N_ROWS, N_CERTIFYING = 200, 1200, 2500
BRIEFS = {
    "coco": [{"accuracy": 0.9, "tolerance": 1}, {"precision": 0.95, "recall": 0.9}],
    "reuters": [
        {"accuracy": 0.9},
        {"precision": 0.95, "recall": 0.9},
        {"precision": 0.95, "recall": 0.95},
    ],
}


def pass_rates(level, error):
    """For 0, 1, 2, ... rows that count. The audit passes where the exact bound is low enough."""
    n = np.arange(round(200 / level))
    most = binom.ppf(0.05, n, 1.5 * level)
    most -= binom.cdf(most, n, 1.5 * level) > 0.05
    return np.nan_to_num(binom.cdf(most, n, error)) * (n >= 10)


def rows_needed():
    for level in LEVELS:
        at_half, at_level = (
            np.flatnonzero(pass_rates(level, share * level) < 0.9).max() + 1 for share in (0.5, 1)
        )
        fewest = np.flatnonzero(pass_rates(level, 0))[0]
        worst = pass_rates(level, 2 * level).max()
        yield f"{1 - level:.0%}", f"{fewest:,}", f"{at_half:,}", f"{at_level:,}", f"{worst:.1%}"


def worsened(truth, answer, brief, factor, rng):
    """With labels changed at random until each error is at least so many times its allowance."""
    truth = truth.copy()

    def spoil(right, n_more, value):
        cells = rng.permutation(np.flatnonzero(right))[: max(round(n_more), 0)]
        truth.flat[cells] = value

    if "accuracy" in brief:
        alone = (answer >= 0).all(axis=1)
        is_wrong = (answer != truth).sum(axis=1) > brief.get("tolerance", 0)
        n_more = factor * (1 - brief["accuracy"]) * alone.sum() - (alone & is_wrong).sum()
        rows = rng.permutation(np.flatnonzero(alone & ~is_wrong))[: max(round(n_more), 0)]
        truth[rows, :2] = answer[rows, :2] == 0
        return truth
    applied, dropped = answer == 1, answer == 0
    allowed = factor * (1 - brief["precision"])
    spoil(applied & truth, allowed * applied.sum() - (applied & ~truth).sum(), False)
    allowed = factor * (1 - brief["recall"])
    spoil(dropped & ~truth, (allowed * truth.sum() - (dropped & truth).sum()) / (1 - allowed), True)
    return truth


def real_data():
    for name, briefs in BRIEFS.items():
        data, rng = load(name), np.random.default_rng(0)
        old, new = np.split(rng.permutation(len(data["Y"])), [N_CERTIFYING])
        P, Y = data["P"], data["Y"] > 0
        for brief in briefs:
            policy, rates = certify(P[old], Y[old], measure=None, **brief), []
            answer = policy.model.predict(P[new])
            for factor in 0, 1, 2:
                truth = worsened(Y[new], answer, brief, factor, rng)
                draws = rng.integers(len(new), size=(N_AUDITS, N_ROWS))
                reports = (
                    audit(policy, P[new[rows]], truth[rows], verified=True) for rows in draws
                )
                passed = [report.passed for report in reports]
                rates.append(f"{np.mean(passed):.1%}")
            yield name, ", ".join(f"{key} {value}" for key, value in brief.items()), *rates


def unequal_groups():
    """Each customer repeats one story a lognormal number of times."""
    data, rng = load("reuters"), np.random.default_rng(0)
    old, new = np.split(rng.permutation(len(data["Y"])), [N_CERTIFYING])
    P, Y = data["P"], data["Y"] > 0
    brief = {"accuracy": 0.9}
    policy = certify(P[old], Y[old], measure=None, **brief)
    answer = policy.model.predict(P[new])
    truths = [worsened(Y[new], answer, brief, factor, rng) for factor in (0, 1, 2)]
    for n_customers in 500, 2000:
        n_passed = np.zeros(len(truths))
        for _ in range(N_AUDITS):
            sizes = np.ceil(rng.lognormal(0, 1.5, n_customers)).astype(int)
            groups = np.repeat(np.arange(n_customers), sizes)
            rows = rng.integers(len(new), size=n_customers)[groups]
            options = {"groups": groups, "fair_sample": True, "verified": True}
            reports = (audit(policy, P[new[rows]], truth[rows], **options) for truth in truths)
            n_passed += [report.passed for report in reports]
        yield f"{n_customers:,}", *(f"{share:.1%}" for share in n_passed / N_AUDITS)


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    header = ["Target", "No errors", "Half the allowed error", "All of it", "Twice: most that pass"]
    print_table(header, rows_needed())
    print_table(
        ["Data", "Requirements", "As certified", "At the allowed error", "At twice"], real_data()
    )
    print_table(["Customers", "As certified", "At the allowed error", "At twice"], unequal_groups())
