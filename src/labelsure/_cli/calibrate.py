"""`labelsure calibrate`."""

import json
from argparse import Namespace

from labelsure._cli.labelled import labelled
from labelsure._cli.levels import promise_of, with_level
from labelsure._cli.models import fitted, holding, require_strata
from labelsure._cli.writing import require_new_output
from labelsure._runtime.progress import showing
from labelsure._storage.archive import save


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.data, arguments.labels, arguments.levels)
    held, model = fitted(arguments)
    require_strata(arguments, model, may_add=True)
    with showing(f"calibrating on {arguments.data}"):
        model, X, Y, keys, _ = labelled(arguments, model)
        model.calibrate(X, Y, fair_sample=arguments.fair_sample, **keys)
        held = with_level(arguments, holding(held, model), is_renewed=True)
        save(held, arguments.output)
    if arguments.json:
        counts = {"rows": Y.shape[0], "calibration_rows": model.calibration_.n_used}
        print(json.dumps({"model": arguments.output} | counts))
    else:
        print(
            f"Saved {arguments.output}. Calibrated on {model.calibration_.describe_rows()}."
            + promise_of(held)
        )
