"""Answers with and without a hierarchy, and the cost of one the size of the Gene Ontology."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from labelsure import LabelsureWarning, RiskController, VerdictClassifier, datasets, metrics
from labelsure_plugins import Hierarchy
from protocol import SEEDS, best_time, load, peak_mebibytes, print_table, split

WAYS = {
    "Recall": (RiskController, {}),
    "Recall per label": (RiskController, {"per_label": True}),
    "Joint verdicts": (VerdictClassifier, {}),
    "Per-label verdicts": (VerdictClassifier, {"guarantee": "per-label"}),
}


def in_hierarchies(name):
    return Path(os.environ["LABELSURE_DATA"]) / "hierarchies" / name


def eisen():
    """FunCat, with 3-fold out-of-fold probabilities from a logistic regression per label."""
    parts = [
        datasets.load_file(in_hierarchies(f"eisen_FUN.{p}.arff"))
        for p in ("train", "valid", "test")
    ]
    X, Y = np.nan_to_num(np.vstack([p.X for p in parts])), np.vstack([p.Y for p in parts])
    X, P = (X - X.mean(axis=0)) / X.std(axis=0), np.full(Y.shape, 1e-4)
    for seen, new in KFold(3, shuffle=True, random_state=0).split(X):
        for j in np.flatnonzero(Y[seen].any(axis=0)):
            model = LogisticRegression(C=0.05, tol=1e-3).fit(X[seen], Y[seen, j])
            P[new, j] = model.predict_proba(X[new])[:, 1]
    return {"P": P, "Y": Y, "label_names": parts[0].label_names}


def outcome(data, seed, make, options, space):
    """The size, the share of rows with a contradiction, and the loss."""
    P, Y, names = data["P"], data["Y"], list(data["label_names"])
    links = [(j, names.index(n.rpartition("/")[0])) for j, n in enumerate(names) if "/" in n]
    (child, parent), (_, held, test), given = np.transpose(links), split(len(Y), seed), Y.copy()
    for j, k in links if space else ():  # Only the most specific labels are told.
        given[Y[:, j] == 1, k] = 0
    model = make("precomputed", label_space=space, **options)
    model.fit(P[held], given[held], label_names=names)
    is_risk, truth = make is RiskController, Y[test]
    answer = model.predict_labels(P[test]) if is_risk else model.predict_verdicts(P[test])
    clashes = ((answer[:, child] == 1) & (answer[:, parent] == 0)).any(axis=1).mean()
    if options:
        loss = metrics.mean_loss((answer != 0).T, truth.T)
    else:
        loss = metrics.mean_loss(answer, truth) if is_risk else (answer == 1 - truth).any(1).mean()
    return (answer == (1 if is_risk else -1)).sum(axis=1).mean(), clashes, loss


def comparison():
    for name, data in ("imclef", load("imclef")), ("eisen FunCat", eisen()):
        for way, recipe in WAYS.items():
            means = (
                np.mean([outcome(data, seed, *recipe, space) for seed in SEEDS], axis=0)
                for space in (None, Hierarchy(separator="/"))
            )
            yield name, way, *("{:.2f}; {:.1%}; {:.3f}".format(*own) for own in means)


def sure_parents(seed):
    """On coco: the coverage, and the parents that are present where no child is."""
    data, parents = load("coco"), datasets.load_hierarchy(in_hierarchies("coco-parents.csv"))
    P, Y = (pd.DataFrame(data[table], columns=data["label_names"]) for table in "PY")
    train, held, test = split(len(Y), seed)
    options = {"recalibrator": "stacked", "label_space": Hierarchy(parents), "calibration_size": 0}
    model = VerdictClassifier("precomputed", **options).fit(P.iloc[train], Y.iloc[train])
    verdicts = model.calibrate(P.iloc[held], Y.iloc[held]).predict_verdicts(
        P.iloc[test], as_frame=True
    )
    n_sure = 0
    for parent in verdicts.columns[80:]:
        children = [name for name in data["label_names"] if parent in parents.get(name, ())]
        Y[parent] = Y[children].max(axis=1)
        n_sure += ((verdicts[parent] == 1) & (verdicts[children] != 1).all(axis=1)).sum()
    return verdicts.shape[1], 1 - (verdicts == 1 - Y.iloc[test]).any(axis=1).mean(), n_sure


def ontology(is_used, n_rows=100_000, n_terms=45_000):
    """Each row has noisy scores for two terms and their ancestors, and half have each term."""
    rng, terms = np.random.default_rng(0), np.arange(1, n_terms)
    children = np.r_[terms, terms[rng.random(len(terms)) < 0.7]]
    above = np.maximum(children // 3 - rng.integers(3, size=len(children)), 0)
    links = sparse.csr_array((np.ones(len(above), bool), (children, above)), (n_terms,) * 2)
    rows, shape = np.repeat(np.arange(n_rows), 2), (n_rows, n_terms)
    cells = rows, rng.integers(n_terms // 3, n_terms, len(rows))
    masks = np.ones(len(rows), bool), rng.random(len(rows)) < 0.5
    P, Y = (sparse.csr_array((mask, cells), shape) for mask in masks)
    for _ in range(10):
        P, Y = P + P @ links, Y + Y @ links
    P = P.astype(np.float32)
    P.data = rng.uniform(0.01, 0.6, P.nnz).astype(np.float32)
    P, names = P + Y * np.float32(0.3), [f"GO:{term}" for term in range(n_terms)]
    P.sort_indices(), Y.sort_indices()
    parents = {name: [] for name in names}
    for child, parent in zip(*links.nonzero(), strict=True):
        parents[names[child]].append(names[parent])
    model = RiskController("precomputed", label_space=Hierarchy(parents) if is_used else None)
    seconds = best_time(lambda: model.fit(P, Y, label_names=names).predict_labels(P), 3)
    print(f"{P.nnz / n_rows:.0f} scores a row: {seconds:.2f} s and {peak_mebibytes()} MiB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", LabelsureWarning)
    if sys.argv[1:]:
        sys.exit(ontology(sys.argv[1] == "with"))
    print_table(
        ["Data", "Answer", "Flat: size; contradictions; loss", "In the hierarchy"], comparison()
    )
    print("coco: labels, coverage, sure parents:", np.mean(list(map(sure_parents, SEEDS)), axis=0))
    for way in "without", "with":  # Each in a process of its own, for its peak memory.
        subprocess.run([sys.executable, __file__, way], check=True)
