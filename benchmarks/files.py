"""Reading long and wide CSV files against pandas, and fitting raw texts from the command line."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from labelsure.datasets import load_file
from protocol import print_table

rng = np.random.default_rng(0)
TABLES = {
    "1,000,000 x 20, no identifier": (1_000_000, 20, "", False, 6),
    "1,000,000 x 20, joined": (1_000_000, 20, "", True, None),
    "1,000 x 10,000, joined": (1000, 10_000, "", True, 6),
    "1,000 x 10,000, joined, scores named p_...": (1000, 10_000, "p_", True, 6),
}


def write(folder, n_rows, n_labels, prefix, is_joined, digits):
    """Scores and their truth, which has its rows shuffled if there are identifiers to join by."""
    names = [f"label{j}" for j in range(n_labels)]
    ids = pd.Index([f"row-{row}" for row in range(n_rows)], name="id")
    P = rng.beta(0.3, 0.9, (n_rows, n_labels))
    scores = pd.DataFrame(P, ids, names).add_prefix(prefix)
    truth = pd.DataFrame(rng.random(P.shape) < P, ids, names).astype(int)
    truth = truth.sample(frac=1, random_state=0) if is_joined else truth
    paths = folder / "scores.csv", folder / "truth.csv"
    (scores.round(digits) if digits else scores).to_csv(paths[0], index=is_joined)
    truth.to_csv(paths[1], index=is_joined)
    return paths


def seconds(call):
    """On the clock, and summed over the cores: pandas may read on several."""
    times = []
    for _ in range(3):
        start = time.perf_counter(), time.process_time()
        call()
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
    return np.min(times, axis=0)


def reading(folder):
    for case, shape in TABLES.items():
        paths = write(folder, *shape)
        peer = seconds(lambda paths=paths: list(map(pd.read_csv, paths)))
        ours = seconds(lambda paths=paths: load_file(*paths, probabilities=True))
        yield case, f"{peer[0]:.1f}", f"{ours[0]:.1f}", *(f"{ratio:.2f}" for ratio in ours / peer)


def texts(folder):
    """20 words each, by Zipf's law, and a few of those that go with each of the row's tags."""
    shares = 1 / np.arange(1, 101) ** 0.8
    Y = rng.random((50_000, 100)) < 2.5 * shares / shares.sum()
    rows = []
    for tags in map(np.flatnonzero, Y):
        words = [
            *rng.zipf(1.2, 20) % 30_000,
            *(200 + 50 * tags + rng.zipf(1.5, (3, len(tags))) % 70).flat,
        ]
        rows.append((" ".join(f"w{word}" for word in words), "|".join(f"tag{tag}" for tag in tags)))
    pd.DataFrame(rows, columns=["text", "tags"]).to_csv(folder / "texts.csv", index=False)
    for kind in "verdicts", "regions":
        start = time.perf_counter()
        command = f"-m labelsure fit texts.csv --labels tags --kind {kind} -o model".split()
        subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        yield kind, f"{time.perf_counter() - start:.0f}", peak


with tempfile.TemporaryDirectory() as name:
    print_table(["50,000 texts, 100 tags", "Seconds", "Peak MiB"], texts(Path(name)))
    print_table(
        ["Rows x labels", "pandas, s", "load_file, s", "Ratio", "CPU ratio"], reading(Path(name))
    )
