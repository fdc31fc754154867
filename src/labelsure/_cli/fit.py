"""`labelsure fit`."""

import json
from argparse import Namespace

import attrs
import numpy as np

from labelsure._cli.levels import promise_of, with_level
from labelsure._cli.models import suit_to_data, unfitted
from labelsure._cli.reading import read_hierarchy, training_data
from labelsure._cli.writing import require_new_output
from labelsure._estimators.schema import ARRAY, FILE
from labelsure._runtime.progress import showing
from labelsure._storage.archive import save


def run(arguments: Namespace) -> None:
    require_new_output(
        arguments.output, arguments.data, arguments.labels, arguments.hierarchy, arguments.levels
    )
    read_hierarchy(arguments)
    model = unfitted(arguments, arguments.measure)
    with showing(f"reading {arguments.data}") as status:
        data, estimator, keys, facts = training_data(arguments)
        suit_to_data(model, estimator, data, arguments.measure)
        status.text = f"fitting {(n_rows := data.Y.shape[0]):,} rows"
        model.fit(data.X, data.Y, label_names=data.label_names, **keys)
        form, columns = FILE if hasattr(data.X, "columns") else ARRAY, tuple(data.feature_names)
        model.schema_ = attrs.evolve(model.schema_, form=form, columns=columns, **facts)
        model.feature_names_in_ = np.array(columns, dtype=object)
        status.text = f"writing {arguments.output}"
        save(held := with_level(arguments, model), arguments.output)
    calibration = model.calibration_
    n_trained = n_rows - calibration.n_given if model.seen_.learnt else 0
    n_trained = n_rows if calibration.is_approximate else n_trained
    if arguments.json:
        said = {"rows": n_rows, "labels": data.label_names, "features": data.feature_names}
        said |= {"training_rows": n_trained, "calibration_rows": calibration.n_used}
        print(json.dumps({"model": arguments.output, "kind": arguments.kind} | said))
    else:
        print(
            f"Saved {arguments.output}: {arguments.kind} for {len(data.label_names)} labels, from "
            f"{n_rows:,} rows of {len(data.feature_names)} columns.\n"
            + (f"Trained on {n_trained:,} rows. " if n_trained else "")
            + f"Calibrated on {calibration.describe_rows()}."
            + promise_of(held)
        )
