"""Neither features nor `train_on` can break a promise, however much they mislead."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom

from labelsure import Evidence, GuaranteeError, TriageClassifier

N_FITS = 8
ALPHA = 0.05


class Memoriser:
    """A recalibrator that is sure of every row that it has seen, and so profits from any leak."""

    needs_features = True

    def fit(self, X, Y):
        self.truth_ = {row.tobytes(): truth for row, truth in zip(X.features, Y, strict=True)}
        return self

    def predict_proba(self, X):
        pairs = zip(X.features, X.proba, strict=True)
        return np.array([self.truth_.get(row.tobytes(), proba) for row, proba in pairs])


def draw(rng, n_rows, n_noise):
    features = rng.normal(size=(n_rows, 4 + n_noise))
    logits = 6 * features[:, :2] + 2 * features[:, 2:4]
    Y = (rng.random(logits.shape) < expit(logits)).astype(int)
    return Evidence(expit(3 * features[:, :2]), features=features), Y


def assert_few_fits_break(model, rng, n_noise, draw_train_on=lambda: None):
    X, Y = draw(rng, 20_000, n_noise)
    n_broken = n_certified = 0
    for _ in range(N_FITS):
        try:
            answer = model.fit(*draw(rng, 1200, n_noise), train_on=draw_train_on()).predict(X)
        except GuaranteeError:
            continue
        n_certified += 1
        precision = Y[answer > 0].mean()
        recall = (answer[Y > 0] != 0).mean()
        n_broken += precision < model.precision or recall < model.recall
    assert n_certified >= N_FITS / 2
    assert n_broken <= binom.ppf(0.99, N_FITS, ALPHA)


def triage(target, **options):
    return TriageClassifier(
        precision=target, recall=target, confidence=1 - ALPHA, measure=None, **options
    )


@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    n_noise=st.sampled_from([0, 60]),
    recalibrator=st.sampled_from(["embedded", Memoriser()]),
    unit=st.sampled_from(["rows", "tags"]),
    target=st.floats(0.9, 0.94),
)
def test_few_fits_with_features_break_a_requirement(seed, n_noise, recalibrator, unit, target):
    model = triage(target, recalibrator=recalibrator, unit=unit)
    assert_few_fits_break(model, np.random.default_rng(seed), n_noise)


@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    origin=st.sampled_from(["doubtful", "easy", "the model's own tags"]),
    recalibrator=st.sampled_from(["embedded", "stacked"]),
    target=st.floats(0.9, 0.94),
)
def test_few_fits_with_unfair_train_on_break_a_requirement(seed, origin, recalibrator, target):
    rng = np.random.default_rng(seed)

    def draw_train_on():
        X, Y = draw(rng, 3000, n_noise=0)
        if origin == "the model's own tags":
            return X, (X.proba > 0.5).astype(int)
        by_sureness = np.argsort(np.abs(X.proba - 0.5).min(axis=1))
        rows = by_sureness[:800] if origin == "doubtful" else by_sureness[-800:]
        return X.take(rows), Y[rows]

    assert_few_fits_break(triage(target, recalibrator=recalibrator), rng, 0, draw_train_on)
