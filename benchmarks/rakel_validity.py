"""Error against significance for CP-RAkEL (Figures 1 and 2 of the paper), and for rakel-joint."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from labelsure import GuaranteeWarning, RakelClassifier, metrics
from protocol import SEEDS, SIGNIFICANCE, load, print_table, split

LEVELS = np.arange(1, 50) / 50
PLOTTED = ["emotions", "birds"]
FIGURE = Path(__file__).parents[1] / "docs" / "images" / "rakel-validity.png"


def member_errors(model, X, Y):
    tables = zip(model.subsets_, model.member_p_values(X), strict=True)
    p_values = [table[np.arange(len(Y)), Y[:, subset] @ [1, 2]] for subset, table in tables]
    return (np.ravel(p_values)[:, None] <= LEVELS).mean(axis=0)


def run_seed(name, seed):
    data = load(name)
    train, calibration, test = ((data["X"][r], data["Y"][r]) for r in split(len(data["Y"]), seed))
    X, Y = test
    model = RakelClassifier(calibration_size=0, n_jobs=-1, random_state=seed)
    model.fit(*train).calibrate(*calibration)
    regions = model.predict_regions(X, SIGNIFICANCE)
    summary = metrics.coverage(regions, Y), regions.sizes.mean(), metrics.cut_share(regions)
    if name not in PLOTTED:
        return summary, {}
    errors = {"rakel-joint": (model.p_value(X, Y)[:, None] <= LEVELS).mean(axis=0)}
    model.set_params(aggregator="rakel-average").fit(*train).calibrate(*calibration)
    errors["one member, held-out calibration"] = member_errors(model, X, Y)
    weakest_true_label = np.where(Y, model.label_p_values(X), 1).min(axis=1)
    errors["rakel-average: a true label is missing"] = (weakest_true_label[:, None] <= LEVELS).mean(
        0
    )
    model.set_params(calibrate_on_training=True).fit(*train)
    errors["one member, Algorithm 1 as printed"] = member_errors(model, X, Y)
    return summary, errors


def run(name):
    summaries, errors = zip(*(run_seed(name, seed) for seed in SEEDS), strict=True)
    curves[name] = {method: np.mean([e[method] for e in errors], axis=0) for method in errors[0]}
    coverage, size, cut = np.mean(summaries, axis=0)
    return name, f"{coverage:.3f}", f"{size:,.1f}", f"{cut:.0%}"


def plot():
    figure, axes = plt.subplots(1, 2, figsize=(9, 4.6), sharey=True, layout="constrained")
    for ax, name in zip(axes, PLOTTED, strict=True):
        ax.plot([0, 1], [0, 1], "k:", linewidth=1)
        for method, errors in curves[name].items():
            ax.plot(LEVELS, errors, label=method)
        ax.set(title=name, xlabel="significance", xlim=(0, 1), ylim=(0, 1))
    axes[0].set_ylabel("error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    warnings.simplefilter("ignore", GuaranteeWarning)
    curves = {}
    print_table(["rakel-joint", "coverage", "size", "cut"], map(run, [*PLOTTED, "flags", "yeast"]))
    at = LEVELS.tolist().index(SIGNIFICANCE)
    print_table(
        [f"error at {SIGNIFICANCE}", *PLOTTED],
        ([m, *(f"{curves[name][m][at]:.3f}" for name in PLOTTED)] for m in curves[PLOTTED[0]]),
    )
    plot()
