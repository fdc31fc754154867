"""What kept files are asked, both when a release is recorded and in every later one."""

import contextlib
import io
import json

import numpy as np
import pandas as pd
from scipy import sparse

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    OnlineController,
    Policy,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
)
from labelsure._cli.main import main

LABELS = ["cat", "dog", "cow"]
LEVEL = 0.2
COLUMNS = {"scores": ["p_cow", "p_cat", "p_dog"], "features": ["x", "y", "colour"], "text": "text"}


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
    if form.startswith("float"):
        X = X.astype(form)
    return X, {"strata": rows["site"]} if "strata" in form else {}


def answers(case, model, rows):
    """What the model says about the rows, as flat lists by name."""
    X, keys = inputs(case, rows)
    # Up to format 3, a risk controller's `predict` ignored the risk and cut at a half.
    is_risk = isinstance(model, RiskController)
    found = {"predict": dense(model.predict_proba(X)) > 0.5 if is_risk else model.predict(X)}
    if isinstance(model, ConformalClassifier | RakelClassifier):
        regions = model.predict_regions(X, LEVEL, **keys)
        found["sizes"], found["contains"] = regions.sizes, regions.contains(rows[LABELS])
        found["p_value"] = model.p_value(X, rows[LABELS], **keys)
    elif isinstance(model, SelectiveClassifier):
        for level in 0.01, 0.1, LEVEL, 0.3:
            found[f"select at {level}"] = model.select(X, level, **keys)
    else:
        ask = model.predict_labels if is_risk else model.predict_verdicts
        found["answer"] = ask(X, LEVEL, **keys)
        found |= model.thresholds(LEVEL).select_dtypes("number").items()
    if case.endswith(("features", "text", "recalibrator")) and hasattr(model, "predict_proba"):
        found["predict_proba"] = model.predict_proba(X)[:4]
    return {name: flat(values) for name, values in found.items()}


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def flat(values):
    values = np.ravel(dense(values))
    return (1 * values if values.dtype == bool else values).tolist()


def policy_answers(case, policy, rows):
    X, keys = inputs(case, rows)
    table = policy.predict(X, **keys).drop(columns="spot_check", errors="ignore")
    found = {"significance_": policy.significance_, "spot_check": policy.spot_check, **table}
    if isinstance(policy.significance_, dict):
        found["significance_"] = list(policy.significance_.values())
    if "labelsets" in table:
        members = [member for region in table["labelsets"] for member in region]
        found["labelsets"] = ["|".join(member["labels"]) for member in members]
        found["p_values"] = [member["p_value"] for member in members]
    if isinstance(policy.model, RiskController | VerdictClassifier):
        thresholds = policy.model.thresholds(policy.significance_).select_dtypes("number")
        found |= {f"threshold {name}": column for name, column in thresholds.items()}
    return {name: flat(values) for name, values in found.items()}


def monitor_steps(monitor, folder):
    found = {}
    for night in "tuesday", "changed":
        rows = read(folder, night)
        monitor.update(rows[COLUMNS["scores"]], rows[LABELS], groups=rows["patient"])
        found[night] = [monitor.n_seen_, monitor.alarm_ or 0]
    return found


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


def predict_by_command(case, folder, model):
    level = "" if case.startswith("policy") else f"--significance {LEVEL}"
    strata = "--strata site" if "strata" in case else ""
    status, output = run("predict", model, folder / "new.csv", "--jobs 1", level, strata)
    assert status == 0
    return output.splitlines()


def monitor_by_command(folder, state, night, flags=""):
    model, data = folder / "command" / "risk.groups.labelsure", folder / f"{night}.csv"
    options = "--labels cat,dog,cow --groups patient --json"
    status, output = run("monitor", model, state, data, options, flags)
    facts = json.loads(output or "{}")
    return {"status": status, "rows": facts.get("rows"), "alarm": facts.get("alarm")}


def ask(name, held, folder):
    """The answers of an object that was saved from Python under that name."""
    case = name.rpartition("/")[2]
    # Narrow floats are asked on calibration rows, where rounding would break a tie.
    rows = read(folder, "rows" if "float" in case else "new")
    if isinstance(held, DriftMonitor):
        return monitor_steps(held, folder)
    if isinstance(held, OnlineController):
        return online_steps(held, rows)
    return (policy_answers if isinstance(held, Policy) else answers)(case, held, rows)
