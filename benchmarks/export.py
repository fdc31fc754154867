"""An exported policy in onnxruntime against the same in labelsure: coco, with `stacked`."""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

from labelsure import Policy, SelectiveClassifier, save
from protocol import load, print_table

ROW = "import sys, numpy; row = numpy.full((1, 80), 0.01, 'float32'); "
RUNTIME = (
    "import onnxruntime as o; o.InferenceSession(sys.argv[1]).run(None, {'probabilities': row})"
)
LABELSURE = "import labelsure; labelsure.load(sys.argv[1]).predict(row)"


def best_time(function, number):
    return min(timeit.repeat(function, number=number, repeat=3 if number == 1 else 100)) / number


def new_process(code, path):
    return best_time(
        lambda: subprocess.run([sys.executable, "-c", ROW + code, path], check=True), 1
    )


def main(folder):
    P, Y = (load("coco")[table] for table in "PY")
    model = SelectiveClassifier("precomputed", recalibrator="stacked", random_state=0).fit(P, Y)
    policy, graph, file = Policy(model, review=0.2), folder / "m.onnx", folder / "m.labelsure"
    policy.to_onnx(graph)
    save(policy, file)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, row = onnxruntime.InferenceSession(graph, options), P[:1].astype(np.float32)
    times = {
        "One row": (
            best_time(lambda: session.run(None, {"probabilities": row}), 10),
            best_time(lambda: model.predict_proba(row), 10),
        ),
        "A new process": (new_process(RUNTIME, graph), new_process(LABELSURE, file)),
    }
    rows = ((n, f"{1e3 * a:.3f}", f"{1e3 * b:.3f}", f"{a / b:.2f}") for n, (a, b) in times.items())
    print_table(["Task", "onnxruntime, ms", "labelsure, ms", "Ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
