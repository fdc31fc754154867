import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelsure import ConformalClassifier, LabelsureWarning, PluginError, VerdictClassifier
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
    # A random split follows the rows' content, and so would differ between features and scores.
    frozen = ConformalClassifier(FrozenEstimator(trained), calibration_size=0, random_state=0)
    frozen.fit(X[100:250], Y[100:250]).calibrate(X[250:], Y[250:])
    precomputed = ConformalClassifier("precomputed", calibration_size=0, random_state=0)
    precomputed.fit(P[:150], Y[100:250]).calibrate(P[150:], Y[250:])
    # Only the calibration rows, since precomputed rows that are unlike all of those are withheld.
    assert np.array_equal(frozen.p_value_table(X[250:]), precomputed.p_value_table(P[150:]))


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


class SparseOutput(OneVsRestClassifier):
    def predict_proba(self, X):
        return sparse.csr_array(super().predict_proba(X))


@pytest.mark.parametrize(
    "estimator",
    [
        RidgeClassifier(),
        LinearSVC(),
        make_pipeline(StandardScaler(), MultiOutputClassifier(LinearSVC())),
        OneVsRestClassifier(SVC()),
        SparseOutput(LogisticRegression()),
        make_pipeline(SelectKBest(k=1), RandomForestClassifier(5)),
        make_pipeline(Binarizer(threshold=2), TargetEncoder(), RandomForestClassifier(5)),
        ClassifierChain(DecisionTreeClassifier()),
        StackingClassifier([("a", KNeighborsClassifier())], RandomForestClassifier(5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("Y", [SIDES, LABELS["constant"]], ids=["varying", "constant"])
@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
def test_margins_and_steps_that_need_one_label(estimator, Y):
    model = VerdictClassifier(estimator, calibration_size=0, random_state=0).fit(X, Y)
    assert np.array_equal(model.predict(X), Y)


def test_a_frozen_stacking_classifier_is_not_read_inverted():
    trained = StackingClassifier([("a", KNeighborsClassifier())], KNeighborsClassifier())
    model = VerdictClassifier(FrozenEstimator(trained.fit(X, SIDES)), calibration_size=0)
    assert np.array_equal(model.fit(X, SIDES).predict(X), SIDES)


def test_a_classifier_without_probabilities_or_margins_is_refused():
    with pytest.raises(PluginError, match="LinearRegression has no predict_proba"):
        ConformalClassifier(LinearRegression()).fit(X, SIDES)


def test_a_label_that_the_classifier_cannot_learn_is_named():
    Y = np.c_[SIDES, np.arange(200) < 4]
    with pytest.raises(ValueError, match="the label 'rare', which 4 of these 200"):
        VerdictClassifier(CalibratedClassifierCV(LinearSVC(), cv=5), calibration_size=0).fit(
            X, Y, label_names=["a", "b", "rare"]
        )


@pytest.mark.parametrize("columns", [0, [0, 1]])
def test_a_frozen_classifier_whose_classes_are_words_is_refused_unless_they_are_plain(columns):
    def fitted(absent, present):
        trained = KNeighborsClassifier().fit(X, np.where(SIDES[:, columns], present, absent))
        model = VerdictClassifier(FrozenEstimator(trained), calibration_size=0)
        return model.fit(X, SIDES[:, columns])

    assert fitted("no", "yes").score(X, SIDES[:, columns]) == 1
    with pytest.raises(ValueError, match="classes 'abnormal', 'normal'"):
        fitted("normal", "abnormal")


def test_a_trained_classifier_that_is_not_frozen_warns():
    trained = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X, SIDES)
    with pytest.warns(LabelsureWarning, match="FrozenEstimator"):
        VerdictClassifier(trained).fit(X, SIDES)


@pytest.mark.parametrize("wrap", [lambda step: step, make_pipeline])
def test_weights_reach_the_classifier_with_their_rows(wrap):
    Y, weights = np.where(np.arange(200)[:, None] < 140, 1 - SIDES, SIDES), np.arange(200) >= 140
    model = ConformalClassifier(wrap(LogisticRegression()), "euclidean", calibration_size=0.1)
    assert np.array_equal(model.fit(X, y=Y, sample_weight=weights).predict(X), SIDES)
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        VerdictClassifier(wrap(KNeighborsClassifier())).fit(X, Y, sample_weight=weights)


def test_a_splitter_gives_the_folds():
    X, Y, _ = problem()
    model = ConformalClassifier(KNeighborsClassifier(), "mahalanobis", "powerset", 0, KFold(3))
    proba = np.column_stack(
        [
            cross_val_predict(model.estimator, X, y, cv=KFold(3), method="predict_proba")[:, 1]
            for y in Y.T
        ]
    )
    expected = ConformalClassifier("precomputed", "mahalanobis", calibration_size=0).fit(proba, Y)
    np.testing.assert_allclose(model.fit(X, Y).measure_.whitener_, expected.measure_.whitener_)
    with pytest.raises(ValueError, match="each row once"):
        model.set_params(cv=ShuffleSplit()).fit(X, Y)


def test_rows_that_cannot_be_pickled():
    rows = [(lambda row=row: row) for row in X]
    unwrap = FunctionTransformer(lambda rows: [row() for row in rows])
    assert (
        VerdictClassifier(make_pipeline(unwrap, GaussianNB())).fit(rows, SIDES).score(rows, SIDES)
        == 1
    )


@pytest.mark.parametrize("estimator", [LogisticRegression(), KNeighborsClassifier()], ids=str)
def test_the_classifiers_own_error_reaches_the_user(estimator):
    with pytest.raises(ValueError, match="contains NaN"):
        ConformalClassifier(estimator).fit(X * np.nan, SIDES)
