"""`--embeddings` and `--train-on` give what the same rows give in Python."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import labelsure
from labelsure import Evidence
from labelsure._cli.main import main

LABELS = ["cat", "dog", "owl"]
CERTIFY = "certify a.csv --labels a_truth.csv --precision 0.9 --recall 0.9 --measure none -o policy"


def write(name, n_rows, seed):
    """Scores, truth, and embeddings as a shuffled table and as an array."""
    rng = np.random.default_rng(seed)
    index = pd.Index([f"{name}{row}" for row in range(n_rows)], name="id")
    features = pd.DataFrame(rng.normal(size=(n_rows, 6)).round(4), index).add_prefix("e")
    values = features.to_numpy()
    P = pd.DataFrame(expit(values[:, :3]).round(6), index, LABELS)
    chances = expit(3 * values[:, :3] + 5 * values[:, 3:] - 1)
    Y = pd.DataFrame((rng.random(P.shape) < chances).astype(int), index, LABELS)
    P.to_csv(f"{name}.csv")
    Y[::-1].to_csv(f"{name}_truth.csv")
    features.sample(frac=1, random_state=0).to_csv(f"{name}_features.csv")
    np.save(f"{name}.npy", values)
    return Evidence(P, features=features), Y


@pytest.fixture
def refusal(capsys):
    def refusal(command):
        assert main(shlex.split(command)) not in (0, 3, 4)
        return capsys.readouterr().err

    return refusal


def assert_answers_as(policy, X):
    written = pd.read_csv("answers.csv", index_col="id")
    expected = policy.predict(X)
    np.testing.assert_array_equal(written["selected"], expected["selected"])
    np.testing.assert_allclose(written["doubt"], expected["doubt"], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("suffix", ["_features.csv", ".npy"])
def test_every_command_takes_them(run, suffix):
    X, Y = write("a", 1200, 0)
    new_X, _ = write("b", 2000, 1)
    assert "'embedded'" in run(f"{CERTIFY} --embeddings a{suffix}")
    later = f"b.csv --labels b_truth.csv --embeddings b{suffix}"

    run(f"predict policy b.csv --embeddings b{suffix} -o answers.csv")
    assert_answers_as(labelsure.certify(X, Y, precision=0.9, recall=0.9, measure=None), new_X)
    run(f"audit policy {later}")
    run(f"monitor policy state {later} --start")
    run(f"calibrate policy {later} -o renewed")
    run(f"explore {later} --measure none")
    training = f"{later} --probabilities --kind risk --recalibrator embedded"
    run(f"fit {training} -o model")
    run(f"evaluate {training} --folds 2 --jobs 1")

    write("c", 500, 2)
    run(f"monitor policy state c.csv --embeddings c{suffix}")
    pd.read_csv("b.csv")[::-1].to_csv("reversed.csv", index=False)
    sides = "policy b.csv policy reversed.csv"
    assert '"changed": 0' in run(f"compare {sides} {later.removeprefix('b.csv')} --json")


@pytest.mark.parametrize("suffix", ["_features.csv", ".npy"])
def test_predict_pairs_them_across_blocks(run, suffix, monkeypatch):
    write("a", 1200, 0)
    X, _ = write("b", 3000, 1)
    run(f"{CERTIFY} --embeddings a{suffix}")
    monkeypatch.setattr("labelsure.datasets._delimited.BLOCK_CHARACTERS", 5000)
    run(f"predict policy b.csv --embeddings b{suffix} -o answers.csv")
    assert_answers_as(labelsure.load("policy"), X)


def test_embeddings_that_do_not_pair_are_refused(run, refusal):
    write("a", 1200, 0)
    write("b", 300, 1)
    run(f"{CERTIFY} --embeddings a.npy")
    features = pd.read_csv("b_features.csv")
    features[1:].to_csv("lacking.csv", index=False)
    pd.concat([features, features[:1]]).to_csv("repeated.csv", index=False)
    features.drop(columns="e0").to_csv("narrow.csv", index=False)
    np.save("short.npy", np.load("b.npy")[1:])

    for command in "predict policy b.csv -o answers.csv", "audit policy b.csv --labels b_truth.csv":
        assert "--embeddings" in refusal(command)
        assert "no embedding for" in refusal(f"{command} --embeddings lacking.csv")
        assert "repeats" in refusal(f"{command} --embeddings repeated.csv")
        assert "these rows have 5" in refusal(f"{command} --embeddings narrow.csv")
        assert "299 rows of embeddings" in refusal(f"{command} --embeddings short.npy")
        assert "1,200 rows of embeddings" in refusal(f"{command} --embeddings a.npy")
    assert "is an input" in refusal("predict policy b.csv --embeddings narrow.csv -o narrow.csv")
    assert "--probabilities" in refusal("fit table.csv --labels cat,dog --embeddings a.npy -o m")


@pytest.mark.filterwarnings("default::labelsure.LabelsureWarning")
def test_an_empty_cell_sends_its_row_to_a_person(run, capsys):
    write("a", 1200, 0)
    write("b", 300, 1)
    run(f"{CERTIFY} --embeddings a_features.csv")
    features = pd.read_csv("b_features.csv", index_col="id")
    features.loc["b7", "e1"] = np.nan
    features.to_csv("gap.csv")
    assert main(shlex.split("predict policy b.csv --embeddings gap.csv -o answers.csv")) == 0
    assert "Scores or embeddings are missing for 'b7'" in capsys.readouterr().err
    answers = pd.read_csv("answers.csv", index_col="id")
    assert answers.index[answers["failed"] == 1].tolist() == ["b7"]
    assert not answers.loc["b7", "selected"]


def test_train_on_takes_two_files_and_their_embeddings(run, refusal):
    X, Y = write("a", 800, 0)
    taught = write("b", 1500, 1)
    command = f"{CERTIFY} --embeddings a_features.csv --train-on b.csv b_truth.csv"
    assert "Another 1,500 rows" in run(f"{command} --train-embeddings b_features.csv")
    run("predict policy a.csv --embeddings a.npy -o answers.csv")
    policy = labelsure.certify(X, Y, precision=0.9, recall=0.9, measure=None, train_on=taught)
    assert_answers_as(policy, X)

    assert "--train-embeddings" in refusal(command)
    assert "give that too" in refusal(f"{CERTIFY} --train-embeddings b.npy")
    assert "leave those out of --train-on" in refusal(f"{CERTIFY} --train-on a.csv a_truth.csv")
    explored = "explore a.csv --labels a_truth.csv --measure none"
    assert run(f"{explored} --train-on b.csv b_truth.csv") != run(explored)


def test_files_that_only_count_their_rows_share_no_identifier(run):
    for name, seed in ("a", 0), ("b", 1):
        write(name, 1500, seed)
        for path in f"{name}.csv", f"{name}_truth.csv":
            pd.read_csv(path, index_col="id").sort_index().reset_index(drop=True).to_csv(path)
    assert "Another 1,500 rows" in run(f"{CERTIFY} --train-on b.csv b_truth.csv")
