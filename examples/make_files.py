"""Write the manual's example files into the current folder. All of the data is made up.

Support tickets have up to four tags, and a simulated model gives each tag a probability.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

SHARES = pd.Series({"billing": 0.35, "login": 0.25, "bug": 0.2, "shipping": 0.1})
SKILL = 3.3
BETTER_SKILL = 3.7

rng = np.random.default_rng(0)


def draw_tickets(first_id, n_tickets):
    """Their true tags, their channels, and the noise through which a model sees the tags."""
    ids = pd.RangeIndex(first_id, first_id + n_tickets, name="id")
    tags = pd.DataFrame(rng.random((n_tickets, 4)), ids, SHARES.index).lt(SHARES).astype(int)
    channel = rng.choice(["email", "chat"], n_tickets, p=[0.7, 0.3])
    noise = rng.normal(size=tags.shape) * np.where(channel == "chat", 1.2, 0.9)[:, None]
    return tags, channel, noise


def model(tags, noise, skill):
    """The probabilities of a model that sees each true tag through the noise."""
    evidence = skill * (tags - 0.5) + noise
    return expit(skill * evidence + logit(SHARES)).round(4).clip(lower=0.0001)


tags, channel, noise = draw_tickets(first_id=1, n_tickets=12_003)
customer = [f"c{ticket // 2}" for ticket in range(len(tags))]  # Each has two tickets.
scores, better = model(tags, noise, SKILL), model(tags, noise, BETTER_SKILL)

old_tags, _, old_noise = draw_tickets(first_id=100_001, n_tickets=10_000)
month_tags, _, month_noise = draw_tickets(first_id=200_001, n_tickets=30_000)

files = {
    "scores.csv": scores[:5000],  # To certify.
    "test.csv": scores[5000:9000],  # To audit.
    "fresh.csv": scores[9000:-3],  # To renew.
    "new.csv": scores[-3:],  # To answer.
    "scores2.csv": better[:5000],
    "test2.csv": better[5000:9000],
    "truth.csv": tags.assign(channel=channel, customer=customer),
    "backlog.csv": model(old_tags, old_noise, SKILL),  # Old tickets that nobody has tagged.
    "month.csv": model(month_tags, month_noise, SKILL),  # A month of tickets in service.
    "people.csv": pd.concat([old_tags, month_tags]),  # What people say when asked about those.
}
for name, table in files.items():
    table.to_csv(name)
print("Wrote", ", ".join(files))
