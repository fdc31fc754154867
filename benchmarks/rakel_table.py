"""Table 4 of Yang et al. (2017): CP-RAkEL's hard prediction against plain RAkEL."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import f1_score, jaccard_score, zero_one_loss
from sklearn.model_selection import KFold

from labelsure import RakelClassifier
from protocol import load, print_table

# Every set is cut into 10 folds. cal500 has 522 members, so only some of its folds are run.
FOLDS_RUN = {"emotions": 10, "flags": 10, "birds": 10, "scene": 10, "yeast": 10, "cal500": 3}


def plain_rakel(model, X):
    """The same forests, each voting for its most probable class."""
    votes, voters = np.zeros((len(X), len(model.label_names_))), np.zeros(len(model.label_names_))
    for subset, member in zip(model.subsets_, model.classifiers_, strict=True):
        votes[:, subset] += member.labelsets_[member.forest_.predict(X)]
        voters[list(subset)] += 1
    return (votes / voters > 0.5).astype(int)


def run_fold(X, Y, train, test, seed):
    model = RakelClassifier(aggregator="rakel-average", calibration_size=0, random_state=seed)
    model.fit(X[train], Y[train])
    return [
        [
            f1_score(Y[test], predicted, average="micro"),
            jaccard_score(Y[test], predicted, average="samples", zero_division=1),
            zero_one_loss(Y[test], predicted),
        ]
        for predicted in (plain_rakel(model, X[test]), model.predict(X[test]))
    ]


def run(name):
    data = load(name)
    folds = list(KFold(10, shuffle=True, random_state=0).split(data["X"]))[: FOLDS_RUN[name]]
    results = 100 * np.array(
        Parallel(-1)(
            delayed(run_fold)(data["X"], data["Y"], *fold, seed) for seed, fold in enumerate(folds)
        )
    )
    gains = results[:, 1, 0] - results[:, 0, 0]
    gain = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / np.sqrt(len(gains)):.1f}"
    return name, *(f"{value:.1f}" for value in results.mean(axis=0).ravel()), gain


if __name__ == "__main__":
    names = ["F1", "Jaccard", "0/1 loss"]
    header = [f"{method} {name}" for method in ("plain", "CP") for name in names]
    print_table(["data", *header, "F1 gain"], map(run, FOLDS_RUN))
