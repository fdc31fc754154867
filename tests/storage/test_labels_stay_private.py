"""Whoever has a certified policy's file and the scores cannot read the labels of single rows."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelsure import certify, load, save
from labelsure._data.fingerprints import score_digests
from samples import fair_scores

P, Y = fair_scores(700, 2)
AS_GIVEN = {"recalibrator": None, "measure": None, "label_names": ["a", "b"]}
REQUIRED = [
    {"accuracy": 0.8},
    {"precision": 0.85, "recall": 0.85},
    {"precision": 0.85, "recall": 0.85, "unit": "tags"},
    {"label_recall": 0.8},
    {"review": 0.3},
]
RELEASE = Path(__file__).parents[1] / "release" / "bbd394a"
KEPT = ["rows.scores", "tags.scores", "label-recall-tags.scores", "budget.scores", "rows.groups"]


def arrays_named(path, field):
    """Every array that the file holds under that name."""
    with zipfile.ZipFile(path) as archive:
        names = []

        def note(node):
            if isinstance(node.get(field), dict) and "file" in node[field]:
                names.append(node[field]["file"])
            return node

        json.loads(archive.read("model.json"), object_hook=note)
        return [np.load(io.BytesIO(archive.read(name))) for name in names]


def n_errors_given_away(path):
    """The steps at which a count of errors rises by exactly one: each marks a wrong row or tag."""
    of_format_4 = [sums[0, :, 0] for sums in arrays_named(path, "moments")]
    rises = [np.diff(np.atleast_2d(sums)) for sums in of_format_4 + arrays_named(path, "errors")]
    assert rises
    return sum(int(np.sum((rise[:, 1:] == 1) & (rise[:, :-1] == 0))) for rise in rises)


def n_true_tags_given_away(path, scores, truth, by_label):
    """The steps that lie at the usual place between two true tags that are not neighbours."""
    n_found = 0
    for columns in [[j] for j in range(truth.shape[1])] if by_label else [slice(None)]:
        cells = np.sort(scores[:, columns].ravel())
        true = np.unique(scores[:, columns][truth[:, columns] == 1])
        low, high = (true[side] for side in np.triu_indices(len(true), 1))
        are_apart = cells.searchsorted(high) - cells.searchsorted(low, "right") > 15
        places = (low + 0.4937 * (high - low))[are_apart]
        n_found += sum(np.isin(steps, places).sum() for steps in arrays_named(path, "steps"))
    return n_found


@pytest.mark.parametrize("required", REQUIRED, ids=str)
def test_neither_its_sums_nor_its_steps_mark_a_row(required, tmp_path):
    save(certify(P, Y, **AS_GIVEN, **required), tmp_path / "policy")
    assert n_errors_given_away(tmp_path / "policy") == 0
    assert n_true_tags_given_away(tmp_path / "policy", P, Y, "label_recall" in required) == 0


def test_most_wrong_rows_could_be_their_neighbours_for_all_that_the_sums_tell(tmp_path):
    """Two rows of nearly equal doubt swap their outcomes, and the sums stay as they were."""
    scores, truth = P[:, :1], Y[:, :1]
    order = np.argsort(np.minimum(scores, 1 - scores)[:, 0])
    is_wrong = ((scores > 0.5) != truth)[order, 0]
    swaps = np.flatnonzero(is_wrong[:-1] & ~is_wrong[1:])

    def saved_sums(labels):
        policy = certify(
            *fair_scores(700, 1, seed=1), accuracy=0.8, recalibrator=None, measure=None
        )
        save(policy.calibrate(scores, labels), tmp_path / "policy")
        return arrays_named(tmp_path / "policy", "errors")[0]

    usual, n_same = saved_sums(truth), 0
    for place in swaps[:20]:
        changed = truth.copy()
        changed[order[place : place + 2]] ^= 1
        n_same += np.array_equal(saved_sums(changed), usual)
    assert n_same >= 17


def test_its_table_of_rows_cannot_rule_out_a_label():
    policy = certify(*fair_scores(700, 2, seed=1), **AS_GIVEN, accuracy=0.8).calibrate(P, Y)
    table = policy.model.calibration_.seen.rows
    assert table.may_hold(score_digests(P, Y)).mean() < 0.8


@pytest.mark.parametrize("name", KEPT)
def test_an_older_file_loses_that_detail_and_still_forecasts(name, tmp_path):
    rows = pd.read_csv(RELEASE / "rows.csv").round(4)
    scores, truth = rows[["p_cat", "p_dog", "p_cow"]].to_numpy(), rows[["cat", "dog", "cow"]]
    older = RELEASE / "certified" / f"{name}.labelsure"
    assert n_errors_given_away(older) > 3
    assert (n_true_tags_given_away(older, scores, truth.values, "label" in name) > 3) == (
        "tags" in name
    )

    save(load(older), tmp_path / "again")
    assert n_errors_given_away(tmp_path / "again") == 0
    assert n_true_tags_given_away(tmp_path / "again", scores, truth.values, "label" in name) == 0
    policy = load(tmp_path / "again")
    assert not policy.model.calibration_.seen.rows.may_hold(
        score_digests(scores, truth.values)
    ).any()
    review = policy.forecast([240, 2400])["review"]
    assert 0 < review[1] <= review[0] < 0.6
