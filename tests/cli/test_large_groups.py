"""`predict` sends a group that the promise does not cover to a person."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import certify, save
from samples import fair_scores

IDS = pd.Index([f"r{row}" for row in range(5000)], name="id")
P, Y = (pd.DataFrame(table, IDS, ["cat", "dog", "cow"]) for table in fair_scores(5000, 3))
QUICK = {"precision": 0.9, "recall": 0.9, "recalibrator": None, "measure": None}


@pytest.mark.parametrize(
    ("column", "flag", "is_pipe"),
    [("customer", "", False), ("client", "--groups client", False), ("customer", "", True)],
)
def test_a_group_is_counted_over_the_whole_file(run, monkeypatch, column, flag, is_pipe):
    customers = pd.Series(np.arange(4000) // 4, IDS[:4000], name="customer")
    policy = certify(P[:4000], Y[:4000], groups=customers, **QUICK)
    save(policy, "p")
    # No block holds more than two rows of the large group.
    is_large = np.arange(1000) % 50 == 0
    groups = np.where(is_large, "large", np.arange(1000).astype(str))
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 4000)
    text = P[4000:].assign(**{column: groups}).to_csv()
    if is_pipe:
        os.mkfifo("new.csv")
        threading.Thread(target=Path("new.csv").write_text, args=[text], daemon=True).start()
    else:
        Path("new.csv").write_text(text)
    selected = pd.read_csv(io.StringIO(run(f"predict p new.csv {flag}")))["selected"]
    without_groups = policy.predict(P[4000:])["selected"].to_numpy()
    assert without_groups[is_large].any()
    assert np.array_equal(selected, without_groups & ~is_large)
