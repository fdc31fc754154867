"""From a model's probabilities to the rows that need no review, and a report to sign."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from labelsure import ConformalClassifier, SelectiveClassifier, audit, datasets

# Your model: here, one that says which segments of a display a handwritten digit would light.
data = datasets.load_digit_segments()
train, held, test = np.split(np.random.default_rng(0).permutation(1797), [400, 1300])
tagger = OneVsRestClassifier(LogisticRegression()).fit(data.X[train] / 16, data.Y[train])
P, Y, names = tagger.predict_proba(data.X / 16), data.Y, data.label_names

regions = ConformalClassifier("precomputed", random_state=0).fit(
    P[held], Y[held], label_names=names
)
print(regions.predict_regions(P[test], significance=0.05), end="\n\n")

model = SelectiveClassifier("precomputed", recalibrator="stacked", calibration_size=0.5)
model.set_params(random_state=0).fit(P[held], Y[held], label_names=names)
ink = np.where(data.X[test].sum(axis=1) > 310, "thick strokes", "thin strokes")
report = audit(model, P[test], Y[test], significance=0.05, by=ink)
report.to_html("report.html")
print(report, f"The full report is in {Path('report.html').resolve()}", sep="\n\n")
