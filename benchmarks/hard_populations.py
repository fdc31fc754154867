"""How many of 200 samples give a policy that breaks its promise, in populations made to be hard.

At a confidence of 90%, about 20 may. Each population is built from reuters, so its true figures are
known. The scores are taken as they are. With the argument "defaults", `certify` chooses its scorer.
"""

import sys
from typing import NamedTuple

import numpy as np

from labelsure import GuaranteeError, TriageClassifier
from protocol import load, print_table

N_SAMPLES = 200
REUTERS = load("reuters")


class Rows(NamedTuple):
    scores: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None = None

    def take(self, rows, groups=None):
        return Rows(self.scores[rows], self.truth[rows], groups)


STORIES = Rows(REUTERS["P"], REUTERS["Y"])
N_STORIES = len(STORIES.truth)
IS_WRONG = ((STORIES.scores > 0.5) != STORIES.truth).any(axis=1)


def unequal_groups(rng):
    """Each of 500 customers repeats one story a lognormal number of times."""
    sizes = np.ceil(rng.lognormal(0, 1.5, 500)).astype(int)
    stories = rng.integers(N_STORIES, size=500)
    return STORIES.take(stories.repeat(sizes), np.arange(500).repeat(sizes)), STORIES


def rows_high_on_every_label(rng):
    """Of all rows, 0.08% score 0.99 on every label."""
    scores = STORIES.scores.copy()
    scores[::1250] = 0.99
    population = Rows(scores, STORIES.truth)
    return population.take(rng.integers(N_STORIES, size=2000)), population


def wrong_rows_first(rng):
    rows = rng.integers(N_STORIES, size=2000)
    return STORIES.take(rows[np.argsort(~IS_WRONG[rows], kind="stable")]), STORIES


def rare_huge_group(rng):
    """Groups have two rows. One in 1,000 has 200 instead, all sure and all wrong."""
    n_groups = 4000
    sure_and_wrong = np.flatnonzero(IS_WRONG)[np.argmax(STORIES.scores[IS_WRONG].max(axis=1))]
    usual = np.arange(2 * n_groups).reshape(n_groups, 2)
    members = [*usual, *np.full((n_groups // 1000, 200), sure_and_wrong)]

    def rows_of(groups):
        sizes = [len(members[group]) for group in groups]
        rows = np.concatenate([members[group] for group in groups])
        return STORIES.take(rows, np.arange(len(groups)).repeat(sizes))

    return rows_of(rng.integers(len(members), size=1000)), rows_of(range(len(members)))


CASES = [
    (unequal_groups, {"precision": 0.9, "recall": 0.9}),
    (unequal_groups, {"accuracy": 0.8}),
    (rows_high_on_every_label, {"precision": 0.95}),
    (rows_high_on_every_label, {"precision": 0.95, "recall": 0.9}),
    (wrong_rows_first, {"accuracy": 0.9}),
    (wrong_rows_first, {"precision": 0.95, "recall": 0.9}),
    (rare_huge_group, {"accuracy": 0.9}),
]


def reached(model, population):
    answer = model.predict(population.scores, groups=population.groups)
    truth = population.truth
    skips_review = (answer >= 0).all(axis=1)
    return {
        "precision": truth[answer > 0].mean(),
        "recall": (answer[truth > 0] != 0).mean(),
        "accuracy": (answer == truth).all(axis=1)[skips_review].mean(),
        "review": 1 - skips_review.mean(),
    }


def line(draw, required, options):
    n_broken, reviews = 0, []
    for seed in range(N_SAMPLES):
        sample, population = draw(np.random.default_rng(seed))
        model = TriageClassifier(**required, **options)
        try:
            model.fit(sample.scores, sample.truth, groups=sample.groups)
        except GuaranteeError:
            continue
        figures = reached(model, population)
        n_broken += any(figures[name] < target for name, target in required.items())
        reviews.append(figures["review"])
    review = f"{np.mean(reviews):.3f}" if reviews else ""
    return draw.__name__, required, n_broken, N_SAMPLES - len(reviews), review


if __name__ == "__main__":
    options = {} if sys.argv[1:] == ["defaults"] else {"recalibrator": None, "measure": None}
    header = ["Population", "Required", "Broken", "Refused", "Review"]
    print_table(header, (line(*case, options) for case in CASES))
