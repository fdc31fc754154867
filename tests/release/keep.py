"""Records the model files of a release, and their answers.

With the released code, run `python -m release.keep release/COMMIT` in tests/. A kept folder is
never written again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    OnlineController,
    Policy,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    certify,
    save,
)
from labelsure_plugins import (
    Constrained,
    FalsePositives,
    Hierarchy,
    Mlp,
    Penalized,
    PowersetForest,
    WeightedRecall,
)
from release import cases
from release.cases import LABELS, LEVEL

SIZES = {"rows": 240, "new": 24, "monday": 60, "tuesday": 60, "changed": 120}
WORDS = np.array(["purrs", "barks", "moos"])
FILLERS = ["and", "sits", "eats", "runs", "sleeps", "here", "there", "often", "today", "alone"]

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
# Each is a model, and the settings of its policy.
AT_LEVEL = {"significance": LEVEL}
BUDGET = SelectiveClassifier(), {"review": 0.4}
POLICIES = {
    **{f"{kind}.scores": (model, AT_LEVEL) for kind, model in KINDS.items()},
    **{
        f"{kind}.float{bits}": (KINDS[kind], AT_LEVEL)
        for kind in ("risk", "verdicts")
        for bits in (16, 32)
    },
    "budget.scores": BUDGET,
    "budget.strata": BUDGET,
    "budget.float32": BUDGET,
    "spot-checks.scores": (SelectiveClassifier(), {"significance": 0.35, "spot_check": 0.1}),
    "precision.scores": (RiskController(risk="precision"), AT_LEVEL),
    "label-precision.scores": (
        RiskController(risk="precision", per_label=True),
        {"significance": 0.4},
    ),
    "recall-confidence.scores": (RiskController(confidence=0.95), AT_LEVEL),
    "out-of-fold.text": (RiskController(calibration_size="out-of-fold"), AT_LEVEL),
    "bands.scores": (VerdictClassifier(difficulty_bands=2), AT_LEVEL),
    "hierarchy.scores": (
        RiskController(label_space=Hierarchy({"cat": "dog", "cow": "dog"})),
        AT_LEVEL,
    ),
}

# A case is named MODEL.INPUT.
SAVED = [
    *(f"{kind}.{form}" for kind in KINDS for form in ("strata-groups", "features", "text")),
    *(f"{variant}.scores" for variant in VARIANTS),
    "verdicts.recalibrator",
    "risk.unknown",
    "risk.sparse",
]
_SCORES = "--probabilities --features p_cow,p_cat,p_dog"
_FEATURES = "--features x,y,colour"
COMMANDS = {
    "regions.scores": _SCORES,
    "rakel.scores": f"{_SCORES} --kind rakel --measure euclidean",
    "verdicts.scores": f"{_SCORES} --kind verdicts --guarantee per-label",
    "risk.scores": f"{_SCORES} --kind risk",
    "selective.scores": f"{_SCORES} --kind selective --confidence none",
    "selective-confidence.scores": f"{_SCORES} --kind selective",
    "policy-budget.scores": f"{_SCORES} --kind selective --review 0.4 --calibration-size 0.5",
    "policy-level.scores": f"{_SCORES} --kind risk --significance 0.15",
    "risk.groups": f"{_SCORES} --kind risk --groups patient",
    "regions.strata-groups": f"{_SCORES} --strata site --groups patient --calibration-size 0.5",
    "verdicts.recalibrator": f"{_SCORES} --kind verdicts --recalibrator stacked",
    "risk.features": f"{_FEATURES} --kind risk --calibration-size 0.9",
    "regions.text": "--features text",
    "verdicts.text": "--features text --kind verdicts",
}

# Each has the arguments of `certify`. So few rows can show only low targets.
AS_GIVEN = {"recalibrator": None, "measure": None}
BOTH = {"precision": 0.8, "recall": 0.85}
CERTIFIED = {
    "rows.scores": BOTH | AS_GIVEN,
    "defaults.scores": BOTH,
    "tags.scores": BOTH | AS_GIVEN | {"unit": "tags"},
    "band.scores": AS_GIVEN | {"accuracy": 0.75, "unit": "tags"},
    "accuracy.scores": AS_GIVEN | {"accuracy": 0.95, "tolerance": 1},
    "precision.scores": AS_GIVEN | {"precision": 0.85},
    "recall.scores": AS_GIVEN | {"recall": 0.85},
    "no-review.scores": AS_GIVEN | {"precision": 0.6, "recall": 0.6, "review": 0},
    "label-recall.scores": BOTH | AS_GIVEN | {"label_recall": {"dog": 0.9}},
    "label-recall-tags.scores": AS_GIVEN | {"precision": 0.8, "label_recall": 0.8, "unit": "tags"},
    "measure.scores": BOTH | {"recalibrator": None, "measure": "likelihood"},
    "distance.scores": {"accuracy": 0.75, "recalibrator": None, "measure": "mahalanobis"},
    "rows.recalibrator": BOTH | {"recalibrator": "stacked", "measure": None},
    "tags.recalibrator": BOTH | {"recalibrator": "stacked", "unit": "tags"},
    "budget.scores": AS_GIVEN | {"review": 0.3},
    "budget-tags.scores": AS_GIVEN | {"review": 0.2, "unit": "tags"},
    "budget.strata": AS_GIVEN | {"review": 0.3},
    "rows.strata": AS_GIVEN | {"precision": 0.7, "recall": 0.8},
    "rows.groups": AS_GIVEN | {"precision": 0.8, "recall": 0.8},
    "tags.strata-groups": AS_GIVEN | {"precision": 0.7, "recall": 0.7, "unit": "tags"},
    "rows.float32": BOTH | AS_GIVEN,
    "spot-checks.scores": BOTH | AS_GIVEN | {"spot_check": 0.1},
    "hierarchy.scores": BOTH | AS_GIVEN | {"label_space": Hierarchy({"cat": "dog", "cow": "dog"})},
}
CERTIFIED_BY_COMMAND = {
    "policy-certified.scores": "--precision 0.8 --recall 0.85",
    "policy-certified-tags.scores": "--precision 0.8 --recall 0.85 --unit tags",
    "policy-certified.strata-groups": "--accuracy 0.6 --strata site --groups patient",
}

HELD_POLICIES = ["monitor-policy", "monitor-certified", "online-policy"]

STRATA = {"strata": ["north", "south"] * 3}
LENIENT = "predict_labels", {"significance": 0.5}
P_VALUES = "p_value_table", {}
# Between them, these hold every built-in plugin. Each comes with its question.
PLUGINS = {
    "likelihood": (ConformalClassifier("precomputed", "likelihood", smoothing=True), *P_VALUES),
    "penalized": (ConformalClassifier("precomputed", Penalized(), "observed"), *P_VALUES),
    "frequency": (ConformalClassifier("precomputed", "frequency", Constrained(0, 3)), *P_VALUES),
    "mlp": (ConformalClassifier(Mlp((4,), max_epochs=3), "euclidean"), "p_value_table", STRATA),
    "rakel-joint": (
        RakelClassifier(PowersetForest(2, min_samples_leaf=9), disjoint=True),
        *P_VALUES,
    ),
    "rakel-average": (
        RakelClassifier("precomputed", "euclidean", "rakel-average"),
        "label_p_values",
        {},
    ),
    "joint": (VerdictClassifier(LogisticRegression(), tolerance=1), "predict_verdicts", {}),
    "per-label": (VerdictClassifier("precomputed", "per-label"), "predict_verdicts", {}),
    "recall": (RiskController("precomputed"), "predict_labels", {}),
    "selective": (SelectiveClassifier("precomputed", 1), "select", {"significance": 0.3}),
    "by-measure": (
        SelectiveClassifier("precomputed", measure="likelihood"),
        "select",
        {"significance": 0.6},
    ),
    "hierarchy": (
        RiskController("precomputed", label_space=Hierarchy({"a": "b", "c": "b"})),
        *LENIENT,
    ),
    "bands": (VerdictClassifier("precomputed", difficulty_bands=2), "predict_verdicts", {}),
    "recalibrated": (VerdictClassifier("text", recalibrator="stacked"), "predict_proba", {}),
    "label-recall": (RiskController("precomputed", per_label=True), "predict_labels", {}),
    "label-precision": (RiskController("precomputed", "precision", per_label=True), *LENIENT),
    "costs": (RiskController("precomputed", WeightedRecall({"a": 2}), guarantee="pac"), *LENIENT),
    "budget": (RiskController("precomputed", FalsePositives(1)), *LENIENT),
    "detection": (RiskController("precomputed", "detection"), *LENIENT),
    "f1": (RiskController("precomputed", "f1", guarantee="pac"), *LENIENT),
    "precision": (
        RiskController("precomputed", "precision"),
        "predict_labels",
        {"significance": 0.5},
    ),
}


def table(n_rows, rng):
    """Scores, features and text that all tell of the labels. A patient has two rows."""
    X, colour = rng.normal(size=(n_rows, 2)).round(2), rng.integers(3, size=n_rows)
    P = expit(X @ [[4, -3, 0], [1, 3, -4]] + 2 * np.eye(3)[colour] - 3)
    Y = rng.random(P.shape) < P
    said = Y ^ (rng.random(P.shape) < 0.1)
    rows = pd.DataFrame(P.round(4), columns=[f"p_{label}" for label in LABELS])
    rows[["x", "y"]], rows["colour"] = X, np.array(["red", "tan", "grey"])[colour]
    # Equal texts would tie, and rounding could then move many ranks at once.
    rows["text"] = [" ".join([*rng.choice(FILLERS, 3), *WORDS[row]]) for row in said]
    rows["site"] = np.resize(["north", "north", "south", "south"], n_rows)
    rows["patient"] = [f"p{row // 2}" for row in range(n_rows)]
    rows[LABELS] = 1 * Y
    return rows.rename(index="r{}".format).rename_axis("id")


def keep_inputs(folder):
    whole, start = table(sum(SIZES.values()), np.random.default_rng(0)), 0
    for name, size in SIZES.items():
        rows, start = whole[start : start + size], start + size
        if name == "changed":
            rows = rows.assign(p_dog=(0.9 + rows["p_dog"] / 10).round(4))
        if name not in ("rows", "new"):
            rows = rows[[*cases.COLUMNS["scores"], "patient", *LABELS]]
        rows.to_csv(folder / f"{name}.csv")


def fit(case, rows, model=None):
    name, _, form = case.partition(".")
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    settings = {
        "features": {"estimator": make_pipeline(encoder, LogisticRegression(tol=1e-8))},
        "text": {"estimator": "text"},
        "recalibrator": {"recalibrator": "stacked"},
        "unknown": {"missing_labels": "ignore"},
    }
    shared = {"estimator": "precomputed", "calibration_size": 0.5, "random_state": 0}
    model = clone((KINDS | VARIANTS)[name] if model is None else model)
    if model.calibration_size == "out-of-fold":
        del shared["calibration_size"]
    model.set_params(**shared | settings.get(form, {}))
    (X, keys), Y = cases.inputs(case, rows), rows[LABELS]
    if form == "unknown":
        Y = Y.mask(np.arange(Y.size).reshape(Y.shape) % 7 == 0)
    if "groups" in form:
        keys["groups"] = rows["patient"]
    return model.fit(X, Y, **keys)


def made_in_python(folder):
    rows, monday = cases.read(folder, "rows"), cases.read(folder, "monday")
    for case in SAVED:
        yield f"python/{case}", fit(case, rows)
    for case, (model, settings) in POLICIES.items():
        yield f"policy/{case}", Policy(fit(case, rows, model), **settings)
    for case, arguments in CERTIFIED.items():
        X, keys = cases.inputs(case, rows)
        if "groups" in case:
            keys["groups"] = rows["patient"]
        yield f"certified/{case}", certify(X, rows[LABELS], **keys, **arguments)
    scores = cases.COLUMNS["scores"]
    monitor = DriftMonitor(fit("risk.groups", rows))
    yield "monitor-groups", monitor.fit(monday[scores], monday[LABELS], groups=monday["patient"])
    online = OnlineController(fit("verdicts.scores", rows), LEVEL)
    cases.online_steps(online, monday)
    online.answer(monday[scores][:5])  # These still wait for their labels.
    yield "online", online
    for case in HELD_POLICIES:
        yield f"held/{case}", holding_a_policy(case, rows, monday)


def holding_a_policy(case, rows, monday):
    """A monitor or a controller, whose file nests a policy and that policy's model."""
    scores = cases.COLUMNS["scores"]
    if case == "online-policy":
        online = OnlineController(Policy(fit("risk.scores", rows), LEVEL))
        cases.online_steps(online, monday)
        return online
    if case == "monitor-policy":
        policy = Policy(fit("risk.scores", rows), LEVEL)
    else:
        arguments = CERTIFIED["rows.groups"]
        policy = certify(rows[scores], rows[LABELS], groups=rows["patient"], **arguments)
    return DriftMonitor(policy).fit(monday[scores], monday[LABELS], groups=monday["patient"])


