"""The review that `certify` needs with no option but the requirements, and what the test rows get.

Arguments, if any, choose the cases whose line has one of them. "forecast" tests `Policy.forecast`,
"few" gives it 1,000 rows of coco, and "smooth" raises a target point by point.
"""

import sys
import time
from contextlib import suppress

import numpy as np

from labelsure import GuaranteeError, certify
from protocol import SEEDS, load, print_table

BOTH, STRICT = {"precision": 0.95, "recall": 0.9}, {"precision": 0.95, "recall": 0.95}
CASES = [
    ("coco", BOTH),
    ("reuters", STRICT),
    ("imclef", STRICT),
    ("coco, a quarter", BOTH),
    ("reuters, a quarter", STRICT),
    ("coco", BOTH | {"unit": "tags"}),
    ("reuters", STRICT | {"unit": "tags"}),
    ("reuters", {"accuracy": 0.9}),
    ("imclef", {"accuracy": 0.9}),
    ("coco", {"accuracy": 0.9, "tolerance": 1}),
    ("reuters, coarse", {"accuracy": 0.9}),
    ("medical", {"accuracy": 0.75}),
    ("chestxray", {"review": 0.2}),
    ("chestxray", {"recall": 0.8, "label_recall": {"Effusion": 0.9}, "unit": "tags"}),
]


def parts(case, seed):
    """The data, the rows to certify on, the test rows and any groups."""
    data = load(case.partition(",")[0])
    if "coarse" in case:
        data["P"] = np.array([0, 0.5, 0.7, 0.9, 1])[np.digitize(data["P"], [0.25, 0.6, 0.8, 0.95])]
    rng = np.random.default_rng(seed)
    if "patient" in data:
        is_given = np.isin(data["patient"], rng.permutation(np.unique(data["patient"]))[:4300])
        return data, np.flatnonzero(is_given), np.flatnonzero(~is_given), data["patient"][is_given]
    rows = rng.permutation(len(data["Y"]))[:9000]
    given, test = np.split(rows, [int(0.7 * len(rows))])
    return data, given[:: 4 if "quarter" in case else 1], test, None


def figures(answer, Y, tolerance=0):
    """Rows reviewed, tags reviewed and tags applied per row, precision, recall and accuracy."""
    skips = (answer >= 0).all(axis=1)
    return [
        1 - skips.mean(),
        (answer < 0).sum(axis=1).mean(),
        (answer > 0).sum(axis=1).mean(),
        Y[answer > 0].sum() / max((answer > 0).sum(), 1),
        (answer[Y > 0] != 0).mean(),
        ((answer != Y).sum(axis=1)[skips] <= tolerance).sum() / max(skips.sum(), 1),
    ]


def line(case, required):
    found, picks, start = [], [], time.process_time()
    for seed in SEEDS:
        data, given, test, groups = parts(case, seed)
        P, Y, names = data["P"], data["Y"], data["label_names"]
        try:
            model = certify(P[given], Y[given], label_names=names, groups=groups, **required).model
        except GuaranteeError as error:
            print(case, seed, error)
            continue
        found.append(figures(model.predict(P[test]), Y[test], required.get("tolerance", 0)))
        picks.append("".join(model.plan_.picked.split("'")[1::2]) or "as given")
    means = (f"{value:.3f}" for value in np.mean(found, axis=0))
    picked = ", ".join(f"{name} {picks.count(name)}" for name in dict.fromkeys(picks))
    return case, required, *means, picked, f"{(time.process_time() - start) / len(SEEDS):.1f}"


def forecast_errors():
    """The review that a quarter of the rows foresees for all, less the one that those need."""
    for case, required in [
        *CASES[:3],
        ("ptbxl", {"accuracy": 0.85}),
        ("yeast", {"precision": 0.8, "recall": 0.8}),
    ]:
        errors = []
        for seed in SEEDS:
            data, given, test, _ = parts(case, seed)
            P, Y = data["P"], data["Y"]
            with suppress(GuaranteeError):
                few, every = (certify(P[own], Y[own], **required) for own in (given[::4], given))
                needed = 1 - every.predict(P[test])["selected"].mean()
                errors.append(few.forecast(len(given))["review"].item() - needed)
        yield case, required, len(errors), f"{np.abs(errors).mean():.3f}", f"{np.mean(errors):.3f}"


def review_on_coco(n_rows, seed, required):
    """That of the other rows. A refusal counts as 1."""
    data = load("coco")
    given, test = np.split(np.random.default_rng(seed).permutation(len(data["Y"])), [n_rows])
    try:
        policy = certify(data["P"][given], data["Y"][given], **required)
    except GuaranteeError:
        return 1
    return 1 - policy.predict(data["P"][test])["selected"].mean()


def few_rows():
    reviews = np.sort([review_on_coco(1000, seed, BOTH) for seed in range(20)])
    yield f"{reviews.mean():.3f}", f"{reviews[-2]:.3f}"


def rising_recall():
    for recall in np.arange(83, 92) / 100:
        required = {"precision": 0.95, "recall": recall}
        yield recall, *(f"{review_on_coco(3466, seed, required):.3f}" for seed in range(3))


if __name__ == "__main__":
    if sys.argv[1:] == ["few"]:
        sys.exit(print_table(["Mean review", "Second worst of 20 seeds"], few_rows()))
    if sys.argv[1:] == ["smooth"]:
        sys.exit(print_table(["Recall", "Seed 0", "Seed 1", "Seed 2"], rising_recall()))
    if sys.argv[1:] == ["forecast"]:
        sys.exit(print_table(["Data", "Required", "Seeds", "Off by", "Bias"], forecast_errors()))
    header = ["Data", "Required", "Rows reviewed", "Tags reviewed", "Tags applied", "Precision"]
    chosen = [own for own in CASES if any(word in str(own) for word in sys.argv[1:] or [""])]
    print_table(
        [*header, "Recall", "Accuracy", "Picked", "Seconds"], (line(*own) for own in chosen)
    )
