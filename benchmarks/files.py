"""Reading a large CSV file against pandas, and fitting raw texts from the command line."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from labelsure.datasets import load_file
from protocol import best_time, print_table

rng = np.random.default_rng(0)


def reading(folder):
    names = [f"label{j}" for j in range(20)]
    P = rng.beta(0.3, 0.9, (1_000_000, 20))
    scores, truth = (
        pd.DataFrame(P, columns=names),
        pd.DataFrame(rng.random(P.shape) < P, None, names),
    )
    ids = pd.Index([f"row-{row}" for row in range(len(P))], name="id")
    for case, index, digits in ("no identifier", None, "%.6f"), ("joined by identifier", ids, None):
        paths = folder / "scores.csv", folder / "truth.csv"
        options = {"index": index is not None, "float_format": digits}
        scores.set_axis(ids).to_csv(paths[0], **options)
        truth.astype(int).set_axis(ids)[:: -1 if digits is None else 1].to_csv(paths[1], **options)
        peer = best_time(lambda paths=paths: list(map(pd.read_csv, paths)), 3)
        ours = best_time(lambda paths=paths: load_file(*paths, probabilities=True), 3)
        yield case, f"{peer:.1f}", f"{ours:.1f}", f"{ours / peer:.2f}"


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
        ["1,000,000 rows, 20 labels", "pandas, s", "load_file, s", "Ratio"], reading(Path(name))
    )
