"""`labelsure fit`."""

import json
from argparse import Namespace

import numpy as np

from labelsure._cli.models import fit_to_all, suit_to_data, unfitted
from labelsure._cli.reading import training_data
from labelsure._cli.writing import require_new_output
from labelsure._runtime.progress import showing
from labelsure._storage.archive import save


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.data, arguments.labels)
    model = unfitted(arguments, arguments.measure)
    with showing(f"reading {arguments.data}") as status:
        data, estimator, keys = training_data(arguments)
        suit_to_data(model, estimator, data, arguments.measure)
        status.text = f"fitting {(n_rows := data.Y.shape[0]):,} rows"
        fit_to_all(model, data.X, data.Y, data.label_names, keys, arguments)
        if not hasattr(data.X, "columns"):  # Its classifier saw no names, so the model keeps them.
            model.feature_names_in_ = np.array(data.feature_names, dtype=object)
            model.fitted_on_array_ = True
        status.text = f"writing {arguments.output}"
        save(model, arguments.output)
    calibration = model.calibration_
    n_trained = n_rows - calibration.n_given if model.seen_.learnt else 0
    if arguments.json:
        facts = {"rows": n_rows, "labels": data.label_names, "features": data.feature_names}
        facts |= {"training_rows": n_trained, "calibration_rows": calibration.n_used}
        print(json.dumps({"model": arguments.output, "kind": arguments.kind} | facts))
    else:
        print(
            f"Saved {arguments.output}: {arguments.kind} for {len(data.label_names)} labels, from "
            f"{n_rows:,} rows of {len(data.feature_names)} columns.\n"
            + (f"Trained on {n_trained:,} rows. " if n_trained else "")
            + f"Calibrated on {calibration.describe_rows()}."
        )
