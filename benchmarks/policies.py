"""A review budget over many draws, and a service that renews itself."""

import numpy as np

from labelsure import GuaranteeError, Policy, SelectiveClassifier, VerdictClassifier
from protocol import load, print_table


def budget():
    """The whole of reuters is the population, from which calibration rows are drawn."""
    P, Y = (load("reuters")[table] for table in "PY")
    model, results = SelectiveClassifier("precomputed", random_state=0).fit(P, Y), []
    is_wrong = (model.predict(P) != Y).any(axis=1)
    for seed in range(100):
        rows = np.random.default_rng(seed).integers(len(Y), size=1500)
        policy = Policy(model.fit(P[rows], Y[rows]), review=0.2)
        selected = policy.predict(P)["selected"]
        results.append([1 - selected.mean(), policy.significance_ - is_wrong[selected].mean()])
    reviewed, slack = np.transpose(results)
    return (
        f"reviewed {reviewed.mean():.3f}, broken in {(slack < 0).sum()}, slack {slack.mean():.3f}"
    )


def service(way, seed):
    """Per-label verdicts on chestxray, renewed three times: the misses, and the refusals."""
    data, rng = load("chestxray"), np.random.default_rng(seed)
    P, Y = data["P"][:, COMMON], data["Y"][:, COMMON]
    first, *months, test = np.array_split(rng.permutation(len(Y)), 5)
    model = VerdictClassifier("precomputed", "per-label").fit(P[first], Y[first])
    policy, n_refused = Policy(model, 0.1, spot_check=0.25), 0
    for rows in months:
        frame = policy.predict(P[rows])
        labelled = rows[frame["spot_check"] if way == "Spot checks" else (frame < 0).any(axis=1)]
        try:
            policy.calibrate(P[labelled], Y[labelled], fair_sample=way.endswith("called fair"))
        except GuaranteeError:
            n_refused += 1
    verdicts = policy.predict(P[test]).to_numpy()[:, :-1]
    return (((verdicts == 0) & (Y[test] == 1)).sum(0) / Y[test].sum(0)).mean(), n_refused


COMMON = np.argsort(-load("chestxray")["Y"].sum(axis=0))[:3]

if __name__ == "__main__":
    print("reuters, review=0.2:", budget())
    ways = "Spot checks", "Reviewed rows", "Reviewed rows, called fair"
    rows = ((way, np.mean([service(way, seed) for seed in range(20)], axis=0)) for way in ways)
    print_table(["Renewed from", "Misses", "Refusals in 3"], ((n, *m.round(3)) for n, m in rows))
