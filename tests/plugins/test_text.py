import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from labelsure import RiskController, load, save
from labelsure_plugins import Text

pytestmark = pytest.mark.filterwarnings("ignore:The calibration errors are implausibly")
rng = np.random.default_rng(0)
Y = 1 * (rng.random((200, 3)) < 0.3)
WORDS = np.array(["bread", "knife", "oven"])
TEXTS = [" ".join([*rng.choice(["why", "how", "my", "is"], 3), *WORDS[row == 1]]) for row in Y]


def test_it_is_tf_idf_and_logistic_regression():
    features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(TEXTS)
    plain = LogisticRegression(C=30, tol=1e-8).fit(features, Y[:, 1])
    proba = Text().fit(TEXTS, Y).predict_proba(TEXTS)
    np.testing.assert_allclose(proba[:, 1], plain.predict_proba(features)[:, 1], atol=0.03)


@pytest.mark.parametrize(
    "X",
    [
        TEXTS,
        pd.Series(TEXTS).str.upper(),
        pd.DataFrame({"text": TEXTS, "note": [None, "?"] * 100, "age": [np.nan, 3, 4, 5] * 50}),
        ["".join(np.array(list("包刀炉"))[row == 1]) + "为什么" for row in Y],
    ],
    ids=["list", "series", "table", "chinese"],
)
def test_it_is_the_default_for_text_and_is_saved(X, tmp_path):
    save(RiskController(random_state=0).fit(X, Y), tmp_path / "model")
    model = load(tmp_path / "model")
    assert type(model.classifier_) is Text
    assert model.score(X, Y) > 0.95
