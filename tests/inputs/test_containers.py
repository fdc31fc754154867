import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from labelsure import ConformalClassifier
from samples import Lookup, problem

X, Y, P = problem(120, 3)
P = P.astype(np.float16).astype(float)
NAMES = ["cat", "dog", "fox"]
INDEX = np.random.default_rng(0).permutation(120)
CONTAINERS = {
    "list": np.ndarray.tolist,
    "pandas": lambda a: pd.DataFrame(a, INDEX, NAMES),
    "nullable": lambda a: pd.DataFrame(a, INDEX, NAMES).convert_dtypes(),
    "polars": lambda a: pl.DataFrame(a, NAMES, orient="row"),
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: np.asfortranarray(a, np.float32),
}


def fitted(estimator, X, Y, **options):
    return ConformalClassifier(estimator, "mahalanobis", random_state=0).fit(X, Y, **options)


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_gives_the_result_of_clean_arrays(convert):
    model = fitted("precomputed", convert(P), convert(Y))
    expected = fitted("precomputed", P, Y).p_value(P, Y).tolist()
    assert model.p_value(convert(P), convert(Y)).tolist() == expected
    assert model.p_value(P, convert(Y == 1)).tolist() == expected


@pytest.mark.parametrize("name", ["list", "pandas", "polars", "csr", "coo"])
def test_features_reach_the_classifier_in_their_own_container(name):
    given = CONTAINERS[name](P)

    class Strict(LogisticRegression):
        def fit(self, X, y):
            assert sparse.issparse(X) if sparse.issparse(given) else type(X) is type(given)
            return super().fit(X, y)

    expected = fitted(LogisticRegression(), P, Y).p_value(P, Y)
    assert fitted(Strict(), given, Y).p_value(given, Y).tolist() == expected.tolist()


def test_pipelines_over_text_named_columns_and_missing_values():
    texts = [" ".join(["word", *np.array(NAMES)[row == 1]]) for row in Y]
    frame = pd.DataFrame({"text": texts, "age": np.where(X[:, 0] > 1, np.nan, X[:, 0])})
    columns = make_column_transformer((TfidfVectorizer(), "text"), (SimpleImputer(), ["age"]))
    for step, features in (TfidfVectorizer(), texts), (columns, frame):
        model = fitted(make_pipeline(step, LogisticRegression(C=100)), features, Y)
        assert np.array_equal(model.predict(features), Y)


@pytest.mark.parametrize("prefix", ["", "p_"])
def test_columns_are_matched_by_name(prefix):
    labels, proba = pd.DataFrame(Y, INDEX, NAMES), pd.DataFrame(P, INDEX, NAMES).add_prefix(prefix)
    model = fitted("precomputed", proba, labels)
    expected = fitted("precomputed", P, Y)
    backwards = proba.iloc[:, ::-1], labels[["dog", "fox", "cat"]]
    assert model.p_value(*backwards).tolist() == expected.p_value(P, Y).tolist()
    assert model.score(*backwards) == expected.score(P, Y)
    assert model.predict(proba, as_frame=True).equals(
        pd.DataFrame(expected.predict(P), INDEX, NAMES)
    )
    with pytest.raises(ValueError, match=r"unknown \['cow'\]; missing \['cat'\]"):
        model.p_value(proba, labels.rename(columns={"cat": "cow"}))
    with pytest.raises(ValueError, match=f"X has no column '{prefix}fox'"):
        model.predict(proba.iloc[:, :2])


def test_probability_columns_in_another_order_are_matched_at_fit():
    proba = pd.DataFrame(P, columns=NAMES).iloc[:, ::-1]
    model = fitted("precomputed", proba, Y, label_names=NAMES)
    assert np.array_equal(model.p_value_table(proba), fitted("precomputed", P, Y).p_value_table(P))
    with pytest.raises(ValueError, match=r"given to fit \('fox', 'dog', 'cat'\) or of the labels"):
        model.predict(proba.to_numpy())


def changed(array, value):
    array = array.astype(float if isinstance(value, float) else object)
    array[7, 1] = value
    return array


@pytest.mark.parametrize(
    ("proba", "labels", "message"),
    [
        (changed(P, np.inf), Y, "X has the value inf in row 7, column 1.*from 0 to 1"),
        (changed(P, -2.5), Y, "X has the value -2.5 in row 7.*sigmoid"),
        (P, changed(Y, 2.0), "Y has the value 2.0 in row 7.*only 0 and 1"),
        (P, changed(Y, np.nan), 'Y has the value nan.*missing_labels="ignore"'),
        (P, changed(Y, None), "Y has the value nan"),
        (P, pd.DataFrame(changed(Y, pd.NA), columns=NAMES), "nan in row 7, column 'dog'"),
        (P, changed(Y, "yes"), "Y has the value 'yes'"),
        (P[:2], [[0], [1, 2]], "For numbers, pass label_names="),
        (P, np.ma.masked_equal(changed(Y, 2.0), 2), "nan in row 7.*missing_labels"),
        (P, Y[1:], "X has 120 rows but Y has 119"),
        (P[:, :2], Y, "X has 2 columns, but there are 3 labels"),
        ([np.ones((120, 2))] * 3, Y, "must add up to 1"),
        (P[:0], Y[:0], "0 rows"),
        (None, Y, "X must be an array"),
    ],
)
def test_bad_input_names_the_argument_the_value_and_the_cure(proba, labels, message):
    with pytest.raises(ValueError, match=message):
        fitted("precomputed", proba, labels)


@pytest.mark.parametrize("level", [0, 1, -0.1, 10, np.nan, "0.1", None, [0.1]])
def test_a_level_outside_the_unit_interval_is_refused(level):
    with pytest.raises(ValueError, match="significance must be a number strictly between 0 and 1"):
        fitted("precomputed", P, Y).predict_regions(P, significance=level)


def test_named_probabilities_name_unnamed_labels():
    model = fitted("precomputed", pd.DataFrame(P, columns=NAMES), Y)
    backwards = pd.DataFrame(Y, columns=NAMES).iloc[:, ::-1]
    assert model.p_value(P, backwards).tolist() == model.p_value(P, Y).tolist()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_features_in_another_order_are_put_back(library):
    frame = CONTAINERS[library](P)
    model = fitted(Lookup(), frame, Y)
    assert np.array_equal(model.predict(frame[NAMES[::-1]]), model.predict(frame))
