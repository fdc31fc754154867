"""Write the manual's example files into the current folder. All of the data is made up.

Support tickets have up to four tags, and a simulated model gives each tag a probability.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

SHARES = pd.Series({"billing": 0.35, "login": 0.25, "bug": 0.2, "shipping": 0.1})
ROWS = 12_003

rng = np.random.default_rng(0)
ids = pd.RangeIndex(1, ROWS + 1, name="id")
tags = pd.DataFrame(rng.random((ROWS, 4)), ids, SHARES.index).lt(SHARES).astype(int)
channel = rng.choice(["email", "chat"], ROWS, p=[0.7, 0.3])
customer = [f"c{ticket // 2}" for ticket in range(ROWS)]  # Each has two tickets.
noise = rng.normal(size=tags.shape) * np.where(channel == "chat", 1.2, 0.9)[:, None]


def model(skill):
    """The probabilities of a model that sees each true tag through the noise."""
    evidence = skill * (tags - 0.5) + noise
    return expit(skill * evidence + logit(SHARES)).round(4).clip(lower=0.0001)


scores, better = model(skill=3.3), model(skill=3.7)
files = {
    "scores.csv": scores[:5000],  # To certify.
    "test.csv": scores[5000:9000],  # To audit.
    "fresh.csv": scores[9000:-3],  # To renew.
    "new.csv": scores[-3:],  # To answer.
    "scores2.csv": better[:5000],
    "test2.csv": better[5000:9000],
    "truth.csv": tags.assign(channel=channel, customer=customer),
}
for name, table in files.items():
    table.to_csv(name)
print("Wrote", ", ".join(files))
