import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelsure import ConformalClassifier, PluginError
from samples import problem

MULTI_LABEL = [
    RandomForestClassifier(10),
    KNeighborsClassifier(1),
    DecisionTreeClassifier(),
    MLPClassifier((8,), solver="lbfgs", max_iter=500),
    OneVsRestClassifier(LogisticRegression()),
    ClassifierChain(LogisticRegression()),
    MultiOutputClassifier(LogisticRegression()),
    make_pipeline(StandardScaler(), ClassifierChain(LogisticRegression())),
]
SIDES = np.random.default_rng(0).integers(0, 2, (200, 2))
X = 4 * SIDES + np.random.default_rng(1).normal(scale=0.1, size=SIDES.shape)
ZERO, ONE = np.zeros((200, 1), int), np.ones((200, 1), int)
LABELS = {
    "one": SIDES[:, :1],
    "two": SIDES,
    "twins": SIDES[:, [0, 0, 1]],
    "constant": np.hstack([ZERO, SIDES, ONE]),
    "one varying": np.hstack([ONE, SIDES[:, :1]]),
    "only ones": ONE,
    "only zeros": ZERO,
}


@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
@pytest.mark.parametrize("Y", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("estimator", [*MULTI_LABEL, LogisticRegression(), GaussianNB()], ids=str)
def test_any_classifier_learns_any_shape_of_labels(estimator, Y):
    model = ConformalClassifier(estimator, "mahalanobis", cv=2, random_state=0)
    model.fit(X[:150], Y[:150])
    assert np.array_equal(model.predict(X[150:]), Y[150:])
    assert model.predict_regions(X[150:], 0.1).contains(Y[150:]).mean() > 0.7


@pytest.mark.parametrize("estimator", [RandomForestClassifier(10), KNeighborsClassifier()], ids=str)
def test_a_frozen_classifier_equals_its_precomputed_probabilities(estimator):
    X, Y, _ = problem(300)
    Y[:100, 1], Y[:100, 2] = 0, 1
    trained = clone(estimator).fit(X[:100], Y[:100])
    first, _, _, last = trained.predict_proba(X[100:])
    P = np.column_stack([first[:, 1], np.zeros(200), np.ones(200), last[:, 1]])
    frozen = ConformalClassifier(FrozenEstimator(trained), random_state=0).fit(X[100:], Y[100:])
    precomputed = ConformalClassifier("precomputed", random_state=0).fit(P, Y[100:])
    assert np.array_equal(frozen.p_value_table(X[100:]), precomputed.p_value_table(P))


@pytest.mark.parametrize(
    "wrapper",
    [
        CalibratedClassifierCV(LinearSVC()),
        VotingClassifier([("a", GaussianNB())], voting="soft"),
        StackingClassifier([("a", GaussianNB())]),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_scikit_learns_wrappers_work_as_they_are(wrapper):
    assert np.array_equal(ConformalClassifier(wrapper, "euclidean").fit(X, SIDES).predict(X), SIDES)


@pytest.mark.parametrize("estimator", [RidgeClassifier(), make_pipeline(RidgeClassifier())])
def test_a_classifier_without_probabilities_is_refused(estimator):
    with pytest.raises(PluginError, match=f"{type(estimator).__name__} has no predict_proba"):
        ConformalClassifier(estimator).fit(X, SIDES)


@pytest.mark.parametrize("estimator", [LogisticRegression(), KNeighborsClassifier()], ids=str)
def test_the_classifiers_own_error_reaches_the_user(estimator):
    with pytest.raises(ValueError, match="contains NaN"):
        ConformalClassifier(estimator).fit(X * np.nan, SIDES)
