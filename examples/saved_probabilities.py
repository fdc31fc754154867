"""From a neural network's saved probabilities to regions, recall control and plots."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from labelsure import ConformalClassifier, RiskController, VerdictClassifier, audit, datasets, plots

folder = Path(tempfile.mkdtemp())

# Elsewhere, in any framework: train on some rows, and save the sigmoid outputs for the others.
# Noise makes the digits hard enough to be interesting.
data = datasets.load_digit_segments()
images = data.X / 16 + np.random.default_rng(0).normal(scale=0.3, size=data.X.shape)
X, X_unseen, Y, Y_unseen = train_test_split(images, data.Y, train_size=800, random_state=0)
network = MLPClassifier(alpha=0.3, learning_rate_init=0.01, max_iter=600, random_state=0).fit(X, Y)
np.savez(folder / "outputs.npz", P=network.predict_proba(X_unseen).astype(np.float32), Y=Y_unseen)

# Here: every saved row is new to the network, which is what the guarantee needs.
with np.load(folder / "outputs.npz") as saved:
    P, P_test, Y, Y_test = train_test_split(saved["P"], saved["Y"], random_state=0)
options = {"calibration_size": 0.5, "random_state": 0}
models = {
    measure: ConformalClassifier("precomputed", measure, **options).fit(
        P, Y, label_names=data.label_names
    )
    for measure in ["likelihood", "mahalanobis", "euclidean"]
}
print(audit(models["likelihood"], P_test, Y_test, significance=0.05))

# These two learn nothing from the probabilities, so they calibrate on every row.
recall, verdicts = (
    model.fit(P, Y, label_names=data.label_names)
    for model in (RiskController("precomputed"), VerdictClassifier("precomputed"))
)
print(recall.predict_labels(P_test[:3], significance=0.02, as_frame=True))

figure, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
row = int(models["likelihood"].confidence(P_test).argmin())
plots.plot_region_sizes(models, P_test, [0.01, 0.02, 0.05, 0.1, 0.15, 0.2], ax=axes[0])
plots.plot_best_labelsets(models["likelihood"], P_test, row, k=8, significance=0.05, ax=axes[1])
plots.plot_verdicts(verdicts, P_test[:12], significance=0.1, ax=axes[2])
figure.savefig(folder / "answers.png", dpi=100)
print(f"The plots are in {folder / 'answers.png'}")
