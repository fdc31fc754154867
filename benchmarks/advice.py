"""How often the advice of a refusal works, on weak models with few labels.

A lower target is tried on the same rows, and more rows on a new sample. The real sets are drawn
with replacement, so that they can supply any number. An argument is the number of seeds.
"""

import re
import sys
from collections import Counter
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit

from labelsure import GuaranteeError, TriageClassifier
from protocol import load, print_table

REQUESTS = [
    {"accuracy": 0.9},
    {"precision": 0.9},
    {"recall": 0.95},
    {"precision": 0.9, "recall": 0.9, "review": 0.5},
    {"precision": 0.8, "recall": 0.8, "review": 0},
]
SIZES = (100, 300, 1500)
MOST_ROWS_TO_TRY = 40_000


def simulated(n_labels, spread, n_rows, rng):
    scores = expit(rng.normal(-1, spread, (n_rows, n_labels)))
    return scores, rng.random(scores.shape) < scores


def real(name, n_rows, rng):
    data = DATA[name]
    rows = rng.integers(len(data["Y"]), size=n_rows)
    return data["P"][rows], data["Y"][rows]


DATA = {name: load(name) for name in ("emotions", "ptbxl", "yeast")}
POPULATIONS = [
    *(
        partial(simulated, *shape)
        for shape in [(1, 0.8), (1, 1.5), (1, 3), (3, 1.5), (3, 4), (5, 2.5)]
    ),
    *(partial(real, name) for name in DATA),
]


def refusal(sample, required):
    """The message, or None if there is a policy. The scores are taken as they are, for speed."""
    try:
        TriageClassifier(**required, recalibrator=None, measure=None).fit(*sample)
    except GuaranteeError as error:
        return str(error)
    return None


def follow(message, sample, required, draw):
    """The kind of each piece of advice, and whether it works."""
    advice = re.search(r"What would likely do: (.*?)\.( [A-Z]|$)", message)
    for cure in advice[1].split("; or ") if advice else []:
        rows = re.match(r"about ([\d,]+) labelled rows", cure)
        if rows:
            n_rows = int(rows[1].replace(",", ""))
            if n_rows <= MOST_ROWS_TO_TRY:
                yield "more rows", refusal(draw(n_rows), required) is None
            continue
        changed = {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", cure)}
        kind = "more review" if "review" in changed else "a lower target"
        yield kind, refusal(sample, required | changed) is None


def lines(n_seeds):
    n_tried, n_worked = Counter(), Counter()
    cases = product(range(n_seeds), POPULATIONS, SIZES, REQUESTS)
    for number, (_, population, n_rows, required) in enumerate(cases):
        draw = partial(population, rng=np.random.default_rng(number))
        sample = draw(n_rows)
        message = refusal(sample, required)
        if message is None:
            continue
        when = "before the test" if "Nothing was tested" in message else "after the test"
        for kind, works in follow(message, sample, required, draw):
            n_tried[kind, when] += 1
            n_worked[kind, when] += works
    for key, count in sorted(n_tried.items()):
        yield *key, count, f"{n_worked[key] / count:.0%}"


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 10
    print_table(["Advice", "Refused", "Followed", "Worked"], lines(seeds))
