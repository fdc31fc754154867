"""A hierarchy reaches every place that takes the truth, and may come from any label space."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    LabelCodec,
    LabelsureWarning,
    OnlineController,
    RakelClassifier,
    RiskController,
    VerdictClassifier,
    audit,
    load,
    plots,
    save,
)
from labelsure._estimators import base
from labelsure_plugins import Hierarchy
from samples import Lookup, fair_scores

NAMES, PARENTS = ["cat", "dog", "oak"], {"cat": "animal", "dog": "animal", "oak": None}
P, Y = (pd.DataFrame(table, columns=NAMES) for table in fair_scores(1200, 3))
FULL = Y.assign(animal=Y["cat"] | Y["dog"])
TAGS = [[name for name in NAMES if row[name]] for row in Y.to_dict("records")]


def fitted(model, X=P, truth=Y, **options):
    usual = {"estimator": "precomputed", "label_space": Hierarchy(PARENTS), "random_state": 0}
    names = None if hasattr(truth, "columns") or isinstance(truth, list) else NAMES
    return clone(model).set_params(**usual | options).fit(X[:800], truth[:800], label_names=names)


@pytest.mark.parametrize(
    "truth", [Y, FULL, FULL.iloc[:, ::-1], TAGS, Y.to_numpy(), sparse.csr_array(Y)]
)
@pytest.mark.parametrize("scores", [P, P.add_prefix("p_"), P.assign(animal=0.0)])
def test_any_form_of_the_truth_is_closed_upward(scores, truth):
    model = fitted(RiskController(), scores, truth)
    assert sorted(model.label_names_) == ["animal", *NAMES]
    if scores.shape[1] == 3 or not isinstance(truth, np.ndarray | sparse.csr_array):
        assert np.array_equal(
            base.calibrated(model).read_sample(scores, truth).Y, FULL[list(model.label_names_)]
        )
    assert (
        model.thresholds().iloc[0, 0]
        == fitted(RiskController(), scores, FULL).thresholds().iloc[0, 0]
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_unknown_parent_is_known_from_a_present_child(container):
    model, nan = fitted(RiskController(), missing_labels="ignore"), np.nan
    for truth, labels, unknown in [
        ([[1, nan, 0], [0, nan, 0], [0, 0, nan]], [1, 0, 0], [0, 1, 0]),
        ([[1, 0, 0, nan], [0, nan, 0, 0], [0, 0, 0, nan]], [1, 0, 0], [0, 0, 1]),
    ]:
        rows = base.calibrated(model).read_sample(container(P[:3]), truth)
        assert [(own @ [0, 0, 0, 1]).tolist() for own in (rows.Y, rows.unknown)] == [
            labels,
            unknown,
        ]


@pytest.mark.parametrize(
    "model",
    [
        RiskController(),
        VerdictClassifier(recalibrator="stacked"),
        ConformalClassifier(measure="mahalanobis"),
        RakelClassifier(measure="euclidean"),
    ],
    ids=str,
)
def test_the_audit_the_monitor_and_online_control_close_the_truth_and_it_is_saved(model, tmp_path):
    save(fitted(model), tmp_path / "model")
    model, results = load(tmp_path / "model"), []
    for truth in Y, FULL:
        online = OnlineController(model)
        online.update(online.answer(P[800:]), truth[800:])
        monitor = DriftMonitor(model).fit(P[:800], truth[:800]).update(P[800:], truth[800:])
        report = audit(model, P[800:], truth[800:], margin=0.15)
        assert report.passed
        results.append([str(online), monitor.evidence().to_dict(), report.lines])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "estimator", ["precomputed", FrozenEstimator(Lookup()), LogisticRegression()]
)
def test_it_is_sure_of_the_parent_where_it_cannot_tell_the_child(estimator):
    model = fitted(VerdictClassifier(), estimator=estimator)
    verdicts = model.predict_verdicts(pd.DataFrame([[0.6, 0.6, 0]], columns=NAMES), as_frame=True)
    assert verdicts.iloc[0].tolist() == [-1, -1, 0, 1]


class Family:
    """A third party's, with no constraints to offer."""

    def hierarchy(self, label_names):
        return {"cat": ["animal"], "dog": ["animal"], "oak": []}

    def fit(self, Y, label_names):
        self.codec_ = LabelCodec(label_names)

    def contains(self, Y):
        return Y[:, 3] >= Y[:, :2].max(axis=1)


def test_any_label_space_may_offer_a_hierarchy():
    ours, theirs = (
        fitted(ConformalClassifier(measure="euclidean"), label_space=own, calibration_size=0.25)
        for own in (Hierarchy(PARENTS), Family())
    )
    assert np.array_equal(ours.predict_regions(P).sizes, theirs.predict_regions(P).sizes)
    assert fitted(RiskController(), label_space=Family()).label_names_[-1] == "animal"


def test_the_search_is_pruned_by_the_hierarchy():
    names = ["/".join("a" * (depth + 1)) for depth in range(60)]
    model = ConformalClassifier(
        "precomputed", "euclidean", Hierarchy(separator="/"), search_budget=10**5
    )
    proba = np.full((100, 60), 0.5)
    model.fit(proba, np.eye(100, 60), label_names=names)
    regions = model.predict_regions(proba[:1])
    assert (regions.sizes.item(), regions.complete.item()) == (61, True)


def test_a_cycle_a_stray_label_and_other_rules_are_pointed_out():
    with pytest.raises(ValueError, match="cycle: each of 'cat', 'animal', 'pet' is"):
        fitted(RiskController(), label_space=Hierarchy(PARENTS | {"animal": "pet", "pet": "cat"}))
    with pytest.raises(ValueError, match="cycle: each of 'oak' is"):
        fitted(RiskController(), label_space=Hierarchy(PARENTS | {"oak": "oak"}))
    with pytest.warns(LabelsureWarning, match=r"never mentions.*'dog',"):
        fitted(RiskController(), label_space=Hierarchy({"cat": "oak", "dgo": "oak"}))
    with pytest.raises(ValueError, match=r"label_space.*hierarchy"):
        fitted(VerdictClassifier(), truth=Y * [1, 1, 0], label_space="observed")
    with pytest.raises(ValueError, match=r"'elm'.*no probabilities"):
        fitted(RiskController(), truth=Y.assign(elm=0))


def test_the_audit_and_the_plots_show_a_label_under_its_parent():
    model = fitted(VerdictClassifier())
    report = audit(model, P[800:], Y[800:])
    assert "animal > cat" in repr(report)
    assert "animal &gt; cat" in report.to_html()
    ticks = [tick.get_text() for tick in plots.plot_verdicts(model, P[:5]).get_xticklabels()]
    assert ticks == ["animal", "animal > cat", "animal > dog", "oak"]
