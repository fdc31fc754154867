"""Reading long and wide CSV files against pandas, and fitting raw texts from the command line."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelsure.datasets import load_file
from protocol import print_table

N_REPEATS = 3
N_TEXTS = 50_000
N_TAGS = 100
TAGS_PER_TEXT = 2.5
WORDS_PER_TEXT = 20
WORDS_PER_TAG = 3
VOCABULARY_SIZE = 30_000

rng = np.random.default_rng(0)


class Files(NamedTuple):
    """Files that are joined have identifiers, and the truth has its rows shuffled."""

    n_rows: int
    n_labels: int
    is_joined: bool = True
    score_prefix: str = ""
    n_digits: int | None = 6


class Seconds(NamedTuple):
    """pandas may read on several cores, and processor time is the sum over them."""

    clock: float
    processor: float


CASES = {
    "1,000,000 x 20, no identifier": Files(1_000_000, 20, is_joined=False),
    "1,000,000 x 20, joined": Files(1_000_000, 20, n_digits=None),
    "1,000 x 10,000, joined": Files(1000, 10_000),
    "1,000 x 10,000, joined, scores named p_...": Files(1000, 10_000, score_prefix="p_"),
}


def write_scores_and_truth(folder, files):
    names = [f"label{j}" for j in range(files.n_labels)]
    ids = pd.Index([f"row-{row}" for row in range(files.n_rows)], name="id")
    P = rng.beta(0.3, 0.9, (files.n_rows, files.n_labels))
    Y = rng.random(P.shape) < P

    scores = pd.DataFrame(P, ids, names).add_prefix(files.score_prefix)
    if files.n_digits:
        scores = scores.round(files.n_digits)
    truth = pd.DataFrame(Y, ids, names).astype(int)
    if files.is_joined:
        truth = truth.sample(frac=1, random_state=0)

    scores_path = folder / "scores.csv"
    truth_path = folder / "truth.csv"
    scores.to_csv(scores_path, index=files.is_joined)
    truth.to_csv(truth_path, index=files.is_joined)
    return scores_path, truth_path


def read_with_pandas(scores_path, truth_path):
    return pd.read_csv(scores_path), pd.read_csv(truth_path)


def read_and_join(scores_path, truth_path):
    return load_file(scores_path, truth_path, probabilities=True)


def least_seconds(read, paths):
    clock_times = []
    processor_times = []
    for _ in range(N_REPEATS):
        clock_start = time.perf_counter()
        processor_start = time.process_time()
        read(*paths)
        clock_times.append(time.perf_counter() - clock_start)
        processor_times.append(time.process_time() - processor_start)
    return Seconds(min(clock_times), min(processor_times))


def reading(folder):
    for case, files in CASES.items():
        paths = write_scores_and_truth(folder, files)
        pandas = least_seconds(read_with_pandas, paths)
        ours = least_seconds(read_and_join, paths)
        yield (
            case,
            f"{pandas.clock:.1f}",
            f"{ours.clock:.1f}",
            f"{ours.clock / pandas.clock:.2f}",
            f"{ours.processor / pandas.processor:.2f}",
        )


def write_texts(path):
    """Each has common words, by Zipf's law, and a few of those that go with each of its tags."""
    popularity = 1 / np.arange(1, N_TAGS + 1) ** 0.8
    Y = rng.random((N_TEXTS, N_TAGS)) < TAGS_PER_TEXT * popularity / popularity.sum()
    rows = []
    for tags in map(np.flatnonzero, Y):
        common_words = rng.zipf(1.2, WORDS_PER_TEXT) % VOCABULARY_SIZE
        # A tag has 70 words, of which it shares 20 with the next tag.
        first_words = 200 + 50 * tags
        tag_words = first_words + rng.zipf(1.5, (WORDS_PER_TAG, len(tags))) % 70
        text = " ".join(f"w{word}" for word in [*common_words, *tag_words.flat])
        rows.append((text, "|".join(f"tag{tag}" for tag in tags)))
    pd.DataFrame(rows, columns=["text", "tags"]).to_csv(path, index=False)


def fitting_texts(folder):
    write_texts(folder / "texts.csv")
    for kind in "verdicts", "regions":
        command = f"-m labelsure fit texts.csv --labels tags --kind {kind} -o model".split()
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        peak_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        yield kind, f"{seconds:.0f}", peak_mib


with tempfile.TemporaryDirectory() as name:
    print_table(["50,000 texts, 100 tags", "Seconds", "Peak MiB"], fitting_texts(Path(name)))
    print_table(
        ["Rows x labels", "pandas, s", "load_file, s", "Ratio", "CPU ratio"], reading(Path(name))
    )
