"""The format, and the order of rows and columns, change nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelsure import VerdictClassifier
from labelsure.datasets import _delimited, load_file
from samples import problem


def npz(frame, path):
    ids, names = frame["id"].to_numpy(str), [name for name in frame if name != "id"]
    np.savez(path, table=frame[names].to_numpy(), label_names=names, id=ids)


def arff(frame, path):
    kinds = (f"@attribute '{name}' {'string' if name == 'id' else 'numeric'}\n" for name in frame)
    path.write_text(
        f"@relation r\n{''.join(kinds)}@data\n{frame.to_csv(header=False, index=False)}"
    )


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.set_index("id").to_parquet(path),
    "feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "npz": npz,
}


@pytest.mark.parametrize("scores_as", [*WRITERS, "arff"])
@given(
    st.sampled_from(list(WRITERS)), st.sampled_from(["wide", "tags", "long"]), st.integers(0, 99)
)
def test_any_table_in_any_format_and_order_gives_the_same_model(
    tmp_path_factory, scores_as, truth_as, shape, seed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("files")
    _, Y, P = problem(30, 3, seed)
    P, Y[0] = P.round(4), 1
    names, ids = ["cat", "big dog", "émeu"], pd.Index([f"r{i}" for i in range(30)], name="id")
    scores, truth = pd.DataFrame(P, ids, names), pd.DataFrame(Y, ids, names)
    if shape == "tags" and truth_as != "npz":
        truth = truth.apply(lambda row: "|".join(row.index[row == 1]), axis=1).to_frame("tags")
    if shape == "long" and scores_as not in ("npz", "arff"):
        scores = scores.melt(var_name="label", value_name="score", ignore_index=False)
    paths = folder / f"scores.{scores_as}", folder / f"truth.{truth_as}"
    for frame, path, suffix in zip((scores, truth), paths, (scores_as, truth_as), strict=True):
        frame = frame.reset_index().sample(frac=1, random_state=rng)
        WRITERS.get(suffix, arff)(frame.sample(frac=1, axis=1, random_state=rng), path)

    def verdicts(P, Y, order):
        model = VerdictClassifier("precomputed", calibration_size=0).fit(P, Y, label_names=order)
        new = pd.DataFrame(np.linspace(0, 1, 90).reshape(30, 3), columns=names)
        return model.calibrate(P, Y).predict_verdicts(new, 0.3, as_frame=True)[names]

    data = load_file(*paths, probabilities=True)
    assert verdicts(data.X, data.Y, data.label_names).equals(verdicts(P, Y, names))


def test_bare_arrays_are_paired_in_order(tmp_path):
    _, Y, P = problem(30)
    np.save(tmp_path / "p.npy", P)
    np.save(tmp_path / "y.npy", Y)
    data = load_file(tmp_path / "p.npy", tmp_path / "y.npy", probabilities=True)
    assert (data.X.tolist(), data.Y.tolist()) == (P.tolist(), Y.tolist())


@pytest.mark.parametrize(
    "line", ["r,0.5,1", "", ",,", "id,p,y", '"a,b",50%,yes', '"a\nb",0.5,1', "007,0.5", "r,x,1"]
)
def test_blocks_through_pandas_equal_the_plain_reader(line, write, monkeypatch):
    lines = [f"00{row},{row / 1001},{row % 2}" for row in range(1000)]
    path = write("\n".join(["id,p,y", *lines[:700], line, *lines[700:]]), "data.csv")

    def outcome():
        try:
            data = load_file(path, ["y"])
        except ValueError as error:
            return str(error)
        return data.ids, data.X.round(13).tolist(), data.Y.tolist()

    expected, through_pandas, calls = outcome(), pd.read_csv, []
    monkeypatch.setattr(_delimited, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(pd, "read_csv", lambda *a, **k: calls.append(1) or through_pandas(*a, **k))
    assert outcome() == expected
    monkeypatch.setattr(_delimited, "_whole_file", lambda *_: None)  # Block by block instead.
    assert outcome() == expected
    assert calls
