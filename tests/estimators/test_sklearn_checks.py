"""scikit-learn's own estimator checks."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils import estimator_checks

from labelsure import (
    ConformalClassifier,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    TriageClassifier,
    VerdictClassifier,
)
from labelsure_plugins import PowersetForest
from versions import needs

NOT_MULTI_HOT = "its targets are classes such as 1 and 2, and Y holds only 0 and 1"
FLAT = "it expects predictions of shape (n,), and one label gives (n, 1)"
WORDING = "Y is refused, but as labels that are not 0 or 1, in other words than it expects"
RANDOM_SPLIT = "weights are for training only, and repeated rows would be split otherwise"
ONLY_FOR_THEIR_TARGETS = dict.fromkeys(
    ["check_estimators_dtypes", "check_classifier_data_not_an_array", "check_fit2d_1feature"]
    + [
        f"check_sample_weights_{name}"
        for name in ("pandas_series", "not_an_array", "shape", "not_overwritten")
    ],
    NOT_MULTI_HOT,
)
CANNOT_APPLY = {
    "check_classifiers_classes": NOT_MULTI_HOT,
    "check_classifiers_one_label": FLAT,
    "check_classifiers_train": FLAT,
    "check_sample_weight_equivalence_on_dense_data": RANDOM_SPLIT,
    "check_sample_weight_equivalence_on_sparse_data": RANDOM_SPLIT,
    "check_complex_data": WORDING,
    "check_classifiers_regression_target": WORDING,
    "check_classifier_not_supporting_multiclass": WORDING,
}
WITH_PROBABILITIES = {
    "check_estimator_sparse_array": "it expects two columns for one label",
    "check_estimator_sparse_matrix": "it expects two columns for one label",
    "check_classifiers_multilabel_output_format_predict_proba": "a forest gives exactly 0 and 1",
}
ESTIMATORS = [
    ConformalClassifier(RandomForestClassifier(3), cv=2, random_state=0),
    RakelClassifier(PowersetForest(3), random_state=0),
    VerdictClassifier(RandomForestClassifier(3), random_state=0),
    RiskController(RandomForestClassifier(3), random_state=0),
    SelectiveClassifier(RandomForestClassifier(3), random_state=0),
    # The checks have so few rows that anything more would be refused.
    TriageClassifier(RandomForestClassifier(3), recall=0.05, confidence=0.05, recalibrator=None),
]


def cannot_pass(model):
    own = WITH_PROBABILITIES if hasattr(model, "predict_proba") else {}
    if isinstance(model, RiskController | TriageClassifier):
        own = own | {"check_classifier_multioutput": "predict keeps the risk, and does not round"}
    return CANNOT_APPLY | ONLY_FOR_THEIR_TARGETS | own


@pytest.mark.filterwarnings("ignore:No threshold reaches a recall")  # The checks have few rows.
@needs("scikit-learn", "1.9", "the checks of 1.6 fit on the classes 1 and 2, not on 0 and 1")
@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=cannot_pass)
def test_estimator_check(estimator, check):
    check(estimator)


class OnAnyTarget(ConformalClassifier):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, np.asarray(y) == np.asarray(y).max(), sample_weight=sample_weight)


def test_the_checks_that_fail_only_for_their_targets_pass_on_multi_hot_ones():
    for name in ONLY_FOR_THEIR_TARGETS:
        getattr(estimator_checks, name)("OnAnyTarget", OnAnyTarget(RandomForestClassifier(3), cv=2))
