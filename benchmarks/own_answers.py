"""How often honest rows are refused as a policy's own answers, and merged tables are caught.

Each draw makes a policy on random rows. It then judges other random rows with their true labels,
with the policy's own answers wherever no person looked, and with a tenth of those spot-checked.
"""

import warnings

import numpy as np

from labelsure import (
    GuaranteeError,
    Policy,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    certify,
)
from labelsure._certify.policy import model_in_service
from labelsure._estimators.own_answers import refuse_own_answers_to
from protocol import load, print_table

DRAWS = 40
SIZES = 100, 500, 2000
OLD_SIZES = 1000, 2300  # The draws alternate between these.
SPOT_CHECKED = 0.1
SETS = "reuters", "coco", "ptbxl", "imclef", "tmc2007-500", "chestxray", "repeated reuters"


def certified(**requirements):
    def make(P, Y, groups):
        return certify(P, Y, groups=groups, recalibrator=None, measure=None, **requirements)

    return make


def at_level(kind):
    def make(P, Y, groups):
        return Policy(kind("precomputed", random_state=0).fit(P, Y, groups=groups), 0.2)

    return make


POLICIES = {
    "Precision and recall": certified(precision=0.85, recall=0.85),
    "The same, by tags": certified(precision=0.85, recall=0.85, unit="tags"),
    "Precision": certified(precision=0.85),
    "Recall": certified(recall=0.85),
    "A budget": certified(review=0.3),
    "`SelectiveClassifier`": at_level(SelectiveClassifier),
    "`RiskController`": at_level(RiskController),
    "`VerdictClassifier`": at_level(VerdictClassifier),
}


def population(name):
    """Scores, labels and any groups. A "repeated" row comes a lognormal number of times."""
    data = load(name.removeprefix("repeated "))
    P, Y = data["P"], data["Y"]
    if not name.startswith("repeated"):
        return P, Y, data.get("patient")
    repeats = np.ceil(np.random.default_rng(0).lognormal(0, 1.5, len(Y))).astype(int)
    stories = np.repeat(np.arange(len(Y)), repeats)
    return P[stories], Y[stories], stories


def samples(groups, sizes, rng):
    """Disjoint random samples of whole groups, each of about so many rows."""
    _, index, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(counts))
    sample_of_group = np.empty_like(order)
    sample_of_group[order] = np.searchsorted(np.cumsum(sizes), np.cumsum(counts[order]))
    return [np.flatnonzero(sample_of_group[index] == sample) for sample in range(len(sizes))]


def tables(policy, P, Y, groups, rng):
    """The true labels, the merged table, and the merged table with spot checks."""
    frame = policy.predict(P, groups=groups)
    answers = frame.iloc[:, : Y.shape[1]].to_numpy()
    is_shown = answers < 0
    if "selected" in frame:
        is_shown = is_shown | ~frame[["selected"]].to_numpy()
    is_checked = rng.random((len(Y), 1)) < SPOT_CHECKED
    return Y, np.where(is_shown, Y, answers), np.where(is_shown | is_checked, Y, answers)


def is_refused(policy, P, Y, groups):
    """By the check alone, so that no other refusal of `calibrate` comes first."""
    model = model_in_service(policy)
    rows = model.read_sample(P, Y, groups=groups)
    if groups is not None and not model.rule.adds_up_groups:
        rows = rows.take(np.unique(groups, return_index=True)[1])
    try:
        refuse_own_answers_to(model, rows, model.evidence(rows.X))
    except GuaranteeError:
        return True
    return False


def trials(make, P, Y, groups):
    """(draws, sizes, tables) of refusals, for the draws that gave a policy."""
    units = np.arange(len(Y)) if groups is None else groups
    refusals = []
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        old, *new = samples(units, [OLD_SIZES[seed % 2], *SIZES], rng)
        try:
            policy = make(P[old], Y[old], None if groups is None else groups[old])
        except GuaranteeError:
            continue
        if not all(map(len, new)):  # One huge group took the place of a sample.
            continue
        for rows in new:
            keys = None if groups is None else groups[rows]
            for labels in tables(policy, P[rows], Y[rows], keys, rng):
                refusals.append(is_refused(policy, P[rows], labels, keys))
    return np.array(refusals, dtype=int).reshape(-1, len(SIZES), 3)


def line(title, results):
    refusals = np.concatenate(results)
    counts = refusals.sum(axis=0).T
    return title, len(refusals), *("; ".join(map(str, each)) for each in counts)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    for name in SETS:
        data = population(name)
        for title, make in POLICIES.items():
            results[name, title] = trials(make, *data)
    print(f"Refusals of {SIZES} rows")
    columns = ["Draws", "Honest", "Merged", "Merged, a tenth spot-checked"]
    by_set = [line(name, [results[name, title] for title in POLICIES]) for name in SETS]
    print_table(["Data", *columns], [*by_set, line("All", list(results.values()))])
    by_policy = (line(title, [results[name, title] for name in SETS]) for title in POLICIES)
    print_table(["Policy", *columns], by_policy)
