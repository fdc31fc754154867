"""How often `calibrate` refuses fair rows, and how often only the accepted or the reviewed ones."""

import copy
import warnings

import numpy as np

from labelsure import GuaranteeError, Policy, SelectiveClassifier
from protocol import arrays

DRAWS = 100


def is_refused(model, P, Y):
    try:
        copy.copy(model).calibrate(P, Y)
    except GuaranteeError:
        return True
    return False


warnings.simplefilter("ignore")
print("data, rows: refused if fair; if only accepted; if only reviewed (a budget of 20%)")
for name in "reuters", "coco", "chestxray", "ptbxl", "imclef":
    data = arrays(name)
    P, Y = data["P"], data["Y"]
    for n_rows in 30, 100, 300:
        counts = np.zeros(3)
        for seed in range(DRAWS):
            old, new = np.split(np.random.default_rng(seed).permutation(len(Y))[:4000], [1500])
            model = SelectiveClassifier("precomputed").fit(P[old], Y[old])
            accepted = Policy(model, review=0.2).predict(P[new])["selected"].to_numpy()
            samples = (rows[:n_rows] for rows in (new, new[accepted], new[~accepted]))
            counts += [is_refused(model, P[rows], Y[rows]) for rows in samples]
        print(f"{name}, {n_rows}:", "; ".join(f"{share:.2f}" for share in counts / DRAWS))
