"""Tagging support tickets with a text pipeline: verdicts that hold for each channel."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from labelsure import VerdictClassifier, audit

WORDS = {
    "billing": ["invoice", "charged", "refund", "card", "account"],
    "login": ["password", "locked", "reset", "code", "account"],
    "bug": ["crash", "error", "freezes", "blank", "code"],
    "shipping": ["parcel", "late", "courier", "address", "refund"],
}

# Made-up tickets. Those from the app are shorter, and so harder to tag.
rng = np.random.default_rng(0)
tags = pd.DataFrame(rng.random((15_000, 4)) < 0.3, columns=list(WORDS))
channel = rng.choice(["email", "app"], len(tags), p=[0.8, 0.2])
noise = [word for words in WORDS.values() for word in words] + ["please", "help", "thanks"] * 5
texts = []
for (_, row), source in zip(tags.iterrows(), channel, strict=True):
    words = list(rng.choice(noise, 3))
    for tag in tags.columns[row]:
        words += list(rng.choice(WORDS[tag], 4 if source == "email" else 1))
    texts.append(" ".join(rng.permutation(words)))
train, test = slice(10_000), slice(10_000, None)

# The vectoriser is inside the estimator, so it never sees a calibration row.
pipeline = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(LogisticRegression(C=10)))
model = VerdictClassifier(pipeline, random_state=0)

print("Calibrated on all tickets together:")
model.fit(texts[train], tags[train])
print(*audit(model, texts[test], tags[test], 0.1, strata=channel[test]).findings, sep="\n")

print("\nCalibrated within each channel:")
model.fit(texts[train], tags[train], strata=channel[train])
print(audit(model, texts[test], tags[test], 0.1, strata=channel[test]))

new = pd.Series(["charged twice on my card please refund the invoice", "error code"])
verdicts = model.predict_verdicts(new, significance=0.1, strata=["email", "app"], as_frame=True)
print(verdicts.map({1: "present", 0: "absent", -1: "undecided"}.get).set_index(new).to_string())
