"""From a model's probabilities to the rows that need no review, a report and a file to ship."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from labelsure import ConformalClassifier, Policy, SelectiveClassifier, audit, datasets, save

# Your model: here, one that says which segments of a display a handwritten digit would light.
data = datasets.load_digit_segments()
train, held, test = np.split(np.random.default_rng(0).permutation(1797), [400, 1300])
tagger = OneVsRestClassifier(LogisticRegression()).fit(data.X[train] / 16, data.Y[train])
P, Y, names = tagger.predict_proba(data.X / 16), data.Y, data.label_names

# Which sets of labels cannot be ruled out for each image?
regions = ConformalClassifier("precomputed", random_state=0).fit(
    P[held], Y[held], label_names=names
)
print(regions.predict_regions(P[test], significance=0.05), end="\n\n")

# Which images can skip review, if one in twenty of those may be wrong?
model = SelectiveClassifier("precomputed", recalibrator="stacked", random_state=0)
model.fit(P[held], Y[held], label_names=names)
policy = Policy(model, significance=0.05)

# Check that promise on images that neither the tagger nor labelsure has seen.
ink = np.where(data.X[test].sum(axis=1) > 310, "thick strokes", "thin strokes")
report = audit(policy, P[test], Y[test], by=ink, title="Digit reader", row_name="images")
print(report, end="\n\n")

report.to_html("report.html")
save(policy, "policy.labelsure")
print(f"The page to sign is {Path('report.html').resolve()}")
print(f"The file to ship is {Path('policy.labelsure').resolve()}")
