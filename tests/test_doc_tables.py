"""The manual's tables of options and of rows needed say what the code does."""

import inspect
import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

import labelsure
from labelsure import GuaranteeError, Policy, audit, certify
from labelsure._stats.binomial import binomial_p_value, rows_for_confidence
from labelsure._stats.intervals import clopper_pearson
from labelsure._stats.non_inferiority import tolerated_error
from labelsure_plugins import Hierarchy, PowersetForest

DOCS = Path(__file__).parents[1] / "docs"


def table(page, first_heading):
    text = (DOCS / page).read_text()
    lines = re.search(rf"^\| {first_heading} \|.*?\n\n", text, re.MULTILINE | re.DOTALL)[0]
    head, _, *body = ([c.strip() for c in x.split("|")[1:-1]] for x in lines.strip().split("\n"))
    return head, body


rng = np.random.default_rng(0)
P = rng.beta(0.1, 0.2, (400, 3))
Y = rng.random(P.shape) < P
UNKNOWN = rng.random(P.shape) < 0.1
ROWS = np.arange(len(P))
SETTINGS = {
    "Triage": {"accuracy": 0.7, "recalibrator": None, "measure": None},
    "Rakel": {"estimator": PowersetForest(n_estimators=3)},
}
OPTIONS = {
    '"precomputed"': {"estimator": "precomputed"},
    "groups": {"groups": ROWS // 2},
    "strata": {"strata": ROWS % 2},
    "Hierarchy": {"label_space": Hierarchy({"a": "parent", "b": "parent", "c": None})},
    "missing_labels": {"missing_labels": "ignore", "Y": np.where(UNKNOWN, np.nan, Y)},
    "recalibrator": {"recalibrator": "stacked"},
    "measure": {"measure": "euclidean"},
    "tolerance": {"tolerance": 1},
    "confidence": {"confidence": 0.8},
    "review": {"review": 0.6},
    "difficulty_bands": {"difficulty_bands": 2},
    "cross_strata": {"cross_strata": False, "strata": np.c_[ROWS % 2, 2 + ROWS % 3]},
    '"out-of-fold"': {"calibration_size": "out-of-fold"},
    "thresholds": {},
    "to_onnx": {},
}
# What meets each condition, and what breaks it. With "yes" and "no", nothing is added.
CONDITIONS = {
    "yes": ({}, None),
    "no": (None, {}),
    "measure": ({"measure": "euclidean"}, {}),
    "rows": ({}, {"unit": "tags"}),
    "tags": ({"unit": "tags"}, {}),
    "joint": ({}, {"guarantee": "per-label"}),
    "ungrouped": ({}, {"groups": ROWS // 2}),
    "monotone": ({}, {"risk": "precision"}),
    "plain": ({"recalibrator": "stacked"}, {"measure": "euclidean"}),
}


def use(column, option, more, folder):
    kind = getattr(labelsure, "RiskController" if column == "Risk" else f"{column}Classifier")
    options = {"estimator": "precomputed"} | SETTINGS.get(column, {}) | OPTIONS[option] | more
    data = {name: options.pop(name) for name in ("Y", "groups", "strata") if name in options}
    terms = {} if column == "Triage" else {"significance": 0.3}
    if terms and "review" in options:
        terms = {"review": options.pop("review")}
    if unknown := options.keys() - inspect.signature(kind).parameters.keys():
        raise ValueError(f"{column} takes no {unknown}")
    model = kind(**options, random_state=0).fit(P, **{"Y": Y} | data, label_names=["a", "b", "c"])
    if option == "thresholds":
        return model.thresholds()
    policy = Policy(model, **terms)
    if option == "to_onnx":
        policy.to_onnx(folder / "policy.onnx")
    return policy.predict(P[:4], strata=data["strata"][:4] if "strata" in data else None)


def cells():
    head, body = table("answers.md", "Option")
    for options, *words in body:
        for option in re.findall("`(.*?)`", options):
            yield from ((option, *pair) for pair in zip(head[1:], words, strict=True))


@pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
@pytest.mark.parametrize(("option", "column", "word"), list(cells()))
def test_an_option_works_where_the_table_says(option, column, word, tmp_path):
    works, is_refused = CONDITIONS[word]
    if works is not None:
        assert len(use(column, option, works, tmp_path))
    if is_refused is not None:
        cause = {"to_onnx": "export", '"precomputed"': "precomputed"}.get(option, option.strip('"'))
        with pytest.raises(ValueError, match=cause):
            use(column, option, is_refused, tmp_path)


def test_the_table_has_every_option_for_every_estimator():
    assert len(set(cells())) == 6 * len(OPTIONS)


NEEDED = {
    int(target[:-1]) / 100: [int(cell.replace(",", "")) for cell in counts]
    for target, *counts in table("guarantees.md", "Target")[1]
}
CERTIFYING, MAIN_START = 0.6, 0.55


def enough(passes, error, level):
    """From so many rows on, nine samples in ten pass. `passes` takes errors and rows."""
    n = np.arange(1, round(60 / level))
    most = np.full(len(n), -1)
    for step in 64, 32, 16, 8, 4, 2, 1:  # A bisection for the most errors that pass.
        most += step * passes(np.minimum(most + step, n), n)
    return n[binom.cdf(most, n, error) < 0.9].max() + 1


@pytest.mark.parametrize("target", NEEDED)
def test_the_rows_needed_follow_from_the_tests(target):
    level = round(1 - target, 9)

    def certifies(wrong, n):
        return binomial_p_value(wrong, n, level) <= MAIN_START * 0.1

    def is_shown(wrong, n):
        return (clopper_pearson(wrong / n, n).high <= tolerated_error(level)) & (n >= 10)

    certifying = rows_for_confidence(level, 0.1), enough(certifies, level / 2, level)
    expected = [math.ceil(round(n / CERTIFYING, 6)) for n in certifying]
    expected += [enough(is_shown, share * level, level) for share in (0, 0.5, 1)]
    assert NEEDED[target] == expected


def one_label(n_rows, error, seed):
    rng = np.random.default_rng(seed)
    scores = rng.choice([0.1, 0.9], (n_rows, 1)) + rng.normal(0, 0.01, (n_rows, 1))
    return scores, (scores > 0.5) ^ (rng.random((n_rows, 1)) < error)


@pytest.mark.filterwarnings("ignore::labelsure.LabelsureWarning")
def test_certify_and_audit_need_about_the_rows_that_the_table_gives():
    fewest, realistic, fewest_to_audit, *_ = NEEDED[0.9]
    options = {"accuracy": 0.9, "recalibrator": None, "measure": None}
    options["calibration_size"] = CERTIFYING

    def is_certified(n_rows, seed):
        try:
            return bool(certify(*one_label(n_rows, 0.05, seed), **options))
        except GuaranteeError:
            return False

    assert sum(is_certified(realistic, seed) for seed in range(20)) >= 16
    assert not any(is_certified(fewest - 2, seed) for seed in range(5))
    policy = certify(*one_label(2000, 0.01, 0), **options)
    assert policy.model.plan_.n_training == 2000 * (1 - CERTIFYING)
    assert policy.model.plan_.paths[0].start_weights(round(2000 * CERTIFYING)).max() >= MAIN_START
    for n_rows in fewest_to_audit - 1, fewest_to_audit:
        assert audit(policy, *one_label(n_rows, 0, 1)).passed == (n_rows == fewest_to_audit)