def keep_from_python(folder):
    for name, held in made_in_python(folder):
        (folder / name).parent.mkdir(exist_ok=True)
        save(held, folder / f"{name}.labelsure")
        yield name, cases.ask(name, held, folder)


def keep_plugins(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    P = rng.random((246, 3)).round(3)
    Y, answers = rng.random(P.shape) < P, {}
    for name, (model, method, options) in PLUGINS.items():
        strata = np.resize(options["strata"], 240) if "strata" in options else None
        model.set_params(calibration_size=0.5, random_state=0)
        save(
            model.fit(P[6:], Y[6:], label_names=list("abc"), strata=strata),
            folder / f"{name}.labelsure",
        )
        answers[name] = method, options, getattr(model, method)(P[:6], **options).tolist()
    recall, selective = PLUGINS["recall"][0], PLUGINS["selective"][0]
    save(policy := Policy(selective, review=0.4), folder / "policy.labelsure")
    answers["policy"] = "predict", {}, policy.predict(P[:6]).to_numpy(dtype=float).tolist()
    monitor = DriftMonitor(recall).fit(P[6:100], Y[6:100]).update(P[100:] / 2, Y[100:])
    online = OnlineController(recall)
    save(monitor, folder / "monitor.labelsure")
    save(online.update(online.answer(P / 2), Y), folder / "online.labelsure")
    answers["monitor"] = "update", {}, str(monitor.update(P[:6]))
    answers["online"] = "answer", {}, online.answer(P[:6]).tolist()
    (folder / "expected.json").write_text(
        json.dumps({"X": P[:6].tolist(), "answers": answers}) + "\n"
    )


def keep_from_commands(folder):
    (folder / "command").mkdir()
    for case, flags in COMMANDS.items():
        model, options = folder / "command" / f"{case}.labelsure", "--labels cat,dog,cow --jobs 1"
        status, _ = cases.run("fit", folder / "rows.csv", "-o", model, options, flags)
        assert status == 0, case
        yield f"command/{case}", cases.predict_by_command(case, folder, model)
    for case, flags in CERTIFIED_BY_COMMAND.items():
        model = folder / "command" / f"{case}.labelsure"
        options = "--labels cat,dog,cow --features p_cow,p_cat,p_dog --jobs 1"
        status, _ = cases.run("certify", folder / "rows.csv", "-o", model, options, flags)
        assert status == 0, case
        yield f"command/{case}", cases.predict_by_command(case, folder, model)
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch) / "monitor.labelsure"
        cases.monitor_by_command(folder, state, "rows", "--start")
        cases.monitor_by_command(folder, state, "monday")
        shutil.copy(state, folder)
        nights = "monday", "tuesday", "changed"
        yield "monitor", {night: cases.monitor_by_command(folder, state, night) for night in nights}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    keep_inputs(folder)
    keep_plugins(folder / "plugins")
    records = [*keep_from_python(folder), *keep_from_commands(folder)]
    lines = [f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
