"""`explore` and a refusal's advice look only at the training rows, and foresee the review."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from labelsure import GuaranteeError, certify, explore, plots
from samples import fair_scores

P, Y = fair_scores(3000, 3)
PLAIN = {"recalibrator": None, "measure": None}


class Spy:
    """A recalibrator that changes nothing, and notes the first score of each row that it learns."""

    seen = set()  # noqa: RUF012  Its clones share it.

    def fit(self, X, Y):
        self.seen.update(np.asarray(X)[:, 0].tolist())
        return self

    def predict_proba(self, X):
        return np.asarray(X)


def with_other_labels(**keys):
    """Labels that differ only in the rows that certify, and others only in those that train."""
    Spy.seen.clear()
    certify(P, Y, precision=0.9, recall=0.9, recalibrator=Spy(), measure=None, **keys)
    trains = np.isin(P[:, :1], list(Spy.seen))
    assert 0.35 < trains.mean() < 0.45
    rng = np.random.default_rng(1)
    noisy = Y ^ (rng.random(Y.shape) < 0.2)
    return np.where(trains, Y, noisy), np.where(trains, noisy, Y)


KEYS = {"rows": {}, "groups": {"groups": np.arange(3000) // 3}}
KEYS["strata"] = {"strata": np.arange(3000) % 2, "unit": "tags"}


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_it_never_reads_the_labels_that_certify(keys):
    other_certifying, other_training = with_other_labels(**keys)
    table = explore(P, Y, measure=None, **keys)
    pd.testing.assert_frame_equal(explore(P, other_certifying, measure=None, **keys), table)
    assert not explore(P, other_training, measure=None, **keys).equals(table)


def test_a_refusal_before_the_test_never_reads_them():
    def refusal(truth):
        with pytest.raises(GuaranteeError, match="Nothing was tested") as raised:
            certify(P, truth, precision=0.98, recall=0.98, review=0.05, measure=None)
        return str(raised.value)

    other_certifying, other_training = with_other_labels()
    assert refusal(other_certifying) == refusal(Y) != refusal(other_training)


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_its_figures_are_near_the_review_of_certify(unit):
    scores, truth = fair_scores(20_000, 3)
    old, new = slice(8000), slice(8000, None)
    table = explore(scores[old], truth[old], unit=unit, **PLAIN).set_index(["precision", "recall"])
    for precision, recall in (0.8, 0.8), (0.9, 0.95), (0.95, 0.9), (0.95, 0.95), (0.95, 0.99):
        required = {"precision": precision, "recall": recall, "unit": unit}
        policy = certify(scores[old], truth[old], **required, **PLAIN)
        review = (policy.model.predict(scores[new]) < 0).mean()
        # A large review lies where the curve is steep, so two samples differ more there.
        assert table.loc[(precision, recall), "review"] == pytest.approx(review, abs=0.04, rel=0.2)


def test_the_plot_puts_each_figure_at_its_targets():
    table = explore(P[:600], Y[:600], **PLAIN)
    assert table["review"].min() < table["review"].max() == 1
    ax = plots.plot_exploration(table, ax=Figure().subplots())
    recalls, precisions = ax.get_xticklabels(), ax.get_yticklabels()
    shown = {}
    for text in ax.texts:
        column, line = text.get_position()
        shown[precisions[line].get_text(), recalls[column].get_text()] = text.get_text()
    for precision, recall, review in table.to_numpy():
        expected = f"{review:.1%}" if review < 1 else "out of\nreach"
        assert shown[f"{precision:.0%}", f"{recall:.0%}"] == expected


def test_it_leaves_out_columns_as_certify_does():
    scores, truth = (pd.DataFrame(table[:600], columns=[*"abc"]) for table in (P, Y))
    table = explore(scores.assign(note="x"), truth, ignore_columns=["note"], **PLAIN)
    pd.testing.assert_frame_equal(table, explore(scores, truth, **PLAIN))


@pytest.mark.parametrize("name", ["precision", "recall", "review"])
def test_it_takes_no_target_of_its_grid(name):
    with pytest.raises(ValueError, match=f"leave {name} out"):
        explore(P, Y, **{name: 0.9})
