"""One table gives the same identifiers, strata, labels and answers, whatever holds it."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from labelsure import VerdictClassifier, load
from labelsure._cli.main import main
from labelsure._estimators.table_form import WORDS
from labelsure.datasets import _delimited, load_file
from samples import fair_scores

ROWS, LABELS = 260, ["cat", "big dog", "émeu"]  # More rows than the CSV reader takes as a sample.
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}
IDENTIFIERS = {
    "words": [f"r{row}" for row in range(ROWS)],
    "zeros": [f"{row:05}" for row in range(ROWS)],
    "numbers": 10**14 + np.arange(ROWS),
    "days": pd.date_range("2024-01-01", periods=ROWS),
    "hours": pd.date_range("2024-01-01", periods=ROWS, freq="h"),
}
STRATA = {
    "words": ["north, east", "NA"],
    "booleans": [True, False],
    "bits": [0, 1],
    "decimals": [2.25, 1.5],
    "decimals as text": ["0.50", "0.25"],
    "dates": pd.to_datetime(["2024-01-31", "2024-02-01"]),
    "times": pd.to_datetime(["2024-01-31 00:00", "2024-01-31 12:30"]),
}
TRUTHS = {
    "bits": lambda Y: Y,
    "booleans": lambda Y: Y == 1,
    "floats": lambda Y: Y * 1.0,
    "tags": lambda Y: pd.DataFrame({"tags": ["|".join(Y.columns[row == 1]) for row in Y.values]}),
}


@pytest.mark.parametrize(
    ("suffix", "block"), [*((suffix, None) for suffix in WRITERS), ("csv", 500), ("tsv", 500)]
)
@settings(max_examples=2, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 2**32))
def test_the_format_changes_nothing(suffix, block, seed, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng([seed, *f"{suffix}{block}".encode()])
    P, Y = fair_scores(ROWS, 3)
    P, ids = P.round(6), pd.Series(IDENTIFIERS[rng.choice(list(IDENTIFIERS))])
    keys = pd.DataFrame(STRATA).sample(ROWS, replace=True, random_state=rng, ignore_index=True)
    strata = keys[rng.choice(list(STRATA))]
    scores = pd.DataFrame(P, columns=LABELS).add_prefix("p_").assign(id=ids).join(keys)
    truth = TRUTHS[rng.choice(list(TRUTHS))](pd.DataFrame(Y, columns=LABELS)).assign(id=ids)
    truth = truth.sample(frac=1, random_state=rng).reset_index(drop=True)
    truth_as = rng.choice(list(WRITERS))
    WRITERS[suffix](scores.sample(frac=1, axis=1, random_state=rng), f"scores.{suffix}")
    WRITERS[truth_as](truth, f"truth.{truth_as}")
    if block:  # load_file then reads the whole file through pandas, and predict reads blocks.
        monkeypatch.setattr(_delimited, "BLOCK_CHARACTERS", block)

    files = f"scores.{suffix}", f"truth.{truth_as}"
    data = load_file(*files, probabilities=True, text_columns=list(STRATA))
    order = [data.label_names.index(name) for name in LABELS]
    texts = {name: list(keys[name].astype(str)) for name in keys}
    assert (data.ids, data.texts) == (list(ids.astype(str)), texts)
    assert (data.X[:, order].tolist(), data.Y[:, order].tolist()) == (P.tolist(), Y.tolist())

    options = ["--probabilities", "--kind", "verdicts", "--strata", strata.name, "-o", "m"]
    options += ["--ignore", "booleans,bits"]
    assert main(["fit", files[0], "--labels", files[1], *options]) == 0
    assert main(["calibrate", "m", files[0], "--labels", files[1], "-o", "n"]) == 0
    capsys.readouterr()
    assert main(["predict", "n", files[0], "--significance", "0.3"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"id": str})

    model = VerdictClassifier("precomputed", calibration_size=0).fit(P, Y, label_names=LABELS)
    model.calibrate(P, Y, strata=strata.to_numpy())
    expected = model.predict_verdicts(P, 0.3, strata=strata.to_numpy(), as_frame=True)
    assert load("n").predict_verdicts(scores, 0.3, as_frame=True)[LABELS].equals(expected)
    # An apostrophe keeps a spreadsheet from rewriting an identifier.
    assert list(printed["id"].str.removeprefix("'")) == data.ids
    assert printed[LABELS].equals(expected.map(WORDS.get))
