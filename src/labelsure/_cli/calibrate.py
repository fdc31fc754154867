"""`labelsure calibrate`."""

import json
from argparse import Namespace

from labelsure._cli.labelled import labelled
from labelsure._cli.models import fitted, require_strata
from labelsure._cli.writing import require_new_output
from labelsure._runtime.progress import showing
from labelsure._storage.archive import save


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.data, arguments.labels)
    require_strata(arguments, model := fitted(arguments), may_add=True)
    with showing(f"calibrating on {arguments.data}"):
        model, X, Y, keys, _ = labelled(arguments, model)
        save(model.calibrate(X, Y, **keys), arguments.output)
    if arguments.json:
        counts = {"rows": Y.shape[0], "calibration_rows": model.calibration_.n_used}
        print(json.dumps({"model": arguments.output} | counts))
    else:
        print(f"Saved {arguments.output}. Calibrated on {model.calibration_.describe_rows()}.")
