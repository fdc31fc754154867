"""The review that `certify` needs when the same scores come on other scales, and for cosines."""

import warnings

import numpy as np
from scipy.special import logit

from labelsure import GuaranteeError, LabelsureWarning, certify
from protocol import SEEDS, load, print_table

SCALES = {
    "Probabilities": lambda P: P,
    "Logits": logit,
    "Percentages": lambda P: 100 * P,
    "Squeezed under 0.5": lambda P: 0.45 * P,
}


def outcome(X, Y, n_rows, seed, **targets):
    """The review, precision and recall on the rows that `certify` did not get."""
    labelled, test = np.split(np.random.default_rng(seed).permutation(len(Y)), [n_rows])
    try:
        policy = certify(X[labelled], Y[labelled], **targets)
    except GuaranteeError:
        return 1.0, 1.0, 1.0
    answers = policy.predict(X[test])
    selected = answers["selected"].to_numpy()
    tags = answers.iloc[:, : Y.shape[1]].to_numpy()[selected] == 1
    truth = Y[test][selected] == 1
    precision = (tags & truth).sum() / max(tags.sum(), 1)
    recall = 1 - (truth & ~tags).sum() / Y[test].sum()
    return 1 - selected.mean(), precision, recall


def mean_outcome(X, Y, n_rows, **targets):
    means = np.mean([outcome(X, Y, n_rows, seed, **targets) for seed in SEEDS], axis=0)
    return [f"{mean:.3f}" for mean in means]


def reuters_lines():
    data = load("reuters")
    P = data["P"].astype(float).clip(1e-12, 1 - 1e-12)
    for name, rescale in SCALES.items():
        yield name, *mean_outcome(rescale(P), data["Y"], 3000, precision=0.95, recall=0.9)


def news_lines():
    data = load("news")
    for n_rows in 1500, 4000:
        yield n_rows, *mean_outcome(data["P"], data["Y"], n_rows, precision=0.9, recall=0.9)


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    figures = ["Review", "Precision", "Recall"]
    print_table(["3,000 rows of reuters (0.95, 0.9), as", *figures], reuters_lines())
    print_table(["Rows of news, as cosines (0.9, 0.9)", *figures], news_lines())
