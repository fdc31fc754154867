"""`labelsure fit`."""

import json
from argparse import Namespace

import numpy as np

from labelsure._cli.progress import progress
from labelsure._cli.reading import training_data
from labelsure._cli.writing import require_new_output
from labelsure._registry.kinds import KINDS, TEXT_CLASSIFIER
from labelsure._storage.archive import save
from labelsure._storage.schema import estimators

_PARAMETERS = (
    "measure", "label_space", "guarantee", "tolerance", "risk", "confidence", "calibration_size"
)  # fmt: skip


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.data, arguments.labels)
    model = estimators()[arguments.kind](random_state=arguments.seed)
    accepted = model.get_params(deep=False)
    for name in _PARAMETERS:
        if (value := getattr(arguments, name)) is not None:
            if name not in accepted:
                raise ValueError(
                    f"--{name.replace('_', '-')} does not apply to --kind {arguments.kind}."
                )
            model.set_params(**{name: value})
    if arguments.confidence and arguments.risk != "precision":
        raise ValueError("--confidence needs --risk precision.")
    if "n_jobs" in accepted:
        model.set_params(n_jobs=arguments.jobs)
    with progress(f"reading {arguments.data}") as status:
        data, model.estimator, keys = training_data(arguments)
        has_text = hasattr(data.X, "columns")
        if arguments.kind == "rakel" and (has_text or arguments.probabilities):
            # The members' own defaults need a forest.
            model.measure = arguments.measure or KINDS["measure"].default
            model.estimator = model.estimator or TEXT_CLASSIFIER
        status.text = f"fitting {len(data.Y):,} rows"
        model.fit(data.X, data.Y, label_names=data.label_names, **keys)
        if not model.seen_.learnt and arguments.calibration_size is None:
            model.calibrate(data.X, data.Y, **keys)
        if not has_text:  # Its classifier saw an array, so the model must check columns' names.
            model.feature_names_in_ = np.array(data.feature_names, dtype=object)
            model.fitted_on_array_ = True
        status.text = f"writing {arguments.output}"
        save(model, arguments.output)
    if arguments.json:
        facts = {"rows": len(data.Y), "labels": data.label_names, "features": data.feature_names}
        print(json.dumps({"model": arguments.output, "kind": arguments.kind} | facts))
    else:
        print(
            f"Saved {arguments.output}: {arguments.kind} for {len(data.label_names)} labels, from "
            f"{len(data.Y):,} rows of {len(data.feature_names)} columns."
        )
