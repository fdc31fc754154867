"""The seeded models whose answers are pinned at a release, and what they are asked."""

import contextlib
import io
import json

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from labelsure import (
    ConformalClassifier,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
)
from labelsure._cli.main import main

LABELS = ["cat", "dog", "cow"]
LEVEL = 0.2
COLUMNS = {"scores": ["p_cow", "p_cat", "p_dog"], "features": ["x", "y", "colour"], "text": "text"}
KINDS = {
    "regions": ConformalClassifier(),
    "rakel": RakelClassifier(measure="euclidean", disjoint=True),
    "verdicts": VerdictClassifier(),
    "risk": RiskController(),
    "selective": SelectiveClassifier(confidence=None),
}
VARIANTS = {
    "regions-mahalanobis": ConformalClassifier(measure="mahalanobis", smoothing=True),
    "verdicts-per-label": VerdictClassifier(guarantee="per-label"),
    "risk-per-label": RiskController(per_label=True),
    "risk-pac": RiskController(guarantee="pac"),
    "risk-precision": RiskController(risk="precision"),
    "selective-tolerance": SelectiveClassifier(tolerance=1, confidence=None),
    "selective-empty": SelectiveClassifier(empty_only=True, confidence=None),
    "selective-confidence": SelectiveClassifier(),
}

# A case is named MODEL.INPUT. These are kept as files too.
SAVED = [
    *(f"{kind}.{form}" for kind in KINDS for form in ("strata-groups", "features", "text")),
    *(f"{variant}.scores" for variant in VARIANTS),
    "verdicts.recalibrator",
    "risk.unknown",
    "risk.sparse",
]
FITTED = sorted(
    {
        *SAVED,
        *(f"{kind}.{form}" for kind in KINDS for form in ("scores", "strata", "groups", "unknown")),
        *(f"{kind}.sparse" for kind in ("regions", "verdicts", "risk", "selective")),
        *(f"{kind}.recalibrator" for kind in ("verdicts", "risk", "selective")),
    }
)

_SCORES = "--probabilities --features p_cow,p_cat,p_dog"
_FEATURES = "--features x,y,colour"
COMMANDS = {
    "regions.scores": _SCORES,
    "rakel.scores": f"{_SCORES} --kind rakel --measure euclidean",
    "verdicts.scores": f"{_SCORES} --kind verdicts --guarantee per-label",
    "risk.scores": f"{_SCORES} --kind risk",
    "selective.scores": f"{_SCORES} --kind selective --confidence none",
    "selective-confidence.scores": f"{_SCORES} --kind selective",
    "risk.groups": f"{_SCORES} --kind risk --groups patient",
    "regions.strata-groups": f"{_SCORES} --strata site --groups patient --calibration-size 0.5",
    "verdicts.recalibrator": f"{_SCORES} --kind verdicts --recalibrator stacked",
    "risk.features": f"{_FEATURES} --kind risk --calibration-size 0.9",
    "regions.text": "--features text",
    "verdicts.text": "--features text --kind verdicts",
}


def trains_a_classifier(case):
    return case.endswith(("features", "text", "recalibrator"))


def read(folder, name):
    # Versions of pandas differ in the last bit of what they parse.
    return pd.read_csv(folder / f"{name}.csv", index_col="id").round(4)


def inputs(case, rows):
    """X, and the strata if the case has them."""
    form = case.partition(".")[2]
    X = rows[COLUMNS.get(form, COLUMNS["scores"])]
    if form == "sparse":
        scores = rows[[f"p_{label}" for label in LABELS]].to_numpy()
        X = sparse.csr_array(scores * (scores > 0.05))
    if form == "recalibrator":
        X = X**0.3  # Sound probabilities would be left as they came.
    return X, {"strata": rows["site"]} if "strata" in form else {}


def fit(case, rows):
    name, _, form = case.partition(".")
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    settings = {
        "features": {"estimator": make_pipeline(encoder, LogisticRegression(tol=1e-8))},
        "text": {"estimator": "text"},
        "recalibrator": {"recalibrator": "stacked"},
        "unknown": {"missing_labels": "ignore"},
    }
    shared = {"estimator": "precomputed", "calibration_size": 0.5, "random_state": 0}
    model = clone((KINDS | VARIANTS)[name]).set_params(**shared | settings.get(form, {}))
    (X, keys), Y = inputs(case, rows), rows[LABELS]
    if form == "unknown":
        Y = Y.mask(np.arange(Y.size).reshape(Y.shape) % 7 == 0)
    if "groups" in form:
        keys["groups"] = rows["patient"]
    return model.fit(X, Y, **keys)


def answers(case, model, rows):
    """What the model says about the rows, as flat lists by name."""
    X, keys = inputs(case, rows)
    found = {"predict": model.predict(X)}
    if isinstance(model, ConformalClassifier | RakelClassifier):
        regions = model.predict_regions(X, LEVEL, **keys)
        found["sizes"], found["contains"] = regions.sizes, regions.contains(rows[LABELS])
        found["p_value"] = model.p_value(X, rows[LABELS], **keys)
    elif isinstance(model, SelectiveClassifier):
        for level in 0.01, 0.1, LEVEL, 0.3:
            found[f"select at {level}"] = model.select(X, level, **keys)
    else:
        ask = model.predict_labels if isinstance(model, RiskController) else model.predict_verdicts
        found["answer"] = ask(X, LEVEL, **keys)
        found |= model.thresholds(LEVEL).select_dtypes("number").items()
    if trains_a_classifier(case) and hasattr(model, "predict_proba"):
        found["predict_proba"] = model.predict_proba(X)[:4]
    return {name: flat(values) for name, values in found.items()}


def flat(values):
    return (1 * np.ravel(values.toarray() if sparse.issparse(values) else values)).tolist()


def online_steps(online, rows):
    """The level before and after a batch, and the answer between them."""
    before, answer = online.level_, online.answer(rows[COLUMNS["scores"]])
    online.update(answer, rows[LABELS])
    return {"levels": [before, online.level_], "answer": flat(answer)}


def run(*words):
    """The exit status and output of a command. A text among the words may hold several."""
    split = [word.split() if isinstance(word, str) else [str(word)] for word in words]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main([word for part in split for word in part])
    return status, output.getvalue()


def fit_by_command(case, folder, model):
    options = f"--labels cat,dog,cow --jobs 1 {COMMANDS[case]}"
    status, _ = run("fit", folder / "rows.csv", "-o", model, options)
    assert status == 0


def predict_by_command(case, folder, model):
    options = f"--significance {LEVEL} --jobs 1" + " --strata site" * ("strata" in case)
    status, output = run("predict", model, folder / "new.csv", options)
    assert status == 0
    return output.splitlines()


def monitor_by_command(folder, state, night, flags=""):
    model, data = folder / "command" / "risk.groups.labelsure", folder / f"{night}.csv"
    options = "--labels cat,dog,cow --groups patient --json"
    status, output = run("monitor", model, state, data, options, flags)
    facts = json.loads(output or "{}")
    return {"status": status, "rows": facts.get("rows"), "alarm": facts.get("alarm")}
