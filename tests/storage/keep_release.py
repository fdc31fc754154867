"""Writes the model files that every later release must open: python keep_release.py FOLDER.

A kept folder is never written again. Between them, the models hold every built-in plugin.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    OnlineController,
    Policy,
    RakelClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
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

STRATA = {"strata": ["north", "south"] * 3}
LENIENT = "predict_labels", {"significance": 0.5}
P_VALUES = "p_value_table", {}
MODELS = {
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

if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    folder.mkdir()
    P = rng.random((246, 3)).round(3)
    Y, answers = rng.random(P.shape) < P, {}
    for name, (model, method, options) in MODELS.items():
        strata = np.resize(options["strata"], 240) if "strata" in options else None
        model.set_params(calibration_size=0.5, random_state=0)
        save(
            model.fit(P[6:], Y[6:], label_names=list("abc"), strata=strata),
            folder / f"{name}.labelsure",
        )
        answers[name] = method, options, getattr(model, method)(P[:6], **options).tolist()
    recall, selective = MODELS["recall"][0], MODELS["selective"][0]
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
